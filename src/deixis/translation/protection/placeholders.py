"""Showing a segment to a model with its protected spans masked, and putting them back in its translation.

Each span is first shown in its most natural form. One that is lost or doubled is retried in its next form, down to
a bare placeholder. The last resort is to insert it by position.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import regex

from deixis.core.languages import base_language
from deixis.corpus.verbatim import ATOM, edited
from deixis.translation.backend import Backend
from deixis.translation.context.document_facts import PersonFact
from deixis.translation.context.english import place_of
from deixis.translation.context.facts import Segment
from deixis.translation.options import TranslateOptions
from deixis.translation.protection.compounds import with_compound_joined
from deixis.translation.protection.spans import ProtectedSpan, find_spans
from deixis.translation.results import Candidates, Flag, Translation

_FLAGS = regex.IGNORECASE | regex.V1
_Edit = tuple[int, int, str]


class Outcome(NamedTuple):
    candidates: Candidates
    faulty_spans: list[int]  # that the best of them has lost or doubled


@dataclass(frozen=True)
class Attempt:
    """A segment with its protected spans, each in the first of the forms that it has left."""

    segment: Segment
    spans: Sequence[ProtectedSpan]
    # The part of the source that the model sees. What lies outside it is copied.
    start: int
    end: int
    is_free: bool = False  # the output need hold nothing of the source, as with speech
    joins_compounds: bool = False

    @cached_property
    def between(self) -> list[str]:
        """The text before, between and after the spans."""
        starts = [self.start, *(span.end for span in self.spans)]
        ends = [*(span.start for span in self.spans), self.end]
        return [self.segment.example.source[start:end] for start, end in zip(starts, ends, strict=True)]

    @property
    def needs_model(self) -> bool:
        return self.is_free or any(map(str.isalpha, "".join(self.between)))

    def masked(self) -> Segment:
        text = self.between[0]
        for index, span in enumerate(self.spans):
            padded_left, padded_right = self._padding(index)
            if padded_left:
                text += " "
            text += span.forms[0].text
            if padded_right:
                text += " "
            text += self.between[index + 1]
        example = self.segment.example
        facts = self.segment.facts
        if self.spans and facts.people:
            facts = replace(facts, people=list(map(self._as_masked, facts.people)))
        return Segment(replace(example, source=text), facts, unmasked=example.source)

    def _as_masked(self, person: PersonFact) -> PersonFact:
        """A name that the model cannot spell goes by its placeholder, so that what is said of it still agrees."""
        if person.kind != "name" or not person.gender:
            return person
        place = place_of(person.word, person.occurrence, self.segment.example.source)
        for span in self.spans:
            form = span.forms[0]
            if place and span.start <= place[0] < span.end and form.is_placeholder:
                return person._replace(word=form.text.lower(), occurrence=0, set_as=person.set_as or person.word)
        return person

    def with_other_placeholders(self, faulty_spans: Sequence[int]) -> "Attempt | None":
        """With each faulty span in its next form. None when none of them has another."""
        changing = [index for index in faulty_spans if len(self.spans[index].forms) > 1]
        if not changing:
            return None
        spans = list(self.spans)
        for index in changing:
            spans[index] = replace(spans[index], forms=spans[index].forms[1:])
        return replace(self, spans=spans)

    def locate(self, text: str) -> dict[int, list[regex.Match]]:
        """Each span's places in a translation, the likeliest first. Longer spans choose first."""
        places = {}
        taken = bytearray(len(text))
        for index in sorted(range(len(self.spans)), key=lambda index: -len(self.spans[index].wanted)):
            span = self.spans[index]
            matches = regex.finditer(span.forms[0].pattern, text, _FLAGS)
            free = [match for match in matches if not any(taken[match.start() : match.end()])]
            free.sort(key=lambda match: (match[0] != span.wanted, match.lastgroup == "asis"))
            if not span.forms[0].is_placeholder:  # a real word or number may rightly occur again
                del free[1:]
            for match in free:
                taken[match.start() : match.end()] = b"\1" * len(match[0])
            places[index] = free
        return places

    def restored(self, text: str) -> str:
        """A translation with every span in its real form, once."""
        places = self.locate(text)
        edits = []
        for index, matches in places.items():
            for rank, match in enumerate(matches):
                if not match.lastgroup:
                    edits.append(self._replacement(index, match, is_repeat=rank > 0))
        edits += self._insertions(text, places)
        text = " ".join(edited(text, edits).split())
        if self.joins_compounds:
            for span in self.spans:
                text = with_compound_joined(text, self.segment.example.source, span)
        return self._framed(text)

    def without_model(self) -> str:
        text = self.between[0]
        for span, after in zip(self.spans, self.between[1:], strict=True):
            text += span.wanted + after
        return self._framed(text)

    def _framed(self, text: str) -> str:
        source = self.segment.example.source
        return source[: self.start] + text + source[self.end :]

    def _padding(self, index: int) -> tuple[bool, bool]:
        """Whether a placeholder needs a space on its left and on its right, as it touches a word or another span."""
        if not self.spans[index].forms[0].is_placeholder:
            return False, False
        before = self.between[index]
        after = self.between[index + 1]
        left = before[-1].isalnum() if before else index > 0
        right = after[0].isalnum() if after else index + 1 < len(self.spans)
        return left, right

    def _replacement(self, index: int, match: regex.Match, is_repeat: bool) -> _Edit:
        start, end = match.span()
        padded_left, padded_right = self._padding(index)
        if padded_left and match.string[start - 1 : start] == " ":
            start -= 1
        if padded_right and match.string[end : end + 1] == " ":
            end += 1
        return start, end, "" if is_repeat else self.spans[index].wanted

    def _insertions(self, text: str, places: dict[int, list[regex.Match]]) -> list[_Edit]:
        """Each lost span, between words, at the same share of the sentence as in the source."""
        lost = [span for index, span in enumerate(self.spans) if not places[index]]
        if not lost:
            return []
        taken: set[int] = set()
        for matches in places.values():
            for match in matches:
                taken.update(range(*match.span()))
        stop = len(text.rstrip(".!?。 "))
        spaces = [space.start() for space in regex.finditer(" ", text[:stop])]
        gaps = [0, *(space for space in spaces if space not in taken), stop]
        edits = []
        for span in lost:
            share = (span.start - self.start) / max(self.end - self.start - (span.end - span.start), 1)
            gap = min(gaps, key=lambda gap: abs(gap - share * len(text)))
            edits.append((gap, gap, f" {span.wanted}" if gap else f"{span.wanted} "))
        return edits


