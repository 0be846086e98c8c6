"""The tensor types that models, fusions and search pass to each other.

Shapes: B sentences, K hypotheses a sentence, L/S/T positions, V vocabulary entries.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    """A plain copy to a GPU would wait for all the work that is queued there."""
    if tensor.is_cpu and device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@dataclass(frozen=True, slots=True)
class Seq:
    """Padded sequences. Real positions come first; masked values never affect an output."""

    values: Tensor  # [B, L, ...]
    mask: Tensor  # [B, L], true where real

    @staticmethod
    def pad(rows: Sequence[np.ndarray]) -> Seq:
        lengths = np.array([len(row) for row in rows])
        mask = np.arange(max(lengths.max(), 1)) < lengths[:, None]
        values = np.zeros(mask.shape + rows[0].shape[1:], np.result_type(*{row.dtype for row in rows}))
        for padded, row in zip(values, rows, strict=True):
            padded[: len(row)] = row
        return Seq(torch.from_numpy(values), torch.from_numpy(mask))

    @staticmethod
    def full(values: Tensor) -> Seq:
        return Seq(values, values.new_ones(values.shape[:2], dtype=torch.bool))

    @property
    def lengths(self) -> Tensor:
        return self.mask.sum(1)

    def with_values(self, values: Tensor) -> Seq:
        return Seq(values, self.mask)

    def zeroed(self) -> Tensor:
        """The values with zeros in all padding, whatever it held."""
        return torch.where(self.mask.view(*self.mask.shape, *[1] * (self.values.dim() - 2)), self.values, 0)

    def mean(self) -> Tensor:
        """[B, L, D] -> [B, D]; zero for an empty row."""
        return self.zeroed().sum(1) / self.lengths.clamp(min=1)[:, None]

    def last(self) -> Tensor:
        """[B, L, D] -> [B, D], at each row's true end."""
        return self.values[torch.arange(len(self.mask), device=self.mask.device), self.lengths - 1]

    def to(self, device: torch.device) -> Seq:
        return Seq(moved(self.values, device), moved(self.mask, device))


@dataclass(frozen=True, slots=True)
class Cued:
    """A source with cue words among its own."""

    ids: Seq  # [B, longer]
    places: Tensor  # [B, S]: where its own tokens stand

    def to(self, device: torch.device) -> Cued:
        return Cued(self.ids.to(device), self.places.to(device))


@dataclass(frozen=True, slots=True)
class Sentences:
    """What a model makes of the J sentences of some documents, each read alone: N tokens, end to end."""

    keys: Tensor  # [N, D]
    values: Tensor  # [N, D]
    lengths: Tensor  # [J]; 0 for a sentence that is blank or was left out
    owners: Tensor  # [J]: the number of each one's document


@dataclass(frozen=True, slots=True)
class Documents:
    """The documents of a batch. They are held once, however many of their sentences it has."""

    own: Tensor  # [B]: which of the J sentences each row is; -1 for none
    memory: dict[str, Tensor] = field(default_factory=dict)  # a fusion's projections of `Sentences`


@dataclass(frozen=True, slots=True)
class Batch:
    source: Seq  # ids [B, S], ending in the end token. For speech, only its mask counts
    target: Seq | None = None  # ids [B, T], ending in the end token
    context: dict[str, Seq] = field(default_factory=dict)  # stream -> [B, L, width]
    cued: tuple[Cued, ...] = ()  # none, or two: what to steer towards, and away from
    documents: tuple[Documents, ...] = ()  # none, or one for each model of an ensemble
    transcript: Seq | None = None  # ids [B, U], for the CTC loss alone

    def to(self, device: torch.device) -> Batch:
        return Batch(
            self.source.to(device),
            self.target.to(device) if self.target else None,
            {stream: seq.to(device) for stream, seq in self.context.items()},
            tuple(one.to(device) for one in self.cued),
            tuple(Documents(one.own.to(device), one.memory) for one in self.documents),
            self.transcript.to(device) if self.transcript else None,
        )

    def for_member(self, number: int) -> Batch:
        return replace(self, documents=self.documents[number : number + 1])

    def without_context(self) -> Batch:
        kept = {
            name: seq if name == "audio" else Seq(seq.values[:, :1], torch.zeros_like(seq.mask[:, :1]))
            for name, seq in self.context.items()
        }
        return replace(self, context=kept, documents=())


@dataclass(frozen=True, slots=True)
class State:
    """All that decoding remembers. Modules hold parameters, never request data."""

    fixed: dict[str, Tensor]  # [B, ...]: never tiled or reordered
    carry: dict[str, Tensor]  # [B * K, ...]: a sentence's hypotheses are adjacent
    shared: dict[str, Tensor] = field(default_factory=dict)  # of the whole batch

    def follow(self, parents: Tensor) -> State:
        """Give each new hypothesis the carry of the row that it continues."""
        return replace(self, carry={name: rows.index_select(0, parents) for name, rows in self.carry.items()})

    def keep(self, sentences: Tensor) -> State:
        """Drop the fixed rows of finished sentences."""
        return replace(self, fixed={name: rows.index_select(0, sentences) for name, rows in self.fixed.items()})


@dataclass(slots=True)
class Trace:
    """Collects named losses, which the trainer adds, and named attention maps."""

    losses: dict[str, Tensor] = field(default_factory=dict)  # scalars, summed over the batch
    maps: dict[str, Tensor] = field(default_factory=dict)  # [B, queries, keys]
    keeps_maps: bool = True  # training has no use for them

    def extend(self, name: str, rows: Tensor) -> None:
        """Add queries to a map, as a recurrent decoder does at each step."""
        self.maps[name] = torch.cat([self.maps[name], rows.detach()], 1) if name in self.maps else rows.detach()


# `Stepper.step` with a size and the allowed tokens [V]. It gives log-probabilities and ids [B, K, C], among which are
# the likeliest of those, and the state.
Shortlist = Callable[[Tensor, State, int, Tensor], tuple[Tensor, Tensor, State]]


class Stepper(Protocol):
    """All that search knows of a model. One that also has a `shortlist` is searched faster."""

    def start(self, batch: Batch) -> State:
        """Encode the batch. The state holds one hypothesis a sentence."""

    def read(self, tokens: Tensor, state: State) -> State:
        """Go through known tokens [B, T] from the start, and predict nothing."""

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        """Read the last tokens [B, K] and give float32 log-probabilities [B, K, V] of the next. A state serves once."""
