"""Dot-product and additive attention. A query with nothing to attend to gives zero."""

from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.core.tensors import Seq
from deixis.layers.kernels.attention import attend_compiled, can_attend
from deixis.layers.kernels.recurrent import attend_additively, kernels_take

KeysAndValues = tuple[Tensor, Tensor]
_FEW_QUERIES = 8
_VECTOR = 16  # float32 numbers in the widest CPU register


def _trains_on_cpu(x: Tensor) -> bool:
    return x.is_cpu and x.requires_grad


def _softmax(scores: Tensor) -> Tensor:
    if scores.is_cpu and scores.shape[-1] < _VECTOR:
        # A row shorter than a register is done one number at a time. Across rows it is ten times faster.
        return scores.movedim(-1, 0).softmax(0).movedim(0, -1).contiguous()
    return scores.softmax(-1)


def masked_softmax(scores: Tensor, mask: Tensor | None, scale: float = 1.0) -> Tensor:
    if mask is None:
        return _softmax(scores * scale)
    # A finite penalty, so that a fully masked row is zero rather than NaN.
    return _softmax(torch.add((~mask).to(scores.dtype) * -1e30, scores, alpha=scale)) * mask


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, bias: Tensor | None = None) -> Tensor:
    """[B, heads, Q, d] over finite [B, heads, L, d]; `mask` and the scores' `bias` broadcast to [B, heads, Q, L]."""
    if _trains_on_cpu(queries) or _trains_on_cpu(keys) or (queries.is_cpu and queries.shape[2] <= _FEW_QUERIES):
        # On a CPU the fused kernel is several times slower than this, backwards and on a step's few queries.
        wide = torch.promote_types(queries.dtype, torch.float32)
        return attention_weights(queries.to(wide), keys.to(wide), mask, bias) @ values.to(wide)
    if bias is not None:
        mask = (bias if mask is None else torch.where(mask, bias, -torch.inf)).contiguous()
    return F.scaled_dot_product_attention(queries, keys, values, mask)


def attention_weights(queries: Tensor, keys: Tensor, mask: Tensor | None, bias: Tensor | None = None) -> Tensor:
    scores, scale = queries @ keys.mT, queries.shape[-1] ** -0.5
    return masked_softmax(scores if bias is None else scores.add(bias, alpha=1 / scale), mask, scale)


class _SplitToFloat32(torch.autograd.Function):
    """[B, L, parts, heads, d] -> `parts` contiguous tensors [B, heads, L, d], with one copy each way.

    In bfloat16 every new shape of product compiles a kernel, and attention has hundreds of shapes.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> tuple[Tensor, ...]:
        ctx.shape, ctx.dtype = x.shape, x.dtype
        return tuple(_copy(part.transpose(1, 2), torch.float32) for part in x.unbind(2))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        joined = torch.empty(ctx.shape, dtype=ctx.dtype)
        for part, gradient in zip(joined.unbind(2), gradients, strict=True):
            part.copy_(gradient.transpose(1, 2))
        return joined


def _copy(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.to(dtype, memory_format=torch.contiguous_format, copy=True)


def split_heads(x: Tensor, parts: int, heads: int) -> list[Tensor]:
    """[B, L, parts * D] -> `parts` tensors [B, heads, L, D / heads]."""
    x = x.unflatten(-1, (parts, heads, -1))
    return list(_SplitToFloat32.apply(x)) if _trains_on_cpu(x) else [part.transpose(1, 2) for part in x.unbind(2)]


def join_heads(x: Tensor, dtype: torch.dtype) -> Tensor:
    return x.transpose(1, 2).to(dtype, memory_format=torch.contiguous_format).flatten(2)


class Reader(Protocol):
    """An attention that can be pointed at any memory."""

    def remember(self, memory: Tensor) -> KeysAndValues:
        """What depends on the memory [B, L, _] alone."""

    def consult(
        self, queries: Tensor, memory: KeysAndValues, mask: Tensor, keeps_map: bool
    ) -> tuple[Tensor, Tensor | None]:
        """Queries [B, Q, D] and the memory's mask [B, L] -> contexts [B, Q, D], and weights [B, Q, L] if wanted."""


class MultiHead:
    """The Reader of a module with these projections."""

    heads: int
    query: nn.Linear
    key_value: nn.Linear
    output: nn.Linear

    def remember(self, memory: Tensor) -> KeysAndValues:
        keys, values = split_heads(self.key_value(memory), 2, self.heads)
        return keys.contiguous(), values.contiguous()

    def consult(
        self, queries: Tensor, memory: KeysAndValues, mask: Tensor, keeps_map: bool
    ) -> tuple[Tensor, Tensor | None]:
        projected, mask = self.query(queries), mask[:, None, None]
        if not keeps_map and can_attend(projected, mask.shape[-1]):
            return self.output(attend_compiled((projected, *memory), self.heads, mask)), None
        (split,) = split_heads(projected, 1, self.heads)
        weights = (
            attention_weights(split.detach().float(), memory[0].detach().float(), mask).mean(1) if keeps_map else None
        )
        return self.output(join_heads(attend(split, *memory, mask), queries.dtype)), weights


class MultiHeadReader(nn.Module, MultiHead):
    def __init__(self, width: int, memory_width: int, heads: int, inner_width: int | None = None) -> None:
        super().__init__()
        self.heads, inner = heads, inner_width or width
        self.query, self.key_value = nn.Linear(width, inner), nn.Linear(memory_width, 2 * inner, bias=False)
        self.output = nn.Linear(inner, width, bias=False)


class Additive:
    """The Reader of a module with these two parts. Values are projected before attending, so once a sentence."""

    attention: "AdditiveAttention"
    value: nn.Linear

    def remember(self, memory: Tensor) -> KeysAndValues:
        return self.attention.key(memory), self.value(memory)

    def consult(self, queries: Tensor, memory: KeysAndValues, mask: Tensor, keeps_map: bool) -> tuple[Tensor, Tensor]:
        return self.attention(queries, memory[0], Seq(memory[1], mask))


class AdditiveReader(nn.Module, Additive):
    def __init__(self, width: int, memory_width: int, inner_width: int | None = None) -> None:
        super().__init__()
        self.attention = AdditiveAttention(width, memory_width, inner_width or width)
        self.value = nn.Linear(memory_width, inner_width or width, bias=False)


class _Scorer(nn.Linear):
    """Never packed, for the kernel reads its weights."""


class AdditiveAttention(nn.Module):
    """Scores `v . tanh(W query + U memory)` (Bahdanau et al. 2015)."""

    def __init__(self, query_width: int, memory_width: int, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(query_width, width, bias=False)
        self.key = nn.Linear(memory_width, width)
        self.score = _Scorer(width, 1, bias=False)

    def forward(self, queries: Tensor, keys: Tensor, memory: Seq) -> tuple[Tensor, Tensor]:
        """Queries [B, Q, _] and `self.key(memory.values)` -> contexts [B, Q, _] and weights [B, Q, L]."""
        queries = self.query(queries)
        if kernels_take(queries, keys, memory.values):
            return attend_additively(queries, keys, memory.values, self.score.weight[0], memory.mask)
        scores = self.score((queries[:, :, None] + keys[:, None]).tanh_()).squeeze(-1)
        weights = masked_softmax(scores, memory.mask[:, None])
        return weights @ memory.values, weights
