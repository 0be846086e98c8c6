"""Accuracy on ambiguous words (Lala and Specia 2018)."""

import html
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.report import log
from deixis.corpus.lines import read_lines
from deixis.evaluation.metric import Options, Ratio, References

_WORD = re.compile(r"\w+(?:-\w+)*")


def _words(text: str) -> str:
    """Alike for raw and for tokenised text, with a space at each end."""
    return f" {' '.join(_WORD.findall(html.unescape(text).lower()))} "


class LexicalAccuracy(Ratio):
    """The share of listed words whose right translation is in the output. Items find their line by its reference."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        layout = "word | translation | source sentence | target sentence | picture"
        if options.ambiguous_words is None:
            raise DeixisError(f"The lexical metric needs --ambiguous-words FILE, with lines of: {layout}")
        self.wanted: dict[str, list[str]] = defaultdict(list)
        for number, line in enumerate(read_lines(options.ambiguous_words, options.encoding), 1):
            fields = line.split("|")
            if line and len(fields) not in (4, 5):
                raise DeixisError(f"{options.ambiguous_words}, line {number}: write it as: {layout}")
            if line:
                self.wanted[_words(fields[3])].append(_words(fields[1]))

    def counts(self, hypotheses: Sequence[str], references: References) -> np.ndarray:
        rows, matched = [], set()
        for hypothesis, *texts in zip(hypotheses, *references, strict=True):
            key = next((key for key in map(_words, texts) if key in self.wanted), "")
            wanted, written = self.wanted.get(key, []), _words(hypothesis)
            rows.append((sum(word in written for word in wanted), len(wanted)))
            matched.add(key)
        self.items = sum(count for _, count in rows)
        if not self.items:
            raise DeixisError(
                f"No sentence of {self.options.ambiguous_words} is among the references. "
                "Check the language and test set."
            )
        if unmatched := sum(len(words) for key, words in self.wanted.items() if key not in matched):
            log.warning(f"{unmatched:,} items of {self.options.ambiguous_words} match no reference, and are left out.")
        return np.array(rows, float)

    def settings(self) -> dict[str, object]:
        return {"items": self.items, "case": "lc"}
