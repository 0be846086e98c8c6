"""What a release stored opens in every later one. These folders are never written again; new versions join them."""

import json
import shutil
from pathlib import Path

import pytest

from deixis import Translator
from deixis.evaluation.human.study import Study
from deixis.perception.store import FeatureStore

STORED = Path(__file__).with_name("version-1")
SCORES = {"transformer": -82.9183, "recurrent": -26.214, "imported": -150.3326}


@pytest.mark.parametrize("name", SCORES)
def test_a_model_and_a_feature_store_give_the_score_that_they_gave(name):
    store = FeatureStore.open(STORED / "features")
    assert (store.names, store.encoder) == (["test-0.png", "test-1.png"], "pixels")
    pair = ["The player sees the ball."], ["Der Spieler sieht den roten Ball."]
    (score,) = Translator.load(STORED / name, to="de").score(*pair, features=store.values[:1, 0])
    assert score.log_probability == pytest.approx(SCORES[name], abs=1e-3)


def test_a_study_keeps_its_judgements_and_its_blind_order(deixis, tmp_path):
    path = shutil.copy(STORED / "study.db", tmp_path)
    found = json.loads(deixis("judge", "--db", path, "--json").out)
    assert (found["raters"], found["ties"], found["systems"]["new"]["score"]) == ({"ann": 2, "bo": 1}, 1, 100)
    assert Study(Path(path)).shown("ann", 0) == ["Où est le clé ?", "Où est la clé ?"]


def test_a_run_goes_on_from_its_checkpoint(deixis, scenes, tmp_path, monkeypatch, no_curves):
    folder = shutil.copytree(STORED / "transformer", tmp_path / "model")
    before = json.loads((folder / "training/summary.json").read_text())
    monkeypatch.chdir(scenes.parent)
    run = deixis("train", "--resume", "--out", folder, "--set", "training.epochs=3", "--json")
    assert f"Resuming at update {before['updates']}." in run.err
    assert json.loads(run.out)["valid"]["loss"] < before["valid"]["loss"]
