"""Fixtures that many tests share, and what keeps the suite quick."""

import gc
import hashlib
import io
import os
import sys
from pathlib import Path
from types import SimpleNamespace

from deixis.core.notices import collected

# Each core has a worker already. Libraries read these as they load.
os.environ.update(OMP_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE", TOKENIZERS_PARALLELISM="false")

import huggingface_hub.constants
import numpy as np
import pytest
import torch
from filelock import FileLock
from foreign_models import build_foreign
from hypothesis import settings
from recordings import tone, write_media
from servers import running
from toys import records, write

from deixis.apps.cli import main
from deixis.core.hub import NotFetched, fetch_model
from deixis.corpus.scenes import draw_scenes
from deixis.layers.kernels import library as kernels
from deixis.training.plan import plan
from deixis.training.run import train
from deixis.translation.context import dictionary

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


# Workers take whole files in this order. The folders of short files come last, so that all workers end together.
FOLDER_ORDER = {"contracts": -2, "training": -1, "translation": -1, "evaluation": 1, "formats": 2, "search": 2}


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: FOLDER_ORDER.get(item.path.parent.name, 0))


def pytest_collection_finish():
    """Spare the garbage collector its walks through the million objects that the imports made."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder for this run, the same in every worker."""
    folder = tmp_path_factory.getbasetemp()
    return folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder


@pytest.fixture(scope="session", autouse=True)
def isolated(shared):
    """No test reads the user's cache, uses the network unasked, or waits for the disk."""
    os.environ |= {"DEIXIS_CACHE": str(shared / "cache"), "HF_HUB_OFFLINE": "1", "DEIXIS_SENTENCE_ENCODER": "none"}
    huggingface_hub.constants.HF_HUB_OFFLINE = True
    os.fsync = lambda _: None
    torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def compiled(isolated, shared, pytestconfig):
    """One worker compiles the kernels. pytest's cache keeps them and the dictionaries, until their code changes."""
    with FileLock(shared / "kernels.lock"):
        for name, module in (("kernels", kernels), ("dictionaries", dictionary)):
            link = shared / "cache" / name
            if hasattr(pytestconfig, "cache") and not link.exists():
                builder = hashlib.sha256(Path(module.__file__).read_bytes()).hexdigest()[:16]
                link.parent.mkdir(exist_ok=True)
                link.symlink_to(pytestconfig.cache.mkdir(f"{name}-{builder}"))
        with collected() as notices:  # or a fault in the C++ would only skip its tests
            kernels.library()
            kernels.library(kernels.TRANSLATING)
        assert not notices


def with_all_context(row, scene):
    source, start = scene["source"], 0.05 * row
    thing = source.rindex(" ") + 1
    regions = [
        {"box": [0, 0.1, 0.5, 0.9], "label": "person", "span": [0, source.index(" ", 4)]},
        {"box": [0.5, 0.5, 1, 0.9], "label": source[thing:-1], "span": [thing, len(source) - 1]},
    ]
    return scene | {
        "document": row // 3,
        "regions": regions,
        "video": "film.mp4",
        "start": start,
        "end": start + 0.6 + row % 3 / 10,
    }


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = draw_scenes(tmp_path_factory.mktemp("data") / "scenes", size=600)
    write(folder / "small.jsonl", records(folder / "train.jsonl")[:60])
    write(folder / "few.jsonl", records(folder / "val.jsonl")[:6])
    write_media(
        folder / "film.mp4",
        np.concatenate([tone(200 + 90 * n, 0.1) for n in range(40)]),
        [(60 * n, 0, 90) for n in range(4)],
    )
    write(folder / "vectors.txt", ["person 1 0 0 1", "ball 0 1 0 1", "box 0 0 1 1", "tent 1 1 0 0"])
    for plain, rich in (("small", "rich"), ("few", "rich-few")):
        write(
            folder / f"{rich}.jsonl",
            [with_all_context(row, one) for row, one in enumerate(records(folder / f"{plain}.jsonl"))],
        )
    return folder


@pytest.fixture(scope="session")
def train_once(shared):
    """Gives the folder of a named model. The first worker to ask trains it, and no test may change it."""

    def folder_of(name, recipe):
        folder = shared / "models" / name
        with FileLock(shared / f"{name}.lock"):
            if not (folder / "training/summary.json").exists():
                train(recipe(), folder, overwrite=True)
        return folder

    return folder_of


@pytest.fixture(scope="session")
def trained(scenes, train_once):
    """The folder of a scenes recipe, trained until it has learnt what it can."""
    settings = ["training.max_updates=120", "training.validate_every=120", "training.precision=float32"]
    return lambda name: train_once(name, lambda: plan(f"scenes/{name}", scenes.parent, settings=settings))


@pytest.fixture(scope="session")
def foreign(tmp_path_factory):
    """The folder of a small random translator, as transformers saves it."""
    root = tmp_path_factory.mktemp("foreign")
    return lambda kind: root / kind if (root / kind).exists() else build_foreign(kind, root / kind)


@pytest.fixture
def fetched(monkeypatch):
    """Gives a real model's name, once it is on disk. Without a network the test is skipped."""
    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)

    def fetch(name):
        try:
            fetch_model(name, ["*.json", "*.txt"])
        except NotFetched as error:
            pytest.skip(str(error))
        return name

    return fetch


@pytest.fixture
def no_curves(monkeypatch):
    """Drawing takes longer than a toy's training."""
    monkeypatch.setattr("deixis.training.monitor.draw_curve", lambda *_: None)


@pytest.fixture
def deixis(capsys, monkeypatch):
    """Run the command line in this process, and check its exit code."""

    def run(*arguments, stdin=b"", code=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert stop.value.code == code, err
        return SimpleNamespace(out=out, err=err, lines=out.splitlines())

    return run


@pytest.fixture(scope="session")
def looking(scenes, train_once):
    """A scenes model that attends to a grid of tiles."""
    choices = {
        "model": {"fusions": [{"kind": "decoder_attention", "merge": "hierarchical"}]},
        "data": {"picture_form": "grid"},
        "training": {"max_updates": 120, "validate_every": 120, "precision": "float32"},
    }
    return train_once("looking", lambda: plan("scenes/text", scenes.parent, choices))


@pytest.fixture(scope="session")
def server(looking):
    with running("serve", "-m", looking, "--precision", "float32") as started:
        yield started
