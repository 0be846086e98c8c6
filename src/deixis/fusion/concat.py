"""Concatenation: v is joined to each vector, and the pair is projected back."""

from typing import Literal

import torch
from torch import Tensor, nn

from deixis.core.tensors import Trace
from deixis.fusion.base import FusionConfig, Site, VectorFusion, zeroed


class ConcatConfig(FusionConfig):
    kind: Literal["concat"] = "concat"
    site: Site = "source_embedding"

    def build(self, stream_width: int, site_width: int) -> "Concat":
        return Concat(self, stream_width, site_width)


class Concat(VectorFusion):
    def __init__(self, config: ConcatConfig, stream_width: int, site_width: int) -> None:
        super().__init__(config, stream_width, site_width)
        self.back = zeroed(nn.Linear(2 * site_width, site_width))  # its difference from the identity on x

    def combine(self, x: Tensor, v: Tensor, trace: Trace | None) -> Tensor:
        return x + self.back(torch.cat([x, v.expand_as(x)], -1))
