"""Compiling the kernels for this very processor, once, and calling them."""

import ctypes
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from deixis.core.files import cache_folder
from deixis.core.report import log

_FLAGS = (
    "-std=c++17",
    "-O2",
    "-ftree-vectorize",
    "-shared",
    "-fPIC",
    "-march=native",
    "-ffp-contract=fast",
    "-fno-math-errno",
)
_THREADING = ("-fopenmp", "-fopenmp-simd")  # the first that works; the second gives one thread a batch
_LONGEST_BUILD = 300  # seconds
_WORTH_A_THREAD = 1 << 20  # multiplications
_building = threading.Lock()


def library() -> ctypes.CDLL | None:
    """None without Linux, AVX2 or a compiler, or if DEIXIS_KERNELS is `off`."""
    if os.environ.get("DEIXIS_KERNELS") == "off":
        return None
    with _building:
        return _loaded(os.environ.get("CXX") or "c++", os.environ.get("CXXFLAGS", ""))


@cache
def _loaded(compiler: str, own_flags: str) -> ctypes.CDLL | None:
    is_suited = platform.system() == "Linux" and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    if not is_suited or not shutil.which(shlex.split(compiler)[0]):
        return None
    folder, command = Path(__file__).parent, [*shlex.split(compiler), *_FLAGS, *shlex.split(own_flags)]
    sources = sorted(folder.glob("*.cpp"))
    try:
        # A home folder may be shared by machines with unlike processors.
        features = next(line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("flags"))
        texts = [path.read_text() for path in (*sources, *sorted(folder.glob("*.h")))]
        digest = hashlib.sha256(repr((command, features, platform.libc_ver(), texts)).encode()).hexdigest()
        path = cache_folder() / "kernels" / f"{digest[:24]}.so"
        try:
            return ctypes.CDLL(str(path))
        except OSError:  # absent or damaged
            return _built([*command, *map(str, sources)], path)
    except (OSError, StopIteration, subprocess.SubprocessError) as error:
        log.warning(f"The faster kernels could not be compiled, so this is slower ({error}). Check $CXX.")
        return None


def _built(command: list[str], path: Path) -> ctypes.CDLL:
    log.info("Compiling kernels for this processor. That is done once.")
    with tempfile.TemporaryDirectory() as folder:
        made = Path(folder) / path.name
        for flag in _THREADING:
            run = subprocess.run([*command, flag, "-o", made], capture_output=True, text=True, timeout=_LONGEST_BUILD)
            if not run.returncode:
                break
        else:
            raise OSError(next((line for line in run.stderr.splitlines() if "error" in line), "the compiler failed"))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # Several processes may be doing this at once, so each has a scratch file of its own.
            shutil.copyfile(made, path.with_name(f".{Path(folder).name}")).replace(path)
            return ctypes.CDLL(str(path))
        except OSError:  # a cache that cannot be written, or run from
            return ctypes.CDLL(str(made))


def call(kernel: Callable[..., object], *arguments: Tensor | ctypes.Structure | int | None, work: int) -> None:
    """Tensors must be contiguous. `work` counts multiplications. Python's lock is free meanwhile."""
    kernel(*map(_as_word, arguments), ctypes.c_long(threads_for(work)))


def threads_for(work: int) -> int:
    return min(torch.get_num_threads(), work // _WORTH_A_THREAD + 1)


def _as_word(argument: Tensor | ctypes.Structure | int | None) -> ctypes.c_void_p:
    if isinstance(argument, Tensor):
        return ctypes.c_void_p(argument.data_ptr())
    return ctypes.c_void_p(ctypes.addressof(argument) if isinstance(argument, ctypes.Structure) else argument)
