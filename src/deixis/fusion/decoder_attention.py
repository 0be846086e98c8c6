"""A second attention in the decoder, over a picture's grid (Caglayan et al. 2016; Libovický and Helcl 2017)."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import torch
from pydantic import model_validator
from torch import Tensor, nn

from deixis.core.config import Count
from deixis.core.tensors import Seq, Trace
from deixis.fusion.base import Attending, FusionConfig, MemoryFusion, zeroed
from deixis.layers.attention import AdditiveReader, KeysAndValues, Reader


class DecoderAttentionConfig(FusionConfig):
    kind: Literal["decoder_attention"] = "decoder_attention"
    site: Literal["decoder_attention"] = "decoder_attention"
    merge: Literal["concat", "sum", "hierarchical"] = "concat"
    shared: bool = False  # attend with the text attention's own weights
    width: Count | None = None  # if given, the stream is read in this width, by additive attention. Narrow is fast

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.shared and self.width:
            raise ValueError("shared weights have the text attention's width. Leave out `width`.")
        return self

    def build_for(self, decoder: Attending, stream_width: int, site_width: int) -> "DecoderAttention":
        return DecoderAttention(self, decoder, stream_width, site_width)


class Merger(nn.Module):
    """Joins what was read of the text and of the picture. It starts by passing the text's on."""

    def __init__(self, kind: str, width: int, seen_width: int) -> None:
        super().__init__()
        self.kind, self.change = kind, zeroed(nn.Linear(seen_width + width * (kind != "sum"), width, bias=False))
        if kind == "hierarchical":
            self.query, self.score = nn.Linear(width, width), nn.Linear(width, 1, bias=False)
            self.text_key, self.picture_key = (nn.Linear(one, width, bias=False) for one in (width, seen_width))

    def forward(self, queries: Tensor, text: Tensor, seen: Tensor) -> tuple[Tensor, Tensor | None]:
        """[B, Q, D] each -> the merged context, and any share [B, Q, 1] that the picture's was given."""
        change = self.change(seen if self.kind == "sum" else torch.cat([text, seen], -1))
        if self.kind != "hierarchical":
            return text + change, None
        # Attention over two contexts, the text's and `text + change`. A softmax of two is a sigmoid.
        query = self.query(queries)
        share = self.score((query + self.picture_key(seen)).tanh() - (query + self.text_key(text)).tanh()).sigmoid()
        return text + share * change, share


class DecoderAttention(MemoryFusion):
    """A recurrent decoder attends to the source once a step, a Transformer once a layer. This joins each."""

    def __init__(self, config: DecoderAttentionConfig, decoder: Attending, stream_width: int, width: int) -> None:
        super().__init__(config, stream_width, config.width or decoder.memory_width)
        own: list[Any] = [
            AdditiveReader(width, config.width, config.width) if config.width else decoder.new_reader()
            for _ in (() if config.shared else decoder.readers)
        ]
        self.own: Sequence[Reader] = nn.ModuleList(own)  # type: ignore[assignment]
        self.mergers = nn.ModuleList(Merger(config.merge, width, config.width or width) for _ in decoder.readers)

    def remember(self, prepared: Seq, readers: Sequence[Reader]) -> list[KeysAndValues]:
        return [reader.remember(prepared.values) for reader in self.own or readers]

    def merge(
        self,
        layer: int,
        reader: Reader,
        queries: Tensor,
        text: Tensor,
        memory: KeysAndValues,
        mask: Tensor,
        trace: Trace | None,
    ) -> Tensor:
        keeps_maps = bool(trace and trace.keeps_maps) and layer == len(self.mergers) - 1
        seen, weights = (self.own[layer] if self.own else reader).consult(queries, memory, mask, keeps_maps)
        merged, share = self.mergers[layer](queries, text, seen)
        if trace and keeps_maps and weights is not None:
            trace.extend(f"{self.name}.attention", weights)
            if share is not None:
                trace.extend(f"{self.name}.gate", share)
        return torch.where(mask.any(1)[:, None, None], merged, text)
