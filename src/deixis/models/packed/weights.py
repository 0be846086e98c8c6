"""A plain Transformer's weights as the kernels read them.

Its matrices are packed once, into one array in the user's cache, and mapped from there. The rest is mapped from the
model's own file, of which only the embeddings that occur are ever read. So each weight is held once, and processes
share it.
"""

import ctypes
import math
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from deixis.core.errors import DeixisError
from deixis.core.files import replacing
from deixis.core.mapped import mapped_arrays
from deixis.core.report import progress
from deixis.layers.kernels.products import Norm, PackedMatrix, pack, packed_shape
from deixis.models.description import WEIGHTS
from deixis.models.packed.plain import PlainTransformer
from deixis.models.transformer_config import TransformerConfig

VERSION = 2  # of the packed array's layout. It is in the file's name
OUTPUT = "output"


class Weights:
    def __init__(self, model: PlainTransformer, kernels: ctypes.CDLL, int8: bool = True) -> None:
        self.kernels = kernels
        self.int8 = int8
        stored = mapped_arrays(model.folder / WEIGHTS)
        self.arrays = {name: array.astype(np.float32, copy=False) for name, array in stored.items()}
        self.target_embedding = self.arrays["target_embedding"]
        self.source_embedding = self.arrays.get("source_embedding", self.target_embedding)
        self.output_embedding = self.arrays.get("output_embedding", self.target_embedding)

        self._layers = {OUTPUT: (self.output_embedding, self.arrays.get("output_bias"))}
        for name in sorted(self.arrays):
            layer = name.removesuffix(".weight")
            if layer != name and self.arrays[name].ndim == 2:
                self._layers[layer] = self.arrays[name], self.arrays.get(f"{layer}.bias")
        shapes = [packed_shape(kernels, len(weight), weight.shape[1], int8) for weight, _ in self._layers.values()]
        ends = np.cumsum(list(map(math.prod, shapes)))
        path = model.cache_path(f"{'int8' if int8 else 'float32'}-{kernels.panel_width()}.v{VERSION}.npy")
        parts = np.split(self._mapped(path, ends[-1]), ends[:-1])
        self._packed = {
            name: part.reshape(shape) for name, part, shape in zip(self._layers, parts, shapes, strict=True)
        }

    def matrix(self, name: str, outputs: int, inputs: int) -> PackedMatrix:
        """The kernels trust these sizes, so they are checked."""
        weight, _ = self._layers[name]
        _check_shape(name, weight, (outputs, inputs))
        return PackedMatrix(self.kernels, self._packed[name], outputs, inputs, self.int8)

    def array(self, name: str, *shape: int) -> np.ndarray:
        _check_shape(name, self.arrays[name], shape)
        return self.arrays[name]

    def norm(self, name: str, config: TransformerConfig, width: int) -> Norm:
        bias = self.array(f"{name}.bias", width) if config.norm == "layer" else None
        return Norm(self.array(f"{name}.weight", width), bias, config.norm_epsilon)

    def _mapped(self, path: Path, size: int) -> np.ndarray:
        """It is made again if it is absent or cut short, and held in memory if the cache cannot be written."""
        with suppress(OSError, ValueError, EOFError):
            return np.asarray(np.load(path, "r")).reshape(size)
        parts = []
        with progress("Packing the weights, once", len(self._layers)) as advance:
            for weight, bias in self._layers.values():
                parts.append(pack(self.kernels, weight, bias, self.int8).ravel())
                advance(1)
        packed = np.concatenate(parts)
        with suppress(OSError, DeixisError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_name(".lock")), replacing(path) as scratch, scratch.open("wb") as file:
                np.save(file, packed)
            return np.asarray(np.load(path, "r"))
        return packed


def _check_shape(name: str, array: np.ndarray, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} has the shape {array.shape}, not {shape}")
