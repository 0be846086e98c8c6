"""A person of a document, and the evidence for their gender.

A person collects evidence for as long as the reading goes on, so a later "she" settles an earlier noun. Stronger
evidence replaces weaker, and of two that are equal the first stands.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

# How far each kind of evidence is trusted.
STATED = 1.0  # "sister", "Mrs", "a female pilot"
PRONOUN = 0.9
FIRST_NAME = 0.7
POST_IN_MAN = 0.65  # "chairman"
NEARBY = 0.6  # a guess that it is whom the text has been about

SPEAKER = "i"  # the alias of whoever says it


class Evidence(NamedTuple):
    gender: str
    confidence: float
    quotation: str


@dataclass(eq=False)
class Person:
    """Or a group of people."""

    is_plural: bool = False
    names: list[str] = field(default_factory=list)
    nouns: list[str] = field(default_factory=list)  # each after its rank, if it has one
    members: Sequence["Person"] = ()  # of a group such as "Anna and Maria"
    is_certain: bool = False  # that it is a person at all
    is_speaker: bool = False
    own_evidence: Evidence | None = None
    # The latest sentence that mentions the person, and whether as a subject.
    last_seen: int = 0
    was_subject: bool = False
    is_not: str | None = None  # a gender: a "he" or a "she" beside them has been someone else

    @property
    def evidence(self) -> Evidence | None:
        known = [member.evidence for member in self.members if member.evidence]
        is_uniform = len(known) == len(self.members) and len({evidence.gender for evidence in known}) == 1
        if is_uniform and not self.own_evidence:
            return min(known, key=lambda evidence: evidence.confidence)
        return self.own_evidence

    @property
    def aliases(self) -> tuple[str, ...]:
        """The words by which a user can name the person."""
        aliases = [*self.names, *(noun.split()[-1] for noun in self.nouns)]
        if self.is_speaker:
            aliases.append(SPEAKER)
        return tuple(aliases)

    def learn(self, evidence: Evidence | None) -> None:
        if evidence and (not self.own_evidence or evidence.confidence > self.own_evidence.confidence):
            self.own_evidence = evidence

    def can_be(self, gender: str | None) -> bool:
        evidence = self.evidence
        return not (gender and evidence) or evidence.gender == gender or evidence.confidence < PRONOUN
