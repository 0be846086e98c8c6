"""The grammatical gender of people, in a language that has rules.

Alignment finds the word that each person's noun became. The rules put it, and what agrees with it, into the person's
gender, so the rest of the translation stays as it was. Where they offer options, the model chooses under the person's
cues. If the word has no real form, the noun's other translations are tried, and then a new search under the cues.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from rapidfuzz.distance import Indel

from deixis.core.example import Example
from deixis.search.config import SearchConfig
from deixis.translation.backends.native.alignment import align
from deixis.translation.backends.native.engine import Engine
from deixis.translation.backends.native.steering.draft import Draft
from deixis.translation.backends.native.steering.lexicon import Lexicon
from deixis.translation.backends.native.steering.people import Person, cued
from deixis.translation.context.english import singular, tokenise
from deixis.translation.context.grammar.base import FEMININE, Edits, Grammar, Rewrite, Target
from deixis.translation.results import Flag, Score, Translation

_MOST_OPTIONS = 8  # in a sentence; each costs a pass of the model
_MASCULINE_BIAS = 2.0  # nats by which a model may prefer "er" or "il" for a woman, even under her cues
_SEARCHED = 3  # candidates of a new search that are tried
_LEAST_SIMILARITY = 0.8  # of such a candidate to the draft. Any less, and it has changed more than a noun
_NOT_A_WOMAN = {"he", "him", "his", "himself", "it", "its", "itself"}


@dataclass
class _Attempt:
    """One translation of one segment, and what the rules make of it."""

    example: Example
    people: Sequence[Person]
    candidate: Translation
    target: Target
    rewrite: Rewrite = field(default_factory=Rewrite)
    favoured: list[Edits] = field(default_factory=list)  # the options that undo a masculine default
    nouns: dict[Person, int] = field(default_factory=dict)  # the word that each one's noun became
    followed: set[Person] = field(default_factory=set)
    formless: list[Person] = field(default_factory=list)  # whose noun has no real form here

    @property
    def text(self) -> str:
        return self.target.with_edits(self.rewrite.edits)


class FormSteering:
    def __init__(self, engine: Engine, lexicon: Lexicon, grammar: Grammar) -> None:
        self.engine = engine
        self.lexicon = lexicon
        self.grammar = grammar

    def steer(
        self, drafts: Sequence[Draft], people: Sequence[Sequence[Person]], config: SearchConfig, nbest: int
    ) -> list[Draft]:
        """The drafts, with each person's reading. One that changes keeps only its first `nbest` candidates."""
        rows = []
        attempts = []
        for row, draft in enumerate(drafts):
            known = [person for person in people[row] if person.reading.applied]
            for candidate in draft.candidates[:nbest] if known else ():
                rows.append(row)
                attempts.append(_Attempt(draft.example, known, candidate, Target(candidate.text)))
        self._apply_rules(attempts)
        attempts = self._with_other_nouns(attempts)
        attempts = self._searched_again(attempts, config)
        candidates = self._chosen(attempts, config)

        by_row: dict[int, list[tuple[_Attempt, Translation]]] = {}
        for row, attempt, candidate in zip(rows, attempts, candidates, strict=True):
            by_row.setdefault(row, []).append((attempt, candidate))
        return [_concluded(draft, people[row], by_row.get(row, [])) for row, draft in enumerate(drafts)]

    def _apply_rules(self, attempts: Sequence[_Attempt]) -> None:
        with_nouns = [attempt for attempt in attempts if any(map(_needs_alignment, attempt.people))]
        pairs = [Example(attempt.example.source, attempt.target.text) for attempt in with_nouns]
        for attempt, alignment in zip(with_nouns, align(self.engine, pairs), strict=True):
            for person in attempt.people:
                if _needs_alignment(person):
                    self._inflect(attempt, person, attempt.target.shares(alignment, person.span))
        for attempt in attempts:
            for person in attempt.people:
                self._agree(attempt, person)
            if any(person.gender == FEMININE and person.is_topic for person in attempt.people):
                has_man = any(person.gender != FEMININE for person in attempt.people)
                is_free = _NOT_A_WOMAN.isdisjoint(token.word for token in tokenise(attempt.example.source))
                attempt.favoured = self.grammar.feminine_options(attempt.target, is_free and not has_man)
                attempt.rewrite.add(Rewrite({}, attempt.favoured))

    def _inflect(self, attempt: _Attempt, person: Person, shares: np.ndarray) -> None:
        """`shares` say how much of each word of the translation comes from the person's noun."""
        target = attempt.target
        taken = attempt.nouns.values()
        nouns = [index for index in self.grammar.nouns_for(target, shares) if index not in taken]
        if not nouns and person.has_noun:  # a compound has only a little of each of its parts
            nouns = [index for index in self.grammar.nouns_for(target, 2 * shares) if index not in taken]
        if nouns and (head := self.grammar.head_of(target, nouns[0], shares)) not in (nouns[0], *taken):
            nouns.insert(0, head)
        nouns = nouns[:1] + [index for index in nouns[1:] if self.grammar.names_a_role(target.written(index))]
        if person.may_have_noun and not (nouns and self.grammar.names_a_role(target.written(nouns[0]))):
            return
        if nouns:
            attempt.nouns[person] = nouns[0]
            if self.grammar.has_one_gender(target.written(nouns[0])):
                return
        for index in nouns if person.has_noun else nouns[:1]:  # the first may be a name that stands beside it
            rewrite = self.grammar.noun_phrase(target, index, person.gender, person.fact.is_plural)
            if rewrite is not None:
                attempt.nouns[person] = index
                attempt.rewrite.add(rewrite)
                attempt.followed.add(person)
                return
        # A model writes the masculine unasked, so a man's noun that the rules do not know is most likely right.
        if person.has_noun and (person.gender == FEMININE or person.reading.chosen_by != "text"):
            attempt.formless.append(person)

    def _agree(self, attempt: _Attempt, person: Person) -> None:
        """What is said of the person as a subject."""
        target = attempt.target
        if person.is_implied and person.fact.word != "be":
            rewrite = self.grammar.opening(target, person.gender)
        elif person.fact.kind == "speaker":
            rewrite = self.grammar.speaker(target, person.gender)
        elif person.fact.kind == "listener":
            rewrite = self.grammar.listener(target, person.gender)
        elif not person.fact.is_subject:
            return
        elif person.fact.kind == "name":
            last_part = person.fact.word.rpartition("-")[2]
            places = [index for index in range(len(target)) if target[index] == last_part]
            if person.fact.occurrence >= len(places):
                return
            place = places[person.fact.occurrence]
            rewrite = self.grammar.predicate(target, place, person.gender, False)
            if person.gender == FEMININE and "M." not in attempt.example.source:  # or it is her initial
                rewrite.add(self.grammar.feminine_title(target, place))
        elif person in attempt.followed:
            rewrite = self.grammar.predicate(target, attempt.nouns[person], person.gender, person.fact.is_plural)
        else:
            return
        attempt.rewrite.add(rewrite)
        if target.with_edits(rewrite.edits) != target.text:
            attempt.followed.add(person)

    def _with_other_nouns(self, attempts: Sequence[_Attempt]) -> list[_Attempt]:
        """Where the model copied the English noun or made a word up, with a real translation of that noun instead."""
        wanted = []
        for attempt in attempts:
            wanted += [(attempt, person) for person in attempt.formless if _is_no_word(attempt, person, self.grammar)]
        senses = self.lexicon.look_up([singular(person.fact.word) for _, person in wanted])
        edits: dict[int, Edits] = {}
        for attempt, person in wanted:
            english = singular(person.fact.word)
            for sense in [*senses[english], *self.grammar.loanwords(english)]:
                is_real = self.grammar.noun_phrase(Target(sense), 0, person.gender, False) is not None
                is_role = self.grammar.names_a_role(sense) and not self.lexicon.adds_a_word("", sense)
                if is_real and is_role and not person.fact.is_plural:
                    edits.setdefault(id(attempt), {})[attempt.nouns[person]] = sense
                    break
        others = {}
        for number, attempt in enumerate(attempts):
            if id(attempt) in edits:
                others[number] = [_again(attempt, attempt.candidate, attempt.target.with_edits(edits[id(attempt)]))]
        return self._best_of(attempts, others)

    def _searched_again(self, attempts: Sequence[_Attempt], config: SearchConfig) -> list[_Attempt]:
        numbers = [number for number, attempt in enumerate(attempts) if attempt.formless]
        examples = [cued(attempts[number].example, attempts[number].people) for number in numbers]
        others = {}
        for number, candidates in zip(numbers, self.engine.translate(examples, config), strict=True):
            attempt = attempts[number]
            near = [candidate for candidate in candidates if _is_near(candidate.text, attempt.text)]
            faithful = [candidate for candidate in near if not self.lexicon.adds_a_word(attempt.text, candidate.text)]
            others[number] = [_again(attempt, candidate, candidate.text) for candidate in faithful[:_SEARCHED]]
        return self._best_of(attempts, others)

    def _best_of(self, attempts: Sequence[_Attempt], others: dict[int, list[_Attempt]]) -> list[_Attempt]:
        """Each attempt, or the first of its `others` that follows more of its people."""
        tried = []
        for rivals in others.values():
            tried += rivals
        self._apply_rules(tried)
        best = list(attempts)
        for number, rivals in others.items():
            better = [rival for rival in rivals if len(rival.formless) < len(best[number].formless)]
            better = [rival for rival in better if self._has_roles(rival, best[number].formless)]
            best[number] = next((rival for rival in better if rival.followed > best[number].followed), best[number])
        return best

    def _has_roles(self, attempt: _Attempt, people: Sequence[Person]) -> bool:
        """A model that lacks a word offers others that are merely spelt like it: "préfecture" for "prefect"."""
        nouns = [attempt.target.written(attempt.nouns[person]) for person in people if person in attempt.nouns]
        return all(map(self.grammar.names_a_role, nouns))

    def _chosen(self, attempts: Sequence[_Attempt], config: SearchConfig) -> list[Translation]:
        """With the options that the model prefers. A changed text has its score under the cues."""
        scores = self._scores(attempts, [_versions(attempt) for attempt in attempts])
        for attempt, by_text in zip(attempts, scores, strict=True):
            attempt.rewrite = Rewrite(_with_preferred(attempt, by_text))
        unscored = [
            [] if attempt.text in known else _versions(attempt) for attempt, known in zip(attempts, scores, strict=True)
        ]
        candidates = []
        for attempt, known, more in zip(attempts, scores, self._scores(attempts, unscored), strict=True):
            candidate = attempt.candidate
            if attempt.text != candidate.text:
                score = (known | more)[attempt.text]
                normalised = score.log_probability / score.tokens**config.length_penalty
                candidate = replace(
                    candidate, text=attempt.text, score=normalised, log_probability=score.log_probability
                )
            candidates.append(candidate)
        return candidates

    def _scores(self, attempts: Sequence[_Attempt], texts: Sequence[Sequence[str]]) -> list[dict[str, Score]]:
        pairs = []
        for attempt, own in zip(attempts, texts, strict=True):
            pairs += [replace(cued(attempt.example, attempt.people), target=text) for text in own]
        scores = iter(self.engine.score(pairs))
        return [{text: next(scores) for text in own} for own in texts]


