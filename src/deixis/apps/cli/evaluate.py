"""`deixis evaluate` and `deixis compare`."""

import glob
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from deixis.apps.cli import options
from deixis.core.errors import DeixisError, check_choice, check_counts
from deixis.core.files import check_output
from deixis.evaluation.tables import Table, shown, shown_p

if TYPE_CHECKING:
    from deixis.evaluation.compare import Scores
    from deixis.evaluation.metric import Metric
    from deixis.evaluation.metrics import LengthGroup

References = Annotated[list[Path], Option("--reference", "-r", help="Right translations. Repeat it for several.")]
Tokenize = Annotated[str | None, Option(help="A sacreBLEU tokeniser, for BLEU and METEOR; none for tokenised text.")]
Source = Annotated[Path | None, Option(help="The source text, so that lengths are its own, not the reference's.")]
ByLength = Annotated[bool, Option("--by-length", help="Also score short and long segments apart.")]
Lengths = Annotated[str | None, Option(help="Where the length groups start. By default 10,15,20,30,50.")]
Resamples = Annotated[int, Option(min=0, max=100_000, help="For intervals and tests. 0 turns them off.")]
Paraphrases = Annotated[Path | None, Option(help="For METEOR: a paraphrase table in the jar's format.")]
FunctionWords = Annotated[Path | None, Option(help="For METEOR: function words, one a line.")]
AmbiguousWords = Annotated[Path | None, Option(help="For lexical: word | translation | source | target.")]


def evaluate(
    references: References,
    input_: options.Input = None,
    to: options.To = None,
    metrics: options.Metrics = "bleu,chrf",
    tokenize: Tokenize = None,
    by_length: ByLength = False,
    lengths: Lengths = None,
    source: Source = None,
    sentences: Annotated[bool, Option("--sentences", help="Also give each segment's score.")] = False,
    resamples: Resamples = 1000,
    paraphrases: Paraphrases = None,
    function_words: FunctionWords = None,
    ambiguous_words: AmbiguousWords = None,
    encoding: options.Encoding = "utf-8",
    as_json: options.Json = False,
) -> None:
    """Score translations against references."""
    from deixis.corpus.lines import STDIN, name_of
    from deixis.evaluation.compare import compare
    from deixis.evaluation.files import read_scored

    chosen = _metrics(metrics, to, tokenize, paraphrases, function_words, ambiguous_words, encoding)
    outputs, columns = read_scored([input_ or STDIN], references, encoding)
    groups = _groups(lengths, source, columns[0], references[0], encoding) if by_length or lengths else []
    name = name_of(input_ or STDIN)
    scores = compare({name: outputs}, columns, chosen, groups, resamples, sentences)
    if as_json:
        print(json.dumps(scores[name]))
        return
    rows = [[metric, shown(summary), summary["signature"]] for metric, summary in scores[name].items()]
    print(Table(["metric", "score (95% interval)" if resamples else "score", "signature"], rows).plain())
    _print_lengths(scores)
    if sentences:
        each = zip(*(summary["sentences"] for summary in scores[name].values()), strict=True)
        print(
            "\n"
            + Table(["line", *chosen], [[n, *(f"{one:.2f}" for one in row)] for n, row in enumerate(each, 1)]).plain()
        )


