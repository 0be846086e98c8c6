"""Running one model or an ensemble over Examples whose context is already attached."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from deixis.core.errors import DeixisError
from deixis.core.example import Example
from deixis.core.hardware import Result, side_by_side
from deixis.core.report import log, progress
from deixis.core.tensors import Batch, Stepper
from deixis.corpus.batches import Encoded, collate, cut_by_tokens
from deixis.corpus.verbatim import ATOM
from deixis.models.folder import StreamInfo, System
from deixis.search.beam import Hypothesis, Request, Symbols, search
from deixis.search.config import SearchConfig
from deixis.search.constraints import BannedWords
from deixis.search.contrasted import Contrasted
from deixis.search.ensemble import Ensemble, mean_probability
from deixis.translation.splitting import fitting_pieces

MAX_SCORED_TOKENS = 4096
_TOKENS_AT_ONCE = 8192  # source tokens times hypotheses
_GIVEN_ALIKE = 8  # tokens by which the earlier translations in one batch may differ


@dataclass(frozen=True)
class Reading:
    """One way to take a word that the sentence leaves open."""

    word: str
    reading: str  # feminine, masculine, or the word's translation
    confidence: float  # the picture's share for it among `choices`; 1 if the user set it
    choices: tuple[str, ...]
    chosen_by: str  # picture or user
    applied: bool  # the translation follows it. If not, the picture was unsure or the translator could not


@dataclass(frozen=True)
class Translation:
    text: str
    score: float  # the log-probability divided by length ** length_penalty; 0 for empty input
    log_probability: float
    alternatives: tuple["Translation", ...] = ()  # with `nbest`: distinct, best first, this one included
    readings: tuple[Reading, ...] = ()
    without_context: str | None = None  # where guidance changed the translation, what it was before

    def rewritten(self, change: Callable[[str], str]) -> "Translation":
        return replace(
            self, text=change(self.text), without_context=self.without_context and change(self.without_context)
        )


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
                if name in system.info.model.read_streams and self.streams.setdefault(name, stream) != stream:
                    raise DeixisError(f"Model {number} reads other {name} features than an earlier model does.")

    @property
    def stream_widths(self) -> dict[str, int]:
        return {name: stream.width for name, stream in self.streams.items()}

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
            texts = fitting_pieces(example.source, self.source, self.max_length)
            for piece in texts:
                row, given = self._encoded(example if len(texts) == 1 else _unguided(example), piece)
                rows.append(row)
                forced, length = self.target.vocabulary.encode(prefix), len(self.source.vocabulary.encode(piece)) + 1
                limit = len(forced) + int(config.max_length_ratio * length) + 10
                requests.append(Request(limit, forced, len(requests), given))
                owners.append(index)
                prefix = ""

        stepper: Stepper = self.models[0] if len(self.models) == 1 else Ensemble(self.models)
        if config.guidance != 1 and any(row.example.features for row in rows):
            stepper = Contrasted(stepper, config.guidance)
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
        def score_batch(numbers: list[int], batch: Batch) -> list[Score]:
            assert batch.target is not None
            firsts = torch.tensor([len(self.target.lead) + filled[number].given for number in numbers])
            own = batch.target.mask & (torch.arange(batch.target.mask.shape[1]) >= firsts[:, None]).to(self.device)
            log_probs = mean_probability([model.target_log_probs(batch, own)[own] for model in self.models])
            rows = (tuple(row.tolist()) for row in log_probs.split(own.sum(1).tolist()))
            return [Score(sum(row), len(row), row) for row in rows]

        filled = [self.encoded_pair(example) for example in examples if example.source or example.target]
        scores = iter(self._each("Scoring", filled, score_batch))
        return [next(scores) if example.source or example.target else Score(0.0, 0) for example in examples]

    def embed(self, examples: Sequence[Example]) -> np.ndarray:
        """[N, D]: an ensemble's vectors are joined end to end."""

        def embed_batch(_: list[int], batch: Batch) -> np.ndarray:
            return torch.cat([model.start(batch).fixed["summary"] for model in self.models], 1).float().cpu().numpy()

        rows = [self.encoded_pair(one) for one in examples or [Example("")]]
        return np.stack(self._each("Encoding", rows, embed_batch))[: len(examples)]

    def annotate(self, texts: Sequence[str]) -> list[np.ndarray]:
        """The first model's annotations [S, D] of each text."""

        def annotate_batch(_: list[int], batch: Batch) -> np.ndarray:
            return self.models[0].encode(batch)[0].values.float().cpu().numpy()

        return self._each("Encoding", [Encoded(Example(text), self.source.ids(text)) for text in texts], annotate_batch)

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

    def encoded_pair(self, example: Example) -> Encoded:
        row, given = self._encoded(example, self.source.normalise(example.source))
        target = np.insert(self.target.ids(self.target.normalise(example.target or "")), len(self.target.lead), given)
        if max(len(row.source), len(target)) > MAX_SCORED_TOKENS:
            raise DeixisError(
                f"{example.origin}: over the limit of {MAX_SCORED_TOKENS:,} tokens. Split it into sentences."
            )
        return replace(row, target=target, given=len(given))

    def _encoded(self, example: Example, text: str) -> tuple[Encoded, list[int]]:
        """The row for a normalised text, and the tokens of the earlier translations that guidance gives it."""
        if not example.is_guided:
            return Encoded(example, self.source.ids(text)), []
        before, given = (
            [token for one in texts for token in side.vocabulary.encode(side.normalise(one))]
            for side, texts in ((self.source, example.source_context), (self.target, example.target_context))
        )
        ids = self.source.ids(text)
        if not given or len(before) + len(ids) > self.max_length:
            before, given = [], []
        encode = self.source.vocabulary.encode
        cues = tuple(
            (len(before) + self.source.tokens_before(text, cue.offset), encode(cue.towards), encode(cue.away_from))
            for cue in example.cues
        )
        ids = np.insert(ids, len(self.source.lead), before)
        return Encoded(replace(example, features={}), ids, cues=cues, given=len(given)), given

    def _each(
        self, title: str, rows: Sequence[Encoded], work: Callable[[list[int], Batch], Iterable[Result]], beam: int = 1
    ) -> list[Result]:
        """A result for each row, in order. `work` takes batches of like length, with their rows' numbers."""
        lengths = np.array([max(len(row.source), 0 if row.target is None else len(row.target)) for row in rows])
        tokens = _TOKENS_AT_ONCE * max(self.batch_size // 64, 1) // beam
        # A search goes through what its whole batch is given in one pass, and the rest at a beam's cost.
        bands = np.array([row.given // _GIVEN_ALIKE if row.target is None else 0 for row in rows], int)
        order = np.lexsort((-lengths, -bands))
        groups = [
            group
            for band in np.split(order, np.diff(bands[order]).nonzero()[0] + 1)
            for group in cut_by_tokens(band, lengths, tokens, self.batch_size)
        ]

        @torch.inference_mode()
        def run(numbers: np.ndarray) -> dict[int, Result]:
            batch = collate([rows[number] for number in numbers], self.stream_widths).to(self.device)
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


def _unguided(example: Example) -> Example:
    """A line that is cut into pieces has no one place for cues or earlier sentences."""
    return replace(example, cues=(), target_context=())


def notice(what: str, examples: Sequence[Example]) -> None:
    if examples:
        log.warning(
            f"{len(examples):,} segment(s) {what}. First: {examples[0].origin}.", extra={"notice": (what, examples)}
        )
