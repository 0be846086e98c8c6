"""The lists that a Python caller gives, joined into Examples."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image

from deixis.core.errors import DeixisError, check_counts
from deixis.core.example import Clip, Example
from deixis.corpus.lines import checked_text
from deixis.perception.attach import with_picture

File = str | PathLike[str]
Pictures = Sequence[File | Image | None]
Features = np.ndarray | Sequence[np.ndarray | None]
Regions = Sequence[Sequence[Mapping[str, Any]] | None]
Recordings = Sequence[File | tuple[File, float, float] | None]


def check_list(name: str, column: Any) -> None:
    if isinstance(column, str | bytes | PathLike) or not hasattr(column, "__len__"):
        raise DeixisError(f"`{name}` must be a list with one entry a segment, such as [{column!r:.40}].")


def _clip(given: Any, origin: str) -> Clip | None:
    path, *times = given if isinstance(given, tuple | list) and len(given) == 3 else [given]
    if not isinstance(path, str | PathLike | None):
        raise DeixisError(f"{origin}: give its recording as a path, or as (path, start, end).")
    return None if path is None else Clip(Path(path), *times)


def examples_of(texts: Sequence[str], **columns: Any) -> list[Example]:
    given = {name: column for name, column in columns.items() if column is not None}
    first = "sources" if "targets" in columns else "texts"
    for name, column in {first: texts, **given}.items():
        check_list(name, column)
        check_counts(f"`{first}`", len(texts), f"`{name}`", len(column))
    examples = []
    for number, (text, *values) in enumerate(zip(texts, *given.values(), strict=True), 1):
        row, origin = dict(zip(given, values, strict=True)), f"text {number}"
        image, document = row.get("images"), row.get("documents")
        if not isinstance(image, str | PathLike | Image | None):
            raise DeixisError(f"{origin}: its picture is {type(image).__name__}, not a path or a PIL image.")
        example = Example(
            source=checked_text(text, origin),
            target=checked_text(row["targets"], origin) if "targets" in row else None,
            image=image if image is None or isinstance(image, Image) else Path(image),
            document=None if document is None else str(document),
            video=_clip(row.get("videos"), origin),
            extra={"source": text, "regions": row.get("regions")},
            origin=origin,
        )
        if (rows := row.get("features")) is not None:
            is_half = isinstance(rows, np.ndarray) and rows.dtype == np.float16  # as in a store; widening it is slow
            example = with_picture(example, np.atleast_2d(np.asarray(rows, np.float16 if is_half else np.float32)))
        examples.append(example)
    return examples
