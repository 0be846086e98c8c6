"""A translation memory: whole segments, and the translations that someone approved.

Its files are TMX or tables, and may hold many languages, so the entries are settled only by `for_pair`. Where a source
has several translations, the target's own variety wins, then the later file, the later date and the later entry.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from deixis.core.errors import DeixisError
from deixis.core.languages import base_language, language_code
from deixis.core.notices import collected, notify
from deixis.corpus.decoding import Decoder
from deixis.corpus.lines import checked_text, clean, exact_lines
from deixis.corpus.structure import binary_kind
from deixis.corpus.tables import Values, guess_delimiter, split_rows
from deixis.corpus.term_files import TermRow, TermRows, read_term_rows
from deixis.corpus.term_tables import TermTable

if TYPE_CHECKING:
    from deixis.corpus.tmx import Unit, Variant

_ROWS_TO_GUESS_FROM = 200


class Memory:
    def __init__(self, entries: Mapping[str, str]) -> None:
        self.entries = {}
        for source, translation in entries.items():
            self.entries[checked_text(source, "A memory's source")] = checked_text(translation, f"That of '{source}'")

    def for_pair(self, source_language: str | None, target_language: str | None) -> Memory:
        return self


class MemoryFiles(Memory):
    """It has no entries until a pair is chosen. A fault in a file's syntax is found at once."""

    def __init__(self, paths: Sequence[Path], encoding: str | None = None, to: str | None = None) -> None:
        """`to` guides the guess at a file's encoding, and stands in for a model that does not know its target."""
        from deixis.corpus.tmx import read_tmx  # lxml is slow to import

        super().__init__({})
        self._to = language_code(to) if to else None
        self._units: dict[Path, list[Unit]] = {}
        self._tables: dict[Path, list[TermTable]] = {}
        self._paths = paths
        for path in paths:
            if not path.is_file():
                raise DeixisError(f"{path} is no file. A memory is a .tmx file, or a table of two columns.")
            if path.name.lower().removesuffix(".gz").endswith((".tmx", ".xml")):
                self._units[path] = sorted(read_tmx(path, encoding, self._to), key=lambda unit: unit.changed)
            else:
                self._tables[path] = list(map(TermTable.of, _read_rows(path, encoding, self._to)))

    def for_pair(self, source_language: str | None, target_language: str | None) -> Memory:
        target_language = target_language or self._to
        memory = Memory({})
        for path in self._paths:
            if path in self._units:
                entries = _tmx_entries(self._units[path], source_language or "en", target_language)
            else:
                entries = dict(_table_entries(self._tables[path], source_language, target_language))
            if not entries:
                pair = f"from {source_language or 'the source'} into {target_language or 'the target'}"
                notify("memory", f"it holds no translation {pair}. Check --from and --to.", str(path))
            memory.entries |= entries
        return memory


def _tmx_entries(units: Sequence[Unit], source_language: str, target_language: str | None) -> dict[str, str]:
    if target_language is None:
        raise DeixisError("A memory in TMX is read by language, and this model names none. Pass --from and --to.")
    entries: dict[str, str] = {}
    of_own_variety: dict[str, str] = {}
    for unit in units:
        source = _variant_in(unit, source_language, any_variety=True)
        target = _variant_in(unit, target_language, any_variety=False)
        if source is None or target is None or source is target or not (source.bare_text and target.bare_text):
            continue
        pairs = {source.bare_text: target.bare_text} | {source.text: target.text}
        if target.language == target_language.lower():
            of_own_variety |= pairs
        else:
            entries |= pairs
    return entries | of_own_variety


def _variant_in(unit: Unit, language: str, any_variety: bool) -> Variant | None:
    """`de` and `de-de` serve for each other. `pt-pt` serves for `pt-br` only with `any_variety`."""
    language = language.lower()
    near = None
    for variant in unit.variants:
        if variant.language == language:
            return variant
        is_rival = "-" in language and "-" in variant.language and not any_variety
        if near is None and not is_rival and base_language(variant.language) == base_language(language):
            near = variant
    return near


def _read_rows(path: Path, encoding: str | None, language: str | None) -> list[TermRows]:
    """Unlike a glossary's, its cells are sentences: no comment, bullet or arrow is taken for layout."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return read_term_rows(path, encoding, language)
    cure = "A memory is a .tmx file, or a table of sources and translations as CSV, TSV or XLSX."
    if binary_kind(path):
        raise DeixisError(f"{path} is not text. {cure}")
    decoder = Decoder.utf8_or(str(path), encoding, base_language(language) if language else None)
    lines = [(number, line.replace("\ufeff", "")) for number, line in enumerate(exact_lines(path, decoder), 1)]
    delimiter, _ = guess_delimiter(lines[:_ROWS_TO_GUESS_FROM], "\t;,", _merit, _ROWS_TO_GUESS_FROM)
    rows = []
    for row in split_rows(lines, delimiter, str(path)):
        cells = [clean(value) for value in row.values]
        if len(cells) > 1 and any(cells):
            rows.append(TermRow(f"{path}, line {row.line}", cells))
        elif any(cells):
            notify("memory", "it has no translation beside it, and is left out.", f"{path}, line {row.line}")
    if not rows:
        raise DeixisError(f"{path} has no row of two cells. {cure}")
    width = max(len(row.cells) for row in rows)
    return [TermRows(str(path), [TermRow(origin, (cells + [""] * width)[:width]) for origin, cells in rows], delimiter)]


def _merit(rows: Values) -> tuple[int]:
    """How many rows a delimiter cuts into one number of cells. The others may be titles and notes."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return (max(widths.values(), default=0),)


def _table_entries(tables: Sequence[TermTable], source: str | None, target: str | None) -> Iterator[tuple[str, str]]:
    for table in tables:
        if table.languages and source and target and not table.serves(source, target):
            continue
        cells = {row.origin: row.cells for row in table.rows}
        misfits: list[TermRow] = []
        with collected():  # its notices are about terms
            entries = table.entries(source, target, misfits)
        _report_misfits(table, misfits, len(entries))
        for origin, text, translation in entries:
            if translation != text or cells[origin].count(text) > 1:  # a glossary fills an empty cell with its term
                yield text, translation


def _report_misfits(table: TermTable, misfits: Sequence[TermRow], entries: int) -> None:
    """A few are notes, or sentences that lack their quotes. If most rows do not fit, the table has more columns."""
    problem = "its cells do not fit the columns of a source and its translation"
    cure = f"Put quotes round a sentence that holds {table.delimiter!r}. " if table.delimiter else ""
    cure += "For more columns, add a header such as: source, target, notes."
    if len(misfits) > entries:
        raise DeixisError(f"{misfits[0].origin}: {problem}, and most rows are like it. {cure}")
    for row in misfits:
        notify("memory", f"{problem}, so it is left out as a note. {cure}", row.origin)
