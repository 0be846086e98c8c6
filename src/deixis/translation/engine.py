"""Running one model or an ensemble over Examples whose context is already attached."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from deixis.core.errors import DeixisError
from deixis.core.example import Example
from deixis.core.hardware import Result, side_by_side
from deixis.core.report import log, progress
from deixis.core.tensors import Batch
from deixis.corpus.batches import Encoded, collate, cut_by_tokens
from deixis.corpus.verbatim import ATOM
from deixis.models.folder import StreamInfo, System
from deixis.search.beam import Hypothesis, Request, Symbols, search
from deixis.search.config import SearchConfig
from deixis.search.constraints import BannedWords
from deixis.search.ensemble import Ensemble, mean_probability
from deixis.translation.splitting import fitting_pieces

MAX_SCORED_TOKENS = 4096
_TOKENS_AT_ONCE = 8192  # source tokens times hypotheses


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # the log-probability divided by length ** length_penalty; 0 for empty input
    log_probability: float
    alternatives: tuple["Translation", ...] = ()  # with `nbest`: distinct, best first, this one included


@dataclass(frozen=True)
class Score:
    log_probability: float  # natural logarithm, end token included; 0 when both sides are empty
    tokens: int
    token_log_probabilities: tuple[float, ...] = field(default=(), repr=False)


class Engine:
    def __init__(self, systems: Sequence[System], batch_size: int = 64) -> None:
        first = systems[0]
        self.source, self.target, self.batch_size = first.source, first.target, batch_size
        self.models = [system.model for system in systems]
        self.device = first.model.output_bias.device
        self.max_length = min(system.info.max_length for system in systems)
        self.streams: dict[str, StreamInfo] = {}
        for number, system in enumerate(systems, 1):
            if not (system.source.same_as(first.source) and system.target.same_as(first.target)):
                raise DeixisError(
                    f"Model {number} has another vocabulary than model 1, so they cannot be ensembled. "
                    "Train them on the same data with the same [vocabulary] settings."
                )
            for name, stream in system.info.streams.items():
                if self.streams.setdefault(name, stream) != stream:
                    raise DeixisError(f"Model {number} reads other {name} features than an earlier model does.")

    def translate(
        self, examples: Sequence[Example], config: SearchConfig, prefixes: Sequence[str | None] | None = None
    ) -> list[list[Translation]]:
        """Each example's distinct translations, best first."""
        rows, owners = [], []
        requests: list[Request] = []
        for index, example in enumerate(examples):
            prefix = self.target.normalise(prefixes[index] or "") if prefixes else ""
            if unknown := [word for word in prefix.split() if self._is_unknown(word)]:
                raise DeixisError(f"{example.origin}: the prefix holds '{unknown[0]}', a word this model lacks.")
            for piece in fitting_pieces(example.source, self.source, self.max_length):
                rows.append(Encoded(example, self.source.ids(piece)))
                forced = self.target.vocabulary.encode(prefix)
                limit = len(forced) + int(config.max_length_ratio * (len(rows[-1].source) - len(self.source.lead))) + 10
                requests.append(Request(limit, forced, seed=len(requests)))
                owners.append(index)
                prefix = ""

        stepper = self.models[0] if len(self.models) == 1 else Ensemble(self.models)
        symbols = self._symbols(config)

        def search_batch(numbers: list[int], batch: Batch) -> list[list[Hypothesis]]:
            return search(stepper, batch, [requests[number] for number in numbers], symbols, config)

        found = self._each("Translating", rows, search_batch, config.beam)
        pieces: list[list[list[Hypothesis]]] = [[] for _ in examples]
        for number, owner in enumerate(owners):
            if not found[number]:
                raise DeixisError(
                    f"{examples[owner].origin}: no translation is possible. "
                    "Ban fewer words; or, if none are banned, the model's weights are broken."
                )
            pieces[owner].append(found[number])
        notice(
            f"had over {self.max_length} tokens, and were translated sentence by sentence",
            [example for example, parts in zip(examples, pieces, strict=True) if len(parts) > 1],
        )
        notice(
            "reached the output length limit, so their ends may be missing (see --max-length-ratio)",
            [example for example, parts in zip(examples, pieces, strict=True) if any(p[0].hit_limit for p in parts)],
        )
        return [self._rejoin(parts, config) for parts in pieces]

    def score(self, examples: Sequence[Example]) -> list[Score]:
        def score_batch(_: list[int], batch: Batch) -> list[Score]:
            assert batch.target is not None
            log_probs = mean_probability([model.target_log_probs(batch) for model in self.models]).tolist()
            rows = zip(log_probs, batch.target.lengths.tolist(), strict=True)
            own = (tuple(row[len(self.target.lead) : length]) for row, length in rows)
            return [Score(sum(one), len(one), one) for one in own]

        filled = [self._whole(example) for example in examples if example.source or example.target]
        scores = iter(self._each("Scoring", filled, score_batch))
        return [next(scores) if example.source or example.target else Score(0.0, 0) for example in examples]

    def embed(self, examples: Sequence[Example]) -> np.ndarray:
        """[N, D]: an ensemble's vectors are joined end to end."""

        def embed_batch(_: list[int], batch: Batch) -> np.ndarray:
            return torch.cat([model.start(batch).fixed["summary"] for model in self.models], 1).float().cpu().numpy()

        rows = [self._whole(one) for one in examples or [Example("")]]
        return np.stack(self._each("Encoding", rows, embed_batch))[: len(examples)]

    def notice_unseen(self, examples: Sequence[Example], copied: bool = False) -> None:
        """If unknown text is `copied`, only words need a notice, for they stay untranslated."""
        unseen = {
            one: self.source.vocabulary.unseen(self.source.normalise(ATOM.sub("", one.source))) for one in examples
        }
        unseen = {one: [item for item in items if item.isalpha() or not copied] for one, items in unseen.items()}
        shown = list(dict.fromkeys(item for items in unseen.values() for item in items))
        fate = "so those words are copied" if copied else "and may not carry over"
        notice(
            f"hold text that this model never saw, {fate} ({' '.join(shown[:8]):.80})",
            [example for example in examples if unseen[example]],
        )

    def _is_unknown(self, word: str) -> bool:
        return self.target.vocabulary.unknown in self.target.vocabulary.encode(word)

    def _symbols(self, config: SearchConfig) -> Symbols:
        vocabulary, words = self.target.vocabulary, [self.target.normalise(word) for word in config.banned]
        banned = BannedWords(words, vocabulary.spellings) if any(words) else None
        return Symbols(
            vocabulary.start, vocabulary.end, vocabulary.never_written, banned, vocabulary.decode, self.target.lead
        )

    def _whole(self, example: Example) -> Encoded:
        source = self.source.ids(self.source.normalise(example.source))
        target = self.target.ids(self.target.normalise(example.target or ""))
        if max(len(source), len(target)) > MAX_SCORED_TOKENS:
            raise DeixisError(
                f"{example.origin}: over the limit of {MAX_SCORED_TOKENS:,} tokens. Split it into sentences."
            )
        return Encoded(example, source, target)

    def _each(
        self, title: str, rows: Sequence[Encoded], work: Callable[[list[int], Batch], Iterable[Result]], beam: int = 1
    ) -> list[Result]:
        """A result for each row, in order. `work` takes batches of like length, with their rows' numbers."""
        lengths = np.array([max(len(row.source), 0 if row.target is None else len(row.target)) for row in rows])
        widths = {name: stream.width for name, stream in self.streams.items()}
        tokens = _TOKENS_AT_ONCE * max(self.batch_size // 64, 1) // beam
        groups = cut_by_tokens(np.argsort(-lengths, kind="stable"), lengths, tokens, self.batch_size)

        @torch.inference_mode()
        def run(numbers: np.ndarray) -> dict[int, Result]:
            batch = collate([rows[number] for number in numbers], widths).to(self.device)
            return dict(zip(numbers.tolist(), work(numbers.tolist(), batch), strict=True))

        results: dict[int, Result] = {}
        with progress(title, len(rows)) as advance:
            for found in side_by_side(run, groups, self.device):
                results |= found
                advance(len(found))
        return [results[number] for number in range(len(rows))]

    def _rejoin(self, pieces: list[list[Hypothesis]], config: SearchConfig) -> list[Translation]:
        """The k-th translation of a split line joins the k-th of each piece."""
        joined: dict[str, Translation] = {}
        for rank in range(min(config.beam, max(map(len, pieces), default=1))):
            chosen = [found[min(rank, len(found) - 1)] for found in pieces]
            text = " ".join(self.target.vocabulary.decode(one.tokens) for one in chosen).strip()
            total, length = (sum(one.log_probability for one in chosen), sum(len(one.tokens) + 1 for one in chosen))
            joined.setdefault(text, Translation(text, total / max(length, 1) ** config.length_penalty, float(total)))
        return list(joined.values())


def notice(what: str, examples: Sequence[Example]) -> None:
    if examples:
        log.warning(f"{len(examples):,} segment(s) {what}. First: {examples[0].origin}.")
