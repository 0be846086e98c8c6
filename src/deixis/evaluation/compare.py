"""Systems side by side. The first is the baseline."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from deixis.core.files import replacing
from deixis.evaluation.metric import Metric, Options, References
from deixis.evaluation.metrics import LengthGroup, build_metrics, check_forms, measure
from deixis.evaluation.significance import RESAMPLES

Systems = Mapping[str, Sequence[Sequence[str]]]  # name -> each seed's output
Scores = dict[str, dict[str, dict[str, Any]]]  # system -> metric -> its summary


def compare(
    systems: Systems,
    references: References,
    metrics: Mapping[str, Metric],
    groups: Sequence[LengthGroup] = (),
    resamples: int = RESAMPLES,
    sentences: bool = False,
) -> Scores:
    scores: Scores = {name: {} for name in systems}
    for name, runs in systems.items():
        check_forms(name, runs[0], references[0])
    for metric_name, metric in metrics.items():
        baseline = None
        for name, runs in systems.items():
            measured = measure(metric, runs, references, resamples)
            summary = measured.summary() | {"signature": metric.signature(len(references))}
            summary |= measured.against(baseline) if baseline and resamples else {}
            if sentences:
                summary["sentences"] = [metric.sentence_score(row) for row in measured.counts[0]]
            if groups:
                summary["by_length"] = [
                    {"words": group.words, "n": len(group.rows), **measured.only(group.rows).summary()}
                    for group in groups
                ]
            scores[name][metric_name], baseline = summary, baseline or measured
    return scores


def largest_differences(
    baseline: Sequence[str], system: Sequence[str], references: References, count: int
) -> list[dict[str, Any]]:
    """The lines whose chrF differs most. chrF, because it is the steadiest metric on one sentence."""
    chrf = build_metrics(["chrf"], Options())["chrf"]
    before, after = (
        np.array([chrf.score(row) for row in chrf.counts(texts, references)]) for texts in (baseline, system)
    )
    rows = [
        row for row in np.argsort(-np.abs(after - before), kind="stable")[:count].tolist() if after[row] != before[row]
    ]
    return [
        {
            "line": row + 1,
            "chrf_difference": float(after[row] - before[row]),
            "reference": references[0][row],
            "baseline": baseline[row],
            "system": system[row],
        }
        for row in rows
    ]


def plot_by_length(scores: Scores, metric: str, counted: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes, lines = figure.subplots(), []
    for summaries in scores.values():
        groups = summaries[metric]["by_length"]
        lines += axes.plot([group["score"] for group in groups], "o-")
        bounds = np.array([group.get("interval", [group["score"]] * 2) for group in groups])
        axes.fill_between(range(len(groups)), bounds[:, 0], bounds[:, 1], color=lines[-1].get_color(), alpha=0.15, lw=0)
    axes.set_xticks(range(len(groups)), [f"{group['words']}\nn = {group['n']:,}" for group in groups])
    axes.set(xlabel=f"words in the {counted}", ylabel=f"{metric}, with 95% interval")
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)
    for label in axes.legend(lines, list(scores)).get_texts():
        label.set_parse_math(False)
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=110)
