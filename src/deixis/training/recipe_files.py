"""Reading recipe files, shipped or the user's own.

A recipe is TOML, and may name another that it `extends`. Nothing here imports torch.
"""

import tomllib
from functools import partial
from pathlib import Path
from typing import Any

from deixis.core.config import flatten, merge
from deixis.core.errors import DeixisError, suggest
from deixis.corpus.lines import read_document

SHIPPED = Path(__file__).parent.parent / "recipes"
MAX_EXTENDS = 20


def shipped_recipes() -> dict[str, Path]:
    """Each one's file by its name, such as `multi30k/tiny`."""
    recipes = {}
    for path in sorted(SHIPPED.rglob("*.toml")):
        name = path.relative_to(SHIPPED).with_suffix("").as_posix()
        recipes[name] = path
    return recipes


def find_recipe(name: str, beside: Path = Path()) -> Path:
    """`name` is that of a shipped recipe, or else a path from the folder `beside`."""
    shipped = shipped_recipes()
    if name in shipped:
        return shipped[name]
    if (beside / name).is_file():
        return beside / name
    raise DeixisError(f"'{name}' is neither a shipped recipe nor a file. {suggest(name, shipped)}")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_document(path))
    except tomllib.TOMLDecodeError as error:
        raise DeixisError(f"{path} is not valid TOML: {error}.") from None
    except RecursionError:
        raise DeixisError(f"{path} is nested hundreds of levels deep. Flatten it.") from None


def read_recipe(path: Path, stored: dict[str, Any] | None = None, depth: int = 0) -> dict[str, Any]:
    """The file's tables, laid over those of the recipe that it `extends`.

    A retuned recipe names the one that it `formerly` was. That is read instead if it is more like the `stored` values,
    of a run that is to go on.
    """
    if depth > MAX_EXTENDS:
        raise DeixisError(f"{path}: `extends` is nested over the limit of {MAX_EXTENDS}. Does it extend itself?")

    def read_other(name: object) -> dict[str, Any]:
        return read_recipe(find_recipe(str(name), path.parent), stored, depth + 1)

    values = read_toml(path)
    parent = values.pop("extends", None)
    former = values.pop("formerly", None)
    if parent is not None:
        values = merge(read_other(parent), values)
    if former is None or stored is None:
        return values
    return min(values, read_other(former), key=partial(_differences, stored))


def _differences(stored: dict[str, Any], values: dict[str, Any]) -> int:
    known = dict(flatten(stored))
    return sum(known.get(key) != value for key, value in flatten(values))
