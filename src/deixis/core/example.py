"""One segment with everything that belongs to it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from PIL.Image import Image


@dataclass(frozen=True, slots=True, eq=False)
class Example:
    """Streams are joined here once, so sorting and batching cannot part a sentence from its picture."""

    source: str
    target: str | None = None
    image: Path | Image | None = None
    document: str | None = None
    # Stream name -> [L, width]. Usually a view into a memory-mapped store.
    features: Mapping[str, np.ndarray] = field(default_factory=dict)
    # Every other field of a JSON Lines record.
    extra: dict[str, Any] = field(default_factory=dict)
    # "file, line N", for messages.
    origin: str = "input"

    @property
    def has_picture(self) -> bool:
        return self.image is not None or "image" in self.features
