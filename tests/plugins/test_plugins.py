"""The packages under examples/ are installed by pip, and found by their entry points. So are some faulty ones."""

import importlib.metadata
import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from torch import nn
from toys import WIDTHS, random_batch, records, toy_config, write

from deixis import DeixisError, Translation, Translator, evaluate
from deixis.core import registry
from deixis.formats import FORMATS, format_of
from deixis.models.model import Model
from deixis.plugins import (
    Backend,
    BackendInfo,
    Block,
    Document,
    Format,
    FusionConfig,
    Metric,
    Ratio,
    VectorFusion,
    register,
)

EXAMPLES = Path(__file__).parents[2] / "examples"
SONG = "\ufeff[ar:The dog]\r\n[00:01.50]The dog runs. \r\n[00:04.00]\r\n[00:05.00][00:09.00] A dog sleeps"
# It stands for unbabel-comet 2.2.7, with the same calls. A score is the share of a reference's words that were written.
COMET = """
import types
__version__ = "0.0"

def download_model(model, saving_directory=None, local_files_only=False):
    if model != "Unbabel/wmt22-comet-da":
        raise KeyError(f"Model '{model}' not supported by COMET.")
    return "model.ckpt"

def predict(samples, batch_size=16, gpus=1, progress_bar=True):
    print("Lightning talks on standard output.")
    assert all(sample["src"].startswith("source") for sample in samples)
    pairs = [(set(sample["mt"].split()), set(sample["ref"].split())) for sample in samples]
    return types.SimpleNamespace(scores=[len(written & right) / len(right) for written, right in pairs])

def load_from_checkpoint(checkpoint_path):
    open(__file__ + ".loads", "a").write("+")
    return types.SimpleNamespace(predict=predict)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    packages = [shutil.copytree(EXAMPLES / name, folder / name) for name in ("plugin", "comet")]
    offline = ["--no-index", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]
    command = [sys.executable, "-m", "pip", "install", *offline, "--target", folder / "site", *packages]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return folder / "site"


@pytest.fixture(autouse=True)
def installed(site, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr(registry, "_reported", set())
    monkeypatch.syspath_prepend(site)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Adds a package of one module, which has its name, with these entry points."""

    def add(name, code, **groups):
        folder = tmp_path / name
        (folder / f"{name}-1.0.dist-info").mkdir(parents=True)
        entry_points = [f"[deixis.{group}]\n{lines}" for group, lines in groups.items()]
        write(folder / f"{name}-1.0.dist-info/entry_points.txt", entry_points)
        write(folder / f"{name}.py", [code])
        monkeypatch.syspath_prepend(folder)

    return add


@pytest.fixture
def lexicon(tmp_path):
    return f"lexicon:{write(tmp_path / 'words.txt', ['the Der', 'a Ein', 'dog Hund', 'runs läuft', 'sleeps schläft'])}"


def test_entry_points_are_those_that_python_finds(deixis):
    expected = set()
    for group, kind in registry.GROUPS.items():
        expected |= {(kind, point.name, point.dist.name) for point in importlib.metadata.entry_points(group=group)}
    listed = json.loads(deixis("plugins", "--json").out)
    assert {(plugin["kind"], plugin["name"], plugin["package"]) for plugin in listed} == expected
    assert len(expected) >= 5


def test_a_format_and_a_backend_translate_a_file(deixis, tmp_path, lexicon):
    (tmp_path / "song.lrc").write_bytes(SONG.encode())
    deixis("translate", "-m", lexicon, "--to", "de", "-i", tmp_path / "song.lrc", "-o", tmp_path / "lied.lrc")
    expected = SONG.replace("The dog runs", "Der Hund läuft").replace("A dog sleeps", "Ein Hund schläft")
    assert (tmp_path / "lied.lrc").read_bytes() == expected.encode()
    assert Translator.load(lexicon).translate(["The dog runs to {dog}."])[0].text == "Der Hund läuft to {dog}."
    assert "Did you mean 'lrc'" in deixis("translate", "-m", lexicon, "--format", "lrk", code=2).err
    assert "ensemble" in deixis("translate", "-m", lexicon, "-m", lexicon, "A dog.", code=2).err


def test_a_metric_gets_intervals_and_tests(deixis, tmp_path):
    right = write(tmp_path / "right", list("abcdefghij"))
    half = write(tmp_path / "half", list("abcdeVWXYZ"))
    report = json.loads(deixis("compare", half, right, "-r", right, "--metrics", "exact", "--json").out)
    baseline, system = (entry["exact"] for entry in report["systems"])
    assert (baseline["score"], system["score"], system["difference"]) == (50, 100, 50)
    assert baseline["interval"][0] < 50 < baseline["interval"][1]


