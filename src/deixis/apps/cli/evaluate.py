"""`deixis evaluate` and `deixis compare`: score files of translations, and print the scores as tables or JSON.

Neither needs a model, so nothing here imports torch.
"""

import glob
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from deixis.apps.cli import options
from deixis.apps.cli.grouping import FlagGroup
from deixis.core.errors import DeixisError

References = Annotated[list[Path], Option("--reference", "-r", help="Right translations. Repeat it for several.")]


@dataclass(frozen=True)
class ScoringFlags(FlagGroup):
    title = "Scoring"

    to: options.To = None
    metrics: options.Metrics = "bleu,chrf"
    tokenize: Annotated[
        str | None, Option(help="A sacreBLEU tokeniser, for BLEU and METEOR; none for tokenised text.")
    ] = None
    by_length: Annotated[bool, Option("--by-length", help="Also score short and long segments apart.")] = False
    lengths: Annotated[str | None, Option(help="Where the length groups start. By default 10,15,20,30,50.")] = None
    source: Annotated[
        Path | None, Option(help="The source text: for its own lengths, and for a metric that reads it.")
    ] = None
    resamples: Annotated[int, Option(min=0, max=100_000, help="For intervals and tests. 0 turns them off.")] = 1000
    paraphrases: Annotated[Path | None, Option(help="For METEOR: a paraphrase table in the jar's format.")] = None
    function_words: Annotated[Path | None, Option(help="For METEOR: function words, one a line.")] = None
    ambiguous_words: Annotated[Path | None, Option(help="For lexical: word | translation | source | target.")] = None
    encoding: options.Encoding = None

    def keywords(self) -> dict[str, Any]:
        return self.values() | {"lengths": _parse_lengths(self.lengths)}


def evaluate(
    references: References,
    input_: options.Input = None,
    *,
    scoring: ScoringFlags,
    sentences: Annotated[bool, Option("--sentences", help="Also give each segment's score.")] = False,
    as_json: options.Json = False,
) -> None:
    """Score translations against references."""
    from deixis.corpus.lines import STDIN
    from deixis.research.scoring import evaluate

    options.show(evaluate(input_ or STDIN, references, sentences=sentences, **scoring.keywords()), as_json)


def compare(
    systems: Annotated[
        list[str],
        Argument(help="Output files, the baseline first. For several seeds: NAME=a.txt,b.txt or 'NAME=*.txt'."),
    ],
    references: References,
    scoring: ScoringFlags,
    examples: Annotated[int, Option(min=0, help="How many of the most different sentences to show.")] = 3,
    plot: Annotated[Path | None, Option(help="Draw the first metric by length, as PNG, PDF or SVG.")] = None,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Set systems side by side, and test whether they differ."""
    from deixis.research.scoring import compare, numbered

    named = numbered(map(_parse_system, systems))
    result = compare(named, references, examples=examples, plot=plot, overwrite=overwrite, **scoring.keywords())
    options.show(result, as_json)


def _parse_lengths(lengths: str | None) -> list[int] | None:
    if not lengths:
        return None
    edges = [edge.strip() for edge in lengths.split(",")]
    if not all(edge.isdecimal() for edge in edges):
        raise DeixisError(f"--lengths {lengths}: give whole numbers of words, such as 10,20,30.")
    return list(map(int, edges))


def _parse_system(argument: str) -> tuple[str, list[Path]]:
    """A system's name, and a file for each seed, from `FILE` or `[NAME=]PATTERN,PATTERN`."""
    if Path(argument).exists():
        return argument, [Path(argument)]
    name, equals, patterns = argument.partition("=")
    if not equals:
        patterns = argument
    paths: list[Path] = []
    for pattern in patterns.split(","):
        matches = sorted(glob.glob(pattern))  # noqa: PTH207 - the pattern may be absolute
        paths.extend(map(Path, matches or [pattern]))  # reading reports a missing file
    return name, paths
