"""From a recipe's name and the command line's choices to one complete Recipe.

Each source of values outranks those before it: defaults that suit the corpus or the model to start from, the recipe
file, flags, and `--set`. Paths are made absolute and checked here, so that a mistake is found before any slow work.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from deixis.core.config import Setting, assign, merge
from deixis.core.errors import DeixisError
from deixis.core.notices import notify
from deixis.corpus.datasets import how_to_get
from deixis.corpus.examples import Files
from deixis.corpus.masking import is_built_in
from deixis.models.folder import ModelInfo, read_description
from deixis.models.pretrained.finding import model_folder
from deixis.training.recipe import DataConfig, PairConfig, Recipe, TrainingConfig
from deixis.training.recipe_files import SHIPPED, find_recipe, read_recipe
from deixis.training.run_folder import stored_recipe
from deixis.training.sizing import context_defaults, fine_tuning_defaults, sized_recipe, survey

# The keys of [data] that describe a recipe's own corpus, and so do not apply to the user's.
_CORPUS_KEYS = (
    "name",
    "train",
    "valid",
    "pairs",
    "captions",
    "mixed_in",
    "other_captions",
    "leave_out",
    "tokenised",
    "missing_pictures",
)


def plan(
    name: str | None,
    data_folder: Path | None = None,
    choices: dict[str, Any] | None = None,
    settings: Sequence[Setting] = (),
    earlier_run: Path | None = None,
) -> Recipe:
    """`choices` are tables that come from flags; `settings` are `key=value` strings, which outrank them.

    If an `earlier_run` that is to go on began before its recipe was retuned, it gets that recipe as it was.
    """
    choices = choices or {}
    data_choices = choices.get("data", {})
    origin = name or "--set"

    values: dict[str, Any] = {}
    recipe_folder = Path()  # what the recipe's own paths are relative to
    if name:
        path = find_recipe(name)
        values = read_recipe(path, stored_recipe(earlier_run) if earlier_run else None)
        if SHIPPED not in path.parents:
            recipe_folder = path.parent
    if "source" in data_choices.get("train", {}):
        values["data"] = {key: value for key, value in values.get("data", {}).items() if key not in _CORPUS_KEYS}
    values = assign(merge(values, choices), settings)

    data = DataConfig.parse(values.get("data", {}), f"{origin}, [data]")
    data = _locate_splits(data, data_root(data, data_folder, recipe_folder))
    if data.train is None:
        raise DeixisError("Say what to train on: --source FILE --target FILE, -i FILE.jsonl, or a recipe with --data.")
    values["data"] = data.model_dump(exclude_unset=True)

    training = TrainingConfig.parse(values.get("training", {}), f"{origin}, [training]")
    if training.teacher:
        values["training"] = values["training"] | {"teacher": str(Path(training.teacher).resolve())}
    defaults: dict[str, Any] = {}
    if training.init:
        if Path(training.init).exists():
            values["training"] = values["training"] | {"init": str(Path(training.init).resolve())}
        names_architecture = bool(name) and "kind" in values.get("model", {}).get("encoder", {})
        if not names_architecture:
            defaults = sized_recipe(survey(data.train, data.encoding))
        parent = _read_parent(training.init, data, data_choices)
        if not names_architecture:
            defaults = fine_tuning_defaults(parent, defaults, training.freeze)
    elif not name:
        corpus = survey(data.train, data.encoding)
        defaults = merge(sized_recipe(corpus), context_defaults(corpus, data.train))

    recipe = Recipe.parse(merge(defaults, values), origin)
    return _locate_word_lists(recipe, recipe_folder)


def _read_parent(name: str, data: DataConfig, data_choices: dict[str, Any]) -> ModelInfo:
    """The description of the model that training starts from, checked against the recipe's languages."""
    parent, _ = read_description(model_folder(name))
    if parent.family:  # a pretrained translator knows only some languages
        return parent.for_pair(data.source_language, data.target_language, name)
    if parent.predicts == data.predicts == "translation" and not parent.pairs:
        _notify_of_other_languages(parent, data, data_choices)
    return parent


def _notify_of_other_languages(parent: ModelInfo, data: DataConfig, data_choices: dict[str, Any]) -> None:
    """A model may be fine-tuned to another language, but one that the recipe names is easily overlooked."""
    for key, flag in (("source_language", "--from"), ("target_language", "--to")):
        before = getattr(parent, key)
        after = getattr(data, key)
        if before and after and before != after and key not in data_choices:
            notify(
                "other-language",
                f"The recipe's {key.replace('_', ' ')} is {after!r}, but it starts from a model of {before!r}. "
                f"To keep that, pass {flag} {before}.",
            )


def _locate_splits(data: DataConfig, folder: Path) -> DataConfig:
    splits = {"train": data.train, "valid": data.valid, "captions": data.captions, "mixed_in": data.mixed_in}
    located: dict[str, Any] = {split: locate_files(files, data, folder) for split, files in splits.items() if files}
    for key, name in (("other_captions", data.other_captions), ("leave_out", data.leave_out)):
        if name is None:
            continue
        if not (folder / name).exists():
            cure = how_to_get(data.name, "regions", folder) if key == "other_captions" else "Correct the path."
            raise DeixisError(f"{folder / name} does not exist (data.{key}). {cure}")
        located[key] = (folder / name).absolute()
    if data.pairs:
        located["pairs"] = tuple(_locate_pair(pair, data, folder) for pair in data.pairs)
    return data.model_copy(update=located)


def _locate_pair(pair: PairConfig, data: DataConfig, folder: Path) -> PairConfig:
    """With no files of its own, a pair takes the recipe's, if their names hold the languages."""
    files = pair.train
    if files is None and data.train:
        names = str(data.train.paths())
        if "{from}" in names and "{to}" in names:
            files = data.train
    if files is None:
        return pair
    return pair.model_copy(update={"train": locate_files(files, data.model_copy(update=pair.languages), folder)})


def _locate_word_lists(recipe: Recipe, folder: Path) -> Recipe:
    """Word lists that lie in `folder` get absolute paths."""
    word_lists = []
    for name in recipe.masking.words:
        if not is_built_in(name) and (folder / name).exists():
            name = str((folder / name).absolute())
        word_lists.append(name)
    masking = recipe.masking.model_copy(update={"words": tuple(word_lists)})
    return recipe.model_copy(update={"masking": masking})


def data_root(data: DataConfig, data_folder: Path | None, beside: Path) -> Path:
    """What a corpus's paths are relative to: --data, else `data/` for a known data set, else `beside`."""
    if data_folder:
        return data_folder
    if data.name:
        return Path("data")
    return beside


def fill_languages(path: Path, data: DataConfig) -> str:
    """The path with language codes in place of `{from}` and `{to}`."""
    return str(path).replace("{from}", data.source_language or "").replace("{to}", data.target_language or "")


def locate_files(files: Files, data: DataConfig, folder: Path) -> Files:
    """The same files with absolute paths, and the languages filled in. One that does not exist is an error."""
    paths = {}
    for key, pattern in files.paths().items():
        path = folder / fill_languages(pattern, data)
        if path.exists():
            paths[key] = path.absolute()
        elif key != "images" or not files.features:  # with their features at hand, the pictures are not needed
            raise DeixisError(f"{path} does not exist. {how_to_get(data.name, key, folder)}")
    return Files(**paths, blank_lines=files.blank_lines)