def test_a_fusion_is_trained_and_its_model_names_the_package(deixis, scenes, tmp_path, site, monkeypatch, no_curves):
    settings = ['model.fusions=[{kind="modulation", dropout=0.1}]', "training.max_updates=2", "training.metric=exact"]
    files = ["-i", scenes / "small.jsonl", "--valid-source", scenes / "few.jsonl", "--out", tmp_path / "model"]
    assert "exact" in deixis("train", "scenes/text", *files, *(f"--set={setting}" for setting in settings)).out
    deixis("train", "--resume", "--out", tmp_path / "model", "--set", "training.max_updates=3")
    command = ["translate", "-m", tmp_path / "model", "-i", scenes / "few.jsonl", "--beam", 1]
    assert len(deixis(*command).lines) == len(records(scenes / "few.jsonl"))
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry != str(site)])
    assert "'modulation' is a plug-in of the package deixis-example, which is absent" in deixis(*command, code=2).err
    assert "no plug-in has a backend 'lexicon'" in deixis("translate", "-m", "lexicon:x", "A dog.", code=2).err
    with pytest.raises(DeixisError, match="No installed plug-in has the format 'lrc'"):  # as an output's record asks
        FORMATS["lrc"]


def test_a_broken_plugin_stops_only_what_uses_it(deixis, install, tmp_path, lexicon):
    points = dict.fromkeys(("metrics", "formats", "backends", "fusions"), "bad = faulty:Thing")
    install("faulty", "import absent_library", **points)
    text = write(tmp_path / "text.en", ["The dog runs."])
    assert not deixis("evaluate", "-i", text, "-r", text).err
    run = deixis("translate", "-m", lexicon, "-i", text)  # .en might have been an extension of the broken format
    assert run.lines == ["Der Hund läuft."] and run.err.count("is broken") == 1
    for command in (
        ["evaluate", "-i", text, "-r", text, "--metrics", "bad"],
        ["translate", "-m", "bad", "A dog."],
        ["translate", "-m", lexicon, "-i", text, "--format", "bad"],
        ["train", "--source", text, "--target", text, "--out", tmp_path / "x", '--set=model.fusions=[{kind="bad"}]'],
    ):
        error = deixis(*command, code=2).err
        assert "'bad' of the package faulty is broken" in error and "No module named 'absent_library'" in error
    assert deixis("plugins", code=2).out.count("unusable") == 4


def test_names_that_clash(deixis, install, tmp_path, lexicon):
    metric = "deixis_example.metric:ExactMatch"
    code = "from deixis_example.lyrics import *\nA, B = (Format(name, Lyrics, ('song',)) for name in 'ab')"
    formats = "a = rival:A\nb = rival:B\nsrt = rival:A"
    install("rival", code, metrics=f"exact = {metric}\nchrf = {metric}", formats=formats)
    files = ["-i", write(tmp_path / "written", ["a b c"]), "-r", write(tmp_path / "right", ["a b c d"])]
    error = deixis("evaluate", *files, "--metrics", "exact", code=2).err
    assert "defined twice, by the package rival and the package deixis-example" in error
    run = deixis("evaluate", *files, "--metrics", "chrf", "--json")
    assert json.loads(run.out)["chrf"]["score"] > 0 and "'chrf' of the package rival is not used" in run.err
    film = write(tmp_path / "film.srt", ["1", "00:00:01,000 --> 00:00:03,000", "A dog"])
    run = deixis("translate", "-m", lexicon, "-i", film)
    assert "Ein Hund" in run.out and "'srt' of the package rival is not used" in run.err
    assert "a and b both read .song" in deixis("translate", "-m", lexicon, "-i", tmp_path / "x.song", code=2).err


def test_a_format_may_share_an_extension_with_ours(install, tmp_path):
    code = """from deixis_example.lyrics import *
FORMAT = Format("sung", Lyrics, shared_extensions=("xml",), recogniser="sharing:is_sung")
def is_sung(path): return path.read_text().startswith("[")"""
    install("sharing", code, formats="sung = sharing:FORMAT")
    assert format_of(write(tmp_path / "a.xml", ["[00:01]La"])) == "sung"
    assert format_of(write(tmp_path / "b.xml", ['<resources><string name="a">A</string></resources>'])) == "android"


