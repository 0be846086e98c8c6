"""Giving Examples their regions, and the links from regions to words.

Regions that came with an example are kept. Otherwise a detector finds them: an open-vocabulary one is asked for each
noun phrase, which links them at once. Regions that have labels and no links are then linked by word similarity.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

from PIL.Image import Image

from deixis.core.errors import DeixisError
from deixis.core.example import IMAGE, REGIONS, Example, Grounding
from deixis.core.hardware import parallel_map
from deixis.core.report import progress
from deixis.corpus.regions import grounding_of
from deixis.perception.attach import distinct_pictures, picture_key
from deixis.perception.detectors import (
    FIXED_DETECTOR,
    OPEN_DETECTOR,
    Detector,
    FixedDetector,
    OpenDetector,
    load_detector,
)
from deixis.perception.labels import DEFAULT_LABEL_ENCODER, shared_embedder
from deixis.perception.linking import RIVALS, by_asking, by_similarity
from deixis.perception.phrases import phrases_of
from deixis.perception.settings import ReaderSettings

_PICTURES_IN_MEMORY = 32


def ground(
    examples: Sequence[Example], settings: ReaderSettings, embedder_name: str = DEFAULT_LABEL_ENCODER
) -> list[Example]:
    """The examples with their `REGIONS`. A detector or an embedder is loaded only if it is needed."""
    examples = [example.with_input(REGIONS, grounding_of(example)) for example in examples]
    examples = _with_groundings(examples, _detect(examples, settings))
    return _with_groundings(examples, _link(examples, embedder_name, settings))


def detector_name(settings: ReaderSettings) -> str:
    """The user's choice; or else the open detector, if there is anything that it can be asked."""
    if settings.detector:
        return settings.detector
    if settings.is_english or settings.labels:
        return OPEN_DETECTOR
    return FIXED_DETECTOR


def shared_detector(settings: ReaderSettings, rough: bool = False) -> Detector:
    """A detector that stays loaded for later calls."""
    name = detector_name(settings)
    detector = settings.loaded(
        ("detector", name, settings.labels, rough),
        lambda: load_detector(name, settings.labels, settings.device, settings.precision, rough),
    )
    if isinstance(detector, OpenDetector) and not (settings.labels or settings.is_english):
        raise DeixisError(f"{name} can be asked only English phrases. Pass --labels, or --detector {FIXED_DETECTOR}.")
    return detector


def _with_groundings(examples: Sequence[Example], groundings: Mapping[int, Grounding]) -> list[Example]:
    grounded = list(examples)
    for row, grounding in groundings.items():
        grounded[row] = grounded[row].with_input(REGIONS, grounding)
    return grounded


def _detect(examples: Sequence[Example], settings: ReaderSettings) -> dict[int, Grounding]:
    """By row, for the examples that have a picture and no regions. A picture is read once for all its sentences."""
    rows_of: dict[Hashable, list[int]] = defaultdict(list)
    for row, example in enumerate(examples):
        if example.get(REGIONS) is None and example.get(IMAGE) is not None and example.source:
            rows_of[picture_key(example)].append(row)
    if not rows_of:
        return {}
    pictures = distinct_pictures([examples[rows[0]] for rows in rows_of.values()], settings)
    detector = shared_detector(settings)

    def detect(key: Hashable) -> dict[int, Grounding]:
        texts = [examples[row].source for row in rows_of[key]]
        return dict(zip(rows_of[key], _detect_in(pictures[key].open(settings), texts, detector), strict=True))

    keys = list(pictures)
    groundings = {}
    with progress("Finding objects", len(keys)) as advance:
        for start in range(0, len(keys), _PICTURES_IN_MEMORY):
            for detected in parallel_map(detect, keys[start : start + _PICTURES_IN_MEMORY], settings.device):
                groundings.update(detected)
                advance(1)
    return groundings


def _detect_in(picture: Image | None, texts: Sequence[str], detector: Detector) -> list[Grounding]:
    if picture is None:  # it was skipped
        return [Grounding(text, ()) for text in texts]
    if isinstance(detector, FixedDetector) or detector.labels:
        regions = tuple(detector.detect(picture))
        return [Grounding(text, regions) for text in texts]
    encoded = detector.look(picture)
    return [Grounding(text, tuple(by_asking(phrases_of(text), detector, encoded))) for text in texts]


def _link(examples: Sequence[Example], embedder_name: str, settings: ReaderSettings) -> dict[int, Grounding]:
    """By row, for the examples whose regions have labels and no spans."""
    phrases = {}
    labels = []
    heads = []
    for row, example in enumerate(examples):
        text, regions = example.grounding
        if any(region.label for region in regions) and not any(region.span for region in regions):
            phrases[row] = phrases_of(text, settings.is_english)
            labels.extend([region.label for region in regions if region.label])
            heads.extend([phrase.head for phrase in phrases[row]])
    if not phrases:
        return {}
    embedder = shared_embedder(embedder_name, settings)
    if settings.is_english:
        vectors = embedder.as_nouns([*labels, *heads, *RIVALS])
    else:
        vectors = embedder.vectors([*labels, *heads])
    groundings = {}
    for row in phrases:
        text, regions = examples[row].grounding
        groundings[row] = Grounding(text, tuple(by_similarity(phrases[row], regions, vectors)))
    return groundings