def _needs_alignment(person: Person) -> bool:
    return person.has_noun or person.may_have_noun


def _is_near(text: str, draft: str) -> bool:
    return Indel.normalized_similarity(text, draft) >= _LEAST_SIMILARITY


def _is_no_word(attempt: _Attempt, person: Person, grammar: Grammar) -> bool:
    if person not in attempt.nouns:
        return False
    index = attempt.nouns[person]
    word = attempt.target.written(index)
    source = attempt.example.source[: person.span[1]]
    if source.endswith(f"{attempt.target.written(index - 1)} {word}") and attempt.target.is_capitalised(index - 1):
        return False  # a whole title was copied, as "Chief Executive Officer" is
    return word.lower() == person.fact.word or not grammar.first_known([word, word.lower()])


def _again(attempt: _Attempt, candidate: Translation, text: str) -> _Attempt:
    return _Attempt(attempt.example, attempt.people, candidate, Target(text))


def _versions(attempt: _Attempt) -> list[str]:
    """The texts to be scored. There are none if the rules have nothing to change."""
    rewrite = attempt.rewrite
    texts = [attempt.target.with_edits(rewrite.edits | option) for option in [{}, *rewrite.options[:_MOST_OPTIONS]]]
    texts = list(dict.fromkeys(texts))
    return [] if texts == [attempt.candidate.text] else texts


