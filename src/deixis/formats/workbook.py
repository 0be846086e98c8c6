"""XLSX. Only the translated cells' XML is changed: a spreadsheet library would drop the charts and pictures."""

import copy
import posixpath
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from lxml import etree

from deixis.core.errors import DeixisError
from deixis.core.example import Example
from deixis.core.files import replacing
from deixis.formats.base import Block, Document
from deixis.formats.cells import ROWS_BEFORE_HEADER, cell_block, find_columns, no_such_columns, picture_finder
from deixis.formats.passage import passage_block
from deixis.formats.pieces import Piece, text_pieces

MAX_SHEET, MAX_UNPACKED = 200_000_000, 4_000_000_000  # bytes
Element = Any
_STYLE = "\ufdd0"  # a noncharacter, on both sides of the number of the run whose style follows


def _text(string: Element) -> str:
    """Of a string or one of its runs, without phonetic guides."""
    text = "".join(part.text or "" for part in (*string.findall("{*}t"), *string.findall("{*}r/{*}t")))
    return re.sub(r"_x(00[0-9A-Fa-f]{2})_", lambda match: chr(int(match[1], 16)), text)


def _add_text(parent: Element, text: str) -> None:
    part = etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, "t"))
    part.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
    part.text = re.sub(
        r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)", lambda match: f"_x{ord(match[0]):04X}_", text
    )


