"""The program in a process of its own, for tests that serve, kill it or run several ranks.

A new interpreter spends seconds importing PyTorch, so `Forked` copies a process that has done so already. Such copies
share a hash seed, and skip the interpreter's shutdown. A test that depends on either uses `Fresh`.
"""

import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

_FORKING = multiprocessing.get_context("forkserver")
_FORKING.set_forkserver_preload(
    [
        "deixis.apps.cli",
        "deixis.apps.web.api",
        "deixis.training.run",
        "matplotlib.figure",
        "torch._dynamo",  # the first optimiser imports it, which takes as long as PyTorch itself
        "torch.utils.tensorboard",
        "uvicorn",
    ]
)


class Program:
    """`python -m deixis ARGUMENTS`, started at once. As a context manager it is killed on leaving."""

    def __init__(self, *arguments, **environment):
        self._folder = tempfile.TemporaryDirectory()
        self._outputs = [Path(self._folder.name, name) for name in ("out", "err")]
        for path in self._outputs:
            path.touch()
        self._process = self._start([str(argument) for argument in arguments], os.environ | environment)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.wait()
        self._folder.cleanup()

    @property
    def out(self):
        return self._outputs[0].read_text(encoding="utf-8")

    @property
    def err(self):
        return self._outputs[1].read_text(encoding="utf-8", errors="replace")

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self._process.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


class Fresh(Program):
    def _start(self, arguments, environment):
        with self._outputs[0].open("w") as out, self._outputs[1].open("w") as err:
            command = [sys.executable, "-m", "deixis", *arguments]
            return subprocess.Popen(command, env=environment, stdout=out, stderr=err)

    def poll(self):
        return self._process.poll()

    def wait(self, timeout=300):
        return self._process.wait(timeout)


class Forked(Program):
    def _start(self, arguments, environment):
        process = _FORKING.Process(target=_run, args=(arguments, environment, self._outputs))
        process.start()
        return process

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=300):
        self._process.join(timeout)
        assert self.poll() is not None, f"It is still running after {timeout} s."
        return self.poll()


def _run(arguments, environment, outputs):
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["deixis", *arguments]
    runpy.run_module("deixis", run_name="__main__")
