"""Bootstrap intervals and paired bootstrap tests (Koehn 2004), for any metric.

A test set is resampled by drawing its segments with replacement and summing their counts, so no text is scored twice.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

RESAMPLES = 1000
_SEED = 12345
_DRAWS_AT_ONCE = 1 << 15  # within the processor's cache


@dataclass(frozen=True)
class Measurement:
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
        random = np.random.default_rng(_SEED)
        counts = np.stack(self.counts)  # [seeds, segments, k]
        seeds, segments, _ = counts.shape
        scores = []
        at_once = max(1, _DRAWS_AT_ONCE // segments)
        for start in range(0, self.resamples, at_once):
            for drawn in random.integers(segments, size=(min(at_once, self.resamples - start), segments)):
                sums = np.bincount(drawn, minlength=segments) @ counts  # [seeds, k]
                scores.append(sum(map(self.formula, sums)) / seeds)
        return np.array(scores)

    def summary(self) -> dict[str, Any]:
        """The score, its 95% interval, and with several seeds their scores and standard deviation."""
        summary: dict[str, Any] = {"score": self.score}
        if self.resamples:
            summary["interval"] = _interval(self.resampled)
        if len(self.counts) > 1:
            summary["seeds"] = self.seed_scores
            summary["spread"] = float(np.std(self.seed_scores, ddof=1))
        return summary

    def against(self, baseline: "Measurement") -> dict[str, Any]:
        """The difference, its interval, and the two-sided chance of one so large between equal systems."""
        difference = self.score - baseline.score
        resampled = self.resampled - baseline.resampled
        as_extreme = int((np.abs(resampled - difference) >= abs(difference) - 1e-12).sum())
        bootstrap_p = (1 + as_extreme) / (1 + self.resamples)
        # With few segments the bootstrap is overconfident: n that differ are never rarer than n equal coin tosses.
        least_p = 2 * 0.5 ** self._count_differing(baseline)
        p = min(1.0, max(bootstrap_p, least_p))
        return {"difference": difference, "difference_interval": _interval(resampled), "p": p}

    def _count_differing(self, baseline: "Measurement") -> int:
        """The segments whose counts differ between any seed here and any of the baseline."""
        differs = np.zeros(len(self.counts[0]), bool)
        for counts, baseline_counts in product(self.counts, baseline.counts):
            differs |= (counts != baseline_counts).any(1)
        return int(differs.sum())

    def subset(self, rows: np.ndarray) -> "Measurement":
        return Measurement([counts[rows] for counts in self.counts], self.formula, self.resamples)

    def grouped(self, keys: Sequence[Hashable]) -> "Measurement":
        """For a cluster bootstrap: segments with one key are drawn together, for they are not independent."""
        group_of_key = {key: group for group, key in enumerate(dict.fromkeys(keys))}
        groups = [group_of_key[key] for key in keys]
        grouped_counts = []
        for counts in self.counts:
            sums = np.zeros((len(group_of_key), counts.shape[1]))
            np.add.at(sums, groups, counts)
            grouped_counts.append(sums)
        return Measurement(grouped_counts, self.formula, self.resamples)


def mean_of(*runs: Sequence[tuple[float, float]], scale: float = 1.0) -> Measurement:
    """A plain ratio. Each run is one seed's amount and weight for every segment."""

    def ratio(sums: np.ndarray) -> float:
        amount, weight = sums
        return float(scale * amount / (weight or 1))

    return Measurement([np.array(run, float) for run in runs], ratio)


def _interval(scores: np.ndarray) -> list[float]:
    """`np.percentile` at 2.5 and 97.5, to the last bit. That imports numpy.ma, which takes as long as scoring does."""
    ordered = np.sort(scores).tolist()
    bounds = []
    for share in (0.025, 0.975):
        index, weight = divmod((len(ordered) - 1) * share, 1)
        low = ordered[int(index)]
        high = ordered[min(int(index) + 1, len(ordered) - 1)]
        bounds.append(low + (high - low) * weight if weight < 0.5 else high - (high - low) * (1 - weight))
    return bounds
