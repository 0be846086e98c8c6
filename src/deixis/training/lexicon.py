"""Which tokens translate which, by IBM Model 1 in both directions at once (Liang et al. 2006).

Shapes: L links, one for each source token and target token of a pair; P distinct pairs of tokens.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deixis.corpus.encoded import Encoded

_MOST_PAIRS = 100_000  # a corpus that is over either of these is sampled
_MOST_LINKS = 8_000_000
_ROUNDS = 4
_TENSION = 3.0  # how strongly tokens at like places are preferred (Dyer et al. 2013)


class Lexicon(NamedTuple):
    sources: np.ndarray  # [P]
    targets: np.ndarray  # [P]
    counts: np.ndarray  # [P]: how often the two are expected to be aligned


def learn_lexicon(rows: Sequence[Encoded]) -> Lexicon:
    pairs = [(row.source, row.target) for row in rows[:: len(rows) // _MOST_PAIRS + 1] if row.target is not None]
    links = sum(len(source) * len(target) for source, target in pairs)
    pairs = pairs[:: links // _MOST_LINKS + 1]
    sources, targets = (np.concatenate(side).astype(np.int64) for side in zip(*pairs, strict=True))
    at_source, at_target, prior = _links(np.array([(len(source), len(target)) for source, target in pairs]))

    size = targets.max() + 1
    distinct, kinds = np.unique(sources[at_source] * size + targets[at_target], return_inverse=True)  # [P], [L]
    lexicon = Lexicon(*np.divmod(distinct, size), np.ones(len(distinct)))
    forward = backward = lexicon.counts
    for _ in range(_ROUNDS):
        agreed = _shares(forward[kinds] * prior, at_target) * _shares(backward[kinds] * prior, at_source)
        lexicon = lexicon._replace(counts=np.bincount(kinds, agreed) + 1e-12)
        forward = _shares(lexicon.counts, lexicon.sources)
        backward = _shares(lexicon.counts, lexicon.targets)
    return lexicon


def _links(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From the pairs' lengths [N, 2]: each link's place among all source and all target tokens, and its prior."""
    sizes = lengths.prod(1)
    pairs = np.repeat(np.arange(len(sizes)), sizes)  # [L]
    numbers = np.arange(len(pairs)) - (sizes.cumsum() - sizes)[pairs]
    source_lengths, target_lengths = lengths.T[:, pairs]
    in_source, in_target = np.divmod(numbers, target_lengths)
    distances = np.abs((in_source + 0.5) / source_lengths - (in_target + 0.5) / target_lengths)
    source_starts, target_starts = (lengths.cumsum(0) - lengths).T[:, pairs]
    return source_starts + in_source, target_starts + in_target, np.exp(-_TENSION * distances)


def _shares(weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each weight's share of its group's."""
    return weights / np.bincount(groups, weights)[groups]