def _with_preferred(attempt: _Attempt, scores: dict[str, Score]) -> Edits:
    """The rules' edits, and each option that makes the sentence likelier, unless a better one changes its words."""
    edits = attempt.rewrite.edits
    if not scores:
        return edits

    def log_probability(option: Edits) -> float:
        bias = _MASCULINE_BIAS if option in attempt.favoured else 0
        return scores[attempt.target.with_edits(edits | option)].log_probability + bias

    taken: Edits = {}
    for option in sorted(attempt.rewrite.options[:_MOST_OPTIONS], key=log_probability, reverse=True):
        if log_probability(option) > log_probability({}) and taken.keys().isdisjoint(option):
            taken |= option
    return edits | taken


def _concluded(draft: Draft, people: Sequence[Person], outcomes: Sequence[tuple[_Attempt, Translation]]) -> Draft:
    """A name, an "I" or a "you" has a reading only where the user set it or it has changed the translation."""
    if not outcomes:
        return replace(draft, readings=tuple(person.reading for person in people if person.has_noun))
    attempt, best = outcomes[0]
    readings = []
    for person in people:
        if person.has_noun:
            readings.append(replace(person.reading, applied=person in attempt.followed))
        elif (person.reading.chosen_by == "user" and person.fact.is_telling) or person in attempt.followed:
            readings.append(person.reading)
    flags = [
        Flag("gender", f"no {person.gender} form was found for '{person.fact.word}'") for person in attempt.formless
    ]
    is_changed = best.text != draft.text
    candidates = [candidate for _, candidate in outcomes] if is_changed else draft.candidates
    candidates = [replace(candidate, flags=(*candidate.flags, *flags)) for candidate in candidates]
    example = cued(draft.example, attempt.people) if is_changed else draft.example
    return Draft(example, candidates, tuple(dict.fromkeys(readings)))
