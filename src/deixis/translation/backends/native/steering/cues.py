"""The grammatical gender of people in a language that has no rules, by cue words that only the encoder reads.

No noun's form is ever listed. The translator shows that a gender is open by scoring a translation differently
under the two cues, and finds the form, with all that must agree with it, by translating under one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from deixis.core.example import Example
from deixis.search.config import SearchConfig
from deixis.translation.backends.native.encoding import CUES
from deixis.translation.backends.native.engine import Engine
from deixis.translation.backends.native.steering.draft import Draft
from deixis.translation.backends.native.steering.elision import elided
from deixis.translation.backends.native.steering.lexicon import Lexicon
from deixis.translation.backends.native.steering.people import Person, cued
from deixis.translation.context.person_nouns import may_name_a_person
from deixis.translation.context.word_forms import has_stem_of, words_of
from deixis.translation.results import Candidates

_EXPRESSED = 1.0  # nats between the two cues' scores of a translation; below this it has no gender
_SHORTEST = 0.75  # of the first translation's length; a shorter one has left something out


class _Case(NamedTuple):
    """One person of one draft."""

    row: int
    person: Person
    margin: float  # see `_margins`


class CueSteering:
    def __init__(self, engine: Engine, lexicon: Lexicon) -> None:
        self.engine = engine
        self.lexicon = lexicon

    def steer(
        self, drafts: Sequence[Draft], people: Sequence[Sequence[Person]], config: SearchConfig, nbest: int
    ) -> list[Draft]:
        """The drafts, translated again where they go against their people, and with the readings that are open."""
        people = [list(filter(_is_steered, persons)) for persons in people]
        cases = []
        for row, persons in enumerate(people):
            cases += [_Case(row, person, 0.0) for person in persons]
        margins = self._margins(cases, drafts, [draft.text for draft in drafts])
        cases = [case._replace(margin=margin) for case, margin in zip(cases, margins, strict=True)]

        wrong = [case.row for case in cases if case.person.reading.applied and case.margin < -_EXPRESSED]
        retranslated = self._cued_drafts({row: drafts[row] for row in wrong}, people, config)
        retried = [case for case in cases if case.row in retranslated]
        margins = self._margins(retried, drafts, {row: draft.text for row, draft in retranslated.items()})
        mended = [
            case
            for case, margin in zip(retried, margins, strict=True)
            if case.person.reading.applied and margin > max(case.margin + _EXPRESSED, 0)
        ]
        steered = list(drafts)
        for case in mended:
            steered[case.row] = retranslated[case.row]

        is_mended = set(map(id, mended))
        followed = [
            case
            for case in cases
            if id(case) in is_mended or (case.person.reading.applied and case.margin > _EXPRESSED)
        ]
        is_applied = set(map(id, self._with_effect(followed, steered, people, config)))
        for case in cases:
            if abs(case.margin) > _EXPRESSED or case.person.reading.chosen_by == "user":
                reading = replace(case.person.reading, applied=id(case) in is_applied)
                steered[case.row] = replace(steered[case.row], readings=(*steered[case.row].readings, reading))
        return steered

    def _margins(
        self, cases: Sequence[_Case], drafts: Sequence[Draft], texts: Sequence[str] | Mapping[int, str]
    ) -> list[float]:
        """How much likelier each row's text is under its person's cue than under the opposite one, in nats."""
        pairs = []
        for case in cases:
            example = replace(drafts[case.row].example, target=texts[case.row])
            pairs.append(example.with_input(CUES, tuple(case.person.cues())))
            pairs.append(example.with_input(CUES, tuple(case.person.cues(reverse=True))))
        scores = [score.log_probability for score in self.engine.score(pairs)]
        return [wanted - opposite for wanted, opposite in zip(scores[::2], scores[1::2], strict=True)]

    def _cued_drafts(
        self, drafts: Mapping[int, Draft], people: Sequence[Sequence[Person]], config: SearchConfig
    ) -> dict[int, Draft]:
        """Each translated under its people's cues. One with no faithful candidate is left out."""
        nouns = {row: [person.fact.word for person in people[row] if person.reading.applied] for row in drafts}
        senses = self.lexicon.look_up([noun for row in drafts for noun in nouns[row]])
        examples = [cued(draft.example, people[row]) for row, draft in drafts.items()]
        retranslated = {}
        for row, example, candidates in zip(drafts, examples, self._translate(examples, config), strict=True):
            known = [senses[noun] for noun in nouns[row]]
            faithful = [
                candidate for candidate in candidates if self._is_faithful(drafts[row].text, candidate.text, known)
            ]
            if faithful:
                retranslated[row] = Draft(example, faithful)
        return retranslated

    def _with_effect(
        self, cases: Sequence[_Case], drafts: Sequence[Draft], people: Sequence[Sequence[Person]], config: SearchConfig
    ) -> list[_Case]:
        """A user relies on what they set. It has had no effect if the opposite gives the very same words."""
        by_user = [case for case in cases if case.person.reading.chosen_by == "user"]
        opposites = [cued(drafts[case.row].example, people[case.row], case.person) for case in by_user]
        effective = [case for case in cases if case.person.reading.chosen_by != "user"]
        for case, candidates in zip(by_user, self._translate(opposites, config), strict=True):
            if candidates[0].text != drafts[case.row].text:
                effective.append(case)
        return effective

    def _translate(self, examples: Sequence[Example], config: SearchConfig) -> list[Candidates]:
        language = self.engine.target.language
        results = []
        for candidates in self.engine.translate(examples, config):
            results.append([replace(candidate, text=elided(candidate.text, language)) for candidate in candidates])
        return results

    def _is_faithful(self, before: str, after: str, nouns: Sequence[Sequence[str]]) -> bool:
        """It adds no "woman", leaves nothing out, and calls each person by the same noun, or by the usual one."""
        for senses in nouns:
            written = _senses_in(before, senses)
            if written and not _senses_in(after, [senses[0], *written]):
                return False
        return not self.lexicon.adds_a_word(before, after) and len(after) >= _SHORTEST * len(before)


def _is_steered(person: Person) -> bool:
    if person.fact.kind == "unlisted":
        return may_name_a_person(person.fact.word)
    return person.has_noun or (person.reading.chosen_by == "user" and person.has_cues)


def _senses_in(text: str, senses: Sequence[str]) -> list[str]:
    return [sense for sense in senses if any(has_stem_of(word, sense) for word in words_of(text))]
