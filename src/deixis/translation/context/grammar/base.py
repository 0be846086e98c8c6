"""What is asked of a language's rules, and how their edits are written into a sentence.

The rules never rewrite a sentence. They change single words, and where they cannot tell what is right they offer
options, among which a model chooses.
"""

import tomllib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import regex

from deixis.corpus.alignment import Alignment
from deixis.corpus.verbatim import edited
from deixis.translation.context.dictionary import is_word
from deixis.translation.context.word_forms import split_words

FEMININE = "feminine"
MASCULINE = "masculine"
NEUTER = "neuter"
_LEAST_SHARE = 0.2  # of a word, that must come from a noun
_LONGEST_NAME = 4

Edits = dict[int, str]  # a word's index -> what takes its place


@dataclass
class Rewrite:
    edits: Edits = field(default_factory=dict)
    options: list[Edits] = field(default_factory=list)  # each goes on top of `edits`, if a model prefers it

    def add(self, other: "Rewrite") -> None:
        """Where both change a word, this one's edit stands."""
        self.edits = other.edits | self.edits
        self.options += [option for option in other.options if option not in self.options]


class Target:
    """A translation as a row of words."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.words = split_words(text)

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, index: int) -> str:
        """The word in lower case, with a plain apostrophe. Beyond either end it is empty."""
        return self.written(index).lower().replace("’", "'")

    def written(self, index: int) -> str:
        return self.words[index].text if 0 <= index < len(self.words) else ""

    def is_capitalised(self, index: int) -> bool:
        return self.written(index)[:1].isupper()

    def is_opening(self, index: int) -> bool:
        return not self[index - 1] or self[index - 1] in '.!?:"„“«¿¡–—' or (index == 1 and self[0] == "-")

    def is_hyphen(self, index: int) -> bool:
        """Within a word, and so no dash."""
        return self[index] == "-" and index > 0 and self.words[index - 1].end == self.words[index].start

    def shares(self, alignment: Alignment | None, span: tuple[int, int] | None) -> np.ndarray:
        """[words]: how much of each comes from a span of the source. All are 0 if either is missing."""
        if alignment is None or span is None:
            return np.zeros(len(self.words))
        starts = [start for start, _ in alignment.target_words]
        rows = np.searchsorted(starts, [word.start for word in self.words], side="right") - 1
        return alignment.shares(*span)[rows]

    def with_edits(self, edits: Edits) -> str:
        """Each new word has the capitals of the old one, and the spaces that its apostrophe calls for."""
        spans = []
        for index, new in edits.items():
            old, start, end = self.words[index]
            if new.lower() == self[index]:
                continue
            is_last = index + 1 == len(self.words)
            if (not new or new.endswith("'")) and not is_last:
                end = self.words[index + 1].start
            elif self[index].endswith("'"):
                new += " "
            if "’" in self.text:
                new = new.replace("'", "’")
            spans.append((start, end, _in_case_of(old, new)))
        return edited(self.text, spans)


def _in_case_of(old: str, new: str) -> str:
    if old.isupper() and len(old.rstrip("'’")) > 1:
        return new.upper()
    if old[0].isupper():
        return new[:1].upper() + new[1:]
    return new


class Grammar(ABC):
    """Indices are those of a `Target`'s words."""

    def __init__(self, language: str) -> None:
        self.language = language
        self.rules = tomllib.loads(Path(__file__).with_name(f"{language}.toml").read_text(encoding="utf-8"))
        self.words = {name: frozenset(words.split()) for name, words in self.rules["words"].items()}
        self.articles: dict[str, str] = self.rules["articles"]  # by gender, to ask a model for a noun's
        self._impersonal = regex.compile(self.rules["impersonal"])

    def first_known(self, forms: Iterable[str]) -> str | None:
        return next((form for form in forms if is_word(form, self.language)), None)

    def is_impersonal(self, target: Target, index: int) -> bool:
        """As in "il faut" and "es gibt". The pattern sees the pronoun as @."""
        words = [target[other] for other in range(index - 4, index + 6)]
        words[4] = "@"
        return bool(self._impersonal.search(" ".join(words)))

    def nouns_for(self, target: Target, shares: np.ndarray) -> list[int]:
        """The words that a source noun may have become, the likeliest first, from their `shares` of it."""
        ranked = [index for index in np.argsort(-shares).tolist() if shares[index] >= _LEAST_SHARE]
        return [index for index in ranked if self.may_be_noun(target, index)]

    def head_of(self, target: Target, index: int, shares: np.ndarray) -> int:
        """Where a person's noun became several words, as "homme politique" and "chef de file" are."""
        return index

    def loanwords(self, english: str) -> list[str]:
        """How the language might spell an English noun that it has borrowed: "skier" as "skieur"."""
        return [english.removesuffix(old) + new for old, new in self.rules.get("loans", ()) if english.endswith(old)]

    @abstractmethod
    def may_be_noun(self, target: Target, index: int) -> bool: ...

    @abstractmethod
    def has_one_gender(self, noun: str) -> bool:
        """Whether it serves for anyone, as "Mitglied" and "personne" do."""

    def gender_by_ending(self, noun: str) -> str | None:
        """For a singular noun. None unless its ending leaves hardly any doubt."""
        endings = self.rules.get("gender_endings", {})
        return next((gender for gender, pattern in endings.items() if regex.search(pattern, noun.lower())), None)

    def gender_shown(self, target: Target, noun: int) -> str | None:
        """The gender of the determiner just before a noun, if that shows one."""
        return None

    def names_a_role(self, noun: str) -> bool:
        """Whether a noun that has two forms can be trusted to name a person, which "un point" does not."""
        return bool(regex.search(self.rules.get("role_endings", ""), noun))

    @abstractmethod
    def singular(self, noun: str) -> str: ...

    @abstractmethod
    def noun_phrase(self, target: Target, index: int, gender: str, is_plural: bool) -> Rewrite | None:
        """The noun in that gender, with its articles and adjectives. None if no real form of it is known."""

    def predicate(self, target: Target, subject: int, gender: str, is_plural: bool) -> Rewrite:
        """Agreement of what is said of the subject whose last word this is."""
        return Rewrite()

    def feminine_title(self, target: Target, name: int) -> Rewrite:
        """For the name whose last word this is. A model may have made "M. Roy" of "Dr Roy"."""
        titles = self.rules.get("titles", {})
        for index in range(name - 1, name - _LONGEST_NAME, -1):
            if target[index] == "." and target[index - 1] + "." in titles:
                return Rewrite({index - 1: "", index: titles[target[index - 1] + "."]})
            if target[index] in titles:
                return Rewrite({index: titles[target[index]]})
            if not target.is_capitalised(index):
                break
        return Rewrite()

    def speaker(self, target: Target, gender: str) -> Rewrite:
        """The same for "I"."""
        return Rewrite()

    def listener(self, target: Target, gender: str) -> Rewrite:
        """The same for a "you" who is one person."""
        return Rewrite()

    def opening(self, target: Target, gender: str) -> Rewrite:
        """The same for an adjective that opens a sentence with no subject: "Prête ?", "Chère Anna"."""
        return Rewrite()

    @abstractmethod
    def feminine_options(self, target: Target, has_free_pronouns: bool) -> list[Edits]:
        """Words elsewhere in a sentence about a woman that the model may have made masculine for want of knowing.

        Personal pronouns are among them if `has_free_pronouns`: if the source has none that they could translate.
        """

    @abstractmethod
    def is_pronoun(self, target: Target, index: int, is_plural: bool) -> bool:
        """Whether the word may stand for an "it" or a "they", and show a gender."""

    @abstractmethod
    def pronoun_forms(self, target: Target, index: int, is_plural: bool, is_subject: bool) -> dict[str, list[Edits]]:
        """For each gender, the ways to write the pronoun and what agrees with it. The present one has no edits.

        `is_subject` is said of the English pronoun. It settles the case of a form that has several.
        """
