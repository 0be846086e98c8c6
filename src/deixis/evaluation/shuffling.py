"""Giving each segment the context of another."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.example import Example

DOCUMENT = "document"  # the one stream that is text; all others are features


def identities(examples: Sequence[Example], stream: str) -> list[Hashable | None]:
    """Equal for equal context, by content, so a copy under another name is no other. None for no context."""
    if stream == DOCUMENT:
        # Two segments of one document share its topic and names, so the whole document is one identity.
        whole: dict[str | None, list[str]] = defaultdict(list)
        for example in examples:
            whole[example.document].append(example.source)
        names: dict[str | None, Hashable]
        names = {name: hash(tuple(sources)) for name, sources in whole.items() if name is not None}
        guided = [names.get(one.document, one.source_context) if one.source_context else None for one in examples]
        return [one.within.document.digest if one.within else key for one, key in zip(examples, guided, strict=True)]
    rows = (example.features.get(stream) for example in examples)
    return [None if row is None or not len(row) else hashlib.sha256(np.asarray(row).tobytes()).digest() for row in rows]


def shuffled(examples: Sequence[Example], stream: str, seed: int) -> list[Example]:
    """No segment keeps its own context, and one that had none gets none."""
    keys, random, groups = identities(examples, stream), np.random.default_rng(seed), defaultdict(list)
    for row in random.permutation(len(examples)).tolist():
        if keys[row] is not None:
            groups[keys[row]].append(row)
    if len(groups) < 2:
        raise DeixisError(
            f"The input has {len(groups)} distinct {stream} context(s). An audit needs at least two to swap."
        )
    # With equal contexts side by side, a turn by the largest group's size takes every row out of its group.
    order, turn = [row for rows in groups.values() for row in rows], max(map(len, groups.values()))
    result = list(examples)
    for row, donor in zip(order, order[turn:] + order[:turn], strict=True):
        if keys[donor] == keys[row]:  # one context is over half of all, so others must serve twice
            others = [rows for key, rows in groups.items() if key != keys[row]]
            donor = int(random.choice(others[random.integers(len(others))]))
        given = examples[donor]
        if stream == DOCUMENT:
            result[row] = replace(
                examples[row],
                source_context=given.source_context,
                target_context=given.target_context,
                within=given.within,
            )
        elif stream == "regions":  # its words keep their links, to the other picture's regions
            own, other = examples[row].features, np.asarray(given.features[stream])
            result[row] = replace(examples[row], features={**own, stream: np.resize(other, own[stream].shape)})
        else:
            result[row] = replace(examples[row], features={**examples[row].features, stream: given.features[stream]})
    return result
