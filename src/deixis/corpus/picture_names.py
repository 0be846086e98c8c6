"""Finding the file that a picture list or a JSON record names."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath


def spellings(name: str) -> list[str]:
    """The name as written; then with Windows' slashes turned, quotes removed and any `#id` cut off."""
    tidied = name.strip().strip('"').replace("\\", "/")
    return list(dict.fromkeys([name, tidied, tidied.rpartition("#")[0] or tidied]))


def folded(name: str) -> str:
    """Equal for names that macOS or Windows would take for the same."""
    return unicodedata.normalize("NFC", name).casefold()


class PictureFinder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, name: str) -> Path:
        """The file meant; or, if there is none, where it should be."""
        paths = [self.folder / spelling for spelling in spellings(name)]
        for path in paths:
            if os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises on a name that is too long
                return path
        for path in paths:
            if len(alike := self._listing(path.parent).get(folded(path.name), [])) == 1:
                return path.parent / alike[0]
        return paths[-1]

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            for entry in folder.iterdir() if os.path.isdir(folder) else ():  # noqa: PTH112
                self._listings[folder][folded(entry.name)].append(entry.name)
        return self._listings[folder]


class NameIndex:
    """Finds the stored name that shares the longest ending with a picture's path, so folders may move."""

    def __init__(self, names: Sequence[str]) -> None:
        self._by_file: dict[str, dict[tuple[str, ...], int]] = defaultdict(dict)
        for row, name in enumerate(names):
            if parts := PurePosixPath(folded(name)).parts:
                self._by_file[parts[-1]].setdefault(parts, row)

    def row_of(self, picture: Path) -> int | None:
        parts, by_file = PurePosixPath(folded(picture.absolute().as_posix())).parts, self._by_file
        if parts[-1] not in by_file:  # other programs name a picture without its extension, or by its number
            stem = PurePosixPath(parts[-1]).stem
            parts = (stem if stem in by_file else stem.rpartition("_")[2].lstrip("0"),)
        endings = [name for name in by_file.get(parts[-1], ()) if parts[-len(name) :] == name]
        return by_file[parts[-1]][max(endings, key=len)] if endings else None
