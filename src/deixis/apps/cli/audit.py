"""`deixis contrast` and `deixis audit`: whether context helps."""

import json
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Option

from deixis.apps.cli import options
from deixis.core.errors import DeixisError, check_choice
from deixis.evaluation.tables import Table, shown, shown_p


def contrast(
    input_: Annotated[
        Path, Option("--input", "-i", help="JSON Lines, a ContraPro or discourse .json, or a CoMMuTE folder.")
    ],
    models: options.Models = None,
    from_: options.From = None,
    to: options.To = None,
    rule: Annotated[str | None, Option(help="total or mean log-probability. By default the set's own rule.")] = None,
    images: options.Images = None,
    features: options.Features = None,
    context: options.Context = "auto",
    no_context: options.NoContext = False,
    image_text_model: options.ImageTextModel = None,
    skip_bad: options.SkipBad = False,
    encoding: options.Encoding = "utf-8",
    batch_size: options.BatchSize = 64,
    precision: options.Precision = "float32",
    device: options.Device = "auto",
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Measure how often a model prefers the right translation to wrong ones."""
    from deixis.corpus.contrastive import Rule, read_contrastive

    check_choice("rule", rule or "total", ["total", "mean"])
    translator = options.load(
        models,
        threads,
        from_=from_,
        to=to,
        device=device,
        precision=precision,
        batch_size=batch_size,
        image_text_model=image_text_model,
    )
    from deixis.evaluation.contrast import contrast as measure

    found = read_contrastive(input_, encoding, images, translator.target_language)
    mode = options.mode(context, no_context)
    examples = translator.read_context([item.example for item in found.items], mode, features, skip_bad)
    result = measure(translator, found.items, examples, cast(Rule, rule or found.rule))
    result |= {"layout": found.layout, "context": (mode := translator.context.resolve(mode))}
    if as_json:
        print(json.dumps(result, ensure_ascii=False))
        return
    parts = {"all": result} | {
        f"{name} {value}": one for name, values in result["categories"].items() for value, one in values.items()
    }
    rows = [[name, one["n"], shown(one | {"score": one["accuracy"]}, 1)] for name, one in parts.items()]
    print(Table(["items", "n", "accuracy (95% interval)"], rows).plain())
    method = f"Layout: {found.layout}; {result['rule']} log-probability; context: {mode}"
    print(f"\nChance is {result['chance']:.1f}. {method}.")


def audit(
    models: options.Models = None,
    input_: options.Input = None,
    target: options.Target = None,
    from_: options.From = None,
    to: options.To = None,
    images: options.Images = None,
    image_list: options.ImageList = None,
    features: options.Features = None,
    docids: options.Docids = None,
    blank_lines: options.BlankLines = False,
    regions: options.Regions = None,
    detector: options.Detector = None,
    labels: options.Labels = None,
    probes: Annotated[
        list[str] | None, Option("--probe", metavar="WORDS", help="Hide colours, people, or the words in a file.")
    ] = None,
    streams: Annotated[list[str] | None, Option("--stream", help="Test only this context, such as image.")] = None,
    metrics: options.Metrics = "bleu,chrf",
    seed: Annotated[int, Option(min=0, help="For the shuffle.")] = 1,
    context: options.Context = "auto",
    image_text_model: options.ImageTextModel = None,
    skip_bad: options.SkipBad = False,
    form: options.Format = None,
    encoding: options.Encoding = "utf-8",
    batch_size: options.BatchSize = 64,
    precision: options.Precision = "float32",
    device: options.Device = "auto",
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Test whether a model uses its context: with the right one, a wrong one and none."""
    from deixis.corpus.examples import Files, read_examples, targets_of
    from deixis.corpus.lines import STDIN, name_of
    from deixis.corpus.masking import word_list

    translator = options.load(
        models,
        threads,
        from_=from_,
        to=to,
        device=device,
        precision=precision,
        batch_size=batch_size,
        image_text_model=image_text_model,
        detector=detector,
        labels=labels,
    )
    from deixis.evaluation.audit import audit as run
    from deixis.evaluation.metric import Options
    from deixis.evaluation.metrics import build_metrics
    from deixis.evaluation.probes import Probe

    files = Files(
        source=input_ or STDIN,
        target=target,
        images=images,
        image_list=image_list,
        features=features,
        docids=docids,
        regions=regions,
        blank_lines=blank_lines,
    )
    examples, mode = read_examples(files, encoding, form), options.mode(context, False)
    if not any(targets_of([translator.engine.as_read(one) for one in examples])):
        raise DeixisError(f"{name_of(files.source)} holds no sentence with a translation.")
    if mode == "none":
        raise DeixisError("An audit runs the model without context by itself. Leave out --context none.")
    chosen = build_metrics(metrics.split(","), Options(**translator.metric_options()))
    lists = [word_list(name, translator.source_language, translator.target_language, encoding) for name in probes or ()]
    examples = translator.read_context(examples, mode, features, skip_bad)
    read, mode = translator.streams_in(examples), translator.context.resolve(mode)
    for stream in streams or ():
        if stream not in read:
            raise DeixisError(f"This model does not read '{stream}'. It reads: {', '.join(read) or 'text alone'}.")
    report = run(translator, examples, chosen, [Probe(words, examples) for words in lists], streams or None, seed)
    print(json.dumps(report | {"context": mode}, ensure_ascii=False) if as_json else _described(report))


def _described(report: dict[str, Any]) -> str:
    conditions = list(report["log_probability"])
    lines = [(name, scores, 1) for name, scores in report["metrics"].items()]
    lines.append(("reference log-probability", report["log_probability"], 3))
    lines += [("outputs changed, %", report["changed"], 1)] * bool(report["changed"])
    lines += [(f"{name} recovered, % of {probe['n']}", probe, 1) for name, probe in report["probes"].items()]
    rows = [
        [
            name,
            *(shown(scores[one], digits) if one in scores else "" for one in conditions),
            shown_p(scores.get("shuffled", {})),
        ]
        for name, scores, digits in lines
    ]
    header = [f"{report['n']:,} segments", *conditions, "p, shuffled" if report["streams"] else ""]
    return f"{Table(header, rows).plain()}\n\n{report['verdict']}"
