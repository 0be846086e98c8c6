"""Translations kept in SQLite, so that a broken job resumes and a changed file costs only its changes.

A key is a digest of everything that decides a translation: the backend, the options, the segment and its context.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from deixis import __version__
from deixis.core.database import Database
from deixis.core.example import IMAGE, VIDEO, Example
from deixis.core.notices import Notice
from deixis.translation import contract
from deixis.translation.backend import Backend
from deixis.translation.context.terms.matching import terms_in
from deixis.translation.identity import context_identities
from deixis.translation.options import TranslateOptions
from deixis.translation.results import ContextSentence, Flag, Link, Reading, Translation

VERSION = 2  # in version 1 an entry has no flags and no notices, and was never checked
NO_REPLY = "no_reply"  # a result with a notice of this kind is not kept, so that the next run asks again
_APPLICATION = 0x44786331
# These options show in a segment's own part of the key, or change no translation that is stored.
_NOT_IN_KEY = {"context", "features", "skip_bad", "glossary", "memory", "prefix", "search", "seed_offset"}
# These are in the key even when they are not set. Any other joins it only then, so that a new one loses no entry.
_ALWAYS_IN_KEY = {"detokenize", "nbest", "protect", "local_numbers"}
_SEARCH_IN_KEY = "banned sample beam length_penalty max_length_ratio no_repeat_ngram temperature top_k top_p seed"


class Cache:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        self._database = Database(path, _APPLICATION, VERSION, "a cache", "--cache")
        with self._database.opened() as connection:
            connection.execute("BEGIN IMMEDIATE")
            if self._database.is_new(connection):
                self._database.create(connection, ["translations (key BLOB PRIMARY KEY, result TEXT) WITHOUT ROWID"])
            connection.execute(f"PRAGMA user_version = {VERSION}")

    def get(self, keys: Sequence[bytes]) -> tuple[dict[bytes, Translation], set[bytes]]:
        """The entries that it has, and the keys of those that were never checked."""
        results = {}
        unchecked = set()
        with self._database.opened() as connection:
            for key in keys:
                row = connection.execute("SELECT result FROM translations WHERE key = ?", (key,)).fetchone()
                if not row:
                    continue
                record = json.loads(row[0])
                if "flags" not in record:
                    unchecked.add(key)
                results[key] = _loaded(record)
        return results, unchecked

    def put(self, results: Mapping[bytes, Translation]) -> None:
        rows = []
        for key, result in results.items():
            if not any(notice.kind == NO_REPLY for notice in result.notices):
                rows.append((key, json.dumps(asdict(result), ensure_ascii=False)))
        with self._database.opened() as connection:
            connection.executemany("INSERT OR REPLACE INTO translations VALUES (?, ?)", rows)


class CacheKeys:
    """Some segments' keys. Their own part is found once, since it takes reading their pictures."""

    def __init__(
        self, examples: Sequence[Example], backend: Backend, options: TranslateOptions, has_pictures: bool = False
    ) -> None:
        """`has_pictures` says that the job has some, even if these have none."""
        self._backend = backend
        self._options = options
        self._is_pictured = [has_pictures or example.has(IMAGE) or example.has(VIDEO) for example in examples]
        self._parts = list(map(self._own_parts, examples, context_identities(examples)))

    def todays(self) -> list[bytes]:
        return self.under(contract.fingerprint(self._backend))

    def under(self, fingerprint: list[Any]) -> list[bytes]:
        settings = {case: _settings(self._backend, fingerprint, self._options, case) for case in set(self._is_pictured)}
        keys = []
        for is_pictured, parts in zip(self._is_pictured, self._parts, strict=True):
            keys.append(hashlib.sha256(json.dumps([settings[is_pictured], *parts]).encode()).digest())
        return keys

    def _own_parts(self, example: Example, context: list[str]) -> list[Any]:
        # Only the terms that occur count, so a new one costs only its own segments.
        terms = [term.key for term in terms_in(example.source, self._options.glossary)]
        parts = [terms, example.source, example.source_context, example.target_context, context]
        if example.source_after:
            parts.append(example.source_after)
        if example.prefix:
            parts.append(example.prefix)
        return parts


def _settings(backend: Backend, fingerprint: list[Any], options: TranslateOptions, has_pictures: bool) -> str:
    choices = dict.fromkeys(_SEARCH_IN_KEY.split()) | options.search_changes | {"prefixes": options.prefix}
    defaults = TranslateOptions()
    for name in {option.name for option in fields(options)} - _NOT_IN_KEY:
        value = getattr(options, name)
        if name in _ALWAYS_IN_KEY or value != getattr(defaults, name):
            choices[name] = value
    mode = backend.info.mode(options.context)
    settings = [__version__, *fingerprint, mode, choices, *backend.context_fingerprint(options, has_pictures)]
    return json.dumps(settings, sort_keys=True, default=str)


def _loaded(record: dict[str, Any]) -> Translation:
    """JSON has lists where a result has tuples."""
    readings = [Reading(**_with_tuples(reading)) for reading in record.pop("readings", ())]
    links = [Link(**_with_tuples(link)) for link in record.pop("links", ())]
    drew_on = [ContextSentence(**sentence) for sentence in record.pop("drew_on", ())]
    flags = [Flag(**flag) for flag in record.pop("flags", ())]
    notices = [Notice(**_with_tuples(notice)) for notice in record.pop("notices", ())]
    alternatives = [_loaded(alternative) for alternative in record.pop("alternatives")]
    return Translation(
        **record,
        alternatives=tuple(alternatives),
        readings=tuple(readings),
        links=tuple(links),
        drew_on=tuple(drew_on),
        flags=tuple(flags),
        notices=tuple(notices),
    )


def _with_tuples(record: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in record.items()}
