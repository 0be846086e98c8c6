"""Which English nouns name a person: those that are listed, compounds of them, and those with a telling ending."""

from functools import lru_cache

import regex

from deixis.translation.context.dictionary import is_word
from deixis.translation.context.english import ENGLISH, PEOPLE, singular

_FIXED = PEOPLE["feminine"] | PEOPLE["masculine"] | PEOPLE["neutral"]
_LISTED = PEOPLE["roles"] | _FIXED
_ROLE_ENDING = regex.compile(ENGLISH["role_ending"])
AGED = "year-old"  # the noun of "the 19-year-old"
_AGED = regex.compile(r"[\w-]+-year-olds?")
_SHORTEST_HEAD = 5  # letters. Shorter nouns end other words by chance, as "host" ends "ghost"
_SHORTEST_MODIFIER = 3


@lru_cache(1 << 16)
def person_noun(word: str) -> str:
    """In the singular, and without what hyphens add: "editor" for "co-editors" and "editor-in-chief". Else empty."""
    if _AGED.fullmatch(word):
        return AGED
    first_part = regex.split(r"-(?:in-|at-|general|elect)", word)[0]
    for noun in (singular(word), singular(first_part), singular(word.rpartition("-")[2])):
        if noun in _LISTED or (noun not in PEOPLE["things"] and (_ROLE_ENDING.search(noun) or _is_compound(noun))):
            return noun
    return ""


def _is_compound(noun: str) -> bool:
    """As "printmaker" and "coauthor" are."""
    for cut in range(2, len(noun) - _SHORTEST_HEAD + 1):
        modifier = noun[:cut]
        if noun[cut:] not in PEOPLE["roles"]:
            continue
        if modifier in PEOPLE["prefixes"] or (cut >= _SHORTEST_MODIFIER and is_word(modifier, "en")):
            return True
    return False


def may_name_a_person(word: str) -> bool:
    """By its ending alone, which "glazier" shares with "printer"."""
    return word.endswith(tuple(PEOPLE["possible_endings"]))


def is_steerable(noun: str) -> bool:
    """Whether English leaves its gender open, while other languages have a form for each."""
    return noun not in _FIXED or noun in PEOPLE["also_of_women"]
