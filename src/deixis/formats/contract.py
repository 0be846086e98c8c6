"""Checks of the blocks that a plug-in's reader gives. Its mistake would otherwise show as a fault of ours."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from deixis.core.errors import DeixisError
from deixis.core.example import Example
from deixis.formats.base import Block, Document


def checked(reader: type[Document]) -> type[Document]:
    def blocks(document: Document) -> Iterator[Block]:
        given = reader.blocks(document)
        if not isinstance(given, Iterable):
            raise DeixisError(f"{reader.__name__}.blocks gave {type(given).__name__}. It must yield Blocks.")
        for block in given:
            yield _checked_block(block, f"{reader.__name__}.blocks")

    return type(reader.__name__, (reader,), {"blocks": blocks})


def _checked_block(block: Any, method: str) -> Block:
    if not isinstance(block, Block) or not callable(block.render):
        raise DeixisError(
            f"{method} gave {block!r:.60}. Give Block(render, segments), or kept(text) for what is not translated."
        )
    if not isinstance(block.examples, Sequence) or not all(isinstance(entry, Example) for entry in block.examples):
        raise DeixisError(
            f"{method} gave a Block with the segments {block.examples!r:.60}. "
            "Give a list, with dataclasses.replace(self.place(line), source=text) for each."
        )

    def render(translations: Sequence[str]) -> str:
        text = block.render(translations)
        if not isinstance(text, str):
            raise DeixisError(f"{method} gave a Block that renders {text!r:.60}. It must join its part into a string.")
        return text

    return replace(block, render=render)
