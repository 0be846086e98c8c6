"""An experiment file, and the runs that it asks for.

The file lists systems, language pairs, seeds and test sets. Each system on each pair becomes an `Entry`, with a
complete recipe for each seed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from deixis.core.config import Config, Count, Natural
from deixis.core.errors import DeixisError, suggest
from deixis.corpus.contrastive import ContrastiveSet, Rule, read_contrastive
from deixis.corpus.examples import Files
from deixis.corpus.masking import is_built_in, word_list
from deixis.evaluation.metric import Options
from deixis.evaluation.metrics import build_metrics
from deixis.models.pretrained.finding import model_folder
from deixis.training.plan import data_root, fill_languages, locate_files, plan
from deixis.training.recipe import DataConfig, Recipe
from deixis.training.recipe_files import find_recipe, read_toml, shipped_recipes
from deixis.translation.options import LoadOptions

Name = Annotated[str, Field(pattern=r"^\w[\w.+ -]*$")]  # it names a folder
Pair = Annotated[str, Field(pattern=r"^\w+-\w+$")]
Seeds = Annotated[tuple[Natural, ...], Field(min_length=1)]


class SystemConfig(Config):
    name: Name
    recipe: str | None = None
    # In place of a recipe: a translator that is tested as it is, named as for `deixis translate`.
    model: str | None = None
    server: str | None = None
    prompt: str | None = None
    about: str | None = None
    set: tuple[str, ...] = ()
    pairs: tuple[Pair, ...] | None = None  # these two default to the experiment's
    seeds: Seeds | None = None
    context: Literal["trained", "guided", "none"] = "trained"
    train: bool = True  # if not, the model that the recipe starts from is tested as it is
    test: bool = True  # if not, it is trained only for others to start from
    start_from: str | None = None  # an earlier system, whose first seed's model is fine-tuned
    baseline: str | None = None  # the earlier system to test it against; by default the pair's first
    published: dict[Pair, dict[str, float]] = {}  # noqa: RUF012 - others' figures by metric, to show beside ours

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if bool(self.recipe) == bool(self.model):
            raise ValueError(f"{self.name} needs either a recipe or a model.")
        foreign = ("set", "seeds", "start_from") if self.model else ("server", "prompt", "about")
        for key in foreign:
            if getattr(self, key):
                raise ValueError(f"{self.name} has '{key}', which does not go with its {self._origin}. Remove it.")
        return self

    @property
    def _origin(self) -> str:
        return "model" if self.model else "recipe"


class TestConfig(Files):
    audit: bool | None = None  # by default the experiment's. False also leaves out the probes
    ambiguous_words: Path | None = None  # for the lexical metric. A pair that has no such file gets no score
    lines: Count | None = None  # only its first
    # Its source is a contrastive set. True is both ways of judging it.
    contrastive: bool | Literal["scored", "generated"] = False
    rule: Rule | None = None  # by default the set's own
    by: str | None = None  # a category of the set, whose values each get a column

    @model_validator(mode="after")
    def _has_keys_of_its_kind(self) -> Self:
        if self.contrastive:
            foreign = ["target", "image_list", "docids", "regions", "blank_lines", "ambiguous_words"]
            advice = "does not go with a contrastive set. Remove it"
        else:
            foreign = ["rule", "by"]
            advice = "is for a contrastive set. Add: contrastive = true"
        for key in foreign:
            if getattr(self, key):
                raise ValueError(f"'{key}' {advice}.")
        return self

    @property
    def files(self) -> Files:
        return Files(**self.model_dump(include=set(Files.model_fields)))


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
    def _consistent(self) -> Self:
        _check_distinct([system.name.lower() for system in self.systems])
        _check_distinct(self.seeds)
        for system in self.systems:
            _check_distinct(system.seeds or ())
        for index, system in enumerate(self.systems):
            above = self.systems[:index]
            _check_names_earlier(
                system, "start_from", [earlier.name for earlier in above if earlier.train and earlier.recipe]
            )
            _check_names_earlier(system, "baseline", [earlier.name for earlier in above if earlier.test])
        return self


def _check_distinct(values: Sequence[object]) -> None:
    if len(set(values)) < len(values):
        raise ValueError(f"{', '.join(map(str, values))} holds one name or seed twice. Remove it.")


def _check_names_earlier(system: SystemConfig, key: str, usable: list[str]) -> None:
    """The system's `key`, if it is set, must be one of the `usable` names."""
    name = getattr(system, key)
    if name is None or name in usable:
        return
    advice = suggest(name, usable) if usable else "Put that system first."
    raise ValueError(f"the {key} of {system.name}, '{name}', is no such system above it. {advice}")


