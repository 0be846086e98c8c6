"""The metrics by name, and scoring a system with them. Nothing here imports torch."""

import importlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from deixis.core.errors import check_choice
from deixis.core.report import log
from deixis.evaluation.metric import Metric, Options, References
from deixis.evaluation.significance import RESAMPLES, Measured

# Imported on demand: a command should not wait for libraries that its metrics do not use.
METRICS = {
    "bleu": ("sacre", "Bleu"),
    "chrf": ("sacre", "Chrf"),
    "ter": ("sacre", "Ter"),
    "meteor": ("meteor.score", "Meteor"),
    "wer": ("edits", "WordErrorRate"),
    "cer": ("edits", "CharacterErrorRate"),
    "rouge-l": ("edits", "RougeL"),
    "lexical": ("lexical", "LexicalAccuracy"),
}
_ALSO_KNOWN_AS = {"rougel": "rouge-l", "rouge_l": "rouge-l", "rouge": "rouge-l"}


def build_metrics(names: Iterable[str], options: Options) -> dict[str, Metric]:
    """Keyed by the names as they were given, in lower case."""
    metrics = {}
    for name in (name.strip().lower() for name in names):
        check_choice("metric", _ALSO_KNOWN_AS.get(name, name), METRICS)
        module, class_name = METRICS[_ALSO_KNOWN_AS.get(name, name)]
        metrics[name] = getattr(importlib.import_module(f"deixis.evaluation.{module}"), class_name)(options)
    return metrics


def measure(
    metric: Metric, runs: Sequence[Sequence[str]], references: References, resamples: int = RESAMPLES
) -> Measured:
    """`runs` holds one system's outputs: one list for each seed."""
    return Measured([metric.counts(hypotheses, references) for hypotheses in runs], metric.score, resamples)


@dataclass(frozen=True)
class LengthGroup:
    words: str  # such as "10-14"
    rows: np.ndarray


def length_groups(texts: Sequence[str], edges: Sequence[int]) -> list[LengthGroup]:
    """The segments by their number of words. Each edge starts a group; empty groups are left out."""
    groups = np.searchsorted(edges, [len(text.split()) for text in texts], side="right")
    names = [f"{low}-{high - 1}" for low, high in zip((0, *edges), edges, strict=False)] + [f"{edges[-1]}+"]
    return [LengthGroup(names[group], np.flatnonzero(groups == group)) for group in np.unique(groups)]


def check_forms(name: str, hypotheses: Sequence[str], references: Sequence[str]) -> None:
    """Warn when one side is tokenised or lower-cased and the other is not, which makes scores meaningless."""

    def share(pattern: str, texts: Sequence[str]) -> float:
        return sum(bool(re.search(pattern, text)) for text in texts) / len(texts)

    ours, theirs = (share(r" [.,](?: |$)|&apos;|&quot;", texts) for texts in (hypotheses, references))
    if share(r"\d --> \d", references) > 0.1:
        log.warning(f"{name} is scored line by line, with its subtitle timings, which inflates every score.")
    elif ours > 0.5 > 5 * theirs:
        log.warning(
            f"{name} looks tokenised, but the references do not. "
            "Use tokenised references with --tokenize none, or translate with --detokenize."
        )
    elif theirs > 0.5 > 5 * ours:
        log.warning(f"The references look tokenised, but {name} does not. Use the raw references.")
    elif (
        all(text == text.lower() for text in hypotheses)
        and sum(text != text.lower() for text in references) > len(references) / 2
    ):
        log.warning(f"{name} is all in lower case, but the references are not. Most metrics count case.")
