"""A GRU's gates and additive attention, each in one kernel, for training too."""

import ctypes
from typing import Any

import torch
from torch import Tensor

from deixis.layers.kernels.library import call, library

_LANES = 16
_TANH = 16  # costs as much as this many multiplications


class _Additive(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("queries", "keys", "values", "scorer", "mask", "weights")),
        *((name, ctypes.c_long) for name in ("sentences", "asking", "length", "width", "depth", "half")),
    )

    def __init__(self, *tensors: Tensor) -> None:
        queries, _, values, *_, weights = tensors
        sizes = *weights.shape, queries.shape[2], values.shape[2], queries.dtype == torch.bfloat16
        super().__init__(*(one.data_ptr() for one in tensors), *sizes)
        self.work = _TANH * weights.numel() * queries.shape[2]


def kernels_take(*given: Tensor) -> bool:
    """They need one type, and rows of whole registers."""
    is_one_type = {one.dtype for one in given} in ({torch.float32}, {torch.bfloat16})
    return is_one_type and all(one.is_cpu and not one.shape[-1] % _LANES for one in given) and library() is not None


def gru_gates(of_input: Tensor, of_state: Tensor, state: Tensor) -> Tensor:
    """The next state [N, H], from the projections [N, 3 * H] of the input and of the state."""
    return _Gates.apply(of_input.contiguous(), of_state.contiguous(), state.contiguous())


def attend_additively(
    queries: Tensor, keys: Tensor, values: Tensor, scorer: Tensor, mask: Tensor
) -> tuple[Tensor, Tensor]:
    """Contexts [B, Q, D] and weights [B, Q, L], by the scores `scorer . tanh(query + key)`."""
    assert len(queries) == len(keys) and keys.shape[:2] == values.shape[:2] == mask.shape
    contexts, weights = _Attend.apply(*(one.contiguous() for one in (queries, keys, values, scorer.float(), mask)))
    return contexts, weights.to(contexts.dtype)


class _Gates(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *given: Tensor) -> Tensor:
        ctx.kernels, out = library(), torch.empty_like(given[2])
        assert given[0].shape == given[1].shape == (len(out), 3 * out.shape[1])
        ctx.sizes, ctx.work = (*out.shape, out.dtype == torch.bfloat16), 3 * _TANH * out.numel()
        ctx.save_for_backward(*given)
        call(ctx.kernels.gru_gates, *given, out, *ctx.sizes, work=ctx.work)
        return out

    @staticmethod
    def backward(ctx: Any, of_out: Tensor) -> tuple[Tensor, ...]:
        given, of_out = ctx.saved_tensors, of_out.contiguous()
        gradients = tuple(torch.empty_like(one) for one in given)
        call(ctx.kernels.gru_gates_backwards, *given, of_out, *gradients, *ctx.sizes, work=ctx.work)
        return gradients


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *given: Tensor) -> tuple[Tensor, Tensor]:
        queries, _, values, *_ = given
        ctx.kernels, out = library(), values.new_empty(*queries.shape[:2], values.shape[2])
        weights = torch.empty(*queries.shape[:2], values.shape[1], dtype=torch.float32)
        ctx.save_for_backward(*given, weights)
        call(ctx.kernels.attend_additively, own := _Additive(*given, weights), out, work=own.work)
        return out, weights

    @staticmethod
    def backward(ctx: Any, of_out: Tensor, of_weights: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, scorer, mask, _ = saved = ctx.saved_tensors
        gradients, of_scorer = [torch.empty_like(one) for one in inputs], scorer.new_empty(len(mask), len(scorer))
        of_weights = of_weights.clone(memory_format=torch.contiguous_format)
        own, theirs = _Additive(*saved), _Additive(*gradients, scorer, mask, of_weights)
        call(ctx.kernels.attend_additively_backwards, own, theirs, of_out.contiguous(), of_scorer, work=own.work)
        return *gradients, of_scorer.sum(0), None