@dataclass(frozen=True)
class Entry:
    """One system on one language pair."""

    name: str
    pair: str
    context: str
    folder: Path
    runs: dict[Path, Recipe]  # each seed's model folder and recipe
    tests: dict[str, Files]
    pretrained: Path | None  # a model to test in place of training
    baseline: str | None
    stage: int  # the number of systems that must be trained one after another before it
    published: dict[str, float]
    ambiguous_words: dict[str, Path]  # by test
    contrastive: dict[str, ContrastiveSet]  # of the tests that are such
    data: DataConfig
    translator: LoadOptions | None = None  # of a system that has a model in place of a recipe, and so no runs
    about: str | None = None


def read_experiment(path: Path, data: Path | None, out: Path) -> tuple[ExperimentConfig, list[Entry]]:
    """Every recipe and path is checked here, before the first run starts."""
    config = ExperimentConfig.parse(read_toml(path), path)
    probes = tuple(name if is_built_in(name) else str(path.parent / name) for name in config.probes)
    config = config.model_copy(update={"probes": probes})
    reader = _EntryReader(config, path, data, out)
    for system in config.systems:
        for pair in system.pairs or config.pairs or (None,):
            reader.add(system, pair)
    if "lexical" in config.metrics and not any(entry.ambiguous_words for entry in reader.entries):
        raise DeixisError(f"{path}: the lexical metric needs a test whose `ambiguous_words` names a file that exists.")
    return config, reader.entries


