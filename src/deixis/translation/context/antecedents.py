"""The nouns that an English "it" or "they" may stand for, each with its probability.

Every noun phrase of the last few sentences that agrees in number is a candidate. A log-linear model weighs them by
distance, syntactic role and determiner. What is left of the probability is for "none of these".
"""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import regex

from deixis.translation.context.english import (
    DETERMINERS,
    ENGLISH,
    PEOPLE,
    WORDS,
    is_adverb,
    is_content,
    is_finite,
    is_past,
    is_plural,
    is_verb,
    singular,
    verb_lemma,
)
from deixis.translation.context.mentions import Mention
from deixis.translation.context.people import Person
from deixis.translation.context.sentence import Sentence

_SENTENCES = 6  # back, where pronouns keep a noun in mind
_REACH = 3  # sentences back from its last mention
_MOST = 4  # candidates for a pronoun
_LEAST_PROBABILITY = 0.05
_PRONOUNS = {"it": False, "they": True, "them": True}  # whether it is plural
_QUOTATION_MARKS = frozenset('"“”')
_EMPTY = regex.compile("|".join(ENGLISH["pronouns"]["empty"]).replace("HANDLING", "|".join(sorted(WORDS["handling"]))))
_WEIGHTS = ENGLISH["salience"]


@dataclass(eq=False)
class Noun:
    sentence: Sentence
    start: int
    head: int
    number: int  # of its sentence
    last_seen: int  # the latest sentence with a pronoun that probably stands for it
    person: Person | None
    is_plural: bool

    @property
    def word(self) -> str:
        return self.sentence[self.head]


class Candidate(NamedTuple):
    noun: Noun
    probability: float


class Antecedents:
    """The recent nouns of one document."""

    def __init__(self) -> None:
        self._recent: deque[list[Noun]] = deque(maxlen=_SENTENCES + 1)
        self._number = 0

    def read(self, sentence: Sentence, people: Mapping[Mention, Person]) -> dict[int, list[Candidate]]:
        """For each pronoun of the next sentence, by its index, the likeliest candidates first."""
        self._number += 1
        by_head = {mention.head: person for mention, person in people.items() if mention.kind == "noun"}
        names = {mention.head for mention in people if mention.kind == "name" and mention.is_certain}
        nouns = []
        for start, head in noun_phrases(sentence):
            if head not in names and sentence[head] not in PEOPLE["titles"]:
                nouns.append(
                    Noun(
                        sentence, start, head, self._number, self._number, by_head.get(head), is_plural(sentence[head])
                    )
                )
        for first, second in pairwise(people):
            if sentence[first.head + 1] == "and" and second.start == first.head + 2 and not second.describes:
                pair = Person(is_plural=True, members=(people[first], people[second]))
                nouns.append(Noun(sentence, first.start, second.head, self._number, self._number, pair, True))
        nouns.sort(key=lambda noun: noun.head)
        self._recent.append(nouns)

        pronouns = {}
        for index, word in enumerate(sentence.words):
            if word not in _PRONOUNS or (
                word == "it" and _EMPTY.match(" ".join(sentence.words[index + 1 : index + 9]))
            ):
                continue
            if candidates := self._ranked(sentence, index):
                pronouns[index] = candidates
                if candidates[0].probability > 0.5:
                    candidates[0].noun.last_seen = self._number
        return pronouns

    def _ranked(self, sentence: Sentence, index: int) -> list[Candidate]:
        odds = {}
        for noun, features in self.features(sentence, index):
            odds[noun] = math.exp(sum(_WEIGHTS[feature] for feature in features))
        total = 1 + sum(odds.values())
        candidates = [Candidate(noun, odds[noun] / total) for noun in sorted(odds, key=lambda noun: -odds[noun])]
        return [candidate for candidate in candidates[:_MOST] if candidate.probability >= _LEAST_PROBABILITY]

    def features(self, sentence: Sentence, index: int) -> Iterator[tuple[Noun, list[str]]]:
        """Each noun that the pronoun at `index` can stand for, the nearest first, with the names of its weights."""
        wants_plural = _PRONOUNS[sentence[index]]
        nouns = []
        for recent in self._recent:
            nouns += recent
        is_quoted = _follows_quotation_mark(sentence, index)
        is_of_a_thing = is_concrete(sentence, index)
        seen: set[str] = set()
        for noun in reversed(nouns):
            is_later = noun.number == self._number and noun.head > index
            if is_later or self._number - noun.last_seen > _REACH or noun.is_plural != wants_plural:
                continue
            if is_quoted and not _may_be_quoted(noun, sentence):
                continue
            if noun.word in seen or (noun.person and not wants_plural):
                continue
            features = [f"back_{self._number - noun.last_seen}", *_own_features(noun)]
            features.append("plural" if wants_plural else "singular")
            if sum(other.word == noun.word for other in nouns) > 1:
                features.append("repeated")
            if wants_plural and not noun.person and _is_of_people(sentence, index):
                features.append("thing_that_acts")
            if noun.number == self._number - 1 and noun.sentence[noun.start - 2] == "where":
                features.append("asked_for")
            if is_of_a_thing and self._number - noun.last_seen <= 1 and "prepositional" not in features:
                features.append("concrete")
            if noun.number == self._number and _share_a_clause(sentence, noun.head, index):
                features.append("same_clause")
            seen.add(noun.word)
            yield noun, features


