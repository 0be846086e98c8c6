"""What all catalogues share: finding the columns, and translating a cell.

Users name columns by their heading or their number. The header need not be the first row, for spreadsheets often have
titles above it. A cell is plain text, or HTML if it holds tags.
"""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from deixis.core.errors import DeixisError, suggest
from deixis.core.example import IMAGE, Example
from deixis.corpus.figures import illustrated
from deixis.corpus.lines import clean
from deixis.corpus.picture_names import PictureFinder, SentPictures
from deixis.formats.base import ROW, Block, RowText, Settings
from deixis.formats.figures import FigureFinder, is_address
from deixis.formats.html import escape_html, has_html, html_pieces
from deixis.formats.passage import passage_block
from deixis.formats.pieces import Piece
from deixis.formats.prose import plain_runs

ROWS_BEFORE_HEADER = 50
_BETWEEN_ADDRESSES = re.compile(r"[,;|\s]\s*(?=https?://)")  # shops list several in one cell
_LATER_PRONOUN = re.compile(r"(?is)\A(?>.*?[.!?][\s<]).*?\b(?:it|they|them|he|him|his|she|her)\b")
_MOST_HEADINGS = 50  # that a message lists


class NoColumnsError(DeixisError):
    """None were chosen. The first `rows` of the table show what there is to choose from."""

    rows: Sequence[Sequence[str]] = ()


@dataclass(frozen=True)
class Columns:
    header_row: int  # from 0; -1 for none
    text: Sequence[int]
    image: int | None

    def place(self, cells: Sequence[str], place: Example, pictures: "RowPictures") -> Example:
        """`place`, with the row's text and the picture that it names."""
        translated = tuple(cell for column, cell in enumerate(cells) if column in self.text)
        others = tuple(cell for column, cell in enumerate(cells) if column not in (*self.text, self.image))
        place = place.with_input(ROW, RowText(translated, others))
        if self.image is None or self.image >= len(cells):
            return place
        return pictures.added(cells[self.image], place)


class RowPictures:
    """A file that a row names must exist. A picture by address is fetched only if the settings say so."""

    def __init__(self, path: Path, settings: Settings) -> None:
        finder = SentPictures if settings.is_upload else PictureFinder
        self._files = finder(settings.images or path.parent)
        self._addresses = FigureFinder(path, settings)

    def added(self, name: str, place: Example) -> Example:
        name = name.strip()
        if is_address(name):
            return illustrated(place, self._addresses.find(_BETWEEN_ADDRESSES.split(name)[0]))
        return place.with_input(IMAGE, self._files.find(name)) if name else place


def wanted_columns(settings: Settings) -> list[str]:
    """Those of text, and then that of pictures."""
    if settings.image_column:
        return [*settings.columns, settings.image_column]
    return list(settings.columns)


def find_columns(rows: Sequence[Sequence[str]], settings: Settings) -> Columns | None:
    """The first row that has every name is the header. A number counts from 1."""
    if not settings.columns:
        return None
    if not settings.header:
        width = max(map(len, rows), default=0)
        return _columns_under([""] * width, -1, settings)
    # Numbers alone fit any row, so then the header is the first row that is more than half full.
    has_only_numbers = all(name.isdecimal() for name in wanted_columns(settings))
    fullest = max(map(_filled_count, rows), default=0)
    for index, row in enumerate(rows):
        if has_only_numbers and 2 * _filled_count(row) <= fullest:
            continue
        columns = _columns_under(row, index, settings)
        if columns:
            return columns
    return None


def _filled_count(row: Sequence[str]) -> int:
    return len([cell for cell in row if cell])


def _columns_under(header: Sequence[str], header_row: int, settings: Settings) -> Columns | None:
    indices = []
    for name in wanted_columns(settings):
        index = _column_index(name, header)
        if index is None:
            return None
        indices.append(index)
    image = indices.pop() if settings.image_column else None
    return Columns(header_row, sorted(set(indices)), image)


def _column_index(name: str, header: Sequence[str]) -> int | None:
    """By its heading; or by that in another case; or by its number."""
    headings = [clean(cell) for cell in header]
    matches = [index for index, heading in enumerate(headings) if heading == clean(name)]
    if not matches:
        matches = [index for index, heading in enumerate(headings) if heading.casefold() == clean(name).casefold()]
    if len(matches) > 1:
        numbers = " and ".join(str(index + 1) for index in matches)
        raise DeixisError(f"Columns {numbers} are both named '{name}'. Give the one you mean by its number.")
    if matches:
        return matches[0]
    if name.isdecimal() and 0 < int(name) <= len(header):
        return int(name) - 1
    return None


def no_such_columns(name: str, rows: Sequence[Sequence[str]], settings: Settings) -> DeixisError:
    """The error for when `find_columns` finds nothing. It takes the fullest row for the header."""
    header = max(rows, key=_filled_count, default=())
    headings = [clean(cell)[:40] for cell in header if cell.strip()]
    if not settings.columns:
        listed = ", ".join(headings[:_MOST_HEADINGS])
        error = NoColumnsError(f"Say which columns of {name} to translate, with --column. It has: {listed}.")
        error.rows = rows
        return error
    folded_headings = {heading.casefold() for heading in headings}
    absent = [column for column in wanted_columns(settings) if column.casefold() not in folded_headings]
    missing = absent[0] if absent else settings.columns[0]
    if not headings:
        advice = "It is empty."
    elif settings.header:
        advice = suggest(missing, headings[:_MOST_HEADINGS])
    else:
        advice = "With --no-header, give its number, from 1."
    return DeixisError(f"{name} has no column '{missing}'. {advice}")


def cell_block(text: str, place: Example, language: str) -> Block:
    """A cell's text, by sentence, with its tags or its line breaks kept.

    It is a document of its own if a later sentence has a pronoun. Other cells' sentences stand alone, so that those
    which many rows share are translated once.
    """
    if place.document is None and _LATER_PRONOUN.search(text):
        place = replace(place, document=f"{place.origin}, {zlib.crc32(text.encode(errors='replace')):x}")
    if has_html(text):
        return passage_block(list(html_pieces(text, place.origin)), place, language, escape_html)
    pieces: list[Piece] = []
    for _, run in plain_runs(enumerate(text.splitlines(keepends=True))):
        pieces.extend(run)
    return passage_block(pieces, place, language)
