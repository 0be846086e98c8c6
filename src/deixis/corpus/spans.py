"""Carrying spans of characters from one form of a sentence to another, and onto its tokens."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from unicodedata import normalize

import regex

from deixis.corpus.glossary import UNSPACED

Span = tuple[int, int]
# Moses' escapes are punctuation. A script with no spaces goes by character.
_WORD = regex.compile(rf"&#?\w+;|(\[mask\]|[{UNSPACED}]|[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]+)", regex.V1)


def words_of(text: str) -> tuple[list[str], list[Span]]:
    """Alike whatever the case, spacing and punctuation."""
    found = [match for match in _WORD.finditer(text) if match[1]]
    return [normalize("NFC", match[1]).lower() for match in found], [match.span() for match in found]


def carried(spans: Sequence[Sequence[int] | None], before: str, after: str) -> list[Span | None]:
    """Whole words of `after`. Words that were replaced pass their span on; None where they are gone."""
    (old, old_places), (new, new_places) = words_of(before), words_of(after)
    became: list[Span | None] = list(new_places) if old == new else [None] * len(old)
    for kind, start, end, first, last in [] if old == new else SequenceMatcher(None, old, new, False).get_opcodes():
        if end - start == last - first:
            became[start:end] = new_places[first:last]
        elif kind == "replace":
            became[start:end] = [(new_places[first][0], new_places[last - 1][1])] * (end - start)

    def carry(start: int, end: int) -> Span | None:
        found = [
            one for one, place in zip(became, old_places, strict=True) if one and start < place[1] and place[0] < end
        ]
        return (found[0][0], found[-1][1]) if found else None

    return [carry(*span) if span else None for span in spans]
