"""The compiled kernels against PyTorch's own arithmetic."""

import copy
import logging
from functools import partial
from pathlib import Path

import entmax
import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close
from toys import SHAPES, random_batch, random_model, records, with_documents

from deixis import Translator
from deixis.core.tensors import Seq
from deixis.layers import ragged
from deixis.layers.attention import AdditiveAttention, attention_weights
from deixis.layers.document_reading import selective_attention
from deixis.layers.kernels import library as building
from deixis.layers.kernels.attention import attend_compiled
from deixis.layers.kernels.library import library
from deixis.layers.kernels.linear import CompiledLinear, CompiledOutput, compiled_norm
from deixis.layers.kernels.selective import sparsemax_support
from deixis.layers.positions import rotate
from deixis.models.recurrent_decoders import Cell, RecurrentDecoderConfig
from deixis.models.recurrent_encoder import RecurrentEncoderConfig, RecurrentLayer
from deixis.search.beam import Request, Symbols
from deixis.search.config import SearchConfig
from deixis.search.stepping import search


@pytest.fixture
def kernels():
    with torch.no_grad():
        yield library() or pytest.skip("The kernels need Linux, AVX2 and a C++ compiler.")


@pytest.mark.parametrize("int8", [False, True])
def test_products_of_any_shape(kernels, threads, every_form, int8):
    torch.manual_seed(0)
    for rows, inputs, outputs in [(0, 5, 3), (1, 1, 1), (7, 33, 45), (23, 128, 64), (450, 2100, 70)]:
        weight, bias, x = torch.randn(outputs, inputs) / inputs**0.5, torch.randn(outputs), torch.randn(rows, inputs)
        layer, residual = CompiledLinear(library(), weight, bias, int8), torch.randn(rows, outputs)
        near = {"atol": 0.1 if int8 else 1e-4, "rtol": 0}
        assert_close(layer(x), F.linear(x, weight, bias), **near)
        for norm in (torch.nn.LayerNorm(inputs), torch.nn.RMSNorm(inputs, 1e-6)):
            for parameter in norm.parameters():
                parameter += 0.2 * torch.randn(inputs)
            expected = F.linear(norm(x), weight, bias).relu() + residual
            assert_close(layer.fused(x, compiled_norm(norm), True, residual), expected, **near)


def test_int8_never_overflows_and_keeps_rows_apart(kernels):
    layer, x = CompiledLinear(kernels, torch.ones(4, 256), None, int8=True), torch.ones(3, 256)
    x[1], x[2, 0] = 1e6, torch.nan
    found = layer(x)
    assert_close(found[:2], x[:2].sum(1, keepdim=True).expand(2, 4), rtol=0.025, atol=0)  # half a step on each side
    assert found[2].isnan().all()


def test_sums_in_16_bits_hold_the_largest_products(kernels, every_form):
    torch.manual_seed(0)
    # Rows that are flat once rotated, and others. Each meets itself and its negative, which is the worst case.
    x = torch.cat([torch.eye(128), torch.randn(64, 128), torch.ones(1, 128)])
    x = F.normalize(torch.cat([x, -x]))
    assert_close(CompiledLinear(library(), x, None, int8=True)(x), x @ x.T, atol=0.02, rtol=0)


def test_one_large_input_does_not_drown_the_others(kernels):
    torch.manual_seed(0)
    weight, x = torch.randn(64, 512) / 512**0.5, torch.randn(20, 512)
    x[:, 7], weight[:, 7] = 300, 0.0  # unrotated, one step would be over 1
    error = CompiledLinear(kernels, weight, None, int8=True)(x) - x @ weight.T
    assert error.std() < 0.2


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("size", [9, 1000])
def test_the_shortlist_holds_the_likeliest_allowed_tokens(kernels, threads, int8, size):
    torch.manual_seed(0)
    weight, bias, x = torch.randn(size, 40), torch.randn(size), torch.randn(4, 3, 40)
    allowed = torch.arange(size) % 3 > 0
    log_probs, tokens = CompiledOutput(kernels, weight, bias, int8).likeliest(x, 5, allowed)
    expected = F.linear(x, weight, bias).log_softmax(-1).masked_fill(~allowed, -torch.inf).topk(5)
    best = log_probs.topk(5)
    assert tokens.gather(2, best.indices).equal(expected.indices)
    assert_close(best.values, expected.values, atol=0.2 if int8 else 1e-4, rtol=0)
    assert_close(best.values.diff(), expected.values.diff(), atol=1e-4, rtol=0)  # only the normaliser is rough


