"""Matching the context that was given with the context that the models read."""

from collections.abc import Sequence

import numpy as np
import torch

from deixis.core.errors import DeixisError, check_choice
from deixis.core.example import Example
from deixis.core.report import log
from deixis.models.folder import StreamInfo
from deixis.perception.attach import attach_encoded, attach_store, wanted_pictures
from deixis.perception.encoders import PictureEncoder, load_encoder
from deixis.perception.store import FeatureStore

MODES = ("auto", "trained", "guided", "none")


class ContextReader:
    def __init__(self, streams: dict[str, StreamInfo], device: torch.device) -> None:
        self.picture, self.device = streams.get("image"), device
        self._encoder: PictureEncoder | None = None

    @staticmethod
    def resolve(mode: str) -> str:
        check_choice("context mode", mode, MODES)
        if mode == "guided":
            raise DeixisError("Guided context is not available for this model. Use --context trained or none.")
        return "trained" if mode == "auto" else mode

    def read(
        self, examples: Sequence[Example], mode: str, store: FeatureStore | None = None, skip_bad: bool = False
    ) -> list[Example]:
        """The examples with the features that the models need. Context unused or missing gets a notice."""
        if self.resolve(mode) == "none":
            return [example.without(["image", "document", *example.features]) for example in examples]
        if any(example.has_document for example in examples):
            log.warning("This model does not read documents. Each segment is taken alone.")
        if self.picture is None:
            if store or any(example.has_picture for example in examples):
                log.warning("This model was not trained to read pictures. They are ignored.")
            return list(examples)
        if store:
            check_store(store, self.picture)
            examples = attach_store(examples, store, skip_bad)
        if wanted := wanted_pictures(examples, skip_bad):
            examples = attach_encoded(examples, wanted, self._load_encoder(self.picture), skip_bad)
        for example in examples:
            _check_features(example, self.picture.width)
        if without := [example for example in examples if example.source and not example.has_picture]:
            log.warning(
                f"This model reads pictures, but {len(without):,} of {len(examples):,} segments have none "
                f"(first: {without[0].origin}). They are taken as text alone."
            )
        return list(examples)

    def _load_encoder(self, picture: StreamInfo) -> PictureEncoder:
        if picture.encoder is None:
            raise DeixisError(
                "This model was trained on a feature file, so its picture encoder is unknown. "
                "Pass features made the same way, with --features."
            )
        self._encoder = self._encoder or load_encoder(picture.encoder, self.device)
        return self._encoder


def check_store(store: FeatureStore, stream: StreamInfo) -> None:
    cure = f"Run `deixis extract --encoder {stream.encoder}`." if stream.encoder else "Use the same encoder."
    if store.encoder and stream.encoder and store.encoder != stream.encoder:
        raise DeixisError(f"{store.path} was made with {store.encoder}, but the model reads {stream.encoder}. {cure}")
    if store.values.shape[-1] != stream.width:
        raise DeixisError(
            f"{store.path}, row 1: has width {store.values.shape[-1]}, but the model reads {stream.width}. {cure}"
        )


def _check_features(example: Example, width: int) -> None:
    if (features := example.features.get("image")) is None:
        return
    if features.shape[1:] != (width,):
        raise DeixisError(f"{example.origin}: its features have width {features.shape[-1]}; the model reads {width}.")
    if not np.isfinite(features).all():
        raise DeixisError(f"{example.origin}: its features hold NaN or infinity. Extract them again.")
