"""Choosing continuations from log-probabilities [B, K, V] and hypothesis totals [B, K].

Both ways give, for C candidates a sentence, [B, C] each: new totals, parent hypotheses and tokens.
"""

import torch
from torch import Tensor

from deixis.search.config import SearchConfig

_BLOCK = 64


def best_candidates(log_probs: Tensor, totals: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    return best_of_listed(*_largest(log_probs, min(count, log_probs.shape[2])), totals, count)


def best_of_listed(log_probs: Tensor, tokens: Tensor, totals: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """From the log-probabilities of only some `tokens` [B, K, _]."""
    each = tokens.shape[2]
    totals, places = (totals[:, :, None] + log_probs).flatten(1).topk(min(count, each * totals.shape[1]))
    return totals, places // each, tokens.flatten(1).gather(1, places)


def _largest(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk`, several times faster on a CPU: the largest values lie in the blocks with the largest maxima."""
    size = values.shape[2]
    if not values.is_cpu or size < 4 * count * _BLOCK:
        return values.topk(count, sorted=False)
    whole = size // _BLOCK * _BLOCK
    blocks = values[:, :, :whole].unflatten(2, (-1, _BLOCK)).amax(3).topk(count, sorted=False).indices
    places = (blocks[..., None] * _BLOCK + torch.arange(_BLOCK)).flatten(2)
    places = torch.cat([places, torch.arange(whole, size).expand(*values.shape[:2], -1)], 2)
    best, chosen = values.gather(2, places).topk(count, sorted=False)
    return best, places.gather(2, chosen)


def sampled_candidates(
    log_probs: Tensor, totals: Tensor, uniform: Tensor, config: SearchConfig
) -> tuple[Tensor, Tensor, Tensor]:
    """One draw for each number in `uniform` [B, C]. Totals stay the model's own log-probabilities."""
    ranked, tokens = log_probs.topk(min(config.top_k or log_probs.shape[2], log_probs.shape[2]))
    chances = (ranked / config.temperature).softmax(-1).nan_to_num()
    cumulative = chances.masked_fill(chances.cumsum(-1) - chances >= config.top_p, 0).cumsum(-1)
    # On the first step K is 1, and all C samples continue the same hypothesis.
    parents = torch.arange(totals.shape[1], device=totals.device).expand_as(uniform)
    places = torch.searchsorted(cumulative, uniform.view(*totals.shape, -1) * cumulative[:, :, -1:])
    totals = totals[:, :, None] + ranked.gather(2, places)
    return totals.flatten(1), parents, tokens.gather(2, places).flatten(1)
