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
        return x * self._mask_for(x)

    def added_to(self, x: Tensor, change: Tensor) -> Tensor:
        """`x + self(change)`, in one pass."""
        if self.training and self.rate and x.is_cpu:
            return x.addcmul(change, self._mask_for(change))
        return x + self(change)

    def _mask_for(self, x: Tensor) -> Tensor:
        size = 2 << max(x.numel().bit_length(), 19)
        start = int(torch.randint(size - x.numel(), ()))
        return _drawn_mask(size, self.rate, x.dtype)[start : start + x.numel()].view(x.shape)