def test_what_a_script_registers_is_checked_at_once(deixis, tmp_path):
    class Unnamed(FusionConfig):
        kind: str = "other"

    class Flat(Ratio):
        def counts(self, hypotheses, references):
            return np.ones(len(hypotheses))

    for kind, name, thing, message in (
        ("fusion", "mine", Unnamed, 'needs the field `kind: str = "mine"`'),
        ("fusion", "other", Unnamed, "lacks the method build"),
        ("fusion", "gated", Unnamed, "deixis has one of that name"),
        ("metric", "mine", Metric, "lacks the method.s. counts, score, settings"),
        ("backend", "mine", Flat, "subclass of deixis.plugins.Backend"),
        ("format", "mine", Format("mine", "deixis.formats.prose:Prose", ("md",)), "belongs to the format 'markdown'"),
        ("stream", "mine", Flat, "Choose from: fusion"),
    ):
        with pytest.raises(DeixisError, match=message):
            register(kind, name)(thing)
    register("metric", "flat")(Flat)
    text = write(tmp_path / "text", ["a", "b"])
    assert "gave the shape (2,)" in deixis("evaluate", "-i", text, "-r", text, "--metrics", "flat", code=2).err


def test_comet_runs_in_another_environment(deixis, tmp_path, monkeypatch):
    venv.create(tmp_path / "env", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path / "env"}))
    sources = ["--source", write(tmp_path / "source", ["source 1", "source 2"])]
    references = ["-r", write(tmp_path / "r1", ["a b", "ä d"]), "-r", write(tmp_path / "r2", ["a b", "x y"])]
    systems = [write(tmp_path / "first", ["a", "ä d"]), write(tmp_path / "second", ["a b", "ä d"])]
    command = ["compare", *systems, *references, "--metrics", "comet", "--json"]

    monkeypatch.delenv("DEIXIS_COMET_PYTHON", raising=False)
    assert "set DEIXIS_COMET_PYTHON" in deixis(*command, *sources, code=2).err
    monkeypatch.setenv("DEIXIS_COMET_PYTHON", str(tmp_path / "env/bin/python"))
    assert "pip install unbabel-comet" in deixis(*command, *sources, code=2).err
    write(packages / "comet.py", [COMET])
    write(packages / "torch.py", ["class cuda: is_available = lambda: False"])
    assert "Pass it with --source" in deixis(*command, code=2).err
    first, second = (system["comet"] for system in json.loads(deixis(*command, *sources).out)["systems"])
    assert (first["score"], second["score"]) == (50, 75)
    assert "model:Unbabel/wmt22-comet-da|comet:0.0" in second["signature"]
    assert (packages / "comet.py.loads").read_text() == "+"
    monkeypatch.setenv("DEIXIS_COMET_MODEL", "other")
    assert "Model 'other' not supported" in deixis(*command, *sources, code=2).err


def test_a_metric_gets_the_sources_in_training_experiments_and_audits(deixis, scenes, tmp_path, no_curves):
    @register("metric", "length")
    class SourceLength(Ratio):
        needs_sources = True

        def counts(self, hypotheses, references):
            return np.array([(len(source), 100) for source in self.options.sources])

    plan = """seeds = [1]
metrics = ["length"]
set = ["training.max_updates=1", "training.metric=length", "search.beam=1",
       "data.train.source=scenes/small.jsonl", "data.valid.source=scenes/few.jsonl"]
tests.few = { source = "scenes/few.jsonl" }
systems = [{ name = "text", recipe = "scenes/text" }]"""
    expected = pytest.approx(np.mean([len(record["source"]) for record in records(scenes / "few.jsonl")]))
    command = ["experiment", write(tmp_path / "plan.toml", [plan]), "--data", scenes.parent, "--out", tmp_path / "out"]
    assert json.loads(deixis(*command, "--json").out)[0]["length"]["score"] == expected
    model = tmp_path / "out/text/en-de/seed1"
    assert json.loads((model / "training/summary.json").read_text())["valid"]["length"] == expected
    audit = deixis("audit", "-m", model, "-i", scenes / "few.jsonl", "--metrics", "length", "--json")
    assert json.loads(audit.out)["metrics"]["length"]["right"]["score"] == expected


def backend_with(**methods):
    """Registers a right one as `mine`, but for these."""

    def load(cls, options):
        backend = cls()
        backend.info = BackendInfo("en", "de")
        return backend

    right = {
        "load": classmethod(load),
        "fingerprint": lambda self: ["mine"],
        "translate": lambda self, segments, options: ["Ein Hund."] * len(segments),
    }
    register("backend", "mine")(type("Mine", (Backend,), right | methods))


