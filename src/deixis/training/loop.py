"""The training loop: updates, validation, early stopping, checkpoint averaging and checkpoints.

Every rank runs the same loop. Only the leader validates, logs and writes; after each validation it tells the others
what they need to keep the same learning rate and to stop at the same update.
"""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from deixis.core.errors import DeixisError
from deixis.core.example import Example
from deixis.core.hardware import choose_dtype
from deixis.core.notices import notify
from deixis.core.ranks import ALONE, Ranks
from deixis.core.report import log, progress
from deixis.corpus.batches import Encoded
from deixis.corpus.subword_dropout import SubwordDropout
from deixis.layers.kernels.library import library
from deixis.models.folder import System, save_weights
from deixis.models.frozen_base import additions, backbone
from deixis.models.pretrained.families import family_named
from deixis.training.checkpoint import TrainingState, Weights, load_checkpoint, save_checkpoint
from deixis.training.contrast import Contrast
from deixis.training.documents import DocumentSchedule
from deixis.training.monitor import Monitor, describe
from deixis.training.pairs import target_counts
from deixis.training.recipe import Recipe
from deixis.training.run_folder import CHECKPOINT, WORK_FOLDER
from deixis.training.schedule import Schedule
from deixis.training.sharing import Sharing
from deixis.training.teacher import teacher_of
from deixis.training.updates import Distillation, Updater
from deixis.training.validation import Validator

_UPDATES_BETWEEN_REPORTS = 10


