"""HTML, alone or within other files. Its tags are never parsed into a tree, so each is written back as it was."""

import html
import re
from collections.abc import Iterator
from itertools import groupby

from deixis.corpus.lines import whole_text
from deixis.formats.base import Block, Document
from deixis.formats.passage import passage_block
from deixis.formats.pieces import Piece, text_pieces

_ROUND_WORDS = "a abbr b bdi big cite del dfn em font i ins label mark q s small span strike strong time tt u"
_BLOCKS = """address article aside blockquote body br button caption center col colgroup dd details div dl dt figcaption
figure footer form h1 h2 h3 h4 h5 h6 head header hr html iframe li link main meta nav ol option p picture section
select source summary table tbody td tfoot th thead title tr ul video"""
_KINDS = dict.fromkeys(_BLOCKS.split(), "break") | dict.fromkeys(_ROUND_WORDS.split(), "open")
_KINDS |= {"img": "point", "wbr": "point", "input": "point"}
_WHOLE = {"code": "atom", "kbd": "atom", "samp": "atom", "var": "atom", "sub": "atom", "sup": "atom", "svg": "point"}
_WHOLE |= {"math": "atom", "pre": "break", "script": "break", "style": "break", "textarea": "break"}
_TAG = re.compile(
    r"""<!--.*?(?:-->|\Z)|<[!?][^<>]*+>|<(/?)([a-zA-Z][\w:-]*+)(?:[^<>"']++|"[^"]*+"|'[^'<>]*+'|['])*+>""", re.DOTALL
)
_NOT_TO_TRANSLATE = re.compile(r"""\btranslate\s*=\s*["']?no\b|\bnotranslate\b""")


def has_html(text: str) -> bool:
    is_known = any((match[2] or "").lower() in _KINDS | _WHOLE for match in _TAG.finditer(text))
    return is_known or any(html.unescape(entity) != entity for entity in re.findall(r"&#?\w++;", text))


def escape_html(text: str) -> str:
    return html.escape(text, quote=False)


def tag_at(text: str, start: int) -> Piece:
    """The tag that starts here; or the whole element, if its content is not to be translated."""
    match = _TAG.match(text, start)
    if match is None or not match[2]:
        return Piece("point", match[0] if match else "<")
    name = match[2].lower()
    kind = _KINDS.get(name, "atom")
    if not match[1] and not match[0].endswith("/>") and (name in _WHOLE or _NOT_TO_TRANSLATE.search(match[0])):
        depth, end = 1, len(text)
        for other in re.compile(rf"<(/?){name}\b[^<>]*+>", re.IGNORECASE).finditer(text, match.end()):
            if (depth := depth + (-1 if other[1] else 1)) == 0:
                end = other.end()
                break
        return Piece(_WHOLE.get(name, "break" if kind == "break" else "atom"), text[start:end])  # type: ignore[arg-type]
    return Piece("close" if kind == "open" and match[1] else kind, match[0], name)  # type: ignore[arg-type]


def html_pieces(text: str) -> Iterator[Piece]:
    position = 0
    while position < len(text):
        match = _TAG.search(text, position)
        for index, part in enumerate(re.split(r"([\r\n]\s*+)", text[position : match.start() if match else None])):
            yield from [Piece("wrap", part)] if index % 2 else text_pieces(part, html.unescape)
        if match is None:
            return
        yield (tag := tag_at(text, match.start()))
        position = match.start() + len(tag.raw)


class Page(Document):
    def blocks(self) -> Iterator[Block]:
        number, text = 1, whole_text((line for _, line in self.lines()), self.path)
        for _, run in groupby(html_pieces(text), lambda piece: piece.kind == "break"):
            pieces = list(run)
            yield passage_block(pieces, self.place(number), self.settings.language, escape_html)
            number += sum(piece.raw.count("\n") for piece in pieces)
