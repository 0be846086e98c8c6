"""`deixis extract`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from deixis.apps.cli import options
from deixis.core.errors import DeixisError


def extract(
    out: Annotated[Path, Option("--out", "-o", help="The feature store to write: a folder.")],
    folder: Annotated[Path | None, Argument(help="The folder of pictures; the same as --images.")] = None,
    images: options.Images = None,
    image_list: Annotated[Path | None, Option(help="Only these pictures, a row for each line.")] = None,
    encoder: Annotated[
        str | None, Option(help="A Hugging Face name, a folder, or pixels. By default microsoft/resnet-50.")
    ] = None,
    encoding: options.Encoding = "utf-8",
    skip_bad: options.SkipBad = False,
    resume: options.Resume = False,
    overwrite: options.Overwrite = False,
    precision: options.Precision = "float32",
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
    loaded = load_encoder(name, choose_device(device), precision)
    store = extraction.extract(
        wanted, out, loaded, name, resume=resume, skip_bad=skip_bad, follows_lines=bool(image_list)
    )
    print(f"{out}: {len(wanted) - len(store.skipped):,} pictures, width {store.values.shape[-1]}, from {name}")
