"""Finding the readings that a sentence leaves open, and following its picture or its user."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property

from deixis.core.errors import DeixisError
from deixis.core.example import Example
from deixis.core.report import log, quiet
from deixis.perception.image_text import ImageTextModel
from deixis.translation.engine import Engine, notice
from deixis.translation.guided.english import Tagger
from deixis.translation.guided.gender import GENDERS, GenderSteering, open_person, seen_in_picture, set_by_user
from deixis.translation.guided.kinship import Search
from deixis.translation.guided.lexicon import Lexicon
from deixis.translation.guided.senses import SenseSteering
from deixis.translation.results import Translation

LEAVE = "none"  # as a reading: the picture is not asked
_MISTAKEN = {
    "female": "feminine",
    "woman": "feminine",
    "f": "feminine",
    "male": "masculine",
    "man": "masculine",
    "m": "masculine",
    "neutral": LEAVE,
    "neuter": LEAVE,
}


def parse_readings(given: Iterable[str]) -> dict[str, str]:
    pairs = [text.partition("=") for text in given]
    for word, equals, _ in pairs:
        if not equals:
            raise DeixisError(f"--reading {word}: write it as word=reading, such as cyclist=feminine or crane=Kranich.")
    return {word: reading for word, _, reading in pairs}


def checked_readings(readings: Mapping[str, str]) -> dict[str, str]:
    """Words in lower case. A reading that is neither a gender nor `LEAVE` is the word's translation."""
    checked = {}
    for word, reading in readings.items():
        if not (isinstance(word, str) and isinstance(reading, str) and word.strip() and reading.strip()):
            raise DeixisError(f"The reading {word}={reading} needs a word on each side, such as cyclist=feminine.")
        if "=" in reading:
            raise DeixisError(f"The reading {word}={reading} holds several. Give each on its own.")
        reading = " ".join(reading.split())
        keyword = reading.lower() if reading.lower() in (*GENDERS, LEAVE) else None
        meant = _MISTAKEN.get(reading.lower()) or next(iter(get_close_matches(reading.lower(), GENDERS, 1, 0.75)), None)
        if meant and not keyword:
            raise DeixisError(
                f"Unknown reading '{reading}' for '{word}'. Did you mean '{meant}'? For that very word, use a glossary."
            )
        checked[" ".join(word.lower().split())] = keyword or reading
    return checked


def notice_unused(readings: Mapping[str, str], used: Collection[str]) -> None:
    for word, reading in readings.items():
        if reading != LEAVE and word not in used:
            log.warning(f"'{word}' does not occur in the text, so its reading changes nothing.")


class ReadingGuide:
    def __init__(self, engine: Engine, matcher: Callable[[], ImageTextModel]) -> None:
        self.engine, self.matcher = engine, matcher
        lexicon = Lexicon(engine)
        self.genders, self.senses = GenderSteering(engine, lexicon), SenseSteering(engine, lexicon)

    @cached_property
    def tagger(self) -> Tagger:
        return Tagger(self.engine)

    def steer(
        self,
        examples: dict[int, Example],
        results: dict[int, list[Translation]],
        readings: Mapping[str, str],
        settled: Collection[str],
        search: Search,
    ) -> None:
        """Change the rows whose translations should differ: each example to the one that gives its new results.

        The picture has no say over the words that the user has `settled`.
        """
        side, first = self.engine.source, {row: found[0].text for row, found in results.items()}
        rows = [
            row
            for row, one in examples.items()
            if one.is_guided
            and (readings or "image" in one.features)
            and len(side.ids(one.source)) < self.engine.max_length
        ]
        examples |= {row: replace(examples[row], source=side.normalise(examples[row].source)) for row in rows}
        people = {row: set_by_user(examples[row].source, readings) for row in rows}
        pictured = [row for row in rows if "image" in examples[row].features]
        with quiet():
            tagged = self.tagger.words([examples[row].source for row in pictured]) if pictured else []
            things = {}
            for row, words in zip(pictured, tagged, strict=True):
                mentions = open_person(examples[row], words)
                if mentions and mentions[0].text not in settled:
                    people[row].append(seen_in_picture(mentions, examples[row].features["image"], self.matcher()))
                things[row] = list(
                    {one.text: one for one in words if one.kind == "thing" and one.text not in settled}.values()
                )
            genders = self.genders.steer(examples, results, people, search)
            senses = self.senses.steer(examples, results, things, self.matcher(), search) if pictured else {}
        notice(
            "could not be steered by a gender that was set: if the form is wrong, give the word's translation",
            [
                examples[row]
                for row in genders
                if any(one.chosen_by == "user" and not one.applied for one in genders[row])
            ],
        )
        for row in rows:
            found = (*genders.get(row, ()), *senses.get(row, ()))
            before = None if results[row][0].text == first[row] else first[row]
            results[row] = [replace(one, readings=found, without_context=before) for one in results[row]]
