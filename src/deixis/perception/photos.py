"""Photos that are encoded only when something is asked of them, and then once.

Guided context cannot tell before it translates whether a sentence has a question for its photo. So an example gets
`DeferredFeatures`, which stand for the array until it is used. What has been worked out is kept by the photo's content,
for the next sentence, call or target language.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from deixis.core.report import progress

if TYPE_CHECKING:
    from deixis.perception.extract import NamedPicture
    from deixis.perception.settings import ReaderSettings
    from deixis.perception.vision_models import HuggingFaceEncoder

Value = TypeVar("Value")
_KEPT = 20_000  # vectors of 1.5 kB, and lists of boxes


@dataclass(eq=False)
class DeferredFeatures:
    photos: Photos
    digest: str  # of the photo
    shape: tuple[int, int]
    picture: NamedPicture | None  # let go once it is encoded
    values: np.ndarray | None = None

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        encode_now([self])
        return np.array(self.values, dtype)


@dataclass(eq=False)
class Photos:
    """What one encoder has made of photos."""

    load_encoder: Callable[[], HuggingFaceEncoder]
    settings: ReaderSettings
    _known: OrderedDict[Hashable, Any] = field(default_factory=OrderedDict)

    def deferred(self, picture: NamedPicture, digest: str, width: int, settings: ReaderSettings) -> Any:
        """None if it is skipped. A new photo is opened now, so that a bad one is refused whatever its sentence."""
        if digest in self._known:
            return DeferredFeatures(self, digest, (1, width), None, self._known[digest])
        return DeferredFeatures(self, digest, (1, width), picture) if picture.open(settings) else None

    def remembered(self, key: Hashable, work: Callable[[], Value]) -> Value:
        """The result of other work on a photo, such as finding its people. The key holds the photo's digest."""
        if key not in self._known:
            self._keep(key, work())
        return self._known[key]

    def encode(self, waiting: list[DeferredFeatures]) -> None:
        from deixis.perception.extract import encode_pictures

        values = {features.digest: self._known.get(features.digest) for features in waiting}
        new = {features.digest: features.picture for features in waiting if values[features.digest] is None}
        pictures = [picture for picture in new.values() if picture]
        with progress("Reading pictures", len(new)) as advance:
            encoded = encode_pictures(self.load_encoder(), pictures, self.settings) if new else ()
            for digest, views in zip(new, encoded, strict=True):
                assert views is not None
                values[digest] = views[0]
                self._keep(digest, views[0])
                advance(1)
        for features in waiting:
            features.values = values[features.digest]
            features.picture = None

    def _keep(self, key: Hashable, value: object) -> None:
        self._known[key] = value
        if len(self._known) > _KEPT:
            self._known.popitem(last=False)


def encode_now(features: Iterable[object]) -> None:
    """Those that are still deferred, in batches, which is faster than one by one."""
    waiting = [item for item in features if isinstance(item, DeferredFeatures) and item.values is None]
    for photos in dict.fromkeys(item.photos for item in waiting):
        photos.encode([item for item in waiting if item.photos is photos])
