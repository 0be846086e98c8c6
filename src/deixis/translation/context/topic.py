"""Whom a text is about, and the guess that a mention which nothing else explains means that person.

After "She has worked here for years", each of these is probably she:

    a surname that the text has not introduced    Okafor won a prize.
    a stranded predicate                          That led to a post as professor.
    an epithet                                    Critics praised the artist.
    another noun with "the"                       The engineer designed two bridges.

The last is the weakest, since it may be someone whom the scene supplies: "She got into a taxi. The driver was rude."
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from deixis.translation.context.dictionary import is_word
from deixis.translation.context.english import PEOPLE, WORDS, verb_lemma
from deixis.translation.context.mentions import Mention, first_name_gender, is_object
from deixis.translation.context.people import NEARBY, Evidence, Person
from deixis.translation.context.person_nouns import AGED, person_noun
from deixis.translation.context.predicates import is_one_of
from deixis.translation.context.sentence import Sentence

_LASTS = 4  # sentences about nobody, after which a topic has lapsed
_LASTS_FOR_NOUNS = 1  # the same for a noun that is no epithet

_People = Mapping[Mention, Person]


class _Candidate(NamedTuple):
    person: Person
    evidence: Evidence
    pronouns: int  # in its sentence
    is_subject: bool
    is_served: bool  # the sentence has them go somewhere, or is about someone else
    is_in_doubt: bool  # the pronouns may mean another person than the one that they were given

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """Someone who is only ever "she" was introduced earlier, and is still the topic."""
        return not self.person.aliases, self.is_subject, self.pronouns


class Topic:
    """The people of the latest sentence that was about anyone."""

    def __init__(self) -> None:
        self._candidates: list[_Candidate] = []
        self._age = 0  # sentences since

    def read(self, sentence: Sentence, people: _People) -> None:
        """Guess at the sentence's people of unknown gender, and then let it set the topic."""
        own = _candidates_in(sentence, people)
        # An epithet goes first: in "Smith praised the artist", Smith is someone else.
        claimed = False
        for mention in sorted(people, key=lambda mention: not _is_epithet(sentence, mention)):
            candidates = self._candidates
            follows_pronoun = any(other.kind == "pronoun" and other.head < mention.head for other in people)
            is_unexplained = not candidates and mention.is_subject and mention.noun
            if is_unexplained and follows_pronoun and sentence[0] not in ("he", "she"):
                # "When she came, the doctor ..."
                candidates = [candidate._replace(is_served=False) for candidate in own if candidate.pronouns]
            if not candidates or (claimed and mention.kind == "name"):
                continue
            is_guessed = self._guess(mention, sentence, people, candidates)
            claimed |= is_guessed and (mention.root.kind == "name" or _stands_for_a_name(sentence, mention))
        _tell_apart(sentence, people)
        self._move_on(own or _candidates_in(sentence, people), people)

    def _move_on(self, candidates: list[_Candidate], people: _People) -> None:
        self._age += 1
        subjects = [mention for mention in people if mention.is_subject and mention.is_certain]
        is_about_another = not all(mention.is_plural for mention in subjects)
        if candidates or is_about_another or self._age > _LASTS:
            self._candidates = candidates
            self._age = 0

    def _guess(self, mention: Mention, sentence: Sentence, people: _People, candidates: list[_Candidate]) -> bool:
        """Whether the mention's person has been given the topic's gender."""
        if is_one_of(sentence, mention) and mention.describes:
            mention = mention.root
        elif not ((mention.kind == "noun" and mention.is_certain) or _is_surname(mention, sentence, people)):
            return False
        person = people[mention]
        if mention.is_plural or person.evidence:
            return False
        fitting = [candidate for candidate in candidates if self._may_be(mention, candidate, sentence, people)]
        if not fitting:
            return False
        best = max(fitting, key=lambda candidate: candidate.rank)
        if any(other.rank == best.rank and other.evidence.gender != best.evidence.gender for other in fitting):
            return False
        person.learn(best.evidence._replace(confidence=NEARBY))
        if mention.noun:
            best.person.nouns.append(mention.post)
        return True

    def _may_be(self, mention: Mention, candidate: _Candidate, sentence: Sentence, people: _People) -> bool:
        root = mention.root
        if people[mention].is_not == candidate.evidence.gender:
            return False
        if any(people[other] is candidate.person and _stands_apart(other, mention, sentence) for other in people):
            return False
        if root.kind == "name":
            return _may_be_named(root, candidate, sentence, people)
        rivals = [other for other in people if other.is_subject and other.root is not root]
        if root.is_stranded:
            genders = {evidence.gender for other in rivals if (evidence := people[other].evidence)}
            return not genders or candidate.evidence.gender in genders
        is_definite = sentence[root.start] in WORDS["definite"] or sentence[root.start] == "its"  # "and its author"
        if root.kind != "noun" or not is_definite or root.noun in PEOPLE["audience"]:
            return False
        if _is_epithet(sentence, root):
            return PEOPLE["feminine"].isdisjoint(candidate.person.nouns) or candidate.is_subject
        is_recent = candidate.pronouns > 0 and self._age <= _LASTS_FOR_NOUNS
        return is_recent and _may_be_called(root, candidate, sentence, people)


