"""Shipped recipes shrunk to toy size, and small helpers that many tests share."""

import json
from pathlib import Path

import torch

from deixis.core.config import merge
from deixis.core.tensors import Batch, Seq
from deixis.formats import format_of, open_document
from deixis.formats.base import Settings
from deixis.models.model import Model
from deixis.training.recipe import Recipe
from deixis.training.recipe_files import read_recipe, shipped_recipes

RECURRENT_SITES = "source_embedding encoder_init annotations decoder_init target_embedding decoder_output"
# Combinations that no shipped recipe has, as changes to one that is shipped.
VARIANTS = {
    "lstm": (
        "multi30k/cgru",
        {
            "tie": "none",
            "encoder": {"cell": "lstm", "layers": 2},
            "decoder": {"cell": "lstm"},
            "fusions": [{"kind": "gated", "site": site} for site in RECURRENT_SITES.split()],
        },
    ),
    "mixed": (
        "multi30k/tiny",
        {
            "encoder": {"kind": "recurrent"},
            "fusions": [{"kind": "multiply", "site": site} for site in ("annotations", "target_embedding")],
        },
    ),
}
_T5 = {"norm": "rms", "positions": "t5", "head_width": 6, "gated": True, "activation": "gelu_tanh", "rotary": False}
_MARIAN = {"norm_after": True, "bias": True, "positions": "marian", "activation": "silu", "rotary": False, "adapter": 4}
VARIANTS |= {  # the shapes of imported translators, with no weights to fetch
    "multi30k/t5-small": ("multi30k/tiny", {"encoder": _T5, "decoder": _T5}),
    "marian": ("multi30k/gated", {"encoder": _MARIAN, "decoder": _MARIAN}),
}
# Every operator that both backbones have a site for.
OPERATORS = {
    "gated": {"kind": "gated"},
    "multiply": {"kind": "multiply"},
    "concat": {"kind": "concat"},
    "bilinear": {"kind": "bilinear", "size": 64},
    "prepend": {"kind": "prepend"},
    "append": {"kind": "append"},
    "patches": {"kind": "patch_attention", "heads": 2},
    "spatial sum": {"kind": "decoder_attention", "merge": "sum"},
    "spatial concat": {"kind": "decoder_attention", "merge": "concat", "shared": True},
    "spatial hierarchical": {"kind": "decoder_attention", "merge": "hierarchical"},
    "imagination": {"kind": "imagination"},
}
_EASED = [one | {"ease_in": True} for one in OPERATORS.values()]
VARIANTS |= {
    "all on a GRU": ("multi30k/cgru", {"fusions": list(OPERATORS.values())}),
    "all on a Transformer": ("multi30k/tiny", {"fusions": list(OPERATORS.values())}),
    "all eased in on T5": ("multi30k/tiny", {"encoder": _T5, "decoder": _T5, "fusions": _EASED}),
    "all eased in on Bahdanau": ("multi30k/bahdanau", {"fusions": [*_EASED, {"kind": "init", "ease_in": True}]}),
}
RECIPES = list(shipped_recipes() | VARIANTS)
PICTURE_WIDTH = 7


def toy_recipe(name, scenes=None, **changes):
    shipped, model = VARIANTS.get(name, (name, {}))
    values = merge(read_recipe(shipped_recipes()[shipped]), {"model": model})
    for part in ("encoder", "decoder"):
        is_transformer = values["model"][part]["kind"] == "transformer"
        values["model"][part] |= {"layers": 2, "heads": 2, "feed_forward": 24} if is_transformer else {"hidden": 12}
    values["data"] |= {"train": None, "valid": None, "tokenised": False, "picture_encoder": "pixels"}
    if values["data"].get("picture_form") == "posteriors":  # which pixels lack
        del values["data"]["picture_form"]
    if scenes:
        values["data"] |= {"train": {"source": scenes / "small.jsonl"}, "valid": {"source": scenes / "few.jsonl"}}
    small = {
        "model": {"width": 16},
        "vocabulary": {"size": 330},
        "training": {"epochs": 2, "batch_tokens": 200, "accumulate": 2, "validate_every": 4, "precision": "float32"},
    }
    if values["training"].get("sampled_softmax"):
        small["training"]["sampled_softmax"] = 100
    return Recipe.parse(merge(merge(values, small), changes), name)


def random_model(name, size=11):
    """In float64, with no weight left at zero, so that every path counts."""
    torch.manual_seed(0)
    model = Model(toy_recipe(name).model, (size, size), 1, {"image": PICTURE_WIDTH}).double().eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    return model


def random_batch(size=11, lengths=((5, 4), (2, 6), (7, 1)), seed=0):
    """The second row has no picture. All padding holds garbage: ids out of range, and NaN."""
    generator = torch.Generator().manual_seed(seed)

    def ids(counts):
        mask = torch.arange(max(counts)) < torch.tensor(counts)[:, None]
        return Seq(torch.randint(size, mask.shape, generator=generator).masked_fill(~mask, 9999), mask)

    present = torch.arange(4) < torch.tensor([4, 0, 2])[: len(lengths), None]
    pictures = torch.randn(len(lengths), 4, PICTURE_WIDTH, generator=generator)
    sources, targets = zip(*lengths, strict=True)
    return Batch(
        ids(sources), ids(targets), {"image": Seq(pictures.masked_fill(~present[..., None], torch.nan), present)}
    )


def row_of(batch, row, copies=1):
    """One sentence with no padding."""

    def alone(seq):
        length = max(int(seq.lengths[row]), 1)
        return Seq(seq.values[[row] * copies, :length].nan_to_num(), seq.mask[[row] * copies, :length])

    return Batch(alone(batch.source), alone(batch.target), {name: alone(seq) for name, seq in batch.context.items()})


def records(path: Path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def write(path: Path, lines):
    lines = [line if isinstance(line, str) else json.dumps(line) for line in lines]
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def rewritten(path: Path, translate, form=None, **settings):
    """The file that a format gives when `translate` stands in for a model."""
    document, out = open_document(path, format_of(path, form), Settings(**settings)), path.with_name(f"out-{path.name}")
    blocks = document.blocks()
    document.write(
        (block.render([translate(one.source) for one in (*block.examples, *block.phrases)]) for block in blocks), out
    )
    return out


def weights_of(folder: Path):
    return (folder / "weights.safetensors").read_bytes()
