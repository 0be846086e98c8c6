"""An English sentence as a row of words, with the few questions about its syntax that finding people and things needs.

There is no parser. Each answer comes from the function words nearby.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import regex

from deixis.corpus.verbatim import ATOM
from deixis.formats.sentence_ends import sentence_ends
from deixis.translation.context.english import (
    DETERMINERS,
    SET_PHRASE,
    WORDS,
    Token,
    is_adverb,
    is_content,
    is_finite,
    is_past,
    tokenise,
)

_LONGEST = 300  # tokens. A longer sentence is read in parts
_LONGEST_PHRASE = 9
_QUOTATION = regex.compile(r'(?<!\w)["“][^"“”]{1,1000}+["”]')
_QUOTED = 100  # characters of a sentence that is given as evidence


class Sentence:
    def __init__(self, text: str, tokens: Sequence[Token]) -> None:
        self.text = text
        self.tokens = tokens
        self.words = [token.word for token in tokens]

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, index: int) -> str:
        """The word in lower case. Beyond either end it is empty."""
        return self.words[index] if 0 <= index < len(self.words) else ""

    def is_capitalised(self, index: int) -> bool:
        return bool(self[index]) and self.tokens[index].text[0].isupper()

    def is_opening(self, index: int) -> bool:
        """Whether the word would have a capital whatever it was."""
        return not self[index - 1] or self[index - 1] in '"“‘:-–—.!?(' or bool(ATOM.match(self[index - 1]))

    def before(self, index: int) -> int:
        """The nearest earlier word that is no adverb."""
        index -= 1
        while is_adverb(self[index]) and self[index] not in ("there", "here"):
            index -= 1
        return index

    def after(self, index: int) -> int:
        index += 1
        while is_adverb(self[index]):
            index += 1
        return index

    def phrase_start(self, head: int) -> int:
        """Where the noun phrase with this head starts: at its determiner, if it has one."""
        start = head
        for index in range(head - 1, max(head - _LONGEST_PHRASE, -1), -1):
            word = self[index]
            if word in DETERMINERS:
                return index
            if word == "'s" and is_content(self[index - 1]):
                continue
            if self._joins_adjectives(index) and index + 1 < head:
                continue
            if word in WORDS["copulas"] or not (is_content(word) or word[0].isdigit() or is_adverb(word)):
                break
            if is_past(word) and not self._may_be_adjective(index):
                break
            start = index
        return start

    def _joins_adjectives(self, index: int) -> bool:
        """As in "a prolific, famous writer" and "the first and only pilot"."""
        if self[index] not in (",", "and", "but"):
            return False
        first = self[index - 1]
        return self[index - 2] in ("a", "an") or (self[index - 2] == "the" and (is_adverb(first) or is_past(first)))

    def _may_be_adjective(self, participle: int) -> bool:
        """It may be anywhere in a predicate, as in "is a widely known award winning author"."""
        previous = self[participle - 1]
        if previous in DETERMINERS | WORDS["degrees"] or is_adverb(previous) or self._joins_adjectives(participle - 1):
            return True
        index = participle - 1
        while is_content(self[index]):
            index -= 1
        return self[index] in ("a", "an", "the") and self[index - 1] in WORDS["copulas"]

    @cached_property
    def in_set_phrases(self) -> set[int]:
        """The words that are part of one, such as "in order to"."""
        offset = self.tokens[0].start
        indices = set()
        for match in SET_PHRASE.finditer(self.text):
            span = range(offset + match.start(), offset + match.end())
            indices |= {index for index, token in enumerate(self.tokens) if token.start in span}
        return indices

    @cached_property
    def has_finite_verb(self) -> bool:
        return any(map(is_finite, self.words))

    def is_prepositional(self, start: int) -> bool:
        return self[start - 1] in WORDS["prepositions"]

    def is_subject(self, start: int, end: int) -> bool:
        """Whether the phrase from `start` to `end`, inclusive, seems to be the subject of a clause."""
        if self[end + 1] == "'s" and self[end] not in WORDS["pronouns"]:
            return False
        previous = self[self.before(start)]
        has_verb = is_finite(self[self.after(end)])
        if previous in WORDS["prepositions"]:
            return has_verb and previous in ("after", "before", "since")
        if previous in WORDS["auxiliaries"]:  # a question
            return self.before(start) == 0 or self[self.before(start) - 1] in WORDS["conjunctions"]
        opens_clause = not previous[:1].isalpha() or previous in WORDS["conjunctions"] or previous == "that"
        return has_verb or (opens_clause and previous not in ("and", "or", "as", "than"))

    def description(self, start: int, head: int) -> str:
        """A noun phrase with what the person wears, to be looked for in a picture: "player in a black shirt"."""
        if self[start] in DETERMINERS:
            start += 1
        end = head
        if self[head + 1] in ("in", "with", "wearing"):
            end = head + 2 if self[head + 2] in DETERMINERS else head + 1
            while is_content(self[end + 1]) and not is_finite(self[end + 1]) and not self[end + 1].endswith("ing"):
                end += 1
        return " ".join(self.words[start : end + 1])

    def quoted(self, index: int) -> str:
        """A word and its sentence, as evidence."""
        token = self.tokens[index]
        return quotation(token.text, self.text, token.start - self.tokens[0].start)


def quotation(word: str, sentence: str, offset: int) -> str:
    """The word, with as much of its sentence round it as a reader needs."""
    start = max(min(offset - _QUOTED // 2, len(sentence) - _QUOTED), 0)
    excerpt = ATOM.sub("", sentence[start : start + _QUOTED])
    if start:
        excerpt = "…" + excerpt
    if start + _QUOTED < len(sentence):
        excerpt += "…"
    return f"“{word}” in “{excerpt}”"


def sentences_of(text: str) -> Iterator[Sentence]:
    """Their tokens count places and occurrences in the whole text."""
    tokens = tokenise(text)
    first = 0
    for end in [*_ends_outside_quotations(text), len(text)]:
        last = first
        while last < len(tokens) and tokens[last].start < end:
            last += 1
        for start in range(first, last, _LONGEST):
            own = tokens[start : min(start + _LONGEST, last)]
            yield Sentence(text[own[0].start : own[-1].end], own)
        first = last


def _ends_outside_quotations(text: str) -> Iterator[int]:
    """A quotation stays with the words that say who is quoted."""
    is_quoted = bytearray(len(text) + 1)
    for match in _QUOTATION.finditer(text):
        is_quoted[match.start() + 1 : match.end()] = b"\1" * (len(match[0]) - 1)
    return (end for end in sentence_ends(text, "en") if not is_quoted[end])
