"""Gated fusion: `h + sigmoid(W[h; v]) * v` (Wu et al. 2021)."""

from typing import Literal

import torch
from torch import Tensor, nn

from deixis.core.tensors import Trace
from deixis.fusion.base import FusionConfig, Site, VectorFusion, zeroed


class GatedConfig(FusionConfig):
    kind: Literal["gated"] = "gated"
    site: Site = "annotations"

    def build(self, stream_width: int, site_width: int) -> "Gated":
        return Gated(self, stream_width, site_width)


class Gated(VectorFusion):
    def __init__(self, config: GatedConfig, stream_width: int, site_width: int) -> None:
        super().__init__(config, stream_width, site_width)
        self.gate = nn.Linear(2 * site_width, site_width)
        # v starts at zero, so a trained text model is unchanged. The gate starts half open, so v can learn.
        zeroed(self.projection)

    def combine(self, x: Tensor, v: Tensor, trace: Trace | None) -> Tensor:
        gate = self.gate(torch.cat([x, v.expand_as(x)], -1)).sigmoid()
        if trace and trace.keeps_maps:
            trace.maps[f"{self.name}.gate"] = gate.detach().mean(-1, keepdim=True)
        return x + gate * v
