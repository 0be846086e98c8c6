import pytest
import torch

from deixis.training.optimiser import Muon, OptimiserConfig


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_muon_follows_pytorchs(dtype):
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in ((8, 24), (24, 8), (8, 24), (6, 12))]
    ours, theirs = ([matrix.clone().requires_grad_() for matrix in start] for _ in range(2))
    optimisers = (
        Muon(ours, OptimiserConfig(learning_rate=0.05), dtype),
        torch.optim.Muon(theirs, lr=0.05, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    for one, other, first in zip(ours, theirs, start, strict=True):
        assert (one - other).norm() < 0.05 * (other - first).norm()  # theirs rounds to bfloat16


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("linear", [0.1, 1, 1, 0.5, 0.02]),
        ("cosine", [0.1, 1, 1, 0.5, 0.001]),
        ("inverse_sqrt", [0.1, 1, 0.5, (10 / 76) ** 0.5, 0.1**0.5]),
        ("constant", [0.1, 1, 1, 1, 1]),
    ],
)
def test_schedules(schedule, expected):
    config = OptimiserConfig(schedule=schedule, learning_rate=1, warmup=10, decay_share=0.5)
    assert [config.rate_at(update, 100, 3) for update in (0, 9, 39, 75, 99)] == pytest.approx(expected, abs=1e-4)


def test_the_plateau_schedule_falls_with_each_setback():
    config = OptimiserConfig(schedule="plateau", learning_rate=1, warmup=0)
    assert [config.rate_at(50, 100, setbacks) for setbacks in range(3)] == [1, 0.5, 0.25]
