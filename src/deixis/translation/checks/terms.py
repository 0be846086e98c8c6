"""A glossary term whose translation is missing."""

from collections.abc import Iterator

import regex

from deixis.translation.checks.pair import Pair
from deixis.translation.context.english import is_plural
from deixis.translation.context.person_nouns import person_noun
from deixis.translation.context.readings import GENDERS
from deixis.translation.context.terms.inflection import inflection_of
from deixis.translation.context.terms.people import in_gender
from deixis.translation.results import Flag

_ENDING = 2  # letters of a long word that its inflection may change


def terms(pair: Pair) -> Iterator[Flag]:
    translation = _folded(pair.translation.raw)
    for term, wanted in dict.fromkeys(pair.terms):
        stems = [word[:-_ENDING] if len(word) > 5 else word for word in _folded(wanted).split()]
        if all(stem in translation for stem in stems):
            continue
        forms = inflection_of(pair.translation.language).pattern(wanted)
        if not regex.search(rf"(?i){forms}(?!\w)", pair.translation.raw) and not _has_other_gender(pair, term, wanted):
            yield Flag("term", f"'{term}' should be '{wanted}'")


def _has_other_gender(pair: Pair, term: str, wanted: str) -> bool:
    """As "Kundin" stands for `customer = Kunde`."""
    head = term.lower().rpartition(" ")[2]
    if pair.source.language != "en" or not person_noun(head):
        return False
    forms = [in_gender(wanted, gender, is_plural(head), pair.translation.language) for gender in GENDERS]
    return any(form and _folded(form) in _folded(pair.translation.raw) for form in forms)


def _folded(text: str) -> str:
    return text.casefold().replace("’", "'")
