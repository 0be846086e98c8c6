"""One segment with everything that belongs to it."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np
    from PIL.Image import Image


class Cue(NamedTuple):
    """Words that the encoder reads at an offset in the source, and the decoder never sees."""

    offset: int
    towards: str
    away_from: str


@dataclass(frozen=True, slots=True, eq=False)
class Example:
    """Streams are joined here once, so sorting and batching cannot part a sentence from its picture."""

    source: str
    target: str | None = None
    image: Path | Image | None = None
    document: str | None = None
    # Earlier sentences, oldest first. Only contrastive sets supply the target side.
    source_context: tuple[str, ...] = ()
    target_context: tuple[str, ...] = ()
    # Stream name -> [L, width]. Usually a view into a memory-mapped store.
    features: Mapping[str, np.ndarray] = field(default_factory=dict)
    # The whole of a JSON Lines record.
    extra: dict[str, Any] = field(default_factory=dict)
    # What the private characters in its source stand for, such as inline code.
    atoms: Mapping[int, str] = field(default_factory=dict)
    # "file, line N", for messages.
    origin: str = "input"
    # Its context guides the search, and is no input that the model was trained on.
    is_guided: bool = False
    cues: tuple[Cue, ...] = ()

    @property
    def has_picture(self) -> bool:
        return self.image is not None or "image" in self.features

    @property
    def picture_is_missing(self) -> bool:
        return isinstance(self.image, Path) and not os.path.isfile(self.image)  # noqa: PTH113 - it never raises

    @property
    def has_document(self) -> bool:
        return self.document is not None or bool(self.source_context)

    def without(self, streams: Collection[str]) -> Example:
        kept = replace(self, features={name: rows for name, rows in self.features.items() if name not in streams})
        if "image" in streams:
            kept = replace(kept, image=None)
        return replace(kept, document=None, source_context=(), target_context=()) if "document" in streams else kept
