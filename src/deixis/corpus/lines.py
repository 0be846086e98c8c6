"""The one reader of text files. However a file was saved, it gives the lines of the clean file."""

import codecs
import gzip
import io
import re
import sys
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from deixis.core.errors import DeixisError

MAX_LINE = 1_000_000  # characters
MAX_DOCUMENT = 50_000_000
STDIN = Path("-")

_BLOCK = 1 << 16
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_INVISIBLE = re.compile("[\ufeff\x1a]")  # byte-order marks, also mid-file, and DOS's end-of-file mark
_UNDECODED = re.compile("[\x00\ud800-\udfff]")


def name_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def clean(text: str) -> str:
    """Composed accents, no byte-order marks, and single spaces in place of any white space."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def read_lines(path: Path, encoding: str = "utf-8") -> list[str]:
    return [clean(line) for line in raw_lines(path, encoding)]


def read_document(path: Path, encoding: str = "utf-8") -> str:
    """A whole file whose lines mean nothing, such as JSON, which may be one long line."""
    lines, size = [], 0
    for line in raw_lines(path, encoding, MAX_DOCUMENT):
        lines.append(line)
        if (size := size + len(line) + 1) > MAX_DOCUMENT:
            raise DeixisError(f"{name_of(path)} is over the limit of {MAX_DOCUMENT:,} characters. Split it up.")
    return "\n".join(lines)


def raw_lines(path: Path, encoding: str = "utf-8", limit: int = MAX_LINE) -> Iterator[str]:
    """Lines with their inner white space kept. The file may be gzipped; a byte-order mark outranks `encoding`."""
    name, number = name_of(path), 0
    try:
        with ExitStack() as stack:
            stream = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
            for line in _split(_decoded(stream, encoding), limit):
                number += 1
                if len(line) > limit:
                    raise DeixisError(
                        f"{name}, line {number}: longer than the limit of {limit:,} characters. "
                        "Put each sentence or paragraph on a line of its own."
                    )
                if bad := _UNDECODED.search(line):
                    likely = "utf-16-le" if "\x00" in line else "cp1252"
                    raise DeixisError(
                        f"{name}, line {number}, column {bad.start() + 1}: not {encoding} text. "
                        f"Pass the file's encoding, perhaps --encoding {likely}, or save it as UTF-8."
                    )
                yield _INVISIBLE.sub("", line).strip("\r")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DeixisError(f"{name}, line {number + 1}: the gzip file is damaged ({error}). Fetch it again.") from error
    except UnicodeError as error:
        raise DeixisError(f"{name}, from line {number + 1}: {error}. Save the file again as UTF-8.") from error
    except OSError as error:
        raise DeixisError(f"Cannot read {name}: {error.strerror}. Check the path.") from error


def _decoded(stream: IO[bytes], encoding: str) -> Iterator[str]:
    buffered = stream if isinstance(stream, io.BufferedReader) else io.BufferedReader(stream)  # type: ignore[type-var]
    source = gzip.GzipFile(fileobj=buffered) if buffered.peek(2).startswith(b"\x1f\x8b") else buffered
    block = source.read(_BLOCK)
    encoding = next((marked for mark, marked in _MARKS.items() if block.startswith(mark)), encoding)
    try:
        b"a".decode(encoding, "ignore")  # refuses codecs that are not for text, too
    except LookupError:
        raise DeixisError(f"Unknown encoding '{encoding}'. Common ones: utf-8, cp1252, latin-1, utf-16.") from None
    # Bad bytes become lone surrogates, so that the error can name their line.
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
    while block:
        yield decoder.decode(block)
        block = source.read(_BLOCK)
    yield decoder.decode(b"", final=True)


def _split(blocks: Iterator[str], limit: int) -> Iterator[str]:
    """Split on LF alone, or on CR in a file that shows no LF within the line limit."""
    pending, separator = "", None
    for block in blocks:
        pending += block
        if separator is None and ("\n" in block or len(pending) > limit):
            separator = "\n" if "\n" in block else "\r"
        if separator:
            *lines, pending = pending.split(separator)
            yield from lines
            if len(pending) > limit:
                break
    *lines, last = pending.split(separator or "\r")
    yield from lines
    if _INVISIBLE.sub("", last):
        yield last


def checked_text(text: object, origin: str) -> str:
    """Text that did not come from a file, held to the same rules."""
    if not isinstance(text, str):
        raise DeixisError(f"{origin} is {type(text).__name__}, not a string.")
    if len(text) > MAX_LINE:
        raise DeixisError(f"{origin} is longer than the limit of {MAX_LINE:,} characters. Split it up.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise DeixisError(f"{origin} is not valid Unicode. Decode it with its real encoding first.") from None
    return clean(text)
