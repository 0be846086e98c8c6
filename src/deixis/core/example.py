"""One segment with everything that belongs to it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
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


@dataclass(frozen=True)
class Region:
    box: tuple[float, ...] | None  # x1, y1, x2, y2, as fractions of the picture
    label: str | None
    span: tuple[int, ...] | None  # the characters that name it


class Grounding(NamedTuple):
    """Regions, with the text that their spans count in. The source may be rewritten on its way to the model."""

    text: str
    regions: tuple[Region, ...]


class Clip(NamedTuple):
    """Seconds within a media file. They are checked when the file is read."""

    path: Path
    start: Any = None
    end: Any = None


@dataclass(frozen=True, eq=False)
class WholeDocument:
    """One object that all of a document's segments share."""

    sources: tuple[str, ...]
    targets: tuple[str, ...] = ()  # only contrastive sets supply any

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.sources, self.targets)).encode()).hexdigest()


class Within(NamedTuple):
    document: WholeDocument
    position: int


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
    # All the sentences round it, for a model that was trained to read them.
    within: Within | None = None
    # None where they are still to be found. Once read, there is one for each row of their features.
    grounding: Grounding | None = None
    audio: Clip | None = None
    video: Clip | None = None
    # When a subtitle is shown, in seconds.
    shown: tuple[float, float] | None = None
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
    def has_regions(self) -> bool:
        return bool(self.grounding.regions if self.grounding else self.extra.get("regions"))

    @property
    def has_video(self) -> bool:
        return self.video is not None or "video" in self.features

    @property
    def has_sound(self) -> bool:
        return self.audio is not None or self.video is not None or "audio" in self.features

    @property
    def has_document(self) -> bool:
        return self.document is not None or self.within is not None or bool(self.source_context)

    def without(self, streams: Collection[str]) -> Example:
        features = {name: rows for name, rows in self.features.items() if name not in streams}
        emptied = {key: value for stream in streams for key, value in _EMPTIED.get(stream, {}).items()}
        return replace(self, features=features, **emptied)


_EMPTIED: dict[str, dict[str, Any]] = {
    "image": {"image": None},
    "regions": {"grounding": Grounding("", ())},
    "video": {"video": None},
    "document": {"document": None, "source_context": (), "target_context": (), "within": None},
}
CONTEXT = tuple(_EMPTIED)  # sound is not among them: it is a source
