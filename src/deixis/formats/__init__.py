"""Users' files, cut into what is translated and what is not, and put together again. It knows no model.

A format is a subclass of `base.Document` in a module of its own, and one `register` call below, which says what kind of
file it is. The command line and the server ask that registration, and name no format themselves. A plug-in's `Format`
is imported only for a name or an extension that is not simply one of ours.
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from deixis.core import registry
from deixis.core.errors import DeixisError, check_choice

if TYPE_CHECKING:
    from deixis.formats.base import Document, Settings


@dataclass(frozen=True)
class Format:
    name: str  # for --format. It is an extension too
    # "module:Class", imported on demand, so that one format does not wait for another's libraries; or the class.
    reader: "str | type[Document]"
    other_extensions: tuple[str, ...] = ()
    is_table: bool = False  # it has columns or fields, and --column chooses among them
    is_one_document: bool = False  # its segments follow each other, and are context for each other
    is_strings: bool = False  # a program's strings: its segments depend on the target language's plural forms
    is_timed: bool = False  # its segments have `seconds`, so --video can go with it
    is_binary: bool = False  # it needs a file on both sides, not a pipe
    is_served: bool = False  # the server may take it: it opens no file that an upload names
    # Extensions that other kinds of file have too, and the "module:function" that knows such a file by its content.
    shared_extensions: tuple[str, ...] = ()
    recogniser: str = ""


class _Formats(dict[str, Format]):
    """Holds ours, and looks any other name up among the plug-ins."""

    def __missing__(self, name: str) -> Format:
        plugin = registry.find("format", name)
        if plugin is None:
            raise DeixisError(f"No installed plug-in has the format '{name}'. Install its package again.")
        return load_plugin(plugin)


FORMATS = BUILT_IN = _Formats()


def register(file_format: Format) -> None:
    FORMATS[file_format.name] = file_format


def _register_subtitles(name: str, reader: str, other_extensions: tuple[str, ...] = ()) -> None:
    register(Format(name, reader, other_extensions, is_one_document=True, is_timed=True, is_served=True))


def _register_archive(name: str, reader: str, other_extensions: tuple[str, ...] = ()) -> None:
    register(Format(name, reader, other_extensions, is_one_document=True, is_binary=True, is_served=True))


def _register_strings(
    name: str, reader: str, other_extensions: tuple[str, ...] = (), shares: str = "", recogniser: str = ""
) -> None:
    package = "deixis.formats.strings"
    file_format = Format(name, f"{package}.{reader}", other_extensions, is_strings=True, is_served=True)
    if shares:
        file_format = replace(
            file_format, shared_extensions=(shares,), recogniser=f"{package}.recognising:{recogniser}"
        )
    register(file_format)


register(Format("lines", "deixis.formats.segments:Lines"))
register(Format("prose", "deixis.formats.prose:Prose", is_one_document=True, is_served=True))
register(Format("markdown", "deixis.formats.markdown:Markdown", ("md", "mdx"), is_one_document=True, is_served=True))
register(Format("html", "deixis.formats.html:Page", ("htm", "xhtml"), is_one_document=True, is_served=True))
_register_subtitles("srt", "deixis.formats.subrip:SubRip")
_register_subtitles("vtt", "deixis.formats.subrip:WebVtt", ("webvtt",))
_register_subtitles("ass", "deixis.formats.substation:SubStation", ("ssa",))
_register_archive("docx", "deixis.formats.word:WordDocument", ("docm", "dotx"))
_register_archive("pptx", "deixis.formats.slides:Presentation", ("pptm", "ppsx", "potx"))
_register_archive("epub", "deixis.formats.epub:Book")
register(Format("csv", "deixis.formats.delimited:Delimited", is_table=True))
register(Format("tsv", "deixis.formats.delimited:Delimited", is_table=True))
register(Format("xlsx", "deixis.formats.workbook:Workbook", ("xlsm",), is_table=True, is_binary=True))
register(Format("jsonl", "deixis.formats.segments:Records", ("ndjson", "json"), is_table=True))
_register_strings("po", "po:Catalogue", ("pot",))
_register_strings("xliff", "xliff:Xliff", ("xlf",), shares="xml", recogniser="is_xliff")
_register_strings("nested-json", "nested_json:NestedJson", ("arb", "jsonc"), shares="json", recogniser="is_nested_json")
_register_strings("yaml", "yaml_file:Yaml", ("yml",))
_register_strings("android", "android:Resources", shares="xml", recogniser="is_android")
_register_strings("properties", "properties:Properties")

# What to do with a file that no registered format reads.
_SAVE_AS = {
    **dict.fromkeys(["xls", "ods", "numbers"], "XLSX"),
    **dict.fromkeys(["doc", "odt", "pages"], "DOCX"),
    **dict.fromkeys(["ppt", "odp"], "PPTX"),
    "pdf": "text",
}
_SOUND = "wav flac mp3 m4a aac ogg oga opus wma aif aiff amr caf mka"
_VIDEO = "mp4 m4v mov mkv webm avi wmv mpg mpeg ogv flv 3gp mts m2ts"
_RECORDINGS = frozenset(_SOUND.split() + _VIDEO.split())


def is_recording(path: Path) -> bool:
    return path.suffix.lower().removeprefix(".") in _RECORDINGS


def load_plugin(plugin: registry.Plugin) -> Format:
    from deixis.formats.base import Document

    file_format = plugin.load()
    if not isinstance(file_format, Format) or file_format.name != plugin.name:
        raise plugin.broken(f'it must be a deixis.plugins.Format("{plugin.name}", ...)')
    replace(plugin, target=file_format.reader).load_class(Document)
    if file_format.shared_extensions:
        replace(plugin, target=file_format.recogniser).load()
    for extension in (file_format.name, *file_format.other_extensions):
        if owner := _ours_with_extension(extension):
            raise plugin.broken(f".{extension} belongs to the format '{owner}'")
    return file_format


def _plugged_in() -> list[Format]:
    """Those that can be used. The others get a notice, since the file at hand may be one of theirs."""
    formats = []
    for name in registry.names("format"):
        try:
            if plugin := registry.find("format", name, FORMATS):
                formats.append(load_plugin(plugin))
        except DeixisError as error:
            registry.notify_once(str(error))
    return formats


def format_names(condition: Callable[[Format], bool]) -> list[str]:
    return [name for name, file_format in FORMATS.items() if condition(file_format)]


def listed_formats(with_plugins: bool = True) -> str:
    plugin_names = registry.names("format") if with_plugins else []
    *others, last = dict.fromkeys([*FORMATS, *plugin_names])
    return f"{', '.join(others)} or {last}"


def format_help() -> str:
    return f"{listed_formats(with_plugins=False)}. By default, by extension."


def format_of(path: Path, chosen: str | None = None) -> str:
    """As `format_by_name`, but where formats share the extension, a file that exists is told by its content."""
    return recognised(path, chosen.lower() if chosen else extension_of(path)) or format_by_name(path, chosen)


def recognised(path: Path, extension: str) -> str | None:
    """The format that the file's content shows, among those that share this extension."""
    candidates = list(FORMATS.values())
    is_shared = any(extension in file_format.shared_extensions for file_format in candidates)
    if is_shared or (extension and not _ours_with_extension(extension)):
        candidates = _plugged_in() + candidates  # a plug-in's test is the narrower
    for file_format in candidates:
        may_be = extension in file_format.shared_extensions and path.is_file()
        if may_be and pkgutil.resolve_name(file_format.recogniser)(path):
            return file_format.name
    return None


