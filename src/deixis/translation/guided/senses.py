"""The sense of a word. The translator proposes, the picture chooses, and the translator may still refuse."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from deixis.core.example import Example
from deixis.perception.image_text import ImageTextModel
from deixis.translation.engine import Engine
from deixis.translation.guided.english import Word
from deixis.translation.guided.kinship import TARGET_WORD, Search, is_form_of, is_kin, words_of
from deixis.translation.guided.lexicon import Lexicon
from deixis.translation.results import Reading, Translation

# In nats below the translator's own choice: swapped into the sentence, and as finally written.
_OPEN, _PLAUSIBLE = 4.0, 2.0
_SURE = 0.9  # the picture's confidence


@dataclass(frozen=True)
class _Choice:
    row: int
    word: Word
    written: str  # the sense that the translation has
    swapped: dict[str, str]  # each other sense -> the translation with it in that one's place


class SenseSteering:
    def __init__(self, engine: Engine, lexicon: Lexicon) -> None:
        self.engine, self.lexicon = engine, lexicon

    def steer(
        self,
        examples: dict[int, Example],
        results: dict[int, list[Translation]],
        things: Mapping[int, Sequence[Word]],
        matcher: ImageTextModel,
        search: Search,
    ) -> dict[int, list[Reading]]:
        """Change each row's example and results where its picture calls for another sense. Gives the open readings."""
        known = self.lexicon.look_up([word.text for words in things.values() for word in words])
        found = [
            self._choice(row, word, known[word.text], results[row][0].text)
            for row, words in things.items()
            for word in words
        ]
        choices = [one for one in found if one]
        score = self._scores(
            examples, [(one.row, text) for one in choices for text in (results[one.row][0].text, *one.swapped.values())]
        )
        for choice in choices:
            least = score[choice.row, results[choice.row][0].text] - _OPEN
            for sense in [sense for sense, text in choice.swapped.items() if score[choice.row, text] < least]:
                del choice.swapped[sense]
        choices = [one for one in choices if one.swapped]
        matcher.learn([sense for one in choices for sense in (one.written, *one.swapped)])

        readings = [_chosen(one, examples[one.row].features["image"], matcher) for one in choices]
        # One change a sentence, the surest, since each is judged against the first translation.
        wanted = {
            choices[at].row: at
            for at in np.argsort([one.confidence for one in readings]).tolist()
            if not readings[at].applied and readings[at].confidence >= _SURE
        }
        # With the target word in the source, the translator copies it and makes the sentence agree with it.
        switched = {row: _switched(examples[row], choices[at].word, readings[at].reading) for row, at in wanted.items()}
        candidates = {}
        for (row, at), ranked in zip(wanted.items(), search(list(wanted), list(switched.values())), strict=True):
            sense = readings[at].reading
            holding = [one for one in ranked if any(is_form_of(word, sense) for word in words_of(one.text))]
            candidates[row] = [*holding, replace(results[row][0], text=choices[at].swapped[sense])]
        score |= self._scores(examples, [(row, one.text) for row, ranked in candidates.items() for one in ranked])
        for row, ranked in candidates.items():
            ranked.sort(key=lambda one: -score[row, one.text])
            old, new = results[row][0].text, ranked[0].text
            is_plausible = score[row, new] > score[row, old] - _PLAUSIBLE
            if is_plausible and np.diff(matcher.fits(examples[row].features["image"], [old, new])) > 0:
                readings[wanted[row]] = replace(readings[wanted[row]], applied=True)
                examples[row], results[row] = switched[row], ranked
        by_row: dict[int, list[Reading]] = {}
        for choice, reading in zip(choices, readings, strict=True):
            by_row.setdefault(choice.row, []).append(reading)
        return by_row

    def _choice(self, row: int, word: Word, senses: Sequence[str], text: str) -> _Choice | None:
        written = list(TARGET_WORD.finditer(text))
        for sense in senses:
            if place := next((one for one in written if is_form_of(one[0], sense)), None):
                taken = [word.text, sense, *(one[0] for one in written)]
                others = [other for other in senses if not any(is_kin(other, one) for one in taken)]
                swapped = {other: text[: place.start()] + other + text[place.end() :] for other in others}
                return _Choice(row, word, sense, swapped) if others else None
        return None

    def _scores(
        self, examples: Mapping[int, Example], pairs: Sequence[tuple[int, str]]
    ) -> dict[tuple[int, str], float]:
        distinct = list(dict.fromkeys(pairs))
        scores = self.engine.score([replace(examples[row], target=text) for row, text in distinct])
        return {pair: score.log_probability for pair, score in zip(distinct, scores, strict=True)}


def _chosen(choice: _Choice, picture: np.ndarray, matcher: ImageTextModel) -> Reading:
    senses = (choice.written, *choice.swapped)
    fits = matcher.fits(picture, senses)
    best = int(fits.argmax())
    # Against the sense that is written, or else the nearest rival: two other words for one thing are no doubt.
    rival = fits[0] if best else fits[1:].max()
    return Reading(
        choice.word.text, senses[best], float(1 / (1 + np.exp(rival - fits[best]))), senses, "picture", not best
    )


def _switched(example: Example, word: Word, sense: str) -> Example:
    shift = len(sense) - (word.end - word.start)
    cues = tuple(cue._replace(offset=cue.offset + shift * (cue.offset >= word.end)) for cue in example.cues)
    return replace(example, source=example.source[: word.start] + sense + example.source[word.end :], cues=cues)
