"""A fine-tuned import back into the folder layout that it came in."""

import json
import shutil
from pathlib import Path

import safetensors.torch

from deixis.core.errors import DeixisError
from deixis.core.hub import fetch_model
from deixis.core.report import log
from deixis.models.folder import System
from deixis.models.pretrained.checkpoint import TABLES, Checkpoint
from deixis.models.pretrained.finding import FAMILIES, TOKENIZER_FILES, model_folder
from deixis.models.pretrained.marian_m2m import marian_m2m_origins
from deixis.models.pretrained.t5 import t5_origins

_COPIED = [*TOKENIZER_FILES, "special_tokens_map.json", "added_tokens.json", "generation_config.json"]


def write_transformers(system: System, base: str, out: Path) -> None:
    """`base` is the pretrained translator that it started from, which gives the config and the tokenizer."""
    if Path(base).is_dir() and not (Path(base) / "config.json").is_file():
        raise DeixisError(f"{base} is not a folder of transformers'. Name the original, with --base.")
    original, checkpoint = System.load(model_folder(base)), Checkpoint(fetch_model(base, _COPIED, FAMILIES))
    ours = {name: one for name, one in system.model.state_dict().items() if not name.startswith("fusions.")}
    shapes = ({name: one.shape for name, one in weights.items()} for weights in (ours, original.model.state_dict()))
    if next(shapes) != next(shapes) or original.target.vocabulary.spellings != system.target.vocabulary.spellings:
        raise DeixisError(f"This model did not start from {base}. Name the one that it did, with --base.")

    ours = dict.fromkeys(TABLES, ours["target_embedding"]) | ours
    origins = (t5_origins if system.info.family == "t5" else marian_m2m_origins)(checkpoint)
    if "output_bias" not in origins and ours["output_bias"].any():
        log.warning(
            f"transformers has no place for this model's output bias (at most {ours['output_bias'].abs().max():.2g}), "
            "so translations may differ a little."
        )
    before, config = checkpoint.weights, dict(checkpoint.config)
    source, target, output = (ours[name] / origins[name][0][1] for name in TABLES)
    # A checkpoint may hold a tied table under several names, or under one.
    tables = {"shared": source, "encoder.embed_tokens": source, "decoder.embed_tokens": target, "lm_head": output}
    after = before | {f"{name}.weight": table for name, table in tables.items()}
    for name in origins.keys() - TABLES:
        for (theirs, factor), part in zip(origins[name], ours[name].chunk(len(origins[name])), strict=True):
            after[theirs] = (part / factor).view_as(before[theirs])
    names = set(checkpoint.stored)
    if system.info.model.tie == "none":  # they have gone their own ways, whatever they began as
        prefix = "model." * any(name.startswith("model.") for name in names)
        names |= {"lm_head.weight", *(f"{prefix}{stack}.embed_tokens.weight" for stack in ("encoder", "decoder"))}
        config["tie_word_embeddings"] = False

    weights = {name: after[name.removeprefix("model.")].clone() for name in names}
    safetensors.torch.save_file(weights, out / "model.safetensors", {"format": "pt"})
    config |= {key: "float32" for key in ("dtype", "torch_dtype") if key in config}
    (out / "config.json").write_text(json.dumps(config, indent=2) + "\n", "utf-8")
    shutil.copymode(out / "config.json", out / "model.safetensors")  # safetensors leaves it to its owner alone
    for path in {path for pattern in _COPIED for path in checkpoint.folder.glob(pattern)}:
        shutil.copyfile(path, out / path.name)
