"""Reading a recipe's training and validation data, with their picture features."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import torch

from deixis.core.errors import DeixisError
from deixis.core.example import Example
from deixis.core.report import log
from deixis.corpus.examples import Files, read_examples, targets_of
from deixis.models.folder import StreamInfo
from deixis.perception.attach import attach_store
from deixis.perception.cached import cached_stores
from deixis.perception.encoders import DEFAULT_ENCODER, encoder_name
from deixis.perception.store import FeatureStore
from deixis.perception.views import View
from deixis.training.recipe import DataConfig, Recipe
from deixis.translation.context import check_store

_HELD_OUT_SHARE, _HELD_OUT_AT_MOST = 0.05, 1000


@dataclass(frozen=True)
class Corpus:
    train: list[Example]
    valid: list[Example]
    streams: dict[str, StreamInfo]
    captions: list[Example]  # with a picture and no translation

    def digest(self) -> str:
        """Tells a resumed run whether its data is still the same."""
        digest = hashlib.sha256()
        for example in (*self.train, *self.valid, *self.captions):
            digest.update(repr((example.source, example.target, example.has_picture)).encode())
        return digest.hexdigest()


def read_corpus(recipe: Recipe, device: torch.device, inherited: StreamInfo | None = None) -> Corpus:
    """`inherited` describes the pictures of the model that training starts from."""
    data = recipe.data
    parts = [(files, read_examples(files, data.encoding)) for files in (data.train, data.valid) if files]
    for files, examples in parts:
        targets_of([one for one in examples if not (recipe.model.has_side_task and one.has_picture)])
        if not any(example.source and example.target for example in examples):
            raise DeixisError(f"{files.source} holds no sentence with a translation.")
    if any(example.has_document for example in parts[0][1]):
        log.warning("This recipe does not read documents. Each segment is taken alone.")

    splits: list[list[Example]] = []
    stream = inherited
    for files, examples in parts:
        if "image" in recipe.model.streams:
            examples, stream = _with_pictures(examples, files, data, stream, device)
        elif files.features or any(example.has_picture for example in examples):
            if data.missing_pictures == "drop":  # a text-only baseline on the same lines
                examples = [one for one in examples if one.has_picture and not one.picture_is_missing]
            elif not data.name and not splits:
                log.warning("This recipe has no picture fusion. The pictures are ignored.")
        splits.append(examples)
    captions = [one for one in splits[0] if not one.target] if recipe.model.has_side_task else []
    if data.captions:
        captions += _with_pictures(read_examples(data.captions, data.encoding), data.captions, data, stream, device)[0]
    if recipe.model.has_side_task:
        splits = [[one for one in examples if one.target] for examples in splits]
    train, valid = splits if len(splits) == 2 else _hold_out(splits[0])
    streams = {"image": stream} if stream and "image" in recipe.model.streams else {}
    return Corpus(train, valid, streams, [one for one in captions if one.source and one.has_picture])


def present_pictures(examples: list[Example], data: DataConfig) -> list[Example]:
    """Where the recipe says that only some lines have a picture, a missing file is no picture."""
    partial = data.missing_pictures != "error"
    return [replace(one, image=None) if partial and one.picture_is_missing else one for one in examples]


def _with_pictures(
    examples: list[Example], files: Files, data: DataConfig, stream: StreamInfo | None, device: torch.device
) -> tuple[list[Example], StreamInfo]:
    chosen = encoder_name(data.picture_encoder) if data.picture_encoder else None
    view = data.view or (stream.view if stream else View())
    if files.features:
        width, layout = (stream.width, stream.layout) if stream else (None, None)
        store = FeatureStore.open(files.features, width, data.layout or layout)
    else:
        examples = present_pictures(examples, data)
        encoder = chosen or (stream and stream.encoder) or DEFAULT_ENCODER
        store = cached_stores(examples, encoder, [view], data.skip_bad, device).get(view)  # type: ignore[assignment]
    if store:
        if stream is None:
            # A store says what made it. Of another program's file, only the recipe can.
            encoder, view = (store.encoder, store.view) if store.encoder else (chosen, view)  # type: ignore[assignment]
            stream = StreamInfo(
                width=store.width, encoder=encoder, form=view.form, layer=view.layer, layout=store.layout
            )
        check_store(store, stream)
        examples = attach_store(examples, store, data.skip_bad, data.missing_pictures != "error")
    pictured = [example for example in examples if example.has_picture]
    if stream is None or (not pictured and data.missing_pictures == "drop"):
        raise DeixisError(
            f"This recipe reads pictures, but no line of {files.source} has one. "
            "Pass --images and --image-list, --features, or JSON Lines with an 'image' field."
        )
    if len(pictured) < len(examples):
        fate = "left out" if data.missing_pictures == "drop" else "taken as text"
        log.warning(
            f"{files.source}: {len(pictured):,} of {len(examples):,} lines have a picture. The rest are {fate}."
        )
    return pictured if data.missing_pictures == "drop" else examples, stream


def _hold_out(examples: list[Example]) -> tuple[list[Example], list[Example]]:
    """The same split for every seed, so that runs can be compared and ensembled."""
    pairs = list(dict.fromkeys((one.source, one.target, one.image) for one in examples if one.source and one.target))
    if len(pairs) < 2:
        raise DeixisError("The corpus has only one distinct pair, so none can be held out for validation. Add more.")
    count = min(max(round(len(pairs) * _HELD_OUT_SHARE), 1), _HELD_OUT_AT_MOST)
    held = {pairs[index] for index in np.random.default_rng(0).choice(len(pairs), count, replace=False)}
    train = [one for one in examples if (one.source, one.target, one.image) not in held]
    valid = list({key: one for one in examples if (key := (one.source, one.target, one.image)) in held}.values())
    log.info(f"Holding out {len(valid):,} of {len(examples):,} pairs for validation.")
    return train, valid
