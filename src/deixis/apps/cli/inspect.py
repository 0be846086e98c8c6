"""`deixis inspect`."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Option

from deixis.apps.cli import options
from deixis.core.errors import DeixisError, check_choice
from deixis.core.files import check_output, write_bytes
from deixis.core.report import log


def inspect(
    text: options.Texts = None,
    output: Annotated[Path, Option("--output", "-o", help="An .html page, a .png figure or a .pdf.")] = Path(
        "inspect.html"
    ),
    models: options.Models = None,
    input_: Annotated[Path | None, Option("--input", "-i", help="Any file that `deixis translate` takes.")] = None,
    from_: options.From = None,
    to: options.To = None,
    image: options.Image = None,
    images: options.Images = None,
    image_list: options.ImageList = None,
    features: options.Features = None,
    docids: options.Docids = None,
    blank_lines: options.BlankLines = False,
    regions: options.Regions = None,
    detector: options.Detector = None,
    labels: options.Labels = None,
    context: options.Context = "auto",
    readings: options.Readings = None,
    image_text_model: options.ImageTextModel = None,
    glossary: options.Glossary = None,
    skip_bad: options.SkipBad = False,
    form: Annotated[str | None, Option("--format", help="As for `deixis translate`.")] = None,
    encoding: options.LikelyEncoding = None,
    columns: options.Columns = None,
    image_column: options.ImageColumn = None,
    first: Annotated[int, Option(min=1, metavar="N", help="The first segment to show.")] = 1,
    count: Annotated[int, Option(min=1, max=2000, metavar="N", help="How many to show. A PNG shows one.")] = 50,
    cells: Annotated[
        int, Option(min=0, max=16, metavar="N", help="Cover N x N parts of a picture in turn; 0 covers none.")
    ] = 4,
    precision: options.Precision = "auto",
    device: options.Device = "auto",
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Show what a translation drew on: the words, the picture and the document."""
    from deixis.apps.cli.translate_input import Input
    from deixis.core.languages import base_language, language_code
    from deixis.corpus.examples import Files
    from deixis.corpus.glossary import read_glossary
    from deixis.corpus.lines import STDIN, likely_encoding
    from deixis.formats.base import Settings

    check_choice("kind of output", suffix := output.suffix.lower(), [".html", ".png", ".pdf"])
    files = Files(
        source=input_ or STDIN,
        images=images,
        image_list=image_list,
        features=features,
        docids=docids,
        regions=regions,
        blank_lines=blank_lines,
    )
    check_output(output, [*files.paths().values(), *(image or ()), glossary], overwrite)
    terms = read_glossary(glossary) if glossary else None
    language = base_language(language_code(from_ or "en"))
    settings = Settings(
        encoding or likely_encoding(files.source, language),
        language,
        columns or (),
        image_column,
        images,
        blank_lines=blank_lines,
    )
    given, count = Input(text, files, image or [], form, settings, None, True), 1 if suffix == ".png" else count
    stream = (one for block in given.blocks() for one in block.examples)
    # Rows of features are counted against the whole input.
    examples = list(stream if features else islice(stream, first + count))
    if len(examples) < first:
        raise DeixisError(f"The input has {len(examples):,} segment(s), so there is no number {first:,} to show.")

    translator = options.load(
        models,
        threads,
        from_=from_,
        to=to,
        device=device,
        precision=precision,
        image_text_model=image_text_model,
        detector=detector,
        labels=labels,
    )
    from deixis.corpus.documents import placed
    from deixis.translation.guided.documents import Window
    from deixis.translation.guided.readings import parse_readings
    from deixis.viewing.explain import explain

    if translator.engine.speech:
        raise DeixisError("`deixis inspect` shows written sources. For a model of speech, try `deixis audit`.")
    if len(examples) >= first + count and suffix != ".png":
        log.info(f"Showing {count:,} segments from number {first:,}. For others, pass --first or --count.")
    if translator.context.resolve(context) == "guided":
        examples = Window().carried(examples, given.is_one_document)
    elif translator.context.reads_documents(context):  # the later sentences count too
        examples += stream
        examples = placed([replace(one, document="") for one in examples] if given.is_one_document else examples)
    shown = slice(first - 1, first - 1 + count)
    read = translator.read_context(examples if features else examples[shown], context, features, skip_bad)
    read = read[shown] if features else read
    checked = translator.checked_readings(parse_readings(readings or ()), context)
    results = translator.translate_examples(read, glossary=terms, readings=checked)
    explanation = explain(translator, examples[shown], read, results, cells, terms)
    if suffix == ".html":
        from deixis.viewing.page import as_page

        write_bytes(output, as_page(explanation).encode())
    else:
        from deixis.viewing.figures import write_figures

        write_figures(explanation, output)
    print(output)
