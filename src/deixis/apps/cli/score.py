"""`deixis score`."""

import json

from deixis.apps.cli import options
from deixis.core.files import check_output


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
    blank_lines: options.BlankLines = False,
    regions: options.Regions = None,
    detector: options.Detector = None,
    labels: options.Labels = None,
    context: options.Context = "auto",
    no_context: options.NoContext = False,
    image_text_model: options.ImageTextModel = None,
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
    from deixis.formats.writing import write_text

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
    if output:
        check_output(output, files.paths().values(), overwrite)
    examples = read_examples(files, encoding, form)
    targets_of([one for one in examples if not one.has_sound])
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
    scores = translator.score_examples(
        translator.read_context(examples, "none" if no_context else context, features, skip_bad)
    )
    if as_json:
        mode = translator.context.resolve(options.mode(context, no_context))
        records = ({"log_probability": one.log_probability, "tokens": one.tokens, "context": mode} for one in scores)
        write_text((json.dumps(record) + "\n" for record in records), output)
    else:
        write_text((f"{one.log_probability:.6f}\n" for one in scores), output)
