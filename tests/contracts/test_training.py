"""Contracts 6 to 8: everything learns, nothing changes on the way to disk, and context is really used."""

import random
import typing
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close
from toys import PICTURE_WIDTH, RECIPES, random_batch, random_model, records, toy_recipe, weights_of

from deixis import Translator
from deixis.core.tensors import Seq
from deixis.fusion import AnyFusionConfig
from deixis.models.folder import System
from deixis.models.model import Model
from deixis.training.loop import Trainer
from deixis.training.run import train
from deixis.training.updates import Updater

RECIPE_OF_OPERATOR = {"gated": "gated", "multiply": "trg-mul"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", RECIPES)
def test_every_parameter_gets_a_gradient_and_context_changes_the_logits(name, dtype, monkeypatch):
    torch.manual_seed(0)
    recipe = toy_recipe(name)
    model = Model(recipe.model, (11, 11), 1, {"image": PICTURE_WIDTH})
    updater, learning = Updater(model, recipe.optimiser, dtype, 0.1, torch.ones(11)), set()
    step = updater.optimiser.step

    def watched_step(rate):
        learning.update(key for key, value in model.named_parameters() if value.grad.abs().sum() > 0)
        step(rate)

    monkeypatch.setattr(updater.optimiser, "step", watched_step)
    for seed in range(3):
        updater.update([random_batch(seed=seed)], rate=0.01)
    assert learning == set(dict(model.named_parameters()))

    batch = random_batch()
    other = replace(batch, context=random_batch(seed=1).context)
    difference = (model.eval()(batch) - model(other)).abs().amax((1, 2))
    assert (difference > 0).tolist() == [bool(recipe.model.fusions), False, bool(recipe.model.fusions)]


@pytest.mark.parametrize("name", [name for name in RECIPES if toy_recipe(name).model.fusions])
def test_a_row_with_no_context_is_translated_as_text(name):
    model, batch = random_model(name), random_batch()
    nothing = Seq(batch.context["image"].values, torch.zeros(3, 1, dtype=torch.bool))
    fused = model(replace(batch, context={"image": nothing}))
    model.fusions = torch.nn.ModuleList()
    assert_close(fused, model(batch), atol=0, rtol=0)


@pytest.mark.parametrize("name", RECIPES)
def test_stopping_resuming_saving_and_loading_change_nothing(name, scenes, tmp_path, monkeypatch, no_curves):
    recipe = toy_recipe(name, scenes, training={"checkpoint_seconds": 0, "epochs": 3, "batch_tokens": 100})
    whole = train(recipe, tmp_path / "whole")

    save = Trainer._save

    def save_and_stop(trainer):
        save(trainer)
        if trainer.standing.update == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "_save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        train(recipe, tmp_path / "broken")
    assert train(recipe, tmp_path / "broken", resume=True)["history"] == whole["history"]
    assert weights_of(tmp_path / "broken") == weights_of(tmp_path / "whole")

    # The loss measured in memory during training comes back from the folder, and from a copy of it.
    System.load(tmp_path / "whole").save(tmp_path / "copy")
    valid = records(scenes / "few.jsonl")
    scores = Translator.load(tmp_path / "copy").score(
        [one["source"] for one in valid],
        [one["target"] for one in valid],
        images=[scenes / one["image"] for one in valid],
    )
    loss = -sum(one.log_probability for one in scores) / sum(one.tokens for one in scores)
    assert loss == pytest.approx(whole["valid"]["loss"], abs=1e-6)


@pytest.mark.parametrize("config", typing.get_args(typing.get_args(AnyFusionConfig)[0]))
def test_an_operator_learns_what_only_context_can_tell(config, scenes, trained):
    test = records(scenes / "test.jsonl")
    pictures = [scenes / one["image"] for one in test]

    def accuracy(name, images):
        results = Translator.load(trained(name)).translate([one["source"] for one in test], images=images)
        return sum(result.text == one["target"] for result, one in zip(results, test, strict=True)) / len(test)

    name = RECIPE_OF_OPERATOR[config().kind]
    assert accuracy(name, pictures) >= 0.95
    assert accuracy("text", None) <= 0.3  # chance is one in eight
    assert accuracy(name, random.Random(0).sample(pictures, len(pictures))) <= 0.3
