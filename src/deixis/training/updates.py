"""One update: forward and backward passes in the working precision, and a step on float32 weights."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor

from deixis.core.tensors import Batch, Trace
from deixis.layers.loss import cross_entropy, sampled_cross_entropy
from deixis.models.model import Model
from deixis.training.optimiser import Optimiser, OptimiserConfig


class Updater:
    """In bfloat16, a whole copy of the model does the arithmetic. Autocast's casts would eat the gain."""

    def __init__(
        self, model: Model, config: OptimiserConfig, dtype: torch.dtype, smoothing: float, counts: Tensor
    ) -> None:
        """`counts` [V] says how often each token occurs in the training targets."""
        self.model, self.smoothing, self.device = model, smoothing, model.output_bias.device
        self.worker = model if dtype == torch.float32 else copy.deepcopy(model).to(dtype)
        pairs = zip(model.parameters(), self.worker.parameters(), strict=True)
        self.copies = [(weight, working) for weight, working in pairs if weight.requires_grad and working is not weight]
        # The embeddings' sparse gradients are added into dense ones, which are allocated once.
        tables = [table for table in model.parameters(recurse=False) if table.requires_grad]
        self.table_gradients = [(table, torch.zeros_like(table)) for table in tables]
        self.optimiser = Optimiser(model, config)
        self.importance = (counts.to(self.device) + 0.05).sqrt()

    def update(self, batches: Sequence[Batch], rate: float, sampled: int = 0) -> tuple[float, int]:
        """Learn from batches on the CPU. Gives the summed negative log-likelihood and the target tokens."""
        self.worker.train()
        with torch.no_grad():
            for weight, working in self.copies:
                working.copy_(weight)
        for table, gradient in self.table_gradients:
            table.grad = gradient.zero_()
        tokens = sum(int(batch.target.mask.sum()) for batch in batches if batch.target)
        total = torch.zeros((), device=self.device)
        for batch in batches:
            loss, nll = self._loss(batch, sampled)
            if loss.requires_grad:  # not so when all that can learn is idle for this batch
                (loss / tokens).backward()
            total += nll
            for weight, working in self.copies:
                if working.grad is not None:
                    gradient = working.grad.float()
                    weight.grad = gradient if weight.grad is None else weight.grad.add_(gradient)
                    working.grad = None
        self.optimiser.step(rate)
        return float(total), tokens

    def _loss(self, batch: Batch, sampled: int) -> tuple[Tensor, Tensor]:
        trace = Trace(keeps_maps=False)
        if batch.target is None:  # captions, which only the fusions' own losses learn from
            self.worker.encode(batch.to(self.device), trace)
            return sum(trace.losses.values(), nothing := torch.zeros((), device=self.device)), nothing
        real = batch.target.mask.flatten().nonzero()[:, 0].to(self.device)
        gold = batch.target.values[batch.target.mask].to(self.device)
        hidden = self.worker(batch.to(self.device), trace).flatten(0, 1).index_select(0, real)
        arguments = hidden, self.worker.output_weight, self.worker.output_bias, gold, self.smoothing
        loss, nll = (
            sampled_cross_entropy(*arguments, self.importance, sampled) if sampled else cross_entropy(*arguments)
        )
        return sum(trace.losses.values(), loss), nll
