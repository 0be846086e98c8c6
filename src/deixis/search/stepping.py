"""Beam search over a `Stepper`: any PyTorch model, ensemble or guided model.

The log-probabilities stay on the model's device. Only each step's few candidates come back to the search.

Shapes: B sentences still being searched, K hypotheses a sentence, V tokens in the vocabulary, t tokens so far.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from deixis.core.tensors import Batch, Shortlist, State, Stepper
from deixis.search.beam import FREE, Candidates, Hypothesis, Request, Symbols, beam_search, best_of_listed
from deixis.search.candidates import likeliest, sampled_candidates
from deixis.search.config import SearchConfig
from deixis.search.constraints import Rules


def search(
    model: Stepper, batch: Batch, requests: Sequence[Request], symbols: Symbols, config: SearchConfig
) -> list[list[Hypothesis]]:
    """Each sentence's distinct hypotheses, best first."""
    device = batch.source.mask.device
    state = model.start(batch)

    # As many tokens as are known for every sentence need no beam, and are read in one pass.
    common_length = min(len(request.context) for request in requests)
    known = np.array([[symbols.start, *symbols.prefix, *request.context[:common_length]] for request in requests])
    if known.shape[1] > 1:
        state = model.read(torch.tensor(known[:, :-1], device=device), state)

    requests = [replace(request, context=request.context[common_length:]) for request in requests]
    return beam_search(_Stepping(model, state, device, symbols, config), known[:, -1], requests, symbols, config)


class _Stepping:
    """Steps the model and picks the candidates: from its shortlist where no rule needs every token, else from all."""

    def __init__(
        self, model: Stepper, state: State, device: torch.device, symbols: Symbols, config: SearchConfig
    ) -> None:
        self.model = model
        self.state = state
        self.device = device
        self.symbols = symbols
        self.config = config
        self.rules = Rules(symbols.banned, config.no_repeat_ngram)
        needs_all_tokens = config.sample or self.rules
        self.shortlist: Shortlist | None = None if needs_all_tokens else getattr(model, "shortlist", None)
        self.allowed: Tensor | None = None  # [V], for the shortlist. The first step shows what V is
        self.generators: dict[int, np.random.Generator] = {}  # for sampling, by the request's identity

    def propose(self, requests: Sequence[Request], tokens: np.ndarray, totals: np.ndarray) -> Candidates:
        beam = self.config.beam
        position = tokens.shape[2] - 1
        last = torch.tensor(tokens[:, :, -1], device=self.device)
        if self.shortlist and self.allowed is not None and all(request.is_free_at(position) for request in requests):
            log_probs, listed, self.state = self.shortlist(last, self.state, beam + 1, self.allowed)
            return best_of_listed(log_probs.numpy(), listed.numpy(), totals, beam)

        log_probs, self.state = self.model.step(last, self.state)
        log_probs = log_probs.contiguous()
        self._constrain(log_probs, tokens[:, :, 1:], requests)
        if self.shortlist and self.allowed is None:
            never = torch.tensor(self.symbols.never, dtype=torch.long)
            self.allowed = torch.ones(log_probs.shape[2], dtype=torch.bool).index_fill(0, never, False)
        if self.config.sample:
            uniform = torch.tensor(self._draw_uniform(requests, position)).to(log_probs)
            sampled = sampled_candidates(log_probs, torch.tensor(totals, device=self.device), uniform, self.config)
            return Candidates(*(part.numpy(force=True) for part in sampled))
        log_probs, listed = likeliest(log_probs, beam + 1)
        return best_of_listed(log_probs.numpy(force=True), listed.numpy(force=True), totals, beam)

    def follow(self, sentences: np.ndarray | None, parents: np.ndarray) -> None:
        if sentences is not None:
            self.state = self.state.keep(torch.tensor(sentences, device=self.device))
        self.state = self.state.follow(torch.tensor(parents, device=self.device))

    def _draw_uniform(self, requests: Sequence[Request], position: int) -> np.ndarray:
        """[B, beam]. A sentence draws nothing within its target context, of which the batch decides what is left."""
        draws = np.zeros((len(requests), self.config.beam))
        for row, request in enumerate(requests):
            if id(request) not in self.generators:
                self.generators[id(request)] = np.random.default_rng([self.config.seed, request.seed])
            if position >= len(request.context):
                draws[row] = self.generators[id(request)].random(self.config.beam)
        return draws

    def _constrain(self, log_probs: Tensor, written: np.ndarray, requests: Sequence[Request]) -> None:
        """Apply every rule to `log_probs` [B, K, V] in place, given the tokens that are `written` [B, K, t]."""
        symbols = self.symbols
        position = written.shape[2]
        forced_tokens = [request.forced_token(position, symbols.end) for request in requests]
        forced = torch.tensor(forced_tokens, device=self.device)
        forced_log_probs = log_probs.gather(2, forced.clamp(min=0)[:, None, None].expand(-1, log_probs.shape[1], 1))

        log_probs[:, :, list(symbols.never)] = -torch.inf
        if position == 0 or any(request.context for request in requests):
            context_lengths = torch.tensor([len(request.context) for request in requests], device=self.device)
            log_probs[context_lengths == position, :, symbols.end] = -torch.inf  # nothing is no translation
            forced_log_probs[context_lengths > position] = 0  # target context is not scored
        if self.rules:
            outputs = []
            for own, request in zip(written, requests, strict=True):
                outputs += own[:, len(request.context) :].tolist()
            self._apply_rules(log_probs, outputs)
        if any(token != FREE for token in forced_tokens):  # a prefix and the length limit outrank every other rule
            _force(log_probs, forced, forced_log_probs)

    def _apply_rules(self, log_probs: Tensor, outputs: list[list[int]]) -> None:
        """Judging a token is slow, so a beam search judges only its candidates, until none of them is forbidden."""
        rows = log_probs.view(len(outputs), -1)  # [B * K, V]
        if self.config.sample:
            for row, output in enumerate(outputs):
                rows[row, self.rules.forbidden(output)] = -torch.inf
            return
        pending = list(range(len(outputs)))
        while pending:
            values, listed = likeliest(rows[None, pending], self.config.beam + 1)
            listed = listed.masked_fill(values == -torch.inf, FREE)
            changed = []
            for row, tokens in zip(pending, listed[0].tolist(), strict=True):
                candidates = [token for token in tokens if token != FREE]
                forbidden = self.rules.forbidden(outputs[row], candidates)
                rows[row, forbidden] = -torch.inf
                if set(forbidden) & set(candidates):
                    changed.append(row)
            pending = changed


def _force(log_probs: Tensor, tokens: Tensor, token_log_probs: Tensor) -> None:
    """Leave only `tokens` [B] in `log_probs` [B, K, V], with the values `token_log_probs` [B, K, 1].

    A sentence whose token is FREE is left as it is.
    """
    is_forced = tokens != FREE
    values = token_log_probs[is_forced]
    indices = tokens[is_forced, None, None].expand_as(values)
    log_probs[is_forced] = torch.full_like(log_probs[is_forced], -torch.inf).scatter(2, indices, values)
