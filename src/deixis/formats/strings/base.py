"""What all files of strings share: a text that is read whole, and changed by edits at known places."""

import re
from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import langcodes

from deixis.core.errors import DeixisError
from deixis.core.languages import base_language
from deixis.core.notices import Notice, collected, notify, show
from deixis.corpus.lines import MAX_DOCUMENT, STDIN, clean, whole_text
from deixis.formats.base import Block, Document, Settings, kept
from deixis.formats.sentences import has_letters
from deixis.formats.strings.message import Message
from deixis.formats.strings.tokens import Syntax
from deixis.formats.writing import write_text

MAX_DEPTH = 100
LINE_END = re.compile(r"\r\n?|\n")
_LONGEST_NOTE = 300  # characters
_KEY_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_HASH = re.compile(r"[0-9a-f-]{12,}|[\w+/]*\d[A-Za-z]+\d[\w+/]*")
_ADDRESS_TO_TRANSLATORS = re.compile(r"(?i)^translators?:\s*")


class Edit(NamedTuple):
    """What the block renders takes the place of `text[start:end]`."""

    start: int
    end: int
    block: Block


def line_end_of(text: str) -> str:
    match = LINE_END.search(text)
    return match[0] if match else "\n"


class StringsFile(Document):
    """A subclass gives `edits`. `text` is the whole file, and `line_end` its first line end."""

    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(path, settings)
        self.text = ""
        self.line_end = "\n"
        self._line_starts: list[int] = []
        self._reading_notices: list[Notice] = []

    @abstractmethod
    def edits(self) -> Iterable[Edit]:
        """In any order. They must not overlap."""

    def blocks(self) -> Iterator[Block]:
        if not self._line_starts:  # it is read once, so that a pipe too can give blocks for several languages
            self._read()
        show(self._reading_notices)
        position = 0
        for edit in sorted(self.edits(), key=lambda edit: (edit.start, edit.end)):
            yield kept(self.text[position : edit.start])
            yield edit.block
            position = edit.end
        yield kept(self.text[position:])

    def _read(self) -> None:
        with collected() as self._reading_notices:
            self.text = whole_text((line for _, line in self.lines(MAX_DOCUMENT)), self.path)
        self.line_end = line_end_of(self.text)
        self._line_starts = [0, *(match.end() for match in LINE_END.finditer(self.text))]

    # Places.

    def line_of(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def line_start(self, offset: int) -> int:
        return self._line_starts[self.line_of(offset) - 1]

    def error(self, offset: int, message: str) -> DeixisError:
        return DeixisError(f"{self.name}, line {self.line_of(offset)}: {message}")

    def check_depth(self, depth: int, offset: int) -> None:
        if depth > MAX_DEPTH:
            raise self.error(offset, f"nested deeper than the limit of {MAX_DEPTH} levels. Flatten it.")

    def space_before(self, offset: int) -> str:
        """What sets a new item apart from the one at `offset`: a line end and its indentation, or spaces."""
        start = offset
        while start > 0 and self.text[start - 1] in " \t":
            start -= 1
        if start == self.line_start(offset):
            return self.line_end + self.text[start:offset]
        return self.text[start:offset]

    def comment_above(self, offset: int, markers: tuple[str, ...]) -> str:
        """The text of the comment lines that stand directly above the line of `offset`, if it starts its line."""
        if not self.space_before(offset).startswith(self.line_end):
            return ""
        lines = []
        for number in range(self.line_of(offset) - 1, 0, -1):
            line = self.text[self._line_starts[number - 1] : self._line_starts[number]].strip()
            if not line.startswith(markers):
                break
            lines.append(line.lstrip("".join(markers)))
        return " ".join(reversed(lines))

    # Messages.

    def message(
        self, text: str, offset: int, key: str = "", notes: Sequence[str] = (), syntax: Syntax | None = None
    ) -> Message:
        """The message at `offset`. Its key, in words, and its notes become the text before it."""
        context = []
        key_words = [word for word in _KEY_BOUNDARY.split(key) if word]
        if key != text and not _HASH.fullmatch(key):
            context.append(" ".join(key_words).lower())
        for note in notes:
            context.append(_ADDRESS_TO_TRANSLATORS.sub("", clean(note))[:_LONGEST_NOTE])
        place = replace(self.place(self.line_of(offset)), source_context=tuple(filter(has_letters, context)))
        settings = self.settings
        return Message(text, place, settings.language, settings.target_language, syntax or Syntax())

    # Languages.

    @property
    def target_tag(self) -> str | None:
        """The target language as BCP 47 writes it, such as pt-BR."""
        target = self.settings.target_language
        if target is None or not langcodes.tag_is_valid(target):
            return target
        return langcodes.standardize_tag(target)

    def is_source(self, declared: str) -> bool:
        return _language_of(declared) == self.settings.language

    def is_target(self, declared: str) -> bool:
        """Any language counts, if the translator does not say what it writes."""
        target = self.settings.target_language
        return target is None or _language_of(declared) == base_language(target)

    def check_target(self, declared: str, offset: int) -> None:
        """For a file that holds translations already, and `declared` their language."""
        if not _language_of(declared) or self.is_target(declared):
            return
        if not self.is_source(declared):
            raise self.error(
                offset,
                f"its translations are in '{declared}', and would be mixed with '{self.target_tag}'. "
                f"Pass --to {_language_of(declared)}, or start from a file with no translations.",
            )
        message = f"it says that its translations are in '{declared}', the source language. They are kept."
        notify("language", message, self.name)

    # Writing.

    def can_encode(self, text: str) -> bool:
        try:
            text.encode(self.encoding)
        except UnicodeEncodeError:
            return False
        return True

    def declaring_utf8(self, text: str) -> str:
        """The whole file, with UTF-8 in place of any other encoding that it declares."""
        return text

    def write(self, rendered: Iterable[str], output: Path | None) -> None:
        """In the file's own encoding if that has every character, and else in UTF-8, which it then declares."""
        encoding = "utf-8"

        def whole() -> Iterator[str]:
            nonlocal encoding
            text = "".join(rendered)
            text = self._byte_order_mark + text
            is_file = output not in (None, STDIN)
            if is_file and self.can_encode(text):
                encoding = self.encoding
            elif is_file:
                notify("encoding", f"{self.encoding} cannot spell the translation, so {output} is written as UTF-8.")
            yield self.declaring_utf8(text) if encoding == "utf-8" else text

        write_text(whole(), output, lambda: encoding)


def _language_of(declared: str) -> str:
    """`pt` for pt_BR or pt-br, `sr` for sr@latin. Empty for what is no code, such as LANGUAGE in a template."""
    match = re.match(r"([a-z]{2,3})(?:[-_@.]|$)", declared.strip().lower())
    if match is None or not langcodes.tag_is_valid(match[1]):
        return ""
    return base_language(match[1])
