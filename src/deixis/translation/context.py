"""Matching the context that was given with the context that the models read, or that guidance can use."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deixis.core.errors import DeixisError, check_choice
from deixis.core.example import Example
from deixis.core.languages import base_language
from deixis.core.report import log
from deixis.models.folder import StreamInfo
from deixis.perception.attach import attach_encoded, attach_store, wanted_pictures
from deixis.perception.encoders import PictureEncoder, encoder_name, load_encoder
from deixis.perception.image_text import DEFAULT_IMAGE_TEXT_MODEL, ImageTextModel
from deixis.perception.store import FeatureStore
from deixis.translation.engine import Engine
from deixis.translation.guided.documents import Window

MODES = ("auto", "trained", "guided", "none")


class ContextReader:
    def __init__(self, engine: Engine, is_imported: bool, image_text_model: str | None, precision: str) -> None:
        self.trained, self.device, self.precision = engine.streams.get("image"), engine.device, precision
        self.default = "guided" if is_imported and not any(model.fusions for model in engine.models) else "trained"
        self.is_english = base_language(engine.source.language or "en") == "en"
        self.image_text_model = encoder_name(image_text_model or DEFAULT_IMAGE_TEXT_MODEL)
        self._is_chosen, self._unavailable = bool(image_text_model), ""
        self._encoders: dict[StreamInfo, PictureEncoder] = {}
        self._matchers: dict[str, ImageTextModel] = {}

    def share(self, other: "ContextReader") -> None:
        """Use the other's picture models, whichever of the two comes to load them."""
        self.image_text_model, self._is_chosen, self.precision = (
            other.image_text_model,
            other._is_chosen,
            other.precision,
        )
        self._encoders, self._matchers = other._encoders, other._matchers

    def resolve(self, mode: str) -> str:
        check_choice("context mode", mode, MODES)
        return self.default if mode == "auto" else mode

    @property
    def matcher(self) -> ImageTextModel:
        if (name := self.image_text_model) not in self._matchers:
            self._matchers[name] = ImageTextModel(name, self.device, self.precision)
        return self._matchers[name]

    def picture_stream(self, mode: str) -> StreamInfo | None:
        """The features that pictures are turned into; None if they are of no use. Guidance loads its model now."""
        if self.resolve(mode) != "guided":
            return self.trained if mode != "none" else None
        if not self.is_english:
            self._unavailable = "Pictures can guide translation only from English."
        elif not self._unavailable or mode == "guided":
            try:
                return StreamInfo(width=self.matcher.width, encoder=self.image_text_model)
            except DeixisError as error:
                if mode == "guided" or self._is_chosen:
                    raise
                self._unavailable = f"Pictures need an image-text model. {error}"
        return None

    def read(
        self, examples: Sequence[Example], mode: str, store: FeatureStore | None = None, skip_bad: bool = False
    ) -> list[Example]:
        """The examples with the features that the mode needs. Context unused or missing gets a notice."""
        if mode == "none":
            return [example.without(["image", "document", *example.features]) for example in examples]
        is_guided = self.resolve(mode) == "guided"
        if is_guided:
            examples = [replace(one, is_guided=True) for one in Window().fill(examples)]
        elif any(example.has_document for example in examples):
            log.warning("This model does not read documents. Each segment is taken alone.")
        has_pictures = bool(store) or any(example.has_picture for example in examples)
        if (stream := self.picture_stream(mode) if has_pictures or not is_guided else None) is None:
            if has_pictures:
                reason = self._unavailable if is_guided else "This model was not trained to read pictures."
                log.warning(f"{reason} They are ignored.")
            return [example.without(["image"]) for example in examples] if is_guided else list(examples)
        if is_guided and mode == "auto" and not self._fits(examples, store, stream):
            log.warning(f"These features are not those of {stream.encoder}, which guides this model. They are ignored.")
            return [example.without(["image"]) for example in examples]
        if store:
            check_store(store, stream)
            examples = attach_store(examples, store, skip_bad)
        else:
            for example in examples:
                _check_features(example, stream.width)
        if wanted := wanted_pictures(examples, skip_bad):
            examples = attach_encoded(examples, wanted, self.encoder(stream), skip_bad)
        if not is_guided and (without := [one for one in examples if one.source and not one.has_picture]):
            log.warning(
                f"This model reads pictures, but {len(without):,} of {len(examples):,} segments have none "
                f"(first: {without[0].origin}). They are taken as text alone."
            )
        return list(examples)

    @staticmethod
    def _fits(examples: Sequence[Example], store: FeatureStore | None, stream: StreamInfo) -> bool:
        if store:
            return (store.encoder, store.view) == (stream.encoder, stream.view)
        return all(one.features["image"].shape == (1, stream.width) for one in examples if "image" in one.features)

    def encoder(self, stream: StreamInfo) -> PictureEncoder:
        if stream.encoder is None:
            raise DeixisError(
                "This model was trained on a feature file, so its picture encoder is unknown. "
                "Pass features made the same way, with --features."
            )
        if stream not in self._encoders:
            self._encoders[stream] = load_encoder(stream.encoder, [stream.view], self.device, self.precision)
        return self._encoders[stream]


def check_store(store: FeatureStore, stream: StreamInfo) -> None:
    flags = f"--encoder {stream.encoder}{stream.view.flags}"
    cure = f"Run `deixis extract {flags}`." if stream.encoder else "Use the same encoder."
    if store.encoder and stream.encoder and (store.encoder, store.view) != (stream.encoder, stream.view):
        made, read = store.view.of(store.encoder), stream.view.of(stream.encoder)
        raise DeixisError(f"{store.path} was made with {made}, but the model reads {read}. {cure}")
    if store.width != stream.width:
        raise DeixisError(f"{store.path}, row 1: has width {store.width}, but the model reads {stream.width}. {cure}")


def _check_features(example: Example, width: int) -> None:
    if (features := example.features.get("image")) is None:
        return
    if features.shape[1:] != (width,):
        raise DeixisError(f"{example.origin}: its features have width {features.shape[-1]}; the model reads {width}.")
    if not np.isfinite(features).all():
        raise DeixisError(f"{example.origin}: its features hold NaN or infinity. Extract them again.")
