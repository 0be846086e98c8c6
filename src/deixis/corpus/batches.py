"""Grouping segments of like length, and padding them into tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from deixis.core.example import Example
from deixis.core.tensors import Batch, Cued, Seq


@dataclass(frozen=True, slots=True)
class Encoded:
    example: Example
    source: np.ndarray  # ids, with the end token
    target: np.ndarray | None = None
    masked: tuple["Encoded", ...] = ()  # what training may show in its place
    cues: tuple[tuple[int, list[int], list[int]], ...] = ()  # a place in the source, and the ids of a Cue's two texts
    given: int = 0  # the target's first tokens, after its lead, that are context
    links: np.ndarray | None = None  # [regions, 2]: the tokens that name each
    transcript: np.ndarray | None = None  # ids, for the CTC loss

    @property
    def target_length(self) -> int:
        return 0 if self.target is None else len(self.target)


def collate(rows: Sequence[Encoded], stream_widths: Mapping[str, int]) -> Batch:
    context = {}
    for stream, width in stream_widths.items():
        absent = np.empty((0, width), np.float16)  # features keep their own type: a grid is large
        context[stream] = Seq.pad([np.asarray(row.example.features.get(stream, absent)) for row in rows])
    if "regions" in context:
        counts = context["regions"].lengths.tolist()
        spans = [
            np.zeros((count, 2), int) if row.links is None else row.links[:count]
            for row, count in zip(rows, counts, strict=True)
        ]
        context["links"] = Seq.pad(spans)
    transcripts = [row.transcript for row in rows if row.transcript is not None]
    targets = [row.target for row in rows if row.target is not None]
    cued = (_cued(rows, 0), _cued(rows, 1)) if any(row.cues for row in rows) else ()
    source, target = _pad_ids([row.source for row in rows]), _pad_ids(targets) if targets else None
    return Batch(source, target, context, cued, transcript=_pad_ids(transcripts) if transcripts else None)


def _cued(rows: Sequence[Encoded], side: int) -> Cued:
    ids, places = [], []
    for row in rows:
        added = [(place, token) for place, *texts in row.cues for token in texts[side]]
        at = np.array([place for place, _ in added], int)
        ids.append(np.insert(row.source, at, [token for _, token in added]))
        places.append(np.insert(np.ones(len(row.source), bool), at, False).nonzero()[0])
    return Cued(_pad_ids(ids), _pad_ids(places).values)


def _pad_ids(rows: Sequence[np.ndarray]) -> Seq:
    padded = Seq.pad(rows)
    return padded.with_values(padded.values.to(torch.long))


def cut_by_tokens(
    order: np.ndarray, lengths: np.ndarray, tokens: int, rows: int | None = None, multiple: int = 1
) -> list[np.ndarray]:
    """Cut `order` into runs of at most `tokens` padded tokens and `rows` rows. A longer row stands alone.

    Most runs have a multiple of `multiple` rows.
    """
    cuts, start, longest = [], 0, 0
    for position, length in enumerate(lengths[order].tolist()):
        longest, taken = max(longest, length), position - start
        wanted = multiple if taken % multiple == 0 else 1
        if taken and (longest * (taken + wanted) > tokens or taken == rows):
            cuts.append(position)
            start, longest = position, length
    return np.split(order, cuts) if len(order) else []


def by_length(rows: Sequence[Encoded], tokens: int) -> list[np.ndarray]:
    """Batches of row numbers, with little padding."""
    lengths = np.array([max(len(row.source), row.target_length) for row in rows], int)
    return cut_by_tokens(np.argsort(lengths, kind="stable"), lengths, tokens)


def shuffled_batches(
    lengths: np.ndarray, tokens: int, random: np.random.Generator, multiple: int | None = None
) -> list[np.ndarray]:
    """One epoch of batches of row numbers, from source and target `lengths` [N, 2].

    Their number does not depend on `random`, so a schedule knows its length in advance.
    """
    source, target = lengths.T
    # Source lengths run up within one target length and down within the next, so neighbours stay alike.
    order = np.lexsort((random.random(len(lengths)), np.where(target % 2, source, -source), target))
    # A batch is sized by its targets, unless its sources are more than twice as long.
    # Round numbers of rows make few shapes of matrix, and in bfloat16 each shape costs a compiled kernel.
    batches = cut_by_tokens(
        order, np.maximum(target, source // 2), tokens, multiple=multiple or (16 if tokens >= 1024 else 8)
    )
    return [batches[index] for index in random.permutation(len(batches))]
