"""Finding which words name which regions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from deixis.core.example import Region
from deixis.perception.detectors import OpenDetector, Seen, area
from deixis.perception.phrases import Phrase

_ALIKE = 0.35  # the least cosine of a word and a label
_FOR_SIZE, _AGAINST_SHARING = 0.3, 0.2  # of regions with like labels, a caption names the larger, and each once
# Captions name these, and most detectors lack them. With no rival, "a hat" would go to the nearest label: "person".
RIVALS = ("piece of clothing", "hat", "pair of glasses", "body part", "place", "landscape", "street", "tool")
_SAME_KIND = 0.6  # a rival that is so like one of the labels is not lacking


def by_similarity(
    phrases: Sequence[Phrase], regions: Sequence[Region], vectors: Mapping[str, np.ndarray]
) -> list[Region]:
    """`vectors` has every head and label, and for English the rivals.

    A region that two phrases name is listed twice; one that none names stays.
    A plural also takes the regions of its label that no other phrase has.
    """
    labelled = [one for one in regions if one.label]
    if not (phrases and labelled):
        return list(regions)
    heads, labels = (
        np.stack([vectors[text or ""] for text in texts])
        for texts in ([one.head for one in phrases], [one.label for one in labelled])
    )
    alike, least = heads @ labels.T, np.full(len(heads), _ALIKE)
    for rival in (vectors[text] for text in RIVALS if text in vectors):
        least = least if (labels @ rival).max() >= _SAME_KIND else np.maximum(least, heads @ rival)
    sizes = np.sqrt(area(np.array([one.box or (0, 0, 0, 0) for one in labelled])))
    merits, linked, taken = np.where(alike >= least[:, None], alike + _FOR_SIZE * sizes, -np.inf), {}, set()
    while merits.max() > -np.inf:
        phrase, region = divmod(int(merits.argmax()), len(labelled))
        linked[phrase] = replace(labelled[region], span=phrases[phrase].span)
        taken.add(id(labelled[region]))
        merits[phrase] = -np.inf
        merits[:, region] -= _AGAINST_SHARING
    plurals = {one.label: one.span for phrase, one in reversed(linked.items()) if phrases[phrase].is_plural}
    others = [replace(one, span=plurals.get(one.label)) for one in regions if id(one) not in taken]
    return [linked[phrase] for phrase in sorted(linked)] + others


def by_asking(phrases: Sequence[Phrase], detector: OpenDetector, seen: Seen) -> list[Region]:
    boxes = detector.locate(seen, [one.text for one in phrases]) if phrases else []
    return [Region(box, one.head, one.span) for one, box in zip(phrases, boxes, strict=True) if box]
