"""Dropout that costs one multiplication on a CPU."""

from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F


@lru_cache(maxsize=16)
def _drawn_mask(size: int, rate: float, dtype: torch.dtype) -> Tensor:
    # A constant, from its own generator: the global random state alone decides what is dropped.
    kept = torch.rand(size, generator=torch.Generator().manual_seed(size)) >= rate
    return (kept / (1 - rate)).to(dtype)


class Dropout(nn.Module):
    """Drawing random numbers is most of dropout's cost, so masks are random slices of one long mask."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return x
        if x.device.type != "cpu":
            return F.dropout(x, self.rate)
        size = 2 << max(x.numel().bit_length(), 19)
        start = int(torch.randint(size - x.numel(), ()))
        return x * _drawn_mask(size, self.rate, x.dtype)[start : start + x.numel()].view(x.shape)
