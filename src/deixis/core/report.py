"""Progress, and the `deixis` logger. Both go to standard error.

Long work opens `progress` and calls what it yields. Only the outermost one is drawn, so a function can report its
progress without knowing whether it is a step of something larger.
"""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING

from deixis.core.checkpoints import checkpoint
from deixis.core.errors import DeixisError
from deixis.core.notices import collected, notify

if TYPE_CHECKING:
    from rich.console import Console

log = logging.getLogger("deixis")

live_bars = True

_SECONDS_BETWEEN_LINES = 30
_ENOUGH_TO_ESTIMATE = 20  # units of work. The first few take the time of all that prepares them
_outermost: ContextVar["_Task | None"] = ContextVar("outermost", default=None)


@cache
def console() -> "Console":
    """Made when it is first needed: a short command that shows nothing should not wait for rich."""
    from rich.console import Console

    return Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)


@contextmanager
def progress(title: str, total: int | None, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yield `advance(count, detail="")`: a live bar on a terminal, a line now and then elsewhere.

    Shown only while the logger passes INFO, as it does on the command line. Within another, it moves the outer
    one if that has its title, and else shows as its detail. `advance(reached=n)` sets the count.
    """
    is_shown = log.isEnabledFor(logging.INFO)
    outer = _outermost.get()
    if outer is not None:
        if not is_shown:
            yield _Task(title, total, done).advance
        elif title == outer.title:
            yield outer.advance
        else:
            yield _Subtask(title, total, done, outer).advance
        return
    with ExitStack() as stack:
        task: _Task
        if is_shown and live_bars and sys.stderr.isatty():
            task = _BarTask(title, total, done)
            stack.enter_context(task.bar)
        else:
            task = _LoggedTask(title, total, done)
        _outermost.set(task)
        stack.callback(_outermost.set, None)
        yield task.advance


class _Task:
    """Counts the work done. Its subclasses show the count."""

    def __init__(self, title: str, total: int | None, done: int) -> None:
        self.title = title
        self.total = total
        self.done = done

    def __str__(self) -> str:
        if self.total:
            return f"{self.title}: {self.done:,} of {self.total:,}"
        return f"{self.title}: {self.done:,}"

    def advance(self, count: int = 0, detail: str = "", reached: int | None = None) -> None:
        if reached is None:
            self.done += count
        else:
            self.done = reached
        self.show(detail)
        checkpoint()

    def show(self, detail: str) -> None:
        pass


class _BarTask(_Task):
    def __init__(self, title: str, total: int | None, done: int) -> None:
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

        super().__init__(title, total, done)
        self.bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.fields[detail]}", markup=False),
            console=console(),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
        )
        self._id = self.bar.add_task(title, total=total, completed=done, detail="")

    def show(self, detail: str) -> None:
        self.bar.update(self._id, completed=self.done, detail=detail)


class _LoggedTask(_Task):
    def __init__(self, title: str, total: int | None, done: int) -> None:
        super().__init__(title, total, done)
        self._done_at_start = done
        self._started = time.monotonic()
        self._last_logged = self._started

    def show(self, detail: str) -> None:
        now = time.monotonic()
        gained = self.done - self._done_at_start
        if now - self._last_logged <= _SECONDS_BETWEEN_LINES or (gained <= 0 and not detail):
            return
        self._last_logged = now
        line = str(self)
        if self.total and gained >= min(self.total / 100, _ENOUGH_TO_ESTIMATE):
            seconds_left = (now - self._started) / gained * (self.total - self.done)
            line += f", {timedelta(seconds=round(seconds_left))} left"
        log.info(f"{line}. {detail}".rstrip())


class _Subtask(_Task):
    def __init__(self, title: str, total: int | None, done: int, outer: _Task) -> None:
        super().__init__(title, total, done)
        self._outer = outer

    def show(self, detail: str) -> None:
        self._outer.advance(0, str(self))


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back notices and progress."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with collected():
            yield
    finally:
        log.setLevel(level)


@contextmanager
def skipping(origin: str, skip_bad: bool) -> Iterator[None]:
    """Put `origin` in front of an error about one segment's picture or recording.

    With `skip_bad` the error becomes a notice, and work goes on after the block.
    """
    try:
        yield
    except DeixisError as error:
        if not skip_bad:
            raise DeixisError(f"{origin}: {error} To go on without it, pass --skip-bad.") from error
        notify("skipped", f"{error} Skipped.", origin)
