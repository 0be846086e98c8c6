"""`deixis evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from deixis.apps.cli import options
from deixis.core.errors import DeixisError, check_counts


def evaluate(
    references: Annotated[list[Path], Option("--reference", "-r", help="Right translations. Repeat it for several.")],
    input_: options.Input = None,
    to: options.To = None,
    metrics: Annotated[str, Option(help="Separated by commas.")] = "bleu,chrf",
    tokenize: Annotated[str | None, Option(help="BLEU's tokeniser; none for tokenised text.")] = None,
    encoding: options.Encoding = "utf-8",
    as_json: options.Json = False,
) -> None:
    """Score translations against references."""
    from deixis.core.languages import language_code
    from deixis.corpus.examples import read_texts
    from deixis.corpus.lines import STDIN, name_of
    from deixis.evaluation import metrics as measures

    language = language_code(to) if to else None
    hypotheses = read_texts(input_ or STDIN, "translation", encoding)
    columns = [read_texts(path, "target", encoding) for path in references]
    for path, column in zip(references, columns, strict=True):
        check_counts(name_of(input_ or STDIN), len(hypotheses), path, len(column))
    if not hypotheses:
        raise DeixisError(f"{name_of(input_ or STDIN)} is empty, so there is nothing to score.")
    names = [name.strip().lower() for name in metrics.split(",")]
    results = {name: measures.evaluate(name, hypotheses, columns, language, tokenize) for name in names}
    if as_json:
        print(json.dumps({name: asdict(result) for name, result in results.items()}))
    else:
        for name, result in results.items():
            print(f"{name:<6}{result.score:6.2f}  {result.signature}")
