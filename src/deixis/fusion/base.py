"""What a fusion is: a stream that enters the model at a site, through an operator."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.core.config import Config, Rate
from deixis.core.tensors import Batch, Seq, Trace
from deixis.layers.dropout import Dropout

Site = Literal["source_embedding", "encoder_init", "annotations", "decoder_init", "target_embedding", "decoder_output"]
# Applies every fusion at a site. A backbone calls it and knows nothing else of context.
Fuse = Callable[[Site, Seq], Seq]


class FusionConfig(Config):
    kind: str
    stream: Literal["image"] = "image"
    site: Site
    dropout: Rate = 0.0

    def build(self, stream_width: int, site_width: int) -> "Fusion":
        raise NotImplementedError


class Fusion(nn.Module, ABC):
    def __init__(self, config: FusionConfig) -> None:
        super().__init__()
        self.stream, self.site = config.stream, config.site

    @abstractmethod
    def prepare(self, batch: Batch) -> Seq:
        """Whatever depends on the context alone. It runs once a batch."""

    @abstractmethod
    def forward(self, x: Seq, prepared: Seq, trace: Trace | None = None) -> Seq:
        """Change x [B, L, site width]. A row with no context comes back unchanged.

        On the target side, positions must be independent: in search, L counts hypotheses.
        """


class VectorFusion(Fusion):
    """A fusion of one vector v a sentence: the pooled stream, projected through tanh to the site's width."""

    def __init__(self, config: FusionConfig, stream_width: int, site_width: int) -> None:
        super().__init__(config)
        self.dropout = Dropout(config.dropout)
        self.projection = nn.Linear(stream_width, site_width)

    def prepare(self, batch: Batch) -> Seq:
        stream = batch.context[self.stream]
        pooled = stream.with_values(stream.values.float()).mean()
        # Encoders differ in width and scale. At a fixed length of 8, one learning rate suits them all.
        pooled = F.layer_norm(pooled, pooled.shape[1:]) * 8 * pooled.shape[1] ** -0.5
        v = self.projection(self.dropout(pooled.to(self.projection.weight.dtype))).tanh()
        return Seq(v[:, None], stream.mask.any(1, keepdim=True))

    def forward(self, x: Seq, prepared: Seq, trace: Trace | None = None) -> Seq:
        combined = self.combine(x.values, prepared.values, trace)
        return x.with_values(torch.where(prepared.mask[:, :, None], combined, x.values))

    @abstractmethod
    def combine(self, x: Tensor, v: Tensor, trace: Trace | None) -> Tensor:
        """x [B, L, D] and v [B, 1, D] -> [B, L, D]."""
