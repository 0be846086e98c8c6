"""The lower-cased, Moses-tokenised form of Multi30k's `tok` files, in which papers report BLEU."""

import re
from functools import cache

from deixis.core.languages import base_language
from deixis.corpus.masking import MASK

_MASK_AS_WORD = "deixismaskedword"
_ESCAPE = re.compile(r"&(?:amp|apos|quot|lt|gt|#91|#93|#124);")
_NEEDS_ESCAPE = re.compile(r"""[&'"<>\[\]|]""")


class Moses:
    def __init__(self, language: str) -> None:
        import sacremoses  # slow to import, and most models never need it

        self._normaliser = sacremoses.MosesPunctNormalizer(language)
        self._tokeniser = sacremoses.MosesTokenizer(language)
        self._detokeniser = sacremoses.MosesDetokenizer(language)

    def tokenise(self, text: str) -> str:
        """Text that is already in this form passes unchanged, and so does a mask."""
        return self._tokenise(text.replace(MASK, _MASK_AS_WORD)).replace(_MASK_AS_WORD, MASK)

    def _tokenise(self, text: str) -> str:
        # Moses alone would escape its own escapes again, and cut them up.
        if text == text.lower() and _ESCAPE.search(text) and not _NEEDS_ESCAPE.search(_ESCAPE.sub("", text)):
            return text
        # The Perl script sees the line end, and one rule for closing quotes depends on it.
        return self._tokeniser.tokenize(self._normaliser.normalize(text.lower() + "\n"), return_str=True)

    def detokenise(self, text: str) -> str:
        return self._detokeniser.detokenize(text.split())


@cache
def moses(language: str | None) -> Moses:
    return Moses(base_language(language or "en"))
