"""`deixis train` and `deixis recipes`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from deixis.apps.cli import options
from deixis.core.errors import DeixisError
from deixis.core.report import log


def train(
    out: Annotated[Path, Option(help="The model folder to write.")],
    recipe: Annotated[
        str | None, Argument(help="A shipped name or a TOML file. Without one, the model is sized to the corpus.")
    ] = None,
    data: Annotated[Path | None, Option(help="The folder that holds the recipe's data sets.")] = None,
    source: Annotated[
        Path | None, Option("--source", "--input", "-i", help="Source lines, JSON Lines, or a split of How2.")
    ] = None,
    target: options.Target = None,
    images: options.Images = None,
    image_list: options.ImageList = None,
    features: options.Features = None,
    docids: options.Docids = None,
    blank_lines: options.BlankLines = False,
    regions: options.Regions = None,
    valid_source: Annotated[
        Path | None, Option(help="Validation lines or JSON Lines. By default some pairs are held out.")
    ] = None,
    valid_target: Annotated[Path | None, Option(help="As --target, for validation.")] = None,
    valid_image_list: Annotated[Path | None, Option(help="As --image-list, for validation.")] = None,
    valid_features: Annotated[Path | None, Option(help="As --features, if that does not cover validation.")] = None,
    valid_docids: Annotated[Path | None, Option(help="As --docids, for validation.")] = None,
    from_: options.From = None,
    to: options.To = None,
    encoder: Annotated[str | None, Option(help="The picture encoder. By default microsoft/resnet-50.")] = None,
    layout: Annotated[
        str | None, Option(help="channels-first or channels-last, for a feature file whose shape does not tell.")
    ] = None,
    captions: Annotated[Path | None, Option(help="JSON Lines of sources and pictures alone, for imagination.")] = None,
    init: Annotated[
        str | None, Option("--init", "--model", "-m", help="A model to fine-tune: a folder or a Hugging Face name.")
    ] = None,
    adapters: Annotated[
        int | None,
        Option(min=1, metavar="WIDTH", help="Freeze that model, and train adapters of this width, such as 64."),
    ] = None,
    seed: Annotated[int | None, Option(min=0, help="By default the recipe's, or 1.")] = None,
    settings: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a recipe key.")] = None,
    encoding: Annotated[str | None, Option(help="Of the input files, such as cp1252.")] = None,
    skip_bad: options.SkipBad = False,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
    device: options.Device = "auto",
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Train a translator on parallel text or speech, with or without context."""
    options.start_torch(threads)
    from deixis.core.config import assign, merge
    from deixis.core.ranks import joined
    from deixis.perception.segment_store import SegmentStore
    from deixis.training import run
    from deixis.training.monitor import describe
    from deixis.training.plan import plan
    from deixis.training.recipe import Recipe

    run.check_folder(out, resume, overwrite)
    if adapters and not (init or recipe or resume):
        raise DeixisError("Adapters go on a trained model. Name it with --init.")
    train_files = _given(
        source=source,
        target=target,
        images=images,
        image_list=image_list,
        features=features,
        docids=docids,
        regions=regions,
        blank_lines=blank_lines or None,
    )
    valid_files = _given(
        source=valid_source,
        target=valid_target,
        image_list=valid_image_list,
        features=valid_features,
        docids=valid_docids,
    )
    if valid_source or (
        recipe and not source and (features or images or regions)
    ):  # validation shares the pictures' home
        store = features if features and (features.is_dir() or features.suffix == ".tsv") else None
        store = None if SegmentStore.holds(store) else store
        valid_files = (
            _given(images=images, features=store, regions=regions, blank_lines=blank_lines or None) | valid_files
        )
    choices = _given(
        seed=seed,
        training=_given(init=init, freeze=True if adapters else None),
        model=adapters and {stack: {"adapter": adapters} for stack in ("encoder", "decoder")},
        data=_given(
            train=train_files,
            valid=valid_files,
            source_language=from_,
            target_language=to,
            picture_encoder=encoder,
            layout=layout,
            captions=_given(source=captions),
            encoding=encoding,
            skip_bad=skip_bad or None,
        ),
    )
    if resume and not recipe and not source:
        if (stored := run.stored_recipe(out)) is None:
            raise DeixisError(f"{out} holds no run to resume. Check --out, or give the whole command again.")
        planned = Recipe.parse(assign(merge(stored, choices), settings or ()), "--set")
    else:
        planned = plan(recipe, data, choices, settings or ())
    try:
        with joined(device) as ranks:
            summary = run.train(planned, out, resume=resume, overwrite=overwrite, device=device, ranks=ranks)
    except KeyboardInterrupt:
        log.info("Interrupted. To go on, run the same command with --resume.")
        raise
    if ranks.leads:
        summary.pop("history")
        print(json.dumps(summary) if as_json else f"{out}: validation {describe(summary['valid'])}")


def _given(**values: Any) -> dict[str, Any]:
    """Without the options that were left out. Paths on the command line are relative to the shell."""
    given = {key: value for key, value in values.items() if value is not None and value != {}}
    return {key: value.absolute() if isinstance(value, Path) else value for key, value in given.items()}


def recipes(name: Annotated[str | None, Argument(help="Print this recipe's file.")] = None) -> None:
    """List the shipped recipes, or print one."""
    from deixis.training.recipe_files import find_recipe, read_recipe, shipped_recipes

    if name:
        print(find_recipe(name).read_text(encoding="utf-8"), end="")
        return
    width = max(map(len, shipped_recipes())) + 2
    for shipped, path in shipped_recipes().items():
        print(f"{shipped:<{width}}{read_recipe(path)['description']}")
