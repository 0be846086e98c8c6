"""`deixis extract`."""

import os
from pathlib import Path
from typing import Annotated, cast, get_args

from typer import Argument, Option

from deixis.apps.cli import options
from deixis.core.errors import DeixisError, check_choice
from deixis.perception.views import Form, View


def extract(
    outs: Annotated[
        list[Path],
        Option("--out", "-o", help="The feature store to write: a folder. Repeat it with --as, for one pass."),
    ],
    folder: Annotated[Path | None, Argument(help="The folder of pictures; the same as --images.")] = None,
    images: options.Images = None,
    image_list: Annotated[Path | None, Option(help="Only these pictures, a row for each line.")] = None,
    encoder: Annotated[
        str | None, Option(help="A Hugging Face name, a folder, or pixels. By default microsoft/resnet-50.")
    ] = None,
    forms: Annotated[
        list[str] | None, Option("--as", metavar="FORM", help="pooled (the default), grid or posteriors.")
    ] = None,
    layers: Annotated[
        list[str] | None,
        Option("--layer", metavar="NAME", help="A module, such as encoder.stages.2. By default, or as '', the last."),
    ] = None,
    encoding: options.Encoding = "utf-8",
    skip_bad: options.SkipBad = False,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
    precision: options.Precision = "auto",
    device: options.Device = "auto",
    threads: options.Threads = None,
) -> None:
    """Turn a folder of pictures into a feature store."""
    options.start_torch(threads)
    from deixis.core.example import Example
    from deixis.core.hardware import choose_device
    from deixis.corpus.examples import read_picture_list
    from deixis.perception import extract as extraction
    from deixis.perception.attach import wanted_pictures
    from deixis.perception.encoders import DEFAULT_ENCODER, encoder_name, load_encoder
    from deixis.perception.pictures import pictures_in

    folder = folder or images or (image_list and image_list.parent)
    if not folder or not folder.is_dir():
        raise DeixisError(f"{folder or 'What was given'} is not a folder. Run: deixis extract FOLDER --out STORE")
    views = _views(outs, forms or ["pooled"], layers or [""])
    for out in outs:
        extraction.check_store_folder(out, resume or overwrite)
    paths = list(read_picture_list(image_list, folder, encoding)) if image_list else pictures_in(folder)
    if not any(paths):
        raise DeixisError(
            f"{image_list or folder} holds no pictures. JPEG, PNG, WebP, AVIF, BMP, GIF and TIFF are read."
        )
    wanted = [
        extraction.Wanted(
            name=Path(os.path.relpath(path, folder)).as_posix().replace("../", "") if path else "",
            picture=path,
            origin=f"{image_list}, line {number}" if image_list else f"Picture {number}",
        )
        for number, path in enumerate(paths, 1)
    ]
    wanted_pictures([Example("", image=one.picture, origin=one.origin) for one in wanted], skip_bad)
    name = encoder_name(encoder or DEFAULT_ENCODER)
    loaded = load_encoder(name, list(views), choose_device(device), precision)
    for store in extraction.extract(
        wanted, views, loaded, name, resume=resume, skip_bad=skip_bad, follows_lines=bool(image_list)
    ):
        positions = f"{store.values.shape[1]} positions of " * (store.view.form == "grid")
        count = len(wanted) - len(store.skipped)
        print(f"{store.path}: {count:,} pictures, {positions}width {store.width}, from {store.view.of(name)}")


def _views(outs: list[Path], forms: list[str], layers: list[str]) -> dict[View, Path]:
    forms, layers = (given * len(outs) if len(given) == 1 else given for given in (forms, layers))
    views = {}
    for out, form, layer in zip(outs, forms, layers, strict=False):
        check_choice("form", form, get_args(Form))
        if layer and form == "posteriors":
            raise DeixisError("Posteriors come from the classifier's output. Leave out --layer, or give it as ''.")
        views[View(cast(Form, form), layer or None)] = out
    if not len(forms) == len(layers) == len(views) == len({out.resolve() for out in outs}) == len(outs):
        raise DeixisError("Each store needs its own --out, and its own --as or --layer, in the same order.")
    return views
