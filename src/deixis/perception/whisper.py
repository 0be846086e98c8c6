"""Whisper (Radford et al. 2022), through transformers."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from deixis.core.errors import DeixisError, suggest
from deixis.core.hardware import dtype_for
from deixis.core.hub import fetch_model
from deixis.core.languages import base_language
from deixis.corpus.lines import clean
from deixis.layers.packed import pack_layers
from deixis.perception.media import RATE
from deixis.perception.sound import Spoken
from deixis.perception.vision_models import loading, quiet_transformers

DEFAULT_SPEECH_MODEL = "openai/whisper-small"
_FILES = [
    "generation_config.json",
    "preprocessor_config.json",
    "tokenizer*.json",
    "vocab.json",
    "merges.txt",
    "*_tokens*.json",
]
_TICK = 0.02  # seconds between timestamps
_LOOP = re.compile(r"(.{2,80}?)\1{4,}")
_OWN_CODES = {"nb": "no", "jv": "jw", "fil": "tl"}


class Whisper:
    seconds = 30.0  # that it hears at once

    def __init__(self, name: str, language: str | None, device: torch.device, precision: str = "auto") -> None:
        transformers, folder = quiet_transformers(), fetch_model(name, _FILES, kinds=["whisper"])
        with loading(name, "a speech model", DEFAULT_SPEECH_MODEL):
            self.extractor = transformers.WhisperFeatureExtractor.from_pretrained(folder)
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
            model = transformers.WhisperForConditionalGeneration.from_pretrained(folder, use_safetensors=True)
        self.model = model.eval().to(device, dtype_for(model.parameters(), precision, device))
        self.device, self.dtype, settings = device, self.model.dtype, model.generation_config
        pack_layers(self.model.model)
        self._first_time = settings.no_timestamps_token_id + 1
        self._is_multilingual = getattr(settings, "is_multilingual", False)
        self._languages = (
            {name.strip("<|>"): token for name, token in settings.lang_to_id.items()}
            if self._is_multilingual
            else {"en": 0}
        )
        self.language = language and _OWN_CODES.get(base_language(language), base_language(language))
        if self.language and self.language not in self._languages:
            raise DeixisError(
                f"{name} does not know the language '{language}'. {suggest(self.language, self._languages)}"
            )

    def _features(self, pieces: Sequence[np.ndarray]) -> Tensor:
        found = self.extractor(list(pieces), sampling_rate=RATE, return_tensors="pt")
        return found.input_features.to(self.device, self.dtype)

    @torch.inference_mode()
    def language_of(self, samples: np.ndarray) -> str:
        token = int(self.model.detect_language(self._features([samples]))[0]) if self._is_multilingual else 0
        return next(name for name, own in self._languages.items() if own == token)

    @torch.inference_mode()
    def hear(self, pieces: Sequence[np.ndarray]) -> list[list[Spoken]]:
        """With times from each piece's start."""
        task = {"language": self.language, "task": "transcribe"} if self._is_multilingual else {}
        lengths = torch.tensor([len(piece) * 100 // RATE for piece in pieces], device=self.device)
        features = self._features(pieces)
        found = self.model.generate(
            features,
            attention_mask=torch.arange(features.shape[2], device=self.device) < lengths[:, None],
            return_timestamps=True,
            return_segments=True,
            max_new_tokens=self.model.config.max_target_positions // 2,
            **task,
        )
        return [
            list(self._spoken(own, len(piece) / RATE)) for own, piece in zip(found["segments"], pieces, strict=True)
        ]

    def _spoken(self, segments: Sequence[dict], length: float) -> Iterator[Spoken]:
        """Where it cannot follow, Whisper says one thing over and over. That is written once."""

        def said(segment: dict) -> str:
            tokens = [token for token in segment["tokens"].tolist() if token < self._first_time]
            return clean(
                _LOOP.sub(r"\1", self.tokenizer.decode(tokens, skip_special_tokens=True)).replace("\ufffd", "")
            )

        last = 0.0
        for text, group in groupby(segments, said):
            alike = list(group)
            for first, final in [(alike[0], alike[-1])] if len(alike) > 3 else zip(alike, alike, strict=True):
                start, end = max(float(first["start"]), last), min(float(final["end"]), length)
                if text and start < length:
                    yield Spoken(start, last := min(max(end, start + _TICK), length), text)
