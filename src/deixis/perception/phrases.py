"""The noun phrases of an English caption, by rule. In another language each word stands for itself."""

import tomllib
from pathlib import Path
from typing import NamedTuple

import regex

_LISTS = {
    name: frozenset(words.split())
    for name, words in tomllib.loads(Path(__file__).with_name("phrases.toml").read_text(encoding="utf-8")).items()
}
_TOKEN = regex.compile(r"&apos;s\b|['’]s\b|&#?\w+;|\[mask\]|[\p{L}\p{N}\p{M}]+(?:-[\p{L}\p{N}\p{M}]+)*|\S")
_PLURAL = ("s", "men", "people", "children")
MAX_PHRASES = 32  # in a sentence


class Phrase(NamedTuple):
    span: tuple[int, int]
    text: str  # in lower case, with no article or number
    head: str

    @property
    def is_plural(self) -> bool:
        return self.head.endswith(_PLURAL) and not self.head.endswith(("ss", "us"))


def phrases_of(text: str, is_english: bool = True) -> list[Phrase]:
    tokens = [(match[0].lower(), match.span()) for match in _TOKEN.finditer(text)]
    if not is_english:
        return [Phrase(span, word, word) for word, span in tokens if len(word) > 2 and word[0].isalpha()][:MAX_PHRASES]
    words, runs = [word for word, _ in tokens], [[]]  # type: ignore[var-annotated]
    for place, word in enumerate(words):
        run = [words[at] for at in runs[-1]]
        has_noun = any(not _opens(one) and not _describes(one) for one in run)
        if _opens(word):
            runs += [[]] * bool(run and not _opens(run[-1]))
            runs[-1].append(place)
        elif word in ("and", ",") and run and _describes(run[-1]) and _describes("".join(words[place + 1 : place + 2])):
            continue  # "a black and white dog"
        elif not word[0].isalpha() or word in _LISTS["function"] or _is_verb(word, run, has_noun):
            runs.append([])
        else:
            runs[-1].append(place)
    found = []
    for places in runs:
        if (own := [at for at in places if not _opens(words[at])]) and words[own[-1]] not in _LISTS["abstract"]:
            span = tokens[places[0]][1][0], tokens[own[-1]][1][1]
            found.append(Phrase(span, " ".join(words[own[0] : own[-1] + 1]), words[own[-1]]))
    return found[:MAX_PHRASES]


def _opens(word: str) -> bool:
    return word in _LISTS["singular"] or word in _LISTS["determiners"] or word.isdecimal()


def _describes(word: str) -> bool:
    return word in _LISTS["adjectives"] or (len(word) > 4 and word.endswith("ed") and not word.endswith("eed"))


def _is_verb(word: str, run: list[str], has_noun: bool) -> bool:
    """`run` is the phrase so far. After an article alone, nothing is a verb: "a climbing wall"."""
    if run and not has_noun and not (run[-1] in _LISTS["adjectives"] and not _opens(run[0])):
        return False
    if word.endswith("ing"):
        return word not in _LISTS["nouns"]
    if len(word) > 4 and word.endswith(("ed", "ly")) and not word.endswith("eed"):
        return word not in _LISTS["nouns"] and word not in _LISTS["adjectives"]
    if word.endswith("s") and not word.endswith(("ss", "us")):
        is_listed = bool({word[:-1], word[:-2], word[:-3] + "y"} & _LISTS["verbs"])
        return (is_listed or (has_noun and run[0] in _LISTS["singular"])) and (is_listed or word not in _LISTS["nouns"])
    return word in _LISTS["verbs"] and (not has_noun or run[-1].endswith(_PLURAL))
