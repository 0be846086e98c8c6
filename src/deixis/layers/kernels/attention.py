"""Attention between a layer's projections in one kernel, for training too."""

import ctypes
from typing import Any

import torch
from torch import Tensor

from deixis.layers.kernels.library import call, library
from deixis.layers.positions import turns

_LONGEST = 128  # keys; beyond that, PyTorch's large products are as fast


class _Heads(ctypes.Structure):
    _fields_ = (
        ("values", ctypes.c_void_p),
        *((name, ctypes.c_long) for name in ("sentence", "head", "position", "is_bfloat16")),
    )

    def __init__(self, x: Tensor) -> None:
        assert x.stride(3) == 1 or x.shape[3] == 1
        super().__init__(x.data_ptr(), *x.stride()[:3], x.dtype == torch.bfloat16)


class _Attention(ctypes.Structure):
    _fields_ = (
        *((name, _Heads) for name in ("queries", "keys", "values")),
        ("mask", ctypes.c_void_p),
        *((name, ctypes.c_long) for name in ("mask_sentence", "mask_query")),
        *((name, ctypes.c_void_p) for name in ("bias", "turns")),
        *((name, ctypes.c_long) for name in ("sentences", "heads", "asking", "length", "d")),
    )


def can_attend(x: Tensor, length: int, bias: Tensor | None = None) -> bool:
    learns_bias = bias is not None and bias.requires_grad and torch.is_grad_enabled()
    fits = x.is_cpu and x.dtype in (torch.float32, torch.bfloat16) and length <= _LONGEST and not learns_bias
    return fits and library() is not None


def attend_compiled(
    given: tuple[Tensor, ...], heads: int, mask: Tensor, bias: Tensor | None = None, rotary: bool = False
) -> Tensor:
    """Gives [B, Q, D]. `mask` broadcasts to [B, 1, Q, L], and `bias` is [1, heads, Q, L].

    `given` is one projection [B, L, 3 * D]; or queries [B, Q, D] with keys and values [B, heads, L, D / heads].
    """
    return _Attend.apply(heads, mask, bias, rotary, *(one.contiguous() for one in given))


def _by_head(given: tuple[Tensor, ...], heads: int) -> list[Tensor]:
    parts = given[0].unflatten(2, (3 if len(given) == 1 else 1, heads, -1)).transpose(1, 3).unbind(2)
    return [*parts, *given[1:]]


def _run(ctx: Any, kernel: Any, given: tuple[Tensor, ...], *results: Tensor) -> None:
    parts = _by_head(given, ctx.heads)
    (sentences, _, asking, d), length = parts[0].shape, parts[1].shape[2]
    mask = ctx.mask.contiguous().expand(sentences, 1, asking, length)
    extras = ctx.bias, turns(length, d) if ctx.rotary else None
    addresses = (None if one is None else one.data_ptr() for one in extras)
    sizes = sentences, ctx.heads, asking, length, d
    attention = _Attention(*map(_Heads, parts), mask.data_ptr(), mask.stride(0), mask.stride(2), *addresses, *sizes)
    call(kernel, attention, *map(_Heads, results), work=8 * parts[0].numel() * length)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, heads: int, mask: Tensor, bias: Tensor | None, rotary: bool, *given: Tensor) -> Tensor:
        ctx.kernels, ctx.heads, ctx.mask, ctx.rotary = library(), heads, mask, rotary
        ctx.bias = None if bias is None else bias.float().contiguous()
        ctx.save_for_backward(*given)
        out = given[0].new_empty(*given[0].shape[:2], given[0].shape[2] // (3 if len(given) == 1 else 1))
        _run(ctx, ctx.kernels.attend, given, out.unflatten(2, (heads, -1)).transpose(1, 2))
        return out

    @staticmethod
    def backward(ctx: Any, of_out: Tensor) -> tuple[Tensor | None, ...]:
        gradients = tuple(torch.empty_like(one) for one in ctx.saved_tensors)
        of_out = of_out.contiguous().unflatten(2, (ctx.heads, -1)).transpose(1, 2)
        _run(ctx, ctx.kernels.attend_backwards, ctx.saved_tensors, of_out, *_by_head(gradients, ctx.heads))
        return None, None, None, None, *gradients
