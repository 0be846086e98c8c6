"""How the people of a sentence look in its picture, for those whose gender neither the text nor the user gives.

Someone who is alone in the sentence is judged from the whole picture. Of several, each is judged from their own region:
one that came with the segment, or else the one that best fits their description among those that a detector finds.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from itertools import permutations
from typing import TYPE_CHECKING

import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.example import IMAGE, Example
from deixis.core.notices import notify
from deixis.corpus.regions import grounding_of
from deixis.perception.photos import DeferredFeatures
from deixis.streams import STREAMS
from deixis.translation.backends.native.features import ContextReader
from deixis.translation.backends.native.steering.tagger import Word
from deixis.translation.context.document_facts import PersonFact
from deixis.translation.context.english import ENGLISH, is_plural, place_of, tokenise
from deixis.translation.context.facts import Facts
from deixis.translation.context.person_nouns import is_steerable

if TYPE_CHECKING:
    from PIL.Image import Image

    from deixis.perception.detectors import OpenDetector
    from deixis.perception.image_text import ImageTextModel

Box = tuple[float, ...]  # x1, y1, x2, y2, in fractions of the picture

_NOBODY = 2.5  # logits by which a picture may fit "an animal" or "an object" better than a person, and still show one
_MARGIN = 0.1  # round a region, as a share of its size
_MOST_PEOPLE = 4
_WHOLE: Box = (0, 0, 1, 1)
_CLOSE = 0.4  # logits between the genders. int8 moved them by 0.07 on average in 66 photos, and by 0.31 at most
_STATING = {"he", "him", "his", "himself", "she", "her", "hers", "herself"}


def gender_fits(picture: np.ndarray, matcher: ImageTextModel) -> np.ndarray:
    """Logits for each of GENDERS, and then by how much "nobody" fits better than any person."""
    prompts = ENGLISH["prompts"]
    matcher.learn([*prompts["feminine"], *prompts["masculine"], *prompts["nobody"]])
    feminine = matcher.fits(picture, prompts["feminine"])
    masculine = matcher.fits(picture, prompts["masculine"])
    nobody = matcher.fits(picture, prompts["nobody"])
    return np.array([feminine.mean(), masculine.mean(), nobody.max() - max(*feminine, *masculine)])


def has_open_person(source: str, facts: Facts, words: Sequence[Word]) -> bool:
    """Whether `Looks.people` would look at the picture."""
    people = [*facts.people, *_unlisted(source, facts, words)]
    return any(all(_is_open(people[index], facts) for index in mentions) for mentions in _individuals(people))


def asks_of_whole_picture(example: Example, facts: Facts, words: Sequence[Word]) -> bool:
    """Whether `Looks.people` is sure to: the sentence has one person, who is open."""
    if IMAGE not in example.features:
        return False
    people = [*facts.people, *_unlisted(example.source, facts, words)]
    return len(_individuals(people)) == 1 and has_open_person(example.source, facts, words)


class Looks:
    def __init__(self, context: ContextReader) -> None:
        self.context = context
        self._has_detector = True  # until it fails to load

    def people(self, example: Example, facts: Facts, words: Sequence[Word]) -> list[PersonFact]:
        """The people of `facts`, with what the picture says of those who are open. `words` are the source's, tagged."""
        people = [*facts.people, *_unlisted(example.source, facts, words)]
        individuals = _individuals(people)
        is_open = [all(_is_open(people[index], facts) for index in mentions) for mentions in individuals]
        if not any(is_open):
            return people

        firsts = [people[mentions[0]] for mentions in individuals]
        regions = self._regions(example, firsts) if len(firsts) > 1 else {}
        for number, mentions in enumerate(individuals):
            if not is_open[number]:
                continue
            if number in regions:
                box, features = regions[number]
                evidence = f"the region {', '.join(f'{edge:.2f}' for edge in box)} of the picture"
            elif number == 0 and not any(person.gender for person in firsts):
                box = _WHOLE
                features = example.features[IMAGE]
                evidence = "the whole picture"
            else:
                continue
            fits = self._fits(example, box, features)
            for index in mentions:
                people[index] = _as_seen(people[index], fits, evidence)
        return people

    def _fits(self, example: Example, box: Box, features: np.ndarray) -> np.ndarray:
        """As `gender_fits`. Photos are encoded in int8, which must not decide a close call."""
        fits = gender_fits(features, self.context.matcher)
        feminine, masculine, _ = fits
        source = example.get(IMAGE)
        is_given = box == _WHOLE and not isinstance(features, DeferredFeatures)
        if abs(feminine - masculine) > _CLOSE or is_given or source is None or example.picture_is_missing:
            return fits
        photos = self.context.photos
        if not photos.load_encoder().is_rough:
            return fits
        from deixis.perception.pictures import open_picture

        key = STREAMS[IMAGE].identity(example), box, "exact"
        exact = photos.remembered(key, lambda: self._features(open_picture(source), box, exactly=True))
        return gender_fits(exact, self.context.matcher)

    def _regions(self, example: Example, people: Sequence[PersonFact]) -> dict[int, tuple[Box, np.ndarray]]:
        """A box and its features for each person who can be placed, by their number. It takes the picture itself."""
        source = example.get(IMAGE)
        if source is None or example.picture_is_missing:
            return {}
        from deixis.perception.pictures import open_picture

        picture = cache(partial(open_picture, source))
        digest = STREAMS[IMAGE].identity(example)
        remembered = self.context.photos.remembered

        def region_at(box: Box) -> tuple[Box, np.ndarray]:
            return box, remembered((digest, box), lambda: self._features(picture(), box))

        given = {number: box for number, person in enumerate(people) if (box := _given_box(example, person))}
        if given:
            return {number: region_at(box) for number, box in given.items()}
        boxes = remembered((digest, "people"), lambda: self._people_in(picture()))[: len(people)]
        if len(boxes) < len(people):
            return {}
        regions = list(map(region_at, boxes))
        phrases = [f"a {person.phrase or person.word}" for person in people]
        fits = np.stack([self.context.matcher.fits(features, phrases) for _, features in regions])  # [regions, people]
        numbers = range(len(people))
        best = max(permutations(numbers), key=lambda order: fits[order, numbers].sum())
        return {number: regions[region] for number, region in enumerate(best)}

    def _people_in(self, picture: Image) -> list[Box]:
        detector = self._detector()
        return detector.most_prominent(detector.look(picture), "person", _MOST_PEOPLE) if detector else []

    def _detector(self) -> OpenDetector | None:
        from deixis.perception.detectors import OpenDetector
        from deixis.perception.grounding import shared_detector

        if not self._has_detector:
            return None
        try:
            detector = shared_detector(self.context.settings, rough=True)
        except DeixisError as error:
            notify("unused_context", f"Telling the people in a picture apart needs a detector. {error}")
            self._has_detector = False
            return None
        return detector if isinstance(detector, OpenDetector) else None

    def _features(self, picture: Image, box: Box, exactly: bool = False) -> np.ndarray:
        encoder = self.context.photos.load_encoder()
        encode = encoder.encode_exactly if exactly else encoder.encode
        (features,) = encode([encoder.prepare(_cropped(picture, box))])
        return features[0]


