"""The ways in which words attend to the sentences of a document (Maruf et al. 2019).

Shapes: H heads of width d; M queries; J sentences with N words in all. `bias` [H, M, J] is added to a
sentence's score, and is -inf where it may not be seen. Every query may see at least one.
Each gives what was read [H, M, d] and the sentences' weights [H, M, J], the second only if asked.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from deixis.layers import ragged
from deixis.layers.kernels.selective import can_read_words, read_words, sparsemax_support

Read = tuple[Tensor, Tensor | None]
_SENTENCES_AT_ONCE = 1 << 16


def over_sentences(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Read:
    """One softmax over the sentences' keys and values [H, J, d]."""
    weights = torch.baddbmm(bias, queries, keys.mT).softmax(-1)
    return weights @ values, weights


def over_words(queries: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, bias: Tensor, weighs: bool) -> Read:
    """One softmax over all words' keys and values [H, N, d]."""
    sentences = torch.repeat_interleave(lengths)
    read, weights = over_sentences(queries, keys, values, bias.index_select(2, sentences))
    return read, torch.zeros_like(bias).index_add(2, sentences, weights) if weighs and weights is not None else None


def selectively(
    scores: Tensor,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    lengths: Tensor,
    within: Callable[[Tensor, Tensor, int], Tensor],
    prunes: bool,
    weighs: bool,
) -> Read:
    """Sparsemax over the sentences' `scores` [H, M, J], times `within` over the words [H, N, d] of each.

    If it `prunes`, the words of a sentence with no weight are never touched. The result is the same.
    """
    heads, count, size = scores.shape
    if prunes and can_read_words(scores):
        places = sparsemax_support(scores)
    else:
        floor = scores.detach().amax(2, keepdim=True) - 1 if prunes else -torch.inf  # sparsemax keeps none below that
        places = (scores > floor).flatten().nonzero()[:, 0]
    alpha = ragged.sparsemax(scores.flatten().gather(0, places), places // size, heads * count)
    if prunes:
        kept = alpha.nonzero()[:, 0]
        places, alpha = places.gather(0, kept), alpha.gather(0, kept)

    firsts, read = lengths.cumsum(0) - lengths, torch.zeros_like(queries).flatten(0, 1)
    weights = scores.new_zeros(scores.numel()).scatter(0, places, alpha).view_as(scores) if weighs else None
    if can_read_words(queries):
        askers, sentences = places // size, places % size
        runs = askers, askers // count * keys.shape[1] + firsts[sentences], lengths[sentences]
        return read_words(queries, keys, values, runs, alpha, within is ragged.sparsemax), weights
    for chosen, shares in zip(places.split(_SENTENCES_AT_ONCE), alpha.split(_SENTENCES_AT_ONCE), strict=True):
        askers, sentences = chosen // size, chosen % size
        words, groups, edges = ragged.runs(askers // count * keys.shape[1] + firsts[sentences], lengths[sentences])
        asking = queries.flatten(0, 1).index_select(0, askers)
        beta = within(ragged.products(asking, keys.flatten(0, 1), words, edges), groups, len(chosen))
        found = F.embedding_bag(words, values.flatten(0, 1), edges[:-1], mode="sum", per_sample_weights=beta)
        read = read.index_add(0, askers, found * shares[:, None])
    return read.view(queries.shape), weights
