"""A large text corpus is read and tokenised once. Later runs map its ids from the user's cache."""

import hashlib
import mmap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import numpy as np
from filelock import FileLock

from deixis.core.errors import DeixisError
from deixis.core.example import Example
from deixis.core.files import StoredFormat, cache_folder, replacing, write_bytes
from deixis.core.report import log
from deixis.corpus.batches import Encoded
from deixis.corpus.examples import Files
from deixis.corpus.vocabulary import Vocabulary
from deixis.models.folder import VOCABULARIES, System
from deixis.training.recipe import Recipe
from deixis.training.teacher import teacher_of

FORMAT = StoredFormat("deixis-tokenised", 1)
LARGE = 8_000_000  # bytes. A smaller corpus is ready in seconds
_DESCRIPTION, _IDS, _LENGTHS = "corpus.json", "ids.bin", "lengths.npy"
_NO_CONTEXT = Example("", origin="the tokenised corpus")


def is_large(files: Files) -> bool:
    paths = files.paths().values()
    return all(path.is_file() for path in paths) and sum(path.stat().st_size for path in paths) >= LARGE


def entry_for(splits: Sequence[Files | None], *settings: object) -> Path:
    """A name in the cache that changes when a file or a setting does."""
    paths = [path for files in splits if files for path in files.paths().values()]
    states = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    digest = hashlib.sha256(repr((FORMAT.version, splits, states, settings)).encode())
    return cache_folder() / "corpora" / digest.hexdigest()[:24]


def folder_for(recipe: Recipe, parent: System | None) -> Path | None:
    """None if the corpus is small, or if training needs more of it than its ids."""
    data, model = recipe.data, recipe.model
    needs_more = model.streams or model.reads_documents or recipe.masking.words or data.missing_pictures == "drop"
    if needs_more or not data.train or not is_large(data.train):
        return None
    cutting: object = recipe.vocabulary
    if lender := (parent if recipe.training.init else teacher_of(recipe)):
        sides = lender.source, lender.target
        cutting = lender.info.tags, [hashlib.sha256(side.vocabulary.content).digest() for side in sides]
    return entry_for([data.train, data.valid], data, cutting)


def lock_of(folder: Path) -> FileLock:
    """Runs side by side wait for the first one."""
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / ".lock")


class MappedRows(Sequence[Encoded]):
    """Each pair's source ids and then its target ids, end to end. Memory holds 16 bytes a pair."""

    def __init__(self, folder: Path, dtype: str, counts: list[int]) -> None:
        self.lengths, self.target_counts = np.load(folder / _LENGTHS), np.array(counts)
        self.ends = self.lengths.sum(1, dtype=np.int64).cumsum()
        with (folder / _IDS).open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if hasattr(mmap, "MADV_RANDOM"):
            mapped.madvise(mmap.MADV_RANDOM)
        self.ids = np.frombuffer(mapped, dtype, int(self.ends[-1]))

    def __len__(self) -> int:
        return len(self.ends)

    @overload
    def __getitem__(self, row: int) -> Encoded: ...
    @overload
    def __getitem__(self, row: slice) -> Sequence[Encoded]: ...
    def __getitem__(self, row: int | slice) -> Encoded | Sequence[Encoded]:
        if isinstance(row, slice):
            return [self[one] for one in range(len(self))[row]]
        source, target = self.lengths[row].tolist()
        ids = self.ids[self.ends[row] - source - target : self.ends[row]].astype(np.int32)
        return Encoded(_NO_CONTEXT, ids[:source], ids[source:])


@dataclass(frozen=True)
class Tokenised:
    vocabularies: tuple[Vocabulary, Vocabulary]
    rows: Sequence[Encoded]
    valid: list[Example]
    digest: str  # of the text, as `Corpus` gives it
    longest: int  # source, in tokens

    @staticmethod
    def open(folder: Path) -> "Tokenised | None":
        """None if it is absent or damaged, for it can be made again."""
        try:
            about = FORMAT.read(folder / _DESCRIPTION)
            source, target = (VOCABULARIES[Path(one).suffix]((folder / one).read_bytes()) for one in about["files"])
            rows = MappedRows(folder, about["dtype"], about["counts"])
            valid = [Example(source, target, origin=origin) for source, target, origin in about["valid"]]
        except (DeixisError, OSError, ValueError, KeyError, RuntimeError, EOFError):
            return None
        return Tokenised((source, target), rows, valid, about["digest"], about["longest"])

    def write(self, folder: Path, counts: list[int]) -> None:
        log.info(f"Keeping the tokenised corpus in {folder}, for later runs.")
        dtype = "<u2" if max(map(len, self.vocabularies)) <= 1 << 16 else "<i4"
        (folder / _DESCRIPTION).unlink(missing_ok=True)  # it vouches for the rest, so it is written last
        with replacing(folder / _IDS) as scratch, scratch.open("wb") as file:
            file.writelines(np.asarray(ids, dtype).tobytes() for row in self.rows for ids in (row.source, row.target))
        with replacing(folder / _LENGTHS) as scratch, scratch.open("wb") as file:
            np.save(file, lengths_of(self.rows))
        names = [side + one.suffix for side, one in zip(("source", "target"), self.vocabularies, strict=True)]
        for name, vocabulary in zip(names, self.vocabularies, strict=True):
            write_bytes(folder / name, vocabulary.content)
        about: dict[str, Any] = {"files": names, "dtype": dtype, "digest": self.digest, "longest": self.longest}
        valid = [(one.source, one.target, one.origin) for one in self.valid]
        FORMAT.write(folder / _DESCRIPTION, about | {"counts": counts, "valid": valid})


def lengths_of(rows: Sequence[Encoded]) -> np.ndarray:
    """[N, 2]: of sources and targets."""
    if isinstance(rows, MappedRows):
        return rows.lengths
    return np.fromiter(((len(row.source), row.target_length) for row in rows), np.dtype((np.int32, 2)), len(rows))
