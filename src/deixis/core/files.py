"""Writing files whole or not at all, and the version stamp of every stored format."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from deixis.core.errors import DeixisError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only when the block succeeds."""
    if path.exists() and not path.is_file():  # a device or a pipe cannot be replaced
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        raise DeixisError(f"Cannot write {path}: {error.strerror or error}. It was left as it was.") from error
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def check_output(path: Path, inputs: Iterable[Path | None], overwrite: bool) -> None:
    """Refuse an output file that would destroy something."""
    if path.is_dir():
        raise DeixisError(f"{path} is a folder. Name a file to write.")
    if path.is_file() and not overwrite:
        is_input = any(given and given.exists() and given.samefile(path) for given in inputs)
        reason = "is also an input" if is_input else "already exists"
        raise DeixisError(f"{path} {reason}. Choose another name, or pass --overwrite.")


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """Keep a second process from writing to the same folder. The lock dies with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise DeixisError(f"Another deixis process is writing to {folder}. Wait for it to end.") from None
    try:
        yield
    finally:
        lock.release()


def visible_entries(folder: Path) -> list[Path]:
    return [entry for entry in folder.iterdir() if not entry.name.startswith(".")] if folder.is_dir() else []


def cache_folder() -> Path:
    if chosen := os.environ.get("DEIXIS_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "deixis"


def check_version(origin: Path, version: int, newest: int) -> None:
    if version > newest:
        raise DeixisError(f"{origin} has format version {version}; this deixis reads up to {newest}. Upgrade deixis.")


class StoredFormat:
    """A JSON description that says what it is and which version of the format wrote it."""

    def __init__(self, name: str, version: int) -> None:
        self.name, self.version = name, version

    def dumps(self, content: dict[str, Any]) -> str:
        return json.dumps({"format": self.name, "version": self.version, **content}, indent=1) + "\n"

    def loads(self, text: str | bytes, origin: Path) -> dict[str, Any]:
        try:
            content = json.loads(text)
            name, version = content.pop("format"), int(content.pop("version"))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            name, version = None, 0
        if name != self.name:
            raise DeixisError(f"{origin} is damaged, or is not a {self.name} file. Restore it from a copy.")
        check_version(origin, version, self.version)
        return content

    def write(self, path: Path, content: dict[str, Any]) -> None:
        write_bytes(path, self.dumps(content).encode())

    def read(self, path: Path) -> dict[str, Any]:
        return self.loads(path.read_bytes(), path)
