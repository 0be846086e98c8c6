"""Accuracy on a contrastive set: does the model rank the right translation above every wrong one?"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from deixis.core.example import Example
from deixis.corpus.contrastive import Item, Rule
from deixis.evaluation.significance import mean_of
from deixis.translation.translator import Translator

# Equal sentences can score this far apart, through rounding in different batches. A tie is wrong.
_TIE = 1e-4


def contrast(translator: Translator, items: Sequence[Item], examples: Sequence[Example], rule: Rule) -> dict[str, Any]:
    """`examples` are the items' own, with their context read."""
    pairs = [
        replace(example, target=target)
        for item, example in zip(items, examples, strict=True)
        for target in (example.target, *item.incorrect)
    ]
    scores = iter(translator.score_examples(pairs))
    right, by_category = [], defaultdict(lambda: defaultdict(list))  # type: ignore[var-annotated]
    for item in items:
        candidates = [next(scores) for _ in range(1 + len(item.incorrect))]
        ours, *others = (one.log_probability / (max(one.tokens, 1) if rule == "mean" else 1) for one in candidates)
        right.append(ours > max(others) + _TIE)
        for name, value in item.categories.items():
            by_category[name][value].append(right[-1])
    categories = {
        name: {value: _accuracy(outcomes) for value, outcomes in sorted(values.items())}
        for name, values in by_category.items()
    }
    chance = 100 * sum(1 / (1 + len(item.incorrect)) for item in items) / len(items)
    return _accuracy(right) | {"chance": chance, "rule": rule, "categories": categories}


def _accuracy(outcomes: Sequence[bool]) -> dict[str, Any]:
    summary = mean_of([(outcome, 1) for outcome in outcomes], scale=100).summary()
    return {"accuracy": summary["score"], "n": len(outcomes), "interval": summary["interval"]}
