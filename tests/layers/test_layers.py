import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from deixis.core.tensors import Seq
from deixis.layers import loss
from deixis.layers.attention import AdditiveAttention, attend
from deixis.layers.dropout import Dropout
from deixis.layers.positions import rotate


def output_layer(rows=150, size=40):
    torch.manual_seed(0)
    tensors = [torch.randn(shape, requires_grad=True) for shape in ((rows, 8), (size, 8), (size,))]
    return tensors, torch.randint(size, (rows,))


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_the_loss_and_its_gradients_equal_pytorchs(smoothing, monkeypatch):
    monkeypatch.setattr(loss, "_LOGITS_AT_ONCE", 1)  # several pieces, the last one short
    tensors, gold = output_layer()
    ours, nll = loss.cross_entropy(*tensors, gold, smoothing)
    theirs = F.cross_entropy(F.linear(*tensors), gold, label_smoothing=smoothing, reduction="sum")
    assert_close(ours, theirs)
    assert_close(nll, F.cross_entropy(F.linear(*tensors), gold, reduction="sum"))
    assert_close(torch.autograd.grad(ours / 3, tensors), torch.autograd.grad(theirs / 3, tensors))


def test_the_bfloat16_loss_is_close_to_float32():
    tensors, gold = output_layer()
    exact = torch.autograd.grad(loss.cross_entropy(*tensors, gold, 0.1)[0], tensors)
    rounded = torch.autograd.grad(loss.cross_entropy(*(one.bfloat16() for one in tensors), gold, 0.1)[0], tensors)
    for ours, theirs in zip(rounded, exact, strict=True):
        assert (ours - theirs).norm() < 0.02 * theirs.norm()


def test_the_sampled_softmax_estimates_the_denominator_without_bias():
    (hidden, weight, bias), gold = output_layer(rows=1, size=200)
    arguments = hidden.detach() * 0.3, weight.detach(), bias.detach(), gold, 0.0
    importance = torch.rand(200) + 0.2
    # exp(nll) is the denominator over a numerator that is always exact.
    estimates = torch.stack([loss.sampled_cross_entropy(*arguments, importance, 40)[1].exp() for _ in range(1500)])
    assert estimates.std() > 0
    assert estimates.mean() == pytest.approx(float(loss.cross_entropy(*arguments)[1].exp()), rel=0.03)


def test_plain_and_fused_attention_agree_and_give_zero_for_nothing_to_see():
    queries, keys, values = torch.randn(3, 2, 2, 5, 4).unbind()
    mask = torch.tensor([[True, True, True, False, False], [False] * 5])[:, None, None]
    fused, plain = attend(queries, keys, values, mask), attend(queries.requires_grad_(), keys, values, mask)
    assert_close(plain, fused)
    assert not plain[1].any()
    assert torch.autograd.grad(plain.sum(), queries)[0].isfinite().all()

    additive, memory = AdditiveAttention(4, 4, 6), Seq(values[:, 0], mask[:, 0, 0])
    contexts, weights = additive(queries[:, 0], additive.key(memory.values), memory)
    assert_close(weights[0, :, :3].sum(-1), torch.ones(5))
    assert not contexts[1].any()


def test_dropout_drops_its_share_and_follows_the_seed():
    dropout, ones = Dropout(0.25), torch.ones(200, 200)
    torch.manual_seed(0)
    first, second = dropout(ones), dropout(ones)
    torch.manual_seed(0)
    assert torch.equal(dropout(ones), first)
    assert (first == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.25**2, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert torch.equal(dropout.eval()(ones), ones)


def test_rotated_products_depend_only_on_distance():
    queries, keys = torch.randn(2, 6, 8).unbind()
    assert_close(rotate(queries) @ rotate(keys).T, rotate(queries, 300) @ rotate(keys, 300).T, atol=1e-3, rtol=0)
    assert not torch.allclose(rotate(queries) @ rotate(keys).T, queries @ keys.T, atol=1e-2)
