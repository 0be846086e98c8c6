"""The one reader of text files. However a file was saved, it gives the lines of the clean file.

A file, or standard input, is unzipped, decoded and split as it streams in. There are three views of it: `exact_lines`
keeps every character, for formats that write the file back; `raw_lines` drops line ends and invisible marks; and
`read_lines` also normalises accents and white space.
"""

import gzip
import io
import re
import sys
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from deixis.core.errors import DeixisError
from deixis.corpus.decoding import Decoder

MAX_LINE = 1_000_000  # characters
MAX_DOCUMENT = 50_000_000
STDIN = Path("-")
BYTE_ORDER_MARK = "\ufeff"

_GZIP_MAGIC = b"\x1f\x8b"
_INVISIBLE = re.compile("[\ufeff\x1a]")  # byte-order marks, also mid-file, and DOS's end-of-file mark
_UNDECODED = re.compile("[\x00\ud800-\udfff]")
_MISREAD_UTF8 = re.compile("Ã[¡-¿]|â€")  # accents and quotes, as a western code page shows their UTF-8


def name_of(path: Path) -> str:
    return "standard input" if path == STDIN else str(path)


def clean(text: str) -> str:
    """Composed accents, no byte-order marks, and single spaces in place of any white space."""
    composed = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(composed.split())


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


def read_lines(path: Path, encoding: str | None = None, language: str | None = None) -> list[str]:
    return [clean(line) for line in raw_lines(path, encoding, language)]


def read_document(path: Path, encoding: str | None = None) -> str:
    """A whole file whose lines mean nothing, such as JSON, which may be one long line."""
    lines = raw_lines(path, encoding, limit=MAX_DOCUMENT)
    return whole_text((line + "\n" for line in lines), path)


def whole_text(lines: Iterable[str], path: Path) -> str:
    """The lines joined, within the limit of a document."""
    text = io.StringIO(newline="")
    for line in lines:
        text.write(line)
        if text.tell() > MAX_DOCUMENT:
            raise DeixisError(f"{name_of(path)} is over the limit of {MAX_DOCUMENT:,} characters. Split it up.")
    return text.getvalue()


def raw_lines(
    path: Path, encoding: str | None = None, language: str | None = None, limit: int = MAX_LINE
) -> Iterator[str]:
    """Lines with their inner white space kept. With no `encoding`, `language` guides the guess."""
    for line in exact_lines(path, Decoder(name_of(path), encoding, language), limit):
        visible = _INVISIBLE.sub("", line)
        if visible:  # a mark after the last line end is no line
            yield visible.strip("\r\n")


def exact_lines(path: Path, decoder: Decoder, limit: int = MAX_LINE) -> Iterator[str]:
    """Lines with their ends and marks, of at most `limit` characters."""
    name = decoder.name
    number = 1
    try:
        with opened(path) as stream:
            for line in _split(decoder.decode(stream), limit):
                _check_line(line, number, decoder, limit)
                yield line
                number += 1
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DeixisError(f"{name}, line {number}: the gzip file is damaged ({error}). Fetch it again.") from error
    except UnicodeError as error:
        raise DeixisError(f"{name}, from line {number}: {error}. Save the file again as UTF-8.") from error
    except OSError as error:
        raise DeixisError(f"Cannot read {name}: {error.strerror}. Check the path.") from error


@contextmanager
def opened(path: Path) -> Iterator[io.BufferedIOBase]:
    """The file's bytes, unzipped if its content is gzip."""
    with ExitStack() as stack:
        stream = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
        if not isinstance(stream, io.BufferedReader):
            stream = io.BufferedReader(stream)
        if stream.peek(2).startswith(_GZIP_MAGIC):
            yield gzip.GzipFile(fileobj=stream)
        else:
            yield stream


def _check_line(line: str, number: int, decoder: Decoder, limit: int) -> None:
    if len(line.rstrip("\r\n")) > limit:
        raise DeixisError(
            f"{decoder.name}, line {number}: longer than the limit of {limit:,} characters. "
            "Put each sentence or paragraph on a line of its own."
        )
    undecoded = _UNDECODED.search(line)
    if undecoded:
        likely = "utf-16-le" if "\x00" in line else "cp1252, cp1250 or cp850"
        raise DeixisError(
            f"{decoder.name}, line {number}, column {undecoded.start() + 1}: not {decoder.encoding} text. "
            f"Pass the file's encoding, perhaps --encoding {likely}, or save it as UTF-8."
        )
    if decoder.is_guess and _MISREAD_UTF8.search(line):
        raise DeixisError(f"{decoder.name}, line {number}: this is UTF-8, and other lines are not. Save all as UTF-8.")


def _split(blocks: Iterator[str], limit: int) -> Iterator[str]:
    """Split on LF alone, or on CR in a file that shows no LF within the line limit."""
    pending = ""
    separator = None
    for block in blocks:
        pending += block
        if separator is None:
            if "\n" in block:
                separator = "\n"
            elif len(pending) > limit:
                separator = "\r"
            else:
                continue
        *lines, pending = pending.split(separator)
        for line in lines:
            yield line + separator
        if len(pending) > limit:  # the caller refuses this line, so the rest of it need not be read
            break
    separator = separator or "\r"
    *lines, last = pending.split(separator)
    for line in lines:
        yield line + separator
    if last:
        yield last
