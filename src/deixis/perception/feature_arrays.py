"""Other programs' feature arrays, memory-mapped, and which of their axes is the width."""

import math
import pickle
import zipfile
from pathlib import Path

import numpy as np
import torch

from deixis.core.errors import DeixisError
from deixis.perception.views import Layout


def map_npy(path: Path) -> np.ndarray:
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, EOFError, SyntaxError, OverflowError) as error:
        raise DeixisError(
            f"{path} is not a whole .npy file ({error!s:.100}). Save it again with numpy.save, or unpack it. "
            "Features may also be a .pth tensor, a bottom-up .tsv, or a folder of .npz files."
        ) from error


def map_pth(path: Path) -> np.ndarray:
    """PyTorch's format from before version 1.6 cannot be mapped, and is read whole."""
    try:
        tensor = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, ValueError, LookupError):
        tensor = None
    if not isinstance(tensor, torch.Tensor):
        raise DeixisError(f"{path} is damaged, or holds more than one bare tensor. Save it with torch.save(tensor).")
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).detach().numpy()


def as_positions(
    array: np.ndarray, path: Path, width: int | None, layout: Layout | None
) -> tuple[np.ndarray, Layout | None]:
    """A view [N, positions, width], and the layout that was found."""
    if not 2 <= array.ndim <= 4 or array.dtype.kind != "f" or not array.size:
        raise DeixisError(
            f"{path} holds {array.dtype} of shape {array.shape}. Give floating-point numbers, with a row for "
            "each line: (lines, width), (lines, positions, width) or (lines, width, rows, columns)."
        )
    if sum(size > 1 for size in array.shape[1:]) <= 1:
        return array.reshape(len(array), 1, -1), None
    fitting: list[Layout] = [one for one in _LAYOUTS if array.shape[_LAYOUTS[one]] == width]
    layout = fitting[0] if len(fitting) == 1 else layout or _guess(array.shape[1:])
    if layout is None:
        raise DeixisError(
            f"{path} has shape {array.shape}, so its width may be {array.shape[1]:,} or {array.shape[-1]:,}. "
            f"Train with --layout channels-first for {array.shape[1]:,}, or channels-last for {array.shape[-1]:,}."
        )
    if layout == "channels-first":
        return array.reshape(*array.shape[:2], -1).swapaxes(1, 2), layout
    return array.reshape(len(array), -1, array.shape[-1]), layout


_LAYOUTS: dict[Layout, int] = {"channels-first": 1, "channels-last": -1}


def _guess(row: tuple[int, ...]) -> Layout | None:
    """A grid is square, perhaps with one more token, and an encoder's width is a multiple of 32."""
    first, last = row[0], row[-1]
    if len(row) == 3:
        clues = [(row[1] == last, row[1] == first)]
    else:
        clues = [(_is_grid(last) and first % 32 == 0, _is_grid(first) and last % 32 == 0)]
        clues += [] if any(clues[0]) else [(_is_grid(last), _is_grid(first))]
    clues.append((first % 32 == 0, last % 32 == 0))
    for is_first, is_last in clues:
        if is_first != is_last:
            return "channels-first" if is_first else "channels-last"
    return None


def _is_grid(positions: int) -> bool:
    return positions - math.isqrt(positions) ** 2 <= 1
