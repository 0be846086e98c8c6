"""The public Translator: arguments in, results out. The work is in `job.py`, `pipeline.py` and the backend."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.example import DOCUMENT, IMAGE, Example
from deixis.core.languages import base_language
from deixis.core.notices import Notice, notify, show, summarised
from deixis.core.report import log
from deixis.corpus.examples import targets_of
from deixis.corpus.glossary import Glossary
from deixis.translation import contract, pipeline
from deixis.translation.arguments import (
    Features,
    File,
    Pictures,
    Recordings,
    Regions,
    check_list,
    examples_of,
    glossary_of,
    memory_of,
)
from deixis.translation.backend import Backend
from deixis.translation.backends import backend_class
from deixis.translation.cache import Cache
from deixis.translation.checks.notices import unseen_text
from deixis.translation.context.documents import in_documents
from deixis.translation.context.figures import with_figures
from deixis.translation.context.readings import GENDERS, checked_readings, notify_unused, words_read
from deixis.translation.context.streams import read_streams
from deixis.translation.context.terms.matching import InflectingGlossary
from deixis.translation.detection import detect_language, is_auto, notify_other_language, source_language
from deixis.translation.job import Job
from deixis.translation.options import LoadOptions, TranslateOptions
from deixis.translation.results import ContextSentence, Flag, Link, Reading, Score, Translation
from deixis.translation.review import show_summary

__all__ = [
    "ContextSentence",
    "Flag",
    "Link",
    "Notice",
    "Reading",
    "Score",
    "Translation",
    "Translator",
    "detect_language",
]

_DEFAULTS = TranslateOptions()


class Translator:
    """A model or an ensemble, ready for raw text. Make one with `Translator.load`."""

    def __init__(self, backend: Backend, cache: Cache | None = None) -> None:
        self.backend = backend
        self.cache = cache
        self.info = backend.info
        self.source_language = backend.info.source_language
        self.target_language = backend.info.target_language

    @classmethod
    def load(
        cls,
        model: File | Sequence[File] | None = None,
        *,
        from_: str | None = None,
        to: str | None = None,
        device: str = "auto",
        precision: str = "auto",
        batch_size: int = 64,
        image_text_model: File | None = None,
        detector: File | None = None,
        labels: Sequence[str] | File | None = None,
        cache: File | None = None,
        server: str | None = None,
        prompt: File | None = None,
        group_size: int | None = None,
        context_length: int | None = None,
        parallel: int | None = None,
        timeout: float | None = None,
    ) -> "Translator":
        """Open a model folder or a pretrained translator, or several as an ensemble. Without one, `to` chooses.

        With `server`, the address of an OpenAI-compatible API, `model` is one of that server's.
        """
        if is_auto(from_):
            raise DeixisError("A translator is loaded for one language. Find it with deixis.detect_language(text).")
        models = [model] if isinstance(model, str | PathLike) else model
        options = LoadOptions(
            models=[fspath(name) for name in models or ()],
            from_=from_,
            to=to,
            device=device,
            precision=precision,
            batch_size=batch_size,
            image_text_model=str(image_text_model) if image_text_model else None,
            detector=str(detector) if detector else None,
            labels=Path(labels) if isinstance(labels, str | PathLike) else labels,
            cache=Path(cache) if cache else None,
            server=server,
            prompt=str(prompt) if prompt else None,
            group_size=group_size,
            context_length=context_length,
            parallel=parallel,
            timeout=timeout,
        )
        return cls.open(options)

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
        glossary: Mapping[str, str] | File | None = None,
        inflect_terms: bool = False,
        formality: str = "auto",
        memory: Mapping[str, str] | File | Sequence[File] | None = None,
        protect: bool = True,
        local_numbers: bool = False,
        readings: Mapping[str, str] | None = None,
        about: str | None = None,
        drew_on: bool = False,
        repair: bool = True,
        sentence_encoder: File | None = None,
        **search: Any,
    ) -> list[Translation]:
        """One result for each text, in order. `search` overrides the model's settings, such as `beam=1`."""
        streams = {"images": images, "features": features, "regions": regions, "videos": videos}
        examples = examples_of(texts, documents=documents, prefixes=prefixes, **streams)
        options = TranslateOptions.of(
            context=context,
            nbest=nbest,
            detokenize=detokenize,
            glossary=glossary_of(glossary, self.source_language, self.target_language),
            inflect_terms=inflect_terms,
            formality=formality,
            memory=memory_of(memory),
            protect=protect,
            local_numbers=local_numbers,
            readings=readings,
            about=about,
            drew_on=drew_on,
            repair=repair,
            sentence_encoder=str(sentence_encoder) if sentence_encoder else None,
            **search,
        )
        return self._translate(examples, options)

    def translate_speech(
        self, recordings: Recordings, *, context: str = "auto", nbest: int | None = None, **search: Any
    ) -> list[Translation]:
        """For a model of speech. Each is a path, or `(path, start, end)` in seconds. A video is seen too."""
        if not self.info.reads_speech:
            raise DeixisError("This model reads text, not sound. Write it down with `deixis transcribe`.")
        check_list("recordings", recordings)
        examples = examples_of([""] * len(recordings), videos=recordings)
        return self._translate(examples, TranslateOptions.of(context=context, nbest=nbest, **search))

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
        streams = {"images": images, "features": features, "regions": regions, "videos": videos}
        examples = examples_of(sources, targets=targets, documents=documents, **streams)
        return self.score_examples(self.read_context(examples, TranslateOptions(context)))

    def embed(
        self,
        texts: Sequence[str],
        *,
        images: Pictures | None = None,
        features: Features | None = None,
        context: str = "auto",
    ) -> np.ndarray:
        """One float32 vector a text: Cho's summary vector, or for other models the mean annotation."""
        return self.embed_examples(examples_of(texts, images=images, features=features), TranslateOptions(context))

    # The rest serves deixis itself. It takes options and Examples, which are not public.

    @classmethod
    def open(cls, options: LoadOptions) -> "Translator":
        kind = backend_class(options)
        return cls(contract.loaded(kind.load(options), kind), _cache(options))

    @classmethod
    def open_for(cls, sources: Iterable[str], options: LoadOptions, targets: Sequence[str] = ()) -> list["Translator"]:
        """From the language that the sources are in. If that is unsure, a model's own language outranks the guess."""

        def opened(from_: str | None) -> list["Translator"]:
            chosen = replace(options, from_=from_)
            return cls.open_each(chosen, targets) if targets else [cls.open(chosen)]

        detection = source_language(sources, options.to)
        try:
            translators = opened(detection.language)
        except DeixisError as error:
            if detection.is_sure or not options.models:
                reason = str(error).partition(" Did you mean")[0]  # the user named no language
                cure = "Choose another model with -m, or name the language with --from."
                raise DeixisError(f"The source seems to be in '{detection.language}'. {reason} {cure}") from error
            translators = opened(None)
        taken = translators[0].source_language or detection.language
        if detection.is_sure:
            log.info(f"The source is in '{taken}'.")
        else:
            notify("source_language", f"The source's language is unsure, and is taken as '{taken}'. Set --from if not.")
        return translators

    @classmethod
    def open_each(cls, options: LoadOptions, targets: Sequence[str]) -> list["Translator"]:
        """One for each target language. A multilingual model is loaded once."""
        cache = _cache(options)
        kind = backend_class(options)
        return [cls(contract.loaded(backend, kind), cache) for backend in kind.load_each(options, targets)]

    def for_pair(self, from_: str | None, to: str | None) -> "Translator":
        """Another pair of a multilingual model. The two share all their weights."""
        return Translator(self.backend.for_pair(from_, to), self.cache)

    def checked(self, options: TranslateOptions) -> TranslateOptions:
        """With its glossary and memory for this pair, and its readings in their plain form.

        Readings that this translator cannot follow are refused.
        """
        if options.glossary or options.readings:
            glossary = InflectingGlossary(options.glossary or Glossary({}), self.source_language, self.target_language)
            options = replace(options, glossary=glossary)
        if options.memory:
            options = replace(options, memory=options.memory.for_pair(self.source_language, self.target_language))
        readings = checked_readings(options.readings or {})
        if readings and self.info.mode(options.context) != "guided":
            raise DeixisError("Readings are part of guided context. Set the context to guided.")
        if set(readings.values()) & set(GENDERS) and base_language(self.source_language or "en") != "en":
            raise DeixisError("A gender can be set only for English words. Give the word's translation instead.")
        return replace(options, readings=readings)

    def read_context(self, examples: Sequence[Example], options: TranslateOptions = _DEFAULTS) -> list[Example]:
        """With their documents and features. The methods below expect this done."""
        examples = list(in_documents(examples, self.info, options.context))
        return read_streams(with_figures(examples, self.backend, options), self.backend, options)

    def translate_examples(
        self, examples: Sequence[Example], options: TranslateOptions = _DEFAULTS
    ) -> list[Translation]:
        """The model's raw output, as research needs it: nothing is split, checked or repaired."""
        results = pipeline.translate(examples, self.backend, replace(options, check=False, repair=False))
        show_summary(examples, results)
        return results

    def score_examples(self, examples: Sequence[Example]) -> list[Score]:
        targets_of(list(examples))
        notices: list[Notice] = []
        for example in examples:
            notices += unseen_text(example, self.backend)
        show(summarised(notices))
        return pipeline.score(examples, self.backend)

    def embed_examples(self, examples: Sequence[Example], options: TranslateOptions) -> np.ndarray:
        """It reads their context itself."""
        if self.info.mode(options.context) == "guided":  # that acts on the search, and here there is none
            options = replace(options, context="trained")
        examples = [replace(example, target=None) for example in examples]
        show(summarised(notice for example in examples for notice in unseen_text(example, self.backend)))
        return np.asarray(self.backend.embed(self.read_context(examples, options)), np.float32)

    @property
    def streams(self) -> list[str]:
        """The context that it was trained to read."""
        if self.info.reads_documents:
            return [*self.info.streams, DOCUMENT]
        return list(self.info.streams)

    def streams_in(self, examples: Sequence[Example]) -> list[str]:
        """Those that it was trained to read; or those that guide it, if the examples were read for that."""
        if not any(example.is_guided for example in examples):
            return self.streams
        streams: list[str] = []
        if any(example.has(IMAGE) for example in examples):
            streams.append(IMAGE)
        if any(example.has_surroundings for example in examples):
            streams.append(DOCUMENT)
        return streams

    def references(self, examples: Sequence[Example]) -> list[str]:
        """The targets in the form that the model writes."""
        return [self.backend.normalise(target, "target") for target in targets_of(list(examples))]

    def metric_options(self) -> dict[str, Any]:
        """How to score its output against those references."""
        language = base_language(self.target_language) if self.target_language else None
        return {"language": language, "tokenize": "none" if self.info.is_tokenised else None}

    def _translate(self, examples: Sequence[Example], options: TranslateOptions) -> list[Translation]:
        options = self.checked(options)
        notify_other_language((example.source for example in examples), self.source_language)
        job = Job(self.backend, options, self.cache)
        results = job.translate(list(in_documents(examples, self.info, options.context)))
        show_summary(examples, results)
        notify_unused(options.readings, words_read(results))
        if options.glossary and not options.glossary.occurs_in(example.source for example in examples):
            options.glossary.notify_unused()
        return results


def _cache(options: LoadOptions) -> Cache | None:
    return Cache(options.cache) if options.cache else None
