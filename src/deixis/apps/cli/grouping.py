"""Flags that travel together, as one frozen value.

A command takes a parameter whose type is a `FlagGroup`. `grouped` shows typer that group's fields in its place, and
builds the group from them when the command runs. `GroupedHelp` gives each group a heading in `--help`.
"""

import copy
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from typing import Annotated, Any, ClassVar, NamedTuple, get_args, get_origin

from typer.core import TyperCommand

from deixis.apps.cli.plain_values import plain_values
from deixis.core.errors import DeixisError

_NEVER_DROPPED = {"--input", "--to"}


@dataclass(frozen=True)
class FlagGroup:
    title: ClassVar[str]

    def values(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class Without(NamedTuple):
    """Marks the flags of a group that one command lacks, as in `Annotated[ModelFlags, Without("labels")]`."""

    names: str


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    groups: dict[str, tuple[type[FlagGroup], list[str]]] = {}
    parameters = []
    titles: dict[str, str] = {}
    for parameter in inspect.signature(command).parameters.values():
        kind, *marks = get_args(parameter.annotation) if _is_annotated(parameter) else [parameter.annotation]
        if not (inspect.isclass(kind) and issubclass(kind, FlagGroup)):
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
            continue
        left_out = " ".join(mark.names for mark in marks).split()
        flags = [field for field in fields(kind) if field.name not in left_out]
        groups[parameter.name] = kind, [flag.name for flag in flags]
        for flag in flags:
            parameters.append(
                parameter.replace(
                    name=flag.name, kind=parameter.KEYWORD_ONLY, default=flag.default, annotation=flag.type
                )
            )
            titles[flag.name] = kind.title

    @wraps(command)
    def run(**values: Any) -> None:
        built = {}
        for name, (kind, flag_names) in groups.items():
            built[name] = kind(**{flag: values.pop(flag) for flag in flag_names})
        command(**built, **values)

    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(run).update(__signature__=inspect.Signature(parameters), flag_titles=titles)
    return run


def _is_annotated(parameter: inspect.Parameter) -> bool:
    return get_origin(parameter.annotation) is Annotated


class GroupedHelp(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Of a repeated flag the last value wins, but a dropped input or language would be lost work."""
        for parameter in self.params:
            if parameter.multiple or _NEVER_DROPPED.isdisjoint(parameter.opts):
                continue
            values = self._all_values(parameter, ctx, args)
            if len(set(values)) > 1:
                flag = "/".join(parameter.opts)
                raise DeixisError(f"{flag} takes one value, and got {', '.join(values)}. Run the command for each.")
        plain = plain_values(self, ctx, args)
        if plain is None:
            return super().parse_args(ctx, args)
        ctx.params = plain
        return []

    def _all_values(self, parameter: Any, ctx: Any, args: list[str]) -> list[str]:
        repeatable = copy.copy(parameter)
        repeatable.multiple = True
        parser = self.make_parser(ctx)
        repeatable.add_to_parser(parser, ctx)
        values, _, _ = parser.parse_args(list(args))
        return values.get(parameter.name, [])

    def format_options(self, ctx: Any, formatter: Any) -> None:
        titles = getattr(self.callback, "flag_titles", {})
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": []}
        first = next((flag.name for flag in self.params if flag.param_type_name == "option"), None)
        are_others = first in titles  # the flags of no group, if a group comes before them
        for parameter in self.get_params(ctx):
            title = titles.get(parameter.name, "Other options" if are_others else "Options")
            if parameter.param_type_name == "argument":
                title = "Arguments"
            if record := parameter.get_help_record(ctx):
                usage, meaning = record
                usage = re.sub(r"<list\[(\w+)\]>", lambda match: f"<{match[1].lower()}>", usage)  # one each time
                sections.setdefault(title, []).append((usage, meaning))
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)
