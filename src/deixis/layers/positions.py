"""Position signals. They are computed, not learnt, so no length is out of range."""

from functools import lru_cache

import torch
from torch import Tensor


@lru_cache(maxsize=32)
def _phases(length: int, width: int, device: torch.device) -> Tensor:
    """Unit complex numbers [length, width / 2]."""
    with torch.inference_mode(False):  # cached, and later used in training
        angles = torch.arange(length)[:, None] * 10000 ** (torch.arange(0, width, 2) / -width)
        return torch.polar(torch.ones_like(angles), angles).to(device)


def _phases_for(x: Tensor, first: int) -> Tensor:
    end = first + x.shape[-2]
    return _phases(1 << max(end.bit_length(), 8), x.shape[-1], x.device)[first:end]


def add_sinusoids(x: Tensor, first: int = 0) -> Tensor:
    """Add absolute positions, counted from `first`, to [..., L, D] (Vaswani et al. 2017)."""
    return x + torch.view_as_real(_phases_for(x, first)).flatten(-2).to(x.dtype)


def rotate(x: Tensor, first: int = 0) -> Tensor:
    """Turn queries or keys [..., L, d] so that their products depend on distance (Su et al. 2021)."""
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * _phases_for(x, first)).flatten(-2).to(x.dtype)
