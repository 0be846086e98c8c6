"""Cutting words into smaller subwords at random, so that a model learns their spelling (Provilkov et al. 2020).

It works on ids, by undoing merges, so it needs no text and follows the run's own random numbers.
"""

import numpy as np

from deixis.corpus.vocabulary import Vocabulary

_ROUNDS = 2  # in the second, the parts of the first may split again


class SubwordDropout:
    def __init__(self, vocabulary: Vocabulary, rate: float) -> None:
        # Where a byte and a character are spelt alike, the later id is the character's, which text is cut into.
        ids = {spelling: token for token, spelling in enumerate(vocabulary.spellings) if spelling}
        self.parts, self.rates = np.zeros((len(vocabulary), 2), np.int32), np.zeros(len(vocabulary))
        for spelling, token in ids.items():
            text = spelling.decode(errors="ignore")
            halves = ((text[:cut].encode(), text[cut:].encode()) for cut in range(1, len(text)))
            if pairs := [(ids[one], ids[other]) for one, other in halves if one in ids and other in ids]:
                self.parts[token], self.rates[token] = min(pairs, key=sum), rate  # low ids are the common ones

    def __call__(self, ids: np.ndarray, random: np.random.Generator) -> np.ndarray:
        is_open = np.ones(len(ids), bool)
        for _ in range(_ROUNDS):
            splits = is_open & (random.random(len(ids)) < self.rates[ids])
            if not splits.any():
                break
            parts, ids, is_open = self.parts[ids[splits]], ids.repeat(1 + splits), splits.repeat(1 + splits)
            ids[is_open] = parts.flatten()
        return ids
