"""Translation memories in TMX: reading any tool's, and writing version 1.4.

A file is read a unit at a time, and loads no entity and no DTD. Paired inline codes are dropped, for the formats
project tags themselves. A standalone code may be a variable or a mere tag, so a text is given with and without those.
"""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from lxml import etree

from deixis.core.errors import DeixisError
from deixis.core.files import check_version, replacing
from deixis.corpus.decoding import Decoder, xml_encoding
from deixis.corpus.lines import clean, opened
from deixis.corpus.sheets import Element

VERSION = 1
_VERSION_PROPERTY = "x-deixis-version"
_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_DECLARATION = re.compile(r"\A\ufeff?(\s*)(?:<\?xml\s[^>]*>)?")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Variant(NamedTuple):
    language: str  # in lower case, such as de-de
    text: str  # with the content of its standalone codes
    bare_text: str


class Unit(NamedTuple):
    variants: list[Variant]
    changed: str = ""  # such as 20240131T120000Z, so that later sorts later


def read_tmx(path: Path, encoding: str | None = None, language: str | None = None) -> Iterator[Unit]:
    """`encoding` holds only if the file is not UTF-8 and declares no other. Without it, `language` guides the guess."""
    for element in _elements(path, encoding, language):
        if etree.QName(element).localname == "tu":
            yield _unit(element)


def is_written_by_deixis(path: Path) -> bool:
    header = next(_elements(path), None)
    return header is not None and _version_in(header) is not None


def _elements(path: Path, encoding: str | None = None, language: str | None = None) -> Iterator[Element]:
    """The header and the units. Each is dropped once it has been used."""
    parser = etree.XMLPullParser(
        tag=("{*}header", "{*}tu"), encoding="utf-8", resolve_entities=False, load_dtd=False, no_network=True
    )
    is_checked = False
    try:
        for block in _as_utf8(path, Decoder.utf8_or(str(path), encoding, language, xml_encoding)):
            parser.feed(block)
            for _, element in parser.read_events():
                if not is_checked:
                    _check_start(element, path)
                    is_checked = True
                yield element
                element.clear()
                while element.getprevious() is not None:
                    del element.getparent()[0]
        _check_start(parser.close(), path)
    except etree.XMLSyntaxError as error:
        raise DeixisError(f"{path} is not well-formed XML: {error.msg}. Export the memory again as TMX.") from error
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise DeixisError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def _as_utf8(path: Path, decoder: Decoder) -> Iterator[bytes]:
    """Without its declaration, which a file keeps when it is saved in another encoding."""
    with opened(path) as file:
        for number, text in enumerate(decoder.decode(file)):
            if number == 0:
                text = _DECLARATION.sub(r"\1", text)
            yield text.encode("utf-8", "surrogateescape")  # the parser names the line of a bad byte


def _check_start(element: Element, path: Path) -> None:
    tree = element.getroottree()
    declarations = tree.docinfo.internalDTD
    if declarations is not None and declarations.entities():
        raise DeixisError(f"{path} declares XML entities, which are never loaded. Remove them.")
    if etree.QName(tree.getroot()).localname != "tmx":
        raise DeixisError(f"{path} is XML, but not TMX. Export the memory as TMX.")
    check_version(path, _version_in(element) or 0, VERSION)


def _version_in(header: Element) -> int | None:
    text = header.findtext(f"{{*}}prop[@type='{_VERSION_PROPERTY}']", "")
    return int(text) if re.fullmatch("[0-9]{1,9}", text) else None


def _unit(element: Element) -> Unit:
    variants = []
    for variant in element.iterfind("{*}tuv"):
        segment = variant.find("{*}seg")
        language = variant.get(_LANG) or variant.get("lang") or ""  # TMX 1.1 has the second
        if segment is not None:
            text = clean(_text_of(segment, with_codes=True))
            bare_text = clean(_text_of(segment, with_codes=False)) if len(segment) else text
            variants.append(Variant(language.strip().lower().replace("_", "-"), text, bare_text))
    return Unit(variants, element.get("changedate") or element.get("creationdate") or "")


def _text_of(element: Element, with_codes: bool) -> str:
    parts = [element.text or ""]
    for child in element:
        name = etree.QName(child).localname if isinstance(child.tag, str) else ""
        if name == "hi":
            parts.append(_text_of(child, with_codes))
        elif name == "ph" and with_codes:
            parts.append(child.text or "")
        parts.append(child.tail or "")
    return "".join(parts)


def write_tmx(path: Path, units: Iterable[Unit], source_language: str, tool_version: str) -> None:
    header = etree.Element(
        "header",
        {
            "creationtool": "deixis",
            "creationtoolversion": tool_version,
            "segtype": "sentence",
            "o-tmf": "deixis",
            "adminlang": "en",
            "srclang": source_language,
            "datatype": "plaintext",
        },
    )
    etree.SubElement(header, "prop", type=_VERSION_PROPERTY).text = str(VERSION)
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with replacing(path) as scratch, opener(scratch, "wb") as file, etree.xmlfile(file, encoding="UTF-8") as writer:
        writer.write_declaration()
        with writer.element("tmx", version="1.4"):
            writer.write("\n", header, "\n")
            with writer.element("body"):
                for unit in units:
                    writer.write("\n", _element_of(unit))
                writer.write("\n")


def _element_of(unit: Unit) -> Element:
    element = etree.Element("tu")
    for variant in unit.variants:
        child = etree.SubElement(element, "tuv", {_LANG: variant.language})
        etree.SubElement(child, "seg").text = _NOT_XML.sub("", variant.text)
    return element
