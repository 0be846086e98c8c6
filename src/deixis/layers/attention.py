"""Dot-product and additive attention. A query with nothing to attend to gives zero."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.core.tensors import Seq


def masked_softmax(scores: Tensor, mask: Tensor | None, scale: float = 1.0) -> Tensor:
    if mask is None:
        return (scores * scale).softmax(-1)
    # A finite penalty, so that a fully masked row is zero rather than NaN.
    return torch.add((~mask).to(scores.dtype) * -1e30, scores, alpha=scale).softmax(-1) * mask


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
    """[B, heads, Q, d] over finite [B, heads, L, d]; `mask` broadcasts to [B, heads, Q, L]."""
    if queries.is_cpu and queries.requires_grad:
        # The fused kernel's backward pass is slow on a CPU, in bfloat16 several times slower than this.
        return attention_weights(queries, keys, mask) @ values
    return F.scaled_dot_product_attention(queries, keys, values, mask)


def attention_weights(queries: Tensor, keys: Tensor, mask: Tensor | None) -> Tensor:
    return masked_softmax(queries @ keys.contiguous().mT, mask, queries.shape[-1] ** -0.5)


def split_heads(x: Tensor, parts: int, heads: int) -> list[Tensor]:
    """[B, L, parts * D] -> `parts` tensors [B, heads, L, D / heads]."""
    return [part.transpose(1, 2) for part in x.unflatten(-1, (parts, heads, -1)).unbind(2)]


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


class AdditiveAttention(nn.Module):
    """Scores `v . tanh(W query + U memory)` (Bahdanau et al. 2015)."""

    def __init__(self, query_width: int, memory_width: int, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(query_width, width, bias=False)
        self.key = nn.Linear(memory_width, width)
        self.score = nn.Linear(width, 1, bias=False)

    def forward(self, queries: Tensor, keys: Tensor, memory: Seq) -> tuple[Tensor, Tensor]:
        """Queries [B, Q, _] and `self.key(memory.values)` -> contexts [B, Q, _] and weights [B, Q, L]."""
        scores = self.score((self.query(queries)[:, :, None] + keys[:, None]).tanh_()).squeeze(-1)
        weights = masked_softmax(scores, memory.mask[:, None])
        return weights @ memory.values, weights
