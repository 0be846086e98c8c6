"""AdamW and Muon over float32 weights, and their learning-rate schedules.

Muon takes the layers' matrices, if the recipe chooses it. AdamW takes the rest: embeddings, biases and norms.
"""

import math
from collections import defaultdict
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from deixis.core.config import Config, Count, Natural, NonNegative, Positive, Rate, Share
from deixis.core.ranks import ALONE, Ranks
from deixis.layers.kernels.int16 import newton_schulz
from deixis.layers.kernels.library import library
from deixis.models.model import Model, is_addition
from deixis.training.sharing import SharedAdamW, Sharing

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the coefficients of x, gram @ x and gram @ gram @ x


class OptimiserConfig(Config):
    kind: Literal["muon", "adamw"] = "muon"
    learning_rate: Positive = 0.005
    backbone_share: Annotated[float, Field(gt=0, le=1)] = 1.0  # of that rate, for all but fusions and adapters
    weight_decay: NonNegative = 0.1  # on matrices only
    betas: tuple[Rate, Rate] = (0.9, 0.98)
    momentum: Rate = 0.95  # Muon's
    iterations: Count = 5  # Muon's
    # The size of Muon's steps, as a share of the rate. 0.2 matches AdamW's; recurrent layers saturate at that.
    step_size: Positive = 0.2
    clip_norm: NonNegative = 1.0  # 0 turns clipping off
    schedule: Literal["linear", "cosine", "inverse_sqrt", "constant", "plateau"] = "linear"
    warmup: Natural = 300  # updates
    decay_share: Share = 0.7  # linear and cosine reach zero over this last part of the run
    plateau_factor: Share = 0.5  # applied at each validation that is no better than the best

    def rate_at(self, update: int, total: int, setbacks: int) -> float:
        """The learning rate of update number `update` (from 0) of `total`, after `setbacks` poor validations."""
        warmup = max(1, min(self.warmup, total // 4))  # a very short run must still reach its peak
        warmup_factor = min(1.0, (update + 1) / warmup)
        remaining = min(1.0, (total - update) / max(1.0, self.decay_share * total))  # of the decay
        decay_factors = {
            "linear": remaining,
            "cosine": (1 - math.cos(math.pi * remaining)) / 2,
            "inverse_sqrt": math.sqrt(warmup / max(warmup, update + 1)),
            "constant": 1.0,
            "plateau": self.plateau_factor**setbacks,
        }
        return self.learning_rate * warmup_factor * decay_factors[self.schedule]


def orthogonalise(matrices: Tensor, iterations: int, dtype: torch.dtype) -> Tensor:
    """Push the singular values of float32 [N, rows, columns] towards 1 by Newton-Schulz steps in `dtype`.

    The matrices are overwritten. With int16, only the products are in that type.
    """
    x = matrices.div_(torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True).clamp(min=1e-12))
    if dtype != torch.int16:
        x = x.to(dtype)
    elif kernels := library():
        newton_schulz(kernels, x, _NEWTON_SCHULZ, iterations)
        return x
    a, b, c = _NEWTON_SCHULZ
    is_wide = x.shape[1] <= x.shape[2]
    for _ in range(iterations):
        gram = x @ x.mT if is_wide else x.mT @ x  # the smaller of the two
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        x = torch.baddbmm(x, factor, x, beta=a) if is_wide else torch.baddbmm(x, x, factor, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """Muon (Jordan et al. 2024), scaled to share AdamW's learning rate (Liu et al. 2025).

    PyTorch's own takes one matrix at a time, always in bfloat16, which is very slow on most CPUs. This one
    orthogonalises all matrices of one shape together, in `dtype`, and shards them over the ranks.
    """

    def __init__(
        self, matrices: list[Tensor], config: OptimiserConfig, dtype: torch.dtype, ranks: Ranks = ALONE
    ) -> None:
        super().__init__(matrices, {"lr": config.learning_rate})
        self.config = config
        self.dtype = dtype
        self.ranks = ranks

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        stacks = defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is None:
                continue
            if "average" not in self.state[matrix]:
                self.state[matrix]["average"] = torch.zeros_like(matrix)
            self.state[matrix]["average"].lerp_(matrix.grad, 1 - self.config.momentum)
            stacks[matrix.shape].append(matrix)

        rate = group["lr"]
        for matrices, updates in zip(stacks.values(), self._orthogonalise_sharded(list(stacks.values())), strict=True):
            step_size = rate * self.config.step_size * max(matrices[0].shape) ** 0.5
            for matrix, update in zip(matrices, updates.float(), strict=True):
                matrix.mul_(1 - rate * self.config.weight_decay).add_(update, alpha=-step_size)

    def _nesterov_directions(self, matrices: list[Tensor]) -> Tensor:
        """[N, rows, columns]: each gradient, looking ahead along its momentum."""
        directions = matrices[0].new_empty(len(matrices), *matrices[0].shape)
        for matrix, direction in zip(matrices, directions, strict=True):
            assert matrix.grad is not None
            torch.lerp(matrix.grad, self.state[matrix]["average"], self.config.momentum, out=direction)
        return directions

    def _orthogonalise_sharded(self, stacks: list[list[Tensor]]) -> list[Tensor]:
        """A stack is N matrices of one shape, and gives their updates [N, rows, columns].

        The matrices are dealt to the ranks in turn, and the results are exchanged in one all-reduce.
        """
        if not stacks:
            return []
        sizes = [len(stack) * stack[0].numel() for stack in stacks]
        buffer = stacks[0][0].new_zeros(sum(sizes), dtype=self.dtype if self.dtype.is_floating_point else None)
        results = []
        dealt = 0
        for stack, part in zip(stacks, buffer.split(sizes), strict=True):
            result = part.view(-1, *stack[0].shape)
            shard = slice((self.ranks.rank - dealt) % self.ranks.count, None, self.ranks.count)
            if stack[shard]:
                directions = self._nesterov_directions(stack[shard])
                result[shard] = orthogonalise(directions, self.config.iterations, self.dtype)
            results.append(result)
            dealt += len(stack)
        self.ranks.all_reduce(buffer.view(torch.uint8))  # only one rank has each byte, and bytes add fast
        return results


def _build_optimisers(
    parameters: list[Tensor], embeddings: set[Tensor], config: OptimiserConfig, dtype: torch.dtype, ranks: Ranks
) -> list[torch.optim.Optimizer]:
    """Muon for the layers' matrices, if chosen, and AdamW for everything else."""
    for_muon = []
    decayed = []
    undecayed = []
    for parameter in parameters:
        if parameter.dim() != 2 or min(parameter.shape) == 1:
            undecayed.append(parameter)
        elif config.kind == "muon" and parameter not in embeddings:
            for_muon.append(parameter)
        else:
            decayed.append(parameter)
    groups = [{"params": decayed, "weight_decay": config.weight_decay}, {"params": undecayed, "weight_decay": 0}]
    optimisers: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, betas=config.betas, fused=True)]
    if for_muon:
        optimisers.append(Muon(for_muon, config, dtype, ranks))
    return optimisers


