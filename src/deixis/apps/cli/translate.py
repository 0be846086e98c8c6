"""`deixis translate`."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from deixis.apps.cli import options
from deixis.core.errors import DeixisError
from deixis.core.files import check_output


def translate(
    text: options.Texts = None,
    models: options.Models = None,
    input_: Annotated[Path | None, Option("--input", "-i", help="Text, subtitles, a catalogue: see --format.")] = None,
    output: options.Output = None,
    from_: options.From = None,
    to: options.To = None,
    image: options.Image = None,
    images: options.Images = None,
    image_list: options.ImageList = None,
    features: options.Features = None,
    docids: options.Docids = None,
    context: options.Context = "auto",
    no_context: options.NoContext = False,
    readings: options.Readings = None,
    image_text_model: options.ImageTextModel = None,
    skip_bad: options.SkipBad = False,
    form: Annotated[
        str | None,
        Option(
            "--format",
            help="lines, jsonl, prose, markdown, html, srt, vtt, ass, csv, tsv or xlsx. By default, by extension.",
        ),
    ] = None,
    encoding: options.LikelyEncoding = None,
    columns: options.Columns = None,
    image_column: options.ImageColumn = None,
    header: Annotated[bool, Option(help="Whether the table has a header. Without one, columns go by number.")] = True,
    line_length: Annotated[int, Option(min=10, max=1000, help="Wrap subtitles at this many characters.")] = 42,
    reading_speed: Annotated[float, Option(min=1, help="List cues of more characters a second than this.")] = 21,
    glossary: options.Glossary = None,
    protect: Annotated[bool, Option(help="Make addresses, placeholders and numbers come through unchanged.")] = True,
    local_numbers: Annotated[
        bool, Option("--local-numbers", help="Let the model change a number's separators: 1,250.5 to 1.250,5.")
    ] = False,
    cache: Annotated[Path | None, Option(help="An SQLite file that keeps translations for the next run.")] = None,
    beam: Annotated[int | None, Option(help="1 is greedy. By default the model's own, usually 5.")] = None,
    nbest: Annotated[int | None, Option(min=1, help="Give this many distinct translations, as JSON.")] = None,
    length_penalty: Annotated[float | None, Option(help="Higher favours longer output.")] = None,
    max_length_ratio: Annotated[float | None, Option(help="Output tokens allowed for each input token.")] = None,
    guidance: Annotated[
        float | None, Option(help="For a trained picture model. Above 1 it leans on the picture harder.")
    ] = None,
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
    precision: options.Precision = "auto",
    device: options.Device = "auto",
    threads: options.Threads = None,
    as_json: options.Json = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Translate sentences or a file. A file comes back in its own format."""
    from deixis.apps.cli.translate_input import Input, json_lines
    from deixis.core.languages import base_language, language_code
    from deixis.corpus.examples import Files
    from deixis.corpus.glossary import read_glossary
    from deixis.corpus.lines import STDIN, likely_encoding
    from deixis.formats.base import Settings

    if not sample and (temperature, top_k, top_p) != (None, None, None):
        raise DeixisError("--temperature, --top-k and --top-p apply only with --sample. Add it.")
    if sample and cache:
        raise DeixisError("A cache would give every repeat the same sample. Leave out --cache or --sample.")
    files = Files(source=input_ or STDIN, images=images, image_list=image_list, features=features, docids=docids)
    if output:
        check_output(output, [*files.paths().values(), *(image or ()), glossary], overwrite)
        if cache and cache.resolve() == output.resolve():
            raise DeixisError(f"{output} is also the cache. Choose another name.")
    terms, as_json = glossary and read_glossary(glossary), as_json or bool(nbest)
    language = base_language(language_code(from_ or "en"))
    encoding = encoding or likely_encoding(files.source, language)
    settings = Settings(encoding, language, columns or (), image_column, images, header, line_length, reading_speed)
    given = Input(text, files, image or [], form, settings, output, as_json)
    total, pictured = given.check()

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
    from deixis.perception.attach import wanted_pictures
    from deixis.translation.guided.readings import parse_readings
    from deixis.translation.streaming import FileJob

    mode = options.mode(context, no_context)
    if pictured and not features and translator.context.picture_stream(mode):
        wanted_pictures(pictured, skip_bad)
    given.document.settings = replace(settings, language=base_language(translator.source_language or language))
    if text and translator.context.default == "guided" and not (as_json or prefix or features):
        given.cut_into_sentences(as_documents=translator.context.resolve(mode) == "guided")
        total = sum(block.size for block in given.blocks())
    choices: dict[str, Any] = {
        "prefixes": prefix,
        "glossary": terms,
        "banned": ban or None,
        "sample": sample or None,
        "detokenize": detokenize or not given.is_segments,
        "nbest": nbest,
        "protect": protect,
        "local_numbers": local_numbers,
        "beam": beam,
        "length_penalty": length_penalty,
        "max_length_ratio": max_length_ratio,
        "no_repeat_ngram": no_repeat_ngram,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "seed": seed,
    }
    choices |= {} if guidance is None else {"guidance": guidance}
    if readings:
        choices["readings"] = translator.checked_readings(parse_readings(readings), mode)
    job = FileJob(translator, choices, mode, features, skip_bad, given.is_one_document)
    if cache:
        job.use_cache(cache, has_pictures=bool(pictured or features or image or image_column))
    with closing(job.run(given.blocks(), total)) as results:
        if as_json:
            json_lines(results, translator.context.resolve(mode), given.is_segments, output)
        else:
            given.document.write((block.render([one.text for one in found]) for block, found in results), output)
