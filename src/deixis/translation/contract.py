"""Checks of what a backend gives. A plug-in's mistake would otherwise show far from it, as a fault of ours."""

from collections.abc import Iterable, Mapping
from typing import Any

from deixis.core.errors import DeixisError
from deixis.translation.backend import Backend, BackendInfo
from deixis.translation.results import Candidates, Score, Translation


def loaded(backend: Any, kind: type[Backend]) -> Backend:
    if not isinstance(backend, Backend):
        raise DeixisError(f"{kind.__name__}.load gave {type(backend).__name__}. It must return the backend.")
    if not isinstance(getattr(backend, "info", None), BackendInfo):
        raise DeixisError(f"{kind.__name__} has no `info`. Set it to a deixis.plugins.BackendInfo(from_, to).")
    return backend


def fingerprint(backend: Backend) -> list[Any]:
    parts = backend.fingerprint()
    if not isinstance(parts, list | tuple | str) or not parts:
        raise DeixisError(
            f"{type(backend).__name__}.fingerprint gave {parts!r:.80}, so a cache could not tell its translations from "
            'others. Return a list of all that decides them, such as ["my-backend", version].'
        )
    return list(parts)


def candidates(given: Any, backend: Backend, count: int) -> list[Candidates]:
    """From `translate`. A segment's one translation needs no list, and a string stands for a Translation."""
    ranked_lists = []
    for entry in _one_each(given, backend, "translate", count):
        ranked = entry if isinstance(entry, list | tuple) else [entry]
        ranked = [Translation(result) if isinstance(result, str) else result for result in ranked]
        if not ranked or not all(isinstance(result, Translation) and isinstance(result.text, str) for result in ranked):
            raise DeixisError(
                f"{type(backend).__name__}.translate gave {entry!r:.80} for a segment. "
                "Give a string, a deixis.Translation of one, or a list of at least one of those, best first."
            )
        ranked_lists.append(ranked)
    return ranked_lists


def scores(given: Any, backend: Backend, count: int) -> list[Score]:
    entries = _one_each(given, backend, "score", count)
    for entry in entries:
        if not isinstance(entry, Score):
            raise DeixisError(
                f"{type(backend).__name__}.score gave {entry!r:.80} for a segment. "
                "Give a deixis.Score(log_probability, tokens)."
            )
    return entries


def _one_each(given: Any, backend: Backend, method: str, count: int) -> list[Any]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    entries = list(given) if is_list else []
    if not is_list or len(entries) != count:
        what = f"{len(entries):,} result(s)" if is_list else type(given).__name__
        raise DeixisError(
            f"{type(backend).__name__}.{method} gave {what} for {count:,} segment(s). "
            "It must return a list with one entry for each, in their order."
        )
    return entries
