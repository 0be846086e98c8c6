"""From a recipe's name and the command line's choices to one complete Recipe."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from deixis.core.config import assign, merge
from deixis.core.errors import DeixisError
from deixis.core.report import log
from deixis.corpus.datasets import how_to_get
from deixis.corpus.examples import Files
from deixis.corpus.masking import is_built_in
from deixis.models.folder import ModelInfo, read_description
from deixis.models.pretrained.finding import model_folder
from deixis.training.recipe import DataConfig, Recipe, TrainingConfig
from deixis.training.recipe_files import SHIPPED, find_recipe, read_recipe
from deixis.training.sizing import continuing, for_context, sized_recipe, survey


def plan(
    name: str | None,
    data_folder: Path | None = None,
    choices: dict[str, Any] | None = None,
    settings: Sequence[str] = (),
) -> Recipe:
    """`choices` are tables that come from flags; `settings` are `key=value` strings, which outrank them."""
    path, choices = find_recipe(name) if name else None, choices or {}
    values = read_recipe(path) if path else {}
    if "source" in choices.get("data", {}).get("train", {}):  # the user's corpus replaces the recipe's
        about_its_corpus = ("name", "train", "valid", "captions", "tokenised", "missing_pictures")
        values["data"] = {key: value for key, value in values.get("data", {}).items() if key not in about_its_corpus}
    values = assign(merge(values, choices), settings)
    origin = name or "--set"

    own_folder = path.parent if path and SHIPPED not in path.parents else Path()
    data = DataConfig.parse(values.get("data", {}), f"{origin}, [data]")
    home = data_folder or (Path("data") if data.name else own_folder)
    splits = {"train": data.train, "valid": data.valid, "captions": data.captions}
    data = data.model_copy(update={split: located(files, data, home) for split, files in splits.items() if files})
    if data.train is None:
        raise DeixisError("Say what to train on: --source FILE --target FILE, -i FILE.jsonl, or a recipe with --data.")
    values["data"] = data.model_dump(exclude_unset=True)

    defaults: dict[str, Any] = {}
    training = TrainingConfig.parse(values.get("training", {}), f"{origin}, [training]")
    shape = values.get("model", {})
    inherits = training.init and not (path and "kind" in shape.get("encoder", {}))
    if not path or inherits:
        defaults = sized_recipe(corpus := survey(data.train, data.encoding))
        if not training.init:
            defaults = merge(defaults, for_context(corpus, data.train))
    if training.teacher:
        values["training"] = values["training"] | {"teacher": str(Path(training.teacher).resolve())}
    if training.init:
        if Path(training.init).exists():
            values["training"] = values["training"] | {"init": str(Path(training.init).resolve())}
        parent, _ = read_description(model_folder(training.init))
        if parent.family:  # it knows only some languages
            parent = parent.for_pair(data.source_language, data.target_language, training.init)
        elif parent.predicts == data.predicts == "translation":
            _notice_other_languages(parent, data, choices.get("data", {}))
        if inherits:
            defaults = continuing(parent, defaults, training.freeze)
    recipe = Recipe.parse(merge(defaults, values), origin)
    lists = tuple(
        one if is_built_in(one) or not (own_folder / one).exists() else str((own_folder / one).absolute())
        for one in recipe.masking.words
    )
    return recipe.model_copy(update={"masking": recipe.masking.model_copy(update={"words": lists})})


def _notice_other_languages(parent: ModelInfo, data: DataConfig, chosen: dict[str, Any]) -> None:
    """A model may go on to another language, but a recipe's own is easily overlooked."""
    for key, flag in (("source_language", "--from"), ("target_language", "--to")):
        before, after = getattr(parent, key), getattr(data, key)
        if before and after and before != after and key not in chosen:
            log.warning(
                f"The recipe's {key.replace('_', ' ')} is {after!r}, but it starts from a model of {before!r}. "
                f"To keep that, pass {flag} {before}."
            )


def filled(path: Path, data: DataConfig) -> str:
    return str(path).replace("{from}", data.source_language or "").replace("{to}", data.target_language or "")


def located(files: Files, data: DataConfig, folder: Path) -> Files:
    """With absolute paths, and the languages filled in."""
    paths = {}
    for key, path in files.paths().items():
        name = filled(path, data)
        if (folder / name).exists():
            paths[key] = (folder / name).absolute()
        elif key != "images" or not files.features:  # with their features at hand, the pictures are not needed
            raise DeixisError(f"{folder / name} does not exist. {how_to_get(data.name, key, folder)}")
    return Files(**paths, blank_lines=files.blank_lines)
