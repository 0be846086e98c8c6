"""What a caller gives: a model by name or loaded, and a corpus on disk or in memory.

In memory, a corpus is a list of sources, or of records with the fields of JSON Lines. It goes through the same checks
as a file, and a record's picture may also be a PIL image.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from deixis.core.errors import DeixisError, check_counts
from deixis.core.example import AUDIO, IMAGE, VIDEO, Example
from deixis.corpus.jsonl import to_example
from deixis.corpus.lines import checked_text, read_lines
from deixis.corpus.picture_names import PictureFinder
from deixis.translation.results import Translation

if TYPE_CHECKING:
    from deixis.translation.translator import Translator

File: TypeAlias = str | PathLike[str]
Texts: TypeAlias = File | Iterable[str] | Iterable[Translation]
Corpus: TypeAlias = File | Iterable[str] | Iterable[Mapping[str, Any]]
Features: TypeAlias = File | np.ndarray
# The command line gives a function, which is handed the sources so that it can find their language.
Model: TypeAlias = "File | Sequence[File] | Translator | Callable[[Iterable[str]], Translator]"


def is_file(value: object) -> bool:
    return isinstance(value, str | PathLike)


def path_of(value: Any) -> Path | None:
    """None for what is absent or in memory."""
    return Path(value) if is_file(value) else None


def listed(values: Any, name: str) -> list[Any]:
    if isinstance(values, Mapping | bytes) or not isinstance(values, Iterable):
        raise DeixisError(f"`{name}` is {type(values).__name__}. Give a path, or a list with one entry a segment.")
    return list(values)


def names_in(names: str | Iterable[File] | None) -> list[str]:
    """From a list, or from one name."""
    if isinstance(names, str | PathLike):
        return [os.fspath(names)]
    given = list(names or ()) if isinstance(names, Iterable | None) else [names]
    for name in given:
        if not is_file(name):
            raise DeixisError(f"{name!r} is no string. Give its name; a class gets one from deixis.plugins.register.")
    return [os.fspath(name) for name in given]


def metrics_in(metrics: str | Iterable[str]) -> list[str]:
    """From a list, or from a text with commas."""
    return ",".join(names_in(metrics)).split(",")


def translator_of(model: Model, from_: str | None, to: str | None, sources: Iterable[str] = ()) -> "Translator":
    """A name is loaded in float32, so that scores do not depend on the batch."""
    from deixis.core.languages import base_language, language_code
    from deixis.translation.translator import Translator

    if callable(model):
        return model(sources)
    if not isinstance(model, Translator):
        if not is_file(model) and not (isinstance(model, Sequence) and all(map(is_file, model))):
            raise DeixisError(f"The model is {type(model).__name__}. Give a folder, a name or a Translator.")
        return Translator.load(model, from_=from_, to=to, precision="float32")
    for asked, loaded in ((from_, model.source_language), (to, model.target_language)):
        if asked and loaded and base_language(language_code(asked)) != base_language(loaded):
            raise DeixisError(f"This Translator was loaded for '{loaded}', not '{asked}'. Load it again for that.")
    return model


def examples_of(
    source: Corpus,
    target: Texts | None = None,
    *,
    features: Features | None = None,
    form: str | None = None,
    encoding: str | None = None,
    **beside: Any,
) -> list[Example]:
    """`beside` are other fields of `Files`. A file of `features` is left for the translator to read."""
    from deixis.corpus.examples import Files, read_examples  # here, since scoring two files needs no pydantic

    if path := path_of(source):
        files = Files(source=path, target=path_of(target), **beside)
        examples = read_examples(files, encoding, form)
        if target is not None and not is_file(target):
            targets = texts_of(target, "target")
            check_counts(files.source, len(examples), "`target`", len(targets))
            examples = [replace(example, target=text) for example, text in zip(examples, targets, strict=True)]
    else:
        refuse_files_beside(beside)
        examples = examples_from(records_of(source, target, encoding), path_of(beside.get("images")))
    return with_features(examples, features)


def refuse_files_beside(beside: Mapping[str, Any]) -> None:
    for name, value in beside.items():
        if value and name != "images":
            raise DeixisError(f"`{name}` goes with a file. In memory, give it as a field of each record.")


def texts_of(texts: Texts, name: str, encoding: str | None = None) -> list[str]:
    if path := path_of(texts):
        return read_lines(path, encoding)
    entries = [entry.text if isinstance(entry, Translation) else entry for entry in listed(texts, name)]
    return [checked_text(text, f"`{name}`, entry {number}") for number, text in enumerate(entries, 1)]


def records_of(source: Corpus, target: Texts | None = None, encoding: str | None = None) -> list[dict[str, Any]]:
    """Copies, with their paths as text."""
    records = []
    for number, entry in enumerate(listed(source, "source"), 1):
        if not isinstance(entry, str | Mapping):
            raise DeixisError(f"record {number} is {type(entry).__name__}. Give a string, or a dict with a 'source'.")
        record = {"source": entry} if isinstance(entry, str) else dict(entry)
        for key, value in record.items():
            if isinstance(value, PathLike):
                record[key] = os.fspath(value)
        records.append(record)
    if target is not None:
        targets = texts_of(target, "target", encoding)
        check_counts("`source`", len(records), "`target`", len(targets))
        for record, text in zip(records, targets, strict=True):
            record["target"] = text
    return records


def examples_from(records: Sequence[dict[str, Any]], images: Path | None) -> list[Example]:
    """Names of pictures count from `images`, and all others from the working folder."""
    from PIL.Image import Image

    pictures = PictureFinder(images or Path())
    media = PictureFinder(Path())
    examples = []
    for number, record in enumerate(records, 1):
        origin = f"record {number}"
        picture = record.get(IMAGE)
        if isinstance(picture, Image):
            record = record | {IMAGE: None}
        for key in ("source", "target", "correct", IMAGE, AUDIO, VIDEO):
            if not isinstance(record.get(key), str | None):
                raise DeixisError(f"{origin}: its '{key}' is {type(record[key]).__name__}, not a string.")
        example = to_example(record, origin, pictures, media)
        examples.append(example.with_input(IMAGE, picture) if isinstance(picture, Image) else example)
    return examples


def with_features(examples: list[Example], features: Features | None) -> list[Example]:
    """An array in memory is [segments, width], or [segments, positions, width]."""
    if features is None or is_file(features):
        return examples
    array = feature_array(features)
    check_counts("The input", len(examples), "`features`", len(array))
    return [example.with_features(IMAGE, np.atleast_2d(rows)) for example, rows in zip(examples, array, strict=True)]


def feature_array(features: Any) -> np.ndarray:
    array = np.asarray(features)
    if array.ndim not in (2, 3) or array.dtype.kind not in "fiu" or not np.isfinite(array).all():
        raise DeixisError("`features` must be finite numbers: [segments, width], or [segments, positions, width].")
    return array if array.dtype == np.float16 else array.astype(np.float32)
