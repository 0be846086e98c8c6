"""XML with the place of every element in the file's text.

lxml says whether the file is well-formed, but not where its elements start and end, so a sound file is then cut into
tags here. No DTD or entity is loaded or expanded: a reference to one is kept, as a placeholder.
"""

import html
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from xml.sax.saxutils import escape

from lxml import etree

from deixis.core.errors import DeixisError
from deixis.corpus.decoding import XML_ENCODING, xml_encoding
from deixis.formats.base import kept
from deixis.formats.pieces import Piece
from deixis.formats.strings.base import LINE_END, Edit, StringsFile
from deixis.formats.strings.tokens import MARKS

_QUOTED = r""""[^"]*+"|'[^']*+'"""
_TOKEN = re.compile(
    rf"""(?P<comment><!--.*?-->) | (?P<cdata><!\[CDATA\[.*?\]\]>)
       | (?P<instruction><\?.*?\?> | <!DOCTYPE(?:{_QUOTED}|\[(?:<!--.*?-->|<\?.*?\?>|{_QUOTED}|[^\]])*+\]|[^>])*+>)
       | (?P<end></[^>]*+>) | (?P<start><(?P<tag>[^\s/>]++)(?:{_QUOTED}|[^>])*+>)
       | (?P<entity>&(?!(?:amp|lt|gt|quot|apos);|\#)[^;]++;)
       | (?P<text>(?:[^<&]++|&(?:amp|lt|gt|quot|apos|\#\w++);)++)""",
    re.VERBOSE | re.DOTALL,
)
_ATTRIBUTE = re.compile(rf"([^\s=]++)\s*=\s*({_QUOTED})")
_REFERENCE = re.compile(r"&(?:#x(\w+)|#(\d+)|amp|lt|gt|quot|apos);")
_CDATA_START = "<![CDATA["
_CDATA_END = "]]>"


@dataclass
class Node:
    kind: str  # element, text, cdata, comment, instruction or entity
    start: int
    end: int
    # The rest is for elements. The content of <a/> is empty, and lies at its end.
    tag: str = ""
    content_start: int = 0
    content_end: int = 0
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Node"] = field(default_factory=list)

    @property
    def name(self) -> str:
        """Without its prefix."""
        return self.tag.rpartition(":")[2]

    def elements(self, *names: str) -> list["Node"]:
        return [child for child in self.children if child.name in names]

    def descendants(self, *names: str) -> Iterator["Node"]:
        for child in self.children:
            if child.name in names:
                yield child
            yield from child.descendants(*names)


@dataclass
class Content:
    """An element's content as a message's text, in which one character stands for each inline tag."""

    text: str = ""
    marks: dict[str, Piece] = field(default_factory=dict)
    is_cdata: bool = False  # all of it is one such section


