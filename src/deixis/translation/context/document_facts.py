"""What a segment's document says about it, worked out as the document streams past.

A segment is held back until `LOOKAHEAD` more have been read, or its document has ended. What is known by then is frozen
into plain values that the segment carries. So chunks, de-duplication and the cache need know nothing of documents.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from deixis.core.example import DOCUMENT, Example, Key
from deixis.translation.context.address.evidence import addresses_several
from deixis.translation.context.antecedents import Antecedents, Candidate, is_concrete, is_subject
from deixis.translation.context.cast import Cast
from deixis.translation.context.dialogue import Dialogue
from deixis.translation.context.mentions import Mention
from deixis.translation.context.people import SPEAKER, Person
from deixis.translation.context.person_nouns import is_steerable
from deixis.translation.context.sentence import Sentence, sentences_of

LOOKAHEAD = 200  # segments
_PARTIES = {"speaker": SPEAKER, "listener": "you"}


class PersonFact(NamedTuple):
    """One mention of a person, or of several. `english.place_of` finds it in the source."""

    word: str  # the head of its phrase, in lower case
    occurrence: int
    # A "noun" has a form for each gender, and a "fixed" one such as "sister" or "child" has not. An "unlisted" one is
    # only said of a person, and may name none. The other kinds are "name", "speaker" and "listener".
    kind: str = "noun"
    is_plural: bool = False
    is_subject: bool = False
    is_predicate: bool = False  # it is said of someone whom the sentence mentions otherwise too
    phrase: str = ""  # with the words that describe the person
    aliases: tuple[str, ...] = ()  # the person's names and nouns in the whole document
    gender: str | None = None  # None while it is open
    chosen_by: str = "text"  # or user, or picture
    confidence: float = 0.0
    evidence: str = ""
    set_as: str = ""  # the word of the user's reading, or the name behind a placeholder

    @property
    def called(self) -> str:
        """The word for the person. An "I" or a "you" may be only implied, as by "Ready?", and has another `word`."""
        return _PARTIES.get(self.kind, self.word)

    @property
    def is_telling(self) -> bool:
        """Whether a reader would expect a translation of the word to depend on the gender."""
        return self.kind != "unlisted" and (self.kind != "fixed" or self.chosen_by == "user")


class Antecedent(NamedTuple):
    word: str
    occurrence: int  # in its sentence
    sentence: str
    distance: int  # in sentences
    probability: float
    gender: str | None  # of people, where it is known


class Reference(NamedTuple):
    """An "it" or a "they", with the nouns that it may stand for, the likeliest first."""

    word: str
    occurrence: int
    is_subject: bool
    antecedents: tuple[Antecedent, ...]
    is_concrete: bool = False  # what is said of it can be said only of a thing: "it is heavy"


class Address(NamedTuple):
    """How "you" is to be translated."""

    form: str  # formal or informal
    chosen_by: str  # user, text, or default
    confidence: float
    evidence: str
    is_plural: bool = False  # the sentence speaks to several people


class Repeat(NamedTuple):
    """A name or a noun phrase that the document has used before."""

    phrase: str
    is_name: bool
    first_phrase: str  # it may differ in number
    first_sentence: str


class DocumentFacts(NamedTuple):
    """Every field is plain JSON, and joins the cache's key."""

    text: str  # in which occurrences count. A part of it may be translated on its own
    people: tuple[PersonFact, ...] = ()
    references: tuple[Reference, ...] = ()
    address: Address | None = None
    repeats: tuple[Repeat, ...] = ()
    translated: tuple[tuple[str, str], ...] = ()  # sentences that the others name, as a memory or a record has them


DOCUMENT_FACTS: Key[DocumentFacts] = Key(DOCUMENT)  # under this name, they go when the document is taken away


def facts_key(example: Example) -> tuple[Any, ...]:
    """What must be equal for two segments to share a translation. Empty where the document adds nothing."""
    facts = example.get(DOCUMENT_FACTS)
    if facts and (any(facts[1:]) or example.speaker):
        return example.speaker, *facts[1:]
    return ()


def with_document_facts(examples: Iterable[Example]) -> Iterator[Example]:
    """For English sources. An example in no document is read alone, after its own `source_context`."""
    return by_document(examples, _read_document)


