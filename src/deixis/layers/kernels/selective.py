"""The words of selective attention in one kernel, for training too."""

import ctypes
from typing import Any

import torch
from torch import Tensor

from deixis.layers.kernels.library import call, library

_WORK_A_NUMBER = 200  # of a choice's query: its words, times what each costs


class _Choices(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("queries", "keys", "values", "askers", "firsts", "lengths", "shares")),
        *((name, ctypes.c_long) for name in ("count", "heads", "queries_a_head", "d", "is_sparse")),
    )


def can_read_words(queries: Tensor) -> bool:
    return queries.is_cpu and queries.dtype == torch.float32 and library() is not None


def sparsemax_support(scores: Tensor) -> Tensor:
    """The flat places to which sparsemax over the last dimension gives weight."""
    kernels, size = library(), scores.shape[-1]
    assert kernels and scores.dtype == torch.float32
    places, count = torch.empty(scores.numel(), dtype=torch.long), torch.zeros((), dtype=torch.long)
    call(kernels.sparsemax_support, scores.contiguous(), places, count, scores.numel() // size, size, work=0)
    return places[: int(count)].clone()


def read_words(
    queries: Tensor, keys: Tensor, values: Tensor, runs: tuple[Tensor, Tensor, Tensor], shares: Tensor, is_sparse: bool
) -> Tensor:
    """Queries [H, M, d] over words [H, N, d].

    `runs` are each choice's query among the H * M, in order, its first word among the H * N, and its length.
    """
    return _ReadWords.apply(is_sparse, *(one.contiguous() for one in (queries, keys, values, *runs, shares)))


def _run(kernel: Any, is_sparse: bool, given: tuple[Tensor, ...], *results: Tensor) -> None:
    count, shape = len(given[-1]), given[0].shape
    choices = _Choices(*(one.data_ptr() for one in given), count, *shape, is_sparse)
    call(kernel, choices, *results, work=_WORK_A_NUMBER * count * shape[2])


class _ReadWords(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, is_sparse: bool, *given: Tensor) -> Tensor:
        ctx.kernels, ctx.is_sparse, out = library(), is_sparse, torch.zeros_like(given[0])
        ctx.save_for_backward(*given)
        _run(ctx.kernels.read_words, is_sparse, given, out)
        return out

    @staticmethod
    def backward(ctx: Any, of_out: Tensor) -> tuple[Tensor | None, ...]:
        given = ctx.saved_tensors
        *of_words, of_shares = (torch.zeros_like(one) for one in (*given[:3], given[-1]))
        _run(ctx.kernels.read_words_backwards, ctx.is_sparse, given, of_out.contiguous(), *of_words, of_shares)
        return None, *of_words, None, None, None, of_shares
