"""What is known about a segment before it is translated.

A fact is about the text, whatever it came from. It is decided here, once; each backend applies it in its own way.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from deixis.core.example import Example
from deixis.corpus.glossary import Glossary
from deixis.translation.context.address.choice import address_of
from deixis.translation.context.document_facts import DOCUMENT_FACTS, Address, DocumentFacts, PersonFact, Reference
from deixis.translation.context.english import Token, is_plural, singular, tokenise
from deixis.translation.context.readings import GENDERS, LEAVE
from deixis.translation.context.terms.matching import Term, readings_of, terms_in
from deixis.translation.context.terms.people import reconciled
from deixis.translation.options import TranslateOptions
from deixis.translation.results import Flag, Reading

_Placed = TypeVar("_Placed", PersonFact, Reference)


@dataclass(frozen=True)
class Facts:
    genders: Mapping[str, str] = field(default_factory=dict)  # of the people who occur, by the words that name them
    people: Sequence[PersonFact] = ()  # the same for each mention, with its evidence, and those of unknown gender
    references: Sequence[Reference] = ()  # what "it" and "they" stand for
    terms: Sequence[Term] = ()  # with their places in the source as it was given
    senses: tuple[Reading, ...] = ()  # the terms that the user set as readings, and those that were inflected
    address: Address | None = None  # None leaves "you" to the translator
    settled: frozenset[str] = frozenset()  # words over which a picture has no say
    flags: tuple[Flag, ...] = ()  # where two facts conflict


@dataclass(frozen=True)
class Segment:
    """What a backend is asked to translate."""

    example: Example
    facts: Facts = field(default_factory=Facts)
    unmasked: str | None = None  # its source as it was, once protection has been at it


def annotate(examples: Sequence[Example], options: TranslateOptions) -> list[Segment]:
    """What the documents say, and over that what the user says."""
    genders = {phrase: reading for phrase, reading in options.readings.items() if reading in (*GENDERS, LEAVE)}
    senses = {word: reading for word, reading in options.readings.items() if word not in genders}
    glossary = options.glossary or Glossary({})
    if senses:  # a sense that the user sets is a term, and outranks the glossary's
        glossary = glossary.with_terms(senses)
    phrases = [*options.readings, *glossary.terms, *glossary.terms.values()]
    settled = frozenset(phrase.lower().rpartition(" ")[2] for phrase in phrases)

    segments = []
    for example in examples:
        source = example.source
        terms = terms_in(source, glossary, options.inflect_terms)
        from_document = document_facts_of(example)
        people = _with_readings(from_document.people, genders, source)
        terms, people, flags = reconciled(terms, people, source, glossary)
        facts = Facts(
            genders=_genders_by_word(people),
            people=people,
            references=from_document.references,
            terms=terms,
            senses=readings_of(terms, source, senses),
            address=address_of(example, options.formality),
            settled=settled,
            flags=flags,
        )
        segments.append(Segment(example, facts))
    return segments


def document_facts_of(example: Example) -> DocumentFacts:
    return example.get(DOCUMENT_FACTS) or DocumentFacts(example.source)


def facts_by_part(facts: DocumentFacts, parts: Sequence[str]) -> list[DocumentFacts]:
    """A segment's facts, shared out among the parts that it is cut into. Occurrences then count within each."""
    people = {(person.word, person.occurrence): person for person in facts.people}
    references = {(reference.word, reference.occurrence): reference for reference in facts.references}
    before: Counter[str] = Counter()
    shares = []
    for part in parts:
        tokens = tokenise(part)
        people_here = _within(people, tokens, before)
        shares.append(facts._replace(text=part, people=people_here, references=_within(references, tokens, before)))
        before.update(token.word for token in tokens)
    return shares


def _within(
    placed: Mapping[tuple[str, int], _Placed], tokens: Sequence[Token], before: Counter[str]
) -> tuple[_Placed, ...]:
    facts = []
    for token in tokens:
        if fact := placed.get((token.word, before[token.word] + token.occurrence)):
            facts.append(fact._replace(occurrence=token.occurrence))
    return tuple(facts)


def _with_readings(people: Sequence[PersonFact], readings: Mapping[str, str], source: str) -> list[PersonFact]:
    """A reading holds for its word, singular or plural, and for all else that the document calls that person."""
    if not readings:
        return list(people)
    by_place = {(person.word, person.occurrence): person for person in people}
    for phrase, reading in readings.items():
        for place, person in by_place.items():
            if phrase in (*person.aliases, person.called) or set(phrase.split()) <= set(person.aliases):
                by_place[place] = _as_set(person, phrase, reading)

    tokens = tokenise(source)
    for phrase, reading in readings.items():
        *modifiers, noun = [token.word for token in tokenise(phrase)]
        for index, token in enumerate(tokens):
            before = [earlier.word for earlier in tokens[max(index - len(modifiers), 0) : index]]
            if before != modifiers or noun not in (token.word, singular(token.word)):
                continue
            place = token.word, token.occurrence
            by_place[place] = _as_set(by_place.get(place) or _unlisted(tokens, index), phrase, reading)
    return list(by_place.values())


def _unlisted(tokens: Sequence[Token], index: int) -> PersonFact:
    """A word that only the user has called a person. The first word has a capital whatever it is."""
    token = tokens[index]
    if token.word == "you":
        return PersonFact(token.word, token.occurrence, "listener", is_subject=True)
    is_name = token.text.istitle() and (index > 0 or (len(tokens) > 1 and tokens[1].text.istitle()))
    return PersonFact(token.word, token.occurrence, "name" if is_name else "noun", is_plural(token.word))


def _as_set(person: PersonFact, phrase: str, reading: str) -> PersonFact:
    gender = None if reading == LEAVE else reading
    evidence = f"the reading {phrase}={reading}"
    if person.kind == "unlisted" and phrase.rpartition(" ")[2] == person.word:
        person = person._replace(kind="noun")
    return person._replace(gender=gender, chosen_by="user", confidence=1.0, evidence=evidence, set_as=phrase)


def _genders_by_word(people: Sequence[PersonFact]) -> dict[str, str]:
    """A word that names people of both genders is left out."""
    genders: dict[str, set[str]] = defaultdict(set)
    for person in people:
        if person.gender and person.is_telling:
            genders[person.called].add(person.gender)
    return {word: known.pop() for word, known in genders.items() if len(known) == 1}
