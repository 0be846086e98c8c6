"""What a fusion is: a stream that enters the model at a site, through an operator."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, Literal, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.core.config import Config, Rate
from deixis.core.tensors import Batch, Seq, Trace
from deixis.layers.attention import Reader
from deixis.layers.dropout import Dropout

Stream = Literal["image", "regions", "video", "document"]
Site = Literal[
    "source_embedding",
    "encoder_init",
    "annotations",
    "decoder_init",
    "target_embedding",
    "decoder_attention",
    "decoder_output",
]
_CACHED_NUMBERS = 1 << 18  # of a stream, taken at once so that they stay in a CPU's cache
# Applies every fusion at a site. A backbone calls it and knows nothing else of context.
Fuse = Callable[[Site, Seq], Seq]


class Merge:
    """The same for a decoder's attention. One serves one pass through the decoder."""

    def __init__(self, apply: Callable[[int, Tensor, Tensor], Tensor], is_idle: bool = False) -> None:
        self.apply, self.is_idle = apply, is_idle  # an idle one changes nothing, and need not be called
        self.attended: Tensor | None = None  # a Transformer leaves its top layer's state after source attention

    def __call__(self, reader: int, queries: Tensor, context: Tensor) -> Tensor:
        """From its number among `readers`, its queries and what it read: what to go on with."""
        return self.apply(reader, queries, context)


class Attending(Protocol):
    """What a fusion may ask of a decoder."""

    memory_width: int

    @property
    def readers(self) -> Sequence[Reader]: ...

    def new_reader(self) -> Reader: ...


class FusionConfig(Config):
    kind: str
    stream: Stream = "image"
    site: Site
    dropout: Rate = 0.0
    # Start by changing nothing, where the paper's form does not. By default, when it joins a trained model.
    ease_in: bool | None = None

    is_read_when_translating: ClassVar[bool] = True

    def build(self, stream_width: int, site_width: int) -> "Fusion":
        raise NotImplementedError

    def build_for(self, decoder: Attending, stream_width: int, site_width: int) -> "Fusion":
        return self.build(stream_width, site_width)


class Fusion(nn.Module, ABC):
    def __init__(self, config: FusionConfig) -> None:
        super().__init__()
        self.stream, self.site = config.stream, config.site
        self.name = f"{self.stream}.{self.site}"  # of its maps in a trace. The model adds its number

    @abstractmethod
    def prepare(self, batch: Batch) -> Seq:
        """Whatever depends on the context alone. It runs once a batch."""

    def forward(self, x: Seq, prepared: Seq, trace: Trace | None = None) -> Seq:
        """Change x [B, L, site width]. A row with no context comes back unchanged.

        On the target side, positions must be independent: in search, L counts hypotheses.
        """
        return x

    def around_encoder(self, encode: Callable[[Seq], Seq], prepared: Seq, embedded: Seq) -> Seq:
        """For a fusion that changes the source's length."""
        return encode(embedded)


def zeroed(layer: nn.Linear) -> nn.Linear:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def standardised(features: Tensor) -> Tensor:
    """Encoders differ in width and scale. At a fixed length of 8, one learning rate suits them all."""
    width = features.shape[-1]
    return F.layer_norm(features, (width,), features.new_full((width,), 8 * width**-0.5))


def pooled(stream: Seq) -> Seq:
    """[B, L, width] -> [B, 1, width], standardised, in float32."""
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
        return vector.with_values(self.projection(self.dropout(vector.values.to(self.projection.weight.dtype))).tanh())

    def forward(self, x: Seq, prepared: Seq, trace: Trace | None = None) -> Seq:
        combined = self.combine(x.values, prepared.values, trace)
        return x.with_values(torch.where(prepared.mask[:, :, None], combined, x.values))

    @abstractmethod
    def combine(self, x: Tensor, v: Tensor, trace: Trace | None) -> Tensor:
        """x [B, L, D] and v [B, 1, D] -> [B, L, D]."""


class MemoryFusion(Fusion):
    """A fusion that attends over the stream's positions, each projected to one width."""

    def __init__(self, config: FusionConfig, stream_width: int, memory_width: int) -> None:
        super().__init__(config)
        self.projection, self.dropout = nn.Linear(stream_width, memory_width), Dropout(config.dropout)

    def prepare(self, batch: Batch) -> Seq:
        stream = batch.context[self.stream]
        values = (
            stream.values if stream.mask.is_cpu and stream.mask.all() else stream.zeroed()
        )  # a grid is large, so a copy counts
        dtype = next(self.projection.parameters(), torch.empty(0)).dtype  # a packed layer has none, and takes float32
        fitting = max(_CACHED_NUMBERS // values[0].numel(), 1) if values.is_cpu and not self.training else len(values)
        memory = torch.cat([self.projection(standardised(part.to(dtype))) for part in values.split(fitting)])
        return stream.with_values(self.dropout(F.layer_norm(memory, memory.shape[-1:])))
