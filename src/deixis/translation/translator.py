"""The public Translator. The command line and training's validation use it too."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL.Image import Image

from deixis.core.errors import DeixisError, check_counts
from deixis.core.example import Example
from deixis.core.hardware import choose_device, choose_dtype, dtype_for
from deixis.core.languages import base_language
from deixis.corpus.examples import targets_of
from deixis.corpus.glossary import Glossary, read_glossary
from deixis.corpus.lines import checked_text
from deixis.models.folder import System
from deixis.models.pretrained.finding import default_model, model_folder
from deixis.perception.attach import with_picture
from deixis.perception.store import FeatureStore
from deixis.translation.context import ContextReader
from deixis.translation.engine import Engine, Reading, Score, Translation, notice
from deixis.translation.guided.gender import GENDERS
from deixis.translation.guided.readings import ReadingGuide, checked_readings, notice_unused
from deixis.translation.pins import PinFinder
from deixis.translation.pipeline import Pipeline
from deixis.translation.splitting import lost_a_sentence

__all__ = ["Reading", "Score", "Translation", "Translator"]

Folder = str | PathLike[str]
Pictures = Sequence[str | PathLike[str] | Image | None]
Features = np.ndarray | Sequence[np.ndarray | None]


class Translator:
    """A model or an ensemble, ready for raw text. Make one with `Translator.load`."""

    def __init__(
        self,
        systems: Sequence[System],
        batch_size: int = 64,
        image_text_model: str | None = None,
        precision: str = "auto",
    ) -> None:
        self.engine = Engine(systems, batch_size)
        self._search, self._is_imported = systems[0].info.search, systems[0].info.family is not None
        self.context = ContextReader(self.engine, self._is_imported, image_text_model, precision)
        self._guide = ReadingGuide(self.engine, lambda: self.context.matcher)
        self.folders: list[Path] = []
        self.unsettled = list(systems)  # as stored, with any languages still open
        self.batch_size, self.precision = batch_size, systems[0].model.output_bias.dtype
        self.source_language, self.target_language = systems[0].source.language, systems[0].target.language

    @classmethod
    def load(
        cls,
        model: Folder | Sequence[Folder] | None = None,
        *,
        from_: str | None = None,
        to: str | None = None,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int = 64,
        image_text_model: Folder | None = None,
    ) -> "Translator":
        """Open a model folder or a pretrained translator, or several as an ensemble. Without one, `to` chooses."""
        names = [str(one) for one in ([model] if isinstance(model, str | PathLike) else model or ())]
        if batch_size < 1:
            raise DeixisError("Give a batch size of 1 or more.")
        place = choose_device(device)
        choose_dtype(precision, place)  # refused before any download
        folders = list(map(model_folder, names)) or [default_model(from_, to)]
        systems, unsettled = [], []
        for name, folder in zip(names or folders, folders, strict=True):
            unsettled.append(system := System.load(folder))
            systems.append(system.with_info(system.info.for_pair(from_, to, name)))
            from_, to = from_ or systems[-1].source.language, to or systems[-1].target.language
        dtype = dtype_for((one for system in systems for one in system.model.parameters()), precision, place)
        for system in systems:
            system.model.to(place, dtype).pack()
        translator = cls(systems, batch_size, str(image_text_model) if image_text_model else None, precision)
        translator.folders, translator.unsettled = folders, unsettled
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
        glossary: Mapping[str, str] | Folder | None = None,
        protect: bool = True,
        local_numbers: bool = False,
        readings: Mapping[str, str] | None = None,
        **search: Any,
    ) -> list[Translation]:
        """One result for each text, in order. `search` overrides the model's settings, such as `beam=1`."""
        examples = _examples(texts, images=images, features=features, documents=documents, prefixes=prefixes)
        if not isinstance(glossary, Mapping | str | PathLike | None):
            raise DeixisError('`glossary` must be a file, or a dict such as {"dog": "Hund"}.')
        terms = read_glossary(Path(glossary)) if isinstance(glossary, str | PathLike) else Glossary(glossary or {})
        search["readings"] = self.checked_readings(readings or {}, context)
        examples = self.read_context(examples, context)
        found = self.translate_examples(examples, prefixes, nbest, detokenize, terms, protect, local_numbers, **search)
        notice_unused(search["readings"], {reading.word for one in found for reading in one.readings})
        return found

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
        mode = "trained" if self.context.resolve(context) == "guided" else context  # guidance is part of the search
        return self.engine.embed(self.read_context(_examples(texts, images=images, features=features), mode))

    # The rest serves deixis itself. It takes Examples, which are not public.

    def read_context(
        self, examples: Sequence[Example], mode: str, features: Path | None = None, skip_bad: bool = False
    ) -> list[Example]:
        """Attach what the models read. The methods below expect it done."""
        hints = (stream.width, stream.layout) if (stream := self.context.trained) else (None, None)
        store = FeatureStore.open(features, *hints) if features else None
        return self.context.read(examples, mode, store, skip_bad)

    def checked_readings(self, readings: Mapping[str, str], mode: str) -> dict[str, str]:
        if not isinstance(readings, Mapping):
            raise DeixisError('`readings` must be a dict, such as {"cyclist": "feminine"}.')
        checked = checked_readings(readings)
        if checked and self.context.resolve(mode) != "guided":
            raise DeixisError("Readings are part of guided context. Set the context to guided.")
        if set(checked.values()) & set(GENDERS) and not self.context.is_english:
            raise DeixisError("A gender can be set only for English words. Give the word's translation instead.")
        return checked

    @property
    def streams(self) -> list[str]:
        return list(self.engine.streams)

    def streams_in(self, examples: Sequence[Example]) -> list[str]:
        """Those that the models read; or those that guidance has, if the examples were read for it."""
        if not any(one.is_guided for one in examples):
            return self.streams
        has = {"image": any(one.features for one in examples), "document": any(one.source_context for one in examples)}
        return [stream for stream, is_there in has.items() if is_there]

    def references(self, examples: Sequence[Example]) -> list[str]:
        """The targets in the form that the model writes."""
        return [self.engine.target.normalise(target) for target in targets_of(list(examples))]

    def metric_options(self) -> dict[str, Any]:
        """How to score its output against those references."""
        language = self.target_language and base_language(self.target_language)
        return {"language": language, "tokenize": "none" if self.engine.target.form == "moses" else None}

    def translate_examples(
        self,
        examples: Sequence[Example],
        prefixes: Sequence[str | None] | str | None = None,
        nbest: int | None = None,
        detokenize: bool = False,
        glossary: Glossary | None = None,
        protect: bool = True,
        local_numbers: bool = False,
        notices: bool = True,
        readings: Mapping[str, str] | None = None,
        **search: Any,
    ) -> list[Translation]:
        if nbest is not None and nbest < 1:
            raise DeixisError(f"nbest must be 1 or more (got {nbest}).")
        config = self._search.changed("Search", **search)
        if config.sample and search.get("beam") is None:  # the best of several would not be a sample
            config = config.changed("Search", beam=1)
        config = config.changed("Search", beam=max(config.beam, nbest or 1))
        engine = self.engine
        if search.get("guidance") not in (None, 1) and not engine.streams:
            raise DeixisError("Guidance weighs the context that a model was trained to read, and this one has none.")
        if notices:
            self.notice_unseen(examples, protect)
        starts = [prefixes] * len(examples) if prefixes is None or isinstance(prefixes, str) else list(prefixes)
        finder = PinFinder(engine.source, engine.target, glossary, protect, self._is_imported, local_numbers)
        results = []
        for found in Pipeline(engine, self._guide, config, finder, starts, readings or {}, detokenize).translate(
            examples
        ):
            distinct: dict[str, Translation] = {}
            for one in found:
                distinct.setdefault(one.text, one)
            ranked = tuple(distinct.values())
            results.append(replace(ranked[0], alternatives=ranked[: nbest or 0]))
        notice(
            "hold several sentences, and seem to have lost one: translate them as prose (--format prose)",
            [one for one, result in zip(examples, results, strict=True) if lost_a_sentence(one.source, result.text)],
        )
        return results

    def score_examples(self, examples: Sequence[Example]) -> list[Score]:
        targets_of(list(examples))
        self.engine.notice_unseen(examples)
        return self.engine.score(self._plain_pipeline().as_steered(examples))

    def in_context(self, example: Example) -> Example:
        """With the earlier sentences that guidance shows the model for it, on both sides."""
        return self._plain_pipeline().in_context(example)

    def notice_unseen(self, examples: Sequence[Example], protect: bool = True) -> None:
        self.engine.notice_unseen(examples, copied=protect and self._is_imported)

    def for_pair(self, from_: str | None, to: str | None) -> "Translator":
        """Another pair of a multilingual model. The two share all their weights."""
        systems = [system.with_info(system.info.for_pair(from_, to, "This model")) for system in self.unsettled]
        other = Translator(systems, self.batch_size)
        other.context.share(self.context)
        return other

    def _plain_pipeline(self) -> Pipeline:
        finder = PinFinder(self.engine.source, self.engine.target, None, True, self._is_imported)
        return Pipeline(self.engine, self._guide, self._search, finder)


def _examples(texts: Sequence[str], **columns: Any) -> list[Example]:
    given = {name: column for name, column in columns.items() if column is not None}
    first = "sources" if "targets" in columns else "texts"
    for name, column in {first: texts, **given}.items():
        if isinstance(column, str | bytes | PathLike) or not hasattr(column, "__len__"):
            raise DeixisError(f"`{name}` must be a list with one entry a segment, such as [{column!r:.40}].")
        check_counts(f"`{first}`", len(texts), f"`{name}`", len(column))
    examples = []
    for number, (text, *values) in enumerate(zip(texts, *given.values(), strict=True), 1):
        row, origin = dict(zip(given, values, strict=True)), f"text {number}"
        image, document = row.get("images"), row.get("documents")
        if not isinstance(image, str | PathLike | Image | None):
            raise DeixisError(f"{origin}: its picture is {type(image).__name__}, not a path or a PIL image.")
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
