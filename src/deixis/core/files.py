"""Writing files whole or not at all, and the version stamp of every stored format.

A file is written under a scratch name beside its destination, and renamed when it is complete. So a crash or a full
disk leaves the old file as it was. A command also locks its outputs, so that two jobs cannot write one file.
"""

import hashlib
import json
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from deixis.core.errors import DeixisError

_output_locks: ContextVar[ExitStack | None] = ContextVar("output_locks", default=None)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only when the block succeeds.

    A file that is replaced keeps its permissions.
    """
    if path.exists() and not path.is_file():  # a device or a pipe cannot be replaced
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.partial")
    try:
        old = path.stat() if path.exists() else None
        if old:  # what is private stays so while it is written
            scratch.unlink(missing_ok=True)
            scratch.touch(0o600)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if old:
            copy_permissions(old, scratch)
        scratch.replace(path)
    except OSError as error:
        raise DeixisError(f"Cannot write {path}: {error.strerror or error}. It was left as it was.") from error
    finally:
        scratch.unlink(missing_ok=True)


def copy_permissions(old: os.stat_result, path: Path) -> None:
    """As far as this user and this file system allow."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(path, -1, old.st_gid)
            os.chown(path, old.st_uid, -1)
    with suppress(OSError):
        path.chmod(stat.S_IMODE(old.st_mode))


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_output(path: Path, inputs: Iterable[Path | None], overwrite: bool) -> None:
    """Refuse an output file that would destroy something. Within `locking_outputs`, reserve it too."""
    if path.is_dir():
        raise DeixisError(f"{path} is a folder. Name a file to write.")
    _lock_output(path)  # first, or another job could finish between the look below and the lock
    if overwrite or not path.is_file():
        return
    cure = "Choose another name, or pass --overwrite."
    for input_path in inputs:
        if input_path and input_path.exists() and input_path.samefile(path):
            raise DeixisError(f"{path} is also an input. {cure}")
    raise DeixisError(f"{path} already exists. {cure}")


@contextmanager
def locking_outputs() -> Iterator[None]:
    """Each file that passes `check_output` in this block is refused to other processes until the block ends."""
    with ExitStack() as locks:
        token = _output_locks.set(locks)
        locks.callback(_output_locks.reset, token)
        yield


def _lock_output(path: Path) -> None:
    """The lock dies with its process, so a job that was killed blocks no other."""
    locks = _output_locks.get()
    is_stream = path == Path("-") or (path.exists() and not path.is_file())
    is_follower = "LOCAL_RANK" in os.environ and os.environ.get("RANK", "0") != "0"  # only the first rank writes
    if locks is None or is_stream or is_follower:
        return
    from filelock import FileLock, Timeout

    real_path = path.resolve()
    lock_file = real_path.with_name(f".{real_path.name}.lock")
    lock = FileLock(lock_file)
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise DeixisError(
            f"Another deixis job is writing {path}. Wait for it to end, or choose another name."
        ) from None
    except OSError as error:
        raise DeixisError(f"Cannot write {path}: {error.strerror or error}.") from error
    locks.callback(lock.release)
    locks.callback(_remove_if_possible, lock_file)


def _remove_if_possible(path: Path) -> None:
    with suppress(OSError):  # Windows removes no open file
        path.unlink()


@contextmanager
def working_in(folder: Path) -> Iterator[None]:
    """Keep a second process from writing to the same folder. The lock dies with its process."""
    from filelock import FileLock, Timeout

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
    """What a folder holds, without hidden files such as locks. A missing folder holds nothing."""
    if not folder.is_dir():
        return []
    return [entry for entry in folder.iterdir() if not entry.name.startswith(".")]


def cache_folder() -> Path:
    if os.environ.get("DEIXIS_CACHE"):
        return Path(os.environ["DEIXIS_CACHE"])
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "deixis"


def check_version(origin: Path, version: int, newest: int) -> None:
    if version > newest:
        raise DeixisError(f"{origin} has format version {version}; this deixis reads up to {newest}. Upgrade deixis.")


class StoredFormat:
    """A JSON description that says what it is and which version of the format wrote it."""

    def __init__(self, name: str, version: int) -> None:
        self.name = name
        self.version = version

    def dumps(self, content: dict[str, Any]) -> str:
        return json.dumps({"format": self.name, "version": self.version, **content}, indent=1) + "\n"

    def loads(self, text: str | bytes, origin: Path) -> dict[str, Any]:
        """The content without its stamp. Another format, or a later version of this one, is refused."""
        damaged = DeixisError(f"{origin} is damaged, or is not a {self.name} file. Restore it from a copy.")
        try:
            content = json.loads(text)
            name = content.pop("format")
            version = int(content.pop("version"))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise damaged from None
        if name != self.name:
            raise damaged
        check_version(origin, version, self.version)
        return content

    def write(self, path: Path, content: dict[str, Any]) -> None:
        write_bytes(path, self.dumps(content).encode())

    def read(self, path: Path) -> dict[str, Any]:
        return self.loads(path.read_bytes(), path)
