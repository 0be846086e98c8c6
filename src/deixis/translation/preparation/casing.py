"""Text in capitals, in title case or with no punctuation, shown to a model as an ordinary sentence.

A word's usual case comes from the model's own vocabulary: the spelling that takes the fewest tokens is the one that
it saw most. A dictionary settles a tie.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import regex

from deixis.core.languages import base_language
from deixis.corpus.glossary import Glossary
from deixis.corpus.verbatim import NUMBER, VERBATIM, edited
from deixis.translation.backend import Backend, Side
from deixis.translation.context.dictionary import lemma_in_any_case
from deixis.translation.preparation.rewrite import Rewrite

_WORD = regex.compile(r"(?<![\w'’])\p{L}++(?!\w)")  # not the "s" of "it's", nor part of a code
_FIRST_LETTER = regex.compile(r"^(\P{Alnum}*)(\p{L})")
_AFTER_A_STOP = regex.compile(r"(?<=[.!?] )\p{Ll}")
_STOP = regex.compile(r"(?<!\.)[.。]$")
_SMALL_WORDS = frozenset("a an and as at but by for from in into of on or over the to vs with".split())  # noqa: SIM905
CODE = regex.compile(
    r"""(?x) [A-Za-z] | X{1,4}[SL] | x{1,4}[sl]          # a letter, a size
    | [B-DF-HJ-NP-TV-XZ]{2,5}                             # capitals with no vowel
    | (?i:[kmc]?[gml]|k?w|mah|[kmgt]b|[kmg]?hz|oz|lbs?|ft|px|dpi|rpm)  # a unit's symbol
    """
)
_SHOUTED_RUN = regex.compile(r"\b\p{Lu}{2,}(?:[,:]? \p{Lu}{2,}\b){2}")  # three words; fewer may be acronyms
_AFTER_A_NUMBER = regex.compile(r"(?<=\d ?)\p{L}++(?!\w)")
_LONGEST_NAME = 3  # words
_LEAST_CAPTION = 3  # words


@dataclass(frozen=True)
class Casing:
    backend: Backend
    glossary: Glossary | None = None

    def normalised(self, text: str) -> Rewrite:
        words = [match[0] for match in self._words(text)]
        cased = [word for word in words if word.lower() != word.upper()]
        if cased and all(word.isupper() for word in cased) and sum(map(len, cased)) > 1:
            return self._from_capitals(text)
        if _SHOUTED_RUN.search(text) and any(self._usual(word, True).islower() for word in cased if word.isupper()):
            return Rewrite([self._without_shouting(text)], lambda translations: ending_like(text, translations[0]))
        if _is_title(cased) and not text.endswith(".") and not self._is_name(cased):
            return Rewrite([self.truecased(text)], lambda translations: ending_like(text, translations[0]))
        if len(cased) >= _LEAST_CAPTION and text[0].islower() and (text.islower() or text[-1].isalnum()):
            return self._from_lower_case(text)
        if text[0].isupper() and text.endswith((".", "!", "?")):
            return Rewrite([text], lambda translations: self._as_sentence(translations[0], text))
        return Rewrite.unchanged(text)

    def truecased(self, text: str, starts_sentence: bool = True) -> str:
        """With each word in its usual case."""
        is_shouted = not any(map(str.islower, "".join(match[0] for match in self._words(text))))
        edits = [(match.start(), match.end(), self._usual(match[0], is_shouted)) for match in self._words(text)]
        if is_shouted:  # what follows an apostrophe, too
            edits += [
                (match.start(), match.end(), match[0].lower())
                for match in regex.finditer(r"(?<=\p{L}['’])\p{Lu}+", text)
            ]
        text = _AFTER_A_STOP.sub(lambda match: match[0].upper(), edited(text, edits))
        return self.capitalised(text) if starts_sentence else text

    def capitalised(self, text: str) -> str:
        return self._with_first_letter(text, str.upper)

    def uncapitalised(self, translation: str, source: str) -> str:
        """Unless its first word is one that always has a capital, as a name or a German noun has."""
        first = _WORD.search(translation)
        if not first or not first[0].istitle() or first[0] == "I" or first[0] in _WORD.findall(source):
            return translation
        capitalises_nouns = base_language(self.backend.info.target_language or "") in ("de", "lb")
        if capitalises_nouns and self._is_noun_or_name(first[0]):
            return translation
        return self._with_first_letter(translation, str.lower)

    def _as_sentence(self, translation: str, source: str) -> str:
        """With a capital, which a model leaves out where that spelling is rare: "öffnen Sie die Datei"."""
        first = _WORD.match(translation)
        if not first or not first[0].islower() or first[0] in _WORD.findall(source):
            return translation
        if self.glossary and any(translation.startswith(wanted) for _, _, wanted in self.glossary.find(source)):
            return translation
        return self.capitalised(translation)

    def _from_capitals(self, text: str) -> Rewrite:
        kept = self._kept(text)
        fixed = [text[start:end] for start, end in kept]
        if self.glossary:
            fixed += [wanted for _, _, wanted in self.glossary.find(text)]
        return Rewrite(
            [self.truecased(text)], lambda translations: _in_capitals(ending_like(text, translations[0]), fixed)
        )

    def _without_shouting(self, text: str) -> str:
        """Runs of capitals within ordinary text, in their usual case. The translation has no such emphasis."""
        words = [match for match in self._words(text) if match[0].isupper()]
        return self.capitalised(
            edited(text, [(word.start(), word.end(), self._usual(word[0], True)) for word in words])
        )

    def _from_lower_case(self, text: str) -> Rewrite:
        is_unpunctuated = text[-1].isalnum()
        sentence = self.truecased(text) if text.islower() else self.capitalised(text)

        def restore(translations: Sequence[str]) -> str:
            translation = self.uncapitalised(translations[0], self.truecased(text, starts_sentence=False))
            return ending_like(text, translation)

        return Rewrite([sentence + "." if is_unpunctuated else sentence], restore)

    def _usual(self, word: str, is_shouted: bool) -> str:
        """Where the writer had a choice of case, it changes only on good evidence."""
        lower, title, upper = self._lengths(word, "source")
        if lower == title <= upper and (is_shouted or word.istitle()) and self._is_proper_noun(word):
            return word.capitalize()
        if is_shouted or word.islower():
            spellings = {upper: word.upper(), title: word.capitalize(), lower: word.lower()}  # of equals, the last
            return spellings[min(spellings)]
        if word.istitle() and (lower < title or lower == 1):
            return word.lower()
        return word

    def _is_proper_noun(self, word: str) -> bool:
        """By a dictionary, for where the vocabulary has both spellings."""
        lemma = lemma_in_any_case(word.lower(), base_language(self.backend.info.source_language or ""))
        return lemma is not None and lemma.istitle()

    def _is_name(self, words: Sequence[str]) -> bool:
        """A few words, of which one is seldom in lower case."""
        return len(words) <= _LONGEST_NAME and any(self._usual(word, False).istitle() for word in words)

    def _is_noun_or_name(self, word: str) -> bool:
        """For a word of the translation. One that is in pieces however it is written is looked up."""
        lower, title, _ = self._lengths(word, "target")
        if min(lower, title) == 1:
            return lower > 1
        lemma = lemma_in_any_case(word, base_language(self.backend.info.target_language or ""))
        return lemma is None or not lemma.islower()

    def _lengths(self, word: str, side: Side) -> list[int]:
        return [self.backend.length(spelling, side) for spelling in (word.lower(), word.capitalize(), word.upper())]

    def _kept(self, text: str) -> list[tuple[int, int]]:
        """The spans whose case means something: addresses, placeholders, codes and units."""
        spans = [match.span() for match in VERBATIM.finditer(text)]
        spans += [match.span() for match in _AFTER_A_NUMBER.finditer(text) if CODE.fullmatch(match[0])]
        return spans + [match.span() for match in NUMBER.finditer(text) if match["code"]]

    def _words(self, text: str) -> list[regex.Match]:
        """Those whose case may change. A glossary's terms keep theirs, for some match only as they are written."""
        is_kept = bytearray(len(text))
        spans = self._kept(text)
        if self.glossary:
            spans += [
                (start, end) for start, end, _ in self.glossary.find(text) if not self._is_term(text[start:end].lower())
            ]
        for start, end in spans:
            is_kept[start:end] = b"\1" * (end - start)
        return [match for match in _WORD.finditer(text) if not is_kept[match.start()]]

    def _is_term(self, text: str) -> bool:
        return bool(self.glossary and any(self.glossary.find(text)))

    def _with_first_letter(self, text: str, change: Callable[[str], str]) -> str:
        first = _FIRST_LETTER.match(text)
        words = self._words(text)
        if not (first and words and words[0].start() == first.start(2)):
            return text
        return first[1] + change(first[2]) + text[first.end() :]


def ending_like(source: str, translation: str) -> str:
    """With no full stop, if the source has no punctuation at its end."""
    return _STOP.sub("", translation) if source[-1:].isalnum() else translation


def _is_title(words: Sequence[str]) -> bool:
    """Every word has a capital, but for those that English titles leave in lower case."""
    others = [word for word in words if word not in _SMALL_WORDS]
    return len(others) > 1 and all(word[0].isupper() for word in others)


def _in_capitals(text: str, fixed: Sequence[str]) -> str:
    """All but the `fixed` strings."""
    if not fixed:
        return text.upper()
    either = "|".join(map(regex.escape, sorted(fixed, key=len, reverse=True)))
    parts = regex.split(rf"((?<!\p{{L}})(?:{either})(?!\p{{L}}))", text)
    parts[::2] = [part.upper() for part in parts[::2]]
    return "".join(parts)
