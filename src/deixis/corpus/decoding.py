"""Bytes to text, as they stream in.

A byte-order mark decides the encoding; or else the user does; or else the text is UTF-8, or what the file declares.
Only for a file that is none of these is charset-normalizer asked for a guess, and the user is told of it. ASCII reads
the same in every code page, so the question waits for the first block that holds anything else, and a pipe is never
read twice.
"""

import codecs
import io
import math
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from deixis.core.errors import DeixisError
from deixis.core.languages import base_language
from deixis.core.notices import notify

if TYPE_CHECKING:  # most files are UTF-8 with no mark, and need not wait for this library
    from charset_normalizer import CharsetMatch

GUESS_ADVICE = " If that is wrong, pass --encoding."
XML_ENCODING = re.compile(r"""\ufeff?\s*<\?xml[^>]*?encoding\s*=\s*["']([\w.:-]+)""")

_BLOCK = 1 << 16
# A few words are too little for statistics, so the library chooses only among the code pages of the text's language.
_LATIN_PAGES = {
    "cp1252": "af ca da de en es eu fi fr ga gl id is it ms nb nl nn no pt sv sw",
    "cp1250": "bs cs hr hu pl ro sk sl sq sr",
    "iso8859_2": "bs cs hr hu pl ro sk sl sq sr",
    "cp1254": "az tr",
    "cp1257": "et lt lv",
}
_OTHER_PAGES = {
    "cp1251": "be bg mk ru sr uk",
    "koi8_r": "ru",
    "cp866": "ru",
    "cp1253": "el",
    "cp1255": "he",
    "cp1256": "ar fa ur",
    "cp874": "th",
    "cp932": "ja",
    "euc_jp": "ja",
    "gb18030": "zh",
    "cp950": "zh",
    "cp949": "ko",
}
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{4}")  # a Latin alphabet has ASCII letters between its accented ones
_ENOUGH_TO_TELL_ALPHABETS = 500  # bytes
_WORD_BEYOND_ASCII = re.compile(r"\w{0,12}[^\x00-\x7f]+\w{0,12}")


class Decoder:
    """Decodes one stream. Bad bytes become lone surrogates, so that the reader can name their line."""

    def __init__(
        self,
        name: str,
        encoding: str | None,
        language: str | None = None,
        declared: Callable[[bytes], str | None] = lambda start: None,
    ) -> None:
        """With no `encoding`, it takes what the stream's start has `declared`, or guesses among the code pages of
        `language`. `name` is for its notice.
        """
        self._declared = declared
        self.name = name
        self.encoding = encoding or "utf-8"  # final once the stream has been read
        self.is_guess = False
        self._may_guess = encoding is None
        self._language = base_language(language.lower()) if language else None
        self._legacy_encoding: str | None = None

    @classmethod
    def utf8_or(
        cls,
        name: str,
        encoding: str | None,
        language: str | None = None,
        declared: Callable[[bytes], str | None] = lambda start: None,
    ) -> "Decoder":
        """For a file that may come from other hands than the input: `encoding` is its own only if UTF-8 is not."""
        decoder = cls(name, None, language, declared)
        decoder._legacy_encoding = encoding
        return decoder

    def decode(self, stream: io.BufferedIOBase) -> Iterator[str]:
        block = stream.read(_BLOCK)
        marked = _marked_encoding(block)
        # A file that was saved again as UTF-8 often keeps its old declaration.
        is_utf8 = not block.isascii() and _is_mostly_utf8(block)
        declared = self._declared(block) if self._may_guess and not is_utf8 else None
        if marked:
            self.encoding = marked
        elif declared:
            self.encoding = declared
        elif self._may_guess:
            while block and block.isascii() and b"\0" not in block:
                yield block.decode("ascii")
                block = stream.read(_BLOCK)
            block += stream.readline(_BLOCK)  # so that the sample does not end within a character
            if not _is_mostly_utf8(block):
                self._choose_legacy_encoding(block)
        decoder = _incremental_decoder(self.encoding)
        if not self._may_guess:
            self._notice_utf8(block)
        while block:
            yield decoder.decode(block)
            block = stream.read(_BLOCK)
        yield decoder.decode(b"", final=True)

    def _choose_legacy_encoding(self, sample: bytes) -> None:
        """If none fits, it stays UTF-8, and the reader refuses the first line that is not."""
        if self._legacy_encoding:
            self.encoding = self._legacy_encoding
            return
        match = _guess(sample, self._language)
        if match is None:
            return
        self.encoding = match.encoding
        self.is_guess = True
        code_page = match.encoding.replace("cp125", "Windows-125")
        words = _WORD_BEYOND_ASCII.findall(str(match))[:3]
        message = f"{self.name} is not UTF-8, and is read as {code_page} ({', '.join(words):.40})."
        notify("encoding", message + GUESS_ADVICE)

    def _notice_utf8(self, sample: bytes) -> None:
        """One --encoding holds for all of a command's files, and a code page can garble UTF-8 with no error."""
        is_code_page = not codecs.lookup(self.encoding).name.startswith("utf")
        if is_code_page and not sample.isascii() and _is_mostly_utf8(sample):
            message = f"{self.name} is read as {self.encoding}, but looks like UTF-8. If it is, leave out --encoding."
            notify("encoding", message)


