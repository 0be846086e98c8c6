"""An experiment file, and the runs that it asks for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from deixis.core.config import Config, Count, Natural
from deixis.core.errors import DeixisError, suggest
from deixis.corpus.examples import Files
from deixis.corpus.masking import is_built_in, word_list
from deixis.evaluation.metric import Options
from deixis.evaluation.metrics import build_metrics
from deixis.models.pretrained.finding import model_folder
from deixis.training.plan import filled, located, plan
from deixis.training.recipe import Recipe
from deixis.training.recipe_files import find_recipe, read_toml, shipped_recipes

Name = Annotated[str, Field(pattern=r"^\w[\w.+ -]*$")]  # it names a folder
Pair = Annotated[str, Field(pattern=r"^\w+-\w+$")]
Seeds = Annotated[tuple[Natural, ...], Field(min_length=1)]


class SystemConfig(Config):
    name: Name
    recipe: str
    set: tuple[str, ...] = ()
    pairs: tuple[Pair, ...] | None = None  # these two default to the experiment's
    seeds: Seeds | None = None
    context: Literal["trained", "guided", "none"] = "trained"
    train: bool = True  # if not, the model that the recipe starts from is tested as it is
    test: bool = True  # if not, it is trained only for others to start from
    start_from: str | None = None  # an earlier system, whose first seed's model is fine-tuned
    baseline: str | None = None  # the earlier system to test it against; by default the pair's first
    published: dict[Pair, dict[str, float]] = {}  # noqa: RUF012 - others' figures by metric, to show beside ours


class TestConfig(Files):
    audit: bool | None = None  # by default the experiment's. False also leaves out the probes
    ambiguous_words: Path | None = None  # for the lexical metric. A pair that has no such file gets no score
    lines: Count | None = None  # only its first

    @property
    def files(self) -> Files:
        return Files(**self.model_dump(exclude={"audit", "ambiguous_words", "lines"}))


class ExperimentConfig(Config):
    systems: Annotated[tuple[SystemConfig, ...], Field(min_length=1)]  # each pair's first is its baseline
    tests: Annotated[dict[Name, TestConfig], Field(min_length=1)]
    pairs: tuple[Pair, ...] = ()  # by default each recipe's own
    seeds: Seeds = (1,)
    set: tuple[str, ...] = ()  # for every system
    metrics: Annotated[tuple[str, ...], Field(min_length=1)] = ("bleu", "chrf")
    ensemble: bool = True
    audit: bool = False
    probes: tuple[str, ...] = ()
    speed: bool = False  # show how fast each translates, beside its baseline

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        for listed in (
            [one.name.lower() for one in self.systems],
            self.seeds,
            *(one.seeds or () for one in self.systems),
        ):
            if len(set(listed)) < len(listed):
                raise ValueError(f"{', '.join(map(str, listed))} holds one name or seed twice. Remove it.")
        for index, system in enumerate(self.systems):
            earlier = self.systems[:index]
            for key, usable in (
                ("start_from", [one.name for one in earlier if one.train]),
                ("baseline", [one.name for one in earlier if one.test]),
            ):
                if (name := getattr(system, key)) is not None and name not in usable:
                    advice = suggest(name, usable) if usable else "Put that system first."
                    raise ValueError(f"the {key} of {system.name}, '{name}', is no such system above it. {advice}")
        return self


@dataclass(frozen=True)
class Entry:
    """One system on one language pair."""

    name: str
    pair: str
    context: str
    folder: Path
    runs: dict[Path, Recipe]  # one for each seed
    tests: dict[str, Files]
    ready: Path | None  # a model to test in place of training
    baseline: str | None
    stage: int  # the number of systems that must be trained one after another before it
    published: dict[str, float]
    ambiguous_words: dict[str, Path]  # by test


def read_experiment(path: Path, data: Path | None, out: Path) -> tuple[ExperimentConfig, list[Entry]]:
    """Every recipe and path is checked here, before the first run starts."""
    config = ExperimentConfig.parse(read_toml(path), path)
    entries: list[Entry] = []
    probes = tuple(name if is_built_in(name) else str(path.parent / name) for name in config.probes)
    for system in config.systems:
        name = system.recipe if system.recipe in shipped_recipes() else str(find_recipe(system.recipe, path.parent))
        for given in system.pairs or config.pairs or ("",):
            languages = (
                dict(zip(("source_language", "target_language"), given.split("-"), strict=True)) if given else {}
            )
            recipes = [
                plan(name, data, {"seed": seed, "data": languages}, config.set + system.set)
                for seed in system.seeds or config.seeds
            ]
            about = recipes[0].data
            if not (about.source_language and about.written_language):
                raise DeixisError(f'{path}: {system.name} has no languages. Add a line such as: pairs = ["en-de"]')
            pair = f"{about.source_language}-{about.written_language}"
            build_metrics([one for one in config.metrics if one != "lexical"], Options(about.written_language))
            for probe in probes:
                word_list(probe, about.source_language, about.target_language)
            home, folder = data or (Path("data") if about.name else path.parent), out / system.name / pair
            tests = {name: located(test.files, about, home) for name, test in config.tests.items() if system.test}
            parent = next((one for one in entries if (one.name, one.pair) == (system.start_from, pair)), None)
            if parent:
                change = {"init": str(next(iter(parent.runs)).resolve())}
                recipes = [
                    one.model_copy(update={"training": one.training.model_copy(update=change)}) for one in recipes
                ]
            elif system.start_from:
                raise DeixisError(
                    f"{path}: {system.name} starts from {system.start_from}, which lacks the pair {pair}."
                )
            runs = {folder / f"seed{recipe.seed}": recipe for recipe in recipes}
            if len(runs) < len(recipes):
                raise DeixisError(f"{path}: `set` fixes the seed of {system.name}. Use `seeds` instead.")
            ready = None
            if not system.train:
                if parent or not (start := recipes[0].training.init):
                    raise DeixisError(f"{path}: {system.name} is not trained, so it needs a model. Set training.init.")
                ready, runs = model_folder(start), {folder: recipes[0]}
            stage = parent.stage + 1 if parent else 0
            lists = {
                name: home / filled(one.ambiguous_words, about)
                for name, one in config.tests.items()
                if one.ambiguous_words
            }
            scoring = system.published.get(pair, {}), {name: file for name, file in lists.items() if file.is_file()}
            entries.append(
                Entry(system.name, pair, system.context, folder, runs, tests, ready, system.baseline, stage, *scoring)
            )
    if "lexical" in config.metrics and not any(entry.ambiguous_words for entry in entries):
        raise DeixisError(f"{path}: the lexical metric needs a test whose `ambiguous_words` names a file that exists.")
    return config.model_copy(update={"probes": probes}), entries
