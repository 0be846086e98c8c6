"""Three recurrent decoders. They differ only in how one step reads the source."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deixis.core.config import Config, Count, Rate
from deixis.core.tensors import Seq, State, Trace
from deixis.fusion.base import Fuse, Merge
from deixis.layers.attention import Additive, AdditiveAttention, AdditiveReader, Reader
from deixis.layers.dropout import Dropout
from deixis.layers.kernels.recurrent import gru_gates, kernels_take
from deixis.models.backbone import Decoder

Carry = dict[str, Tensor]  # "hidden", and "cell" for an LSTM: [B * K, H]


class RecurrentDecoderConfig(Config):
    kind: Literal["cho", "bahdanau", "conditional"]
    cell: Literal["gru", "lstm"] = "gru"
    hidden: Count = 256
    dropout: Rate = 0.3  # on the target embeddings
    output_dropout: Rate = 0.3

    def build_decoder(self, width: int, annotation_width: int) -> Decoder:
        decoder = {"cho": ChoDecoder, "bahdanau": BahdanauDecoder, "conditional": ConditionalDecoder}[self.kind]
        return decoder(self, width, annotation_width)  # type: ignore[abstract]


class Cell(nn.Module):
    """A GRU or LSTM cell on inputs [B, K, _]."""

    def __init__(self, config: RecurrentDecoderConfig, width: int) -> None:
        super().__init__()
        self.cell = (nn.GRUCell if config.cell == "gru" else nn.LSTMCell)(width, config.hidden)

    def forward(self, x: Tensor, carry: Carry) -> Carry:
        x, state, cell = x.flatten(0, 1), carry["hidden"], self.cell
        if "cell" in carry:
            return dict(zip(("hidden", "cell"), cell(x, (state, carry["cell"])), strict=True))
        if not kernels_take(state):
            return {"hidden": cell(x, state)}
        of_input, of_state = F.linear(x, cell.weight_ih, cell.bias_ih), F.linear(state, cell.weight_hh, cell.bias_hh)
        return {"hidden": gru_gates(of_input, of_state, state)}


class RecurrentDecoder(Decoder):
    def __init__(self, config: RecurrentDecoderConfig, width: int) -> None:
        super().__init__()
        self.sites = {"decoder_init": config.hidden}
        self.is_lstm = config.cell == "lstm"
        self.first_state = nn.Linear(config.hidden, config.hidden)
        self.readout = nn.Linear(2 * config.hidden + width, width)
        self.dropout, self.output_dropout = Dropout(config.dropout), Dropout(config.output_dropout)

    @abstractmethod
    def read(self, annotations: Seq) -> tuple[dict[str, Tensor], Tensor]:
        """What every step needs of the source, and the vector [B, H] that sets the first state."""

    @abstractmethod
    def advance(self, embedded: Tensor, state: State, merge: Merge) -> tuple[Carry, Tensor, Tensor | None]:
        """[B, K, E] -> the next carry, the context [B, K, H] and any attention weights [B, K, S]."""

    def start(self, annotations: Seq, fuse: Fuse) -> State:
        fixed, summary = self.read(annotations)
        hidden = fuse("decoder_init", Seq.full(self.first_state(summary).tanh()[:, None])).values[:, 0]
        return State(fixed, {"hidden": hidden} | ({"cell": torch.zeros_like(hidden)} if self.is_lstm else {}))

    def forward(self, embedded: Tensor, state: State, merge: Merge, trace: Trace | None) -> Tensor:
        embedded = self.dropout(embedded)
        hiddens, contexts, maps = [], [], []
        for token in embedded.split(1, dim=1):
            carry, context, weights = self.advance(token, state, merge)
            state = State(state.fixed, carry)
            hiddens.append(carry["hidden"])
            contexts.append(context)
            if weights is not None:
                maps.append(weights.detach())
        if trace and trace.keeps_maps and maps:
            trace.maps["source"] = torch.cat(maps, 1)
        return self.output(torch.stack(hiddens, 1), embedded, torch.cat(contexts, 1))

    def step(self, embedded: Tensor, state: State, merge: Merge) -> tuple[Tensor, State]:
        carry, context, _ = self.advance(embedded, state, merge)
        hidden = carry["hidden"].unflatten(0, embedded.shape[:2])
        return self.output(hidden, embedded, context), State(state.fixed, carry)

    def output(self, hidden: Tensor, embedded: Tensor, context: Tensor) -> Tensor:
        return self.output_dropout(self.readout(torch.cat([hidden, embedded, context], -1)).tanh())


class ChoDecoder(RecurrentDecoder):
    """One summary of the source sets the first state and feeds every step (Cho et al. 2014)."""

    def __init__(self, config: RecurrentDecoderConfig, width: int, annotation_width: int) -> None:
        super().__init__(config, width)
        self.summarise = nn.Linear(annotation_width, config.hidden)
        self.cell = Cell(config, width + config.hidden)

    def read(self, annotations: Seq) -> tuple[dict[str, Tensor], Tensor]:
        summary = self.summarise(annotations.last()).tanh()
        return {"summary": summary}, summary

    def advance(self, embedded: Tensor, state: State, merge: Merge) -> tuple[Carry, Tensor, None]:
        summary = state.fixed["summary"][:, None].expand(-1, embedded.shape[1], -1)
        return self.cell(torch.cat([embedded, summary], -1), state.carry), summary, None


class AttentionDecoder(RecurrentDecoder, Additive):
    def __init__(self, config: RecurrentDecoderConfig, width: int, annotation_width: int) -> None:
        super().__init__(config, width)
        self.sites["decoder_attention"], self.memory_width = config.hidden, annotation_width
        self.attention = AdditiveAttention(config.hidden, annotation_width, config.hidden)
        self.value = nn.Linear(annotation_width, config.hidden, bias=False)

    @property
    def readers(self) -> Sequence[Reader]:
        return [self]

    def new_reader(self) -> Reader:
        return AdditiveReader(self.sites["decoder_attention"], self.memory_width)

    def read(self, annotations: Seq) -> tuple[dict[str, Tensor], Tensor]:
        keys, values = self.remember(annotations.values)
        return {"keys": keys, "values": values, "mask": annotations.mask}, annotations.with_values(values).mean()

    def attend(self, carry: Carry, fixed: dict[str, Tensor], merge: Merge) -> tuple[Tensor, Tensor]:
        queries = carry["hidden"].unflatten(0, (len(fixed["mask"]), -1))
        context, weights = self.consult(queries, (fixed["keys"], fixed["values"]), fixed["mask"], True)
        return merge(0, queries, context), weights


class BahdanauDecoder(AttentionDecoder):
    """The previous state attends; one cell reads the word and the context (Bahdanau et al. 2015)."""

    def __init__(self, config: RecurrentDecoderConfig, width: int, annotation_width: int) -> None:
        super().__init__(config, width, annotation_width)
        self.cell = Cell(config, width + config.hidden)

    def advance(self, embedded: Tensor, state: State, merge: Merge) -> tuple[Carry, Tensor, Tensor]:
        context, weights = self.attend(state.carry, state.fixed, merge)
        return self.cell(torch.cat([embedded, context], -1), state.carry), context, weights


class ConditionalDecoder(AttentionDecoder):
    """One cell reads the word, its state attends, and a second cell reads the context."""

    def __init__(self, config: RecurrentDecoderConfig, width: int, annotation_width: int) -> None:
        super().__init__(config, width, annotation_width)
        self.word_cell, self.context_cell = Cell(config, width), Cell(config, config.hidden)

    def advance(self, embedded: Tensor, state: State, merge: Merge) -> tuple[Carry, Tensor, Tensor]:
        carry = self.word_cell(embedded, state.carry)
        context, weights = self.attend(carry, state.fixed, merge)
        return self.context_cell(context, carry), context, weights