def declared_code_page(name: str) -> str | None:
    """The codec that a file declares. None for UTF-8, for ASCII, which is part of it, and for an unknown name."""
    try:
        codec = codecs.lookup(name).name
    except LookupError:
        return None
    if codec.startswith("utf") or codec == "ascii":
        return None
    return codec


def xml_encoding(start: bytes) -> str | None:
    """What the start of an XML file declares, or shows: there UTF-16 needs no byte-order mark."""
    if start.startswith((b"<\0", b"\0<")):
        return "utf-16-le" if start[0] else "utf-16-be"
    match = XML_ENCODING.match(start.decode("latin-1"))
    return declared_code_page(match[1]) if match else None


def language_for_guess(*languages: str | None) -> str | None:
    """Which language tells the code page of a file that holds several: Windows-1252 could not spell the others."""
    known = [language for language in languages if language]
    for language in known:
        if language not in _LATIN_PAGES["cp1252"].split():
            return language
    return known[0] if known else None


def _guess(sample: bytes, language: str | None) -> "CharsetMatch | None":
    import charset_normalizer

    if b"\0" in sample:  # binary, or UTF-16 with no mark
        return None
    telling = b"\n".join(line for line in sample.splitlines() if not line.isascii())
    offered = _code_pages(telling, language)
    # No threshold: a price list is "messy" in its right code page too.
    matches = charset_normalizer.from_bytes(telling, cp_isolation=offered, threshold=math.inf)
    best = matches.best()
    # The commonest code page is offered first, and gives way only to a reading that is clearly better.
    for match in matches:
        if offered[0] in match.could_be_from_charset and best and not _is_clearly_better(best, match):
            return match
    return best


def _is_clearly_better(match: "CharsetMatch", usual: "CharsetMatch") -> bool:
    if match.coherence > usual.coherence + 0.02:  # it is more like some language, by the library's own margin
        return True
    # Among Latin code pages, less mess only means that signs such as £ became letters.
    return match.chaos < usual.chaos and usual.encoding not in _LATIN_PAGES


def _code_pages(sample: bytes, language: str | None) -> list[str]:
    """The language's, in the sample's script; or, if it has none there, all those of that script."""
    own_latin = [page for page, languages in _LATIN_PAGES.items() if language in languages.split()]
    own_other = [page for page, languages in _OTHER_PAGES.items() if language in languages.split()]
    if _OTHER_SCRIPT.search(sample):
        return own_other or [*_OTHER_PAGES, *own_latin]
    if own_latin or own_other:
        return own_latin or own_other  # a short word of another script looks Latin too
    if len(sample) < _ENOUGH_TO_TELL_ALPHABETS:
        return ["cp1252"]
    return list(_LATIN_PAGES)


def _marked_encoding(start: bytes) -> str | None:
    """The encoding that a byte-order mark gives. It decodes the mark too, so that a writer can put it back."""
    if start[:4].isascii():
        return None
    from charset_normalizer.utils import identify_sig_or_bom

    encoding, mark = identify_sig_or_bom(start)
    if encoding is None or mark.isascii():  # UTF-7's mark is also ordinary text
        return None
    if encoding in ("utf_16", "utf_32"):
        encoding += "_le" if mark.startswith(codecs.BOM_LE) else "_be"
    return codecs.lookup(encoding).name


def _is_mostly_utf8(sample: bytes) -> bool:
    """UTF-8 with a few damaged bytes is refused at their line: any code page would garble all the rest of it."""
    readable = sample.decode("utf-8", "ignore")
    bad_bytes = len(sample) - len(readable.encode()) + sample.count(0)
    good_characters = len(readable) - len(readable.encode("ascii", "ignore"))
    return good_characters >= bad_bytes


def _incremental_decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        b"a".decode(encoding, "ignore")  # refuses codecs that are not for text, too
    except LookupError:
        raise DeixisError(f"Unknown encoding '{encoding}'. Common ones: utf-8, cp1252, latin-1, utf-16.") from None
    return codecs.getincrementaldecoder(encoding)("surrogateescape")
