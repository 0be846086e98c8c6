"""Users' files, cut into what is translated and what is not, and put together again. It knows no model."""

import importlib
from pathlib import Path

from deixis.core.errors import DeixisError, check_choice
from deixis.formats.base import Document, Settings

# Imported on demand, so that one format does not wait for another's libraries.
_FORMATS = {
    "lines": ("segments", "Lines"),
    "jsonl": ("segments", "Records"),
    "prose": ("prose", "Prose"),
    "markdown": ("markdown", "Markdown"),
    "html": ("html", "Page"),
    "srt": ("subtitle_files", "SubRip"),
    "vtt": ("subtitle_files", "WebVtt"),
    "ass": ("subtitle_files", "SubStation"),
    "csv": ("delimited", "Delimited"),
    "tsv": ("delimited", "Delimited"),
    "xlsx": ("workbook", "Workbook"),
}
_ALSO_KNOWN_AS = {"md": "markdown", "ndjson": "jsonl", "json": "jsonl", "ssa": "ass", "webvtt": "vtt", "xlsm": "xlsx"}
_ALSO_KNOWN_AS |= {"htm": "html"}
_SAVE_AS = {"xls": "XLSX", "ods": "XLSX", "numbers": "XLSX", "docx": "Markdown or text", "doc": "text", "pdf": "text"}
_RECORDINGS = frozenset(
    [
        ".wav",
        ".flac",
        ".mp3",
        ".m4a",
        ".aac",
        ".ogg",
        ".oga",
        ".opus",
        ".wma",
        ".aif",
        ".aiff",
        ".amr",
        ".caf",
        ".mka",
        ".mp4",
        ".m4v",
        ".mov",
        ".mkv",
        ".webm",
        ".avi",
        ".wmv",
        ".mpg",
        ".mpeg",
        ".ogv",
        ".flv",
        ".3gp",
        ".mts",
    ]
)


def is_recording(path: Path) -> bool:
    return path.suffix.lower() in _RECORDINGS


def format_of(path: Path, given: str | None = None) -> str:
    if given:
        check_choice("format", _ALSO_KNOWN_AS.get(given.lower(), given.lower()), _FORMATS)
    name = given.lower() if given else Path(path.name.lower().removesuffix(".gz")).suffix[1:]
    if name in _SAVE_AS:
        raise DeixisError(f"{path}: .{name} files are not read. Save it as {_SAVE_AS[name]}.")
    return _ALSO_KNOWN_AS.get(name, name if name in _FORMATS else "lines")


def open_document(path: Path, form: str, settings: Settings) -> Document:
    module, class_name = _FORMATS[form]
    return getattr(importlib.import_module(f"deixis.formats.{module}"), class_name)(path, settings)