def protect(segments: Sequence[Segment], backend: Backend, options: TranslateOptions) -> list[Attempt]:
    """The first attempt at each segment."""
    if backend.info.writes_freely:
        return [Attempt(segment, [], 0, len(segment.example.source), is_free=True) for segment in segments]
    attempts = [_first_attempt(segment, find_spans(segment, backend, options)) for segment in segments]
    if backend.info.reads_english and base_language(backend.info.target_language or "") == "de":
        return [replace(attempt, joins_compounds=True) for attempt in attempts]
    return attempts


def restore(attempt: Attempt, outcome: Outcome | None) -> Candidates:
    """The translations as the user gets them. A segment that needed no model has no outcome."""
    if outcome is None:
        return [Translation(attempt.without_model(), readings=attempt.segment.facts.senses)]
    if attempt.is_free:
        return outcome.candidates
    flags = [*attempt.segment.facts.flags, *(_lost(attempt.spans[index]) for index in outcome.faulty_spans)]
    without_context = outcome.candidates[0].without_context
    if without_context:
        without_context = attempt.restored(without_context)
    return [
        replace(
            candidate,
            text=attempt.restored(candidate.text),
            without_context=without_context,
            readings=(*candidate.readings, *attempt.segment.facts.senses),
            flags=(*candidate.flags, *flags),
        )
        for candidate in outcome.candidates
    ]


def _lost(span: ProtectedSpan) -> Flag:
    name = "inline code or a tag" if ATOM.match(span.wanted) else f"'{span.wanted:.60}'"
    return Flag(span.kind, f"{name} was lost or doubled, and was put back by position")


def _first_attempt(segment: Segment, spans: list[ProtectedSpan]) -> Attempt:
    """A symbol at either end, or anything after the last full stop, is no part of the sentence."""
    text = segment.example.source
    start = 0
    while spans and not text[start : spans[0].start].strip() and _is_symbol(spans[0]):
        rest = text[spans.pop(0).end :]
        start = len(text) - len(rest.lstrip())
    end = len(text)
    while spans and not text[spans[-1].end : end].strip():
        before = text[: spans[-1].start].rstrip()
        follows_sentence = spans[-1].forms[0].is_placeholder and before.endswith((".", "!", "?"))
        if not (_is_symbol(spans[-1]) or follows_sentence):
            break
        end = max(len(before), start)
        spans.pop()
    return Attempt(segment, spans, start, end)


def _is_symbol(span: ProtectedSpan) -> bool:
    visible = span.wanted.replace("\ufe0f", "").replace("\u200d", "")  # the joiners of emoji count as letters
    return not regex.search(r"[\w\p{Co}{%]", visible)
