"""`deixis translate` and `deixis score`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from deixis.apps.cli import options
from deixis.core.errors import DeixisError, check_counts
from deixis.core.example import Example
from deixis.core.files import check_output

if TYPE_CHECKING:
    from deixis import Translation


def translate(
    text: Annotated[list[str] | None, Argument(help="Sentences. Without these or -i, standard input is read.")] = None,
    models: options.Models = None,
    input_: options.Input = None,
    output: options.Output = None,
    from_: options.From = None,
    to: options.To = None,
    image: Annotated[list[Path] | None, Option(help="A picture for all the text, or one for each sentence.")] = None,
    images: options.Images = None,
    image_list: options.ImageList = None,
    features: options.Features = None,
    docids: options.Docids = None,
    context: options.Context = "auto",
    no_context: options.NoContext = False,
    skip_bad: options.SkipBad = False,
    form: options.Format = None,
    encoding: options.Encoding = "utf-8",
    beam: Annotated[int | None, Option(help="1 is greedy. By default the model's own, usually 5.")] = None,
    nbest: Annotated[int | None, Option(min=1, help="Give this many distinct translations, as JSON.")] = None,
    length_penalty: Annotated[float | None, Option(help="Higher favours longer output.")] = None,
    max_length_ratio: Annotated[float | None, Option(help="Output tokens allowed for each input token.")] = None,
    prefix: Annotated[str | None, Option(help="Start every translation with this text.")] = None,
    ban: Annotated[list[str] | None, Option(metavar="WORD", help="Never write this word or phrase.")] = None,
    no_repeat_ngram: Annotated[int | None, Option(metavar="N", help="Never repeat a run of N tokens.")] = None,
    sample: Annotated[bool, Option("--sample", help="Draw at random from the model.")] = False,
    temperature: Annotated[float | None, Option(help="For --sample. Higher is more varied.")] = None,
    top_k: Annotated[int | None, Option(help="For --sample: only the K likeliest tokens.")] = None,
    top_p: Annotated[float | None, Option(help="For --sample: only the likeliest that sum to P.")] = None,
    seed: Annotated[int | None, Option(help="For --sample.")] = None,
    detokenize: Annotated[
        bool, Option("--detokenize", help="Join the tokens of a model that writes them apart.")
    ] = False,
    batch_size: options.BatchSize = 64,
    precision: options.Precision = "float32",
    device: options.Device = "auto",
    threads: options.Threads = None,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Translate sentences or a file, one line out for each line in."""
    from deixis.corpus.examples import Files, examples_from_texts, read_examples
    from deixis.corpus.lines import STDIN

    if text and (input_ or images or image_list or docids):
        raise DeixisError("Give sentences (with --image), or files (-i, --images, --image-list, --docids), not both.")
    if not sample and (temperature, top_k, top_p) != (None, None, None):
        raise DeixisError("--temperature, --top-k and --top-p apply only with --sample. Add it.")
    files = Files(source=input_ or STDIN, images=images, image_list=image_list, features=features, docids=docids)
    if output:
        check_output(output, [*files.paths().values(), *(image or ())], overwrite)
    examples = examples_from_texts(text) if text else read_examples(files, encoding, form)
    if image:
        examples = _with_images(examples, image)

    translator = options.load(
        models, threads, from_=from_, to=to, device=device, precision=precision, batch_size=batch_size
    )
    results = translator.translate_examples(
        translator.read_context(examples, "none" if no_context else context, features, skip_bad),
        prefixes=[prefix] * len(examples),
        nbest=nbest,
        detokenize=detokenize,
        beam=beam,
        length_penalty=length_penalty,
        max_length_ratio=max_length_ratio,
        banned=ban or None,
        no_repeat_ngram=no_repeat_ngram,
        sample=sample or None,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        seed=seed,
    )
    if as_json or nbest:
        mode = options.mode(context, no_context)
        records = (
            one.extra | _record(result) | {"context": mode} for one, result in zip(examples, results, strict=True)
        )
        options.write_lines((json.dumps(record, ensure_ascii=False) for record in records), output)
    else:
        options.write_lines((result.text for result in results), output)


def score(
    models: options.Models = None,
    input_: options.Input = None,
    target: options.Target = None,
    output: options.Output = None,
    from_: options.From = None,
    to: options.To = None,
    images: options.Images = None,
    image_list: options.ImageList = None,
    features: options.Features = None,
    docids: options.Docids = None,
    context: options.Context = "auto",
    no_context: options.NoContext = False,
    skip_bad: options.SkipBad = False,
    form: options.Format = None,
    encoding: options.Encoding = "utf-8",
    batch_size: options.BatchSize = 64,
    precision: options.Precision = "float32",
    device: options.Device = "auto",
    threads: options.Threads = None,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Give the log-probability of each translation, given its source."""
    from deixis.corpus.examples import Files, read_examples, targets_of
    from deixis.corpus.lines import STDIN

    files = Files(
        source=input_ or STDIN, target=target, images=images, image_list=image_list, features=features, docids=docids
    )
    if output:
        check_output(output, files.paths().values(), overwrite)
    examples = read_examples(files, encoding, form)
    targets_of(examples)
    translator = options.load(
        models, threads, from_=from_, to=to, device=device, precision=precision, batch_size=batch_size
    )
    scores = translator.score_examples(
        translator.read_context(examples, "none" if no_context else context, features, skip_bad)
    )
    if as_json:
        mode = options.mode(context, no_context)
        records = ({"log_probability": one.log_probability, "tokens": one.tokens, "context": mode} for one in scores)
        options.write_lines(map(json.dumps, records), output)
    else:
        options.write_lines((f"{one.log_probability:.6f}" for one in scores), output)


def _with_images(examples: list[Example], pictures: list[Path]) -> list[Example]:
    if any(example.has_picture for example in examples):
        raise DeixisError("The input names its own pictures. Leave out --image.")
    pictures = pictures * len(examples) if len(pictures) == 1 else pictures
    check_counts("The text", len(examples), "--image", len(pictures))
    return [replace(example, image=picture) for example, picture in zip(examples, pictures, strict=True)]


def _record(result: "Translation") -> dict[str, Any]:
    record = {"translation": result.text, "score": result.score, "log_probability": result.log_probability}
    return record | ({"alternatives": list(map(_record, result.alternatives))} if result.alternatives else {})
