"""The layers of a Transformer. Their options cover our own models, T5, Marian and M2M-100."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from torch import Tensor, nn
from torch.nn import functional as F

from deixis.core.config import Config, Count, Natural, Positive, Rate
from deixis.core.errors import DeixisError
from deixis.core.tensors import State, Trace
from deixis.fusion.base import Merge
from deixis.layers.attention import KeysAndValues, MultiHead, attend, join_heads, split_heads
from deixis.layers.dropout import Dropout
from deixis.layers.kernels.attention import attend_compiled, can_attend
from deixis.layers.positions import rotate

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
}


class LayerConfig(Config):
    heads: Count = 4
    head_width: Count | None = None  # by default the heads share the model's width
    feed_forward: Count = 256
    activation: Literal["relu", "gelu", "gelu_tanh", "silu"] = "relu"
    gated: bool = False  # the activation multiplies a second projection
    bias: bool = False
    norm: Literal["layer", "rms"] = "layer"
    norm_epsilon: Positive = 1e-5
    norm_after: bool = False  # normalise each residual sum, not each sublayer's input
    dropout: Rate = 0.1
    rotary: bool = False  # self-attention also sees distances
    adapter: Natural = 0  # the width of an adapter after each layer

    def build_norm(self, width: int) -> nn.Module:
        return (nn.LayerNorm if self.norm == "layer" else nn.RMSNorm)(width, self.norm_epsilon)

    def attention_width(self, width: int) -> int:
        if self.head_width is None and width % (2 * self.heads):
            raise DeixisError(f"model.width ({width}) must be a multiple of twice the heads ({self.heads}).")
        return self.heads * self.head_width if self.head_width else width


class Sublayer(nn.Module):
    """Reads the residual stream, and adds to it through `output`."""

    def __init__(self, config: LayerConfig, width: int, inner_width: int) -> None:
        super().__init__()
        self.config, self.norm, self.dropout = config, config.build_norm(width), Dropout(config.dropout)
        self.output = nn.Linear(inner_width, width, config.bias)

    def read(self, x: Tensor) -> Tensor:
        return x if self.config.norm_after else self.norm(x)

    def add(self, x: Tensor, inner: Tensor) -> Tensor:
        return self.add_projected(x, self.output(inner))

    def add_projected(self, x: Tensor, change: Tensor) -> Tensor:
        x = self.dropout.added_to(x, change)
        return self.norm(x) if self.config.norm_after else x


class SelfAttention(Sublayer):
    def __init__(self, config: LayerConfig, width: int) -> None:
        super().__init__(config, width, config.attention_width(width))
        self.query_key_value = nn.Linear(width, 3 * config.attention_width(width), config.bias)

    def forward(
        self, x: Tensor, mask: Tensor | None, bias: Tensor | None, past: KeysAndValues | None = None, first: int = 0
    ) -> Tensor:
        """`past` holds `first` positions, and has room for these, which are written into it."""
        projected, config = self.query_key_value(self.read(x)), self.config
        if not past and mask is not None and can_attend(projected, x.shape[1], bias):
            return self.add(x, attend_compiled((projected,), config.heads, mask, bias, config.rotary))
        queries, keys, values = split_heads(projected, 3, config.heads)
        if self.config.rotary:
            queries, keys = rotate(queries, first), rotate(keys, first)
        if past:
            end = first + x.shape[1]
            past[0][:, :, first:end], past[1][:, :, first:end] = keys, values
            keys, values = past[0][:, :, :end], past[1][:, :, :end]
        return self.add(x, join_heads(attend(queries, keys, values, mask, bias), x.dtype))


class SourceAttention(Sublayer, MultiHead):
    def __init__(self, config: LayerConfig, width: int, annotation_width: int) -> None:
        super().__init__(config, width, config.attention_width(width))
        self.heads, self.query = config.heads, nn.Linear(width, config.attention_width(width), config.bias)
        self.key_value = nn.Linear(annotation_width, 2 * config.attention_width(width), config.bias)

    def forward(self, x: Tensor, state: State, layer: int, merge: Merge, trace: Trace | None) -> Tensor:
        queries, source = self.read(x), (state.fixed[f"keys.{layer}"], state.fixed[f"values.{layer}"])
        context, weights = self.consult(queries, source, state.fixed["mask"], bool(trace and trace.keeps_maps))
        if trace and weights is not None:
            trace.maps["source"] = (layer * trace.maps.get("source", 0) + weights) / (layer + 1)  # the layers' mean
        return self.add_projected(x, merge(layer, queries, context))


class FeedForward(Sublayer):
    def __init__(self, config: LayerConfig, width: int) -> None:
        super().__init__(config, width, config.feed_forward)
        self.expand = nn.Linear(width, config.feed_forward * (1 + config.gated), config.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.add(x, self.activate(self.expand(self.read(x))))

    def activate(self, inner: Tensor) -> Tensor:
        activation = _ACTIVATIONS[self.config.activation]
        if self.config.gated:
            gate, inner = inner.chunk(2, -1)
            return activation(gate) * inner
        return activation(inner)


class Adapter(FeedForward):
    """A narrow feed-forward block that starts as the identity (Bapna and Firat 2019)."""

    def __init__(self, config: LayerConfig, width: int) -> None:
        super().__init__(LayerConfig(feed_forward=config.adapter, dropout=config.dropout), width)
        nn.init.zeros_(self.output.weight)


class EncoderLayer(nn.Module):
    def __init__(self, config: LayerConfig, width: int) -> None:
        super().__init__()
        self.self_attention = SelfAttention(config, width)
        self.feed_forward = FeedForward(config, width)
        self.adapter = Adapter(config, width) if config.adapter else nn.Identity()

    def forward(self, x: Tensor, mask: Tensor, bias: Tensor | None) -> Tensor:
        return self.adapter(self.feed_forward(self.self_attention(x, mask, bias)))


class DecoderLayer(EncoderLayer):
    def __init__(self, config: LayerConfig, width: int, annotation_width: int) -> None:
        super().__init__(config, width)
        self.source_attention = SourceAttention(config, width, annotation_width)

    def finish(self, x: Tensor, state: State, index: int, merge: Merge, trace: Trace | None) -> Tensor:
        """Everything after self-attention. Positions are independent here, so they may be hypotheses."""
        merge.attended = x = self.source_attention(x, state, index, merge, trace)
        return self.adapter(self.feed_forward(x))
