"""The data sets that shipped recipes name, and how to get each."""

from pathlib import Path

PHOTOS = (
    "The photos are Flickr30k (Young et al. 2014), which is given out on request for non-commercial research: "
    "see https://shannon.cs.illinois.edu/DenotationGraph/. Put the JPEG files, or as many as you have, in {folder}."
)


def how_to_get(name: str | None, part: str, folder: Path) -> str:
    if name == "multi30k" and part == "images":
        return PHOTOS.format(folder=folder / "photos")
    if name == "multi30k":
        return f"Run `deixis data multi30k --out {folder}`, or correct --data. Its languages are en, de, fr and cs."
    if name == "scenes":
        return f"Run `deixis data scenes --out {folder}`, or correct --data."
    return "Correct the path."
