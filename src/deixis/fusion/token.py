"""The picture as one more source token, before the words or after them (Calixto and Liu 2017)."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.core.tensors import Seq, Trace
from deixis.fusion.base import FusionConfig, VectorFusion


class TokenConfig(FusionConfig):
    kind: Literal["prepend", "append"] = "prepend"
    site: Literal["source_embedding"] = "source_embedding"

    def build(self, stream_width: int, site_width: int) -> "Token":
        return Token(self, stream_width, site_width)


class Token(VectorFusion):
    def __init__(self, config: TokenConfig, stream_width: int, site_width: int) -> None:
        super().__init__(config, stream_width, site_width)
        self.is_first = config.kind == "prepend"
        # No token is without effect. To ease one in, the source is read with and without it, and the two are blended.
        self.blend = nn.Parameter(torch.zeros(1)) if config.ease_in else None

    def combine(self, x: Tensor, v: Tensor, trace: Trace | None) -> Tensor:
        return x

    def around_encoder(self, encode: Callable[[Seq], Seq], prepared: Seq, embedded: Seq) -> Seq:
        present, lengths = prepared.mask, embedded.lengths[:, None]  # [B, 1]
        positions = torch.arange(embedded.mask.shape[1] + 1, device=present.device)
        shift = (present & self.is_first).long()
        words = F.pad(embedded.values, (0, 0, 0, 1)).take_along_dim((positions - shift).clamp(min=0)[:, :, None], 1)
        is_token = present & (positions == (0 if self.is_first else lengths))
        longer = encode(Seq(torch.where(is_token[:, :, None], prepared.values, words), positions < lengths + present))
        if self.blend is None:
            return longer
        plain = encode(embedded)
        own = torch.arange(plain.mask.shape[1], device=present.device) + shift
        change = longer.values.take_along_dim(own[:, :, None], 1) - plain.values
        return plain.with_values(plain.values + self.blend * change * present[:, :, None])
