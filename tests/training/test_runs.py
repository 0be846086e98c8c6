import errno
import json
import signal
import sys
import time
from pathlib import Path

import pytest
import torch
from processes import Forked
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.testing import assert_close
from toys import PICTURE_WIDTH, random_batch, records, row_of, toy_recipe, weights_of, write

from deixis import DeixisError, Translator
from deixis.models.model import Model
from deixis.training.checkpoint import load_checkpoint
from deixis.training.plan import plan
from deixis.training.run import train
from deixis.training.updates import Updater
from deixis.training.validation import Validator

pytestmark = pytest.mark.usefixtures("no_curves")
CHECKPOINT = "training/checkpoint.safetensors"


def scripted(monkeypatch, losses):
    remaining = iter(losses)
    monkeypatch.setattr(Validator, "scores", lambda _: {"loss": next(remaining)})


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_run_killed_and_resumed_ends_with_the_weights_of_an_unbroken_one(deixis, scenes, tmp_path):
    settings = "training.max_updates=90 training.validate_every=30 training.average=2 training.checkpoint_seconds=0"
    settings += " training.sampled_softmax=100 model.encoder.dropout=0.1 model.target_word_dropout=0.1"
    command = ["train", "scenes/gated", "--data", scenes.parent, *(f"--set={one}" for one in settings.split()), "--out"]
    deixis(*command, tmp_path / "whole")

    checkpoint = tmp_path / "killed" / CHECKPOINT
    with Forked(*command, tmp_path / "killed") as process:
        while process.poll() is None and not (checkpoint.exists() and update_of(checkpoint) > 33):
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    assert process.poll() == -signal.SIGKILL and 33 < update_of(checkpoint) < 90
    assert (tmp_path / "killed/training/curve.png").read_bytes().startswith(b"\x89PNG")
    assert "Resuming" in deixis("train", "--out", tmp_path / "killed", "--resume").err
    assert weights_of(tmp_path / "killed") == weights_of(tmp_path / "whole")


def update_of(checkpoint):
    content = checkpoint.read_bytes()  # in one read, since the run keeps replacing the file
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return json.loads(header["__metadata__"]["deixis"])["update"]