def _follows_quotation_mark(sentence: Sentence, index: int) -> bool:
    return not _QUOTATION_MARKS.isdisjoint(sentence.words[:index])


def _may_be_quoted(noun: Noun, sentence: Sentence) -> bool:
    """Someone who is quoted has not read the reporter's sentence before."""
    return noun.sentence is sentence or _follows_quotation_mark(noun.sentence, len(noun.sentence))


def _own_features(noun: Noun) -> list[str]:
    sentence = noun.sentence
    determiner = sentence[noun.start]
    if _is_unreferable(noun):
        return ["unreferable"]
    features = []
    if determiner in ("this", "that", "these", "those"):
        features.append("demonstrative")
    else:
        features += [kind for kind in ("definite", "indefinite", "possessive") if determiner in WORDS[kind]]
    if sentence.is_subject(noun.start, noun.head):
        features.append("subject")
    if sentence.is_prepositional(noun.start):
        features.append("prepositional")
    if sentence[sentence.before(noun.start)] in WORDS["copulas"]:
        features.append("predicate")
    if sentence[noun.head + 1] == "'s" and not noun.person and is_content(sentence[noun.head + 2]):
        features.append("possessor")
    if noun.person:
        features.append("known_people" if noun.person.evidence else "people")
    return features


def _is_unreferable(noun: Noun) -> bool:
    """As in "this year", and in "the truth is, ...", which only opens a statement."""
    sentence = noun.sentence
    opens_statement = sentence[noun.head + 1] in ("is", "was") and sentence[noun.head + 2] in (",", "that", ":")
    return opens_statement or singular(noun.word) in WORDS["unreferable"]


def _is_of_people(sentence: Sentence, pronoun: int) -> bool:
    """As in "they think" and "I told them"."""
    verb = sentence.after(pronoun)
    while sentence[verb] in WORDS["auxiliaries"] - WORDS["copulas"]:
        verb = sentence.after(verb)
    is_in_a_state = sentence[verb] in WORDS["copulas"] and sentence[sentence.after(verb)] in WORDS["states"]
    if sentence[pronoun] == "they" and (sentence[verb] in WORDS["acts"] or is_in_a_state):
        return True
    return not WORDS["addressing"].isdisjoint(sentence.words[max(pronoun - 2, 0) : pronoun])


def is_concrete(sentence: Sentence, pronoun: int) -> bool:
    """Whether an "it" is said to be somewhere, or to have a quality of things, or is handled."""
    if sentence[pronoun] != "it":
        return False
    if not is_subject(sentence, pronoun):
        return verb_lemma(sentence[pronoun - 1]) in WORDS["handling"]
    index = sentence.after(pronoun)
    while sentence[index] in WORDS["auxiliaries"] or sentence[index] in ("lies", "lay", "stands", "stood", "so"):
        index = sentence.after(index)
    if sentence[index] in WORDS["places"] and sentence[index + 1] in WORDS["possessive"] | {"the"}:
        return sentence[index + 3] not in ("of", "that", "to")  # not so "it is in the nature of things"
    if sentence[index + 1] == "to" and sentence[index + 2] in WORDS["handling"] | {"use"}:  # "easy to fold"
        return sentence[index + 3] in ("and", "but", "or") or not sentence[index + 3].isalnum()
    return sentence[index] in WORDS["qualities"] and sentence[index + 1] not in ("to", "that", "for")


def is_subject(sentence: Sentence, pronoun: int) -> bool:
    """For "it", by a verb after it, or an auxiliary that opens a question before it."""
    if sentence[pronoun] != "it":
        return sentence[pronoun] == "they"
    previous = sentence[sentence.before(pronoun)]
    if previous in WORDS["prepositions"] - {"after", "before", "since", "like"}:
        return False
    is_question = previous in WORDS["auxiliaries"] and sentence[len(sentence) - 1] == "?" and previous != "have"
    return is_question or pronoun == 0 or sentence[pronoun + 1] == "'s" or is_finite(sentence[sentence.after(pronoun)])