def _candidates_in(sentence: Sentence, people: _People) -> list[_Candidate]:
    """Those who are called "he" or "she". Failing them, a subject with a name and a known gender."""
    pronouns = [mention for mention in people if mention.kind == "pronoun"]
    counts = Counter(people[mention] for mention in pronouns)
    subjects = [mention for mention in people if mention.is_subject and not mention.describes]
    candidates = {}
    for pronoun in pronouns:
        person = people[pronoun]
        if person in candidates:
            continue
        assert pronoun.gender
        evidence = Evidence(pronoun.gender, NEARBY, sentence.quoted(pronoun.head))
        own = [mention for mention in subjects if people[mention] is person]
        is_served = any(_is_visiting(sentence, mention) for mention in own)
        is_served |= not own and any(mention.is_certain and not mention.is_plural for mention in subjects)
        is_named_here = any(mention.kind == "name" and people[mention] is person for mention in people)
        is_in_doubt = is_named_here and not _is_on_first_name_terms(person)
        candidates[person] = _Candidate(person, evidence, counts[person], bool(own), is_served, is_in_doubt)
    for mention in subjects if not candidates else ():
        person = people[mention]
        if not person.evidence or mention.is_plural or mention.kind not in ("name", "noun"):
            continue
        if person.names or person.evidence.confidence == NEARBY:
            return [_Candidate(person, person.evidence, 0, is_subject=True, is_served=False, is_in_doubt=False)]
    return list(candidates.values())


def _is_visiting(sentence: Sentence, subject: Mention) -> bool:
    verb = sentence.after(subject.head)
    while sentence[verb] in WORDS["auxiliaries"]:
        verb = sentence.after(verb)
    is_passive = verb > subject.head + 1 and sentence[verb] in ("taken", "brought", "arrested", "admitted", "injured")
    return is_passive or verb_lemma(sentence[verb]) in WORDS["visiting"]


def _is_on_first_name_terms(person: Person) -> bool:
    return len(person.names) == 1 and bool(first_name_gender(person.names[0]))


def _is_epithet(sentence: Sentence, mention: Mention) -> bool:
    """A way to say a name again: "the novelist", "the former teacher", "the 24-year-old"."""
    if mention.kind != "noun" or mention.describes or mention.is_plural or sentence[mention.start] != "the":
        return False
    modifiers = sentence.words[mention.start + 1 : mention.head]
    if not WORDS["contrasting"].isdisjoint(modifiers):
        return False
    is_listed = mention.noun in PEOPLE["epithets"] or mention.noun.endswith(tuple(PEOPLE["epithet_endings"]))
    return is_listed or mention.noun == AGED or any(map(_gives_age, modifiers))


def _stands_for_a_name(sentence: Sentence, mention: Mention) -> bool:
    """Not so an epithet that compares, as in "Roy won the prize for the finest poet"."""
    return _is_epithet(sentence, mention) and all(map(_gives_age, sentence.words[mention.start + 1 : mention.head]))


