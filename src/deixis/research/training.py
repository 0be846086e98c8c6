"""`deixis.train`. Its arguments become tables of recipe values, which `plan` lays over the recipe."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from deixis.core.config import assign, merge
from deixis.core.errors import DeixisError
from deixis.core.ranks import joined
from deixis.perception.segment_store import SegmentStore
from deixis.research.corpora import split_files
from deixis.research.inputs import Corpus, Features, File, Texts, is_file, names_in, path_of
from deixis.research.results import Training
from deixis.training import run, run_folder
from deixis.training.plan import plan
from deixis.training.recipe import Recipe


def train(
    recipe: File | None = None,
    *,
    out: File,
    data: File | None = None,
    source: Corpus | None = None,
    target: Texts | None = None,
    images: File | None = None,
    image_list: File | None = None,
    features: Features | None = None,
    docids: File | None = None,
    blank_lines: bool = False,
    regions: File | None = None,
    valid_source: Corpus | None = None,
    valid_target: Texts | None = None,
    valid_image_list: File | None = None,
    valid_features: Features | None = None,
    valid_docids: File | None = None,
    from_: str | None = None,
    to: str | None = None,
    encoder: File | None = None,
    layout: str | None = None,
    captions: Corpus | None = None,
    init: File | None = None,
    adapters: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | Sequence[str] | None = None,
    encoding: str | None = None,
    skip_bad: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    device: str = "auto",
) -> Training:
    """Train a translator into the folder `out`, as `deixis train` does. Each keyword is the flag of its name.

    `settings` stands for --set, as in `{"training.epochs": 5}`.
    """
    folder = Path(out)
    run_folder.check_folder(folder, resume, overwrite)
    if adapters and not (init or recipe or resume):
        raise DeixisError("Adapters go on a trained model. Name it with --init.")
    if init is not None and not is_file(init):
        raise DeixisError("`init` is a model's folder or name. A loaded Translator is packed, and cannot be trained.")

    by_picture = {"images": images, "regions": regions, "blank_lines": blank_lines or None}
    train_files = _files(source, target, features, encoding, image_list=image_list, docids=docids, **by_picture)
    valid_beside: dict[str, Any] = {"image_list": valid_image_list, "docids": valid_docids}
    adds_context_to_recipe = recipe and source is None and (features is not None or images or regions)
    if valid_source is not None or adds_context_to_recipe:  # validation finds its pictures in the same places
        valid_beside |= by_picture
        if valid_features is None:
            valid_features = _shared_features(path_of(features))
    data_choices = _table(
        train=train_files,
        valid=_files(valid_source, valid_target, valid_features, encoding, **valid_beside),
        source_language=from_,
        target_language=to,
        picture_encoder=encoder and os.fspath(encoder),
        layout=layout,
        captions=_files(captions, None, None, encoding),
        encoding=encoding,
        skip_bad=skip_bad or None,
    )
    choices = _table(seed=seed, training=_table(init=init and os.fspath(init)), data=data_choices)
    if adapters:
        model = {"encoder": {"adapter": adapters}, "decoder": {"adapter": adapters}}
        choices = merge(choices, {"training": {"freeze": True}, "model": model})

    changes = list(settings.items()) if isinstance(settings, Mapping) else names_in(settings)
    if resume and not recipe and source is None:
        stored = run_folder.stored_recipe(folder)
        if stored is None:
            raise DeixisError(f"{folder} holds no run to resume. Check --out, or give the whole command again.")
        planned = Recipe.parse(assign(merge(stored, choices), changes), "--set")
    else:
        earlier_run = folder if resume and folder.exists() else path_of(init)
        planned = plan(os.fspath(recipe) if recipe else None, path_of(data), choices, changes, earlier_run)
    with joined(device) as ranks:
        summary = run.train(planned, folder, resume=resume, overwrite=overwrite, device=device, ranks=ranks)
    return Training.of(summary, folder)


def _files(source: Any, target: Any, features: Any, encoding: str | None, **beside: Any) -> dict[str, Any]:
    """One split's table. Its paths count from the working folder, not from `data`."""
    table = _table(**split_files(source, target, features, encoding, **beside))
    return {key: Path(value).absolute() if is_file(value) else value for key, value in table.items()}


def _table(**values: Any) -> dict[str, Any]:
    """Recipe values, without those that were left out."""
    return {key: value for key, value in values.items() if value is not None and value != {}}


def _shared_features(features: Path | None) -> Path | None:
    """`features`, if they are looked up by picture. Those that go by line cannot serve validation too."""
    if not features or not (features.is_dir() or features.suffix == ".tsv"):
        return None
    if SegmentStore.holds(features):
        return None
    return features
