"""English words and their classes, from the lists in english.toml and a dictionary of lemmas."""

import tomllib
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import regex

from deixis.translation.context.dictionary import is_word, lemma_of

ENGLISH = tomllib.loads(Path(__file__).with_name("english.toml").read_text(encoding="utf-8"))


def _sets(table: str) -> dict[str, frozenset[str]]:
    return {name: frozenset(words.split()) for name, words in ENGLISH[table].items()}


PEOPLE = _sets("people")
FIRST_NAMES = _sets("names")
WORDS = _sets("words") | {"hedges_of_two": frozenset(ENGLISH["hedges_of_two"])}
DETERMINERS = WORDS["definite"] | WORDS["indefinite"] | WORDS["possessive"]
FUNCTION_WORDS = DETERMINERS.union(
    *(WORDS[name] for name in ("prepositions", "conjunctions", "auxiliaries", "adverbs", "pronouns"))
)
WORD = regex.compile(r"(?<![\w&])\p{L}++(?:-\p{L}++)*+(?!\w)")
POINTING = regex.compile(rf"\b(?:{'|'.join(ENGLISH['pointing'].split())})\b", regex.IGNORECASE)
DEVICE = regex.compile("|".join(ENGLISH["devices"]))
SET_PHRASE = regex.compile(rf"\b(?:{'|'.join(ENGLISH['set_phrases'])})\b", regex.IGNORECASE)

_TOKEN = regex.compile(r"(?i)\w+?(?=n['’]t\b)|n['’]t\b|['’](?:s|m|re|ve|ll|d)\b|\w++(?:-\w++)*+|\S")


class Token(NamedTuple):
    text: str
    word: str  # in lower case
    start: int
    end: int
    occurrence: int  # how often the word has come before in the text


def tokenise(text: str) -> list[Token]:
    """Words, clitics such as 's and n't, and punctuation."""
    seen: Counter[str] = Counter()
    tokens = []
    for match in _TOKEN.finditer(text):
        word = match[0].lower().replace("’", "'")
        tokens.append(Token(match[0], word, match.start(), match.end(), seen[word]))
        seen[word] += 1
    return tokens


def place_of(word: str, occurrence: int, text: str) -> tuple[int, int] | None:
    """A fact names its word in this way, and not by offset, so that it outlasts placeholders and changes of case."""
    for token in tokenise(text):
        if token.word == word and token.occurrence == occurrence:
            return token.start, token.end
    return None


@lru_cache(1 << 16)
def singular(word: str) -> str:
    """The word itself, unless it has the form of a plural."""
    if word.endswith("men") and word[:-3] + "man" in PEOPLE["feminine"] | PEOPLE["masculine"]:
        return word[:-3] + "man"
    if word in ("children", "feet", "teeth", "mice", "geese"):
        return lemma_of(word, "en")
    if not word.endswith("s") or word.endswith(("ss", "us", "is", "'s")):
        return word
    if word[:-1] in PEOPLE["roles"] or not is_word(word, "en"):
        return word[:-1]
    return lemma_of(word, "en").lower()


def is_plural(word: str) -> bool:
    return singular(word) != word or word in WORDS["plurals"]


def is_content(word: str) -> bool:
    return word[:1].isalpha() and word not in FUNCTION_WORDS


@lru_cache(1 << 16)
def is_adverb(word: str) -> bool:
    return word in WORDS["adverbs"] or (word.endswith("ly") and len(word) > 5 and not is_word(word[:-1] + "ies", "en"))


@lru_cache(1 << 16)
def is_past(word: str) -> bool:
    if word in WORDS["past"] or (word.endswith("ed") and len(word) > 4 and not word.endswith("eed")):
        return True
    is_other_form = word.endswith(("s", "ing", "er", "est", "a", "i", "ae", "men")) or word in WORDS["degrees"]
    if is_other_form or is_plural(word) or not is_content(word):  # "media" and "more" have other lemmas too
        return False
    return lemma_of(word, "en").lower() != word


def verb_lemma(word: str) -> str:
    return lemma_of(word, "en").lower() if word.isalpha() else word


def is_verb(word: str) -> bool:
    """Whether the dictionary has a form in -ing for it."""
    lemma = singular(word)
    return any(is_word(stem + "ing", "en") for stem in (lemma, lemma.removesuffix("e"), lemma + lemma[-1:]))


@lru_cache(1 << 16)
def is_finite(word: str) -> bool:
    """Whether it can be the verb of a singular subject that it follows."""
    if word in WORDS["auxiliaries"]:
        return word not in ("'s", "be", "been", "being")
    return is_past(word) or (is_content(word) and word.endswith("s") and is_plural(word))
