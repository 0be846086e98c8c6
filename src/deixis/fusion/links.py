"""Which words name which regions. A fusion keeps each region's span of tokens behind its vector."""

import torch
from torch import Tensor

from deixis.core.tensors import Batch, Seq


def with_links(regions: Seq, batch: Batch) -> Seq:
    """[B, R, D] -> [B, R, D + 2], in a type that holds every position exactly."""
    wide = torch.promote_types(regions.values.dtype, torch.float32)
    return regions.with_values(torch.cat([regions.values.to(wide), batch.context["links"].zeroed().to(wide)], 2))


def without_links(prepared: Seq, dtype: torch.dtype) -> Seq:
    return prepared.with_values(prepared.values[:, :, :-2].to(dtype))


def linked(words: Seq, prepared: Seq) -> Tensor:
    """[B, S, R]"""
    positions = torch.arange(words.mask.shape[1], device=words.mask.device)[:, None]
    starts, ends = prepared.values[:, None, :, -2:].unbind(3)
    return (starts <= positions) & (positions < ends) & prepared.mask[:, None] & words.mask[:, :, None]
