"""Reading hypotheses and references."""

import re
from collections.abc import Sequence
from pathlib import Path

from deixis.core.errors import DeixisError, check_counts
from deixis.core.report import log
from deixis.corpus.documents import OPENING
from deixis.corpus.jsonl import is_jsonl, read_records, required_text
from deixis.corpus.lines import name_of, read_lines

MAX_WORDS = 5000  # TER and METEOR take time that grows at least with the square of a segment's length
_WITH_ID = re.compile(r"(.*?) ?\((\S+)\)")


def read_texts(path: Path, field: str, encoding: str = "utf-8") -> list[str]:
    """The lines of a text file, or one field of each record of a JSON Lines file."""
    if is_jsonl(path):
        records = read_records(path, encoding)
        texts = ["" if record is None else required_text(record, field, origin) for origin, record in records]
    else:
        texts = read_lines(path, encoding)
    for number, text in enumerate(texts, 1):
        if text.count(" ") >= MAX_WORDS:
            raise DeixisError(
                f"{name_of(path)}, line {number}: over the limit of {MAX_WORDS:,} words. Score it in parts."
            )
    return texts


def read_scored(
    outputs: Sequence[Path], references: Sequence[Path], encoding: str
) -> tuple[list[list[str]], list[list[str]]]:
    """The lines of each output and of each reference, all parallel."""
    columns = [read_texts(path, "translation", encoding) for path in outputs]
    columns += [read_texts(path, "target", encoding) for path in references]
    for path, column in zip((*outputs, *references), columns, strict=True):
        check_counts(name_of(outputs[0]), len(columns[0]), name_of(path), len(column))
    if not columns[0]:
        raise DeixisError(f"{name_of(outputs[0])} is empty, so there is nothing to score.")
    columns = [
        ["" if mark == OPENING else text for text, mark in zip(one, columns[-1], strict=True)] for one in columns
    ]
    columns = _paired_by_id(columns, (*outputs, *references)) or columns
    return columns[: len(outputs)], columns[len(outputs) :]


def _paired_by_id(columns: list[list[str]], paths: Sequence[Path]) -> list[list[str]] | None:
    """NIST transcripts end each line in `(id)`, which is not a word. None if the files are not such."""
    tables = []
    for column in columns:
        table = {match[2]: match[1] for line in column if line.endswith(")") and (match := _WITH_ID.fullmatch(line))}
        if len(table) < len(column) or not all(re.search(r"[\d_-]", name) for name in table):
            return None
        tables.append(table)
    for path, table in zip(paths, tables, strict=True):
        if missing := tables[-1].keys() - table.keys():
            raise DeixisError(f"{name_of(path)} has no line with the id ({min(missing)}), but {paths[-1]} has. Add it.")
    log.warning("Every line ends in an (id). Lines are paired by it, and it is not scored.")
    return [[table[name] for name in tables[-1]] for table in tables]
