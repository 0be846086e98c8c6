"""The output layer's loss. It is half of a small model's arithmetic, so it is computed by hand."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

_LOGITS_AT_ONCE = 1 << 20


class _SmoothedCrossEntropy(torch.autograd.Function):
    """Finds loss and gradients together, a few rows at a time, and never holds all the logits."""

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, gold: Tensor, spread: Tensor, smoothing: float
    ) -> tuple[Tensor, Tensor]:
        # The wanted distribution is (1 - smoothing) on the gold entry plus smoothing * spread [V].
        # The second part is the same for every row, so it enters in closed form.
        mean_weight, hidden_sum = spread @ weight.float(), hidden.sum(0, dtype=torch.float32)
        hidden_grad = torch.empty_like(hidden)
        weight_grad = torch.outer(-smoothing * spread, hidden_sum)
        bias_grad = -smoothing * len(hidden) * spread
        gold_logits, gold_probabilities = [], []
        step = max(_LOGITS_AT_ONCE // len(weight) // 64 * 64, 256) if hidden.is_cpu else 4096
        working_bias, pull = bias.to(hidden.dtype), (-smoothing * mean_weight).to(hidden.dtype)
        for rows, ids, grad in zip(hidden.split(step), gold.split(step), hidden_grad.split(step), strict=True):
            real = len(rows)
            if real % 64 and hidden.is_cpu:  # few shapes, so few compiled kernels; zero rows add no gradient
                rows = F.pad(rows, (0, 0, 0, -real % 64))
            logits = (rows @ weight.T).add_(working_bias)
            right = torch.arange(real, device=ids.device), ids  # gather and scatter would copy all to float32
            gold_logits.append(logits[right])
            error = logits.softmax(1)  # sums in float32, whatever the type
            gold_probabilities.append(error[right].float())
            error[right] = (gold_probabilities[-1] - (1 - smoothing)).to(error.dtype)
            bias_grad += error[:real].sum(0)
            torch.add((error @ weight)[:real], pull, out=grad)
            if ctx.needs_input_grad[1]:
                weight_grad += error.T @ rows
        ctx.save_for_backward(hidden_grad, weight_grad, bias_grad)
        nll = -torch.cat(gold_probabilities).clamp(min=1e-37).log().sum()
        gold_over_mean = torch.cat(gold_logits).float().sum() - hidden_sum @ mean_weight - len(hidden) * (spread @ bias)
        ctx.mark_non_differentiable(nll)
        return nll + smoothing * gold_over_mean, nll

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        return *(grad * scale for grad in ctx.saved_tensors), None, None, None


def cross_entropy(
    hidden: Tensor, weight: Tensor, bias: Tensor, gold: Tensor, smoothing: float
) -> tuple[Tensor, Tensor]:
    """The summed label-smoothed loss and negative log-likelihood of ids [N], from states [N, D]."""
    spread = torch.full_like(bias, 1 / len(bias), dtype=torch.float32)
    return _SmoothedCrossEntropy.apply(hidden, weight, bias.float(), gold, spread, smoothing)


def sampled_cross_entropy(
    hidden: Tensor, weight: Tensor, bias: Tensor, gold: Tensor, smoothing: float, importance: Tensor, size: int
) -> tuple[Tensor, Tensor]:
    """The same, estimated on `size` vocabulary entries: the gold ones and a sample of the rest.

    Priority sampling (Duffield et al. 2007) draws entries by `importance` [V]. Each counts as
    1 / its chance of being drawn, which makes the estimate of the softmax's denominator unbiased.
    """
    importance = importance.index_fill(0, gold, torch.inf)
    size = max(size, 2 * int(importance.isinf().sum()))
    if size >= len(weight):
        return cross_entropy(hidden, weight, bias, gold, smoothing)
    priorities, drawn = (importance / (1 - torch.rand_like(importance))).topk(size + 1)
    drawn = drawn[:-1].sort().values
    stands_for = (priorities[-1] / importance[drawn]).clamp(min=1)
    return _SmoothedCrossEntropy.apply(
        hidden,
        F.embedding(drawn, weight, sparse=weight.is_cpu),
        bias.index_select(0, drawn).float() + stands_for.log(),
        torch.searchsorted(drawn, gold),
        stands_for / stands_for.sum(),
        smoothing,
    )
