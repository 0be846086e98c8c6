"""Strict, frozen configuration classes, and errors that name the key and the nearest valid one."""

import tomllib
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from deixis.core.errors import DeixisError, suggest

Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]


class Config(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            for key, value in values.items():
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key '{key}'. {suggest(str(key), cls.model_fields)}")
                annotation = cls.model_fields[key].annotation
                choices = typing.get_args(annotation)
                if typing.get_origin(annotation) is typing.Literal and value not in choices:
                    raise ValueError(f"unknown {key} '{value}'. {suggest(str(value), map(str, choices))}")
        return values

    @classmethod
    def parse(cls, values: Any, origin: object) -> Self:
        """Build the config, or raise a DeixisError that starts with `origin`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise DeixisError(f"{origin}: {_explain(error.errors()[0])}") from None

    def changed(self, origin: object, **changes: Any) -> Self:
        """A validated copy. A change of None leaves the value alone."""
        given = {key: value for key, value in changes.items() if value is not None}
        return self.parse(self.model_dump() | given, origin)


def _explain(problem: Any) -> str:
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "union_tag_invalid":
        tag, kinds = problem["ctx"]["tag"], problem["ctx"]["expected_tags"].replace("'", "").split(", ")
        message = f"unknown kind '{tag}'. {suggest(tag, kinds)}"
    elif isinstance(problem["input"], str | int | float):
        message += f" (got {problem['input']!r:.60})"
    key = ".".join(map(str, problem["loc"]))
    return f"{key}: {message}" if key else message


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, table by table. A table of another `kind` replaces the old one."""
    merged = dict(base)
    for key, new in changes.items():
        old = merged.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            same_kind = "kind" not in old or new.get("kind", old["kind"]) == old["kind"]
            new = merge(old, new) if same_kind else new
        merged[key] = new
    return merged


def assign(values: dict[str, Any], settings: Iterable[str]) -> dict[str, Any]:
    """Apply `a.b=value` settings. A value is read as TOML, or else as a bare string."""
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals or not key.strip():
            raise DeixisError(f"--set {setting}: write it as key=value, such as training.epochs=5.")
        try:
            change = tomllib.loads(f"value = {text}")["value"]
        except (tomllib.TOMLDecodeError, RecursionError):
            change = text.strip()
        for part in reversed(key.strip().split(".")):
            change = {part: change}
        values = merge(values, change)
    return values


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
