"""Cutting text into sentences, and finding a place in the source again in their joined translations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import regex
import sentencex

from deixis.corpus.glossary import UNSPACED

_UNSPACED_GAP = regex.compile(rf"(?<=[{UNSPACED}。，、！？])(?=[{UNSPACED}])")


@dataclass(frozen=True)
class Translated:
    text: str
    anchors: Sequence[tuple[int, int]]  # places in the source, and their places in `text`: the ends of sentences

    def place(self, offset: int) -> int:
        """Exact at an anchor, and in proportion between them."""
        return round(float(np.interp(offset, *zip(*self.anchors, strict=True))))  # type: ignore[call-overload]

    def around(self, start: int, end: int) -> tuple[int, int]:
        """The translation of the sentences that hold this part of the source."""
        first = max(theirs for ours, theirs in self.anchors if ours <= start)
        return first, min(theirs for ours, theirs in self.anchors if ours >= end)


class Sentences:
    def __init__(self, text: str, language: str) -> None:
        """`text` has single spaces, and none at its ends."""
        self.spans, position = [], 0
        for sentence in filter(None, map(str.strip, sentencex.segment(language, text))):
            # A piece with no word, such as the "1." of a list, goes with the next.
            if any(map(str.isalpha, sentence)) and (found := text.find(sentence, position)) >= 0:
                end = found + len(sentence)
                if text[end : end + 1] == " " or not sentence[-1].isascii():  # "ASP.NET" is one word
                    self.spans.append((position + (text[position] == " "), end))
                    position = end
        if self.spans and not any(map(str.isalpha, text[position:])):
            position = self.spans.pop()[0]
        self.spans.append((position + text.startswith(" ", position), len(text)))
        self.texts = [text[start:end] for start, end in self.spans]

    def join(self, translations: Sequence[str]) -> Translated:
        text, anchors = "", []
        for (start, end), translation in zip(self.spans, translations, strict=True):
            text += " " * bool(text and not text.endswith(("。", "！", "？")))
            anchors += [(start, len(text)), (end, len(text) + len(translation))]
            text += translation
        return Translated(text, anchors)


def gaps(text: str) -> list[int]:
    """Where text may be broken: at its spaces, or between the characters of a script that has none."""
    return sorted(match.start() for pattern in (" ", _UNSPACED_GAP) for match in regex.finditer(pattern, text))
