"""Bootstrap intervals and paired tests (Koehn 2004), for any metric."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

RESAMPLES = 1000
_SEED = 12345


@dataclass(frozen=True)
class Measured:
    """One system under one metric. With several seeds, its score is the mean of theirs."""

    counts: Sequence[np.ndarray]  # [segments, k] for each seed
    formula: Callable[[np.ndarray], float]
    resamples: int = RESAMPLES

    @property
    def seed_scores(self) -> list[float]:
        return [self.formula(counts.sum(0)) for counts in self.counts]

    @property
    def score(self) -> float:
        return float(np.mean(self.seed_scores))

    @cached_property
    def resampled(self) -> np.ndarray:
        """The score on each resampled test set. Every system draws the same sets, which pairs the tests."""
        random, size, scores = np.random.default_rng(_SEED), len(self.counts[0]), []
        joined = np.stack(self.counts)
        for _ in range(self.resamples):
            times_drawn = np.bincount(random.integers(size, size=size), minlength=size)
            scores.append(sum(map(self.formula, times_drawn @ joined)) / len(joined))
        return np.array(scores)

    def summary(self) -> dict[str, Any]:
        summary: dict[str, Any] = {"score": self.score}
        if self.resamples:
            summary["interval"] = _interval(self.resampled)
        if len(self.counts) > 1:
            summary |= {"seeds": self.seed_scores, "spread": float(np.std(self.seed_scores, ddof=1))}
        return summary

    def against(self, baseline: "Measured") -> dict[str, Any]:
        """The difference, its interval, and the two-sided chance of one so large between equal systems."""
        difference, resampled = self.score - baseline.score, self.resampled - baseline.resampled
        as_extreme = int((np.abs(resampled - difference) >= abs(difference) - 1e-12).sum())
        p = (1 + as_extreme) / (1 + self.resamples)
        # With few segments the bootstrap is overconfident: n that differ are never rarer than n equal coin tosses.
        changed = np.any([ours != theirs for ours in self.counts for theirs in baseline.counts], axis=(0, 2))
        p = min(1.0, max(p, 2 * 0.5 ** int(changed.sum())))
        return {"difference": difference, "difference_interval": _interval(resampled), "p": p}

    def only(self, rows: np.ndarray) -> "Measured":
        return Measured([counts[rows] for counts in self.counts], self.formula, self.resamples)

    def grouped(self, keys: Sequence[Hashable]) -> "Measured":
        """Segments with one key are drawn together, for they are not independent."""
        numbers: dict[Hashable, int] = {}
        groups = [numbers.setdefault(key, len(numbers)) for key in keys]
        summed = [np.zeros((len(numbers), counts.shape[1])) for counts in self.counts]
        for total, counts in zip(summed, self.counts, strict=True):
            np.add.at(total, groups, counts)
        return Measured(summed, self.formula, self.resamples)


def mean_of(*runs: Sequence[tuple[float, float]], scale: float = 1.0) -> Measured:
    """A plain ratio, from each segment's amount and weight."""
    return Measured([np.array(run, float) for run in runs], lambda sums: float(scale * sums[0] / (sums[1] or 1)))


def _interval(scores: np.ndarray) -> list[float]:
    return np.percentile(scores, [2.5, 97.5]).tolist()
