"""Attention's parts over groups of unlike size, with no padding.

`scores` [M] lie end to end, and `groups` [M] gives each one's group, of `count`.
"""

import warnings

import torch
from torch import Tensor


def _sums(values: Tensor, groups: Tensor, count: int) -> Tensor:
    return values.new_zeros(count).scatter_add(0, groups, values)


def _below_largest(scores: Tensor, groups: Tensor, count: int) -> Tensor:
    largest = scores.new_zeros(count).scatter_reduce(0, groups, scores.detach(), "amax", include_self=False)
    return scores - largest.gather(0, groups)


def softmax(scores: Tensor, groups: Tensor, count: int) -> Tensor:
    powers = _below_largest(scores, groups, count).exp()
    return powers / _sums(powers, groups, count).gather(0, groups)


def sparsemax(scores: Tensor, groups: Tensor, count: int) -> Tensor:
    """Each group's nearest point of the simplex (Martins and Astudillo 2016).

    Nothing is sorted. Scores below the threshold of those still kept are dropped until none is (Michelot 1986).
    """
    scores = _below_largest(scores, groups, count)

    def excess(kept: Tensor) -> Tensor:
        values, owners = scores.gather(0, kept), groups.gather(0, kept)
        thresholds = (_sums(values, owners, count) - 1) / owners.bincount(minlength=count).clamp(min=1)
        return values - thresholds.gather(0, owners)

    with torch.no_grad():
        kept = (scores > -1).nonzero()[:, 0]
        while not (above := excess(kept) > 0).all():
            kept = kept[above]
    return torch.zeros_like(scores).scatter(0, kept, excess(kept))


def runs(starts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For P runs of consecutive numbers: all their members [M], each one's run [M], and their edges [P + 1]."""
    edges = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])
    groups = torch.repeat_interleave(lengths)
    return torch.arange(len(groups), device=starts.device) + (starts - edges[:-1]).gather(0, groups), groups, edges


def products(queries: Tensor, keys: Tensor, members: Tensor, edges: Tensor) -> Tensor:
    """[M]: each of P queries [P, d] times the keys [N, d] of its own run. No key is copied."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse")  # that the layout is new
        wanted = torch.sparse_csr_tensor(
            edges, members, queries.new_zeros(len(members)), (len(queries), len(keys)), check_invariants=False
        )
        return torch.sparse.sampled_addmm(wanted, queries, keys.T).values()
