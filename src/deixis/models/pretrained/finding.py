"""From what a user names, or leaves unnamed, to a model folder. A pretrained model is converted once."""

import hashlib
import pickle
import re
from pathlib import Path

import safetensors
from filelock import FileLock

from deixis.core.errors import DeixisError
from deixis.core.files import cache_folder, visible_entries
from deixis.core.hub import NotFetched, fetch_model
from deixis.core.languages import base_language, language_code
from deixis.core.report import log
from deixis.models.folder import DESCRIPTION, WEIGHTS, read_description
from deixis.models.languages import short_code
from deixis.models.pretrained.checkpoint import Checkpoint
from deixis.models.pretrained.marian_m2m import convert_m2m, convert_marian
from deixis.models.pretrained.t5 import TASKS, convert_t5

FAMILIES = {"t5": convert_t5, "marian": convert_marian, "m2m_100": convert_m2m}
OPUS, FALLBACK = "Helsinki-NLP/opus-mt-{}-{}", "google-t5/t5-small"
TOKENIZER_FILES = ["tokenizer*.json", "*vocab.json", "*.spm", "spiece.model", "sentencepiece.bpe.model"]
_CONVERSION = 1  # raise it when a change to a conversion makes the cached ones wrong


def default_model(from_: str | None, to: str | None) -> Path:
    if not to:
        raise DeixisError("Name the target language, such as --to de, or a model, with -m.")
    source, target = (base_language(language_code(code)) for code in (from_ or "en", to))
    if source == target:
        raise DeixisError(f"Both languages are '{target}'. Name the source language with --from; by default it is en.")
    try:
        return model_folder(OPUS.format(source, target))
    except NotFetched as error:
        if source != "en" or target not in TASKS:
            raise DeixisError(f"{error} Or name another model with -m, such as facebook/m2m100_418M.") from error
    log.warning(f"{OPUS.format(source, target)} cannot be fetched, so {FALLBACK} translates. Choose a model with -m.")
    return model_folder(FALLBACK)


def default_target(name: str, from_: str | None) -> str | None:
    """For a model of several target languages, one that it has. German comes first, as it does with no model."""
    info = read_description(model_folder(name))[0]
    codes = {short_code(tag.partition("_")[0]) or tag for tag in info.tags.targets} - {from_ or "en"}
    return None if info.target_language or not codes else "de" if "de" in codes else min(codes)


def model_folder(name: str) -> Path:
    """`name` is a folder of ours, a folder of transformers', or a Hugging Face name."""
    path, key = Path(name), name
    if (path / "config.json").is_file() and not (path / DESCRIPTION).exists():
        files = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(visible_entries(path))]
        key = repr((path.resolve(), files))
    elif not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name) or Path(path.parts[0]).exists():
        return path  # ours, or a mistyped path, which loading will explain
    digest = hashlib.sha256(f"{_CONVERSION} {key}".encode()).hexdigest()[:16]
    cached = cache_folder() / "models" / f"{path.resolve().name}-{digest}"
    if not (cached / WEIGHTS).is_file():  # it is written last
        origin = fetch_model(name, TOKENIZER_FILES, FAMILIES)
        cached.mkdir(parents=True, exist_ok=True)
        with FileLock(cached / ".lock"):
            if not (cached / WEIGHTS).is_file():
                _convert(name, origin, cached)
    return cached


def _convert(name: str, origin: Path, out: Path) -> None:
    log.info(f"Converting {name} into {out}. This is done once.")
    try:
        checkpoint = Checkpoint(origin)
        system = FAMILIES[checkpoint.config["model_type"]](checkpoint)
    except (
        OSError,
        LookupError,
        TypeError,
        ValueError,
        RuntimeError,
        EOFError,
        pickle.UnpicklingError,
        safetensors.SafetensorError,
    ) as error:
        raise DeixisError(
            f"{name} is incomplete or damaged ({type(error).__name__}: {str(error).strip():.200}). "
            "It needs its config, weights and tokenizer files. Download it again."
        ) from error
    system.save(out)
