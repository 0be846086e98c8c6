"""The Transformer (Vaswani et al. 2017). Its width is the embeddings' width."""

import ctypes
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Self

import torch
from pydantic import model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.core.config import Count
from deixis.core.tensors import Seq, State, Trace
from deixis.fusion.base import Fuse, Merge
from deixis.layers.attention import MultiHeadReader, Reader
from deixis.layers.dropout import Dropout
from deixis.layers.positions import DistanceBias, add_sinusoids
from deixis.models.backbone import Decoder, Encoder
from deixis.models.compiled_steps import CompiledSteps
from deixis.models.transformer_layers import DecoderLayer, EncoderLayer, LayerConfig

_ROOM = 6  # positions by which the caches grow. Growing at every step would copy them twice as often


class TransformerConfig(LayerConfig):
    kind: Literal["transformer"] = "transformer"
    layers: Count = 4
    positions: Literal["sinusoid", "marian", "fairseq", "t5", "none"] = "sinusoid"
    buckets: Count = 32  # these two for T5's positions
    max_distance: Count = 128

    @model_validator(mode="after")
    def _knows_order(self) -> Self:
        if self.positions == "none" and not self.rotary:
            raise ValueError("with no positions it could not tell the order of words. Set rotary = true.")
        return self

    def build_encoder(self, width: int) -> Encoder:
        return TransformerEncoder(self, width)

    def build_decoder(self, width: int, annotation_width: int) -> Decoder:
        return TransformerDecoder(self, width, annotation_width)


class Positions(nn.Module):
    def __init__(self, config: TransformerConfig, both_ways: bool) -> None:
        super().__init__()
        self.kind, self.dropout = config.positions, Dropout(config.dropout)
        if self.kind == "t5":
            self.distances = DistanceBias(config.heads, config.buckets, config.max_distance, both_ways)

    def forward(self, x: Tensor, first: int = 0) -> tuple[Tensor, Tensor | None]:
        """The first layer's input from x [rows, L, D] at positions from `first`, and any bias of self-attention."""
        if self.kind == "t5":
            return self.dropout(x), self.distances(x.shape[1], first)
        return self.dropout(x if self.kind == "none" else add_sinusoids(x, first, self.kind)), None


class TransformerEncoder(Encoder):
    def __init__(self, config: TransformerConfig, width: int) -> None:
        super().__init__()
        self.sites = {"annotations": width}
        self.positions = Positions(config, both_ways=True)
        self.layers = nn.ModuleList(EncoderLayer(config, width) for _ in range(config.layers))
        self.norm = nn.Identity() if config.norm_after else config.build_norm(width)

    def forward(self, embedded: Seq, fuse: Fuse) -> Seq:
        x, bias = self.positions(embedded.values)
        for layer in self.layers:
            x = layer(x, embedded.mask[:, None, None], bias)
        return embedded.with_values(self.norm(x))


class TransformerDecoder(Decoder):
    def __init__(self, config: TransformerConfig, width: int, annotation_width: int) -> None:
        super().__init__()
        self.sites, self.memory_width = {"decoder_attention": width}, annotation_width
        self.heads, self.head_width = config.heads, config.attention_width(width) // config.heads
        self.positions = Positions(config, both_ways=False)
        self.layers: list[DecoderLayer] = nn.ModuleList(  # type: ignore[assignment]
            DecoderLayer(config, width, annotation_width) for _ in range(config.layers)
        )
        self.norm = nn.Identity() if config.norm_after else config.build_norm(width)
        self.compiled: CompiledSteps | None = None

    def use_kernels(self, kernels: ctypes.CDLL) -> None:
        self.compiled = CompiledSteps(kernels, self.layers, self.heads, self.head_width)

    @property
    def readers(self) -> Sequence[Reader]:
        return [layer.source_attention for layer in self.layers]

    def new_reader(self) -> Reader:
        return MultiHeadReader(
            self.sites["decoder_attention"], self.memory_width, self.heads, self.heads * self.head_width
        )

    def start(self, annotations: Seq, fuse: Fuse) -> State:
        fixed, carry = {"mask": annotations.mask}, {}
        nothing_yet = annotations.values.new_empty(len(annotations.mask), self.heads, 0, self.head_width)
        for index, layer in enumerate(self.layers):
            fixed[f"keys.{index}"], fixed[f"values.{index}"] = layer.source_attention.remember(annotations.values)
            carry[f"keys.{index}"] = carry[f"values.{index}"] = nothing_yet
        return State(fixed, carry | {"length": nothing_yet[:, :0, :, 0]})  # only its shape counts: [rows, t, 0]

    def forward(self, embedded: Tensor, state: State, merge: Merge, trace: Trace | None) -> Tensor:
        x, bias = self.positions(embedded)
        earlier = x.new_ones(x.shape[1], x.shape[1], dtype=torch.bool).tril()
        for index, layer in enumerate(self.layers):
            x = layer.self_attention(x, earlier, bias)
            x = layer.finish(x, state, index, merge, trace)
        return self.norm(x)

    def take_in(self, embedded: Tensor, state: State, merge: Merge) -> State:
        (x, bias), length = self.positions(embedded), embedded.shape[1]
        earlier = x.new_ones(length, length, dtype=torch.bool).tril()
        carry = {name: F.pad(rows, (0, 0, 0, length + -length % _ROOM)) for name, rows in state.carry.items()}
        for index, layer in enumerate(self.layers):
            x = layer.self_attention(x, earlier, bias, (carry[f"keys.{index}"], carry[f"values.{index}"]))
            x = layer.finish(x, state, index, merge, None)
        return State(state.fixed, carry | {"length": x.new_empty(len(x), length, 0)})

    def step(self, embedded: Tensor, state: State, merge: Merge) -> tuple[Tensor, State]:
        x, first = embedded.flatten(0, 1)[:, None], state.carry["length"].shape[1]
        x, bias = self.positions(x, first)
        if self.compiled:
            x, state = self.compiled(x.view_as(embedded), bias, state, merge)
            return self.norm(x), state
        carry = state.carry | {"length": x.new_empty(len(x), first + 1, 0)}
        for index, layer in enumerate(self.layers):
            if first % _ROOM == 0:
                carry |= {name: F.pad(carry[name], (0, 0, 0, _ROOM)) for name in (f"keys.{index}", f"values.{index}")}
            past = carry[f"keys.{index}"], carry[f"values.{index}"]
            x = layer.self_attention(x.reshape(-1, 1, x.shape[-1]), None, bias, past, first)
            x = layer.finish(x.view_as(embedded), state, index, merge, None)
        return self.norm(x), replace(state, carry=carry)
