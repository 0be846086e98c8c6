"""The public Translator. The command line and training's validation use it too."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image

from deixis.core.errors import DeixisError, check_counts
from deixis.core.example import Example
from deixis.core.hardware import choose_device, choose_dtype
from deixis.core.languages import base_language, language_code
from deixis.corpus.examples import targets_of
from deixis.corpus.lines import checked_text
from deixis.models.folder import System
from deixis.perception.attach import with_picture
from deixis.perception.store import FeatureStore
from deixis.translation.context import ContextReader
from deixis.translation.engine import Engine, Score, Translation

__all__ = ["Score", "Translation", "Translator"]

Folder = str | PathLike[str]
Pictures = Sequence[str | PathLike[str] | Image | None]
Features = np.ndarray | Sequence[np.ndarray | None]


class Translator:
    """A model or an ensemble, ready for raw text. Make one with `Translator.load`."""

    def __init__(self, systems: Sequence[System], batch_size: int = 64) -> None:
        self._engine = Engine(systems, batch_size)
        self._context = ContextReader(self._engine.streams, self._engine.device)
        self._search = systems[0].info.search
        self.source_language, self.target_language = systems[0].source.language, systems[0].target.language

    @classmethod
    def load(
        cls,
        model: Folder | Sequence[Folder],
        *,
        from_: str | None = None,
        to: str | None = None,
        device: str = "auto",
        precision: str = "float32",
        batch_size: int = 64,
    ) -> "Translator":
        """Open a model folder, or several as an ensemble. `from_` and `to` are checked against them."""
        folders = [Path(one) for one in ([model] if isinstance(model, str | PathLike) else model)]
        if not folders or batch_size < 1:
            raise DeixisError("Give at least one model folder, and a batch size of 1 or more.")
        place = choose_device(device)
        dtype = choose_dtype(precision, place)
        systems = [System.load(folder) for folder in folders]
        for folder, system in zip(folders, systems, strict=True):
            _check_language(folder, "from", from_ or systems[0].source.language, system.source.language)
            _check_language(folder, "into", to or systems[0].target.language, system.target.language)
            system.model.to(place, dtype)
        translator = cls(systems, batch_size)
        translator.source_language = translator.source_language or (from_ and language_code(from_))
        translator.target_language = translator.target_language or (to and language_code(to))
        return translator

    def translate(
        self,
        texts: Sequence[str],
        *,
        images: Pictures | None = None,
        features: Features | None = None,
        documents: Sequence[object] | None = None,
        context: str = "auto",
        prefixes: Sequence[str | None] | None = None,
        nbest: int | None = None,
        detokenize: bool = False,
        **search: Any,
    ) -> list[Translation]:
        """One result for each text, in order. `search` overrides the model's settings, such as `beam=1`."""
        examples = _examples(texts, images=images, features=features, documents=documents, prefixes=prefixes)
        return self.translate_examples(self.read_context(examples, context), prefixes, nbest, detokenize, **search)

    def score(
        self,
        sources: Sequence[str],
        targets: Sequence[str],
        *,
        images: Pictures | None = None,
        features: Features | None = None,
        documents: Sequence[object] | None = None,
        context: str = "auto",
    ) -> list[Score]:
        """The log-probability of each target given its source."""
        examples = _examples(sources, targets=targets, images=images, features=features, documents=documents)
        return self.score_examples(self.read_context(examples, context))

    def embed(
        self,
        texts: Sequence[str],
        *,
        images: Pictures | None = None,
        features: Features | None = None,
        context: str = "auto",
    ) -> np.ndarray:
        """One float32 vector a text: Cho's summary vector, or for other models the mean annotation."""
        return self._engine.embed(self.read_context(_examples(texts, images=images, features=features), context))

    # The rest serves deixis itself. It takes Examples, which are not public.

    def read_context(
        self, examples: Sequence[Example], mode: str, features: Path | None = None, skip_bad: bool = False
    ) -> list[Example]:
        """Attach what the models read. The methods below expect it done."""
        return self._context.read(examples, mode, FeatureStore.open(features) if features else None, skip_bad)

    @property
    def streams(self) -> list[str]:
        return list(self._engine.streams)

    def references(self, examples: Sequence[Example]) -> list[str]:
        """The targets in the form that the model writes."""
        return [self._engine.target.normalise(target) for target in targets_of(list(examples))]

    def metric_options(self) -> dict[str, Any]:
        """How to score its output against those references."""
        language = self.target_language and base_language(self.target_language)
        return {"language": language, "tokenize": "none" if self._engine.target.form == "moses" else None}

    def translate_examples(
        self,
        examples: Sequence[Example],
        prefixes: Sequence[str | None] | None = None,
        nbest: int | None = None,
        detokenize: bool = False,
        notices: bool = True,
        **search: Any,
    ) -> list[Translation]:
        if nbest is not None and nbest < 1:
            raise DeixisError(f"nbest must be 1 or more (got {nbest}).")
        config = self._search.changed("Search", **search)
        if config.sample and search.get("beam") is None:  # the best of several would not be a sample
            config = config.changed("Search", beam=1)
        config = config.changed("Search", beam=max(config.beam, nbest or 1))
        if notices:
            self._engine.notice_unseen(examples)
        results = []
        for found in self._engine.translate(examples, config, prefixes):
            distinct: dict[str, Translation] = {}
            for one in found if nbest else found[:1]:
                text = self._engine.target.detokenise(one.text) if detokenize else one.text
                distinct.setdefault(text, replace(one, text=text))
            ranked = tuple(distinct.values())
            results.append(replace(ranked[0], alternatives=ranked[: nbest or 0]))
        return results

    def score_examples(self, examples: Sequence[Example]) -> list[Score]:
        targets_of(list(examples))
        self._engine.notice_unseen(examples)
        return self._engine.score(examples)


def _check_language(folder: Path, direction: str, asked: str | None, known: str | None) -> None:
    if asked and base_language(language_code(asked)) != base_language(known or language_code(asked)):
        raise DeixisError(f"{folder} translates {direction} '{known}', not '{asked}'. Did you mean '{known}'?")


def _examples(texts: Sequence[str], **columns: Any) -> list[Example]:
    given = {name: column for name, column in columns.items() if column is not None}
    for name, column in {"texts": texts, **given}.items():
        if isinstance(column, str | bytes | PathLike) or not hasattr(column, "__len__"):
            raise DeixisError(f"`{name}` must be a list with one entry a segment, such as [{column!r:.40}].")
        check_counts("`texts`", len(texts), f"`{name}`", len(column))
    examples = []
    for number, (text, *values) in enumerate(zip(texts, *given.values(), strict=True), 1):
        row, origin = dict(zip(given, values, strict=True)), f"text {number}"
        image, document = row.get("images"), row.get("documents")
        example = Example(
            source=checked_text(text, origin),
            target=checked_text(row["targets"], origin) if "targets" in row else None,
            image=image if image is None or isinstance(image, Image) else Path(image),
            document=None if document is None else str(document),
            origin=origin,
        )
        if row.get("features") is not None:
            example = with_picture(example, np.atleast_2d(np.asarray(row["features"], np.float32)))
        examples.append(example)
    return examples
