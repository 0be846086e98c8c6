"""Features extracted once into the user's cache, where later runs on the same pictures find them."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch
from filelock import FileLock

from deixis.core.errors import DeixisError
from deixis.core.example import Example
from deixis.core.files import cache_folder
from deixis.core.report import log
from deixis.perception.attach import wanted_pictures
from deixis.perception.encoders import load_encoder
from deixis.perception.extract import extract
from deixis.perception.store import FeatureStore
from deixis.perception.views import View


def cached_stores(
    examples: Sequence[Example], encoder: str, views: Sequence[View], skip_bad: bool, device: torch.device
) -> dict[View, FeatureStore]:
    """A store for each view; none if no example has a picture to encode."""
    if not (wanted := list(wanted_pictures(examples, skip_bad).values())):
        return {}
    home, pictures = cache_folder() / "features", [Path(one.name) for one in wanted]
    home.mkdir(parents=True, exist_ok=True)
    folders = {view: home / _fingerprint(f"{view.of(encoder)} {skip_bad}", pictures) for view in views}
    stores = {}
    with FileLock(home / f".{_fingerprint(encoder, pictures)}"):  # runs side by side wait for the first one
        for view, folder in folders.items():
            with suppress(DeixisError):
                stores[view] = FeatureStore.open(folder)
        if missing := {view: folder for view, folder in folders.items() if view not in stores}:
            log.info(f"Encoding {len(wanted):,} pictures with {encoder}, into {home}.")
            loaded = load_encoder(encoder, list(missing), device)
            made = extract(wanted, missing, loaded, encoder, resume=True, skip_bad=skip_bad)
            stores |= zip(missing, made, strict=True)
    # The same pictures may have been reached by another path before.
    return {view: replace(store, names=[one.name for one in wanted]) for view, store in stores.items()}


def _fingerprint(encoder: str, pictures: Sequence[Path]) -> str:
    """Changes whenever the encoder's name or any picture file does."""
    digest = hashlib.sha256(encoder.encode())
    for picture in pictures:
        status = picture.stat() if picture.exists() else None
        digest.update(repr((str(picture.resolve()), status and (status.st_size, status.st_mtime_ns))).encode())
    return digest.hexdigest()[:24]
