"""Explicit alignment: a word's embedding is fused with the region that it is linked to (Specia et al. 2018)."""

from typing import Literal

import torch
from torch import nn

from deixis.core.tensors import Batch, Seq, Trace
from deixis.fusion.base import FusionConfig, MemoryFusion, zeroed
from deixis.fusion.links import linked, with_links, without_links


class ExplicitConfig(FusionConfig):
    kind: Literal["explicit"] = "explicit"
    stream: Literal["regions"] = "regions"
    site: Literal["source_embedding"] = "source_embedding"
    join: Literal["concat", "projection"] = "concat"
    unlinked: Literal["empty", "word"] = "empty"  # what other words get: one learnt vector, or their own embedding

    def build(self, stream_width: int, site_width: int) -> "Explicit":
        return Explicit(self, stream_width, site_width)


class Explicit(MemoryFusion):
    """A wider input adds a projection of its new half to the first layer's sums, so `concat` is `x + U v`.

    `projection` learns the word's half too: `W [x; v]`, from the identity on x.
    """

    def __init__(self, config: ExplicitConfig, stream_width: int, site_width: int) -> None:
        super().__init__(config, stream_width, site_width)
        self.projects = config.join == "projection"
        self.empty = nn.Parameter(torch.randn(site_width)) if config.unlinked == "empty" else None
        self.change = zeroed(nn.Linear(site_width * (1 + self.projects), site_width, bias=False))

    def prepare(self, batch: Batch) -> Seq:
        return with_links(super().prepare(batch), batch)

    def forward(self, x: Seq, prepared: Seq, trace: Trace | None = None) -> Seq:
        words, links = x.values, linked(x, prepared)
        shares = (links / links.sum(2, keepdim=True).clamp(min=1)).to(words.dtype)  # "two dogs" has two regions
        if trace and trace.keeps_maps:
            trace.maps[f"{self.name}.attention"] = shares
        own = shares @ without_links(prepared, words.dtype).values
        joined = torch.where(links.any(2, keepdim=True), own, words if self.empty is None else self.empty)
        change = self.change(torch.cat([words, joined], 2) if self.projects else joined)
        return x.with_values(torch.where(prepared.mask.any(1)[:, None, None], words + change, words))
