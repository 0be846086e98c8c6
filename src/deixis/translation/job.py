"""Translating input of any size with one set of options.

A file's blocks go through a chunk at a time. Within a chunk, each distinct segment is translated once, and only if
the cache lacks it. The command line, the server and Python all come this way.
"""

from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from deixis.core.example import Example
from deixis.core.notices import notify
from deixis.core.ranks import ALONE, Ranks
from deixis.core.report import log, progress
from deixis.formats.base import Block
from deixis.translation import pipeline
from deixis.translation.aligning import with_alignments, without_needless_phrases
from deixis.translation.backend import Backend
from deixis.translation.cache import Cache, CacheKeys
from deixis.translation.context.documents import blocks_in_documents, examples_in
from deixis.translation.context.figures import with_figures
from deixis.translation.context.readings import notify_unused, words_read
from deixis.translation.context.streams import read_streams
from deixis.translation.detection import notify_other_language
from deixis.translation.identity import repeat_key
from deixis.translation.memory import Recall
from deixis.translation.options import TranslateOptions
from deixis.translation.preparation.sentences import prepared
from deixis.translation.repair import Repair
from deixis.translation.results import Translation

CHUNK = 512  # segments. Enough to batch by length, and little to lose when a job breaks


@dataclass
class Job:
    backend: Backend
    options: TranslateOptions
    cache: Cache | None = None
    has_pictures: bool = False  # somewhere in the input
    ranks: Ranks = ALONE  # each reads the whole input, and translates a shard of every chunk

    def __post_init__(self) -> None:
        pipeline.check_options(self.backend, self.options)
        if self.options.search.sample:  # a repeat must get a draw of its own
            self.cache = None
        self._chunks_done = 0
        self._cache_hits = 0
        self._done = 0
        self.recall = Recall(self.backend.info, self.options)
        self._used_readings: set[str] = set()
        self._has_documents = False
        self._unused_glossary = self.options.glossary

    def run(
        self, blocks: Iterable[Block], total: int | None = None, is_one_document: bool = False
    ) -> Generator[tuple[Block, Sequence[Translation]], None, None]:
        """The `results` of a job's only input."""
        yield from self.results(blocks, total, is_one_document)
        self.conclude()

    def results(
        self, blocks: Iterable[Block], total: int | None = None, is_one_document: bool = False
    ) -> Generator[tuple[Block, Sequence[Translation]], None, None]:
        """Each block in order, with the translations of its examples and then of its phrases."""
        info = self.backend.info
        reached = 0  # as `total` counts, with every phrase
        with progress("Translating", total) as advance:
            for chunk in self._chunks(blocks_in_documents(blocks, info, self.options.context, is_one_document)):
                if not reached:
                    notify_other_language((example.source for example in examples_in(chunk)), info.source_language)
                reached += sum(block.size for block in chunk)
                chunk = [without_needless_phrases(block, self.backend) for block in chunk]
                examples: list[Example] = []
                for block in chunk:
                    examples += [*block.examples, *block.phrases]
                results = self.translate(examples)
                self._used_readings |= words_read(results)
                self._has_documents = self._has_documents or any(example.within for example in examples)
                if self._unused_glossary and self._unused_glossary.occurs_in(example.source for example in examples):
                    self._unused_glossary = None
                self._done += len(examples)
                advance(reached=reached)
                remaining = iter(results)
                for block in chunk:
                    yield block, list(islice(remaining, block.size))

    def conclude(self) -> None:
        """Give the notices that only the whole of its inputs can justify."""
        info = self.backend.info
        notify_unused(self.options.readings, self._used_readings)
        if self._unused_glossary:
            self._unused_glossary.notify_unused()
        if info.reads_documents and info.mode(self.options.context) == "trained" and not self._has_documents:
            notify(
                "missing_context",
                "This model reads documents, but each segment stands alone. Mark documents with --docids, lines of <d> "
                "or --blank-lines, or read the text as one with --format prose.",
            )
        if self.recall.reused:
            reused = f"{self.recall.reused:,} of {self._done:,} segments keep the translation that they had"
            log.info(f"{reused} in '{self.backend.info.target_language}'.")
        if self.options.memory:
            log.info(f"{self.recall.matches:,} of {self._done:,} segments came from the memory.")
        if self.cache:
            log.info(f"{self._cache_hits:,} of {self._done:,} segments came from {self.cache.path}.")

    def translate(self, examples: Sequence[Example], is_read: bool = False) -> list[Translation]:
        """A result for each example, which has its document already. Its streams are read unless it `is_read`."""
        if not self.recall.applies_to(examples):
            return self._from_model(examples, is_read)
        known = self.recall.known(examples)
        if self.options.features and not is_read:
            examples = read_streams(examples, self.backend, self.options)
            is_read = True
        results = self.recall.completed(examples, known, partial(self._from_model, is_read=is_read))
        rows = [row for row, result in enumerate(known) if result and result.text and self.ranks.leads]
        aligned = with_alignments([examples[row] for row in rows], [results[row] for row in rows], self.backend)
        for row, result in zip(rows, aligned, strict=True):
            results[row] = result
        return results

    def _from_model(self, examples: Sequence[Example], is_read: bool) -> list[Translation]:
        """Or from the cache."""
        if not is_read:
            examples = with_figures(examples, self.backend, self.options)
        if self.options.features and not is_read:  # a store's rows are counted against all the examples
            examples = read_streams(examples, self.backend, self.options)
            is_read = True
        keys, results = self._looked_up(examples)
        self._cache_hits += sum(key in results for key in keys)
        wanted: dict[Any, Example] = {}
        for key, example in zip(keys, examples, strict=True):
            if key not in results:
                wanted.setdefault(key, example)

        options = replace(self.options, seed_offset=(self._chunks_done << 32) + (self.ranks.rank << 52))
        self._chunks_done += 1

        def translate_shard(shard: Sequence[Example]) -> list[Translation]:
            if not is_read:
                shard = read_streams(shard, self.backend, options)
            return pipeline.translate(shard, self.backend, options)

        fresh = dict(zip(wanted, self.ranks.sharded(translate_shard, list(wanted.values())), strict=True))
        if self.cache and self.ranks.leads:
            self.cache.put(fresh)
        results |= fresh
        placed = [_placed_at(results[key], example.origin) for key, example in zip(keys, examples, strict=True)]
        if not self.ranks.leads:  # only the leader writes
            return placed
        return with_alignments(examples, placed, self.backend)

    def _looked_up(self, examples: Sequence[Example]) -> tuple[Sequence[Hashable], dict[Any, Translation]]:
        """A key for each example, which its repeats share; and what the cache has for those."""
        if self.options.search.sample:
            return range(len(examples)), {}
        if self.cache is None:
            return [repeat_key(example) for example in examples], {}
        cache_keys = CacheKeys(examples, self.backend, self.options, self.has_pictures)
        keys = cache_keys.todays()
        return keys, self.ranks.from_leader(lambda: self._cached(keys, cache_keys, examples))

    def _cached(self, keys: list[bytes], cache_keys: CacheKeys, examples: Sequence[Example]) -> dict[Any, Translation]:
        """An entry that was never checked is checked now. It serves only if its source needs no preparing."""
        assert self.cache
        results, unchecked = self.cache.get(keys)
        for fingerprint in self.backend.earlier_fingerprints():
            earlier_keys = cache_keys.under(fingerprint)
            todays = {earlier: key for earlier, key in zip(earlier_keys, keys, strict=True) if key not in results}
            earlier, earlier_unchecked = self.cache.get(list(todays))
            results |= {todays[key]: result for key, result in earlier.items()}
            unchecked |= {todays[key] for key in earlier_unchecked}
        old = {key: example for key, example in zip(keys, examples, strict=True) if key in unchecked}
        for key, example in list(old.items()):
            if list(prepared(example.source, self.backend, self.options).parts) != [example.source]:
                del old[key], results[key]
        repair = Repair(self.backend, self.options, pipeline.run_steps)
        checked = repair.checked(list(old.values()), [[results[key]] for key in old])
        return results | {key: ranked[0] for key, ranked in zip(old, checked, strict=True)}

    def _chunks(self, blocks: Iterable[Block]) -> Iterator[list[Block]]:
        limit = self.ranks.count * max(CHUNK, 8 * self.backend.info.batch_size)
        chunk = []
        size = 0
        for block in blocks:
            chunk.append(block)
            size += block.size
            is_full = size >= limit or len(chunk) >= 8 * limit  # blocks with nothing to translate take memory too
            if is_full and not self.options.features:
                yield chunk
                chunk = []
                size = 0
        yield chunk


def _placed_at(result: Translation, origin: str) -> Translation:
    """A repeated segment has the first one's notices, at its own place."""
    if not result.notices:
        return result
    return replace(result, notices=tuple(replace(notice, place=origin) for notice in result.notices))
