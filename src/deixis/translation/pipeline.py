"""One call's way to its translations: documents, round what must be kept, round readings, round the search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from deixis.core.example import Example
from deixis.core.report import quiet
from deixis.corpus.glossary import Glossary
from deixis.search.config import SearchConfig
from deixis.translation.engine import Engine
from deixis.translation.guided.documents import alone, is_revised, translate_in_context, with_drafts
from deixis.translation.guided.gender import GENDERS
from deixis.translation.guided.readings import LEAVE, ReadingGuide
from deixis.translation.keeping import translate_keeping
from deixis.translation.pins import PinFinder
from deixis.translation.results import Reading, Translation


@dataclass
class Pipeline:
    engine: Engine
    guide: ReadingGuide
    config: SearchConfig
    finder: PinFinder
    prefixes: Sequence[str | None] = ()
    readings: Mapping[str, str] = field(default_factory=dict)
    detokenize: bool = False

    def __post_init__(self) -> None:
        # A sense that the user sets is a glossary term.
        senses = {word: reading for word, reading in self.readings.items() if reading not in (*GENDERS, LEAVE)}
        self._senses, terms = Glossary(senses), (self.finder.glossary.terms if self.finder.glossary else {}) | senses
        if senses:
            self.finder = replace(self.finder, glossary=Glossary(terms))
        settled = [*self.readings, *terms, *terms.values()]
        self._settled = {phrase.lower().rpartition(" ")[2] for phrase in settled}

    def translate(self, examples: Sequence[Example]) -> list[list[Translation]]:
        """Each example's translations, best first."""
        found = translate_in_context(examples, self._kept, self.engine, self.config.length_penalty)
        return [
            [replace(one, readings=(*one.readings, *self._set_senses(example))) for one in ranked]
            for example, ranked in zip(examples, found, strict=True)
        ]

    def as_steered(self, examples: Sequence[Example]) -> list[Example]:
        """The examples as guidance would show them to the model, for scoring."""
        steered = dict(enumerate(with_drafts(examples, self._kept, self.engine)))
        # Contrastive sets score several targets for one source and picture.
        firsts: dict[object, int] = {}
        owners = {
            row: firsts.setdefault((one.source, one.source_context, id(one.features["image"])), row)
            for row, one in steered.items()
            if one.is_guided and "image" in one.features
        }
        with quiet():
            shown = [replace(steered[row], target=None) for row in firsts.values()]
            found = dict(zip(firsts.values(), self._steered([None] * len(shown), shown)[0], strict=True))
        return [
            replace(found[owners[row]], target=one.target) if row in owners else one for row, one in steered.items()
        ]

    def in_context(self, example: Example) -> Example:
        return (
            with_drafts([example], self._kept, self.engine)[0] if is_revised(example, self.engine) else alone(example)
        )

    def _kept(self, rows: Sequence[int | None], examples: Sequence[Example]) -> list[list[Translation]]:
        joined = self.engine.target.detokenise if self.detokenize else str

        def search(numbers: list[int], shown: list[Example]) -> list[list[Translation]]:
            found = self._steered([rows[number] for number in numbers], shown)[1]
            return [[one.rewritten(joined) for one in ranked] for ranked in found]

        if self.engine.writes_freely:
            return search(list(range(len(examples))), list(examples))
        return translate_keeping(examples, self.finder, search)

    def _steered(
        self, rows: Sequence[int | None], examples: list[Example]
    ) -> tuple[list[Example], list[list[Translation]]]:
        def search(numbers: Sequence[int], shown: list[Example]) -> list[list[Translation]]:
            owners = [rows[number] for number in numbers]
            prefixes = [None if row is None else self.prefixes[row] for row in owners]
            return self.engine.translate(shown, self.config, prefixes)

        steered, results = dict(enumerate(examples)), dict(enumerate(search(range(len(examples)), examples)))
        self.guide.steer(steered, results, self.readings, self._settled, search)
        return list(steered.values()), list(results.values())

    def _set_senses(self, example: Example) -> list[Reading]:
        return [
            Reading(example.source[start:end].lower(), sense, 1.0, (sense,), "user", True)
            for start, end, sense in self._senses.find(example.source)
        ]
