"""The pieces into which every format cuts its marked-up text."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from deixis.corpus.verbatim import VERBATIM

Escape = Callable[[str], str]


class Piece(NamedTuple):
    # atom: stands in the sentence like a word. open, close: round a phrase. point: between words.
    # wrap: a line end that reads as a space. break: no sentence crosses it.
    kind: Literal["text", "atom", "open", "close", "point", "wrap", "break"]
    raw: str  # as the file has it
    value: str = ""  # text: what a reader sees. open and close: the name that pairs them
    changed: str = ""  # close: what to write round a changed phrase, if not `raw`


def text_pieces(raw: str, unescape: Escape = str) -> Iterator[Piece]:
    """Addresses and placeholders become atoms, so that no escaping touches them."""
    position = 0
    for match in VERBATIM.finditer(raw):
        if unescape(match[0]) == match[0] or not match[0].startswith("&"):
            yield Piece("text", raw[position : match.start()], unescape(raw[position : match.start()]))
            yield Piece("atom", match[0])
            position = match.end()
    yield Piece("text", raw[position:], unescape(raw[position:]))
