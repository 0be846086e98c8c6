"""What a format is: a file as a stream of blocks, each of which can write itself again."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from deixis.core.example import Example
from deixis.corpus.lines import BYTE_ORDER_MARK, exact_lines, marked_encoding, name_of
from deixis.formats.writing import write_text


@dataclass(frozen=True)
class Settings:
    encoding: str = "utf-8"
    language: str = "en"  # of the source, for splitting sentences
    columns: Sequence[str] = ()
    image_column: str | None = None
    images: Path | None = None  # where picture names start from; by default the file's folder
    header: bool = True
    line_length: int = 42
    reading_speed: float = 21.0  # characters a second
    blank_lines: bool = False  # among lines, a blank one ends a document


@dataclass(frozen=True)
class Block:
    render: Callable[[Sequence[str]], str]  # from the translations of the examples, and then of the phrases
    examples: Sequence[Example] = ()
    phrases: Sequence[Example] = ()  # translated only to find where inline markup belongs

    @property
    def size(self) -> int:
        return len(self.examples) + len(self.phrases)

    def then(self, change: Callable[[str], str]) -> "Block":
        return Block(lambda texts: change(self.render(texts)), self.examples, self.phrases)


def kept(text: str) -> Block:
    return Block(lambda _: text)


def joined(blocks: Sequence[Block]) -> Block:
    def render(texts: Sequence[str]) -> str:
        main = sum(len(block.examples) for block in blocks)
        examples, phrases = iter(texts[:main]), iter(texts[main:])
        return "".join(
            block.render([next(examples) for _ in block.examples] + [next(phrases) for _ in block.phrases])
            for block in blocks
        )

    examples = [one for block in blocks for one in block.examples]
    return Block(render, examples, [one for block in blocks for one in block.phrases])


class Document(ABC):
    def __init__(self, path: Path, settings: Settings) -> None:
        self.path, self.settings, self.name, self.mark = path, settings, name_of(path), ""

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """Rendered with their own sources, they give the file back."""

    def lines(self) -> Iterator[tuple[int, str]]:
        """Numbered, with their ends. A byte-order mark is set aside, and written again."""
        for number, line in enumerate(exact_lines(self.path, self.settings.encoding), 1):
            if number == 1 and line.startswith(BYTE_ORDER_MARK):
                self.mark, line = BYTE_ORDER_MARK, line[1:]
            yield number, line

    def write(self, rendered: Iterable[str], output: Path | None) -> None:
        def with_mark() -> Iterator[str]:
            texts = iter(rendered)
            first = next(texts, "")  # only now has the file been looked at
            yield self.mark + first
            yield from texts

        write_text(with_mark(), output, marked_encoding(self.path) or self.settings.encoding)

    def place(self, line: int) -> Example:
        """What a line's segments have in common."""
        return Example("", origin=f"{self.name}, line {line}")
