"""One update: forward and backward passes over some batches, and an optimiser step on the float32 weights.

The loss is label-smoothed cross-entropy, over the whole vocabulary or a sample of it, plus the fusions' own losses.
Distillation mixes a prediction into each target, and context weighting stresses the words that context changes.
The contrastive loss takes one more pass, with wrong context. A batch with rivals has the anchored loss instead of
cross-entropy.
Nothing here reads a value back from the device, so a GPU is never waited for.

Shapes: N is the number of real target tokens in a batch, D the model's width, and V the size of the vocabulary.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from deixis.core.ranks import ALONE, Ranks
from deixis.core.tensors import Batch, Documents, Sentences, Trace, moved
from deixis.layers.loss import SoftTargets, cross_entropy, sampled_cross_entropy
from deixis.layers.products import training_pass
from deixis.models.model import Model
from deixis.training.anchoring import anchored_loss
from deixis.training.contrast import Contrast
from deixis.training.gradients import Gradients
from deixis.training.optimiser import Optimiser, OptimiserConfig
from deixis.training.sharing import Sharing

_FREQUENT_TOKENS = 1024  # context weighting and contrast estimate a word's probability against these


class Distillation(NamedTuple):
    """A share of each target is a prediction: the teacher's, or with none the model's own in a second pass."""

    share: float = 0.0
    teacher: Model | None = None


class Updater:
    """In bfloat16, a whole copy of the model, the worker, does the arithmetic. Autocast's casts would eat the gain.

    In int16, every tensor is float32, and only the products are computed in integers.
    """

    def __init__(
        self,
        model: Model,
        config: OptimiserConfig,
        dtype: torch.dtype,
        smoothing: float,
        counts: Tensor,
        context_weight: float = 0.0,
        distillation: Distillation = Distillation(),  # noqa: B008 - immutable
        ranks: Ranks = ALONE,
        freeze_output_bias: bool = False,
        contrast: Contrast | None = None,
        anchor: float = 0.0,
        sharing: Sharing | None = None,
    ) -> None:
        """`counts` [V] says how often each token occurs in the training targets."""
        self.model = model
        self.device = model.output_bias.device
        self.smoothing = smoothing
        self.context_weight = context_weight
        self.contrast = contrast
        self.anchor = anchor
        self.distillation = distillation
        self.ranks = ranks
        self.freeze_output_bias = freeze_output_bias
        self.int16 = dtype == torch.int16
        tensor_type = torch.float32 if self.int16 else dtype
        if distillation.teacher:
            distillation.teacher.to(self.device, tensor_type).eval()
        self.worker = model
        if tensor_type != torch.float32:
            self.worker = copy.deepcopy(model).to(dtype)
        self.gradients = Gradients(model, self.worker)
        self.optimiser = Optimiser(model, config, dtype, ranks, sharing)
        self.proposal = (counts + 0.05).sqrt()  # [V], the weights by which the sampled softmax draws tokens
        self.frequent_tokens = self.proposal.topk(min(_FREQUENT_TOKENS, len(counts))).indices

    def update(
        self,
        batches: Sequence[Batch],
        rate: float,
        sampled: int = 0,
        sentence_states: Callable[[Model], Sentences | None] = lambda _: None,
        reuse_states: bool = False,
    ) -> tuple[Tensor, int]:
        """Learn from batches that are on the CPU. Gives the summed negative log-likelihood and the target tokens.

        `sampled` is the size of the sampled softmax, or 0 for the exact one. `sentence_states` gives the states of
        the batches' documents; with `reuse_states`, they also stand in for the forward pass below the fusion.
        The batches are sharded over the ranks. Each has its own seed, so it makes no difference which rank takes it.
        """
        self.gradients.start()
        with training_pass(self.worker, self.int16):
            sentences = sentence_states(self.worker)
        self.worker.train()

        # The batches share one document memory. They see a detached copy, which collects their gradients.
        fusion = self.worker.document_fusion
        memory = {}
        if fusion and sentences:
            memory = fusion.remember(sentences)
        detached = {name: tensor.detach().requires_grad_(tensor.requires_grad) for name, tensor in memory.items()}
        reused_states = sentences if reuse_states else None

        tokens = sum(int(batch.target.mask.sum()) for batch in batches if batch.target)
        total_nll = torch.zeros((), device=self.device)
        *seeds, next_seed = torch.randint(1 << 62, (len(batches) + 1,)).tolist()
        for index in range(self.ranks.rank, len(batches), self.ranks.count):
            self._seed(seeds[index])
            batch = _with_memory(batches[index], detached)
            with training_pass(self.worker, self.int16):
                loss, nll = self._loss(batch, sampled, reused_states)
            if loss.requires_grad:  # not so when all that can learn is idle for this batch
                (loss / tokens).backward()
            total_nll += nll
            self.gradients.accumulate()
        self._backward_through_memory(memory, detached)
        self._seed(next_seed)

        if self.ranks.count > 1:
            total_nll = self.gradients.all_reduce(self.ranks, total_nll)
        if self.freeze_output_bias and self.model.output_bias.grad is not None:
            self.model.output_bias.grad.zero_()
        self.optimiser.step(rate)
        return total_nll, tokens

    def _seed(self, seed: int) -> None:
        """As `torch.manual_seed`, which also formats a stack trace for each kind of accelerator that is not in use."""
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed_all(seed)

    def _backward_through_memory(self, memory: dict[str, Tensor], detached: dict[str, Tensor]) -> None:
        """Pass the gradients that all batches left on the detached memory back through the real one, once."""
        outputs = []
        gradients = []
        for name, tensor in detached.items():
            if tensor.grad is not None:
                outputs.append(memory[name])
                gradients.append(tensor.grad)
        if outputs:
            torch.autograd.backward(outputs, gradients)
            self.gradients.accumulate()

    def _loss(self, batch: Batch, sampled: int, reused_states: Sentences | None) -> tuple[Tensor, Tensor]:
        """The loss to minimise and the negative log-likelihood, both summed over the batch's tokens."""
        trace = Trace(keeps_maps=False)
        if batch.target is None:  # captions, which only the fusions' own losses learn from
            self.worker.encode(batch.to(self.device), trace)
            zero = torch.zeros((), device=self.device)
            return sum(trace.losses.values(), zero), zero

        positions = moved(batch.target.mask.flatten().nonzero()[:, 0], self.device)  # [N], of the unpadded tokens
        gold = batch.target.values[batch.target.mask]  # [N], on the CPU
        rivals = None if batch.rivals is None else batch.rivals[batch.target.mask]  # [N, R], on the CPU
        wrong_batch = self.contrast.with_wrong_context(batch) if self.contrast else None
        batch = batch.to(self.device)

        def unpadded(states: Tensor) -> Tensor:  # [B, T, D] -> [N, D]
            return states.flatten(0, 1).index_select(0, positions)

        def forward(inputs: Batch, trace: Trace | None = None) -> Tensor:
            if reused_states:
                return unpadded(self.worker.from_sentences(inputs, reused_states, batch.documents[0].current))
            return unpadded(self.worker(inputs, trace))

        def forward_beside(inputs: Batch) -> Tensor:  # with the dropout of the pass that follows, as far as can be
            with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
                return forward(inputs)

        with_wrong_context = forward_beside(wrong_batch.to(self.device)) if wrong_batch else None
        with torch.no_grad():
            without_context = forward_beside(_without_context(batch)) if self.context_weight or self.anchor else None
        hidden = forward(batch, trace)
        if self.contrast and with_wrong_context is not None:
            right, wrong = self._gold_log_probs(gold, hidden, with_wrong_context)
            assert batch.target
            row_count, length = batch.target.mask.shape
            trace.losses["contrast"] = self.contrast.loss(right, wrong, positions // length, row_count)
        if self.context_weight and without_context is not None:
            hidden = self._weight_by_context(hidden, without_context, gold)
        if rivals is not None and without_context is not None:
            loss = anchored_loss(self.worker, hidden, without_context, gold, rivals, self.frequent_tokens, self.anchor)
            return sum(trace.losses.values(), loss), loss.detach()

        weight = self.worker.output_weight
        bias = self.worker.output_bias
        share, teacher = self.distillation
        soft_targets = None
        passes = 1
        if teacher:
            with torch.no_grad():
                teacher_hidden = unpadded(teacher(batch))
            soft_targets = SoftTargets(teacher_hidden, teacher.output_weight, teacher.output_bias, share)
        elif share:  # R-Drop (Liang et al. 2021): each of two passes learns from the other
            passes = 2
            hidden = torch.cat([hidden, forward(batch)])  # [2N, D]
            gold = gold.repeat(2)
            other_pass = hidden.detach().roll(len(positions), 0)
            soft_targets = SoftTargets(other_pass, weight, bias, share)

        if sampled:
            loss, nll = sampled_cross_entropy(
                hidden, weight, bias, gold, self.smoothing, self.proposal, sampled, soft_targets
            )
        else:
            loss, nll = cross_entropy(hidden, weight, bias, gold, self.smoothing, soft_targets)
        return sum(trace.losses.values(), loss / passes), nll / passes

    def _gold_log_probs(self, gold: Tensor, *passes: Tensor) -> list[Tensor]:
        """[N] for each pass's states [N, D], among the gold and the frequent tokens. The output layer is a constant."""
        shortlist, places = torch.cat([gold, self.frequent_tokens]).unique(return_inverse=True)
        shortlist = moved(shortlist, self.device)
        gold_places = moved(places, self.device)[: len(gold), None]  # [N, 1], in the shortlist
        weight = self.worker.output_weight.detach()[shortlist]
        bias = self.worker.output_bias.detach()[shortlist]
        return [F.linear(states, weight, bias).float().log_softmax(1).gather(1, gold_places)[:, 0] for states in passes]

    def _weight_by_context(self, hidden: Tensor, without_context: Tensor, gold: Tensor) -> Tensor:
        """The same states [N, D], but each word's gradient grows with what context does to its probability."""
        with torch.no_grad():
            log_probs, log_probs_without = self._gold_log_probs(gold, hidden, without_context)
            change = (log_probs.exp() - log_probs_without.exp()).abs()[:, None]
            token_weights = 1 + self.context_weight * change
        scale = (token_weights / token_weights.mean()).to(hidden.dtype)
        # The second term is zero, so the values stay as they are, and only the gradient is scaled.
        return hidden.detach() + scale * (hidden - hidden.detach())


def _with_memory(batch: Batch, memory: dict[str, Tensor]) -> Batch:
    return replace(batch, documents=tuple(Documents(documents.current, memory) for documents in batch.documents))


def _without_context(batch: Batch) -> Batch:
    """It still knows which sentences its rows are, but has nothing to attend to."""
    empty = tuple(Documents(documents.current) for documents in batch.documents)
    return replace(batch.without_context(), documents=empty)
