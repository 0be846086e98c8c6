"""Converting the values of an ordinary command line without typer's validators.

typer builds a pydantic validator for every flag, given or not, which takes a fifth of a short command. Its parser still
reads the line here, and whatever is unusual or wrong is left to it, so that every message is its own.
"""

import inspect
import os
from pathlib import Path
from types import NoneType
from typing import Any, get_args

from typer.core import TyperCommand
from typer.models import ParameterInfo


def plain_values(command: TyperCommand, context: Any, arguments: list[str]) -> dict[str, Any] | None:
    """The value of each parameter, or None if typer must look at them."""
    given, unexpected, _ = command.make_parser(context).parse_args(list(arguments))
    declared = inspect.signature(command.callback).parameters  # type: ignore[arg-type]
    if unexpected or given.keys() - declared.keys():  # such as --help
        return None
    values = {}
    for name, parameter in declared.items():
        annotation, info = get_args(parameter.annotation)
        value = given.get(name)
        if info.envvar or info.callback:
            return None
        try:
            if value in (None, ()):
                values[name] = _default(parameter, annotation)
            else:
                values[name] = _converted(value, annotation, info)
        except ValueError:
            return None
    return values


def _default(parameter: inspect.Parameter, annotation: Any) -> Any:
    if parameter.default is parameter.empty:
        raise ValueError("missing")
    if parameter.default is None:
        return None
    return _innermost(annotation)(parameter.default)  # such as 21.0, for 21


def _converted(value: Any, annotation: Any, info: ParameterInfo) -> Any:
    if isinstance(value, list | tuple):
        return [_converted(entry, annotation, info) for entry in value]
    kind = _innermost(annotation)
    if kind in (str, bool) and isinstance(value, kind):
        return value
    if kind is Path and (os.access(value, os.R_OK) or not os.path.exists(value)):  # noqa: PTH110 - it never raises
        return Path(value)
    if kind in (int, float) and value.isascii() and value.replace(".", "").isdigit():
        number = kind(value)
        if (info.min is None or number >= info.min) and (info.max is None or number <= info.max):
            return number
    raise ValueError("unusual")


def _innermost(annotation: Any) -> Any:
    """Such as Path, for `list[Path] | None`."""
    inner = [kind for kind in get_args(annotation) if kind is not NoneType]
    return _innermost(inner[0]) if inner else annotation