@pytest.mark.parametrize("name", SHAPES)
def test_a_compiled_model_searches_as_the_plain_one_does(kernels, name):
    plain = random_model(name).float()
    batch, compiled = with_documents(random_batch(), plain), copy.deepcopy(plain)
    compiled.pack()
    requests = [Request(7, context=[4, 5]), Request(5, prefix=[6], context=[3, 7]), Request(9, context=[8, 4, 5])]
    found, expected = (
        [one for ranked in search(model, batch, requests, Symbols(1, 2, [1]), SearchConfig(beam=3)) for one in ranked]
        for model in (compiled, plain)
    )
    assert [one.tokens for one in found] == [one.tokens for one in expected]
    assert [one.score for one in found] == pytest.approx([one.score for one in expected], abs=1e-3)


def test_a_grid_is_projected_in_parts_as_it_is_whole(monkeypatch):
    model, batch = random_model("all on a Transformer"), random_batch()
    whole = model.target_log_probs(batch)
    monkeypatch.setattr("deixis.fusion.base._CACHED_NUMBERS", 1)
    assert_close(model.target_log_probs(batch), whole)


@pytest.mark.parametrize("head_width", [32, 64])
def test_the_usual_head_widths_and_a_growing_pool(kernels, threads, head_width, monkeypatch):
    monkeypatch.setattr("deixis.models.compiled_steps._FIRST_ROOM", 1)
    shape = random_model("multi30k/tiny").config
    shape = shape.model_copy(update={"decoder": shape.decoder.model_copy(update={"head_width": head_width})})
    plain, batch = type(random_model("multi30k/tiny"))(shape, (11, 11), 1, {}).eval(), random_batch()
    (compiled := copy.deepcopy(plain)).pack()
    states = [model.start(batch) for model in (compiled, plain)]
    for tokens in torch.randint(11, (20, 3, 1)):
        (found, expected), states = zip(
            *(model.step(tokens, state) for model, state in zip((compiled, plain), states, strict=True)), strict=True
        )
        assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("setting", [("DEIXIS_KERNELS", "off"), ("CXX", "no-such-compiler"), ("CXX", "false")])
def test_int8_and_the_fallback_give_the_same_translations(kernels, trained, scenes, monkeypatch, caplog, setting):
    texts = [one["source"] for one in records(scenes / "few.jsonl")]
    with torch.enable_grad():
        folder = trained("text")
    fast = Translator.load(folder, precision="int8")
    monkeypatch.setenv(*setting)
    with caplog.at_level(logging.WARNING):
        slow = Translator.load(folder, precision="int8")
    assert (fast.backend.engine.precision, slow.backend.engine.precision) == (
        "int8",
        "float32",
    ) and "C++ compiler" in caplog.text
    for one, other in zip(fast.translate(texts), slow.translate(texts), strict=True):
        assert one.log_probability == pytest.approx(other.log_probability, abs=0.1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("length", "d"), [(1, 2), (7, 6), (19, 32), (40, 40)])