class Trainer:
    """Trains `system.model` in place, and writes its weights and checkpoints to the model folder `out`."""

    def __init__(
        self,
        recipe: Recipe,
        system: System,
        rows: Sequence[Encoded],
        valid: list[Example],
        out: Path,
        captions: Sequence[Encoded] = (),
        ranks: Ranks = ALONE,
    ) -> None:
        self.recipe = recipe
        self.config = recipe.training
        self.model = system.model
        self.has_base = system.info.base is not None
        self.out = out
        self.ranks = ranks
        self.checkpoint = out / WORK_FOLDER / CHECKPOINT
        self.device = system.model.output_bias.device
        self.schedule = _build_schedule(recipe, system, rows, captions)
        self.validator = Validator(system, valid, self.config.metric)
        self.dtype = _choose_precision(self.config.precision, self.device)
        sharing = _build_sharing(recipe, system, rows)
        self.updater = Updater(
            self.model,
            recipe.optimiser,
            self.dtype,
            self.config.label_smoothing,
            target_counts(rows, len(system.target.vocabulary)),
            self.config.context_weight,
            _distillation(recipe, system),
            ranks,
            freeze_output_bias=system.info.family is not None and not family_named(system.info.family).has_output_bias,
            contrast=Contrast.of(system, self.config.contrast) if self.config.contrast else None,
            anchor=self.config.anchor,
            sharing=sharing,
        )
        self.state = TrainingState()
        self.pending_losses: list[tuple[Tensor, int]] = []  # each update's loss, still on the device, and its tokens
        self.best_weights: Weights = {}
        self.recent_weights: list[Weights] = []  # at the last validations, for averaging

    def run(self, resuming: bool) -> dict[str, Any]:
        """Train to the end, and leave the final weights in the folder. Gives a summary, on the leading rank only."""
        if resuming:
            self._restore()
            log.info(f"Resuming at update {self.state.update:,}.")
        parameters = sum(parameter.numel() for parameter in self.model.parameters())
        self._announce(parameters)
        self.schedule.precompute(self.updater.worker)
        if not self.ranks.leads:
            self._train(None)
            return {}

        with closing(Monitor(self.checkpoint.parent, self.state.update)) as monitor:
            self._train(monitor)
        kept, scores = self._save_final_weights()
        return {
            "parameters": parameters,
            "updates": self.state.update,
            "epochs": self._epochs_done(),
            "seconds": self.state.seconds,
            "tokens_per_second": self.state.total_tokens / self.state.seconds,
            "kept": kept,
            "valid": scores,
            "history": self.state.history,
        }

    def _announce(self, parameters: int) -> None:
        trainable = sum(parameter.numel() for parameter in self.updater.optimiser.parameters)
        size = f"{trainable:,}"
        if trainable != parameters:
            size += f" of {parameters:,}"
        updates = "updates" if self.schedule.total > 1 else "update"
        precision = str(self.dtype).removeprefix("torch.")
        log.info(
            f"Training {size} parameters on {len(self.schedule.rows):,} pairs, for up to "
            f"{self.schedule.total:,} {updates} ({self.device.type}, {precision})."
        )
        if self.config.accumulate % self.ranks.count:
            notify(
                "idle-ranks",
                f"An update has {self.config.accumulate} batch(es) for {self.ranks.count} ranks, so some will wait. "
                f"Set training.accumulate to a multiple of {self.ranks.count}, and training.batch_tokens to suit.",
            )

    def _train(self, monitor: Monitor | None) -> None:
        state = self.state
        total = self.schedule.total
        patience = self.config.patience or math.inf
        validate_every = self.config.validate_every or self.schedule.per_epoch
        last_saved = time.monotonic()
        status = ""
        with progress("Training", total, state.update) as advance:
            while state.update < total and state.stale < patience:
                rate = self.recipe.optimiser.rate_at(state.update, total, state.setbacks)
                loss = self._step(rate)
                if monitor and state.update % _UPDATES_BETWEEN_REPORTS == 0:
                    monitor.scalars(state.update, {"train/loss": loss, "train/learning_rate": rate})
                    status = self._status()
                advance(1, status)

                validation_is_due = state.update % validate_every == 0 or state.update == total
                if validation_is_due:
                    state.stale, state.setbacks = self.ranks.from_leader(lambda: self._validate(monitor))
                checkpoint_is_due = time.monotonic() - last_saved >= self.config.checkpoint_seconds
                if self.ranks.leads and (validation_is_due or checkpoint_is_due):
                    self._save()
                    last_saved = time.monotonic()

    def _step(self, rate: float) -> float:
        """Make one update. Gives its loss a token, or NaN if that was left on the device for now."""
        state = self.state
        started = time.perf_counter()
        softmax_samples = 0
        if state.update < (1 - self.config.exact_share) * self.schedule.total:
            softmax_samples = self.config.sampled_softmax
        batches = self.schedule.batches(state.update)
        sentence_states = partial(self.schedule.sentence_states, state.update)
        nll, tokens = self.updater.update(batches, rate, softmax_samples, sentence_states, self.schedule.reuses_states)
        self.pending_losses.append((nll, tokens))
        state.update += 1

        loss = math.nan
        if self.device.type == "cpu" or state.update % _UPDATES_BETWEEN_REPORTS == 0:
            loss = self._read_losses()
        state.seconds += time.perf_counter() - started
        return loss

    def _read_losses(self) -> float:
        """Add the pending losses to the state, and give the last. Reading waits for a GPU, so there it is seldom."""
        state = self.state
        pending = self.pending_losses
        self.pending_losses = []
        loss = math.nan
        for update, (nll, tokens) in enumerate(pending, state.update - len(pending) + 1):
            loss = float(nll) / tokens
            if not math.isfinite(loss):
                raise DeixisError(
                    f"The loss is not finite at update {update:,}. Train again with a lower optimiser.learning_rate."
                )
            state.nll += float(nll)
            state.tokens += tokens
            state.total_tokens += tokens
        return loss

    def _epochs_done(self) -> float:
        return self.state.update / self.schedule.per_epoch

    def _status(self) -> str:
        loss = self.state.nll / self.state.tokens
        speed = self.state.total_tokens / self.state.seconds
        return f"epoch {self._epochs_done():.1f}, loss {loss:.3f}, {speed:,.0f} tokens/s"

    def _validate(self, monitor: Monitor | None) -> tuple[int, int]:
        """Runs on the leader. Gives the state's new `stale` and `setbacks`, for the other ranks."""
        assert monitor
        state = self.state
        self._read_losses()
        scores = self.validator.scores()
        weights = {name: tensor.to("cpu", copy=True) for name, tensor in self._own_weights().items()}
        if self.config.average > 1:
            self.recent_weights.append(weights)
            self.recent_weights = self.recent_weights[-self.config.average :]

        merit = self.validator.merit(scores)
        is_best = state.best is None or merit > state.best
        if is_best:
            state.best = merit
            state.stale = 0
            self.best_weights = weights
            save_weights(self.out, weights)
        else:
            state.stale += 1
            state.setbacks += 1

        state.history.append(
            {
                "update": state.update,
                "epoch": self._epochs_done(),
                "train_loss": state.nll / state.tokens,
                "valid": scores,
                "best": is_best,
            }
        )
        state.nll = 0.0
        state.tokens = 0
        monitor.validated(state.history)
        return state.stale, state.setbacks

    def _save_final_weights(self) -> tuple[str, dict[str, float]]:
        """Keep the best weights, or the recent ones' average if it is no worse. Gives which, and their scores."""
        if self.state.update < self.schedule.total:
            log.info(f"Stopped early: {self.state.stale} validations brought no better {self.config.metric}.")
        best = next(entry for entry in reversed(self.state.history) if entry["best"])
        weights = self.best_weights
        scores = best["valid"]
        kept = f"update {best['update']:,}"
        if len(self.recent_weights) > 1:
            averaged = _average(self.recent_weights)
            self._load_own_weights(averaged)
            averaged_scores = self.validator.scores()
            if self.validator.merit(averaged_scores) >= self.validator.merit(scores):
                weights = averaged
                scores = averaged_scores
                kept = f"the mean of the last {len(self.recent_weights)} validations"
        save_weights(self.out, weights)
        log.info(f"Kept the weights of {kept}: validation {describe(scores)}.")
        return kept, scores

    def _own_weights(self) -> Weights:
        """Those that the run stores: all but its base's."""
        weights = self.model.state_dict()
        return additions(weights) if self.has_base else weights

    def _load_own_weights(self, weights: Weights) -> None:
        if self.has_base:
            weights = backbone(self.model.state_dict()) | weights
        self.model.load_state_dict(weights)

    def _save(self) -> None:
        self._read_losses()
        groups = {
            "model": self._own_weights(),
            "optimiser": self.updater.optimiser.state_dict(),
            "random": {"cpu": torch.get_rng_state()},  # each batch seeds a GPU from it
            "best": self.best_weights,
        }
        for index, weights in enumerate(self.recent_weights):
            groups[f"recent.{index}"] = weights
        save_checkpoint(self.checkpoint, self.state, groups)

    def _restore(self) -> None:
        self.state, groups = load_checkpoint(self.checkpoint)
        self._load_own_weights(groups["model"])
        self.updater.optimiser.load_state_dict(groups["optimiser"])
        self.best_weights = groups.get("best", {})
        recent_count = sum(name.startswith("recent.") for name in groups)
        self.recent_weights = [groups[f"recent.{index}"] for index in range(recent_count)]
        torch.set_rng_state(groups["random"]["cpu"])


