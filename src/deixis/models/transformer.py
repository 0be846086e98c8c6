"""The pre-norm Transformer (Vaswani et al. 2017). Its width is the embeddings' width."""

from typing import Literal

import torch
from torch import Tensor, nn

from deixis.core.config import Config, Count, Rate
from deixis.core.errors import DeixisError
from deixis.core.tensors import Seq, State, Trace
from deixis.fusion.base import Fuse
from deixis.layers.attention import attend, attention_weights, join_heads, split_heads
from deixis.layers.dropout import Dropout
from deixis.layers.positions import add_sinusoids, rotate
from deixis.models.backbone import Decoder, Encoder

KeysAndValues = tuple[Tensor, Tensor]  # each [rows, heads, L, d]


class TransformerConfig(Config):
    kind: Literal["transformer"] = "transformer"
    layers: Count = 4
    heads: Count = 4
    feed_forward: Count = 256
    dropout: Rate = 0.1
    rotary: bool = False  # self-attention also sees distances

    def build_encoder(self, width: int) -> Encoder:
        return TransformerEncoder(self, width)

    def build_decoder(self, width: int, annotation_width: int) -> Decoder:
        return TransformerDecoder(self, width, annotation_width)


class SelfAttention(nn.Module):
    def __init__(self, config: TransformerConfig, width: int) -> None:
        super().__init__()
        if width % (2 * config.heads):
            raise DeixisError(f"model.width ({width}) must be a multiple of twice the heads ({config.heads}).")
        self.heads, self.rotary = config.heads, config.rotary
        self.norm = nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width, bias=False)
        self.output = nn.Linear(width, width, bias=False)

    def forward(
        self, x: Tensor, mask: Tensor | None, past: KeysAndValues | None = None
    ) -> tuple[Tensor, KeysAndValues]:
        queries, keys, values = split_heads(self.query_key_value(self.norm(x)), 3, self.heads)
        if self.rotary:
            first = past[0].shape[2] if past else 0
            queries, keys = rotate(queries, first), rotate(keys, first)
        if past:
            keys, values = torch.cat([past[0], keys], 2), torch.cat([past[1], values], 2)
        return self.output(join_heads(attend(queries, keys, values, mask), x.dtype)), (keys, values)


class SourceAttention(nn.Module):
    def __init__(self, config: TransformerConfig, width: int, annotation_width: int) -> None:
        super().__init__()
        self.heads = config.heads
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key_value = nn.Linear(annotation_width, 2 * width, bias=False)
        self.output = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, source: KeysAndValues, mask: Tensor, trace: Trace | None) -> Tensor:
        (queries,) = split_heads(self.query(self.norm(x)), 1, self.heads)
        if trace is not None:
            trace.maps["source"] = attention_weights(queries.detach(), source[0].detach(), mask).mean(1)
        return self.output(join_heads(attend(queries, *source, mask), x.dtype))


class FeedForward(nn.Module):
    def __init__(self, config: TransformerConfig, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, config.feed_forward, bias=False)
        self.output = nn.Linear(config.feed_forward, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.expand(self.norm(x)).relu())


class EncoderLayer(nn.Module):
    def __init__(self, config: TransformerConfig, width: int) -> None:
        super().__init__()
        self.self_attention = SelfAttention(config, width)
        self.feed_forward = FeedForward(config, width)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = x + self.dropout(self.self_attention(x, mask)[0])
        return x + self.dropout(self.feed_forward(x))


class DecoderLayer(EncoderLayer):
    def __init__(self, config: TransformerConfig, width: int, annotation_width: int) -> None:
        super().__init__(config, width)
        self.source_attention = SourceAttention(config, width, annotation_width)

    def finish(self, x: Tensor, attended: Tensor, state: State, index: int, trace: Trace | None) -> Tensor:
        """Everything after self-attention. Positions are independent here, so they may be hypotheses."""
        source = state.fixed[f"keys.{index}"], state.fixed[f"values.{index}"]
        x = x + self.dropout(attended)
        x = x + self.dropout(self.source_attention(x, source, state.fixed["mask"], trace))
        return x + self.dropout(self.feed_forward(x))


class TransformerEncoder(Encoder):
    def __init__(self, config: TransformerConfig, width: int) -> None:
        super().__init__()
        self.sites = {"annotations": width}
        self.dropout = Dropout(config.dropout)
        self.layers = nn.ModuleList(EncoderLayer(config, width) for _ in range(config.layers))
        self.norm = nn.LayerNorm(width)

    def forward(self, embedded: Seq, fuse: Fuse) -> Seq:
        x = self.dropout(add_sinusoids(embedded.values))
        for layer in self.layers:
            x = layer(x, embedded.mask[:, None, None])
        return embedded.with_values(self.norm(x))


class TransformerDecoder(Decoder):
    def __init__(self, config: TransformerConfig, width: int, annotation_width: int) -> None:
        super().__init__()
        self.sites = {}
        self.heads, self.head_width = config.heads, width // config.heads
        self.dropout = Dropout(config.dropout)
        self.layers: list[DecoderLayer] = nn.ModuleList(  # type: ignore[assignment]
            DecoderLayer(config, width, annotation_width) for _ in range(config.layers)
        )
        self.norm = nn.LayerNorm(width)

    def start(self, annotations: Seq, fuse: Fuse) -> State:
        fixed, carry = {"mask": annotations.mask[:, None, None]}, {}
        nothing_yet = annotations.values.new_empty(len(annotations.mask), self.heads, 0, self.head_width)
        for index, layer in enumerate(self.layers):
            projected = layer.source_attention.key_value(annotations.values)
            fixed[f"keys.{index}"], fixed[f"values.{index}"] = split_heads(projected, 2, self.heads)
            carry[f"keys.{index}"] = carry[f"values.{index}"] = nothing_yet
        return State(fixed, carry)

    def forward(self, embedded: Tensor, state: State, trace: Trace | None) -> Tensor:
        x = self.dropout(add_sinusoids(embedded))
        earlier = x.new_ones(x.shape[1], x.shape[1], dtype=torch.bool).tril()
        for index, layer in enumerate(self.layers):
            attended, _ = layer.self_attention(x, earlier)
            x = layer.finish(x, attended, state, index, trace if layer is self.layers[-1] else None)
        return self.norm(x)

    def step(self, embedded: Tensor, state: State) -> tuple[Tensor, State]:
        x = add_sinusoids(embedded[:, :, None], first=state.carry["keys.0"].shape[2])[:, :, 0]
        carry = {}
        for index, layer in enumerate(self.layers):
            past = state.carry[f"keys.{index}"], state.carry[f"values.{index}"]
            attended, past = layer.self_attention(x.flatten(0, 1)[:, None], None, past)
            carry[f"keys.{index}"], carry[f"values.{index}"] = past
            x = layer.finish(x, attended.view_as(x), state, index, None)
        return self.norm(x), State(state.fixed, carry)