def _share_a_clause(sentence: Sentence, noun: int, pronoun: int) -> bool:
    """As in "the dog bit it", where they are two things."""
    if is_subject(sentence, pronoun):
        return False
    return all(word[0].isalpha() and word not in WORDS["conjunctions"] for word in sentence.words[noun:pronoun])


def noun_phrases(sentence: Sentence) -> Iterator[tuple[int, int]]:
    """The first word and the head of each."""
    index = 0
    while index < len(sentence):
        start = index
        has_determiner = sentence[index] in DETERMINERS or sentence[index].isdigit() or _is_genitive(sentence, index)
        if has_determiner:
            head = _head_from(sentence, start, index + 1)
        else:
            head = index if _is_bare_noun(sentence, index) else None
        if head is not None:
            if head not in sentence.in_set_phrases:
                yield start, head
            index = head
        index += 1


def _is_genitive(sentence: Sentence, index: int) -> bool:
    return sentence[index] == "'s" and is_content(sentence[index - 1]) and sentence[index - 1] != "let"


def _head_from(sentence: Sentence, start: int, first: int) -> int | None:
    """The last word of the run of adjectives and nouns that starts at `first`."""
    head = None
    index = first
    while sentence[index] in ("very", "only", "first", "other") or (is_adverb(sentence[index]) and index == first):
        index += 1
    if sentence[index] == "got":  # "the mum's got a ring"
        return None
    if sentence[start] in ("that", "this", "one", "all", "her") and is_finite(sentence[index]):  # it is a pronoun
        return None
    while is_content(sentence[index]) and not is_adverb(sentence[index]):
        if head is not None and _starts_verb(sentence, start, index):
            break
        head = index
        index += 1
    return None if head is None or sentence[head + 1] == "than" or len(sentence[head]) == 1 else head


def _starts_verb(sentence: Sentence, start: int, index: int) -> bool:
    """For a word that follows another in a phrase: "the key opens", but "the car keys"."""
    word = sentence[index]
    if is_past(word) or is_plural(sentence[index - 1]):
        return True
    if word.endswith("ing") and len(word) > 5:
        return sentence[index + 1] not in WORDS["auxiliaries"]
    following = sentence[index + 1]
    has_object = following in DETERMINERS - {"that"} or following in ("me", "him", "us", "them")
    if not is_plural(word):
        is_asked = sentence[start - 1] in ("do", "does", "did", "will", "would", "can", "could", "n't")
        return has_object or (is_asked and is_verb(word) and following not in ("have", "be"))
    if following in WORDS["auxiliaries"] or sentence[start] in ("these", "those", "some", "many", "two", "three"):
        return False
    opens_clause = not sentence[start - 1].isalpha() or sentence[start - 1] in WORDS["conjunctions"]
    is_subordinate = sentence[start - 1] in ("if", "when", "once", "until", "unless")
    ends_clause = following in (".", "!", ";")
    ends_clause |= following == "," and (is_subordinate or sentence[index + 2] in ("but", "so"))
    is_only_verb = following.isalpha() or (
        ends_clause and sentence[start - 1] not in ("and", "or", ",") and is_verb(word)
    )
    return has_object or sentence[start] in ("a", "an", "this", "that") or (opens_clause and is_only_verb)


def _is_bare_noun(sentence: Sentence, index: int) -> bool:
    """A plural, or a mass noun before its verb or after a preposition."""
    word = sentence[index]
    if not is_content(word) or is_adverb(word) or is_past(word) or word in WORDS["copulas"]:
        return False
    if sentence.is_capitalised(index) and not sentence.is_opening(index) and not is_plural(word):
        return False
    previous = sentence[sentence.before(index)]
    if is_plural(word):
        follows_subject = previous in ("he", "she", "it", "who", "that", "this", "which", "what", "one")
        is_after_name = sentence.is_capitalised(index - 1) and not sentence.is_opening(index - 1)
        is_after_name = is_after_name and not sentence[index - 1].endswith(
            ("ese", "ian", "ish", "ican")
        )  # "Irish teams"
        follows_subject = follows_subject or (sentence[index - 1] == "." and is_verb(word))  # "the M.E. confirms"
        return not follows_subject and not is_after_name and sentence[index + 1] not in DETERMINERS - {"that"}
    if word.endswith("ing") or is_content(sentence[index + 1]):
        return False
    is_object = previous in WORDS["prepositions"] - {"to"} or previous in ("have", "has", "had", "need", "want")
    return is_object or sentence[index + 1] in ("is", "was", "has", "had")