class _EntryReader:
    """Builds the entries of the experiment file at `path` in order, since one may start from an earlier one."""

    def __init__(self, config: ExperimentConfig, path: Path, data_folder: Path | None, out: Path) -> None:
        self.config = config
        self.path = path
        self.data_folder = data_folder
        self.out = out
        self.entries: list[Entry] = []
        self._sets: dict[tuple[Files, str | None], ContrastiveSet] = {}  # each is read once for all systems

    def add(self, system: SystemConfig, pair: str | None) -> None:
        """With no `pair`, the recipe's own languages are used."""
        if system.model:
            self.entries.append(self._given(system, system.model, pair))
            return
        recipes = self._plan(system, pair)
        data = recipes[0].data
        if not (data.source_language and data.written_language):
            raise DeixisError(f'{self.path}: {system.name} has no languages. Add a line such as: pairs = ["en-de"]')
        pair = f"{data.source_language}-{data.written_language}"
        self._check_metrics_and_probes(data)

        root = data_root(data, self.data_folder, self.path.parent)
        tests = {}
        if system.test:
            tests = {name: locate_files(test.files, data, root) for name, test in self.config.tests.items()}

        stage = 0
        parent = self._parent(system, pair)
        if parent:
            stage = parent.stage + 1
            first_model = next(iter(parent.runs))
            recipes = [_starting_from(first_model, recipe) for recipe in recipes]

        folder = self.out / system.name / pair
        runs = {folder / f"seed{recipe.seed}": recipe for recipe in recipes}
        if len(runs) < len(recipes):
            raise DeixisError(f"{self.path}: `set` fixes the seed of {system.name}. Use `seeds` instead.")
        pretrained = None
        if not system.train:
            init = recipes[0].training.init
            if parent or not init:
                raise DeixisError(f"{self.path}: {system.name} is not trained, so it needs a model. Set training.init.")
            pretrained = model_folder(init)
            runs = {folder: recipes[0]}

        entry = Entry(
            name=system.name,
            pair=pair,
            context=system.context,
            folder=folder,
            runs=runs,
            tests=tests,
            pretrained=pretrained,
            baseline=system.baseline,
            stage=stage,
            published=system.published.get(pair, {}),
            ambiguous_words=self._ambiguous_words(data, root),
            contrastive=self._contrastive_sets(tests, data),
            data=recipes[0].data,
        )
        self.entries.append(entry)

    def _given(self, system: SystemConfig, model: str, pair: str | None) -> Entry:
        """A system with no recipe. Unless it names a context mode, it gets its model's own."""
        if not pair:
            raise DeixisError(f'{self.path}: {system.name} has no languages. Add a line such as: pairs = ["en-de"]')
        from_, to = pair.split("-")
        data = DataConfig.parse({"source_language": from_, "target_language": to}, self.path)
        self._check_metrics_and_probes(data)
        root = data_root(data, self.data_folder, self.path.parent)
        prompt = self._beside(system.prompt) if system.prompt else None
        name = model if system.server else self._beside(model)
        tests = {name: locate_files(test.files, data, root) for name, test in self.config.tests.items()}
        return Entry(
            name=system.name,
            pair=pair,
            context=system.context if "context" in system.model_fields_set else "auto",
            folder=self.out / system.name / pair,
            runs={},
            tests=tests,
            pretrained=None,
            baseline=system.baseline,
            stage=0,
            published=system.published.get(pair, {}),
            ambiguous_words=self._ambiguous_words(data, root),
            contrastive=self._contrastive_sets(tests, data),
            data=data,
            translator=LoadOptions([name], from_, to, server=system.server, prompt=prompt),
            about=system.about,
        )

    def _beside(self, name: str) -> str:
        """Its path, if it names a file or folder beside the experiment's."""
        path = self.path.parent / name
        return str(path) if path.exists() else name

    def _plan(self, system: SystemConfig, pair: str | None) -> list[Recipe]:
        """A recipe for each seed."""
        name = system.recipe or ""
        if name not in shipped_recipes():
            name = str(find_recipe(name, self.path.parent))
        languages = {}
        if pair:
            source_language, target_language = pair.split("-")
            languages = {"source_language": source_language, "target_language": target_language}
        settings = self.config.set + system.set
        seeds = system.seeds or self.config.seeds
        earlier_run = min((self.out / system.name).glob("*/seed*"), default=None)
        choices = [{"seed": seed, "data": languages} for seed in seeds]
        return [plan(name, self.data_folder, own, settings, earlier_run) for own in choices]

    def _check_metrics_and_probes(self, data: DataConfig) -> None:
        """Building each raises if it is unknown, or does not suit the languages."""
        names = [name for name in self.config.metrics if name != "lexical"]
        build_metrics(names, Options(data.written_language))
        for probe in self.config.probes:
            word_list(probe, data.source_language, data.target_language)

    def _parent(self, system: SystemConfig, pair: str) -> Entry | None:
        """The entry whose model this system fine-tunes, if there is one."""
        if not system.start_from:
            return None
        for entry in self.entries:
            if entry.name == system.start_from and entry.pair == pair:
                return entry
        raise DeixisError(f"{self.path}: {system.name} starts from {system.start_from}, which lacks the pair {pair}.")

    def _contrastive_sets(self, tests: dict[str, Files], data: DataConfig) -> dict[str, ContrastiveSet]:
        sets = {}
        for name, files in tests.items():
            test = self.config.tests[name]
            if not test.contrastive:
                continue
            key = files, data.written_language
            if key not in self._sets:
                self._sets[key] = read_contrastive(files.source, data.encoding, files.images, data.written_language)
            test_set = self._sets[key]
            categories = sorted({category for item in test_set.items for category in item.categories})
            if test.by and test.by not in categories:
                advice = suggest(test.by, categories) if categories else "Its items have none."
                raise DeixisError(f"{self.path}: the test {name} has no category '{test.by}'. {advice}")
            sets[name] = replace(test_set, rule=test.rule or test_set.rule)
        return sets

    def _ambiguous_words(self, data: DataConfig, root: Path) -> dict[str, Path]:
        """Each test's list for the lexical metric, where it has one for these languages."""
        lists = {}
        for name, test in self.config.tests.items():
            if test.ambiguous_words:
                path = root / fill_languages(test.ambiguous_words, data)
                if path.is_file():
                    lists[name] = path
        return lists


def _starting_from(model: Path, recipe: Recipe) -> Recipe:
    training = recipe.training.model_copy(update={"init": str(model.resolve())})
    return recipe.model_copy(update={"training": training})