def by_document(
    examples: Iterable[Example], read: Callable[[Iterable[Example]], Iterator[Example]]
) -> Iterator[Example]:
    """What `read` makes of each document, and of each example that is in none."""
    for document, members in groupby(examples, lambda example: example.document):
        if document is not None:
            yield from read(members)
            continue
        for member in members:
            yield from read([member])


@dataclass
class _Pending:
    """A segment that has been read, and whose people may still gain evidence."""

    example: Example
    mentions: list[tuple[Sentence, Mention, Person]] = field(default_factory=list)
    # Each with its sentence's number, and its index there.
    pronouns: list[tuple[Sentence, int, int, list[Candidate]]] = field(default_factory=list)

    def frozen(self) -> Example:
        people = [_person_fact(*mention) for mention in self.mentions]
        references = []
        for sentence, number, index, candidates in self.pronouns:
            token = sentence.tokens[index]
            antecedents = tuple(_antecedent(candidate, number) for candidate in candidates)
            role = is_subject(sentence, index)
            references.append(Reference(token.word, token.occurrence, role, antecedents, is_concrete(sentence, index)))
        facts = DocumentFacts(self.example.source, tuple(filter(None, people)), tuple(references))
        return self.example.with_input(DOCUMENT_FACTS, facts)


class _Reader:
    def __init__(self) -> None:
        self.cast = Cast()
        self.dialogue = Dialogue(self.cast)
        self.antecedents = Antecedents()
        self.recent: deque[str] = deque(maxlen=LOOKAHEAD)
        self.sentence_count = 0

    def read(self, example: Example) -> _Pending:
        for earlier in example.source_context[-LOOKAHEAD:]:
            if earlier not in self.recent:  # a record's own context may repeat its document
                self._read(Example(earlier))
        return self._read(example)

    def _read(self, example: Example) -> _Pending:
        self.recent.append(example.source)
        pending = _Pending(example)
        for sentence in sentences_of(example.source):
            self.sentence_count += 1
            people = self.cast.read(sentence, *self.dialogue.parties(example, sentence.text))
            pending.mentions += [(sentence, mention, person) for mention, person in people.items()]
            for index, candidates in self.antecedents.read(sentence, people).items():
                pending.pronouns.append((sentence, self.sentence_count, index, candidates))
        return pending


def _read_document(examples: Iterable[Example]) -> Iterator[Example]:
    reader = _Reader()
    waiting: deque[_Pending] = deque()
    for example in examples:
        waiting.append(reader.read(example))
        if len(waiting) > LOOKAHEAD:
            yield waiting.popleft().frozen()
    for pending in waiting:
        yield pending.frozen()


def _person_fact(sentence: Sentence, mention: Mention, person: Person) -> PersonFact | None:
    """None for a mention that no translation depends on."""
    if mention.kind in ("pronoun", "other") or (mention.kind != "noun" and not mention.is_subject):
        return None
    aliases = person.aliases
    if mention.kind == "listener":
        aliases = tuple(alias for alias in aliases if alias != SPEAKER)
        is_implied = sentence[mention.head] != "you"  # and so a reading for "you" could not find it later
        if addresses_several(sentence.text) or not (aliases or person.evidence or is_implied):
            return None
    kind: str = mention.kind
    if kind == "noun" and not mention.is_certain:
        kind = "unlisted"
    elif kind == "noun" and not is_steerable(mention.noun):
        kind = "fixed"
    token = sentence.tokens[mention.head]
    fact = PersonFact(
        token.word,
        token.occurrence,
        kind=kind,
        is_plural=mention.is_plural,
        is_subject=mention.is_subject and not mention.describes,
        is_predicate=mention.describes is not None,
        phrase=sentence.description(mention.start, mention.head),
        aliases=aliases,
    )
    if evidence := person.evidence:
        return fact._replace(gender=evidence.gender, confidence=evidence.confidence, evidence=evidence.quotation)
    return fact


def _antecedent(candidate: Candidate, number: int) -> Antecedent:
    noun = candidate.noun
    occurrence = noun.sentence.words[: noun.head].count(noun.word)
    evidence = noun.person.evidence if noun.person else None
    gender = evidence.gender if evidence else None
    if noun.person and noun.person.members and not gender:  # "Anna and Peter"
        gender = "masculine"
    probability = round(candidate.probability, 3)
    return Antecedent(noun.word, occurrence, noun.sentence.text, number - noun.number, probability, gender)
