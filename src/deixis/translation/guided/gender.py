"""The grammatical gender of a person, steered by cue words that only the encoder reads.

No noun's form is ever listed. The translator shows that a gender is open by scoring a translation differently
under the two cues, and finds the form, with all that must agree with it, by translating under one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import regex

from deixis.core.example import Cue, Example
from deixis.perception.image_text import ImageTextModel
from deixis.search.config import SearchConfig
from deixis.translation.engine import Engine
from deixis.translation.guided.elision import elided
from deixis.translation.guided.english import ENGLISH, GENDERED, NEUTRAL, Word
from deixis.translation.guided.kinship import Search, has_stem_of, is_form_of, words_of
from deixis.translation.guided.lexicon import Lexicon
from deixis.translation.results import Reading, Translation

GENDERS = ("feminine", "masculine")
_SURE = 0.6  # the picture's confidence, below which nothing is steered
_NOBODY = 2.5  # logits by which a picture may fit "an animal" or "an object" better than a person, and still show one
_EXPRESSED = 1.0  # nats between the two cues' scores of a translation; below this it has no gender
_SHORTEST = 0.75  # of the first translation's length; a shorter one has left something out


@dataclass(frozen=True)
class Person:
    spans: Sequence[tuple[int, int]]  # each mention of the noun
    reading: Reading

    def cues(self, reverse: bool = False) -> list[Cue]:
        wanted, other = GENDERS if (self.reading.reading == GENDERS[0]) != reverse else GENDERS[::-1]
        pairs = list(zip(ENGLISH["cues"][wanted], ENGLISH["cues"][other], strict=True))
        return [Cue(offset, *pair) for span in self.spans for offset, pair in zip(span, pairs, strict=True)]


def set_by_user(text: str, readings: Mapping[str, str]) -> list[Person]:
    people = []
    for phrase, gender in readings.items():
        # The cues stand round the last word, which in English is the noun.
        *first, last = map(regex.escape, phrase.split())
        found = regex.finditer(rf"(?i)(?<!\w){' '.join([*first, f'({last})'])}(?!\w)", text)
        if gender in GENDERS and (spans := [one.span(1) for one in found]):
            people.append(Person(spans, Reading(phrase, gender, 1.0, GENDERS, "user", True)))
    return people


def open_person(example: Example, words: Sequence[Word]) -> list[Word]:
    """The mentions of the first person, if the text says nothing of anyone's gender.

    One vector for a whole picture cannot tell several people apart, so others are left alone.
    """
    is_stated = any(GENDERED.search(text) for text in (example.source, *example.source_context))
    people = [word for word in words if word.kind == "person" and not regex.search("[^s]s$", word.text)]
    if is_stated or not people or any(word.kind == "name" for word in words):
        return []
    # In "child actor", the noun is the last of the run.
    first = people[0]
    for word in people[1:]:
        first = word if example.source[first.end : word.start] == " " else first
    return [] if first.text in NEUTRAL else [word for word in words if word.text == first.text]


def gender_fits(picture: np.ndarray, matcher: ImageTextModel) -> np.ndarray:
    """Logits for each of GENDERS, and then by how much "nobody" fits better than any person."""
    prompts = [ENGLISH["prompts"][kind] for kind in (*GENDERS, "nobody")]
    matcher.learn([text for texts in prompts for text in texts])
    feminine, masculine, nobody = (matcher.fits(picture, texts) for texts in prompts)
    return np.array([feminine.mean(), masculine.mean(), nobody.max() - max(*feminine, *masculine)])


def seen_in_picture(mentions: Sequence[Word], picture: np.ndarray, matcher: ImageTextModel) -> Person:
    feminine, masculine, nobody = gender_fits(picture, matcher)
    share = 0.5 if nobody > _NOBODY else 1 / (1 + np.exp(masculine - feminine))
    gender, confidence = (GENDERS[0], float(share)) if share > 0.5 else (GENDERS[1], float(1 - share))
    reading = Reading(mentions[0].text, gender, confidence, GENDERS, "picture", confidence >= _SURE)
    return Person([(word.start, word.end) for word in mentions], reading)


class GenderSteering:
    def __init__(self, engine: Engine, lexicon: Lexicon) -> None:
        self.engine, self.lexicon = engine, lexicon

    @cached_property
    def _added(self) -> set[str]:
        """The target's words for "woman", "female" and the like."""
        probes = [Example(word) for word in ENGLISH["added"]["words"]]
        found = self.engine.translate(probes, SearchConfig(beam=2, max_length_ratio=0))
        return {word.lower() for ranked in found for one in ranked for word in words_of(one.text)[-1:]}

    def steer(
        self,
        examples: dict[int, Example],
        results: dict[int, list[Translation]],
        people: Mapping[int, Sequence[Person]],
        search: Search,
    ) -> dict[int, list[Reading]]:
        """Change each row's example and results where they go against its people. Gives the open readings."""
        pairs = [(row, person) for row, found in people.items() for person in found]
        leanings = self._leanings([(examples[row], person, results[row][0].text) for row, person in pairs])
        rows = list(
            {
                row: None
                for (row, one), lean in zip(pairs, leanings, strict=True)
                if one.reading.applied and lean < -_EXPRESSED
            }
        )
        cued = {row: _cued(examples[row], people[row]) for row in rows}
        nouns = {row: [one.reading.word for one in people[row] if one.reading.applied] for row in rows}
        known, steered = self.lexicon.look_up([noun for row in rows for noun in nouns[row]]), {}
        for row, ranked in zip(rows, self._spelt(search(rows, list(cued.values()))), strict=True):
            first, senses = results[row][0].text, [known[noun] for noun in nouns[row]]
            if clean := [one for one in ranked if self._is_faithful(first, one.text, senses)]:
                steered[row] = clean
        again = [index for index, (row, _) in enumerate(pairs) if row in steered]
        after = self._leanings([(examples[pairs[at][0]], pairs[at][1], steered[pairs[at][0]][0].text) for at in again])
        gained = {
            at
            for at, lean in zip(again, after, strict=True)
            if pairs[at][1].reading.applied and lean > max(leanings[at] + _EXPRESSED, 0)
        }
        for row in {pairs[at][0] for at in gained}:
            examples[row], results[row] = cued[row], steered[row]
        held = {at for at, (_, one) in enumerate(pairs) if one.reading.applied and leanings[at] > _EXPRESSED} | gained
        # A user relies on what they set. It has had no effect if the opposite gives the very same words.
        checked = [at for at in sorted(held) if pairs[at][1].reading.chosen_by == "user"]
        opposites = [_cued(examples[row], people[row], person) for row, person in (pairs[at] for at in checked)]
        for at, ranked in zip(checked, self._spelt(search([pairs[at][0] for at in checked], opposites)), strict=True):
            if ranked[0].text == results[pairs[at][0]][0].text:
                held.remove(at)
        readings: dict[int, list[Reading]] = {}
        for at, ((row, person), lean) in enumerate(zip(pairs, leanings, strict=True)):
            if abs(lean) > _EXPRESSED or person.reading.chosen_by == "user":
                readings.setdefault(row, []).append(replace(person.reading, applied=at in held))
        return readings

    def _leanings(self, cases: Sequence[tuple[Example, Person, str]]) -> list[float]:
        """How much likelier each translation is under its person's cue than under the opposite one."""
        scores = self.engine.score(
            [
                replace(example, target=text, cues=tuple(person.cues(reverse)))
                for example, person, text in cases
                for reverse in (False, True)
            ]
        )
        return [
            ours.log_probability - other.log_probability for ours, other in zip(scores[::2], scores[1::2], strict=True)
        ]

    def _spelt(self, found: list[list[Translation]]) -> list[list[Translation]]:
        language = self.engine.target.language
        return [[replace(one, text=elided(one.text, language)) for one in ranked] for ranked in found]

    def _is_faithful(self, before: str, after: str, nouns: Sequence[Sequence[str]]) -> bool:
        """It adds no "woman", leaves nothing out, and calls each person by the same noun, or by the usual one."""

        def added(text: str) -> int:
            return sum(any(is_form_of(word, one) for one in self._added) for word in words_of(text))

        def held(text: str, senses: Sequence[str]) -> set[str]:
            return {sense for sense in senses if any(has_stem_of(word, sense) for word in words_of(text))}

        keeps = all(held(after, [senses[0], *own]) for senses in nouns if (own := held(before, senses)))
        return keeps and added(after) <= added(before) and len(after) >= _SHORTEST * len(before)


def _cued(example: Example, people: Sequence[Person], reversed_for: Person | None = None) -> Example:
    cues = (cue for one in people if one.reading.applied for cue in one.cues(reverse=one is reversed_for))
    return replace(example, cues=tuple(sorted(cues)))
