"""Flickr30k Entities (Plummer et al. 2015): five captions a picture, with their phrases' categories and boxes."""

import lzma
import re
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path, PurePosixPath

from lxml import etree

from deixis.core.errors import DeixisError
from deixis.core.example import Grounding, Region
from deixis.corpus.spans import words_of

MAX_FILE, MAX_WHOLE = 1 << 20, 1 << 30  # bytes. The release's largest file has 30 kB
_PHRASE = re.compile(r"\[/EN#(\d+)/([^\s/\]]+)[^\s\]]* ([^\]]*)\]")
_KINDS = {("sentences", ".txt"), ("annotations", ".xml")}
_PARSER = etree.XMLParser(resolve_entities=False)
_SPELT = {"bodyparts": "body parts"}


class Entities:
    def __init__(self, path: Path) -> None:
        """A folder that holds `Sentences` and `Annotations`, an archive of those, or a folder with that archive."""
        self.path, self._files = path, {}
        try:
            self._files = dict(_wanted_files(path))
        except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error) as error:
            raise DeixisError(f"{path} is damaged, or is no archive ({error!s:.60}). Fetch it again.") from None
        if {suffix for _, suffix in self._files} != {".txt", ".xml"}:
            raise DeixisError(
                f"{path} holds no regions. Name Flickr30k Entities, with its Sentences and Annotations, "
                "or a folder from `deixis extract --as regions`."
            )

    def _read(self, stem: str, suffix: str) -> bytes:
        content = self._files.get((stem, suffix), b"")
        return content.read_bytes() if isinstance(content, Path) else content

    def find(self, picture: Path, source: str) -> Grounding | None:
        """Of the picture's caption that is `source`, whatever their case, spacing and punctuation."""
        wanted = "".join(words_of(source)[0])
        for line in self._read(picture.stem, ".txt").decode("utf-8-sig", "replace").splitlines():
            if "".join(words_of(text := _PHRASE.sub(r"\3", line))[0]) == wanted:
                return Grounding(text, tuple(_regions(line, self._boxes(picture.stem))))
        return None

    def _boxes(self, stem: str) -> dict[str, list[tuple[float, ...]]]:
        boxes = defaultdict(list)
        try:
            root = etree.fromstring(self._read(stem, ".xml"), _PARSER)
            sides = [float(root.findtext(f"size/{side}")) for side in ("width", "height")] * 2
            for thing in root.iterfind("object[bndbox]"):
                edges = [float(thing.findtext(f"bndbox/{edge}")) for edge in ("xmin", "ymin", "xmax", "ymax")]
                edges[0], edges[1] = edges[0] - 1, edges[1] - 1  # pixels count from 1, and both ends belong
                box = tuple(min(max(edge / side, 0.0), 1.0) for edge, side in zip(edges, sides, strict=True))
                for name in thing.iterfind("name"):
                    boxes[name.text].append(box)
        except (etree.XMLSyntaxError, TypeError, ValueError, ZeroDivisionError):
            raise DeixisError(f"{self.path}: Annotations/{stem}.xml is missing or damaged. Fetch it again.") from None
        return boxes


def _regions(line: str, boxes: dict[str, list[tuple[float, ...]]]) -> Iterator[Region]:
    """One for each box of a phrase. A scene, or a thing that nobody drew a box round, has one with no box."""
    for phrase in _PHRASE.finditer(line):
        start = len(_PHRASE.sub(r"\3", line[: phrase.start()]))
        for box in boxes.get(phrase[1], [None]) if phrase[2] != "notvisual" else ():
            yield Region(box, _SPELT.get(phrase[2], phrase[2]), (start, start + len(phrase[3])))


def _key(name: str) -> tuple[str, str] | None:
    path = PurePosixPath(name)
    is_wanted = (path.parent.name.lower(), path.suffix) in _KINDS and not path.name.startswith(".")
    return (path.stem, path.suffix) if is_wanted else None


def _wanted_files(path: Path) -> Iterator[tuple[tuple[str, str], Path | bytes]]:
    """Nothing is unpacked to disk."""
    if path.is_dir():
        found = {key: one for one in (*path.glob("*/*"), *path.glob("*/*/*")) if (key := _key(one.as_posix()))}
        yield from found.items()
        for archive in [] if found else sorted(path.glob("annotations.*"))[:1]:
            yield from _wanted_files(archive)
        return
    total = 0

    def check(name: str, size: int) -> None:
        nonlocal total
        if (total := total + size) > MAX_WHOLE or size > MAX_FILE:
            raise DeixisError(f"{path}: {name} is over the limit of 1 MB a file, or 1 GB in all. Is this Entities?")

    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as zipped:
            for entry in zipped.infolist():
                if key := _key(entry.filename):
                    check(entry.filename, entry.file_size)
                    yield key, zipped.read(entry)
        return
    with tarfile.open(path) as tar:
        for member in tar:
            if (key := _key(member.name)) and member.isfile() and (file := tar.extractfile(member)):
                check(member.name, member.size)
                yield key, file.read()


@lru_cache(maxsize=1)
def open_entities(path: Path, changed: int) -> Entities:
    """Training and validation share one reading, while the file is as it was at the time `changed`."""
    return Entities(path)