def extension_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix.removeprefix(".")


def format_by_name(path: Path, chosen: str | None = None) -> str:
    """The name of the file's format: the one `chosen` with --format, or its extension's, or else "lines"."""
    if chosen:
        name = _with_extension(chosen.lower()) or chosen.lower()
        check_choice("format", name, [*FORMATS, *registry.names("format")])
        return name
    extension = extension_of(path)
    registered = _with_extension(extension)
    if registered is None and extension in _SAVE_AS:
        raise DeixisError(
            f"{path}: .{extension} files are not read. Save it as {_SAVE_AS[extension]}. The known formats are "
            f"{listed_formats()}; if it is plain text, pass --format lines."
        )
    return registered or "lines"


def _with_extension(extension: str) -> str | None:
    ours = _ours_with_extension(extension)
    if plugin := registry.find("format", extension, [extension] if ours else []):
        return load_plugin(plugin).name
    if ours:
        return ours
    if not extension:
        return None
    owners = [file_format.name for file_format in _plugged_in() if extension in file_format.other_extensions]
    if len(owners) > 1:
        raise DeixisError(f"The plug-in formats {' and '.join(owners)} both read .{extension}. Choose with --format.")
    return owners[0] if owners else None


def _ours_with_extension(extension: str) -> str | None:
    for name, file_format in FORMATS.items():
        if extension == name or extension in file_format.other_extensions:
            return name
    return None


def open_document(path: Path, format_name: str, settings: "Settings") -> "Document":
    reader = FORMATS[format_name].reader
    document_class = pkgutil.resolve_name(reader) if isinstance(reader, str) else reader
    if format_name not in BUILT_IN:
        from deixis.formats.contract import checked

        document_class = checked(document_class)
    return document_class(path, settings)
