"""The order in which training sees its data."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from deixis.core.tensors import Batch, Sentences
from deixis.corpus.batches import Encoded, collate, shuffled_batches
from deixis.corpus.subword_dropout import SubwordDropout
from deixis.models.model import Model
from deixis.training.recipe import Recipe, TrainingConfig
from deixis.training.tokenised import lengths_of

_UPDATES_EVENED = 12
_TARGET_WORK = 2  # a target token costs about this many source tokens


def _evened(batches: list[np.ndarray], lengths: np.ndarray, each: int, random: np.random.Generator) -> list[np.ndarray]:
    """Regroup nearby batches so that the `each` of an update take equally long, and no rank waits for another."""
    if each == 1:
        return batches
    work, order = np.array([len(one) * lengths[one].max(0) @ (1, _TARGET_WORK) for one in batches]), []
    whole = len(batches) // each * each
    for near in np.split(np.arange(whole), range(step := _UPDATES_EVENED * each, whole, step)):
        order += random.permutation(near[work[near].argsort(kind="stable")].reshape(-1, each)).ravel().tolist()
    return [batches[index] for index in order] + batches[whole:]


class Schedule:
    """Which batches make up each update. It depends only on the seed, so resuming needs no record of it."""

    is_all_known = False  # `sentences` holds all that the model would compute below its one fusion

    def __init__(
        self, recipe: Recipe, rows: Sequence[Encoded], stream_widths: dict[str, int], captions: Sequence[Encoded] = ()
    ) -> None:
        self.rows, self.stream_widths, self.accumulate = rows, stream_widths, recipe.training.accumulate
        self.seed, self.masking, self.captions = recipe.seed, recipe.masking, captions
        self.lengths = lengths = lengths_of(rows)
        self.splitters: Sequence[SubwordDropout] = ()  # of sources and of targets
        tokens = recipe.training.batch_tokens
        if speech := recipe.model.speech:  # sorted and sized by the sound
            lengths, tokens = lengths[:, [0, 0]], max(recipe.training.batch_frames // speech.stride, 1)

        @lru_cache(maxsize=1)
        def epoch(number: int) -> list[np.ndarray]:
            random = np.random.default_rng([recipe.seed, number])
            batches = shuffled_batches(lengths, tokens, random, multiple=1 if speech else None)
            return _evened(batches, lengths, self.accumulate, random)

        self.epoch = epoch
        self.set_length(math.ceil(len(epoch(0)) / self.accumulate), recipe.training)

    def set_length(self, per_epoch: int, config: TrainingConfig) -> None:
        self.per_epoch, whole = per_epoch, per_epoch * config.epochs
        self.total = min(whole, config.max_updates or whole)

    def random_for(self, update: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *divmod(update, self.per_epoch)])

    def batches(self, update: int) -> list[Batch]:
        (number, position), random = divmod(update, self.per_epoch), self.random_for(update)
        chosen = self.epoch(number)[position * self.accumulate : (position + 1) * self.accumulate]
        batches = [collate([self.shown(self.rows[row], random) for row in one], self.stream_widths) for one in chosen]
        return batches + self.caption_batches(len(chosen[0]), random)

    def caption_batches(self, size: int, random: np.random.Generator) -> list[Batch]:
        if not self.captions:
            return []
        return [
            collate([self.captions[row] for row in random.integers(len(self.captions), size=size)], self.stream_widths)
        ]

    def get_ready(self, worker: Model) -> None:
        """Long work that comes before the first update, and is no part of its time."""

    def sentences(self, update: int, worker: Model) -> Sentences | None:
        """The states of the update's documents, for a model that reads them."""
        return None

    def shown(self, row: Encoded, random: np.random.Generator) -> Encoded:
        if row.masked and random.random() < self.masking.rate:
            row = row.masked[random.integers(len(row.masked))]
        rates = {"image": self.masking.pictures, "regions": self.masking.regions, "video": self.masking.video}
        if dropped := [one for one in self.stream_widths if rates.get(one) and random.random() < rates[one]]:
            row = replace(row, example=row.example.without(dropped))
        if self.splitters and row.target is not None:
            source, target = self.splitters
            row = replace(row, source=source(row.source, random), target=target(row.target, random))
        return row
