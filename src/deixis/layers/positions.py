"""Position signals. None of them has a longest length."""

import math
from functools import lru_cache

import torch
from torch import Tensor, nn


@lru_cache(maxsize=32)
def _phases(length: int, width: int, device: torch.device, layout: str) -> Tensor:
    """Unit complex numbers [length, width / 2]. fairseq counts from 2, and spaces its frequencies a little wider."""
    first, span = (2, width - 2) if layout == "fairseq" else (0, width)
    with torch.inference_mode(False):  # cached, and later used in training
        angles = torch.arange(first, first + length)[:, None] * 10000 ** (torch.arange(0, width, 2) / -span)
        return torch.polar(torch.ones_like(angles), angles).to(device)


def _phases_for(x: Tensor, first: int, layout: str = "sinusoid") -> Tensor:
    end = first + x.shape[-2]
    return _phases(1 << max(end.bit_length(), 8), x.shape[-1], x.device, layout)[first:end]


def turns(length: int, width: int) -> Tensor:
    """What `rotate` multiplies by, on the CPU: complex numbers [length, width / 2]."""
    return _phases_for(torch.empty(length, width), 0)


def add_sinusoids(x: Tensor, first: int = 0, layout: str = "sinusoid") -> Tensor:
    """Add absolute positions, counted from `first`, to [..., L, D]. Marian and fairseq put all sines first."""
    phases = _phases_for(x, first, layout)
    waves = (
        torch.view_as_real(phases).flatten(-2) if layout == "sinusoid" else torch.cat([phases.imag, phases.real], -1)
    )
    return x + waves.to(x.dtype)


def rotate(x: Tensor, first: int = 0) -> Tensor:
    """Turn queries or keys [..., L, d] so that their products depend on distance (Su et al. 2021)."""
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * _phases_for(x, first)).flatten(-2).to(x.dtype)


class DistanceBias(nn.Module):
    """A learnt attention score for each head and bucket of distances (Raffel et al. 2020).

    Near distances have a bucket each; far ones share buckets that widen geometrically.
    """

    def __init__(self, heads: int, buckets: int, max_distance: int, both_ways: bool) -> None:
        super().__init__()
        self.scores = nn.Parameter(torch.zeros(buckets, heads))
        self.each_way, self.max_distance, self.both_ways = buckets // (1 + both_ways), max_distance, both_ways

    def forward(self, length: int, first: int) -> Tensor:
        """[1, heads, length, first + length], for the last `length` positions as queries."""
        keys = torch.arange(first + length, device=self.scores.device)
        ahead = keys - keys[first:, None]
        distance, near = ahead.abs(), self.each_way // 2
        widened = (distance.clamp(min=1) / near).log() / math.log(self.max_distance / near) * (self.each_way - near)
        bucket = torch.where(distance < near, distance, (near + widened.long()).clamp(max=self.each_way - 1))
        bucket = bucket + self.each_way * (ahead > 0) * self.both_ways
        return nn.functional.embedding(bucket, self.scores).permute(2, 0, 1)[None]
