"""Probes: hide words in the source, and count how often the translation has them all the same."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from deixis.core.example import Example
from deixis.corpus.masking import Meaning, WordList, whole_words


class Probe:
    """A hidden word counts only where the reference has one of its translations."""

    def __init__(self, words: WordList, examples: Sequence[Example]) -> None:
        self.words = words
        known = [(meaning.source, meaning.target or _learnt_target(meaning, examples)) for meaning in words.meanings]
        wanted = [
            [
                target
                for source, target in known
                if target and source.search(one.source) and target.search(one.target or "")
            ]
            for one in examples
        ]
        self.rows = [row for row, targets in enumerate(wanted) if targets]
        self.wanted = [wanted[row] for row in self.rows]
        self.size = sum(map(len, self.wanted))

    def hidden(self, examples: Sequence[Example]) -> list[Example]:
        return [replace(examples[row], source=self.words.hide(examples[row].source)) for row in self.rows]

    def recovered(self, translations: Sequence[str]) -> list[tuple[int, int]]:
        """For each translation of `hidden`: the words found, and the words wanted."""
        pairs = zip(translations, self.wanted, strict=True)
        return [(sum(bool(target.search(text)) for target in targets), len(targets)) for text, targets in pairs]


def _learnt_target(meaning: Meaning, examples: Sequence[Example]) -> re.Pattern[str] | None:
    """The reference word that goes with the source word most closely (by Dice's coefficient), with its endings."""
    everywhere: Counter[str] = Counter()
    alongside: Counter[str] = Counter()
    count = 0
    for example in examples:
        words = dict.fromkeys(re.findall(r"\w+", (example.target or "").lower())).keys()
        everywhere.update(words)
        if meaning.source.search(example.source):
            alongside.update(words)
            count += 1
    dice = {word: 2 * both / (count + everywhere[word]) for word, both in alongside.items() if both >= 3}
    best = max(dice, key=lambda word: (dice[word], len(word)), default=None)
    if best is None or dice[best] < 0.4:
        return None
    return whole_words(re.escape(best[: max(4, len(best) - 2)]) + r"\w{0,3}" if len(best) > 3 else re.escape(best))