def compare(
    systems: Annotated[
        list[str],
        Argument(help="Output files, the baseline first. For several seeds: NAME=a.txt,b.txt or 'NAME=*.txt'."),
    ],
    references: References,
    to: options.To = None,
    metrics: options.Metrics = "bleu,chrf",
    tokenize: Tokenize = None,
    examples: Annotated[int, Option(min=0, help="How many of the most different sentences to show.")] = 3,
    by_length: ByLength = False,
    lengths: Lengths = None,
    source: Source = None,
    plot: Annotated[Path | None, Option(help="Draw the first metric by length, as PNG, PDF or SVG.")] = None,
    resamples: Resamples = 1000,
    paraphrases: Paraphrases = None,
    function_words: FunctionWords = None,
    ambiguous_words: AmbiguousWords = None,
    encoding: options.Encoding = "utf-8",
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Set systems side by side, and test whether they differ."""
    from deixis.evaluation import compare as comparison
    from deixis.evaluation.files import read_scored

    if len(systems) < 2:
        raise DeixisError("Name a baseline and at least one more system. For one system, use `deixis evaluate`.")
    if plot:
        check_choice("picture format", plot.suffix.lower(), [".png", ".pdf", ".svg"])
        check_output(plot, (), overwrite)
    chosen = _metrics(metrics, to, tokenize, paraphrases, function_words, ambiguous_words, encoding)
    files: dict[str, list[Path]] = {}
    for number, (name, paths) in enumerate(map(_seed_files, systems), 1):
        files[f"{name} ({number})" if name in files else name] = paths
    outputs, columns = read_scored([path for paths in files.values() for path in paths], references, encoding)
    texts = {name: [outputs.pop(0) for _ in paths] for name, paths in files.items()}
    groups = _groups(lengths, source, columns[0], references[0], encoding) if by_length or lengths or plot else []
    scores = comparison.compare(texts, columns, chosen, groups, resamples)
    baseline, *others = texts
    differences = {
        name: comparison.largest_differences(texts[baseline][0], texts[name][0], columns, examples) for name in others
    }
    if plot:
        comparison.plot_by_length(scores, next(iter(chosen)), "source" if source else "reference", plot)
    if as_json:
        listed = [
            {
                "name": name,
                "files": list(map(str, files[name])),
                **scores[name],
                "differences": differences.get(name, []),
            }
            for name in texts
        ]
        print(json.dumps({"baseline": baseline, "systems": listed}, ensure_ascii=False))
    else:
        _print_comparison(scores, differences)


def _metrics(names: str, to: str | None, *others: Any) -> dict[str, "Metric"]:
    from deixis.core.languages import base_language, language_code
    from deixis.evaluation.metric import Options
    from deixis.evaluation.metrics import build_metrics

    return build_metrics(names.split(","), Options(base_language(language_code(to)) if to else None, *others))


def _groups(
    lengths: str | None, source: Path | None, references: Sequence[str], reference_file: Path, encoding: str
) -> list["LengthGroup"]:
    from deixis.evaluation.files import read_texts
    from deixis.evaluation.metrics import length_groups

    texts = read_texts(source, "source", encoding) if source else references
    check_counts(reference_file, len(references), source, len(texts))
    edges = [edge.strip() for edge in (lengths or "10,15,20,30,50").split(",")]
    if not all(edge.isdecimal() for edge in edges):
        raise DeixisError(f"--lengths {lengths}: give whole numbers of words, such as 10,20,30.")
    return length_groups(texts, sorted(set(map(int, edges))))


def _seed_files(argument: str) -> tuple[str, list[Path]]:
    if Path(argument).exists():
        return argument, [Path(argument)]
    name, equals, listed = argument.partition("=")
    parts = (listed if equals else argument).split(",")
    return name, [Path(found) for part in parts for found in sorted(glob.glob(part)) or [part]]  # noqa: PTH207


def _print_lengths(scores: "Scores") -> None:
    columns = {
        metric if len(scores) == 1 else f"{metric}: {name}": summary["by_length"]
        for name, summaries in scores.items()
        for metric, summary in summaries.items()
        if "by_length" in summary
    }
    if rows := [
        [groups[0]["words"], groups[0]["n"], *map(shown, groups)] for groups in zip(*columns.values(), strict=True)
    ]:
        print("\n" + Table(["words", "segments", *columns], rows).plain())


def _print_comparison(scores: "Scores", differences: dict[str, list[dict[str, Any]]]) -> None:
    rows = [
        [
            metric,
            name,
            shown(one[metric]),
            f"{one[metric]['difference']:+.2f}" if "p" in one[metric] else "",
            shown_p(one[metric]),
        ]
        for metric in next(iter(scores.values()))
        for name, one in scores.items()
    ]
    print(Table(["metric", "system", "score ± over seeds (95% interval)", "difference", "p"], rows).plain() + "\n")
    for metric, summary in next(iter(scores.values())).items():
        print(f"{metric}: {summary['signature']}")
    _print_lengths(scores)
    for name, lines in differences.items():
        for line in lines:
            print(f"\n{name}, line {line['line']}: {line['chrf_difference']:+.1f} chrF")
            print("\n".join(f"  {key:<10}{line[key]}" for key in ("reference", "baseline", "system")))
