"""A Transformer decoder's step through the compiled kernels. It computes what `TransformerDecoder.step` does.

Keys and values stay where they were first written, in one pool a layer. A hypothesis carries only the
numbers of its slots, so following a beam copies no cache.
"""

import ctypes
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from deixis.core.tensors import State
from deixis.fusion.base import Merge
from deixis.layers.kernels.library import call
from deixis.layers.kernels.linear import CompiledLinear, Norm
from deixis.layers.positions import turns
from deixis.models.transformer_layers import DecoderLayer, FeedForward, Sublayer

_FIRST_ROOM = 96  # slots a sentence, beyond those that it is given


class _Block:
    """A sublayer's two products, with its norm and its residual sum folded into them."""

    def __init__(self, sublayer: Sublayer, first: nn.Module) -> None:
        last: nn.Module = sublayer.output
        assert isinstance(first, CompiledLinear) and isinstance(last, CompiledLinear)
        self.sublayer, self.first, self.last = sublayer, first, last
        self.norm = None if sublayer.config.norm_after else Norm(sublayer.norm)

    def begin(self, x: Tensor, relu: bool = False) -> Tensor:
        return self.first.fused(x, self.norm, relu)

    def end(self, x: Tensor, inner: Tensor) -> Tensor:
        x = self.last.fused(inner, residual=x)
        return x if self.norm else self.sublayer.norm(x)

    def feed_forward(self, x: Tensor) -> Tensor:
        assert isinstance(self.sublayer, FeedForward)
        is_plain = self.sublayer.config.activation == "relu" and not self.sublayer.config.gated
        inner = self.begin(x, is_plain)
        return self.end(x, inner if is_plain else self.sublayer.activate(inner))


class CompiledSteps:
    def __init__(self, kernels: ctypes.CDLL, layers: Sequence[DecoderLayer], heads: int, head_width: int) -> None:
        self.kernels, self.heads, self.head_width = kernels, heads, head_width
        self.is_rotary = layers[0].self_attention.config.rotary
        self.layers = [
            (
                _Block(layer.self_attention, layer.self_attention.query_key_value),
                _Block(layer.source_attention, layer.source_attention.query),
                [
                    _Block(one, one.expand)
                    for one in (layer.feed_forward, layer.adapter)
                    if isinstance(one, FeedForward)
                ],
            )
            for layer in layers
        ]

    def __call__(self, x: Tensor, bias: Tensor | None, state: State, merge: Merge) -> tuple[Tensor, State]:
        """The first layer's input [B, K, D] -> the last one's output."""
        sentences, beam, _ = x.shape
        places, pools = self._with_room(state, sentences * beam)
        x, mask, bias = x.contiguous(), state.fixed["mask"].contiguous(), bias if bias is None else bias.contiguous()
        turn = turns(places.shape[1], self.head_width)[-1] if self.is_rotary else None
        heads, kernels = (self.heads, self.head_width), self.kernels
        read = x.new_empty(sentences, beam, self.heads * self.head_width)
        work = 16 * read.numel()  # for each position read; a multiplication here costs many of a product's
        for index, (own, source, feed_forwards) in enumerate(self.layers):
            past = own.begin(x), pools[f"pool.{index}"], places, turn, bias
            call(kernels.attend_to_past, *past, read, *places.shape, *heads, work=work * places.shape[1])
            x = own.end(x, read)
            memory = source.begin(x), state.fixed[f"keys.{index}"], state.fixed[f"values.{index}"], mask
            call(
                kernels.attend_to_source, *memory, read, *x.shape[:2], mask.shape[1], *heads, work=work * mask.shape[1]
            )
            if merge.is_idle:
                x = source.end(x, read)
            else:
                x = source.sublayer.add_projected(x, merge(index, source.sublayer.read(x), source.last(read)))
            merge.attended = x
            for block in feed_forwards:
                x = block.feed_forward(x)
        carry = {"places": places, "length": x.new_empty(*places.shape, 0)}
        return x, State(state.fixed, carry, state.shared | pools)

    def _with_room(self, state: State, rows: int) -> tuple[Tensor, dict[str, Tensor]]:
        """Each row's slots [rows, t + 1], the last of them new, and the pools [slots, 2, H, d]."""
        length, layers = state.carry["length"].shape[1], range(len(self.layers))
        if "places" in state.carry:
            places, pools = state.carry["places"], [state.shared[f"pool.{index}"] for index in layers]
        else:  # the first step. Given tokens have been taken in by the usual layers
            places = torch.arange(rows * length).view(rows, length)
            caches = (
                [state.carry[f"{part}.{index}"][:, :, :length] for part in ("keys", "values")] for index in layers
            )
            pools = [torch.stack(both).permute(1, 3, 0, 2, 4).flatten(0, 1) for both in caches]
        used = int(places[:, -1].max()) + 1 if length else 0
        if used + rows > len(pools[0]):
            size = used + max(used, rows) if "places" in state.carry else used + rows * _FIRST_ROOM
            for index, pool in enumerate(pools):
                pools[index] = pool.new_empty(size, *pool.shape[1:])
                pools[index][:used] = pool[:used]
        places = torch.cat([places, torch.arange(used, used + rows)[:, None]], 1)
        return places, {f"pool.{index}": pool for index, pool in enumerate(pools)}
