"""The order in which training sees its data."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from deixis.core.tensors import Batch
from deixis.corpus.batches import Encoded, collate, shuffled_batches
from deixis.training.recipe import Recipe


class Schedule:
    """Which batches make up each update. It depends only on the seed, so resuming needs no record of it."""

    def __init__(
        self, recipe: Recipe, rows: list[Encoded], stream_widths: dict[str, int], captions: Sequence[Encoded] = ()
    ) -> None:
        self.rows, self.stream_widths, self.accumulate = rows, stream_widths, recipe.training.accumulate
        self.seed, self.masking, self.captions = recipe.seed, recipe.masking, captions
        lengths = np.array([(len(row.source), 0 if row.target is None else len(row.target)) for row in rows])

        @lru_cache(maxsize=1)
        def epoch(number: int) -> list[np.ndarray]:
            return shuffled_batches(lengths, recipe.training.batch_tokens, np.random.default_rng([recipe.seed, number]))

        self.epoch = epoch
        self.per_epoch = math.ceil(len(epoch(0)) / self.accumulate)
        self.total = self.per_epoch * recipe.training.epochs
        self.total = min(self.total, recipe.training.max_updates or self.total)

    def batches(self, update: int) -> list[Batch]:
        number, position = divmod(update, self.per_epoch)
        chosen = self.epoch(number)[position * self.accumulate : (position + 1) * self.accumulate]
        random = np.random.default_rng([self.seed, number, position])
        groups = [[self._shown(self.rows[row], random) for row in batch] for batch in chosen]
        if self.captions:  # as many as one batch has pairs
            groups.append([self.captions[row] for row in random.integers(len(self.captions), size=len(groups[0]))])
        return [collate(rows, self.stream_widths) for rows in groups]

    def _shown(self, row: Encoded, random: np.random.Generator) -> Encoded:
        if row.masked_sources and random.random() < self.masking.rate:
            row = replace(row, source=row.masked_sources[random.integers(len(row.masked_sources))])
        if self.masking.pictures and random.random() < self.masking.pictures:
            row = replace(row, example=row.example.without(["image"]))
        return row
