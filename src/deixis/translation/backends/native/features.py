"""Matching the context that was given with the context that the models read, or that steering can use.

`deixis.streams` makes the features. What is decided here is which streams the mode calls for, which of them a feature
file serves, and what the user is told of context that is missing or unused. Text alone imports no reader of them.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deixis.core.errors import DeixisError
from deixis.core.example import AUDIO, IMAGE, REGIONS, VIDEO, Example
from deixis.core.languages import base_language
from deixis.core.notices import notify
from deixis.core.report import progress
from deixis.perception.photos import Photos
from deixis.perception.segment_store import SegmentStore
from deixis.perception.streams import StreamInfo
from deixis.perception.views import View
from deixis.streams import STREAMS, attach_features
from deixis.streams.image import picture_encoder
from deixis.translation.backend import BackendInfo
from deixis.translation.backends.native.engine import Engine
from deixis.translation.options import TranslateOptions

if TYPE_CHECKING:
    from deixis.perception.encoders import PictureEncoder
    from deixis.perception.image_text import ImageTextModel
    from deixis.perception.settings import ReaderSettings
    from deixis.perception.store import FeatureStore


@dataclass(frozen=True)
class ContextModels:
    """The user's choice of the models that read context."""

    image_text_model: str | None = None
    detector: str | None = None
    labels: Sequence[str] = ()
    precision: str = "auto"


