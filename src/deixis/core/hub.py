"""Finding a Hugging Face model on disk, or downloading it."""

from pathlib import Path

from deixis.core.errors import DeixisError, import_extra
from deixis.core.report import log

_FILES = ["config.json", "preprocessor_config.json", "processor_config.json", "model*.safetensors*"]


def fetch_model(name: str) -> Path:
    """The folder of a model. A complete cached copy is used without touching the network."""
    if Path(name).is_dir():
        return Path(name)
    hub = import_extra("huggingface_hub", "vision")
    try:
        cached = Path(hub.snapshot_download(name, allow_patterns=_FILES, local_files_only=True))
        if any(cached.glob("*.safetensors")) and any(cached.glob("*processor_config.json")):
            return cached
    except (OSError, ValueError):
        pass
    try:
        # One request with no retries, so that a wrong name or a dead network fails at once.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, "config.json"), timeout=20)
        log.info(f"Downloading {name}.")
        return Path(hub.snapshot_download(name, allow_patterns=_FILES))
    except Exception as error:  # the hub's HTTP client, and so its errors, differ between versions
        raise DeixisError(
            f"'{name}' is not a folder, and cannot be fetched from huggingface.co ({type(error).__name__}). "
            f"Check the name. Without a network, run `hf download {name} --local-dir FOLDER` elsewhere "
            "and pass that folder."
        ) from error
