"""Matrices that are packed once, in float32 or int8, and their products, on NumPy arrays.

The weights are cut into panels of as many outputs as the kernel computes at once. A panel is stored input by input,
in words of four bytes: one float32, or four int8. The structures here mirror those of rows.h and products.h.

A row's result depends on no other row, nor on the number of threads.
"""

import ctypes
from typing import NamedTuple

import numpy as np

from deixis.layers.kernels.library import Array, address, call, integer_fields, pointer_fields

_WORDS_A_LINE = 16  # of the processor's cache
_BLOCK = 4 * _WORDS_A_LINE  # this and the next two are those of rows.h
_RUN = 8
_ZERO = 128
_LONGEST_RUN = 154  # rounding its 16 numbers adds at most 2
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
    """int8 weights in runs [outputs, runs, words, halves, 2], and each output's scale. Every processor gets the same.

    Without VNNI, products are added in 16 bits. A half's two products with bytes fit, as its weights add up to at most
    128. So do those of a run's halves, by Cauchy and Schwarz: their lengths are at most 156 here and 210 in the input.
    """
    runs = _rotated(weight).reshape(len(weight), -1, _RUN, 2, 2)
    largest = np.maximum(np.abs(runs).max((1, 2, 3, 4)), np.abs(runs.sum(4)).max((1, 2, 3)))
    longest = np.sqrt(np.einsum("orwhb,orwhb->orh", runs, runs).max((1, 2)))
    scales = np.maximum(largest / 127, longest / _LONGEST_RUN).clip(min=1e-30)
    return np.rint(runs / scales[:, None, None, None, None]).astype(np.int8), scales


def _rotated(weight: np.ndarray) -> np.ndarray:
    """Times the inverse of the Hadamard matrix by which the kernel multiplies its inputs, in the kernel's order.

    That spreads the few large numbers of both sides over the rest, so steps can be finer (Ashkboos et al. 2024).
    """
    butterfly = np.array([[1, 1], [1, -1]], np.float32)
    signs = np.kron(butterfly, np.kron(butterfly, butterfly))  # Sylvester's, of order 8
    hadamard = signs.reshape(_BLOCK, 1) * np.kron(signs, signs)
    order = np.arange(_BLOCK).reshape(4, _WORDS_A_LINE).T.ravel()
    rotated = weight.reshape(-1, _BLOCK) @ (hadamard[:, order] / _BLOCK)
    gap = _BLOCK
    while weight.shape[1] % (2 * gap) == 0:
        first, second = rotated.reshape(-1, 2, gap).swapaxes(0, 1)
        rotated = np.stack([first + second, first - second], 1) / 2
        gap *= 2
    return rotated.reshape(weight.shape)


def _with_starts(runs: np.ndarray) -> np.ndarray:
    """Words [outputs, _]. Before each run's stands one that takes the bytes' zero off the sums of its halves."""
    starts = (-_ZERO * runs.sum((2, 4), dtype=np.int32)).astype(np.int16)  # it wraps round, as the sums do
    words = runs.reshape(*runs.shape[:3], 4).view(np.int32)[..., 0]
    return np.concatenate([starts.view(np.int32), words], 2).reshape(len(runs), -1)


def _words(inputs: int, int8: bool) -> int:
    """Of one row of the input, in whole lines."""
    return -(-inputs // (_BLOCK if int8 else _WORDS_A_LINE)) * _WORDS_A_LINE


def packed_shape(kernels: ctypes.CDLL, outputs: int, inputs: int, int8: bool) -> tuple[int, int]:
    """In words, with both sides padded."""
    words = _words(inputs, int8)
    starts = words // _RUN if int8 else 0
    return _ROWS_BEFORE_PANELS + starts + words, outputs + -outputs % kernels.panel_width()


def pack(kernels: ctypes.CDLL, weight: np.ndarray, bias: np.ndarray | None, int8: bool) -> np.ndarray:
    """All that a product needs of `weight` [outputs, inputs], as one int32 array."""
    outputs, inputs = weight.shape
    packed = _aligned_zeros(packed_shape(kernels, outputs, inputs, int8))
    scales, sums, biases = packed[:_ROWS_BEFORE_PANELS].view(np.float32)
    depth, padded_outputs = packed[_ROWS_BEFORE_PANELS:].shape
    biases[:outputs] = 0 if bias is None else bias
    biases[outputs:] = -np.inf  # so that padding is never a likely token

    padded_inputs = _words(inputs, int8) * (4 if int8 else 1)
    weight = np.pad(weight, ((0, padded_outputs - outputs), (0, padded_inputs - inputs)))
    if int8:
        runs, scales[:] = quantised(weight)
        sums[:] = runs.sum((1, 2, 3, 4))
        weight = _with_starts(runs)
    panels = np.ascontiguousarray(weight).view(np.int32).reshape(-1, kernels.panel_width(), depth).swapaxes(1, 2)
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
        self._matrix = _Matrix(*map(address, arrays), inputs, outputs, _words(inputs, int8))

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
