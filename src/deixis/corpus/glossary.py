"""A glossary: source terms, and the translations that they must get."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import regex

from deixis.core.errors import DeixisError
from deixis.core.languages import CODES
from deixis.corpus.lines import checked_text, clean, likely_encoding, raw_lines

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
TOKEN = regex.compile(rf"(?V1)[\w--[{UNSPACED}]]+|\S")  # a word, or one character of anything else
_HEADINGS = {"source", "target", "term", "translation", "english", "german", "french", "romanian", "spanish"}


class Glossary:
    def __init__(self, terms: Mapping[str, str]) -> None:
        self.terms = {
            checked_text(a, "A glossary term"): checked_text(b, f"The entry for '{a}'") for a, b in terms.items()
        }
        self._by_first_word = defaultdict(list)
        for term in sorted(filter(None, self.terms), key=len, reverse=True):
            self._by_first_word[_folded(TOKEN.findall(term)[0])].append(term)

    def find(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Whole words, longest first, and their translations. Case is ignored, except in names and acronyms."""
        tokens = list(TOKEN.finditer(text)) if self.terms else []
        ends, position = {token.end() for token in tokens}, 0
        for token in tokens:
            start, found = token.start(), []
            for term in self._by_first_word.get(_folded(token[0]), ()) if start >= position else ():
                written, wanted = text[start : start + len(term)], self.terms[term] or term
                is_strict = term.isupper() or (wanted == term and not term.islower())
                if start + len(term) in ends and (
                    written == term or (_folded(written) == _folded(term) and not is_strict)
                ):
                    if (
                        written[0].isupper()
                        and term[0].islower()
                        and wanted.islower()
                        and start == 0
                        and wanted != term
                    ):
                        wanted = wanted[0].upper() + wanted[1:]
                    found.append((len(term), written == term, wanted))
            if found:
                length, _, wanted = max(found)
                yield start, (position := start + length), wanted


def _folded(text: str) -> str:
    return text.lower().replace("’", "'")


def read_glossary(path: Path, encoding: str | None = None) -> Glossary:
    """Two columns, or lines of `term = translation`. A term alone stays as it is."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".json", ".tbx"):
        raise DeixisError(
            f"{path}: save the glossary as CSV, with the terms in one column and translations in the next."
        )
    lines = [(n, line) for n, line in enumerate(raw_lines(path, encoding or likely_encoding(path, "en")), 1)]
    lines = [(n, line) for n, line in lines if line.strip(" \t,;") and not line.startswith(("# ", "sep="))]
    # The commonest separator, and of equals the one least likely to be part of a term.
    separator = max(("\t", "=", ";", ","), key=lambda one: sum(one in line for _, line in lines))
    terms: dict[str, str] = {}
    for index, (number, line) in enumerate(lines):
        try:
            cells = list(
                map(clean, next(csv.reader([line.replace("\r", " ")], delimiter=separator, skipinitialspace=True)))
            )
        except csv.Error as error:
            raise DeixisError(f"{path}, line {number}: {error}. Write one short term a line.") from None
        term, wanted, *others = *cells, ""
        wanted = wanted or term
        if (
            index == 0
            and term != wanted
            and all(one.lower().split("-")[0].split(" ")[0] in _HEADINGS | CODES for one in (term, wanted))
        ):
            width = len(cells)  # a header; columns beyond the second are notes
            continue
        width = 2 if index == 0 else width
        if not term or any(others[width - 2 :]):
            raise DeixisError(
                f"{path}, line {number}: write a term, '{separator}' and its translation. "
                f"Put quotes round a term that holds '{separator}'."
            )
        if terms.setdefault(term, wanted) != wanted:
            raise DeixisError(f"{path}, line {number}: '{term}' already has the translation '{terms[term]}'. Keep one.")
    if not terms:
        raise DeixisError(f"{path} holds no terms. Write one a line, such as: dog = Hund")
    return Glossary(terms)
