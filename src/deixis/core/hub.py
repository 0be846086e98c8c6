"""Finding a Hugging Face model on disk, or downloading it."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from deixis.core.errors import DeixisError
from deixis.core.report import log

_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")  # the first that a model has


class NotFetched(DeixisError):
    pass


def fetch_model(name: str, files: Sequence[str], kinds: Collection[str] | None = None) -> Path:
    """The folder of a model, with its config, weights and `files`. One not of `kinds` is refused unfetched."""
    if Path(name).is_dir():
        _check_kind(name, Path(name) / "config.json", kinds)
        return Path(name)
    import huggingface_hub as hub

    def snapshot(local: bool) -> Path | None:
        for weights in _WEIGHTS:
            wanted = ["config.json", *files, weights, weights.replace("*", "") + ".index.json"]
            folder = Path(
                hub.snapshot_download(name, allow_patterns=wanted, ignore_patterns="*/*", local_files_only=local)
            )
            if any(folder.glob(weights)) and any(any(folder.glob(pattern)) for pattern in files):
                return folder
        return None if local else folder

    # A translator is cached once converted. Anything else is looked for in the hub's own cache first.
    with suppress(OSError, ValueError):
        if kinds is None and (cached := snapshot(local=True)):
            return cached
    try:
        # One request with no retries, so that a wrong name or a dead network fails at once.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, "config.json"), timeout=10)
        _check_kind(name, Path(hub.hf_hub_download(name, "config.json")), kinds)
        log.info(f"Fetching {name}.")
        folder = snapshot(local=False)
    except DeixisError:
        raise
    except Exception as error:  # the hub's HTTP client, and so its errors, differ between versions
        with suppress(OSError, ValueError):
            if cached := snapshot(local=True):
                _check_kind(name, cached / "config.json", kinds)
                return cached
        raise NotFetched(
            f"'{name}' is not a folder, and cannot be fetched from huggingface.co ({type(error).__name__}). "
            f"Check the name. Without a network, run `hf download {name} --local-dir FOLDER` elsewhere "
            "and pass that folder."
        ) from error
    assert folder
    return folder


def _check_kind(name: str, config: Path, kinds: Collection[str] | None) -> None:
    if kinds is None:
        return
    try:
        kind = json.loads(config.read_bytes())["model_type"]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise DeixisError(f"{config} is damaged, or names no model_type. Download it again.") from None
    if str(kind) not in kinds:
        raise DeixisError(f"{name} is a model of type '{kind}'. Name one of type {', '.join(kinds)}.")
