"""A GRU or LSTM encoder, in one direction or both."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.core.config import Config, Count, Rate
from deixis.core.tensors import Seq
from deixis.fusion.base import Fuse
from deixis.layers.dropout import Dropout
from deixis.layers.kernels.recurrent import gru_gates, kernels_take
from deixis.models.backbone import Encoder


class RecurrentEncoderConfig(Config):
    kind: Literal["recurrent"] = "recurrent"
    cell: Literal["gru", "lstm"] = "gru"
    hidden: Count = 256  # in each direction
    layers: Count = 1
    bidirectional: bool = True
    dropout: Rate = 0.3  # on each layer's input
    annotation_dropout: Rate = 0.3

    def build_encoder(self, width: int) -> Encoder:
        return RecurrentEncoder(self, width)


def _read(network: nn.RNNBase, x: Tensor, first: Tensor) -> Tensor:
    if isinstance(network, nn.LSTM):
        return network(x, (first, torch.zeros_like(first)))[0]
    if not kernels_take(first):
        return network(x, first)[0]
    (input_weight, state_weight, input_bias, state_bias), states = network.parameters(), [first[0]]
    for projected in F.linear(x.transpose(0, 1).contiguous(), input_weight, input_bias).unbind():
        states.append(gru_gates(projected, F.linear(states[-1], state_weight, state_bias), states[-1]))
    return torch.stack(states[1:], 1)


class RecurrentLayer(nn.Module):
    def __init__(self, config: RecurrentEncoderConfig, width: int) -> None:
        super().__init__()
        network = nn.GRU if config.cell == "gru" else nn.LSTM
        self.left_to_right = network(width, config.hidden, batch_first=True)
        self.right_to_left = network(width, config.hidden, batch_first=True) if config.bidirectional else None

    def forward(self, x: Seq, first: Tensor) -> Tensor:
        """[B, S, E] and the first state [1, B, H] -> [B, S, directions * H]."""
        states = _read(self.left_to_right, x.values, first)
        if self.right_to_left is None:
            return states
        # Reversing each row within its own length keeps padding last, unread. Packing does too, but slower.
        rows = torch.arange(len(x.mask), device=first.device)[:, None]
        positions = torch.arange(x.mask.shape[1], device=first.device)
        mirror = torch.where(x.mask, x.lengths[:, None] - 1 - positions, positions)
        order = (rows * len(positions) + mirror).flatten()

        def reverse(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, order).view(values.shape)

        return torch.cat([states, reverse(_read(self.right_to_left, reverse(x.values), first))], -1)


class RecurrentEncoder(Encoder):
    def __init__(self, config: RecurrentEncoderConfig, width: int) -> None:
        super().__init__()
        output_width = config.hidden * (2 if config.bidirectional else 1)
        self.sites = {"encoder_init": config.hidden, "annotations": output_width}
        self.layers = nn.ModuleList(
            RecurrentLayer(config, output_width if index else width) for index in range(config.layers)
        )
        self.dropout, self.annotation_dropout = Dropout(config.dropout), Dropout(config.annotation_dropout)

    def forward(self, embedded: Seq, fuse: Fuse) -> Seq:
        x = embedded.values
        first = fuse("encoder_init", Seq.full(x.new_zeros(len(x), 1, self.sites["encoder_init"]))).values
        for layer in self.layers:
            x = layer(embedded.with_values(self.dropout(x)), first.transpose(0, 1).contiguous())
        return embedded.with_values(self.annotation_dropout(x))
