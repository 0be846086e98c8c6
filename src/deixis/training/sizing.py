"""A recipe for a corpus that comes without one, from scratch or from a trained model."""

from collections.abc import Sequence
from typing import Any

from deixis.core.config import merge
from deixis.core.errors import DeixisError
from deixis.core.example import Example
from deixis.corpus.examples import Files
from deixis.models.folder import ModelInfo

# Target words at most -> width, layers, dropout, epochs, learning rate.
_SIZES = (
    (50_000, 128, 2, 0.2, 30, 0.003),
    (2_000_000, 128, 4, 0.2, 20, 0.005),
    (20_000_000, 256, 4, 0.1, 12, 0.003),
    (float("inf"), 512, 6, 0.1, 8, 0.001),
)


def sized_recipe(examples: Sequence[Example], with_pictures: bool) -> dict[str, Any]:
    """A Transformer whose size, vocabulary and batches follow the amount of text."""
    # By bytes, not by spaces, which some languages do without.
    words = sum(len((example.target or "").encode()) for example in examples) // 6
    _, width, layers, dropout, epochs, rate = next(size for size in _SIZES if words <= size[0])
    characters = len(set().union(*(one.source + (one.target or "") for one in examples[:100_000])))
    update_tokens = min(max(words // 120, 256), 16_384)
    stack = {"kind": "transformer", "layers": layers, "heads": max(4, width // 64), "dropout": dropout, "rotary": True}
    stack["feed_forward"] = 2 * width if width == 128 else 4 * width
    return {
        "description": "A Transformer sized to its corpus",
        "vocabulary": {"size": min(max(int(16 * words**0.5), 2 * characters + 512), 32_000)},
        "model": {"width": width, "encoder": stack, "decoder": stack, "fusions": [{"kind": "gated"}] * with_pictures},
        "optimiser": {"learning_rate": rate},
        "training": {
            "epochs": epochs,
            "batch_tokens": update_tokens // -(-update_tokens // 2048),
            "accumulate": -(-update_tokens // 2048),
            "sampled_softmax": 2048,
            # A small corpus overfits in loss long before its translations stop improving.
            "metric": "chrf",
            "validate_every": max(50, min(epochs * words // update_tokens // 8, 2000)),
        },
    }


def for_context(examples: Sequence[Example], files: Files) -> dict[str, Any]:
    """What changes for a corpus that comes with a file of regions, or has sound in place of text."""
    if files.regions:
        return {"model": {"fusions": [{"kind": "explicit"}]}}
    if any(one.has_sound for one in examples) and not any(one.source and one.target for one in examples):
        raise DeixisError(
            f"{files.source} is a corpus of speech. Name a recipe for it, such as mboshi/transcribe or "
            "mboshi/translate, with --from and --to."
        )
    return {}


def continuing(parent: ModelInfo, sized: dict[str, Any], frozen: bool) -> dict[str, Any]:
    """Defaults for fine-tuning: the parent's shape and preprocessing, and a short, gentle run."""
    info = parent.model_dump(mode="json")
    model = info["model"] | {"fusions": info["model"]["fusions"] or sized["model"]["fusions"]}
    data = {key: info[key] for key in ("source_language", "target_language", "text", "predicts")}
    gentle: dict[str, Any] = {"optimiser": {"learning_rate": 0.001}, "training": {"epochs": 5}}
    if parent.family:
        # T5's weights are about ten times as large as the others', so it takes steps ten times as large.
        rate = 1e-3 if frozen else 5e-4 if parent.family == "t5" else 5e-5
        tokens = min(sized["training"]["batch_tokens"], 1152)
        gentle = {
            "optimiser": {"kind": "adamw", "learning_rate": rate, "weight_decay": 0.0, "warmup": 40},
            "training": {"epochs": 3, "batch_tokens": tokens, "sampled_softmax": 4096, "metric": "loss"},
        }
        gentle["training"] |= {"checkpoint_seconds": 300}
    return merge(sized, gentle) | {"description": "Fine-tuned", "model": model, "data": data, "search": info["search"]}
