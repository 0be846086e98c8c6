"""A second attention in the decoder, over a picture's grid (Caglayan et al. 2016; Libovický and Helcl 2017)."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from deixis.core.tensors import Seq, Trace
from deixis.fusion.base import Attending, FusionConfig, MemoryFusion, zeroed
from deixis.layers.attention import KeysAndValues, Reader


class DecoderAttentionConfig(FusionConfig):
    kind: Literal["decoder_attention"] = "decoder_attention"
    site: Literal["decoder_attention"] = "decoder_attention"
    merge: Literal["concat", "sum", "hierarchical"] = "concat"
    shared: bool = False  # attend with the text attention's own weights

    def build_for(self, decoder: Attending, stream_width: int, site_width: int) -> "DecoderAttention":
        return DecoderAttention(self, decoder, stream_width, site_width)


class Merger(nn.Module):
    """Joins what was read of the text and of the picture. It starts by passing the text's on."""

    def __init__(self, kind: str, width: int) -> None:
        super().__init__()
        self.kind, self.change = kind, zeroed(nn.Linear(width if kind == "sum" else 2 * width, width, bias=False))
        if kind == "hierarchical":
            self.query, self.score = nn.Linear(width, width), nn.Linear(width, 1, bias=False)
            self.text_key, self.picture_key = (nn.Linear(width, width, bias=False) for _ in range(2))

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
        super().__init__(config, stream_width, decoder.memory_width)
        own: list[Any] = [] if config.shared else [decoder.new_reader() for _ in decoder.readers]
        self.own: Sequence[Reader] = nn.ModuleList(own)  # type: ignore[assignment]
        self.mergers = nn.ModuleList(Merger(config.merge, width) for _ in decoder.readers)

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
