"""The people, the form of address and the terms of a draft, and which segments depend on which.

Each segment gets a digest of the decisions that bear on it. The page keeps the digest that it was translated under, and
after a change it asks again for those segments whose digest is another.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from deixis.apps.web.drafts import Draft
from deixis.core.example import Example
from deixis.corpus.verbatim import ATOM
from deixis.translation.backend import BackendInfo
from deixis.translation.context.address.evidence import may_address
from deixis.translation.context.document_facts import PersonFact
from deixis.translation.context.english import singular
from deixis.translation.context.facts import Facts, annotate, document_facts_of
from deixis.translation.context.terms.repeats import with_repeats
from deixis.translation.options import TranslateOptions

_MOST_LISTED = 200  # of each kind, the most frequent first
_MOST_EVIDENCE = 3


@dataclass
class Decision:
    kind: str  # person, address or term
    word: str  # that a reading or a glossary's entry names it by
    values: list[str] = field(default_factory=list)  # that the text gives it; none while it is open
    evidence: list[str] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)


def decisions_in(draft: Draft) -> list[Decision]:
    """What the text itself says, whatever the user has chosen."""
    info = draft.translator.info
    decisions: dict[tuple[str, str], Decision] = {}

    def add(kind: str, word: str, row: int, value: str | None, evidence: str) -> None:
        decision = decisions.setdefault((kind, word.lower()), Decision(kind, word))
        if row not in (*decision.rows[:1], *decision.rows[-1:]):
            decision.rows.append(row)
        if value and value not in decision.values:
            decision.values.append(value)
        if evidence and evidence not in decision.evidence and len(decision.evidence) < _MOST_EVIDENCE:
            decision.evidence.append(evidence)

    for row, segment in enumerate(annotate(draft.examples, TranslateOptions())):
        for person in segment.facts.people:
            if person.is_telling and (person.kind != "listener" or person.aliases):
                add("person", _name_of(person, segment.example.source), row, person.gender, person.evidence)
        address = segment.facts.address
        if _addresses(segment.example, info):
            form, evidence = (address.form, address.evidence) if address else (None, "")
            add("address", "you", row, form, evidence)
    if info.reads_english:
        first_rows: dict[str, int] = {}
        for row, example in enumerate(with_repeats(draft.examples)):
            first_rows.setdefault(example.source, row)
            for repeat in document_facts_of(example).repeats:
                evidence = f"first in “{ATOM.sub('', repeat.first_sentence):.160}”"
                add("term", repeat.first_phrase, first_rows.get(repeat.first_sentence, row), None, evidence)
                add("term", repeat.first_phrase, row, None, evidence)

    by_frequency = sorted(decisions.values(), key=lambda decision: -len(decision.rows))
    listed = []
    for kind in ("person", "address", "term"):
        listed += [decision for decision in by_frequency if decision.kind == kind][:_MOST_LISTED]
    return listed


def _name_of(person: PersonFact, source: str) -> str:
    """A proper name is spelt as in the source."""
    if person.kind == "name" and (written := re.search(rf"\b{re.escape(person.word)}\b", source, re.IGNORECASE)):
        person = person._replace(word=written[0])
    if person.kind in ("speaker", "listener") and person.aliases:
        return person.aliases[0]
    return singular(person.word) if person.is_plural else person.called


def _addresses(example: Example, info: BackendInfo) -> bool:
    return info.takes_formality and (not info.reads_english or may_address(example.source))


def digests_of(draft: Draft, options: TranslateOptions) -> list[str]:
    """One for each segment. A pronoun depends on its antecedent's sentence, and a repeated term on its first."""
    segments = annotate(draft.examples, options)
    choices_by_source: dict[str, list[object]] = {}
    digests = []
    for row, segment in enumerate(segments):
        example = segment.example
        choices = _choices(segment.facts, example.source)
        choices_by_source[example.source] = choices
        parts: list[object] = [choices, draft.picture_identity(row)]
        for sentence, word in _earlier_words(example):
            parts += [choice for choice in choices_by_source.get(sentence, ()) if word.lower() in str(choice).lower()]
        if segment.facts.address and _addresses(example, draft.translator.info):
            parts.append(segment.facts.address.form)
        digests.append(hashlib.sha256(ascii(parts).encode()).hexdigest()[:12])
    return digests


def _choices(facts: Facts, source: str) -> list[object]:
    """What the user has set for the words of one segment."""
    choices: list[object] = []
    for person in facts.people:
        if person.chosen_by == "user":
            choices.append((person.word, person.occurrence, person.gender))
    for term in facts.terms:
        choices.append((source[term.start : term.end], term.start, term.translation, term.lemma))
    return choices


def _earlier_words(example: Example) -> Sequence[tuple[str, str]]:
    """Each with its sentence."""
    facts = document_facts_of(example)
    words = [(repeat.first_sentence, repeat.first_phrase) for repeat in facts.repeats]
    for reference in facts.references:
        words += [(antecedent.sentence, antecedent.word) for antecedent in reference.antecedents]
    return words
