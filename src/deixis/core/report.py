"""Notices and progress. Both go to standard error, through the `deixis` logger."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

log = logging.getLogger("deixis")
console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)

live_bars = True

_SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yield `advance(count, detail="")`: a live bar on a terminal, a line now and then elsewhere.

    Shown only while the logger passes INFO, as it does on the command line.
    """
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
    )
    task = bar.add_task(title, total=total, completed=done, detail="")
    live = live_bars and console.is_terminal and log.isEnabledFor(logging.INFO)
    started = last_line = time.monotonic()
    first = done

    def advance(count: int, detail: str = "") -> None:
        nonlocal done, last_line
        done += count
        if live:
            bar.update(task, completed=done, detail=detail)
        elif (now := time.monotonic()) - last_line > _SECONDS_BETWEEN_LINES and done > first:
            last_line = now
            left = timedelta(seconds=round((now - started) / (done - first) * (total - done)))
            log.info(f"{title}: {done:,} of {total:,}, {left} left. {detail}".rstrip())

    if live:
        with bar:
            yield advance
    else:
        yield advance


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back notices and progress."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
