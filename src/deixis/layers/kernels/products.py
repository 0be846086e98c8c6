"""Matrices that are packed once, in float32 or int8, and their products, on NumPy arrays.

The weights are cut into panels of as many outputs as the kernel computes at once. A panel is stored input by input,
in words of four bytes: one float32, or four int8. The structures here mirror those of products.h.

A row's result depends on no other row, nor on the number of threads.
"""

import ctypes
import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from deixis.layers.kernels.library import Array, address, call, integer_fields, pointer_fields

_WORDS_A_LINE = 16  # of the processor's cache
_SPARE_TOKENS = 3  # in a shortlist, in case int8 misranks some
_ROWS_BEFORE_PANELS = 3  # of a packed array: the scales, the sums and the bias


class _Matrix(ctypes.Structure):
    _fields_ = (*pointer_fields("weights", "scales", "sums", "bias"), *integer_fields("inputs", "outputs", "words"))


class Norm(ctypes.Structure):
    """A LayerNorm, or with no bias an RMSNorm, for a kernel to apply on its way."""

    _fields_ = (*pointer_fields("gain", "bias"), ("epsilon", ctypes.c_float))

    def __init__(self, gain: np.ndarray, bias: np.ndarray | None, epsilon: float) -> None:
        self.arrays = gain, bias  # kept alive
        super().__init__(address(gain), address(bias), epsilon)


class Shortlist(NamedTuple):
    log_probs: np.ndarray  # [rows, C], not quite in order
    tokens: np.ndarray  # [rows, C]
    normalisers: np.ndarray  # [rows]: a logit less this is a log-probability


def quantised(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """int8 weights [outputs, an even number of inputs], and each output's scale.

    Without VNNI, two neighbours' products with bytes are added in 16 bits, so no two may add up to more than 128.
    Every processor gets the same weights.
    """
    largest_pairs = np.abs(weight[:, ::2] + weight[:, 1::2]).max(1)
    scales = np.maximum(np.abs(weight).max(1), largest_pairs).clip(min=1e-30) / 127
    return np.rint(weight / scales[:, None]).astype(np.int8), scales


def _rotated(weight: np.ndarray) -> np.ndarray:
    """Times the inverse of the Hadamard matrix by which the kernel multiplies each block of inputs.

    That spreads the few large numbers on both sides over their block, so the steps of int8 are finer (Ashkboos et al.
    2024).
    """
    size = 4 * _WORDS_A_LINE
    hadamard = reduce(np.kron, [[[1, 1], [1, -1]]] * int(math.log2(size)))
    inverse = np.float32(hadamard) / size
    return (weight.reshape(-1, size) @ inverse).reshape(weight.shape)


def packed_shape(kernels: ctypes.CDLL, outputs: int, inputs: int, int8: bool) -> tuple[int, int]:
    """In words, with both sides padded."""
    inputs_a_word = 4 if int8 else 1
    words = (inputs + -inputs % (_WORDS_A_LINE * inputs_a_word)) // inputs_a_word
    return _ROWS_BEFORE_PANELS + words, outputs + -outputs % kernels.panel_width()


def pack(kernels: ctypes.CDLL, weight: np.ndarray, bias: np.ndarray | None, int8: bool) -> np.ndarray:
    """All that a product needs of `weight` [outputs, inputs], as one int32 array."""
    outputs, inputs = weight.shape
    packed = _aligned_zeros(packed_shape(kernels, outputs, inputs, int8))
    scales, sums, biases = packed[:_ROWS_BEFORE_PANELS].view(np.float32)
    words, padded_outputs = packed[_ROWS_BEFORE_PANELS:].shape
    biases[:outputs] = 0 if bias is None else bias
    biases[outputs:] = -np.inf  # so that padding is never a likely token

    weight = np.pad(weight, ((0, padded_outputs - outputs), (0, words * (4 if int8 else 1) - inputs)))
    if int8:
        weight, scales[:] = quantised(_rotated(weight))
        sums[:] = weight.sum(1)
    panels = np.ascontiguousarray(weight).view(np.int32).reshape(-1, kernels.panel_width(), words).swapaxes(1, 2)
    packed[_ROWS_BEFORE_PANELS:].reshape(panels.shape)[:] = panels
    return packed


def _aligned_zeros(shape: tuple[int, int]) -> np.ndarray:
    """It starts at a cache line, so that no vector straddles two."""
    size = shape[0] * shape[1]
    room = np.zeros(size + _WORDS_A_LINE, np.int32)
    start = -room.ctypes.data // 4 % _WORDS_A_LINE
    return room[start : start + size].reshape(shape)


class PackedMatrix:
    def __init__(self, kernels: ctypes.CDLL, packed: np.ndarray, outputs: int, inputs: int, int8: bool) -> None:
        self.kernels = kernels
        self.packed = packed  # kept alive
        self.outputs = outputs
        self.inputs = inputs
        self.int8 = int8
        scales, sums, self.bias = packed[:_ROWS_BEFORE_PANELS].view(np.float32)
        panels = packed[_ROWS_BEFORE_PANELS:]
        arrays = panels, scales if int8 else None, sums, self.bias
        self._matrix = _Matrix(*map(address, arrays), inputs, outputs, len(panels))

    @classmethod
    def of(cls, kernels: ctypes.CDLL, weight: np.ndarray, bias: np.ndarray | None, int8: bool) -> "PackedMatrix":
        outputs, inputs = weight.shape
        return cls(kernels, pack(kernels, weight, bias, int8), outputs, inputs, int8)

    def multiply(
        self,
        x: Array,
        out: Array,
        rows: int,
        norm: Norm | None,
        relu: bool,
        residual: Array | None,
        threads: int | None = None,
    ) -> None:
        """`out = relu(linear(norm(x))) + residual`, on contiguous float32."""
        arguments = self._matrix, norm, x, residual, out, rows, relu
        call(self.kernels.linear, *arguments, work=self._work(rows), threads=threads)

    def likeliest(
        self, x: np.ndarray, exact: np.ndarray | None, size: int, allowed: np.ndarray, threads: int | None = None
    ) -> Shortlist:
        """As an output layer: a list that holds the `size` likeliest tokens that are `allowed` [outputs].

        Logits suffer most from int8, so int8 only picks the tokens, and the `exact` weights score them.
        """
        assert x.shape[1] == self.inputs and x.dtype == np.float32 and x.flags.c_contiguous
        assert allowed.shape == (self.outputs,) and allowed.dtype == bool
        shape = len(x), size + (_SPARE_TOKENS if self.int8 else 0)
        listed = Shortlist(np.empty(shape, np.float32), np.empty(shape, np.int64), np.empty(len(x), np.float32))
        arguments = self._matrix, exact if self.int8 else None, x, allowed, *listed, *shape
        call(self.kernels.likeliest, *arguments, work=self._work(len(x)), threads=threads)
        return listed

    def _work(self, rows: int) -> int:
        return max(rows, 8) * self.inputs * self.outputs  # with few rows, the time goes to reading the weights
