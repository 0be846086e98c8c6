"""The output layer's loss. It is half of a small model's arithmetic, so it is computed by hand."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from deixis.core.tensors import moved

_LOGITS_AT_ONCE = 1 << 20


class Taught(NamedTuple):
    """An output layer and its states [N, D], whose predictions make up a share of each target."""

    hidden: Tensor
    weight: Tensor
    bias: Tensor
    share: float


class _SmoothedCrossEntropy(torch.autograd.Function):
    """Finds loss and gradients together, a few rows at a time, and never holds all the logits."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor,
        gold: Tensor,
        spread: Tensor,
        smoothing: float,
        taught: Taught | None,
    ) -> tuple[Tensor, Tensor]:
        # The wanted distribution is (1 - smoothing) on the gold entry plus smoothing * spread [V].
        # The second part is the same for every row, so it enters in closed form.
        own_share = 1 - taught.share if taught else 1
        smoothing, on_gold, over_taught = own_share * smoothing, own_share * (1 - smoothing), bias.new_zeros(())
        mean_weight, hidden_sum = spread @ weight.float(), hidden.sum(0, dtype=torch.float32)
        hidden_grad = torch.empty_like(hidden)
        weight_grad = torch.outer(-smoothing * spread, hidden_sum)
        bias_grad = -smoothing * len(hidden) * spread
        gold_logits, gold_probabilities = [], []
        step = max(_LOGITS_AT_ONCE // len(weight) // 64 * 64, 256) if hidden.is_cpu else 4096
        working_bias, pull = bias.to(hidden.dtype), (-smoothing * mean_weight).to(hidden.dtype)
        for part in (slice(first, first + step) for first in range(0, len(hidden), step)):
            rows, ids, grad, real = _rounded_up(hidden[part]), gold[part], hidden_grad[part], len(gold[part])
            logits = (rows @ weight.T).add_(working_bias)
            right = torch.arange(real, device=ids.device), ids  # gather and scatter would copy all to float32
            gold_logits.append(logits[right])
            error = logits.softmax(1)  # sums in float32, whatever the type
            gold_probabilities.append(error[right].float())
            error[right] = (gold_probabilities[-1] - on_gold).to(error.dtype)
            if taught:
                wanted = (_rounded_up(taught.hidden[part]) @ taught.weight.T).add_(taught.bias).softmax(1)[:real]
                error[:real].sub_(wanted, alpha=taught.share)
                over_taught += gold_logits[-1].float().sum() - wanted.mul_(logits[:real]).sum(dtype=torch.float32)
            bias_grad += error[:real].sum(0)
            torch.add((error @ weight)[:real], pull, out=grad)
            if ctx.needs_input_grad[1]:
                weight_grad += error.T @ rows
        ctx.save_for_backward(hidden_grad, weight_grad, bias_grad)
        nll = -torch.cat(gold_probabilities).clamp(min=1e-37).log().sum()
        gold_over_mean = torch.cat(gold_logits).float().sum() - hidden_sum @ mean_weight - len(hidden) * (spread @ bias)
        ctx.mark_non_differentiable(nll)
        return nll + smoothing * gold_over_mean + (1 - own_share) * over_taught, nll

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        return *(grad * scale for grad in ctx.saved_tensors), None, None, None, None


def _rounded_up(rows: Tensor) -> Tensor:
    """In bfloat16 each shape costs a compiled kernel, so there are few. Zero rows add no gradient."""
    has_spare = len(rows) % 64 and rows.is_cpu and rows.dtype == torch.bfloat16
    return F.pad(rows, (0, 0, 0, -len(rows) % 64)) if has_spare else rows


def cross_entropy(
    hidden: Tensor, weight: Tensor, bias: Tensor, gold: Tensor, smoothing: float, taught: Taught | None = None
) -> tuple[Tensor, Tensor]:
    """The summed label-smoothed loss and negative log-likelihood of ids [N], from states [N, D]."""
    spread, gold = torch.full_like(bias, 1 / len(bias), dtype=torch.float32), moved(gold, weight.device)
    return _SmoothedCrossEntropy.apply(hidden, weight, bias.float(), gold, spread, smoothing, taught)


def sampled_cross_entropy(
    hidden: Tensor,
    weight: Tensor,
    bias: Tensor,
    gold: Tensor,
    smoothing: float,
    importance: Tensor,
    size: int,
    taught: Taught | None = None,
) -> tuple[Tensor, Tensor]:
    """The same, estimated on `size` vocabulary entries: the gold ones and a sample of the rest.

    Priority sampling (Duffield et al. 2007) draws entries by `importance` [V]. Each counts as
    1 / its chance of being drawn, which makes the estimate of the softmax's denominator unbiased.
    `gold` and `importance` are on the CPU, so that a GPU is never waited for.
    """
    importance = importance.index_fill(0, gold, torch.inf)
    size = max(size, 2 * int(importance.isinf().sum()))
    if size >= len(weight):
        return cross_entropy(hidden, weight, bias, gold, smoothing, taught)
    priorities, drawn = (importance / (1 - torch.rand_like(importance))).topk(size + 1)
    drawn = drawn[:-1].sort().values
    stands_for = (priorities[-1] / importance[drawn]).clamp(min=1)
    gold, drawn, stands_for = (
        moved(one, weight.device) for one in (torch.searchsorted(drawn, gold), drawn, stands_for)
    )
    if taught:
        taught = taught._replace(weight=taught.weight[drawn], bias=taught.bias[drawn].float() + stands_for.log())
    return _SmoothedCrossEntropy.apply(
        hidden,
        F.embedding(drawn, weight, sparse=weight.is_cpu),
        bias.index_select(0, drawn).float() + stands_for.log(),
        gold,
        stands_for / stands_for.sum(),
        smoothing,
        taught,
    )
