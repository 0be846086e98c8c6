"""What a fusion is: a stream of context that enters the model at a site, through an operator.

`FusionConfig` says what a fusion needs, and builds it. `Fusion` is the whole contract with the model, which calls
the same hooks on every fusion and never asks which operator it is. Most operators start from `VectorFusion` or
`MemoryFusion`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Literal, Protocol, Self

import torch
from pydantic import model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.core.config import Config, Rate
from deixis.core.errors import DeixisError, suggest
from deixis.core.example import AUDIO, DOCUMENT
from deixis.core.tensors import Batch, Sentences, Seq, Trace
from deixis.layers.attention import KeysAndValues, Reader
from deixis.layers.dropout import Dropout
from deixis.layers.packed import Packer, pack_layers
from deixis.streams import STREAMS

Site = Literal[
    "source_embedding",
    "encoder_init",
    "annotations",
    "decoder_init",
    "target_embedding",
    "decoder_attention",
    "decoder_output",
]
# Applies every fusion at a site. A backbone calls it and knows nothing else of context.
Fuse = Callable[[Site, Seq], Seq]

_CACHED_NUMBERS = 1 << 18  # of a stream, taken at once so that they stay in a CPU's cache


class Merge:
    """Applies every fusion at a decoder's source attention. One serves one pass through the decoder."""

    def __init__(self, apply: Callable[[int, Tensor, Tensor, Tensor], Tensor], is_idle: bool = False) -> None:
        self.apply = apply
        self.is_idle = is_idle  # then it changes nothing, and need not be called
        self.attended: Tensor | None = None  # a Transformer leaves here its top layer's state after source attention

    def __call__(self, layer: int, queries: Tensor, context: Tensor, previous: Tensor | None = None) -> Tensor:
        """The context to go on with, from the queries and the context [B, Q, D] of the decoder's `readers[layer]`.

        `previous` [B, Q, D] is the decoder's state before this step, where that is not the queries.
        """
        return self.apply(layer, queries, context, queries if previous is None else previous)


class AttendingDecoder(Protocol):
    """What a fusion may ask of a decoder."""

    memory_width: int

    @property
    def readers(self) -> Sequence[Reader]: ...

    def new_reader(self) -> Reader: ...


class FusionConfig(Config):
    kind: str
    stream: str = "image"
    site: Site
    dropout: Rate = 0.0
    # Start by changing nothing, where the paper's form does not. By default, when it joins a trained model.
    ease_in: bool | None = None

    is_read_when_translating: ClassVar[bool] = True  # or else its stream only adds a loss in training
    merges_attention: ClassVar[bool] = False  # it has `Fusion.merge`, which the site "decoder_attention" needs
    reads_documents: ClassVar[bool] = False  # it has `Fusion.consult`, which the stream "document" needs
    needs_source_attention: ClassVar[bool] = False  # it leaves a last annotation that does not sum up the source

    @model_validator(mode="after")
    def _known_stream(self) -> Self:
        names = {*STREAMS, DOCUMENT} - {AUDIO}  # sound is a source, and enters by no fusion
        if self.stream not in names:
            raise ValueError(f"unknown stream '{self.stream}'. {suggest(self.stream, names)}")
        return self

    @property
    def shifts_source(self) -> bool:
        """Whether the source's tokens come out of the encoder at other positions than they went in."""
        return False

    @property
    def needs_source_positions(self) -> bool:
        """Whether it would go wrong beside a fusion that `shifts_source`."""
        return False

    def build(self, stream_width: int, site_width: int) -> "Fusion":
        raise NotImplementedError

    def build_for(self, decoder: AttendingDecoder, stream_width: int, site_width: int) -> "Fusion":
        """What the model calls. A fusion that depends on the decoder has this in place of `build`."""
        return self.build(stream_width, site_width)


