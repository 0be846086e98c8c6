"""Plain text in paragraphs, wrapped or not."""

import re
from collections.abc import Iterable, Iterator

from deixis.formats.base import Block, Document
from deixis.formats.passage import passage_block
from deixis.formats.pieces import Piece, text_pieces

_BULLET = re.compile(r"\s*+(?:[-–•*·▪>]++|\(?(?:\d{1,3}|[a-z])[.)])\s++")
_WRAPPED_AT_LEAST = 40  # characters; a shorter line before a capital is a heading or an address
_LONG_RUN = 2000  # characters, after which a paragraph is cut at the next line that ends a sentence


def plain_runs(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, list[Piece]]]:
    """The lines that read as one text, and the number of the first."""
    pieces: list[Piece] = []
    first = size = 0
    previous = ending = ""
    for number, line in lines:
        text, bullet = line.strip(), _BULLET.match(line)
        is_long = size > (_LONG_RUN if previous.endswith((".", "!", "?")) else 20 * _LONG_RUN)
        follows = text[:1].islower() or len(previous) >= _WRAPPED_AT_LEAST
        start = bullet.end() if bullet and bullet.end() < len(line) else len(line) - len(line.lstrip())
        if follows and any(map(str.isalnum, previous)) and any(map(str.isalnum, text)) and not bullet and not is_long:
            pieces.append(Piece("wrap", ending + line[:start]))
        else:
            if pieces:
                yield first, [*pieces, Piece("break", ending)]
            first, size, pieces = number, 0, [Piece("break", line[:start])]
        end = max(len(line.rstrip()), start)
        pieces += text_pieces(line[start:end])
        previous, ending, size = text, line[end:], size + len(line)
    if pieces:
        yield first, [*pieces, Piece("break", ending)]


class Prose(Document):
    def blocks(self) -> Iterator[Block]:
        for number, pieces in plain_runs(self.lines()):
            yield passage_block(pieces, self.place(number), self.settings.language)
