"""What a training pass fuses, or computes in integers, against PyTorch's own arithmetic."""

import copy
import logging

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close
from toys import WIDTHS, random_batch, random_sentences, toy_recipe, weights_of

from deixis.core.tensors import Batch, Seq
from deixis.layers.kernels.int16 import Finish, Rounded, add_gradient
from deixis.layers.kernels.library import library
from deixis.layers.loss import SoftTargets, cross_entropy
from deixis.layers.products import Products, training_pass
from deixis.models.model import Model
from deixis.training.loop import Trainer
from deixis.training.optimiser import orthogonalise
from deixis.training.run import train
from deixis.training.updates import Updater


@pytest.fixture
def kernels():
    torch.manual_seed(0)
    return library() or pytest.skip("The kernels need Linux, AVX2 and a C++ compiler.")


def error(found, expected):
    return float((found.double() - expected).norm() / expected.norm())


def layouts(matrix):
    """The same numbers by rows, by columns, within a wider matrix, and with no unit stride."""
    return matrix, matrix.T.contiguous().T, F.pad(matrix, (3, 2))[:, 3:-2], matrix.repeat_interleave(2, 1)[:, ::2]


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 1, 1), (7, 33, 45), (200, 256, 224), (50, 531, 97)])
def test_int16_products_of_any_shape_and_layout(kernels, threads, rows, depth, columns):
    left, right, bias = torch.randn(rows, depth), torch.randn(depth, columns), torch.randn(columns)
    gate, mask, residual = torch.randn(3, rows, columns)
    exact = left.double() @ right.double()
    for a in layouts(left):
        for b in layouts(right):
            assert error(Rounded(kernels, b).times(a, Finish()), exact) < 3e-4
    total = residual.clone()
    add_gradient(kernels, total, left.T, right)
    assert error(total, exact + residual) < 3e-4
    expected = residual + mask * (exact + bias).relu() * (gate > 0)
    finish = Finish(bias, True, gate, mask, residual)
    assert error(Rounded(kernels, right).times(left, finish), expected) < 3e-4
    assert error(Products().multiply(left, right, finish), expected) < 1e-5


@pytest.mark.parametrize("layout", [0, 1])
def test_int16_never_overflows_and_keeps_rows_apart(kernels, layout):
    left = torch.ones(7, 512)
    left[1], left[2], left[3], left[4, 1:], left[5, 9], left[6, 300] = -1e12, 1e-12, 0, 0, torch.nan, torch.inf
    right = layouts(left[:5].T.contiguous())[layout]
    found = Rounded(kernels, right).times(layouts(left)[layout], Finish())
    assert_close(found[:5], left[:5] @ right, rtol=1e-3, atol=0)
    assert not found[5:].isfinite().any()


def test_a_row_with_a_huge_gradient_and_no_input_leaves_the_others_their_precision(kernels):
    output_grad, x = torch.randn(300, 40), torch.randn(300, 50)
    output_grad[7], x[7] = 1e6, 0  # as a norm gives for a dropped word
    output_grad[8], x[8] = 1e-6, 1e6
    assert error(Products(kernels, int16=True).weight_grad(output_grad, x), output_grad.double().T @ x.double()) < 3e-4


@pytest.mark.parametrize("shape", [(3, 70, 300), (3, 300, 70), (2, 96, 96), (1, 2, 5)])
def test_int16_orthogonalises_as_float32_does(kernels, threads, shape):
    matrices = torch.randn(shape) * torch.logspace(0, -2, shape[2])
    assert error(orthogonalise(matrices.clone(), 5, torch.int16), orthogonalise(matrices, 5, torch.float32)) < 0.01


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int16])
@pytest.mark.parametrize("share", [0, 0.4])
@pytest.mark.parametrize("size", [5, 64, 301])
def test_the_loss_and_its_gradients(kernels, threads, monkeypatch, dtype, share, size):
    monkeypatch.setattr("deixis.layers.loss._LOGITS_AT_ONCE", 1)
    tensor_type = dtype if dtype.is_floating_point else torch.float32
    shapes = [(300, 32), (size, 32), (size,)]
    given, teacher = ([(torch.randn(shape) / 2).to(tensor_type) for shape in shapes] for _ in range(2))
    exact = [tensor.double().requires_grad_() for tensor in given]
    gold = torch.randint(size, (300,))
    with training_pass(torch.nn.Linear(1, 1), int16=dtype == torch.int16):
        soft_targets = SoftTargets(*teacher, share) if share else None
        loss, nll = cross_entropy(*(tensor.requires_grad_() for tensor in given), gold, 0.1, soft_targets)

    logits = F.linear(*exact)
    expected = (1 - share) * F.cross_entropy(logits, gold, label_smoothing=0.1, reduction="sum")
    expected += share * F.cross_entropy(logits, F.linear(*teacher).double().softmax(1), reduction="sum")
    found = [loss, nll, *torch.autograd.grad(loss, given)]
    wanted = [expected, F.cross_entropy(logits, gold, reduction="sum"), *torch.autograd.grad(expected, exact)]
    limit = {torch.float32: 1e-5, torch.int16: 1e-3, torch.bfloat16: 0.02}[dtype]
    for tensor, other in zip(found, wanted, strict=True):
        assert error(tensor.detach(), other.detach()) < limit


