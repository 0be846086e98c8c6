"""The `deixis` program. Each command imports what it needs when it runs, so that help is instant."""

import atexit
import gc
import logging
import os
import sys
from pkgutil import resolve_name
from typing import Annotated

import typer

from deixis import DeixisError, __version__
from deixis.apps.cli.grouping import GroupedHelp, grouped
from deixis.core.files import locking_outputs
from deixis.core.report import console, log

# Each command is the function of its name, in this module of the package.
_COMMANDS = {
    "translate": "translate",
    "check": "check",
    "transcribe": "transcribe",
    "summarize": "summarize",
    "inspect": "inspect",
    "serve": "serve",
    "models": "models",
    "score": "score",
    "embed": "embed",
    "evaluate": "evaluate",
    "compare": "evaluate",
    "contrast": "audit",
    "audit": "audit",
    "judge": "judge",
    "experiment": "experiment",
    "train": "train",
    "recipes": "train",
    "export": "export",
    "extract": "extract",
    "data": "data",
    "plugins": "plugins",
}


def build_app(only: str | None = None) -> typer.Typer:
    """The whole program; or one command as a program of its own, since building all of them takes a while."""
    settings = {"help_option_names": ["-h", "--help"]}
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings=settings,
    )
    if not only:
        app.callback()(_program)
    for name in [only] if only else _COMMANDS:
        command = resolve_name(f"{__name__}.{_COMMANDS[name]}:{name}")
        app.command(cls=GroupedHelp, context_settings=settings)(grouped(command))
    return app


def _run(arguments: list[str] | None) -> None:
    given = sys.argv[1:] if arguments is None else arguments
    if given and given[0] in _COMMANDS and os.name != "nt":  # there, typer must read sys.argv to expand `*`
        name, *rest = given
        build_app(name)(rest, prog_name=f"deixis {name}")
    else:
        build_app()(arguments, prog_name="deixis")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"deixis {__version__}")
        raise typer.Exit


def _program(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Machine translation that uses context."""


class _ToConsole(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console().print(("Notice: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # it is the whole process. Collecting among the imports costs a tenth of a short job
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
    handler = _ToConsole()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    try:
        with locking_outputs():
            _run(arguments)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except (DeixisError, OSError) as error:
        console().print(f"Error: {error}")
        sys.exit(2)
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