def test_a_full_disk_leaves_the_last_checkpoint_whole(scenes, tmp_path, monkeypatch):
    recipe = toy_recipe("multi30k/tiny", scenes, training={"epochs": 4, "precision": "bfloat16"})
    train(recipe, tmp_path / "whole")
    write_bytes = Path.write_bytes

    def fill_up(path, content):
        if "checkpoint" in path.name and (tmp_path / "full" / CHECKPOINT).exists():
            write_bytes(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        with pytest.raises(DeixisError, match="No space left"):
            train(recipe, tmp_path / "full")
    assert load_checkpoint(tmp_path / "full" / CHECKPOINT)[0].update == 4
    train(recipe, tmp_path / "full", resume=True)
    assert weights_of(tmp_path / "full") == weights_of(tmp_path / "whole")


def test_accumulating_equals_one_large_batch(monkeypatch):
    recipe, batch, gradients = toy_recipe("scenes/gated"), random_batch(), []
    model = Model(recipe.model, (11, 11), 1, {"image": PICTURE_WIDTH})
    for batches in ([batch], [row_of(batch, row) for row in range(3)]):
        updater = Updater(model, recipe.optimiser, torch.float32, 0.1, torch.ones(11))
        monkeypatch.setattr(updater.optimiser, "step", lambda _: gradients.append([p.grad for p in model.parameters()]))
        updater.update(batches, 0.0)
        model.zero_grad()
    assert_close(*gradients)


def test_early_stopping_keeps_the_best_weights_and_stays_stopped(scenes, tmp_path, monkeypatch):
    scripted(monkeypatch, [3, 4, 2, 2.5, 2.1])
    recipe = toy_recipe("scenes/text", scenes, training={"epochs": 50, "patience": 2})
    summary = train(recipe, tmp_path)
    assert (summary["updates"], summary["kept"]) == (20, "update 12")
    groups = load_checkpoint(tmp_path / CHECKPOINT)[1]
    assert_close(load_file(tmp_path / "weights.safetensors"), groups["best"])
    assert not torch.equal(groups["best"]["output_bias"], groups["model"]["output_bias"])
    assert train(recipe, tmp_path, resume=True)["updates"] == 20
    logged = EventAccumulator(str(sorted((tmp_path / "training/tensorboard").iterdir())[0])).Reload()
    assert [event.value for event in logged.Scalars("valid/loss")] == pytest.approx([3, 4, 2, 2.5, 2.1])


@pytest.mark.parametrize("loss_of_mean", [0.5, 9])
def test_averaged_weights_are_kept_only_if_they_validate_better(loss_of_mean, scenes, tmp_path, monkeypatch):
    scripted(monkeypatch, [3, 2, 1, loss_of_mean])
    train(toy_recipe("scenes/text", scenes, training={"epochs": 50, "max_updates": 12, "average": 2}), tmp_path)
    groups = load_checkpoint(tmp_path / CHECKPOINT)[1]
    mean = {name: (groups["recent.0"][name] + groups["model"][name]) / 2 for name in groups["model"]}
    assert_close(load_file(tmp_path / "weights.safetensors"), mean if loss_of_mean < 1 else groups["model"])


def test_a_picture_model_starts_from_a_text_model_unchanged(scenes, trained, tmp_path):
    settings = [f"training.init='{trained('text')}'", "training.max_updates=1", "optimiser.learning_rate=1e-9"]
    summary = train(plan("scenes/gated", scenes.parent, settings=settings), tmp_path / "gated")
    before = json.loads((trained("text") / "training/summary.json").read_text())
    assert summary["valid"]["loss"] == pytest.approx(before["valid"]["loss"], abs=1e-3)
    with pytest.raises(DeixisError, match="another shape"):
        train(plan("scenes/trg-mul", scenes.parent, settings=settings), tmp_path / "other")


def test_a_stage_repeats_no_earlier_stages_batches_and_resumes_with_its_own(scenes, tmp_path, monkeypatch):
    seen, update = [], Updater.update

    def watched(updater, batches, *arguments):
        seen.append(str([batch.target.values.tolist() for batch in batches]))
        return update(updater, batches, *arguments)

    def batches_of(name, parent, updates=3, resume=False):
        seen.clear()
        training = {"init": parent and str(tmp_path / parent), "max_updates": updates}
        train(toy_recipe("scenes/text", scenes, training=training), tmp_path / name, resume=resume)
        return list(seen)

    monkeypatch.setattr(Updater, "update", watched)
    stages = [batches_of("first", None), batches_of("second", "first"), batches_of("third", "second")]
    assert len({batch for stage in stages for batch in stage}) == 9
    assert batches_of("again", "first", updates=1) + batches_of("again", "first", resume=True) == stages[1]


@pytest.mark.parametrize(("chosen", "is_noticed"), [(None, True), ("de", False), ("fr", False)])
def test_a_recipes_language_does_not_silently_replace_the_models(chosen, is_noticed, scenes, trained, caplog):
    data = {"train": {"source": scenes / "small.jsonl"}} | ({"target_language": chosen} if chosen else {})
    recipe = plan("documents/selective", choices={"data": data, "training": {"init": str(trained("text"))}})
    assert recipe.data.target_language == (chosen or "fr")
    assert ("pass --to de" in caplog.text) == is_noticed


def test_two_files_are_enough_to_train_and_to_fine_tune(deixis, scenes, tmp_path):
    pairs = records(scenes / "train.jsonl")
    files = [
        f"--{side}={write(tmp_path / side, [one[side] for one in pairs] + ['', 'x ' * 400])}"
        for side in ("source", "target")
    ]
    run = deixis("train", *files, "--out", tmp_path / "model", "--set", "training.max_updates=70", "--json")
    assert "Holding out" in run.err and "1 training pair(s)" in run.err
    assert json.loads(run.out)["valid"]["chrf"] > 50
    tuned = deixis(
        "train",
        *files,
        "--init",
        tmp_path / "model",
        "--out",
        tmp_path / "tuned",
        "--set=training.max_updates=1",
        "--json",
    )
    assert json.loads(tuned.out)["valid"]["chrf"] > 50


def test_lines_with_no_picture_train_as_text_and_missing_files_follow_the_recipe(deixis, scenes, tmp_path):
    lines = [one | {"image": str(scenes / one["image"])} for one in records(scenes / "small.jsonl")]
    lines[0]["image"], lines[1]["image"] = None, "gone.png"
    command = ["train", "-i", write(tmp_path / "train.jsonl", lines), "--valid-source", scenes / "few.jsonl"]
    command += ["--encoder", "pixels", "--set=training.max_updates=1", "--out", tmp_path / "model", "--overwrite"]
    assert "train.jsonl, line 2" in deixis(*command, code=2).err
    assert "on 60 pairs" in deixis(*command, "--set=data.missing_pictures=text").err
    assert "on 60 pairs" in deixis(*command, "--skip-bad").err
    assert "on 58 pairs" in deixis(*command, "--set=data.missing_pictures=drop").err
    assert json.loads((tmp_path / "model/model.json").read_text())["streams"]["image"]["encoder"] == "pixels"


def test_existing_work_is_never_lost_by_accident(scenes, tmp_path):
    recipe, out = toy_recipe("scenes/text", scenes), tmp_path / "model"
    train(recipe, out)
    before, notes = weights_of(out), write(out / "notes.txt", ["mine"])
    other_data = toy_recipe("scenes/text", scenes, data={"train": {"source": scenes / "val.jsonl"}})
    broken_data = toy_recipe("scenes/text", scenes, data={"train": {"source": notes}})
    for other, flags, message in (
        (recipe, {}, "--resume"),
        (toy_recipe("scenes/text", scenes, seed=2), {"resume": True}, "seed = 1, not 2"),
        (other_data, {"resume": True}, "data has changed"),
        (broken_data, {"overwrite": True}, "no translation"),
    ):
        with pytest.raises(DeixisError, match=message):
            train(other, out, **flags)
    assert weights_of(out) == before
    with pytest.raises(DeixisError, match="not a model folder"):
        train(recipe, scenes, overwrite=True)
    train(other_data, out, overwrite=True)
    assert weights_of(out) != before and notes.exists()
    assert Translator.load(out).translate(["The ball."])[0].score < 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["scenes/gate"], "Did you mean 'scenes/gated'"),
        (["scenes/text", "--set=training.epoch=1"], "Did you mean 'epochs'"),
        (["scenes/text", "--set=trainig.epochs=1"], "Did you mean 'training'"),
        (["scenes/text", "--set=model.decoder.kind=transfomer"], "Did you mean 'transformer'"),
        (["scenes/text", "--set=optimiser.kind=adam"], "Did you mean 'adamw'"),
        (["scenes/text", "--set=training.metric=blue"], "Did you mean 'bleu'"),
        (["scenes/text", "--set=training.epochs=0"], "epochs: Input should be greater"),
        (["scenes/text", "--set=epochs"], "key=value"),
        (["scenes/text", "--to=cz"], "Did you mean 'cs'"),
        (["scenes/text", "--set=model.fusions=[{kind='gated', site='encoder_init'}]"], "site 'encoder_init', which"),
        ([], "Say what to train on"),
    ],
)
def test_a_mistake_in_a_recipe_names_the_cure(arguments, message, deixis, scenes, tmp_path):
    assert message in deixis("train", *arguments, "--data", scenes.parent, "--out", tmp_path / "model", code=2).err
    assert not (tmp_path / "model").exists()


