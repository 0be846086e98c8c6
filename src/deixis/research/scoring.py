"""`deixis.evaluate` and `deixis.compare`: scores with intervals, and paired tests between systems."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TypedDict, Unpack

from deixis.core.errors import DeixisError, check_choice, check_counts, suggest
from deixis.core.files import check_output
from deixis.core.languages import base_language, language_code
from deixis.corpus.lines import name_of
from deixis.evaluation import compare as comparing
from deixis.evaluation.metric import Options
from deixis.evaluation.metrics import build_metrics, length_groups
from deixis.evaluation.significance import RESAMPLES
from deixis.research.inputs import Corpus, File, is_file, metrics_in, path_of
from deixis.research.results import Comparison, Evaluation
from deixis.research.systems import Outputs, References, TestSet, columns_in

_LENGTHS = (10, 15, 20, 30, 50)


class Scoring(TypedDict, total=False):
    """The keywords that `evaluate` and `compare` share. Each is as its flag is."""

    source: Corpus | None
    from_: str | None
    to: str | None
    context: str  # by default "auto"
    metrics: str | Iterable[str]  # by default "bleu,chrf"
    tokenize: str | None
    by_length: bool
    lengths: Iterable[int] | None
    resamples: int  # by default 1,000
    paraphrases: File | None
    function_words: File | None
    ambiguous_words: File | None
    encoding: str | None


def evaluate(
    system: Outputs, references: References | None = None, *, sentences: bool = False, **scoring: Unpack[Scoring]
) -> Evaluation:
    """Score translations against references, as `deixis evaluate` does.

    `system` is a file, a list of strings, or a model, which then translates `source`. `Scoring` lists the keywords.
    """
    name = _name_of(system, "the output")
    scores, _, _ = _score({name: columns_in(system, "system")}, references, scoring, sentences)
    return Evaluation.of(scores[name])


def compare(
    systems: Mapping[str, Outputs] | Iterable[Outputs],
    references: References | None = None,
    *,
    examples: int = 3,
    plot: File | None = None,
    overwrite: bool = False,
    **scoring: Unpack[Scoring],
) -> Comparison:
    """Test each system against the first, as `deixis compare` does. A system may be a list, with one entry a seed."""
    if not isinstance(systems, Mapping):
        listed: list[Any] = [systems] if is_file(systems) else list(systems)
        systems = numbered((_name_of(system, f"system {number}"), system) for number, system in enumerate(listed, 1))
    if len(systems) < 2:
        raise DeixisError("Name a baseline and at least one more system. For one system, use `deixis evaluate`.")
    if plot_path := path_of(plot):
        check_choice("picture format", plot_path.suffix.lower(), [".png", ".pdf", ".svg"])
        check_output(plot_path, (), overwrite)
        scoring["by_length"] = True
    seeds = {str(name): columns_in(system, str(name)) for name, system in systems.items()}
    scores, runs, reference_texts = _score(seeds, references, scoring)

    baseline = next(iter(runs))
    if plot_path:
        first_metric = next(iter(scores[baseline]))
        side = "reference" if scoring.get("source") is None else "source"
        comparing.plot_by_length(scores, first_metric, side, plot_path)
    reports = []
    for name, outputs in seeds.items():
        differences = []
        if name != baseline:
            differences = comparing.largest_differences(runs[baseline][0], runs[name][0], reference_texts, examples)
        files = [os.fspath(output) for output in outputs if is_file(output)]
        reports.append({"name": name, "files": files, **scores[name], "differences": differences})
    return Comparison.of({"baseline": baseline, "systems": reports})


def numbered(systems: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """By name. A name that comes twice gets its place in the list."""
    by_name: dict[str, Any] = {}
    for number, (name, system) in enumerate(systems, 1):
        by_name[f"{name} ({number})" if name in by_name else name] = system
    return by_name


def _score(
    systems: Mapping[str, list[Any]], references: References | None, scoring: Scoring, sentences: bool = False
) -> tuple[comparing.Scores, comparing.Systems, list[list[str]]]:
    """The scores, and the texts behind them: each seed's output, and the references."""
    for keyword in scoring.keys() - Scoring.__optional_keys__:
        raise TypeError(f"Unexpected keyword argument '{keyword}'. {suggest(keyword, Scoring.__optional_keys__)}")
    options = _options(scoring)
    edges = _edges(scoring.get("lengths"), scoring.get("by_length", False))
    context = scoring.get("context", "auto")
    test_set = TestSet(scoring.get("source"), scoring.get("from_"), scoring.get("to"), context, options.encoding)
    resamples = scoring.get("resamples", RESAMPLES)
    if resamples < 0:
        raise DeixisError("Give 0 or more resamples. 0 turns intervals and tests off.")
    outputs = [(name, output) for name, seeds in systems.items() for output in seeds]
    sources = test_set.sources()
    options = replace(options, sources=sources)
    if first_model := test_set.load_first(outputs):  # it knows its language, and whether it writes tokens
        own = first_model.metric_options()
        options = replace(options, language=options.language or own["language"])
        options = replace(options, tokenize=options.tokenize or own["tokenize"])
    scorers = build_metrics(metrics_in(scoring.get("metrics", "bleu,chrf")), options)
    written, reference_texts = test_set.read(outputs, references)
    unclaimed = iter(written)
    runs = {name: list(islice(unclaimed, len(seeds))) for name, seeds in systems.items()}

    groups = []
    if edges:
        if sources is not None:
            source_name = path_of(test_set.source) or "`source`"
            check_counts("The reference", len(reference_texts[0]), source_name, len(sources))
        groups = length_groups(sources or reference_texts[0], edges)
    scores = comparing.compare(runs, reference_texts, scorers, groups, resamples, sentences)
    return scores, runs, reference_texts


def _options(scoring: Scoring) -> Options:
    to = scoring.get("to")
    return Options(
        language=base_language(language_code(to)) if to else None,
        tokenize=scoring.get("tokenize"),
        paraphrases=path_of(scoring.get("paraphrases")),
        function_words=path_of(scoring.get("function_words")),
        ambiguous_words=path_of(scoring.get("ambiguous_words")),
        encoding=scoring.get("encoding"),
    )


def _edges(lengths: Iterable[int] | None, by_length: bool) -> list[int]:
    """Where the length groups start. There are none unless they are asked for."""
    if lengths is None:
        return list(_LENGTHS) if by_length else []
    edges = list(lengths)
    if not all(isinstance(edge, int) and edge >= 0 for edge in edges):
        raise DeixisError("`lengths` are whole numbers of words, such as [10, 20, 30].")
    return sorted(set(edges))


def _name_of(system: Any, default: str) -> str:
    return name_of(Path(system)) if is_file(system) else default