def _as_seen(person: PersonFact, fits: np.ndarray, evidence: str) -> PersonFact:
    feminine, masculine, nobody = fits
    share = 0.5 if nobody > _NOBODY else float(1 / (1 + np.exp(masculine - feminine)))
    gender = "feminine" if share > 0.5 else "masculine"
    return person._replace(gender=gender, chosen_by="picture", confidence=max(share, 1 - share), evidence=evidence)


def _cropped(picture: Image, box: Box) -> Image:
    corners = np.reshape(box, (2, 2))
    margin = _MARGIN * (corners[1] - corners[0])
    left, top = np.floor((corners[0] - margin).clip(0) * picture.size).tolist()
    right, bottom = np.ceil((corners[1] + margin).clip(max=1) * picture.size).tolist()
    return picture.crop((left, top, right, bottom))


def _is_open(person: PersonFact, facts: Facts) -> bool:
    is_unknown = person.gender is None and person.chosen_by != "user"
    return is_unknown and person.kind == "noun" and person.word not in facts.settled


def _unlisted(source: str, facts: Facts, words: Sequence[Word]) -> list[PersonFact]:
    """The first noun that the tagger takes for a person, in a sentence where the lists know nobody."""
    tokens = tokenise(source)
    if facts.people or any(token.word in _STATING for token in tokens) or any(word.kind == "name" for word in words):
        return []
    starts = {word.start for word in words if word.kind == "person"}
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        is_last = following is None or following.start not in starts  # in "child actor", the noun is the last
        if token.start in starts and is_last and not is_plural(token.word):
            return [PersonFact(token.word, token.occurrence)] if is_steerable(token.word) else []
    return []


def _individuals(people: Sequence[PersonFact]) -> list[list[int]]:
    """The mentions of each single person who may be in the picture."""
    individuals: list[list[int]] = []
    for index, person in enumerate(people):
        if person.is_plural or person.kind not in ("noun", "fixed"):
            continue
        same = [mentions for mentions in individuals if people[mentions[0]].aliases == person.aliases]
        if person.is_predicate and same:
            same[-1].append(index)
        else:
            individuals.append([index])
    return individuals[:_MOST_PEOPLE]


def _given_box(example: Example, person: PersonFact) -> Box | None:
    text, regions = grounding_of(example) or ("", ())
    place = place_of(person.word, person.occurrence, text)
    for region in regions:
        if place and region.box and region.span and region.span[0] <= place[0] < region.span[1]:
            return region.box
    return None
