"""Metrics from aligning two sequences: word and character error rates, and ROUGE-L."""

from collections.abc import Sequence

import numpy as np
import regex
from rapidfuzz.distance import LCSseq, Levenshtein

from deixis.corpus.glossary import UNSPACED
from deixis.evaluation.metric import Ratio, References


class WordErrorRate(Ratio):
    """Edits over reference length, with case and punctuation as given. The closest reference counts."""

    higher_is_better = False
    unit = "words"

    def counts(self, hypotheses: Sequence[str], references: References) -> np.ndarray:
        rows = []
        for texts in zip(hypotheses, *references, strict=True):
            ours, *theirs = (text.split() if self.unit == "words" else text for text in texts)
            pairs = [(Levenshtein.distance(ours, one), len(one)) for one in theirs]
            rows.append(min(pairs, key=lambda pair: pair[0] / (pair[1] or 1e-9)))
        return np.array(rows, float)

    def settings(self) -> dict[str, object]:
        return {"unit": self.unit, "case": "mixed"}


class CharacterErrorRate(WordErrorRate):
    unit = "characters"


class RougeL(Ratio):
    """The mean F1 of the longest common subsequence of lower-cased words. The best reference counts."""

    def counts(self, hypotheses: Sequence[str], references: References) -> np.ndarray:
        # Published English scores keep only a-z and 0-9, which would cut up other languages' words.
        text = "".join(references[0])
        nearly_ascii = len(regex.findall(r"(?![a-zA-Z])\p{L}", text)) <= len(text) / 2000
        self.ascii = self.options.language == "en" or (self.options.language is None and nearly_ascii)
        word = regex.compile(
            r"[a-z0-9]+" if self.ascii else rf"(?V1)[{UNSPACED}]|[\p{{L}}\p{{M}}\p{{N}}--[{UNSPACED}]]+"
        )
        rows = []
        for texts in zip(hypotheses, *references, strict=True):
            ours, *theirs = (word.findall(text.lower()) for text in texts)
            rows.append((max(2 * LCSseq.similarity(ours, one) / (len(ours) + len(one) or 1) for one in theirs), 1))
        return np.array(rows, float)

    def settings(self) -> dict[str, object]:
        return {"case": "lc", "words": "ascii" if self.ascii else "unicode", "stem": "no"}
