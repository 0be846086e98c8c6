"""What the columns of a glossary mean, and its entries for one pair of languages.

A heading gives its column a role ("Source", "Translation"), a language ("de", "German", "Deutsch"), or both. Columns
under any other heading are notes. With no header there must be just two columns: terms, and their translations.
"""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from deixis.core.errors import DeixisError
from deixis.core.languages import base_language, language_named
from deixis.core.notices import notify
from deixis.corpus.term_files import TermRow, TermRows

Role = Literal["source", "target"]

_ROWS_BEFORE_HEADER = 10  # of titles
_TARGET_WORDS = "target tgt trg translation translations translated ziel zielsprache übersetzung cible traduction "
_TARGET_WORDS += "destino traducción"
_SOURCE_WORDS = "source src original quelle ausgangssprache origen"
_TERM_WORDS = "term terms word words phrase begriff terme término"  # the source's, unless another word says otherwise
_FILLER_WORDS = "text string name language lang entry equivalent preferred approved in"
_LANGUAGE_OF_SIDE = re.compile(r"(?:source|target|src|tgt)[ _-]lang(?:uage)?", re.IGNORECASE)
_STAYS = re.compile(r"\(?(?:do not translate|don['’]t translate|dnt)\)?", re.IGNORECASE)
# Alternatives or a remark, such as "Haus / Gebäude" or "Gebäude (n.)".
_ASIDE = re.compile(r" / |[;,|] |\S \([^()]*\)$|\S \[[^\[\]]*\]$")


class Heading(NamedTuple):
    column: int
    role: Role | None
    language: str | None


@dataclass(frozen=True)
class TermTable:
    name: str
    rows: list[TermRow]
    delimiter: str | None
    header_row: int | None
    headings: list[Heading]  # those that were understood

    @classmethod
    def of(cls, table: TermRows) -> "TermTable":
        for index, row in enumerate(table.rows[: _ROWS_BEFORE_HEADER + 1]):
            headings = _headings(row.cells)
            # "source, Quelle" and "German, Deutsch" are entries: their cells say the same.
            if len({(heading.role, heading.language) for heading in headings}) >= 2:
                return cls(table.name, table.rows, table.delimiter, index, headings)
        return cls(table.name, table.rows, table.delimiter, None, [])

    @property
    def languages(self) -> list[str]:
        return [heading.language for heading in self.headings if heading.language]

    def serves(self, source: str | None, target: str | None) -> bool:
        """Whether its header has columns for the pair."""
        return self._columns(source, target) is not None

    def entries(
        self, source: str | None, target: str | None, misfits: list[TermRow] | None = None
    ) -> list[tuple[str, str, str]]:
        """Each entry's origin, term and translation. A language is None if it is not known.

        A row with too many cells, or with no term, is an error; or it is added to `misfits`, if that is given.
        """
        columns = self._columns(source, target)
        if self.header_row is None or (columns is None and self._header_is_an_entry(source, target)):
            return self._entries(self.rows, 0, 1, 2, misfits)
        header = self.rows[self.header_row]
        if columns is None:
            raise DeixisError(self._no_columns(header, source, target))
        width = max(column for column, cell in enumerate(header.cells) if cell) + 1
        return self._entries(self.rows[self.header_row + 1 :], *columns, width, misfits)

    def _columns(self, source: str | None, target: str | None) -> tuple[int, int] | None:
        sources = self._headings_for(source, "source")
        targets = self._headings_for(target, "target")
        # Of just two columns, one tells the other; and if no language is known, they are in their order.
        if len(self.headings) == 2:
            first, second = self.headings
            if not sources and not source and len(targets) == 1:
                sources = [first if targets[0] == second else second]
            elif not targets and not target and len(sources) == 1:
                targets = [second if sources[0] == first else first]
            elif not source and not target and not sources and not targets:
                return first.column, second.column
        if len(sources) != 1 or len(targets) != 1 or sources == targets:
            return None
        return sources[0].column, targets[0].column

    def _headings_for(self, language: str | None, role: Role) -> list[Heading]:
        """Those of the language's own variety; or of any of its varieties; or else of the role."""
        with_role = [heading for heading in self.headings if heading.role == role]
        if language is None:
            return with_role
        exact = [heading for heading in self.headings if heading.language == language]
        varieties = [heading for heading in self.headings if _is_same_language(heading.language, language)]
        return exact or varieties or [heading for heading in with_role if heading.language is None]

    def _header_is_an_entry(self, source: str | None, target: str | None) -> bool:
        """Short words may spell codes, as in "it, es". They do not when neither is a language of the job."""
        assert self.header_row is not None
        cells = self.rows[self.header_row].cells
        if len(cells) != 2 or max(map(len, cells)) > 3:
            return False
        return not any(self._headings_for(language, "source") for language in (source, target))

    def _no_columns(self, header: TermRow, source: str | None, target: str | None) -> str:
        named = ", ".join(header.cells[heading.column] for heading in self.headings)
        if self.languages and not (source and target):
            return f"{header.origin}: the columns are {named}. Choose two with --from and --to."
        pair = f"from {source} into {target}" if source and target else "this"
        return (
            f"{header.origin}: the columns are {named}, and translating {pair} needs one column for each side. "
            "Head the two that you mean 'source' and 'target', and give the others other names."
        )

    def _entries(
        self, rows: list[TermRow], source: int, target: int, width: int, misfits: list[TermRow] | None
    ) -> list[tuple[str, str, str]]:
        other_languages = [heading.column for heading in self.headings if heading.language and heading.column != source]
        entries = []
        for row in rows:
            cells = [*row.cells, ""]
            term = cells[source]
            translation = cells[target]
            if any(cells[width:]) or (not term and not self.languages):
                if misfits is None:
                    raise DeixisError(f"{row.origin}: {self._how_to_write_a_row()}")
                misfits.append(row)
                continue
            has_other_translations = any(cells[column] for column in other_languages)
            if not term or (not translation and has_other_translations):  # it has no entry in this pair yet
                continue
            if not translation or _STAYS.fullmatch(translation):
                translation = term
            entries.append((row.origin, term, translation))
        _notice_asides(entries)
        return entries

    def _how_to_write_a_row(self) -> str:
        more_columns = "For more columns, add a header such as: source, target, notes."
        if self.delimiter is None:
            return f"give a term and its translation. {more_columns}"
        return (
            f"write a term, {self.delimiter!r} and its translation. "
            f"Put quotes round a term that holds {self.delimiter!r}. {more_columns}"
        )