class Fusion(nn.Module, ABC):
    """`prepare` runs once a batch, and the other hooks are given its result. By default each changes nothing.

    Every hook leaves a row with no context exactly as it is. On the target side, positions must be independent: in
    search, they are the hypotheses of one step.
    """

    def __init__(self, config: FusionConfig) -> None:
        super().__init__()
        self.stream = config.stream
        self.site = config.site
        self.name = f"{self.stream}.{self.site}"  # of its maps in a trace. The model adds its index

    @abstractmethod
    def prepare(self, batch: Batch) -> Seq:
        """Whatever depends on the context alone."""

    def forward(self, x: Seq, prepared: Seq, trace: Trace | None = None) -> Seq:
        """Change the states x [B, L, D] at its site."""
        return x

    def around_encoder(self, encode: Callable[[Seq], Seq], prepared: Seq, embedded: Seq) -> Seq:
        """Run the encoder on the embedded source. A fusion that changes the source's length does so here."""
        return encode(embedded)

    def pack(self, make: Packer) -> None:
        """Swap linear layers for the faster ones that `make` gives, where that pays."""

    # At the site "decoder_attention".

    def attention_memory(self, prepared: Seq, readers: Sequence[Reader]) -> list[KeysAndValues]:
        """Keys and values of the stream for each of the decoder's source attentions."""
        return []

    def merge(
        self,
        layer: int,
        reader: Reader,
        queries: Tensor,
        context: Tensor,
        previous: Tensor,
        memory: KeysAndValues,
        mask: Tensor,
        trace: Trace | None,
    ) -> Tensor:
        """Change the `context` [B, Q, D] that one of those attentions, `reader`, has read from the source.

        `previous` is as for `Merge`. `memory` is that layer's `attention_memory`, and `mask` [B, L] the prepared one.
        """
        return context

    # For the stream "document".

    def remember(self, sentences: Sentences) -> dict[str, Tensor]:
        """Whatever depends on the documents alone. All batches of their sentences share it, as `Documents.memory`."""
        return {}

    def consult(self, x: Seq, queries: Tensor, prepared: Seq, memory: Mapping[str, Tensor], trace: Trace | None) -> Seq:
        """Change x [B, L, D] by what `queries` [B, L, D] find in that memory. It runs last at its site."""
        return x


def zeroed(layer: nn.Linear) -> nn.Linear:
    """The same layer, with its weights and bias set to zero."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def standardised(features: Tensor) -> Tensor:
    """Encoders differ in width and scale. At a fixed length of 8, one learning rate suits them all."""
    width = features.shape[-1]
    return F.layer_norm(features, (width,), features.new_full((width,), 8 * width**-0.5))


def pooled(stream: Seq) -> Seq:
    """The mean over positions, standardised, in float32: [B, L, width] -> [B, 1, width]."""
    mean = stream.with_values(stream.values.float()).mean()
    return Seq(standardised(mean)[:, None], stream.mask.any(1, keepdim=True))


class VectorFusion(Fusion):
    """A fusion of one vector v a sentence: the pooled stream, projected through tanh to the site's width."""

    def __init__(self, config: FusionConfig, stream_width: int, site_width: int) -> None:
        super().__init__(config)
        self.dropout = Dropout(config.dropout)
        self.projection = nn.Linear(stream_width, site_width)

    def prepare(self, batch: Batch) -> Seq:
        vector = pooled(batch.context[self.stream])
        features = self.dropout(vector.values.to(self.projection.weight.dtype))
        return vector.with_values(self.projection(features).tanh())

    def forward(self, x: Seq, prepared: Seq, trace: Trace | None = None) -> Seq:
        combined = self.combine(x.values, prepared.values, trace)
        if not isinstance(combined, Tensor) or combined.shape[-1:] != x.values.shape[-1:]:
            given = tuple(combined.shape) if isinstance(combined, Tensor) else type(combined).__name__
            raise DeixisError(
                f"{type(self).__name__}.combine gave {given}. It must return a tensor like x: {tuple(x.values.shape)}."
            )
        return x.with_values(torch.where(prepared.mask[:, :, None], combined, x.values))

    @abstractmethod
    def combine(self, x: Tensor, v: Tensor, trace: Trace | None) -> Tensor:
        """x [B, L, D] and v [B, 1, D] -> [B, L, D]."""


class MemoryFusion(Fusion):
    """A fusion that attends over the stream's positions, each projected to one width."""

    def __init__(self, config: FusionConfig, stream_width: int, memory_width: int) -> None:
        super().__init__(config)
        self.projection = nn.Linear(stream_width, memory_width)
        self.dropout = Dropout(config.dropout)

    def prepare(self, batch: Batch) -> Seq:
        """[B, L, stream width] -> [B, L, memory width]"""
        stream = batch.context[self.stream]
        has_no_padding = stream.mask.is_cpu and stream.mask.all()
        features = stream.values if has_no_padding else stream.zeroed()  # a grid is large, so a copy counts

        rows_at_once = len(features)
        if features.is_cpu and not self.training:
            rows_at_once = max(_CACHED_NUMBERS // features[0].numel(), 1)
        dtype = next(self.projection.parameters(), torch.empty(0)).dtype  # a packed layer has none, and takes float32
        memory = torch.cat([self.projection(standardised(rows.to(dtype))) for rows in features.split(rows_at_once)])
        return stream.with_values(self.dropout(F.layer_norm(memory, memory.shape[-1:])))

    def pack(self, make: Packer) -> None:
        pack_layers(self, make=make)  # it has many positions to project
