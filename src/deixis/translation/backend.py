"""What the rest of deixis asks of a translator. A backend works on text.

It says what it is (`info`, `fingerprint`) and turns segments into candidates (`translate`). Every other method is
optional: its default suits a plain translator of text, or says that this one cannot do it. To add a kind of
translator, subclass `Backend` and name the class in `backends/__init__.py`, or in an entry point.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.example import IMAGE, VIDEO, Example
from deixis.core.languages import base_language
from deixis.core.notices import notify
from deixis.corpus.alignment import Alignment
from deixis.translation.context.facts import Segment
from deixis.translation.options import LoadOptions, TranslateOptions
from deixis.translation.results import Candidates, ContextSentence, Score, Translation

Side = Literal["source", "target"]


@dataclass(frozen=True)
class BackendInfo:
    source_language: str | None
    target_language: str | None
    # A multilingual model's other languages, for `for_pair`.
    other_sources: tuple[str, ...] = ()
    other_targets: tuple[str, ...] = ()
    revisions: tuple[str, ...] = ()  # NAME@COMMIT of each of its models that came from the hub
    writes: Literal["translation", "transcript", "summary"] = "translation"
    reads_speech: bool = False
    longest_recording: float | None = None  # seconds at once, if it can take sound as it was recorded
    # Context.
    default_context: Literal["guided", "trained"] = "guided"
    streams: tuple[str, ...] = ()  # that it was trained to read, besides sound and documents
    reads_documents: bool = False  # it was trained to
    can_continue: bool = False  # it goes on from an earlier translation that it is given, and can score
    takes_formality: bool = False  # it follows `Facts.address`
    is_prompted: bool = False  # it is told its context in words, as a language model is
    window: tuple[int, int] = (1, 0)  # the segments before and after one, that guided context gives it
    group_size: int = 1  # segments that it reads together
    can_score: bool = True
    # Text.
    can_align: bool = False  # it has `align`
    is_sentence_model: bool = False  # pretrained on single sentences: it is given those, and its faults are repaired
    may_stray: bool = False  # it may write anything at all, as a language model may, so every check always runs
    is_tokenised: bool = False  # it reads and writes Moses tokens, as papers do
    drops_unseen: bool = False  # characters outside its vocabulary vanish
    max_length: int = 1_000_000  # of a segment, as `length` counts
    batch_size: int = 64
    length_penalty: float = 1.0  # its default: a score is the log-probability / length ** this

    @property
    def writes_freely(self) -> bool:
        """No word of a written source must come through."""
        return self.reads_speech or self.writes == "summary"

    @property
    def reads_english(self) -> bool:
        return base_language(self.source_language or "en") == "en"

    def mode(self, context: str) -> str:
        """The context mode that a call gets, with `auto` settled."""
        if context == "guided" and self.writes_freely:
            raise DeixisError("Guided context is for translators of text. Leave out --context.")
        if context == "auto":
            return self.default_context
        return context

    def provenance(self, context: str) -> dict[str, Any]:
        """What a result records of how it was made."""
        if not self.revisions:
            return {"context": self.mode(context)}
        return {"context": self.mode(context), "model_revisions": list(self.revisions)}

    def as_read(self, example: Example) -> Example:
        """A model of speech never sees the transcript. A transcriber has it as its reference."""
        if not self.reads_speech or not example.source:
            return example
        if self.writes == "transcript":
            return replace(example, source="", target=example.source)
        return replace(example, source="")


class DocumentAttention(NamedTuple):
    sentences: tuple[ContextSentence, ...]  # the weightiest first
    ignored: float  # the share of the visible sentences that a head gives no weight, on average over words


class Backend(ABC):
    info: BackendInfo

    # Loading.

    @classmethod
    def accepts(cls, options: LoadOptions) -> bool:
        """Whether the options name a translator of this kind. A plug-in is asked only when they have its name."""
        return True

    @classmethod
    @abstractmethod
    def load(cls, options: LoadOptions) -> "Backend": ...

    @classmethod
    def load_each(cls, options: LoadOptions, targets: Sequence[str]) -> list["Backend"]:
        """A backend for each target language, or for its default one. They may share what they hold."""
        return [cls.load(replace(options, to=target)) for target in targets or ["de"]]

    def for_pair(self, from_: str | None, to: str | None) -> "Backend":
        """The same translator between other languages. Nothing is downloaded."""
        raise DeixisError("This translator has one pair of languages.")

    # Translating.

    @abstractmethod
    def fingerprint(self) -> list[Any]:
        """Everything about it that decides a translation, for the cache's keys. It is stored, so it holds no secret."""

    def earlier_fingerprints(self) -> list[list[Any]]:
        """Those that the same options gave in earlier releases. Their entries in a cache still serve."""
        return []

    def context_fingerprint(self, options: TranslateOptions, has_pictures: bool) -> list[Any]:
        """The same for the other models that read a segment's context."""
        return []

    def check_options(self, options: TranslateOptions) -> None:
        """Refuse an option that it cannot honour."""
        for name in options.search_changes:
            raise DeixisError(f"This translator has no search setting '{name}'. Leave it out.")

    def check_pictures(self, examples: Sequence[Example], options: TranslateOptions) -> None:  # noqa: B027
        """Refuse, before any work, a missing picture that it would look at."""

    def wants_pictures(self, examples: Sequence[Example], options: TranslateOptions) -> list[bool]:
        """For each example, whether a picture could change its translation. A document's own is opened only then."""
        is_read = IMAGE in self.info.streams and self.info.mode(options.context) == "trained"
        return [is_read] * len(examples)

    def read_context(self, examples: Sequence[Example], options: TranslateOptions) -> list[Example]:
        """The examples with whatever it makes of their pictures and other streams. Unused context gets a notice."""
        has_pictures = any(example.has(IMAGE) or example.has(VIDEO) for example in examples)
        if options.context != "none" and (has_pictures or options.features):
            notify("unused_context", "This translator does not read pictures. They are ignored.")
        return list(examples)

    @abstractmethod
    def translate(self, segments: Sequence[Segment], options: TranslateOptions) -> list[Candidates]:
        """At least one translation for each segment. Protected spans are placeholders, which it should copy.

        A plug-in may give a string for a Translation, and one of either in place of a list.
        """

    def align(self, examples: Sequence[Example]) -> Sequence[Alignment | None]:
        """The word alignment of each source with its target, which inline tags and cue breaks follow.

        It is asked only if `info.can_align`. None is for a pair that it cannot align.
        """
        return [None] * len(examples)

    # How it sees text.

    def normalise(self, text: str, side: Side) -> str:
        """The text in the form that it reads or writes."""
        return text

    def unseen(self, text: str, side: Side) -> list[str]:
        """The characters or words of the text that are outside its vocabulary."""
        return []

    def length(self, text: str, side: Side = "source") -> int:
        return len(text)

    # Research.

    def apply_context(self, examples: Sequence[Example]) -> list[Example]:
        """The examples as it would steer them by guided context, so that a score counts that context."""
        return list(examples)

    def score(self, examples: Sequence[Example]) -> list[Score]:
        """The log-probability of each target."""
        raise DeixisError("This translator cannot score a given translation. Use a model that runs in this process.")

    def embed(self, examples: Sequence[Example]) -> np.ndarray:
        """[N, D]: a vector for each source."""
        raise DeixisError("This translator gives no vectors. Use a model trained here, or an imported one.")

    def document_attention(self, examples: Sequence[Example]) -> Sequence[DocumentAttention | None]:
        """What it attends to in each document while it writes the target. None where there is nothing."""
        return [None] * len(examples)

    def views(self, example: Example, result: Translation, cells: int) -> dict[str, Any]:
        """What `deixis inspect` can show of its insides, with a picture cut into `cells` x `cells` parts."""
        return {}