def _is_same_language(first: str | None, second: str) -> bool:
    return first is not None and base_language(first) == base_language(second)


def _headings(cells: list[str]) -> list[Heading]:
    # Beside "Source", a column "Source language" holds codes. Alone, it holds the terms.
    without_codes = ["" if _LANGUAGE_OF_SIDE.fullmatch(cell) else cell for cell in cells]
    headings = _understood_headings(without_codes)
    if len(headings) >= 2:
        return headings
    return _understood_headings(cells)


def _understood_headings(cells: list[str]) -> list[Heading]:
    headings = []
    bare_terms = []
    for column, cell in enumerate(cells):
        heading = _heading(column, cell)
        if heading and (heading.role or heading.language):
            headings.append(heading)
        elif heading:
            bare_terms.append(heading._replace(role="source"))
    # "Term" is the source beside "Translation". Beside that, "Source" says where the term was found.
    if bare_terms and any(heading.role == "target" or heading.language for heading in headings):
        headings = [heading for heading in headings if heading.role != "source" or heading.language]
        return sorted([*headings, bare_terms[0]])
    return headings


def _heading(column: int, cell: str) -> Heading | None:
    """None unless every word is understood, so that "Notes (DE)" or "Term ID" is no column of terms."""
    text = cell.lower().strip("#:* ")
    language = language_named(text)
    if language:
        return Heading(column, None, language)
    if re.fullmatch(r"\w+[ _-]id", text):
        return None
    role: Role | None = None
    names_a_term = False
    other_words = []
    for word in re.findall(r"[^\W_]+", text):
        if word in _TARGET_WORDS.split():
            role = "target"
        elif word in _SOURCE_WORDS.split():
            role = role or "source"
        elif word in _TERM_WORDS.split():
            names_a_term = True
        elif word not in _FILLER_WORDS.split():
            other_words.append(word)
    if not other_words:
        return Heading(column, role, None) if role or names_a_term else None
    language = language_named("-".join(other_words)) or language_named(" ".join(other_words))
    return Heading(column, role, language) if language else None


def _notice_asides(entries: list[tuple[str, str, str]]) -> None:
    """A note within a cell cannot be told from a name such as "European Union (EU)", unless both sides have one."""
    with_asides = [entry for entry in entries if bool(_ASIDE.search(entry[1])) != bool(_ASIDE.search(entry[2]))]
    if with_asides:
        origin, term, translation = with_asides[0]
        message = (
            f"'{term:.60}' and '{translation:.60}' are taken whole, as are {len(with_asides) - 1:,} more such entries. "
            "Move notes and alternatives to a column of their own."
        )
        notify("glossary", message, origin)
