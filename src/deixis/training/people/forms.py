"""The gender of a caption's subject: whether the English leaves it open, and which form a translation gives it.

The English is read, and the translation inflected, by the rules of guided context. There is no word alignment, so only
a subject that opens both sentences is taken.
"""

import tomllib
from pathlib import Path
from typing import NamedTuple

import regex

from deixis.translation.context.english import tokenise
from deixis.translation.context.grammar.base import FEMININE, MASCULINE, Edits, Grammar, Target
from deixis.translation.context.mentions import Mention, mentions_in
from deixis.translation.context.person_nouns import is_steerable
from deixis.translation.context.sentence import Sentence

_WORDS = tomllib.loads(Path(__file__).with_name("words.toml").read_text(encoding="utf-8"))
_MARK = regex.compile(r"(?i)\b(?:fe)?male ")
_ARTICLE = regex.compile(r"(?i)^(a)n? (?=(\w))")
_LATEST_NOUN = 7  # the last word of a translation that may be the subject's noun


class Forms(NamedTuple):
    """A translation, by its subject's gender."""

    gender: str  # as it is written
    feminine: str | None = None  # of a masculine one, unless more than the subject's own phrase may have to change


def _subject(source: str) -> tuple[Sentence, Mention] | None:
    """One person who opens the sentence. None also if a "he" or a "she" may give the gender away."""
    sentence = Sentence(source, tokenise(source))
    mentions = mentions_in(sentence)
    if not mentions or any(mention.kind == "pronoun" for mention in mentions):
        return None
    subject = mentions[0]
    if subject.kind != "noun" or subject.start > 0 or subject.is_plural or not subject.is_subject:
        return None
    if " ".join(sentence.words[subject.head - 1 : subject.head + 1]) in _WORDS["no_people"]:
        return None
    return sentence, subject


def open_subject(source: str) -> str | None:
    """The subject's noun, if it needs a gender that the sentence does not give."""
    if not (parsed := _subject(source)):
        return None
    _, subject = parsed
    if subject.gender or not is_steerable(subject.noun):
        return None
    return subject.noun


def made_neutral(source: str) -> str | None:
    """ "A female athlete" as "An athlete", and "A policeman" as "A police officer". None if it has no such subject."""
    if not (parsed := _subject(source)):
        return None
    sentence, subject = parsed
    if not subject.gender:
        return None
    head = sentence.tokens[subject.head]
    noun = _WORDS["neutral"].get(head.word, head.text)
    neutral = _MARK.sub("", source[: head.start]) + noun + source[head.end :]
    neutral = _ARTICLE.sub(lambda match: match[1] + ("n " if match[2].lower() in "aeiou" else " "), neutral)
    if source[0].isupper():
        neutral = neutral[0].upper() + neutral[1:]
    return neutral if open_subject(neutral) else None


def forms_of(text: str, grammar: Grammar) -> Forms | None:
    """None unless it opens with a noun that has both forms, and shows its gender by grammar alone."""
    target = Target(text)
    change = None
    noun = 0
    for index in range(min(len(target), _LATEST_NOUN)):
        candidate = _to_other_gender(target, index, grammar)
        if change and (candidate is None or len(candidate[1]) <= len(change[1])):
            break
        if candidate:  # the word before it may have passed for a noun too, as "jeune" does in "un jeune skieur"
            change = candidate
            noun = index
    if change is None:
        return None
    other, edits = change
    stating = _WORDS["stating"][grammar.language]
    if any(regex.fullmatch(stating, target[index]) for index in range(noun + 2)):
        return None
    if other == MASCULINE:
        return Forms(FEMININE)

    feminine = target.with_edits(grammar.predicate(target, noun, FEMININE, False).edits | edits)
    if text.islower():
        feminine = feminine.lower()
    if grammar.feminine_options(Target(feminine), has_free_pronouns=True):
        return Forms(MASCULINE)
    return Forms(MASCULINE, feminine)


def _to_other_gender(target: Target, noun: int, grammar: Grammar) -> tuple[str, Edits] | None:
    """None unless that word is the noun of a phrase which opens the sentence and has one gender."""
    if target.is_hyphen(noun + 1):
        return None
    changes = []
    for gender in (FEMININE, MASCULINE):
        rewrite = grammar.noun_phrase(target, noun, gender, False)
        if rewrite is None:
            return None
        edits = rewrite.edits
        for option in rewrite.options:
            if target[noun + 1] == "," and min(option) > noun:  # its relative pronoun
                edits = option | edits
        if target.with_edits(rewrite.edits).lower() != target.text.lower():
            changes.append((gender, edits))
    if len(changes) != 1 or 0 not in changes[0][1]:
        return None
    return changes[0]
