"""`deixis translate`."""

from collections import deque
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from deixis.apps.cli import options
from deixis.core.errors import DeixisError
from deixis.core.files import check_output

if TYPE_CHECKING:
    from deixis import Translator


def translate(
    text: options.Texts = None,
    models: options.Models = None,
    input_: Annotated[Path | None, Option("--input", "-i", help="Text, subtitles, a catalogue or a recording.")] = None,
    output: options.Output = None,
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
    video: Annotated[Path | None, Option(help="The film of the subtitles. Each cue gets its keyframe.")] = None,
    speech_model: options.SpeechModel = None,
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
    line_length: options.LineLength = 42,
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
        float | None, Option(help="For a model trained on context. Above 1 it leans on that harder.")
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
    from deixis.core.ranks import joined
    from deixis.corpus.examples import Files
    from deixis.corpus.glossary import read_glossary
    from deixis.corpus.lines import STDIN, likely_encoding
    from deixis.formats import is_recording
    from deixis.formats.base import Settings

    if not sample and (temperature, top_k, top_p) != (None, None, None):
        raise DeixisError("--temperature, --top-k and --top-p apply only with --sample. Add it.")
    if sample and cache:
        raise DeixisError("A cache would give every repeat the same sample. Leave out --cache or --sample.")
    files = Files(
        source=input_ or STDIN,
        images=images,
        image_list=image_list,
        features=features,
        docids=docids,
        regions=regions,
        blank_lines=blank_lines,
    )
    if output:
        check_output(output, [*files.paths().values(), *(image or ()), glossary, video, labels], overwrite)
        if cache and cache.resolve() == output.resolve():
            raise DeixisError(f"{output} is also the cache. Choose another name.")
    terms, as_json = glossary and read_glossary(glossary), as_json or bool(nbest)
    choices: dict[str, Any] = {
        "prefixes": prefix,
        "glossary": terms,
        "banned": ban or None,
        "sample": sample or None,
        "detokenize": detokenize,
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

    def load(source_language: str | None) -> "Translator":
        helpers = {"image_text_model": image_text_model, "detector": detector, "labels": labels}
        running = {"device": device, "precision": precision, "batch_size": batch_size}
        return options.load(models, threads, from_=source_language, to=to, **helpers, **running)

    mode, translator, name = options.mode(context, no_context), None, None
    with ExitStack() as stack:
        ranks = stack.enter_context(joined(device))
        if ranks.count > 1 and not text and (is_recording(files.source) or not files.source.is_file()):
            raise DeixisError("Several ranks each read the input. Give it as a file of text, with -i.")
        if is_recording(files.source):
            from deixis.apps.cli import recordings

            options.start_torch(threads)
            heard = recordings.Recording(files.source, output, form, as_json, line_length)
            if recordings.reads_speech(models):
                heard.write_with(load(from_), mode, choices)
                return
            translator = heard.prepare(speech_model, from_, device, precision, load)
            transcript, form = stack.enter_context(heard.transcribed())
            files, name = files.model_copy(update={"source": transcript}), f"The transcript of {files.source}"
        elif speech_model:
            raise DeixisError("--speech-model goes with a recording, such as -i talk.mp4.")
        language = base_language(language_code(from_ or "en"))
        encoding = encoding or likely_encoding(files.source, language)
        layout = columns or (), image_column, images, header, line_length, reading_speed, blank_lines
        given = Input(text, files, image or [], form, Settings(encoding, language, *layout), output, as_json, video)
        given.document.name = name or given.document.name
        total, pictured = given.check()

        translator = translator or load(from_)
        from deixis.perception.attach import wanted_pictures
        from deixis.translation.guided.readings import parse_readings
        from deixis.translation.streaming import FileJob

        if pictured and not features and translator.context.picture_stream(mode):
            wanted_pictures(pictured, skip_bad)
        language = base_language(translator.source_language or language)
        given.document.settings = replace(given.document.settings, language=language)
        is_by_sentence = translator.context.default == "guided" or translator.engine.reads_documents
        if text and is_by_sentence and not (as_json or prefix or features):
            given.cut_into_sentences(as_documents=translator.context.reads_documents(mode))
            total = sum(block.size for block in given.blocks())
        choices["detokenize"] = detokenize or not given.is_segments
        choices |= {"drew_on": True} if as_json and translator.engine.reads_documents else {}
        if readings:
            choices["readings"] = translator.checked_readings(parse_readings(readings), mode)
        job = FileJob(translator, choices, mode, features, skip_bad, given.is_one_document, ranks=ranks)
        if cache:
            job.use_cache(cache, has_pictures=bool(pictured or features or image or image_column or video))
        results = stack.enter_context(closing(job.run(given.blocks(), total)))
        if not ranks.leads:
            deque(results, maxlen=0)  # it does its share, and the leader writes
        elif as_json:
            json_lines(results, translator.context.resolve(mode), given.is_segments, output)
        else:
            given.document.write((block.render([one.text for one in found]) for block, found in results), output)