class ContextReader:
    def __init__(self, engine: Engine, info: BackendInfo, models: ContextModels) -> None:
        if REGIONS not in engine.streams and (models.detector or models.labels):
            raise DeixisError("This model does not read regions, so it has no use for a detector or labels.")
        self.engine = engine
        self.info = info
        self.trained = engine.streams.get(IMAGE)  # the picture features that the models were trained on
        self.is_english = base_language(engine.source.language or "en") == "en"
        self._models = models
        self._loaded: dict[Hashable, Any] = {}
        self.image_text_model = models.image_text_model
        self._is_chosen = bool(models.image_text_model)
        self._unavailable = ""  # why pictures cannot guide, once that is known

    def share(self, other: ContextReader) -> None:
        """Use the other's picture models, whichever of the two comes to load them."""
        self._loaded = other._loaded

    @property
    def settings(self) -> ReaderSettings:
        from deixis.perception.settings import ReaderSettings

        chosen = self._models
        return ReaderSettings(
            self.engine.device,
            chosen.precision,
            is_english=self.is_english,
            detector=chosen.detector,
            labels=tuple(chosen.labels),
            models=self._loaded,
        )

    @property
    def _matcher_name(self) -> str:
        from deixis.perception.encoders import encoder_name
        from deixis.perception.image_text import DEFAULT_IMAGE_TEXT_MODEL

        return encoder_name(self.image_text_model or DEFAULT_IMAGE_TEXT_MODEL)

    @property
    def matcher(self) -> ImageTextModel:
        from deixis.perception.image_text import ImageTextModel

        settings = self.settings
        name = self._matcher_name
        return settings.loaded(("image-text", name), lambda: ImageTextModel(name, settings.device, settings.precision))

    @property
    def photos(self) -> Photos:
        """Those that guide. All the target languages share them."""
        from deixis.perception.vision_models import HuggingFaceEncoder

        settings = self.settings
        name = self._matcher_name
        make = partial(HuggingFaceEncoder, name, [View()], settings.device, settings.precision, rough=True)
        load_encoder = partial(settings.loaded, ("rough picture encoder", name), make)
        return settings.loaded(("photos", name), lambda: Photos(load_encoder, settings))

    def encoder(self, info: StreamInfo) -> PictureEncoder:
        return picture_encoder(info, self.settings)

    def picture_stream(self, mode: str) -> StreamInfo | None:
        """The features that pictures are turned into; None if they are of no use. No model is loaded."""
        if mode == "none":
            return None
        if self.info.mode(mode) != "guided":
            return self.trained
        if not self.is_english:
            self._unavailable = "Pictures can guide translation only from English."
        elif not self._unavailable or mode == "guided":
            from deixis.perception.image_text import picture_width

            name = self._matcher_name
            try:
                width = self.settings.loaded(("picture width", name), partial(picture_width, name))
                return StreamInfo(width=width, encoder=name)
            except DeixisError as error:
                if mode == "guided" or self._is_chosen:
                    raise
                self._unavailable = f"Pictures need an image-text model. {error}"
        return None

    def can_read_figures(self, mode: str) -> bool:
        """Loads the picture model. Nobody asked for a document's own pictures, so its absence is only a notice."""
        fault = self._load_picture_models(mode)
        if fault:
            notify("unused_context", f"The document's own pictures are ignored. {fault}")
        return not fault

    def _load_picture_models(self, mode: str) -> str:
        """Gives the reason why they cannot be had; "" if they can."""
        from deixis.perception.grounding import shared_detector

        try:
            if self.info.mode(mode) == "trained" and REGIONS in self.engine.streams:
                shared_detector(self.settings)
            info = self.picture_stream(mode)
            if info is None:
                return self._unavailable
            if self.info.mode(mode) == "guided":
                self.photos.load_encoder()
            else:
                self.encoder(info)
        except DeixisError as error:
            return str(error)
        return ""

    def read(self, examples: Sequence[Example], options: TranslateOptions) -> list[Example]:
        """The examples with the features that the mode needs. Context unused or missing gets a notice."""
        if not (self.engine.streams or options.features or any(map(_has_streams, examples))):
            return list(examples)
        mode = options.context
        settings = replace(self.settings, skip_bad=options.skip_bad)
        path = options.features
        if path and SegmentStore.holds(path):
            examples = self._with_segment_store(examples, SegmentStore.open(path), settings)
            path = None
        examples = self._with_sound(examples, settings)
        store = self._open_store(path) if path else None
        if mode == "none":
            return examples

        infos = self.engine.streams if self.info.mode(mode) == "trained" else {}
        pictures_serve_regions = REGIONS in infos and IMAGE not in infos
        if store and pictures_serve_regions:
            examples = attach_features(examples, REGIONS, infos[REGIONS], settings, store)
        for name, stream in STREAMS.items():
            if name in (AUDIO, IMAGE):  # the first and the last step
                continue
            if name in infos:
                examples = attach_features(examples, name, infos[name], settings)
                _notify_lacking(examples, name)
            elif any(map(stream.is_given, examples)):
                examples = self._with_unread(examples, name, mode, settings)
        if pictures_serve_regions:
            return examples
        if self.info.mode(mode) == "guided":
            return self._with_guiding_pictures(examples, mode, store, settings)
        return self._with_trained_pictures(examples, store, settings)

    def _with_segment_store(
        self, examples: Sequence[Example], store: SegmentStore, settings: ReaderSettings
    ) -> list[Example]:
        """A store that the models do not read is attached too, so that its rows are counted and it gets its notice."""
        info = self.engine.streams.get(store.name, store.stream)
        return attach_features(examples, store.name, info, settings, store)

    def _open_store(self, path: Path) -> FeatureStore:
        from deixis.perception.store import FeatureStore

        if self.trained:
            return FeatureStore.open(path, self.trained.width, self.trained.layout)
        return FeatureStore.open(path)

    def _with_sound(self, examples: Sequence[Example], settings: ReaderSettings) -> list[Example]:
        """Sound is a source and not context, so it is read in every mode."""
        if AUDIO not in self.engine.streams:
            for example in examples:
                if example.has_sound and not example.source:
                    message = "this model reads text, not sound. Write it down with `deixis transcribe`."
                    notify("unused_context", f"{example.origin}: {message}")
                    break
            return [example.without([AUDIO]) if AUDIO in example.features else example for example in examples]
        for example in examples:
            if example.source and not example.has_sound:
                raise DeixisError(
                    f"{example.origin}: this model reads speech. Pass a recording, or JSON Lines with 'audio'."
                )
        examples = attach_features(examples, AUDIO, self.engine.streams[AUDIO], settings)
        return [self.info.as_read(example) for example in examples]

    def _with_unread(self, examples: list[Example], name: str, mode: str, settings: ReaderSettings) -> list[Example]:
        """For a stream that is given and that the models do not read. A video's keyframe can stand in as a picture."""
        if name != VIDEO:
            subject = "They are" if name.endswith("s") else "It is"
            notify("unused_context", f"This model does not read {name}. {subject} ignored.")
            return examples
        if any(example.get(VIDEO) for example in examples):
            info = self.picture_stream(mode)
            if info:
                from deixis.perception.segments import ClipReader

                return ClipReader(IMAGE, info, settings).attach(examples)
        if not self.engine.speech:
            reason = self._unavailable or "This model does not read video."
            notify("unused_context", f"{reason} The video is ignored.")
        return examples

    def _with_trained_pictures(
        self, examples: list[Example], store: FeatureStore | None, settings: ReaderSettings
    ) -> list[Example]:
        if self.trained:
            examples = attach_features(examples, IMAGE, self.trained, settings, store)
            _notify_lacking(examples, IMAGE)
        elif store or any(example.has(IMAGE) for example in examples):
            notify("unused_context", "This model was not trained to read pictures. They are ignored.")
        return examples

    def _with_guiding_pictures(
        self, examples: list[Example], mode: str, store: FeatureStore | None, settings: ReaderSettings
    ) -> list[Example]:
        """Under `auto`, pictures that cannot guide are dropped with a notice. The user did not ask for them to."""
        if not store and not any(example.has(IMAGE) for example in examples):
            return examples
        info = self.picture_stream(mode)
        if info is None:
            reason = self._unavailable
        elif mode == "auto" and not _are_features_of(info, examples, store):
            reason = f"These features are not those of {info.encoder}, which guides this model."
        elif store:
            return attach_features(examples, IMAGE, info, settings, store)
        else:
            return self._with_deferred_pictures(examples, info, settings)
        notify("unused_context", f"{reason} They are ignored.")
        return [example.without([IMAGE]) for example in examples]

    def _with_deferred_pictures(
        self, examples: list[Example], info: StreamInfo, settings: ReaderSettings
    ) -> list[Example]:
        """Steering has those encoded of which it has something to ask."""
        from deixis.perception.attach import check_features, picture_key, pictures_to_encode, with_picture

        check_features(examples, IMAGE, info.width)
        pictures = pictures_to_encode(examples, settings)
        keys = [None if IMAGE in example.features else picture_key(example) for example in examples]
        owners = dict(zip(keys, examples, strict=True))
        photos = self.photos
        features = {}
        with progress("Opening pictures", len(pictures)) as advance:
            for key, picture in pictures.items():
                digest = str(STREAMS[IMAGE].identity(owners[key]))
                features[key] = photos.deferred(picture, digest, info.width, settings)
                advance(1)
        pairs = zip(keys, examples, strict=True)
        return [with_picture(example, features[key]) if key in features else example for key, example in pairs]


def _has_streams(example: Example) -> bool:
    is_given = any(stream.is_given(example) for stream in STREAMS.values())
    return is_given or bool(example.features) or example.has_sound or example.has(IMAGE)


def _are_features_of(info: StreamInfo, examples: Sequence[Example], store: FeatureStore | None) -> bool:
    """Whether the picture features that were given can have been made as `info` says."""
    if store:
        return (store.encoder, store.view) == (info.encoder, info.view)
    return all(example.features[IMAGE].shape == (1, info.width) for example in examples if IMAGE in example.features)


def _notify_lacking(examples: Sequence[Example], name: str) -> None:
    segments = [example for example in examples if example.source or AUDIO in example.features]
    lacking = [example for example in segments if name not in example.features]
    if lacking:
        what = "pictures" if name == IMAGE else name
        source = "text" if lacking[0].source else "sound"
        notify(
            "unused_context",
            f"This model reads {what}, but {len(lacking):,} of {len(examples):,} segments have none "
            f"(first: {lacking[0].origin}). They are taken as {source} alone.",
        )
