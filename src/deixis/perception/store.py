"""Feature stores: a matrix [positions, width] for each picture, found by name or by row, and read only when used."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from deixis.core.errors import DeixisError
from deixis.core.files import StoredFormat
from deixis.core.report import log
from deixis.perception.bottom_up import read_npz_folder, read_tsv
from deixis.perception.feature_arrays import as_positions, map_npy, map_pth
from deixis.perception.views import Layout, View

FORMAT = StoredFormat("deixis-features", 1)
DESCRIPTION, NAMES, VALUES = "store.json", "names.json", "features.npy"


@dataclass(frozen=True)
class FeatureStore:
    path: Path
    values: Any  # a memory-mapped array [N, positions, width], or a list of N matrices
    encoder: str | None = None  # other programs' files do not say
    names: list[str] | None = None
    skipped: frozenset[int] = frozenset()  # rows with no picture, or with one that could not be read
    follows_lines: bool = True  # row n belongs to line n of a corpus
    view: View = View()  # noqa: RUF009 - frozen
    layout: Layout | None = None  # of the file, where it has one

    @property
    def width(self) -> int:
        return self.values[0].shape[-1]

    @staticmethod
    def open(path: Path, width: int | None = None, layout: Layout | None = None) -> "FeatureStore":
        """A folder made by `deixis extract`, or another program's features. `width` and `layout` settle doubts."""
        if not path.exists():
            raise DeixisError(f"{path} does not exist. Make a feature store with `deixis extract`.")
        if not (path / DESCRIPTION).is_file():
            return _foreign(path, width, layout)
        about, names = FORMAT.read(path / DESCRIPTION), FORMAT.read(path / NAMES)["names"]
        if about["done"] < len(names):
            raise DeixisError(
                f"{path} holds {about['done']:,} of {len(names):,} pictures. Finish it with `deixis extract --resume`."
            )
        view = View(about.get("form", "pooled"), about.get("layer"), about.get("squared", False))
        skipped, values = frozenset(about["skipped"]), map_npy(path / VALUES)
        return FeatureStore(path, values, about["encoder"], names, skipped, about["follows_lines"], view)


def _foreign(path: Path, width: int | None, layout: Layout | None) -> FeatureStore:
    suffix = path.suffix.lower()
    if path.is_dir() or suffix == ".tsv":
        regions = read_npz_folder(path) if path.is_dir() else read_tsv(path)
        store = FeatureStore(path, list(regions.values()), names=list(regions), follows_lines=False)
        log.info(f"{path}: bottom-up regions of {len(regions):,} pictures, of width {store.width:,}.")
        return store
    array = map_pth(path) if suffix in (".pth", ".pt") else map_npy(path)
    values, found = as_positions(array, path, width, layout)
    kind = f"{values.shape[1]:,} positions ({found})" if found else "one vector"
    log.info(f"{path}: shape {array.shape}, read as {len(values):,} rows of {kind} of width {values.shape[2]:,}.")
    return FeatureStore(path, values, layout=found)
