"""Which form of address a translation has, by the rules in its language's file.

A file has, for each form, `markers` (a regular expression), the `words` that a search may be forbidden, and an
`example`: one sentence, the same in every language, that sets the tone when it is put before another.
"""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import regex

from deixis.core.languages import base_language
from deixis.translation.context.address.evidence import (
    FORMAL,
    FORMS,
    INFORMAL,
    THIRD_PERSON,
    YOU,
    count_subjects,
    may_address,
)
from deixis.translation.context.dictionary import lemma_of
from deixis.translation.context.document_facts import Address

LANGUAGES = ("de", "es", "fr", "it", "pt")
_ENGLISH_EXAMPLES = {FORMAL: "Sir, do you have your key?", INFORMAL: "Hey, do you have your key?"}
_OPENS_SENTENCE = regex.compile(r"(?r)(?:^|[.!?:…„“\"»«])[^\w,]*$")


class Edit(NamedTuple):
    """A change to a translation. Where a rule cannot tell, there are several options, the likeliest first."""

    start: int
    end: int
    options: tuple[str, ...]


class Markers:
    """A `source` is the English sentence, which settles doubts. It is None if it is in another language."""

    def __init__(self, language: str) -> None:
        self.language = language
        self.rules: Mapping[str, Any] = tomllib.loads(Path(__file__).with_name(f"{language}.toml").read_text("utf-8"))
        self._patterns = {form: regex.compile(self.rules[form]["markers"], regex.VERBOSE) for form in FORMS}

    def find(self, form: str, text: str, source: str | None) -> list[regex.Match]:
        """The words of a translation that have this form."""
        return [match for match in self._patterns[form].finditer(text) if self._is_address(match, source)]

    def fault(self, address: Address, text: str, source: str | None) -> str | None:
        """What goes against the form of address, for a reader. None if nothing does."""
        if address.is_plural and not self.rules.get("has_informal_plural"):
            return None
        other = FORMAL if address.form == INFORMAL else INFORMAL
        if matches := self.find(other, text, source):
            return f"'{matches[0][0]}' is {other}"
        # Where the formal is a bare verb in the third person, it shows only in that the informal is missing.
        has_verb = self.rules.get("drops_pronouns") and source and count_subjects(source)
        if address.form == INFORMAL and has_verb and not self.find(INFORMAL, text, source):
            return "no word of it is informal"
        return None

    def _is_address(self, match: regex.Match, source: str | None) -> bool:
        """The name of the group that matched says which doubt there is."""
        if match.lastgroup == "verb":
            return self._is_verb(match[0].lower())
        if match.lastgroup == "verb_or_noun":
            return (source is None or count_subjects(source) > 0) and self._is_verb(match[0].lower())
        if source is None or match.lastgroup is None:
            return True
        you, third = YOU.search(source), THIRD_PERSON.search(source)
        if match.lastgroup == "or_third":  # the same word is "she" or "her"
            return bool(you) and not third
        if opens_sentence(match.string, match.start()):  # "capitalised": there, the capital says nothing
            return you is not None and (third is None or you.start() < third.start())
        is_of_a_thing = all(pronoun[0].lower() in ("it", "its") for pronoun in THIRD_PERSON.finditer(source))
        if is_of_a_thing and match.string[: match.start()].endswith("en "):  # "it" has no plural verb: "und öffnen Sie"
            return True
        return third is None or may_address(source) or opens_sentence(match.string, _previous_word(match))

    def _is_verb(self, word: str) -> bool:
        lemma = lemma_of(word, self.language)
        is_plural_noun = word in (lemma + "s", lemma + "es")
        return lemma != word and not is_plural_noun and lemma.endswith(tuple(self.rules["infinitives"]))


@cache
def markers_of(language: str | None) -> Markers | None:
    """None for a language that has no rules."""
    code = base_language(language or "")
    return Markers(code) if code in LANGUAGES else None


def example_in(language: str | None, form: str) -> str | None:
    """The sentence that sets this tone. None for a language in which we have none."""
    if base_language(language or "en") == "en":
        return _ENGLISH_EXAMPLES[form]
    markers = markers_of(language)
    return markers.rules[form]["example"] if markers else None


def opens_sentence(text: str, offset: int) -> bool:
    return bool(_OPENS_SENTENCE.match(text, 0, offset))


def cased_as(model: str, word: str) -> str:
    """The word, with a capital if the model has one."""
    if model[:1].isupper():
        return word[:1].upper() + word[1:]
    return word


def _previous_word(match: regex.Match) -> int:
    return match.string.rfind(" ", 0, max(match.start() - 1, 0)) + 1
