"""Joint decoding (Watanabe et al. 2017): CTC's score of each prefix keeps the decoder in step with the sound."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from deixis.core.tensors import Batch, State, Stepper

_NEVER = -1e5  # a finite log of zero, so that differences stay numbers


class WithCtc:
    """For a model whose state has "ctc". Its blank is the start token, so a lead of those counts as nothing.

    A hypothesis carries the log-probability that the first t positions spell it, ending in a token or in a blank.
    """

    def __init__(self, model: Stepper, weight: float, blank: int, end: int) -> None:
        self.model, self.weight, self.blank, self.end = model, weight, blank, end

    def start(self, batch: Batch) -> State:
        state = self.model.start(batch)
        heard = state.fixed["ctc"].double().masked_fill(~state.fixed["ctc.mask"][:, :, None], _NEVER)  # [B, S, V]
        heard[:, :, self.blank] *= state.fixed["ctc.mask"]  # padding is a sure blank
        in_blank = F.pad(heard[:, :, self.blank].cumsum(1), (1, 0))
        last = torch.full((len(heard),), self.blank, device=heard.device)
        carry = {"ctc.token": torch.full_like(in_blank, _NEVER), "ctc.blank": in_blank, "ctc.last": last}
        return replace(state, fixed=state.fixed | {"ctc": heard, "ctc.chances": heard.exp()}, carry=state.carry | carry)

    def read(self, tokens: Tensor, state: State) -> State:
        own = {name: rows for name, rows in state.carry.items() if name not in _CARRIED}
        after = self.model.read(tokens, replace(state, carry=own))
        for token in tokens.split(1, 1):
            state = replace(state, carry=self._extended(token, state))
        return replace(after, carry=after.carry | {name: state.carry[name] for name in _CARRIED})

    def step(self, tokens: Tensor, state: State) -> tuple[Tensor, State]:
        log_probs, after = self.model.step(tokens, state)
        carry, chances = self._extended(tokens, state), state.fixed["ctc.chances"]
        in_token, in_blank = (carry[name].unflatten(0, tokens.shape) for name in ("ctc.token", "ctc.blank"))
        either = torch.logaddexp(in_token, in_blank)
        scale = either.amax(2, keepdim=True)
        longer = (either[:, :, :-1] - scale).exp() @ chances  # [B, K, V]
        again = ((in_blank[:, :, :-1] - scale).exp() * _of_tokens(chances, tokens)).sum(2, keepdim=True)
        longer = longer.scatter(2, tokens[:, :, None], again)  # a repeat needs a blank between
        longer[:, :, self.blank], longer[:, :, self.end] = 0, (either[:, :, -1] - scale[:, :, 0]).exp()
        heard = longer.clamp(min=1e-300).log().log_softmax(2).float()
        return log_probs.lerp(heard, self.weight), replace(after, carry=after.carry | carry)

    def _extended(self, tokens: Tensor, state: State) -> dict[str, Tensor]:
        """Both recurrences are linear, so each is one cumulative sum, and no loop over time."""
        in_token, in_blank, last = (state.carry[name].unflatten(0, tokens.shape) for name in _CARRIED)
        before = torch.where((tokens == last)[:, :, None], in_blank, torch.logaddexp(in_token, in_blank))

        def held(entering: Tensor, staying: Tensor) -> Tensor:
            totals = staying.cumsum(2)
            return F.pad(totals + (entering[:, :, :-1] - (totals - staying)).logcumsumexp(2), (1, 0), value=_NEVER)

        heard = state.fixed["ctc"]
        new_token = held(before, _of_tokens(heard, tokens))
        new_blank = held(new_token, heard[:, None, :, self.blank])
        is_lead = (tokens == self.blank)[:, :, None]
        found = torch.where(is_lead, in_token, new_token), torch.where(is_lead, in_blank, new_blank), tokens
        return {name: rows.flatten(0, 1) for name, rows in zip(_CARRIED, found, strict=True)}


_CARRIED = ("ctc.token", "ctc.blank", "ctc.last")


def _of_tokens(values: Tensor, tokens: Tensor) -> Tensor:
    """[B, S, V] and [B, K] -> [B, K, S]."""
    return values.take_along_dim(tokens[:, None], 2).mT
