"""What several benchmarks share."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from deixis.models.folder import System
from deixis.training.corpus import read_corpus
from deixis.training.loop import Trainer
from deixis.training.recipe import Recipe
from deixis.training.start import encode_pairs, new_system, normalised


class Cost(NamedTuple):
    seconds: float
    megabytes: float


# On Linux a process inherits its parent's peak memory, so a small one stands between the benchmark and the command.
_LAUNCHER = """
import os, pathlib, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0)
pathlib.Path(sys.argv[1]).write_text(str(usage.ru_maxrss))
sys.exit(bool(status))
"""


def deixis(*arguments: object) -> Cost:
    """Run a command in a process of its own, from its start to its end."""
    command, started = [sys.executable, "-m", "deixis", *map(str, arguments)], time.perf_counter()
    with tempfile.NamedTemporaryFile() as peak:
        if subprocess.call([sys.executable, "-c", _LAUNCHER, peak.name, *command]):
            sys.exit(f"{' '.join(command)} failed.")
        return Cost(time.perf_counter() - started, int(peak.read()) / (1e6 if sys.platform == "darwin" else 1e3))


def write_lines(path: Path, lines) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def print_row(*cells: object) -> None:
    print("| " + " | ".join(f"{one:.1f}" if isinstance(one, float) else str(one) for one in cells) + " |", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|---" * len(names) + "|")


def print_training_speeds(plain: Recipe, others: dict[str, Recipe], work: Path) -> None:
    """The models take turns at each update, since a machine's speed drifts by more than a fusion costs."""

    first = next(iter(others.values()))  # all read one corpus
    corpus = read_corpus(first, torch.device("cpu"))
    made = new_system(first, corpus, texts := normalised(corpus.train, first), None)
    rows = encode_pairs(made, corpus.train, texts, 256)

    def trainer(recipe: Recipe) -> Trainer:
        info = made.info.model_copy(
            update={"model": recipe.model, "streams": corpus.streams if recipe.model.fusions else {}}
        )
        return Trainer(
            recipe, System.build(info, made.source.vocabulary, made.target.vocabulary), rows, corpus.valid, work
        )

    def speed(one: Trainer, update: int) -> float:
        started = time.process_time()
        _, tokens = one.updater.update(one.schedule.batches(update), 1e-3, one.config.sampled_softmax)
        return tokens / (time.process_time() - started)

    trainers = [trainer(one) for one in (plain, *others.values())]
    speeds = np.array([[speed(one, update) for one in trainers] for update in range(13)])[1:]  # the first warms up
    for name, ratios in zip(others, (speeds[:, 1:] / speeds[:, :1]).T, strict=True):
        print_row(name, "{:.2f} ({:.2f} to {:.2f})".format(*np.percentile(ratios, [50, 25, 75])))
