"""Embeddings that learn from tokens that are spelt alike, and from their translations.

In training, a token's embedding is a fixed sum of vectors: its own, those of its letter n-grams (Bojanowski et al.
2017), and the like sums of its translations (Wu and Monz 2023). So a rare word gains from each sentence that holds a
relative. The sum is linear, so the vectors need never exist: AdamW's steps for them are summed into the ordinary
tables, and the model is like any other.

Shapes: V tokens of all tables end to end, F vectors, D the width.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from deixis.core.config import Config, NonNegative
from deixis.core.report import log
from deixis.corpus.encoded import Encoded
from deixis.models.folder import System
from deixis.training.lexicon import learn_lexicon

_GRAM_SIZES = (3, 4, 5)
_LEAST_SHARE = 0.08  # of a token's alignments, for a translation to count
_BACKWARD = 0.5  # what a target token takes from source tokens, beside what they take from it


class SharingConfig(Config):
    """Weights in a token's embedding, where its own vector has 1."""

    spelling: NonNegative = 1.0
    translations: NonNegative = 1.0


class _Entries(NamedTuple):
    """Of a sparse matrix."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def with_identity(self, size: int) -> "_Entries":
        diagonal = np.arange(size), np.arange(size), np.ones(size)
        return _Entries(*map(np.concatenate, zip(diagonal, self, strict=True)))

    def row_squares(self, column_squares: np.ndarray) -> np.ndarray:
        """The squared length of each row's sum, of orthogonal vectors with those squared lengths."""
        return np.bincount(self.rows, self.values**2 * column_squares[self.columns])


class _Product:
    """Multiplies by a sparse matrix. `embedding_bag` does that fast, and in a fixed order, on every device."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, device: torch.device) -> None:
        order = rows.argsort(kind="stable")
        self.starts = torch.tensor(np.searchsorted(rows[order], np.arange(rows.max() + 1)), device=device)
        self.columns = torch.tensor(columns[order], device=device)
        self.values = torch.tensor(values[order], dtype=torch.float32, device=device)

    def __call__(self, x: Tensor) -> Tensor:
        return F.embedding_bag(self.columns, x, self.starts, mode="sum", per_sample_weights=self.values)


class Sharing:
    """The linear map from the vectors to the embeddings of `tables`."""

    def __init__(self, config: SharingConfig, system: System, rows: Sequence[Encoded]) -> None:
        log.info("Finding related tokens.")
        model = system.model
        self.tables: list[Tensor] = [model.target_embedding]
        spellings = list(system.target.vocabulary.spellings)
        first_source = 0
        if model.source_embedding is not None:
            first_source = len(spellings)
            self.tables.append(model.source_embedding)
            spellings += system.source.vocabulary.spellings

        spelt = _spelling(spellings, config.spelling).with_identity(len(spellings))  # [V, F]
        translated = _translations(rows, first_source, config.translations).with_identity(len(spellings))  # [V, V]
        self.size = int(spelt.columns.max()) + 1
        lengths = translated.row_squares(spelt.row_squares(np.ones(self.size))) ** 0.5
        translated = translated._replace(values=translated.values / lengths[translated.rows])

        device = model.target_embedding.device
        self._forward = [_Product(*entries, device) for entries in (spelt, translated)]
        self._backward = [_Product(columns, rows, values, device) for rows, columns, values in (spelt, translated)]

    def sums(self, vectors: Tensor) -> Sequence[Tensor]:
        """[F, D] -> a tensor of each table's shape."""
        spell, translate = self._forward
        return translate(spell(vectors)).split(list(map(len, self.tables)))

    def gradient(self, gradients: Sequence[Tensor]) -> Tensor:
        """The vectors' [F, D], from each table's."""
        spell, translate = self._backward
        return spell(translate(torch.cat(list(gradients))))

    @torch.no_grad()
    def initialise(self, seed: int) -> None:
        """Draw the vectors, so that relatives start close together."""
        width = self.tables[0].shape[1]
        vectors = torch.randn(self.size, width, generator=torch.Generator().manual_seed(seed)) * width**-0.5
        for table, sums in zip(self.tables, self.sums(vectors.to(self.tables[0].device)), strict=True):
            table.copy_(sums)


class SharedAdamW(torch.optim.AdamW):
    """Its one parameter is the vectors' step, which starts from zero each time."""

    def __init__(self, sharing: Sharing, betas: tuple[float, float], weight_decay: float) -> None:
        table = sharing.tables[0]
        self.steps = table.new_zeros(sharing.size, table.shape[1])
        super().__init__([self.steps], betas=betas, weight_decay=0, fused=True)
        self.sharing = sharing
        self.weight_decay = weight_decay

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        tables = self.sharing.tables
        gradients = [torch.zeros_like(table) if table.grad is None else table.grad for table in tables]
        self.steps.zero_().grad = self.sharing.gradient(gradients)
        super().step()
        for table, step in zip(tables, self.sharing.sums(self.steps), strict=True):
            table.mul_(1 - self.param_groups[0]["lr"] * self.weight_decay).add_(step)
            table.grad = None


def _spelling(spellings: Sequence[bytes], weight: float) -> _Entries:
    """Each token's n-grams that another has too, in the columns after the tokens' own. A rarer one counts more."""
    grams = [_grams(spelling.decode(errors="ignore").lower()) for spelling in spellings]
    counts: Counter[str] = Counter()
    for own in grams:
        counts.update(own)
    shared = {gram: column for column, gram in enumerate(gram for gram in counts if counts[gram] > 1)}
    pairs = [(token, shared[gram]) for token, own in enumerate(grams) for gram in own if gram in shared]
    rows, columns = np.array(pairs, int).reshape(-1, 2).T
    values = np.bincount(columns)[columns] ** -0.25
    values *= weight / np.bincount(rows, values**2)[rows] ** 0.5
    return _Entries(rows, len(spellings) + columns, values)


def _grams(spelling: str) -> list[str]:
    """With its start and end marked, and also whole without them. A single letter has no relatives."""
    if len(spelling.strip()) < 2:
        return []
    marked = f"{spelling}\n"
    grams = [marked[start : start + size] for size in _GRAM_SIZES for start in range(len(marked) - size + 1)]
    return list(dict.fromkeys([*grams, f"\n{spelling.strip()}"]))


def _translations(pairs: Sequence[Encoded], first_source: int, weight: float) -> _Entries:
    """Each token's usual translations, by their share of its alignments. A share is smaller where those are few."""
    sources, targets, counts = learn_lexicon(pairs)
    sources = sources + first_source
    rows = np.concatenate([sources, targets])
    columns = np.concatenate([targets, sources])
    counts = np.tile(counts, 2)
    shares = counts / (np.bincount(rows, counts)[rows] + 1)
    values = weight * shares * np.repeat([1, _BACKWARD], len(sources))
    kept = (shares > _LEAST_SHARE) & (rows != columns)
    return _Entries(rows[kept], columns[kept], values[kept])
