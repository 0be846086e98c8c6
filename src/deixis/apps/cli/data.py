"""`deixis data`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from deixis.apps.cli import options
from deixis.core.errors import check_choice

_SETS = {
    "multi30k": "29,000 captions in en, de, fr and cs (Elliott et al. 2016), for non-commercial research",
    "photos": "where to get the Flickr30k photos of those captions",
    "scenes": "drawn scenes whose sentences cannot be translated without their pictures",
}


def data(
    name: Annotated[str | None, Argument(help="multi30k, photos or scenes. Without one, they are listed.")] = None,
    out: Annotated[Path, Option("--out", "--data", help="The folder that holds the data sets.")] = Path("data"),
    source: Annotated[str | None, Option(help="For multi30k: a local copy to adopt, or a mirror's address.")] = None,
    size: Annotated[int, Option(min=20, max=1_000_000, help="For scenes: the number of training scenes.")] = 1000,
    overwrite: options.Overwrite = False,
) -> None:
    """Fetch or draw a data set that the shipped recipes need."""
    if name is None:
        for known, description in _SETS.items():
            print(f"{known:<10}{description}")
        return
    check_choice("data set", name, _SETS)
    if name == "multi30k":
        from deixis.corpus.multi30k import fetch_multi30k

        print(fetch_multi30k(out / name, source, overwrite))
    elif name == "scenes":
        from deixis.corpus.scenes import draw_scenes

        print(draw_scenes(out / name, size, overwrite))
    else:
        from deixis.corpus.datasets import PHOTOS

        print(PHOTOS.format(folder=out / name))