def _choose_precision(precision: str, device: torch.device) -> torch.dtype:
    """The type of the matrix products. By default, a CPU with nothing wider than AVX2 multiplies in int16."""
    dtype = choose_dtype("auto" if precision == "int16" else precision, device)
    suits_int16 = precision == "auto" and torch.backends.cpu.get_cpu_capability() == "AVX2" and dtype == torch.float32
    if (precision == "int16" or suits_int16) and device.type == "cpu" and library() is not None:
        return torch.int16
    if precision == "int16":
        notify(
            "precision",
            "int16 needs Linux, a CPU with AVX2 and a C++ compiler, such as g++, and DEIXIS_KERNELS must not be off. "
            f"This trains in {str(dtype).removeprefix('torch.')}.",
        )
    return dtype


def _build_sharing(recipe: Recipe, system: System, rows: Sequence[Encoded]) -> Sharing | None:
    """A new model's embeddings are drawn again. A resumed run's checkpoint is loaded over those."""
    if not recipe.sharing or recipe.training.freeze:
        return None
    sharing = Sharing(recipe.sharing, system, rows)
    if recipe.sharing.translations and recipe.vocabulary.joint:
        notify(
            "joint-sharing",
            "With a joint vocabulary, [sharing] makes a model write source words for their translations. "
            'Set vocabulary.joint = false and model.tie = "output".',
        )
    if not recipe.training.init:
        sharing.initialise(recipe.seed)
    return sharing


def _build_schedule(recipe: Recipe, system: System, rows: Sequence[Encoded], captions: Sequence[Encoded]) -> Schedule:
    schedule: Schedule
    if system.model.document_fusion:
        schedule = DocumentSchedule(recipe, rows, system, captions)
    else:
        schedule = Schedule(recipe, rows, system.info.stream_widths, captions)
    rate = recipe.training.subword_dropout
    if rate:
        schedule.subword_dropout = (
            SubwordDropout(system.source.vocabulary, rate),
            SubwordDropout(system.target.vocabulary, rate),
        )
    return schedule


def _distillation(recipe: Recipe, student: System) -> Distillation:
    teacher = teacher_of(recipe, student)
    if teacher:
        return Distillation(recipe.training.teacher_share, teacher.model)
    return Distillation(recipe.training.consistency)


def _average(checkpoints: list[Weights]) -> Weights:
    averaged = {}
    for name in checkpoints[0]:
        averaged[name] = torch.stack([weights[name] for weights in checkpoints]).mean(0)
    return averaged