def _gives_age(word: str) -> bool:
    return word in ("young", "former", "late", "veteran") or word.endswith("-old")


def _is_surname(mention: Mention, sentence: Sentence, people: _People) -> bool:
    """Of a subject. The dictionary has most places and firms, and few surnames but those such as Cook."""
    if mention.kind != "name" or not mention.is_subject or len(mention.names) != 1:
        return False
    if sentence.tokens[mention.head].text.isupper() and not sentence.text.isupper():  # "BBC"
        return False
    name = mention.names[0]
    if person_noun(name) or not _is_in_dictionary(name):
        return True
    return people[mention].is_certain and not _may_be_a_body(mention, people)


def _is_in_dictionary(name: str) -> bool:
    return is_word(name, "en") or is_word(name.title(), "en")


def _may_be_a_body(name: Mention, people: _People) -> bool:
    """As in "France was the winner"."""
    nouns = [other.noun for other in people if other.describes and other.root is name]
    return bool(nouns) and PEOPLE["bodies"].issuperset(nouns) and all(map(_is_in_dictionary, name.names))


def _may_be_named(name: Mention, candidate: _Candidate, sentence: Sentence, people: _People) -> bool:
    """A new name suits someone who has none. A text gives a newcomer's in full, so a surname alone is no newcomer."""
    if _may_be_a_body(name, people):
        return False
    is_surname = len(name.names) == 1
    known = candidate.person
    has_other_name = not candidate.pronouns or (known.was_subject and any(map(first_name_gender, known.names)))
    if has_other_name and not (is_surname and candidate.is_in_doubt):
        return False
    if name.is_subject or sentence[name.head + 1] == "'s":
        return True
    has_named_subject = any(other.is_subject and other.kind in ("name", "pronoun") for other in people)
    is_titled = any(other.describes is name and other.head < name.start for other in people)
    return is_surname and not (has_named_subject and is_titled)


def _may_be_called(noun: Mention, candidate: _Candidate, sentence: Sentence, people: _People) -> bool:
    """ "The engineer" suits someone who has been called nothing else, in a sentence that names nobody."""
    known = candidate.person
    is_arriving = noun.is_subject and verb_lemma(sentence[sentence.after(noun.head)]) in ("come", "enter", "arrive")
    if (candidate.is_served or (is_arriving and sentence[0] != "when")) and noun.noun in PEOPLE["staff"]:
        return False
    if any(other not in PEOPLE["neutral"] and other != noun.post for other in known.nouns):
        return False
    for other in people:
        if other.kind != "name" or other.root is noun or sentence.tokens[other.head].text.isupper():
            continue
        is_argument = other.is_subject or sentence.after(noun.head) + 1 == other.start
        if is_argument and (other.is_certain or not any(map(_is_in_dictionary, other.names))):
            return False
    return not _is_on_first_name_terms(known)


def _stands_apart(other: Mention, noun: Mention, sentence: Sentence) -> bool:
    """Whether two mentions in one sentence must be of two people: "she called the doctor", "the doctor saw her"."""
    if other.kind != "pronoun" or is_object(sentence, other):
        return True
    return other.is_subject and other.head < noun.head and not noun.is_subject


def _tell_apart(sentence: Sentence, people: _People) -> None:
    """After "She called the doctor" or "She met Okafor", the next sentence's doctor or Okafor is not she."""
    for mention, person in people.items():
        if mention.kind not in ("noun", "name") or mention.describes or mention.is_stranded:
            continue
        for other in people:
            if other.kind != "pronoun" or people[other] is person:
                continue
            is_its_object = other.is_subject and sentence.after(other.head) + 1 == mention.start
            is_its_subject = is_object(sentence, other) and sentence.after(mention.head) + 1 == other.head
            is_new = other.is_subject and other.head < mention.start and sentence[mention.start] in ("a", "an")
            if (is_its_object and len(mention.names) < 2) or is_its_subject or is_new:
                person.is_not = other.gender
