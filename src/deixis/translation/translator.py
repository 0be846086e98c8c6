"""The public Translator. The command line and training's validation use it too."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.example import Example
from deixis.core.hardware import choose_device, choose_dtype
from deixis.core.languages import base_language
from deixis.corpus.examples import targets_of
from deixis.corpus.glossary import Glossary, read_glossary
from deixis.models.folder import System
from deixis.models.precision import make_ready
from deixis.models.pretrained.finding import default_model, model_folder
from deixis.perception.detectors import read_labels
from deixis.translation.arguments import Features, Pictures, Recordings, Regions, check_list, examples_of
from deixis.translation.attribution import attended, links_of
from deixis.translation.context import ContextReader, Helpers
from deixis.translation.engine import Engine, notice
from deixis.translation.guided.gender import GENDERS
from deixis.translation.guided.readings import ReadingGuide, checked_readings, notice_unused
from deixis.translation.pins import PinFinder
from deixis.translation.pipeline import Pipeline
from deixis.translation.results import ContextSentence, Link, Reading, Score, Translation
from deixis.translation.splitting import lost_a_sentence

__all__ = ["ContextSentence", "Link", "Reading", "Score", "Translation", "Translator"]

Folder = str | PathLike[str]


class Translator:
    """A model or an ensemble, ready for raw text. Make one with `Translator.load`."""

    def __init__(
        self,
        systems: Sequence[System],
        batch_size: int = 64,
        image_text_model: str | None = None,
        precision: str = "auto",
        detector: str | None = None,
        labels: Sequence[str] = (),
    ) -> None:
        self.engine = Engine(systems, batch_size)
        self._search, self._is_imported = systems[0].info.search, systems[0].info.family is not None
        self.context = ContextReader(
            self.engine, self._is_imported, Helpers(image_text_model, detector, labels, precision)
        )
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
        detector: Folder | None = None,
        labels: Sequence[str] | Folder | None = None,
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
        dtype = make_ready([system.model for system in systems], precision, place)
        listed = read_labels(Path(labels)) if isinstance(labels, str | PathLike) else list(map(str, labels or ()))
        matcher, finder = (str(one) if one else None for one in (image_text_model, detector))
        translator = cls(systems, batch_size, matcher, precision, finder, listed)
        translator.folders, translator.unsettled, translator.precision = folders, unsettled, dtype
        return translator

    def translate(
        self,
        texts: Sequence[str],
        *,
        images: Pictures | None = None,
        features: Features | None = None,
        documents: Sequence[object] | None = None,
        regions: Regions | None = None,
        videos: Recordings | None = None,
        context: str = "auto",
        prefixes: Sequence[str | None] | None = None,
        nbest: int | None = None,
        detokenize: bool = False,
        glossary: Mapping[str, str] | Folder | None = None,
        protect: bool = True,
        local_numbers: bool = False,
        readings: Mapping[str, str] | None = None,
        drew_on: bool = False,
        **search: Any,
    ) -> list[Translation]:
        """One result for each text, in order. `search` overrides the model's settings, such as `beam=1`."""
        columns = {"images": images, "features": features, "documents": documents, "regions": regions, "videos": videos}
        examples = examples_of(texts, **columns, prefixes=prefixes)
        if not isinstance(glossary, Mapping | str | PathLike | None):
            raise DeixisError('`glossary` must be a file, or a dict such as {"dog": "Hund"}.')
        terms = read_glossary(Path(glossary)) if isinstance(glossary, str | PathLike) else Glossary(glossary or {})
        search |= {"readings": self.checked_readings(readings or {}, context), "drew_on": drew_on}
        examples = self.read_context(examples, context)
        found = self.translate_examples(examples, prefixes, nbest, detokenize, terms, protect, local_numbers, **search)
        notice_unused(search["readings"], {reading.word for one in found for reading in one.readings})
        return found

    def translate_speech(
        self, recordings: Recordings, *, context: str = "auto", nbest: int | None = None, **search: Any
    ) -> list[Translation]:
        """For a model of speech. Each is a path, or `(path, start, end)` in seconds. A video is seen too."""
        if not self.engine.speech:
            raise DeixisError("This model reads text, not sound. Write it down with `deixis transcribe`.")
        check_list("recordings", recordings)
        examples = examples_of([""] * len(recordings), videos=recordings)
        return self.translate_examples(self.read_context(examples, context), nbest=nbest, **search)

    def score(
        self,
        sources: Sequence[str],
        targets: Sequence[str],
        *,
        images: Pictures | None = None,
        features: Features | None = None,
        documents: Sequence[object] | None = None,
        regions: Regions | None = None,
        videos: Recordings | None = None,
        context: str = "auto",
    ) -> list[Score]:
        """The log-probability of each target given its source."""
        columns = {"images": images, "features": features, "documents": documents, "regions": regions, "videos": videos}
        examples = examples_of(sources, targets=targets, **columns)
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
        return self.engine.embed(self.read_context(examples_of(texts, images=images, features=features), mode))

    # The rest serves deixis itself. It takes Examples, which are not public.

    def read_context(
        self, examples: Sequence[Example], mode: str, features: Path | None = None, skip_bad: bool = False
    ) -> list[Example]:
        """Attach what the models read. The methods below expect it done."""
        return self.context.read(examples, mode, features, skip_bad)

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
        return [name for name in self.engine.streams if name != "audio"] + ["document"] * self.engine.reads_documents

    def streams_in(self, examples: Sequence[Example]) -> list[str]:
        """Those that the models read; or those that guidance has, if the examples were read for it."""
        if not any(one.is_guided for one in examples):
            return self.streams
        has = {
            "image": any("image" in one.features for one in examples),
            "document": any(one.source_context for one in examples),
        }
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
        drew_on: bool = False,
        **search: Any,
    ) -> list[Translation]:
        if nbest is not None and nbest < 1:
            raise DeixisError(f"nbest must be 1 or more (got {nbest}).")
        config = self._search.changed("Search", **search)
        if config.sample and search.get("beam") is None:  # the best of several would not be a sample
            config = config.changed("Search", beam=1)
        config = config.changed("Search", beam=max(config.beam, nbest or 1))
        engine = self.engine
        if search.get("guidance") not in (None, 1) and not self.streams:
            raise DeixisError("Guidance weighs the context that a model was trained to read, and this one has none.")
        if glossary and glossary.terms and engine.writes_freely:
            raise DeixisError("A glossary needs a written source to translate. Leave it out for this model.")
        if notices:
            self.notice_unseen(examples, protect)
        starts = [prefixes] * len(examples) if prefixes is None or isinstance(prefixes, str) else list(prefixes)
        finder = PinFinder(engine.source, engine.target, glossary, protect, self._is_imported, local_numbers)
        results = []
        pipeline = Pipeline(engine, self._guide, config, finder, starts, readings or {}, detokenize)
        for example, found in zip(examples, pipeline.translate(examples), strict=True):
            distinct: dict[str, Translation] = {}
            for one in found:
                distinct.setdefault(one.text, one)
            ranked = tuple(distinct.values())
            results.append(replace(ranked[0], alternatives=ranked[: nbest or 0], links=links_of(example)))
        if drew_on:
            seen = zip(results, attended(engine, examples, [one.text for one in results]), strict=True)
            results = [replace(result, drew_on=one.sentences) if one else result for result, one in seen]
        notice(
            "hold several sentences, and seem to have lost one: translate them as prose (--format prose)",
            [
                one
                for one, result in zip(examples, results, strict=True)
                if not engine.writes_freely and lost_a_sentence(one.source, result.text)
            ],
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
