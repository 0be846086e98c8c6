"""Finding the file that a picture list or a JSON record names."""

import os
import unicodedata
from collections import defaultdict
from pathlib import Path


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
