"""What a study's judgements say."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from deixis.evaluation.human.study import Judgement, Study
from deixis.evaluation.tables import Table, shown

_Z = 1.959964  # for a 95% interval


def report(study: Study) -> dict[str, Any]:
    judgements, count = study.judgements(), len(study.systems)
    by_item: dict[int, list[Judgement]] = defaultdict(list)
    for judgement in judgements:
        by_item[judgement.item].append(judgement)
    # [items, systems]. A segment is one piece of evidence, however many raters saw it.
    votes = [[_credit(study, one) for one in found if one.best is not None] for found in by_item.values()]
    shares = np.array([np.mean(rows, 0) for rows in votes if rows]).reshape(-1, count)
    return {
        "segments": len(study.items),
        "differing": len(study.order),
        "judged": len(by_item),
        "decided": len(shares),
        "judgements": len(judgements),
        "ties": sum(one.best is None for one in judgements),
        "raters": dict(Counter(one.rater for one in judgements)),
        "chance": 100 / count,
        "systems": {name: _share(column) for name, column in zip(study.systems, shares.T, strict=True) if len(shares)},
        "sign_tests": [
            {"systems": [study.systems[first], study.systems[second]]} | sign_test(shares[:, first] - shares[:, second])
            for first, second in combinations(range(count), 2)
        ],
        "agreement": _agreement(study, list(by_item.values())),
    }


def _credit(study: Study, judgement: Judgement) -> np.ndarray:
    """Systems that wrote the chosen text share the win."""
    wrote = np.array([text == judgement.best for text in study.items[judgement.item].outputs])
    return wrote / wrote.sum()


def _share(wins: np.ndarray) -> dict[str, Any]:
    """Wilson's interval. Shared wins vary less than whole ones, so it errs on the wide side."""
    share, spread = float(wins.mean()), _Z**2 / len(wins)
    centre, half = share + spread / 2, math.sqrt(spread * share * (1 - share) + spread**2 / 4)
    return {"score": 100 * share, "interval": [100 * max(centre + sign * half, 0) / (1 + spread) for sign in (-1, 1)]}


def sign_test(differences: np.ndarray) -> dict[str, Any]:
    """Exact and two-sided. A difference of zero does not count."""
    wins, losses = int((differences > 1e-9).sum()), int((differences < -1e-9).sum())
    tail = sum(math.comb(wins + losses, fewer) for fewer in range(min(wins, losses) + 1))
    return {"wins": wins, "losses": losses, "p": min(1.0, 2 * tail / 2 ** (wins + losses))}


def _agreement(study: Study, items: Sequence[Sequence[Judgement]]) -> dict[str, Any] | None:
    """Kappa over all pairs of raters on one segment. By chance they tie as often as here, and else pick blindly."""
    if not (pairs := [pair for found in items for pair in combinations(found, 2)]):
        return None
    ties = np.mean([one.best is None for pair in pairs for one in pair])
    observed = float(np.mean([first.best == second.best for first, second in pairs]))
    chance = float(np.mean([ties**2 + (1 - ties) ** 2 / len(study.items[first.item].choices) for first, _ in pairs]))
    kappa = (observed - chance) / (1 - chance) if chance < 1 else None
    return {"pairs": len(pairs), "observed": 100 * observed, "chance": 100 * chance, "kappa": kappa}


def described(found: dict[str, Any]) -> str:
    summary = (
        f"{len(found['raters'])} rater(s) made {found['judgements']:,} judgements ({found['ties']:,} tied) of "
        f"{found['judged']:,} segments. The systems differ on {found['differing']:,} of {found['segments']:,}."
    )
    if not found["systems"]:
        return summary
    shares = [[name, shown(one, 1), f"{found['chance']:.1f}"] for name, one in found["systems"].items()]
    tests = [
        [" against ".join(one["systems"]), one["wins"], one["losses"], f"{one['p']:.3f}"] for one in found["sign_tests"]
    ]
    agreement = "No segment has had two raters, so their agreement is unknown."
    if one := found["agreement"]:
        kappa = "" if one["kappa"] is None else f": kappa {one['kappa']:.2f}"
        agreement = f"Raters agree in {one['observed']:.0f}% of {one['pairs']:,} pairs"
        agreement += f", and by chance in {one['chance']:.0f}%{kappa}."
    tables = (
        Table(["system", "wins, % (95% interval)", "chance"], shares),
        Table(["sign test", "better", "worse", "p"], tests),
    )
    return "\n\n".join([summary, *(table.plain() for table in tables), agreement])


def as_csv(study: Study) -> str:
    """A row for each judgement and system."""
    rows = [
        [
            one.rater,
            one.item + 1,
            one.time,
            name,
            "tie" if one.best is None else "won" if text == one.best else "lost",
            item.source,
            text,
        ]
        for one in study.judgements()
        for item in [study.items[one.item]]
        for name, text in zip(study.systems, item.outputs, strict=True)
    ]
    return Table(["rater", "segment", "time", "system", "outcome", "source", "translation"], rows).csv()