def _unescaped(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        if match[1] or match[2]:
            return chr(int(match[1], 16) if match[1] else int(match[2]))
        return html.unescape(match[0])

    return _REFERENCE.sub(character, LINE_END.sub("\n", text))


class XmlFile(StringsFile):
    @staticmethod
    def declared_encoding(start: bytes) -> str | None:
        return xml_encoding(start)

    def declaring_utf8(self, text: str) -> str:
        match = XML_ENCODING.match(text)
        if match is None or match[1].lower() == "utf-8":
            return text
        return text[: match.start(1)] + "UTF-8" + text[match.end(1) :]

    def root(self, name: str, kind: str) -> Node:
        """The root element, which must have this name. `kind` is what the file should be, for messages."""
        self._check_well_formed()
        open_nodes = [Node("element", 0, 0)]
        for token in _TOKEN.finditer(self.text):
            if token["end"]:
                closed = open_nodes.pop()
                closed.content_end, closed.end = token.span()
            elif token["start"]:
                element = Node("element", token.start(), token.end(), token["tag"], token.end(), token.end())
                for key, value in _ATTRIBUTE.findall(self.text, token.end("tag"), token.end()):
                    element.attributes[key] = _unescaped(value[1:-1])
                open_nodes[-1].children.append(element)
                if not token[0].endswith("/>"):
                    open_nodes.append(element)
                self.check_depth(len(open_nodes) - 1, token.start())
            else:
                open_nodes[-1].children.append(Node(str(token.lastgroup), token.start(), token.end()))
        root = next(node for node in open_nodes[0].children if node.tag)
        if root.name != name:
            raise self.error(root.start, f"{kind} starts with <{name}>, not <{root.tag}>. Check its name, or --format.")
        return root

    def _check_well_formed(self) -> None:
        parser = etree.XMLParser(encoding="utf-8", resolve_entities=False, load_dtd=False, no_network=True)
        content = self.text.strip().removesuffix("\x1a")
        try:
            etree.fromstring(content.encode(), parser)
        except etree.XMLSyntaxError as error:
            line = self.line_of(self.text.find(content)) + max(error.lineno, 1) - 1
            problem = error.msg.partition(", line ")[0].strip()
            if "depth" in problem:
                self.check_depth(len(content), 0)
            raise DeixisError(f"{self.name}, line {line}: not well-formed XML ({problem}). Mend it.") from None

    def raw(self, node: Node) -> str:
        return self.text[node.start : node.end]

    def text_of(self, node: Node) -> str:
        """The characters in a node, with no markup."""
        if node.kind == "text":
            return _unescaped(self.raw(node))
        if node.kind == "cdata":
            return LINE_END.sub("\n", self.raw(node)[len(_CDATA_START) : -len(_CDATA_END)])
        return "".join(map(self.text_of, node.children))

    def content(self, element: Node, classify: Callable[[Node], Piece]) -> Content:
        """`classify` says what an inline element is: a `text` or a `break` for one whose tags go round more of the
        message, as a pair or as two breaks; or else the kind of the one piece that it is, with its content.
        """
        filled = [child.kind for child in element.children if self.raw(child).strip()]
        content = Content(is_cdata=filled == ["cdata"])
        taken = set(self.text_of(element))
        free = (chr(code) for code in MARKS if chr(code) not in taken)

        def mark(piece: Piece) -> str:
            character = next(free, None)
            if character is None:
                raise self.error(element.start, f"over the limit of {len(MARKS):,} tags in one string. Split it up.")
            content.marks[character] = piece
            return character

        def text_in(node: Node) -> str:
            if node.kind in ("text", "cdata"):
                return self.text_of(node)
            if node.kind != "element":
                return mark(Piece("placeholder" if node.kind == "entity" else "point", self.raw(node)))
            piece = classify(node)
            if piece.kind not in ("text", "break"):
                return mark(piece._replace(raw=self.raw(node)))
            opening = Piece("open", self.text[node.start : node.content_start], str(node.start))
            closing = Piece("close", self.text[node.content_end : node.end], str(node.start))
            if piece.kind == "break":
                opening = Piece("break", opening.raw)
                closing = Piece("break", closing.raw)
            return mark(opening) + "".join(map(text_in, node.children)) + mark(closing)

        content.text = "".join(map(text_in, element.children))
        return content

    def written(self, text: str, content: Content) -> str:
        """A translation of `content`, as XML. A character that the encoding lacks is written as a reference."""
        if content.is_cdata and self.can_encode(text):
            inside = text.replace(_CDATA_END, f"]]{_CDATA_END}{_CDATA_START}>").replace("\n", self.line_end)
            return _CDATA_START + inside + _CDATA_END
        parts = []
        for character in text:
            if character in content.marks:
                parts.append(content.marks[character].raw)
            elif character == "\r" or not self.can_encode(character):
                parts.append(f"&#{ord(character)};")
            else:
                parts.append(escape(character, {"\n": self.line_end}))
        return "".join(parts)

    def start_tag(self, element: Node, changes: Mapping[str, str]) -> str:
        """Its start tag, with these attributes set. The values need no escaping."""
        tag = self.text[element.start : element.content_start]
        for name, value in changes.items():
            old = [match for match in _ATTRIBUTE.finditer(tag, len(element.tag) + 1) if match[1] == name]
            if old:
                tag = tag[: old[0].start(2) + 1] + value + tag[old[0].end(2) - 1 :]
            else:
                end = len(tag.removesuffix(">").removesuffix("/").rstrip())
                tag = f'{tag[:end]} {name}="{value}"{tag[end:]}'
        return tag

    def attribute_edit(self, element: Node, changes: Mapping[str, str]) -> Edit:
        return Edit(element.start, element.content_start, kept(self.start_tag(element, changes)))