class Workbook(Document):
    def blocks(self) -> Iterator[Block]:
        """They render as nothing, and change their cells instead."""
        self.sheets: dict[str, Element] = {}
        tops: list[list[str]] = []
        for title, member, sheet in self._read():
            top = [self._values(cells) for _, cells in islice(self._rows(sheet), ROWS_BEFORE_HEADER + 1)]
            tops += top
            if columns := find_columns(top, self.settings):
                self.sheets[member], finder = sheet, picture_finder(self.path, self.settings)
                for number, cells in islice(self._rows(sheet), columns.header_row + 1, None):
                    place = columns.place(
                        self._values(cells), Example("", origin=f"{self.name}, sheet {title}, row {number}"), finder
                    )
                    for cell in (cells[column] for column in columns.text if column in cells):
                        if (string := self._string(cell)) is not None and cell.find("{*}f") is None:
                            yield self._cell_block(cell, string, place)
        if not self.sheets:
            raise no_such_columns(self.name, tops, self.settings)

    def _read(self) -> list[tuple[str, str, Element]]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
                    raise DeixisError(
                        f"{self.name} unpacks to over the limit of {MAX_UNPACKED:,} bytes. Save it as CSV."
                    )
                book = next(target for kind, target in self._links(archive, "").values() if kind == "officeDocument")
                links = self._links(archive, book)
                tables = [self._xml(archive, target) for kind, target in links.values() if kind == "sharedStrings"]
                self.strings = tables[0].findall("{*}si") if tables else []
                sheets = []
                for sheet in self._xml(archive, book).iterfind("{*}sheets/{*}sheet"):
                    kind, target = links[next(value for key, value in sheet.items() if key.endswith("}id"))]
                    sheets += [(sheet.get("name"), target, self._xml(archive, target))] if kind == "worksheet" else []
                return sheets
        except (
            zipfile.BadZipFile,
            zlib.error,
            etree.XMLSyntaxError,
            KeyError,
            StopIteration,
            EOFError,
            RuntimeError,
        ) as error:
            raise DeixisError(
                f"{self.name} is damaged, has a password, or is not a workbook ({error}). Save it again as XLSX."
            ) from error

    def _xml(self, archive: zipfile.ZipFile, member: str) -> Element:
        if archive.getinfo(member).file_size > MAX_SHEET:
            raise DeixisError(f"{self.name}: {member} is over the limit of {MAX_SHEET:,} bytes. Save it as CSV.")
        return etree.fromstring(archive.read(member), etree.XMLParser(resolve_entities=False, no_network=True))

    def _links(self, archive: zipfile.ZipFile, member: str) -> dict[str, tuple[str, str]]:
        """Each relationship's kind and member, by its id."""
        folder, name = posixpath.split(member)
        return {
            link.attrib["Id"]: (
                link.attrib["Type"].rpartition("/")[2],
                posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/"),
            )
            for link in self._xml(archive, posixpath.join(folder, "_rels", f"{name}.rels")).iterfind("{*}Relationship")
        }

    def _rows(self, sheet: Element) -> Iterator[tuple[str, dict[int, Element]]]:
        for index, row in enumerate(sheet.iterfind("{*}sheetData/{*}row"), 1):
            cells, column = {}, -1
            for cell in row.iterfind("{*}c"):
                letters = re.match("[A-Z]{0,3}", cell.get("r", ""))[0]  # type: ignore[index]
                column = (
                    sum((ord(one) - 64) * 26**power for power, one in enumerate(letters[::-1])) - 1
                    if letters
                    else column + 1
                )
                cells[column] = cell
            yield row.get("r", index), cells

    def _string(self, cell: Element) -> Element | None:
        if cell.get("t") == "s" and (number := cell.findtext("{*}v", "").strip()):
            if not number.isdecimal() or int(number) >= len(self.strings):
                raise DeixisError(f"{self.name} is damaged at cell {cell.get('r')}. Save it again as XLSX.")
            return self.strings[int(number)]
        if cell.get("t") == "str" and cell.find("{*}f") is None:  # as some programs write plain text
            _add_text(string := etree.Element(cell.tag), cell.findtext("{*}v", ""))
            return string
        return cell.find("{*}is")

    def _values(self, cells: dict[int, Element]) -> list[str]:
        values = [""] * (max(cells, default=-1) + 1)
        for column, cell in cells.items():
            values[column] = cell.findtext("{*}v", "") if (string := self._string(cell)) is None else _text(string)
        return values

    def _cell_block(self, cell: Element, string: Element, place: Example) -> Block:
        runs = string.findall("{*}r")
        if len(runs) < 2:
            text = _text(string)
            return cell_block(text, place, self.settings.language).then(partial(self._set, cell, runs, 0, text))
        # Rich text: the longest run's style is the ground, and the others are marked phrases on it.
        ground, pieces = max(range(len(runs)), key=lambda index: len(_text(runs[index]))), []
        styles = [b"".join(map(etree.tostring, run.findall("{*}rPr"))) for run in runs]
        for index, run in enumerate(runs):
            for position, line in enumerate(re.split(r"([\r\n]+)", _text(run))):
                inner = [Piece("break", line)] if position % 2 else list(text_pieces(line))
                if styles[index] != styles[ground] and line.strip():
                    opening, closing = (f"{_STYLE}{number}{_STYLE}" for number in (index, ground))
                    start, end = len(line) - len(line.lstrip()), len(line.rstrip())
                    inner = [
                        *text_pieces(line[:start]),
                        Piece("open", opening),
                        *text_pieces(line[start:end]),
                        Piece("close", closing),
                        *text_pieces(line[end:]),
                    ]
                pieces += inner
        text = "".join(piece.raw for piece in pieces)
        return passage_block(pieces, place, self.settings.language).then(partial(self._set, cell, runs, ground, text))

    def _set(self, cell: Element, runs: list[Element], ground: int, before: str, text: str) -> str:
        """As an inline string, which is never a formula, and leaves other users of the shared string alone."""
        if text != before:
            namespace = etree.QName(cell).namespace
            for old in (*cell.findall("{*}v"), *cell.findall("{*}is")):
                cell.remove(old)
            cell.set("t", "inlineStr")
            cell.insert(0, string := etree.Element(etree.QName(namespace, "is")))
            parts = [str(ground), *text.split(_STYLE)]
            for style, part in zip(parts[::2], parts[1::2], strict=True) if runs else ():
                if part:
                    run = etree.SubElement(string, etree.QName(namespace, "r"))
                    run.extend(map(copy.deepcopy, runs[int(style)].findall("{*}rPr")))
                    _add_text(run, part)
            if not runs:
                _add_text(string, text)
        return ""

    def write(self, rendered: Iterable[str], output: Path | None) -> None:
        assert output
        with replacing(output) as scratch, zipfile.ZipFile(scratch, "w") as new:
            for _ in rendered:
                pass
            with zipfile.ZipFile(self.path) as old:
                for member in old.infolist():
                    with old.open(member) as source, new.open(copy.copy(member), "w") as target:
                        if member.filename in self.sheets:
                            target.write(
                                etree.tostring(
                                    self.sheets[member.filename],
                                    xml_declaration=True,
                                    encoding="UTF-8",
                                    standalone=True,
                                )
                            )
                        else:
                            shutil.copyfileobj(source, target)
