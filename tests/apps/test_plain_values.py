import pytest
import typer.main
from typer.core import TyperCommand

from deixis.apps.cli import build_app
from deixis.apps.cli.plain_values import plain_values

COMMANDS = typer.main.get_command(build_app()).commands


def plain(name, arguments):
    command = COMMANDS[name]
    return plain_values(command, command.context_class(command), arguments)


def as_received(values):
    """typer hands a command lists, and None for an empty one."""
    return {name: list(value) or None if isinstance(value, list | tuple) else value for name, value in values.items()}


def line_of(command, whole):
    """With only what is required, or with every parameter, and those that can be repeated twice."""
    arguments = []
    for parameter in command.params:
        if whole or parameter.required:
            flag = [] if parameter.param_type_name == "argument" else parameter.opts[:1]
            value = [] if getattr(parameter, "is_flag", False) else [str(getattr(parameter, "min", None) or 1)]
            arguments += (flag + value) * (2 if parameter.multiple else 1)
    return arguments


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("name", COMMANDS)
def test_plain_values_are_those_that_typer_gives(name, whole):
    command = COMMANDS[name]
    arguments = line_of(command, whole)
    values = plain(name, arguments)
    if any(parameter.envvar for parameter in command.params):
        assert values is None
        return
    context = command.context_class(command)
    TyperCommand.parse_args(command, context, arguments)
    assert repr(sorted(as_received(values).items())) == repr(sorted(as_received(context.params).items()))


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "-r a --help",
        "-r a extra",
        "-r a --resamples -1",
        "-r a --resamples 100001",
        "-r a --resamples 1.5",
        "-r a --resamples ten",
    ],
)
def test_whatever_is_unusual_is_left_to_typer(arguments):
    assert plain("evaluate", arguments.split()) is None


def test_a_command_names_itself_in_its_help_and_its_errors(deixis):
    assert deixis("evaluate", "-h").out.startswith("Usage: deixis evaluate [OPTIONS]")
    assert "--resamples" in deixis("evaluate", "-r", "a", "--resamples", "ten", code=2).err
