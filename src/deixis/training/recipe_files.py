"""Reading recipe files, shipped or the user's own. Nothing here imports torch."""

import tomllib
from pathlib import Path
from typing import Any

from deixis.core.config import merge
from deixis.core.errors import DeixisError, suggest
from deixis.corpus.lines import read_document

SHIPPED = Path(__file__).parent.parent / "recipes"
MAX_EXTENDS = 20


def shipped_recipes() -> dict[str, Path]:
    return {path.relative_to(SHIPPED).with_suffix("").as_posix(): path for path in sorted(SHIPPED.rglob("*.toml"))}


def find_recipe(name: str, beside: Path = Path()) -> Path:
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


def read_recipe(path: Path, depth: int = 0) -> dict[str, Any]:
    """The file's tables, laid over those of the recipe that it `extends`."""
    if depth > MAX_EXTENDS:
        raise DeixisError(f"{path}: `extends` is nested over the limit of {MAX_EXTENDS}. Does it extend itself?")
    values = read_toml(path)
    if (parent := values.pop("extends", None)) is None:
        return values
    return merge(read_recipe(find_recipe(str(parent), path.parent), depth + 1), values)
