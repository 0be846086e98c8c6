"""Several models as one Stepper: the mean of their probabilities."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from deixis.core.tensors import Batch, State, Stepper


def mean_probability(log_probs: Sequence[Tensor]) -> Tensor:
    if len(log_probs) == 1:
        return log_probs[0]
    return torch.stack(list(log_probs)).logsumexp(0) - math.log(len(log_probs))


class Ensemble:
    """Its members share their vocabularies, and may differ in everything else."""

    def __init__(self, members: Sequence[Stepper]) -> None:
        self.members = members

    def start(self, batch: Batch) -> State:
        return joined([member.start(batch.for_member(index)) for index, member in enumerate(self.members)])

    def read(self, tokens: Tensor, state: State) -> State:
        return read_each(self.members, tokens, state)

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        log_probs, state = step_each(self.members, tokens, state)
        return mean_probability(log_probs), state


def read_each(members: Sequence[Stepper], tokens: Tensor, state: State) -> State:
    return joined([member.read(tokens, _own(state, index)) for index, member in enumerate(members)])


def step_each(members: Sequence[Stepper], tokens: Tensor, state: State) -> tuple[list[Tensor], State]:
    """`state` holds all of theirs, `joined`."""
    steps = [member.step(tokens, _own(state, index)) for index, member in enumerate(members)]
    return [log_probs for log_probs, _ in steps], joined([state for _, state in steps])


def joined(states: Sequence[State]) -> State:
    return State(
        {f"{index}/{name}": rows for index, state in enumerate(states) for name, rows in state.fixed.items()},
        {f"{index}/{name}": rows for index, state in enumerate(states) for name, rows in state.carry.items()},
        {f"{index}/{name}": rows for index, state in enumerate(states) for name, rows in state.shared.items()},
    )


def _own(state: State, index: int) -> State:
    return State(_part(state.fixed, index), _part(state.carry, index), _part(state.shared, index))


def _part(tensors: dict[str, Tensor], index: int) -> dict[str, Tensor]:
    prefix = f"{index}/"
    return {name.removeprefix(prefix): rows for name, rows in tensors.items() if name.startswith(prefix)}