@pytest.mark.parametrize("result", ["Ein Hund.", ["Ein Hund."], Translation("Ein Hund."), (Translation("Ein Hund."),)])
def test_a_backend_may_give_plain_results(result):
    backend_with(translate=lambda self, segments, options: (result for _ in segments))
    assert [result.text for result in Translator.load("mine").translate(["A dog.", "One dog."])] == ["Ein Hund."] * 2


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"load": lambda cls, options: None}, "load must be a @classmethod"),
        ({"load": classmethod(lambda cls, options: None)}, "Mine.load gave NoneType"),
        ({"load": classmethod(lambda cls, options: cls())}, "Mine has no `info`"),
        ({"fingerprint": lambda self: None}, "Mine.fingerprint gave None"),
        ({"translate": lambda *_: None}, "Mine.translate gave NoneType for 2 segment"),
        ({"translate": lambda *_: "Ja"}, "Mine.translate gave str for 2 segment"),
        ({"translate": lambda *_: ["Ein Hund."]}, "Mine.translate gave 1 result.s. for 2 segment"),
        ({"translate": lambda *_: [[], []]}, r"Mine.translate gave \[\] for a segment"),
        ({"translate": lambda *_: [{"text": "Ja"}] * 2}, "Mine.translate gave {'text'"),
        ({"translate": lambda *_: [Translation(None)] * 2}, "Mine.translate gave Translation.text=None"),
        ({"score": lambda *_: [-1.0]}, "Mine.score gave -1.0"),
    ],
)
def test_a_mistake_in_a_backend_names_its_method(methods, message, tmp_path):
    with pytest.raises(DeixisError, match=message):
        backend_with(**methods)
        translator = Translator.load("mine", cache=tmp_path / "cache")
        translator.translate(["A dog.", "One dog."])
        translator.score(["A dog."], ["Ein Hund."])


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"__init__": lambda self: None}, "__init__ must take `options` alone"),
        ({"counts": lambda *_: [[1, 1], [1]]}, "rows of several lengths"),
        ({"counts": lambda *_: [[1], [1]]}, "A Ratio needs two"),
        ({"counts": lambda *_: [[1, 1], [np.nan, 1]]}, "not finite"),
        ({"counts": lambda *_: [[1, 1], [None, 1]]}, "no numbers"),
        ({"score": lambda self, sums: sums}, "Mine.score gave ndarray"),
        ({"settings": lambda self: None}, "Mine.settings must return a dict"),
    ],
)
def test_a_mistake_in_a_metric_names_its_method(methods, message):
    with pytest.raises(DeixisError, match=message):
        register("metric", "mine")(type("Mine", (Ratio,), {"counts": lambda *_: [[1, 1], [0, 1]]} | methods))
        evaluate(["a", "b"], ["a", "c"], metrics="mine")


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        (lambda self: None, "Mine.blocks gave NoneType"),
        (lambda self: ["A dog"], "Mine.blocks gave 'A dog'. Give Block"),
        (lambda self: [Block("A dog")], "Give Block(render"),
        (lambda self: [Block("".join, ["A dog"])], "with the segments ['A dog']"),
        (lambda self: [Block("".join, self.place(1))], "with the segments Example"),
        (lambda self: [Block(list, [replace(self.place(1), source="A dog")])], "renders ['Ein Hund']"),
    ],
)
def test_a_mistake_in_a_format_names_its_method(blocks, message, deixis, lexicon, tmp_path):
    register("format", "mine")(Format("mine", type("Mine", (Document,), {"blocks": blocks})))
    assert message in deixis("translate", "-m", lexicon, "-i", write(tmp_path / "a.mine", ["A dog"]), code=2).err


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (None, "MineConfig.build gave Linear"),
        ({"combine": lambda self, x, v, trace: None}, "Mine.combine gave NoneType"),
        ({"combine": lambda self, x, v, trace: x.repeat(1, 1, 2)}, "must return a tensor like x"),
        ({"forward": lambda self, x, prepared, trace: x.values}, "Mine.forward gave Tensor"),
        ({"prepare": lambda self, batch: batch.context["image"].values}, "Mine.prepare gave Tensor"),
    ],
)
def test_a_mistake_in_a_fusion_names_its_method(methods, message):
    fusion = type("Mine", (VectorFusion,), {"combine": lambda self, x, v, trace: x + v} | (methods or {}))

    @register("fusion", "mine")
    class MineConfig(FusionConfig):
        kind: str = "mine"
        site: str = "annotations"

        def build(self, stream_width, site_width):
            return fusion(self, stream_width, site_width) if methods else nn.Linear(stream_width, site_width)

    with pytest.raises(DeixisError, match=message):
        config = toy_config("multi30k/cgru").model_copy(update={"fusions": (MineConfig(),)})
        Model(config, (11, 11), 1, WIDTHS).start(random_batch())
