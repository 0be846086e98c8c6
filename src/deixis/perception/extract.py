"""Running an encoder over many pictures, into a store that survives interruption."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL.Image import Image

from deixis.core.errors import DeixisError
from deixis.core.files import visible_entries, working_in
from deixis.core.report import log, progress
from deixis.perception.encoders import PictureEncoder
from deixis.perception.pictures import open_picture
from deixis.perception.store import DESCRIPTION, FORMAT, NAMES, VALUES, FeatureStore

_PICTURES_AT_ONCE = 8
_PICTURES_BETWEEN_SAVES = 64


@dataclass(frozen=True)
class Wanted:
    name: str
    picture: Path | Image | None
    origin: str  # where it was asked for, for messages


def encode_pictures(encoder: PictureEncoder, wanted: Sequence[Wanted], skip_bad: bool) -> Iterator[np.ndarray | None]:
    """Each picture's features [1, width], or None for a skipped one."""
    for start in range(0, len(wanted), _PICTURES_AT_ONCE):
        group, prepared = wanted[start : start + _PICTURES_AT_ONCE], {}
        for index, one in enumerate(group):
            try:
                if one.picture is not None:
                    prepared[index] = encoder.prepare(open_picture(one.picture))
            except DeixisError as error:
                if not skip_bad:
                    raise DeixisError(f"{one.origin}: {error} To go on without it, pass --skip-bad.") from error
                log.warning(f"{one.origin}: {error} Skipped.")
        # Always float16, so that a picture gives the same features with and without a store.
        rows: list[np.ndarray] = list(encoder.encode(list(prepared.values())).astype(np.float16)) if prepared else []
        encoded = dict(zip(prepared, rows, strict=True))
        yield from (encoded.get(index) for index in range(len(group)))


def extract(
    wanted: Sequence[Wanted],
    out: Path,
    encoder: PictureEncoder,
    name: str,
    *,
    resume: bool,
    skip_bad: bool,
    follows_lines: bool = False,
) -> FeatureStore:
    """Fill the store `out` with the features that the encoder called `name` gives."""
    names = [one.name for one in wanted]
    with working_in(out):
        about: dict = {"encoder": name, "follows_lines": follows_lines, "done": 0, "skipped": []}
        if resume and (out / DESCRIPTION).exists():
            about = FORMAT.read(out / DESCRIPTION)
            if about["encoder"] != name or FORMAT.read(out / NAMES)["names"] != names:
                raise DeixisError(f"{out} was begun with other pictures or another encoder. Pass --overwrite.")
        else:
            (out / DESCRIPTION).unlink(missing_ok=True)
            FORMAT.write(out / NAMES, {"names": names})
            FORMAT.write(out / DESCRIPTION, about)
        first = about["done"]
        values = np.lib.format.open_memmap(out / VALUES, "r+") if first > len(about["skipped"]) else None
        with progress("Extracting", len(names), first) as advance:
            for row, features in enumerate(encode_pictures(encoder, wanted[first:], skip_bad), first):
                if features is None:
                    about["skipped"].append(row)
                else:
                    values = _allocate(out / VALUES, len(names), features) if values is None else values
                    values[row] = features
                if values is not None and ((row + 1) % _PICTURES_BETWEEN_SAVES == 0 or row + 1 == len(names)):
                    values.flush()  # the rows reach the disk before the count that vouches for them
                    FORMAT.write(out / DESCRIPTION, about | {"done": row + 1})
                advance(1)
    if values is None:
        raise DeixisError(f"None of the {len(names):,} pictures could be read.")
    return FeatureStore.open(out)


def _allocate(path: Path, count: int, first: np.ndarray) -> np.memmap:
    values = np.lib.format.open_memmap(path, "w+", first.dtype, (count, *first.shape))
    # Claim the space with real writes: a full disk under a memory map is a crash, not an error.
    with path.open("r+b") as file:
        file.seek(values.offset)
        for _ in range(count):
            file.write(bytes(first.nbytes))
    return values


def check_store_folder(out: Path, may_reuse: bool) -> None:
    entries = {entry.name for entry in visible_entries(out)}
    if out.is_file() or not entries <= {DESCRIPTION, NAMES, VALUES}:
        raise DeixisError(f"{out} exists and is not a feature store. Choose another --out.")
    if entries and not may_reuse:
        raise DeixisError(f"{out} already holds a feature store. Pass --resume or --overwrite.")


def fingerprint(encoder: str, pictures: Sequence[Path]) -> str:
    """Changes whenever the encoder's name or any picture file does."""
    digest = hashlib.sha256(encoder.encode())
    for picture in pictures:
        status = picture.stat() if picture.exists() else None
        digest.update(repr((str(picture.resolve()), status and (status.st_size, status.st_mtime_ns))).encode())
    return digest.hexdigest()[:24]