class Optimiser:
    """All of a model's optimisers as one: it clips, sets the learning rate, steps and clears the gradients."""

    def __init__(
        self,
        model: Model,
        config: OptimiserConfig,
        dtype: torch.dtype,
        ranks: Ranks = ALONE,
        sharing: Sharing | None = None,
    ) -> None:
        """`dtype` is the run's working precision, in which Muon orthogonalises."""
        shared_tables = set(sharing.tables if sharing else ())
        self.config = config
        self.parameters: list[Tensor] = []
        by_rate_scale: dict[float, list[Tensor]] = defaultdict(list)
        for name, parameter in model.named_parameters():
            if not parameter.requires_grad:
                continue
            self.parameters.append(parameter)
            if parameter not in shared_tables:
                rate_scale = 1.0 if is_addition(name) else config.backbone_share
                by_rate_scale[rate_scale].append(parameter)

        embeddings: set[Tensor] = set(model.parameters(recurse=False))
        self.optimisers: list[torch.optim.Optimizer] = []
        self.rate_scales: list[float] = []
        for rate_scale, parameters in by_rate_scale.items():
            for optimiser in _build_optimisers(parameters, embeddings, config, dtype, ranks):
                self.optimisers.append(optimiser)
                self.rate_scales.append(rate_scale)
        if sharing:
            self.optimisers.append(SharedAdamW(sharing, config.betas, config.weight_decay))
            self.rate_scales.append(config.backbone_share)

    def step(self, rate: float) -> None:
        if self.config.clip_norm:
            torch.nn.utils.clip_grad_norm_(self.parameters, self.config.clip_norm)
        for optimiser, rate_scale in zip(self.optimisers, self.rate_scales, strict=True):
            for group in optimiser.param_groups:
                group["lr"] = rate * rate_scale
            optimiser.step()
            optimiser.zero_grad()

    def state_dict(self) -> dict[str, Tensor]:
        """Flat, for a checkpoint. A key is `optimiser.parameter.name`, such as `0.12.exp_avg`."""
        tensors = {}
        for optimiser_index, optimiser in enumerate(self.optimisers):
            for parameter_index, state in optimiser.state_dict()["state"].items():
                for name, tensor in state.items():
                    tensors[f"{optimiser_index}.{parameter_index}.{name}"] = tensor
        return tensors

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        states: list[dict] = [defaultdict(dict) for _ in self.optimisers]
        for key, tensor in tensors.items():
            optimiser_index, parameter_index, name = key.split(".")
            states[int(optimiser_index)][int(parameter_index)][name] = tensor
        for optimiser, state in zip(self.optimisers, states, strict=True):
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