def test_attention_and_its_gradients(kernels, threads, every_form, dtype, length, d):
    torch.manual_seed(0)
    padding = (torch.arange(length) < torch.tensor([length, 0, length // 2])[:, None])[:, None, None]
    earlier, bias = torch.ones(length, length, dtype=torch.bool).tril(), torch.randn(1, 2, length, length)

    def plain(given, mask, bias, rotary):
        parts = [*given[0].unflatten(2, (-1, 2, d)).transpose(1, 3).unbind(2), *given[1:]]
        queries, keys = (rotate(one) if rotary else one for one in parts[:2])
        return (attention_weights(queries, keys, mask, bias) @ parts[2]).transpose(1, 2).flatten(2)

    own, other = [(3, length, 6 * d)], [(3, 5, 2 * d), (3, 2, length, d), (3, 2, length, d)]
    for shapes, *settings in [(own, padding, None, True), (own, earlier, bias, False), (other, padding, None, False)]:
        with torch.enable_grad():
            given = tuple(torch.randn(shape).to(dtype).requires_grad_() for shape in shapes)
            found, expected = attend_compiled(given, 2, *settings), plain([one.float() for one in given], *settings)
            pull = torch.randn_like(found)
            gradients = [torch.autograd.grad(one, given, pull.to(one.dtype)) for one in (found, expected)]
        near = {"atol": 1e-4 if dtype == torch.float32 else 0.04, "rtol": 0}
        assert_close(found.float(), expected, **near)
        assert_close(*gradients, **near)


@pytest.mark.parametrize("within", [ragged.softmax, ragged.sparsemax])
@pytest.mark.parametrize("d", [3, 36])
def test_selective_attention_and_its_gradients(kernels, threads, within, d):
    torch.manual_seed(0)
    lengths = torch.tensor([5, 1, 40, 17])
    given = [torch.randn(shape, requires_grad=True) for shape in ((2, 9, 4), (2, 9, d), (2, 63, d), (2, 63, d))]
    with torch.enable_grad():  # float64 takes PyTorch's path
        found, expected = (
            selective_attention(*(one.to(dtype) / 2 for one in given), lengths, within, True, False)[0].float()
            for dtype in (torch.float32, torch.float64)
        )
        pull = torch.randn_like(found)
        gradients = [torch.autograd.grad(one, given, pull) for one in (found, expected)]
    assert_close(found, expected, atol=1e-4, rtol=0)
    assert_close(*gradients, atol=1e-4, rtol=0)


@pytest.mark.parametrize("size", [2, 17, 2001])
def test_the_support_of_sparsemax_is_entmaxs(kernels, size):
    torch.manual_seed(0)
    scores = 0.3 * torch.randn(3, 20, size)
    scores[:, :, ::3] = -torch.inf
    assert sparsemax_support(scores).equal(entmax.sparsemax(scores, -1).flatten().nonzero()[:, 0])


def with_gradients(compute, given, module):
    torch.manual_seed(1)
    with torch.enable_grad():
        found = torch.cat([one.flatten().float() for one in compute(*given)])
        gradients = torch.autograd.grad(found, [*given, *module.parameters()], torch.randn_like(found))
    return [found, *(one.float() for one in gradients)]


MASK = torch.arange(19) < torch.tensor([19, 0, 7])[:, None]
TRAINED = {
    "additive": (
        lambda: AdditiveAttention(5, 48, 32),
        [(3, 2, 5), (3, 19, 48)],
        lambda own, queries, memory: own(queries, own.key(memory), Seq(memory, MASK)),
    ),
    "cell": (
        lambda: Cell(RecurrentDecoderConfig(kind="cho", hidden=32), 5),
        [(3, 2, 5), (6, 32)],
        lambda own, x, state: own(x, {"hidden": state}).values(),
    ),
    "encoder": (
        lambda: RecurrentLayer(RecurrentEncoderConfig(hidden=16), 5),
        [(3, 19, 5), (1, 3, 16)],
        lambda own, x, first: [own(Seq(x, MASK), first)],
    ),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", TRAINED)
def test_other_layers_and_their_gradients(kernels, threads, every_form, dtype, name):
    torch.manual_seed(0)
    build, shapes, compute = TRAINED[name]
    layer, given = build().to(dtype), [torch.randn(shape).to(dtype).requires_grad_() for shape in shapes]
    for parameter in layer.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    found = with_gradients(partial(compute, layer), given, layer)
    exact = copy.deepcopy(layer).double()  # float64 takes PyTorch's path
    expected = with_gradients(partial(compute, exact), [one.double().requires_grad_() for one in given], exact)
    for one, other in zip(found, expected, strict=True):
        assert (one - other).norm() < (1e-5 if dtype == torch.float32 else 0.03) * other.norm()


DAMAGE = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "overwritten": lambda content: content[:4096] + bytes(4096) + content[8192:],
    "none": lambda content: content,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_kernel_cache_is_built_again(kernels, damage, tmp_path, monkeypatch):
    compiled = Path(kernels._name).read_bytes()
    builds = []
    monkeypatch.setattr(building, "_compile", lambda _, __, output: builds.append(output.write_bytes(compiled)))
    monkeypatch.setattr(building, "_load", building._load.__wrapped__)  # as in a new process each time
    monkeypatch.setenv("DEIXIS_CACHE", str(tmp_path / "first"))
    cached = Path(library()._name)

    # A copy, for the first is in use.
    damaged = tmp_path / "second/kernels" / cached.name
    damaged.parent.mkdir(parents=True)
    damaged.write_bytes(DAMAGE[damage](cached.read_bytes()))
    monkeypatch.setenv("DEIXIS_CACHE", str(tmp_path / "second"))
    assert library().panel_width() == kernels.panel_width()
    assert len(builds) == (1 if damage == "none" else 2)
    assert damaged.read_bytes() == cached.read_bytes()