def test_a_recipe_file_extends_another_and_finds_its_data_beside_it(scenes, tmp_path):
    write(tmp_path / "pairs.jsonl", [{"source": "a", "target": "b"}])
    text = 'extends = "base.toml"\r\n[data.train]\r\nsource = "pairs.jsonl"\r\n'
    (tmp_path / "mine.toml").write_bytes(text.encode("utf-8-sig"))
    write(tmp_path / "base.toml", ["[model]", "encoder.kind = 'recurrent'", "decoder.kind = 'cho'"])
    recipe = plan(str(tmp_path / "mine.toml"))
    assert (recipe.model.decoder.kind, recipe.data.train.source) == ("cho", tmp_path / "pairs.jsonl")
    write(tmp_path / "base.toml", ["extends = 'mine.toml'"])
    with pytest.raises(DeixisError, match="extend itself"):
        plan(str(tmp_path / "mine.toml"))


@pytest.mark.parametrize("began_as", ["multi30k/fast-joint", "multi30k/fast"])
def test_a_run_of_a_retuned_recipe_goes_on_as_it_began(began_as, deixis, scenes, tmp_path):
    pairs = [{key: one[key] for key in ("source", "target")} for one in records(scenes / "few.jsonl")]
    corpus = write(tmp_path / "pairs.jsonl", pairs)
    flags = "-i", corpus, "--set=model.width=16", "--set=vocabulary.size=330", "--set=training.precision=float32"
    deixis("train", began_as, *flags, "--set=training.max_updates=1", "--out", tmp_path / "run")
    again = "train", "multi30k/fast", *flags, "--set=training.max_updates=2"
    assert "Resuming at update 1" in deixis(*again, "--out", tmp_path / "run", "--resume").err
    deixis(*again, "--out", tmp_path / "stage", "--init", tmp_path / "run")
    assert (tmp_path / "stage/joint.spm").exists() == began_as.endswith("joint")
