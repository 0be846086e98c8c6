"""CSV and TSV. Python's reader forgets how each cell was quoted, so the cells are cut out here."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice

from deixis.core.errors import DeixisError
from deixis.corpus.lines import MAX_LINE
from deixis.formats.base import Block, Document, joined, kept
from deixis.formats.cells import ROWS_BEFORE_HEADER, cell_block, find_columns, no_such_columns, picture_finder

_DELIMITERS = ",;\t|"
_QUOTED = re.compile(r' *+"((?:[^"]++|"")*+)(" *+)?')
_FORMULA = re.compile(r"\s*[=+\-@]")
Row = tuple[int, list[str], str]  # its first line's number, its cells as they are written, and its line end


def _value(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted and quoted[2] else cell


class Delimited(Document):
    def blocks(self) -> Iterator[Block]:
        lines = self.lines()
        first = list(islice(lines, 4 * ROWS_BEFORE_HEADER))
        delimiter, top = self._delimiter(first)
        if (columns := find_columns(top, self.settings)) is None:
            raise no_such_columns(self.name, top, self.settings)
        width = len(top[columns.header_row]) if self.settings.header else None
        finder = picture_finder(self.path, self.settings)
        for index, (number, cells, ending) in enumerate(self._rows(chain(first, lines), delimiter)):
            if index <= columns.header_row:
                yield kept(delimiter.join(cells) + ending)
                continue
            values = list(map(_value, cells))
            if width and any(value.strip() for value in values[width:]):
                raise DeixisError(
                    f"{self.name}, line {number}: {len(cells)} cells, but the header has {width}. "
                    f"Put quotes round a cell that holds {delimiter!r}."
                )
            place, blocks, position = columns.place(values, self.place(number), finder), [], 0
            for column in (
                column for column in columns.text if column < len(cells) and not values[column].startswith("=")
            ):
                blocks.append(kept("".join(cell + delimiter for cell in cells[position:column])))
                block = cell_block(values[column], place, self.settings.language)
                blocks += (
                    block.then(partial(_written, cells[column], delimiter)),
                    kept(delimiter * (column + 1 < len(cells))),
                )
                position = column + 1
            yield joined([*blocks, kept(delimiter.join(cells[position:]) + ending)])

    def _delimiter(self, lines: list[tuple[int, str]]) -> tuple[str, list[list[str]]]:
        """The one under which the columns are found and most rows are alike, and the first rows under it."""
        stated = re.fullmatch(r'"?sep=(.)"?\s*', lines[0][1]) if lines else None
        usual = "\t" if ".tsv" in self.path.name.lower() else ","
        tables: dict[str, list[list[str]]] = {}
        for delimiter in stated[1] if stated else dict.fromkeys(usual + _DELIMITERS):
            tables[delimiter] = []
            with suppress(DeixisError):  # the last row may be cut short here; a real fault is found again later
                for _, cells, _ in islice(self._rows(lines, delimiter), ROWS_BEFORE_HEADER + 1):
                    tables[delimiter].append(list(map(_value, cells)))

        def merit(delimiter: str) -> tuple[bool, int]:
            rows = tables[delimiter]
            widths = Counter(len(row) for row in rows if len(row) > 1)
            columns = find_columns(rows, self.settings)
            if columns and columns.header_row >= 0:  # a header of one cell shows no delimiter
                return True, widths[len(rows[columns.header_row])]
            return bool(columns), max(widths.values(), default=0)

        return (best := max(tables, key=merit)), tables[best]

    def _rows(self, lines: Iterable[tuple[int, str]], delimiter: str) -> Iterator[Row]:
        plain, remaining = re.compile(f"[^{re.escape(delimiter)}]*+"), iter(lines)
        for number, text in remaining:
            cells, position = [], 0
            while True:
                quoted, end = _QUOTED.match(text, position), len(text.rstrip("\r\n\x1a"))
                if quoted and not quoted[2]:  # the cell goes on in later lines
                    text += self._until_a_quote(remaining, number, MAX_LINE - len(text))
                    continue
                if quoted and quoted.end() < end and text[quoted.end()] != delimiter and re.search("[\r\n]", quoted[0]):
                    raise self._unclosed(number)
                # A quote that ends in mid-cell, as in `"Big" box`, is text.
                is_whole = quoted and (quoted.end() >= end or text[quoted.end()] == delimiter)
                cell = quoted if is_whole else plain.match(text, position, max(end, position))
                assert cell
                cells.append(cell[0])
                if cell.end() >= end:
                    break
                position = cell.end() + 1
            yield number, cells, text[cell.end() :]

    def _until_a_quote(self, lines: Iterator[tuple[int, str]], number: int, room: int) -> str:
        taken = []
        for _, line in lines:
            taken.append(line)
            if (room := room - len(line)) < 0:
                break
            if '"' in line.replace('""', ""):
                return "".join(taken)
        raise self._unclosed(number)

    def _unclosed(self, number: int) -> DeixisError:
        return DeixisError(
            f"{self.name}, line {number}: a cell opens a quote and does not close it (within the limit of "
            f'{MAX_LINE:,} characters). Close it, and write a quote within a cell as "".'
        )


def _written(cell: str, delimiter: str, text: str) -> str:
    if text == _value(cell):
        return cell
    text = f"'{text}" if _FORMULA.match(text) else text  # a spreadsheet would run it
    has_quote = text.lstrip().startswith('"') if delimiter == "\t" else '"' in text
    if cell != _value(cell) or has_quote or any(character in text for character in delimiter + "\r\n"):
        return '"' + text.replace('"', '""') + '"'
    return text
