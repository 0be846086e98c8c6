"""The people of a sentence as steering needs them: where each stands, and the cues for their gender."""

from collections.abc import Sequence
from dataclasses import dataclass

from deixis.core.example import Example
from deixis.translation.backends.native.encoding import CUES, Cue
from deixis.translation.context.document_facts import PersonFact
from deixis.translation.context.english import ENGLISH, tokenise
from deixis.translation.context.readings import GENDERS
from deixis.translation.results import Reading


@dataclass(frozen=True)
class Person:
    """One mention, whose gender is known or guessed."""

    fact: PersonFact
    span: tuple[int, int]

    @property
    def gender(self) -> str:
        assert self.fact.gender is not None
        return self.fact.gender

    @property
    def reading(self) -> Reading:
        """It is `applied` if it is to be."""
        fact = self.fact
        word = fact.set_as or fact.called
        is_sure = fact.confidence > 0.5  # doing nothing is no neutral choice, for it gives the masculine
        return Reading(word, self.gender, fact.confidence, GENDERS, fact.chosen_by, is_sure, fact.evidence)

    @property
    def has_noun(self) -> bool:
        """Whether the mention has a form for each gender. A user may ask that of any noun."""
        return self.fact.kind == "noun" or (self.fact.kind == "fixed" and self.fact.chosen_by == "user")

    @property
    def may_have_noun(self) -> bool:
        """Whether it is a noun that only the target language can show to be a woman's. A man's is right unasked."""
        return self.fact.kind == "unlisted" and self.gender == "feminine"

    @property
    def is_topic(self) -> bool:
        """Whether other words of the sentence may refer to the person."""
        is_third_person = self.fact.kind not in ("speaker", "listener")
        return (self.fact.is_subject or self.fact.is_predicate) and not self.fact.is_plural and is_third_person

    @property
    def is_implied(self) -> bool:
        """As the listener is in "Ready?"."""
        return self.fact.called != self.fact.word

    @property
    def has_cues(self) -> bool:
        return self.fact.kind != "listener" and not self.is_implied

    def cues(self, reverse: bool = False) -> list[Cue]:
        """Before the word and after it."""
        wanted = self.gender
        other = GENDERS[1 - GENDERS.index(wanted)]
        if reverse:
            wanted, other = other, wanted
        return list(map(Cue, self.span, ENGLISH["cues"][wanted], ENGLISH["cues"][other]))


def placed(facts: Sequence[PersonFact], source: str) -> list[Person]:
    """Those of known gender, in order. One whose word has been masked is left out."""
    known = {(fact.word, fact.occurrence): fact for fact in facts if fact.gender}
    people = []
    for token in tokenise(source) if known else ():
        fact = known.get((token.word, token.occurrence))
        person = Person(fact, (token.start, token.end)) if fact else None
        if person and (person.fact.is_telling or person.may_have_noun):
            people.append(person)
    return people


def cued(example: Example, people: Sequence[Person], reversed_for: Person | None = None) -> Example:
    cues = []
    for person in people:
        if person.reading.applied and person.has_cues:
            cues += person.cues(reverse=person is reversed_for)
    return example.with_input(CUES, tuple(sorted(cues)))
