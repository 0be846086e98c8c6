"""What the model asks of an encoder and of a decoder."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor, nn

from deixis.core.tensors import Seq, State, Trace
from deixis.fusion.base import Fuse, Merge, Site
from deixis.layers.attention import Reader


class Encoder(nn.Module, ABC):
    sites: dict[Site, int]  # the width of each site that it has; "annotations" is its output

    @abstractmethod
    def forward(self, embedded: Seq, fuse: Fuse) -> Seq:
        """[B, S, E] -> annotations [B, S, D]."""


class Decoder(nn.Module, ABC):
    sites: dict[Site, int]
    memory_width: int  # of the annotations

    @property
    def readers(self) -> Sequence[Reader]:
        """Its attentions to the source. It calls `merge` with what each has read."""
        return ()

    def new_reader(self) -> Reader:
        """One more of that kind, with its own weights."""
        raise NotImplementedError

    def use_kernels(self, kernels: ctypes.CDLL) -> None:
        """Its linear layers are compiled ones by now. It may have a faster step to go with them."""

    @abstractmethod
    def start(self, annotations: Seq, fuse: Fuse) -> State:
        """The state before the first token. The annotations' padding is zero."""

    @abstractmethod
    def forward(self, embedded: Tensor, state: State, merge: Merge, trace: Trace | None) -> Tensor:
        """A whole given target from the start state: [B, T, E] -> [B, T, E]."""

    @abstractmethod
    def step(self, embedded: Tensor, state: State, merge: Merge) -> tuple[Tensor, State]:
        """One token for each hypothesis: [B, K, E] -> [B, K, E]."""

    def take_in(self, embedded: Tensor, state: State, merge: Merge) -> State:
        """The state after a first T tokens [B, T, E]."""
        for token in embedded.split(1, 1):
            _, state = self.step(token, state, merge)
        return state
