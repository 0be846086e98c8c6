"""Feature stores: memory-mapped vectors, found by picture name or by row."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.files import StoredFormat

FORMAT = StoredFormat("deixis-features", 1)
DESCRIPTION, NAMES, VALUES = "store.json", "names.json", "features.npy"


@dataclass(frozen=True)
class FeatureStore:
    path: Path
    values: np.ndarray  # [N, L, width], memory-mapped
    encoder: str | None = None  # a bare .npy file does not say
    names: list[str] | None = None
    skipped: frozenset[int] = frozenset()  # rows with no picture, or with one that could not be read
    follows_lines: bool = True  # row n belongs to line n of a corpus

    @staticmethod
    def open(path: Path) -> "FeatureStore":
        """A folder made by `deixis extract`, or a .npy file of pooled vectors."""
        if not path.exists():
            raise DeixisError(f"{path} does not exist. Make a feature store with `deixis extract`.")
        if path.is_file():
            values = _map(path)
            if values.ndim != 2 or values.dtype.kind != "f":
                raise DeixisError(
                    f"{path} holds {values.dtype} of shape {values.shape}. "
                    "Give one floating-point vector a line: shape (lines, width)."
                )
            return FeatureStore(path, values[:, None])
        if not (path / DESCRIPTION).is_file():
            raise DeixisError(f"{path} is not a feature store. Make one with `deixis extract`.")
        about, names = FORMAT.read(path / DESCRIPTION), FORMAT.read(path / NAMES)["names"]
        if about["done"] < len(names):
            raise DeixisError(
                f"{path} holds {about['done']:,} of {len(names):,} pictures. Finish it with `deixis extract --resume`."
            )
        skipped = frozenset(about["skipped"])
        return FeatureStore(path, _map(path / VALUES), about["encoder"], names, skipped, about["follows_lines"])


def _map(path: Path) -> np.ndarray:
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError) as error:
        raise DeixisError(f"{path} is not a whole .npy file ({error}). Save it again with numpy.save.") from error
