"""The metrics by name, and scoring a system with them. Nothing here imports torch."""

import importlib
import inspect
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real

import numpy as np

from deixis.core import registry
from deixis.core.errors import DeixisError, check_choice, check_counts
from deixis.core.notices import notify
from deixis.evaluation.metric import Metric, Options, Ratio, References
from deixis.evaluation.significance import RESAMPLES, Measurement

# Name -> module and class. Imported on demand: a command should not wait for libraries that its metrics do not use.
METRICS = {
    "bleu": ("sacre", "Bleu"),
    "chrf": ("sacre", "Chrf"),
    "chrf++": ("sacre", "ChrfPlusPlus"),
    "ter": ("sacre", "Ter"),
    "meteor": ("meteor.score", "Meteor"),
    "wer": ("edits", "WordErrorRate"),
    "cer": ("edits", "CharacterErrorRate"),
    "rouge-l": ("edits", "RougeL"),
    "lexical": ("lexical", "LexicalAccuracy"),
}
_ALIASES = {"chrfpp": "chrf++", "rougel": "rouge-l", "rouge_l": "rouge-l", "rouge": "rouge-l"}
BUILT_IN = frozenset([*METRICS, *_ALIASES])
_TOKENISED = r" [.,](?: |$)|&apos;|&quot;"
_ENOUGH_LINES = 2000  # to tell a text's form
_SUBTITLE_TIMING = r"\d --> \d"


def build_metrics(names: Iterable[str], options: Options) -> dict[str, Metric]:
    """Keyed by the names as they were given, in lower case."""
    metrics = {}
    for name in names:
        name = name.strip().lower()
        if plugin := registry.find("metric", name, BUILT_IN):
            metrics[name] = load_plugin(plugin)(options)
            continue
        canonical_name = _ALIASES.get(name, name)
        check_choice("metric", canonical_name, metric_names())
        module_name, class_name = METRICS[canonical_name]
        module = importlib.import_module(f"deixis.evaluation.{module_name}")
        metrics[name] = getattr(module, class_name)(options)
    return metrics


def metric_names() -> list[str]:
    return list(dict.fromkeys([*METRICS, *registry.names("metric")]))


def load_plugin(plugin: registry.Plugin) -> type[Metric]:
    metric = plugin.load_class(Metric)
    try:
        inspect.signature(metric).bind(Options())
    except TypeError:
        raise plugin.broken(f"{metric.__name__}.__init__ must take `options` alone, and pass it to super()") from None
    return metric


def measure(
    metric: Metric, runs: Sequence[Sequence[str]], references: References, resamples: int = RESAMPLES
) -> Measurement:
    """`runs` holds one system's outputs: one list for each seed."""
    if metric.needs_sources:
        if metric.options.sources is None:
            raise DeixisError(f"The metric {type(metric).__name__} reads the source too. Pass it with --source.")
        check_counts("The source", len(metric.options.sources), "the reference", len(references[0]))
    counts = [_checked_counts(metric, hypotheses, references) for hypotheses in runs]
    return Measurement(counts, metric.score, resamples)


def _checked_counts(metric: Metric, hypotheses: Sequence[str], references: References) -> np.ndarray:
    """A plug-in's mistake would otherwise show as a wrong interval, or not at all."""
    name = type(metric).__name__
    given = metric.counts(hypotheses, references)
    contract = f"It must give a row of finite numbers for each of the {len(hypotheses):,} segments"
    try:
        counts = np.asarray(given)
    except ValueError:
        raise DeixisError(f"{name}.counts gave rows of several lengths. {contract}, all of one length.") from None
    if counts.ndim != 2 or len(counts) != len(hypotheses):
        raise DeixisError(f"{name}.counts gave the shape {counts.shape}. {contract}.")
    if counts.dtype.kind not in "biuf" or not np.isfinite(counts).all():
        raise DeixisError(f"{name}.counts gave values that are no numbers, or not finite. {contract}.")
    if isinstance(metric, Ratio) and counts.shape[1] < 2:
        raise DeixisError(f"{name}.counts gave one number a segment. A Ratio needs two: the amount, and its total.")
    if counts.dtype.kind == "b":
        counts = counts.astype(int)
    if not isinstance(score := metric.score(counts.sum(0)), Real):
        raise DeixisError(f"{name}.score gave {type(score).__name__}. It must return one number.")
    if not isinstance(metric.settings(), dict):
        raise DeixisError(f"{name}.settings must return a dict of all that changes the score, or an empty one.")
    return counts


@dataclass(frozen=True)
class LengthGroup:
    words: str  # such as "10-14"
    rows: np.ndarray  # the indices of its segments


def length_groups(texts: Sequence[str], edges: Sequence[int]) -> list[LengthGroup]:
    """The segments by their number of words. Each edge starts a group; empty groups are left out."""
    lengths = [len(text.split()) for text in texts]
    groups = np.searchsorted(edges, lengths, side="right")
    names = [f"{low}-{high - 1}" for low, high in pairwise([0, *edges])]
    names.append(f"{edges[-1]}+")
    return [LengthGroup(names[group], np.flatnonzero(groups == group)) for group in np.unique(groups)]


def check_forms(name: str, hypotheses: Sequence[str], references: Sequence[str]) -> None:
    """Give a notice when one side is tokenised or lower-cased and the other is not, which makes scores meaningless."""
    hypotheses, references = hypotheses[:_ENOUGH_LINES], references[:_ENOUGH_LINES]
    tokenised_hypotheses = _share_matching(_TOKENISED, hypotheses)
    tokenised_references = _share_matching(_TOKENISED, references)
    cased_hypotheses = sum(text != text.lower() for text in hypotheses)
    cased_references = sum(text != text.lower() for text in references)
    if _share_matching(_SUBTITLE_TIMING, references) > 0.1:
        notify(
            "scored-timings", f"{name} is scored line by line, with its subtitle timings, which inflates every score."
        )
    elif tokenised_hypotheses > 0.5 and tokenised_references < 0.1:
        notify(
            "tokenisation-mismatch",
            f"{name} looks tokenised, but the references do not. "
            "Use tokenised references with --tokenize none, or translate with --detokenize.",
        )
    elif tokenised_references > 0.5 and tokenised_hypotheses < 0.1:
        notify("tokenisation-mismatch", f"The references look tokenised, but {name} does not. Use the raw references.")
    elif not cased_hypotheses and cased_references > len(references) / 2:
        notify("case-mismatch", f"{name} is all in lower case, but the references are not. Most metrics count case.")


def _share_matching(pattern: str, texts: Sequence[str]) -> float:
    matching = sum(1 for text in texts if re.search(pattern, text))
    return matching / len(texts)
