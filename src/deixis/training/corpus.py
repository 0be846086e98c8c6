"""Reading a recipe's training and validation data, with their picture features."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from deixis.core.errors import DeixisError
from deixis.core.example import Example
from deixis.core.files import cache_folder
from deixis.core.report import log
from deixis.corpus.examples import Files, read_examples, targets_of
from deixis.models.folder import StreamInfo
from deixis.perception.attach import attach_store, wanted_pictures
from deixis.perception.encoders import DEFAULT_ENCODER, encoder_name, load_encoder
from deixis.perception.extract import extract, fingerprint
from deixis.perception.store import FeatureStore
from deixis.training.recipe import DataConfig, Recipe
from deixis.translation.context import check_store

_HELD_OUT_SHARE, _HELD_OUT_AT_MOST = 0.05, 1000


@dataclass(frozen=True)
class Corpus:
    train: list[Example]
    valid: list[Example]
    streams: dict[str, StreamInfo]

    def digest(self) -> str:
        """Tells a resumed run whether its data is still the same."""
        digest = hashlib.sha256()
        for example in (*self.train, *self.valid):
            digest.update(repr((example.source, example.target, example.has_picture)).encode())
        return digest.hexdigest()


def read_corpus(recipe: Recipe, device: torch.device, inherited: StreamInfo | None = None) -> Corpus:
    """`inherited` describes the pictures of the model that training starts from."""
    data = recipe.data
    parts = [(files, read_examples(files, data.encoding)) for files in (data.train, data.valid) if files]
    for files, examples in parts:
        targets_of(examples)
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
    train, valid = splits if len(splits) == 2 else _hold_out(splits[0])
    return Corpus(train, valid, {"image": stream} if stream and "image" in recipe.model.streams else {})


def _with_pictures(
    examples: list[Example], files: Files, data: DataConfig, stream: StreamInfo | None, device: torch.device
) -> tuple[list[Example], StreamInfo]:
    partial = data.missing_pictures != "error"
    chosen = encoder_name(data.picture_encoder) if data.picture_encoder else None
    if files.features:
        store: FeatureStore | None = FeatureStore.open(files.features)
    else:
        examples = [replace(one, image=None) if partial and one.picture_is_missing else one for one in examples]
        store = _cached_store(examples, chosen or (stream and stream.encoder) or DEFAULT_ENCODER, data, device)
    if store:
        stream = stream or StreamInfo(width=store.values.shape[-1], encoder=chosen or store.encoder)
        check_store(store, stream)
        examples = attach_store(examples, store, data.skip_bad, partial)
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


def _cached_store(examples: list[Example], encoder: str, data: DataConfig, device: torch.device) -> FeatureStore | None:
    """Extract once into the user's cache; later runs on the same pictures find the store there."""
    if not (wanted := list(wanted_pictures(examples, data.skip_bad).values())):
        return None
    key = fingerprint(f"{encoder} {data.skip_bad}", [Path(one.name) for one in wanted])
    folder = cache_folder() / "features" / key
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".queue"):  # runs side by side wait for the first one's features
        try:
            return FeatureStore.open(folder)
        except DeixisError:
            log.info(f"Encoding {len(wanted):,} pictures with {encoder}, into {folder}.")
            return extract(wanted, folder, load_encoder(encoder, device), encoder, resume=True, skip_bad=data.skip_bad)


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
