"""Bottom-up region features (Anderson et al. 2018). They cannot be mapped, so each picture's are decoded when used."""

import base64
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.report import progress

MAX_LINE = 64 << 20  # bytes; 100 regions take about one megabyte
_COUNT_COLUMN = {6: 3, 10: 7}  # by the number of columns: the original, and LXMERT's. Boxes and features follow


@dataclass(frozen=True)
class Regions:
    """Stands for an array [regions, width]."""

    shape: tuple[int, int]
    load: Callable[[], np.ndarray]

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.load(), dtype)


def read_tsv(path: Path) -> dict[str, Regions]:
    found: dict[str, tuple[int, int, Callable[[], np.ndarray]]] = {}
    with path.open("rb") as file, progress("Reading regions", path.stat().st_size) as advance:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), b""), 1):
            origin, start, fields = f"{path}, line {number}", file.tell() - len(line), _fields(line)
            advance(len(line))
            if len(line) == MAX_LINE:
                raise DeixisError(f"{origin}: over the limit of {MAX_LINE >> 20} MB. Is this a file of features?")
            count = fields[_COUNT_COLUMN[len(fields)]] if len(fields) in _COUNT_COLUMN else b""
            if not line.strip(b" \t\r\n\x1a") or (number == 1 and count == b"num_boxes"):
                continue
            size = len(_bare(fields[-1]).rstrip(b"=")) * 3 // 4
            if not count.isdigit() or size % (4 * max(int(count), 1)) or bool(size) != bool(int(count)):
                raise DeixisError(
                    f"{origin}: cut short, or not bottom-up features. A line has, with tabs between: id, width, "
                    "height, count, base64 boxes, base64 features; or LXMERT's ten columns. Fetch the file again."
                )
            name = fields[0].decode("utf-8-sig", errors="replace").strip()
            load = partial(_decoded, path, start, len(line), int(count), origin)
            found[name] = int(count), size // 4 // max(int(count), 1), load
    return _of_one_width(found, path)


def _fields(line: bytes) -> list[bytes]:
    """Without quotes, or a tab at the end. A picture with no regions has empty fields of its own there."""
    fields = [field.strip(b'"') for field in line.rstrip(b"\r\n").split(b"\t")]
    return fields[:-1] if len(fields) - 1 in _COUNT_COLUMN and not fields[-1] else fields


def _bare(field: bytes) -> bytes:
    """Python 3 ports of the original script write each field as b'...'."""
    return field.strip().removeprefix(b"b'").removesuffix(b"'")


def _decoded(path: Path, start: int, length: int, count: int, origin: str) -> np.ndarray:
    with path.open("rb") as file:
        file.seek(start)
        field = _bare(_fields(file.read(length))[-1])
    try:
        return np.frombuffer(base64.b64decode(field, validate=True), "<f4").reshape(count, -1)
    except ValueError:
        raise DeixisError(f"{origin}: its features are not base64. Fetch the file again.") from None


def read_npz_folder(folder: Path) -> dict[str, Regions]:
    files = sorted(path for path in folder.iterdir() if path.suffix.lower() == ".npz" and path.name[0] != ".")
    if not files:
        raise DeixisError(f"{folder} is not a feature store. Make one with `deixis extract`.")
    found: dict[str, tuple[int, int, Callable[[], np.ndarray]]] = {}
    with progress("Reading regions", len(files)) as advance:
        for path in files:
            found[path.stem] = *_npz_features(path).shape, partial(_npz_features, path)  # type: ignore[assignment]
            advance(1)
    return _of_one_width(found, folder)


def _npz_features(path: Path) -> np.ndarray:
    """`info` is a pickle, and stays unread."""
    try:
        with np.load(path, allow_pickle=False) as archive:
            features, count = archive["x"], len(archive["bbox"])
        if features.dtype.kind == "f" and features.ndim == 2 and count in features.shape:
            return features if len(features) == count else features.T
    except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile, zlib.error):
        pass
    raise DeixisError(f"{path} is damaged, or lacks `bbox` and `x` with a vector for each box. Extract it again.")


def _of_one_width(found: dict[str, tuple[int, int, Callable[[], np.ndarray]]], path: Path) -> dict[str, Regions]:
    width = next((width for count, width, _ in found.values() if count), None)
    if width is None:
        raise DeixisError(f"{path} holds no regions.")
    for name, (count, own, _) in found.items():
        if count and own != width:
            raise DeixisError(f"{path}: picture {name} has width {own}, and others {width}. Extract them all one way.")
    nothing = partial(np.empty, (0, width), np.float32)
    return {name: Regions((count, width), load if count else nothing) for name, (count, _, load) in found.items()}