def many_rows(length):
    """More than a kernel takes at once, even with three threads."""
    return Seq(torch.randint(3, 11, (70, length)), torch.arange(length) < torch.randint(1, length + 1, (70, 1)))


def gradients_of(model, recipe, dtype, monkeypatch):
    """Of one update of two batches, with dropout."""
    model = copy.deepcopy(model)
    updater = Updater(model, recipe.optimiser, dtype, 0.1, torch.ones(11))
    monkeypatch.setattr(updater.optimiser, "step", lambda rate: None)
    torch.manual_seed(1)
    second = random_batch(seed=1) if model.fusions else Batch(many_rows(13), many_rows(15))
    updater.update([random_batch(seed=0), second], 0.0, sentence_states=random_sentences)
    return {name: weight.grad for name, weight in model.named_parameters() if weight.requires_grad}


_BIASED = {"bias": True, "feed_forward": 48, "adapter": 32}
_RMS = {"norm": "rms", "positions": "t5", "head_width": 24, "feed_forward": 48}
MODELS = {
    "tiny": ("multi30k/tiny", {}),
    "biases": ("multi30k/tiny", {"encoder": _BIASED, "decoder": _BIASED}),
    "frozen": ("multi30k/tiny", {"encoder": _RMS | _BIASED, "decoder": _RMS | _BIASED}),
    "rms": ("multi30k/tiny", {"encoder": _RMS, "decoder": _RMS}),
    "marian": ("marian", {}),
    "fusions": ("all on a Transformer", {}),
    "cgru": ("multi30k/cgru", {"encoder": {"hidden": 32}, "decoder": {"hidden": 32}}),
    "cho": ("multi30k/cgru", {"encoder": {"hidden": 32, "cell": "cho_gru"}, "decoder": {"hidden": 32}}),
}


@pytest.mark.parametrize(("name", "threads"), [*((name, 1) for name in MODELS), ("biases", 3)], indirect=["threads"])
def test_an_update_has_the_gradients_of_plain_pytorch(kernels, threads, monkeypatch, name):
    shipped, changes = MODELS[name]
    recipe = toy_recipe(shipped, model={"width": 32} | changes)
    model = Model(recipe.model, (11, 11), 1, WIDTHS)
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.05 * torch.randn_like(weight)
    if name == "frozen":
        model.freeze()
    limits = {torch.float32: 1e-4, torch.int16: 0.02, torch.bfloat16: 0.25}
    found = {dtype: gradients_of(model, recipe, dtype, monkeypatch) for dtype in limits}
    monkeypatch.setenv("DEIXIS_KERNELS", "off")
    expected = gradients_of(model, recipe, torch.float32, monkeypatch)
    for dtype, limit in limits.items():
        for key, gradient in expected.items():
            assert (found[dtype][key] - gradient).norm() <= limit * (gradient.norm() + 1e-3), (dtype, key)
    assert any(not found[torch.int16][key].equal(found[torch.float32][key]) for key in expected)


def test_a_pass_leaves_the_model_as_it_was_even_after_an_error(kernels):
    layer, x = torch.nn.Linear(64, 64), torch.randn(5, 64)
    exact = layer(x)
    with pytest.raises(KeyboardInterrupt), training_pass(layer, int16=True):
        assert not layer(x).equal(exact)
        raise KeyboardInterrupt
    assert layer(x).equal(exact)


def test_int16_resumes_exactly_and_falls_back(kernels, scenes, tmp_path, monkeypatch, caplog, no_curves):
    training = {"max_updates": 4, "validate_every": 2, "batch_tokens": 100, "precision": "int16"}
    recipe = toy_recipe("multi30k/tiny", scenes, model={"width": 32}, training=training)
    train(recipe, tmp_path / "whole")
    save = Trainer._save

    def save_and_stop(trainer):
        save(trainer)
        if trainer.state.update == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "_save", save_and_stop)
    for name in ("broken", "moved"):
        with pytest.raises(KeyboardInterrupt):
            train(recipe, tmp_path / name)
    train(recipe, tmp_path / "broken", resume=True)
    assert weights_of(tmp_path / "broken") == weights_of(tmp_path / "whole")

    monkeypatch.setenv("DEIXIS_KERNELS", "off")
    with caplog.at_level(logging.WARNING):
        assert train(recipe, tmp_path / "moved", resume=True)["updates"] == 4
    assert "int16 needs" in caplog.text
