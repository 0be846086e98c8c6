"""Giving a pronoun the gender of the word that its antecedent became, in a language that has rules.

The document says which English nouns an "it" or a "they" may stand for. Alignment finds what each of them became, and
the model's choice of article shows that word's gender. The rules write the pronoun in the other genders, in the same
case, with what agrees with it. The draft gives way only if the antecedents and the model's score in context, taken
together, are clearly against it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from deixis.core.example import Example
from deixis.corpus.alignment import Alignment
from deixis.translation.backend import Backend
from deixis.translation.context.document_facts import Antecedent, Reference
from deixis.translation.context.english import WORDS, place_of, singular
from deixis.translation.context.facts import document_facts_of
from deixis.translation.context.grammar import grammar_of
from deixis.translation.context.grammar.base import Edits, Grammar, Target
from deixis.translation.context.revision import as_revised, readable
from deixis.translation.context.sentence import quotation
from deixis.translation.results import Candidates, Reading

_LEAST_SHARE = 0.2  # of a word, that must come from the English pronoun
_NOISE = 0.05  # the probability left to each gender, for an antecedent that was misread
_MODEL_WEIGHT = 0.5  # of its log-odds in context, beside those by the antecedents
_IN_SIGHT = 0.2  # the probability of an antecedent in the same sentence, from which a model may have taken its gender
_CLEAR = 0.7  # the probability of one gender, above which a concrete "it" needs no further caution
_DELIBERATE = 1.0  # further log-odds that it takes to overrule a gender which no model writes by default

_Pair = tuple[str, str]  # a source and its translation
# Translations of earlier sentences. Each comes with the example that needs it.
Drafter = Callable[[Sequence[tuple[Example, str]]], list[str]]


@dataclass
class _Pronoun:
    row: int
    reference: Reference
    forms: dict[str, list[Edits]]  # by gender
    earlier: dict[str, str] = field(default_factory=dict)  # the antecedents' sentences and their drafts, oldest first
    nouns: dict[Antecedent, str] = field(default_factory=dict)  # what each became
    shown: dict[Antecedent, str | None] = field(default_factory=dict)  # the gender of its article there
    genders: dict[Antecedent, str] = field(default_factory=dict)

    @property
    def written(self) -> str:
        """The gender that it has in the draft."""
        return next(gender for gender, versions in self.forms.items() if {} in versions)


def has_pronoun_rules(backend: Backend) -> bool:
    info = backend.info
    can_ask = info.can_align and info.can_continue and not info.is_tokenised
    return can_ask and info.reads_english and grammar_of(info.target_language) is not None


def with_pronouns(
    examples: Sequence[Example], drafts: Sequence[Candidates], backend: Backend, draft: Drafter, length_penalty: float
) -> list[Candidates]:
    """Each example's drafts, led by one with other pronouns if its document calls for them. See `has_pronoun_rules`."""
    grammar = grammar_of(backend.info.target_language)
    assert grammar is not None
    return _Agreement(examples, drafts, backend, grammar).revised(draft, length_penalty)


class _Agreement:
    def __init__(
        self, examples: Sequence[Example], drafts: Sequence[Candidates], backend: Backend, grammar: Grammar
    ) -> None:
        self.examples = examples
        self.drafts = drafts
        self.backend = backend
        self.grammar = grammar
        self._alignments: dict[_Pair, Alignment | None] = {}

    def revised(self, draft: Drafter, length_penalty: float) -> list[Candidates]:
        pronouns = self._pronouns()
        self._draft_earlier(pronouns, draft)
        self._find_nouns(pronouns)
        self._find_genders(pronouns)

        revised = list(self.drafts)
        edits: dict[int, Edits] = {}
        for pronoun, (gender, own_edits) in zip(pronouns, self._decisions(pronouns), strict=True):
            if own_edits:
                edits[pronoun.row] = own_edits | edits.get(pronoun.row, {})
            if reading := self._reading(pronoun, gender):
                best, *others = revised[pronoun.row]
                revised[pronoun.row] = [replace(best, readings=(*best.readings, reading)), *others]

        texts = {row: Target(self.drafts[row][0].text).with_edits(edits[row]) for row in edits}
        scores = self.backend.score([Example(self.examples[row].source, text) for row, text in texts.items()])
        for (row, text), score in zip(texts.items(), scores, strict=True):
            revised[row] = [as_revised(revised[row][0], text, score, length_penalty), *self.drafts[row]]
        return revised

    def _pair(self, row: int) -> _Pair:
        return self.examples[row].source, self.drafts[row][0].text

    def _fits(self, source: str) -> bool:
        return self.backend.length(source) <= self.backend.info.max_length // 2

    def _align(self, pairs: Sequence[_Pair]) -> None:
        new = [pair for pair in dict.fromkeys(pairs) if pair not in self._alignments]
        self._alignments.update(zip(new, self.backend.align([Example(*pair) for pair in new]), strict=True))

    def _pronouns(self) -> list[_Pronoun]:
        """Those of the drafts that translate an "it" or a "they" with antecedents, and show a gender."""
        wanted = []
        for row, example in enumerate(self.examples):
            if not example.is_guided or example.prefix:
                continue
            for reference in document_facts_of(example).references:
                target = Target(self.drafts[row][0].text)
                is_plural = reference.word != "it"
                places = [index for index in range(len(target)) if self.grammar.is_pronoun(target, index, is_plural)]
                if places and self._fits(example.source):
                    wanted.append((row, reference, target, places))
        self._align([self._pair(row) for row, *_ in wanted])

        pronouns = []
        taken = set()
        for row, reference, target, places in wanted:
            source = self.examples[row].source
            alignment = self._alignments[self._pair(row)]
            shares = target.shares(alignment, place_of(reference.word, reference.occurrence, source))
            places = [index for index in places if shares[index] >= _LEAST_SHARE and (row, index) not in taken]
            if not places:
                continue
            index = max(places, key=lambda index: shares[index])
            taken.add((row, index))
            forms = self.grammar.pronoun_forms(target, index, reference.word != "it", reference.is_subject)
            if any({} in versions for versions in forms.values()):
                pronouns.append(_Pronoun(row, reference, forms))
        return pronouns

    def _draft_earlier(self, pronouns: Sequence[_Pronoun], draft: Drafter) -> None:
        wanted = []
        for pronoun in pronouns:
            for antecedent in sorted(pronoun.reference.antecedents, key=lambda antecedent: -antecedent.distance):
                if antecedent.distance and self._fits(antecedent.sentence):
                    wanted.append((pronoun, antecedent.sentence))
        texts = draft([(self.examples[pronoun.row], sentence) for pronoun, sentence in wanted])
        for (pronoun, sentence), text in zip(wanted, texts, strict=True):
            pronoun.earlier[sentence] = text

    def _find_nouns(self, pronouns: Sequence[_Pronoun]) -> None:
        wanted = []
        for pronoun in pronouns:
            for antecedent in pronoun.reference.antecedents:
                if not antecedent.distance:
                    wanted.append((pronoun, antecedent, self._pair(pronoun.row)))
                elif antecedent.sentence in pronoun.earlier:
                    wanted.append((pronoun, antecedent, (antecedent.sentence, pronoun.earlier[antecedent.sentence])))
        self._align([pair for *_, pair in wanted])
        for pronoun, antecedent, (source, text) in wanted:
            target = Target(text)
            place = place_of(antecedent.word, antecedent.occurrence, source)
            nouns = self.grammar.nouns_for(target, target.shares(self._alignments[source, text], place))
            if nouns:
                pronoun.nouns[antecedent] = target.written(nouns[0])
                pronoun.shown[antecedent] = self.grammar.gender_shown(target, nouns[0])

    def _find_genders(self, pronouns: Sequence[_Pronoun]) -> None:
        """People have their own. Any other noun has that of its ending, or else of the model's article for it."""
        probes = {}
        for pronoun in pronouns:
            for antecedent in pronoun.reference.antecedents:
                if antecedent.gender:
                    pronoun.genders[antecedent] = antecedent.gender
                elif antecedent in pronoun.nouns:
                    noun = self.grammar.singular(pronoun.nouns[antecedent])
                    is_collective = antecedent.word in WORDS["plurals"] or self.grammar.has_one_gender(noun)
                    if antecedent.distance and pronoun.reference.word != "it" and is_collective:
                        continue  # after "les personnes" or "la police", the next sentence goes on with "ils"
                    if gender := self.grammar.gender_by_ending(noun) or pronoun.shown[antecedent]:
                        pronoun.genders[antecedent] = gender
                    elif noun.lower() == antecedent.word and not self.grammar.first_known([noun]):  # only copied
                        pronoun.genders[antecedent] = self.grammar.rules["default_gender"]
                    else:
                        probes[pronoun.row, antecedent] = singular(antecedent.word), noun

        articles = self.grammar.articles
        distinct = list(dict.fromkeys(probes.values()))
        pairs = []
        for english, noun in distinct:
            pairs += [Example(f"The {english}", f"{article.capitalize()} {noun}") for article in articles.values()]
        scores = np.reshape([score.log_probability for score in self.backend.score(pairs)], (-1, len(articles)))
        genders = {probe: list(articles)[best] for probe, best in zip(distinct, scores.argmax(1), strict=True)}
        for pronoun in pronouns:
            for antecedent in pronoun.reference.antecedents:
                if (pronoun.row, antecedent) in probes:
                    pronoun.genders[antecedent] = genders[probes[pronoun.row, antecedent]]

    def _probabilities(self, pronoun: _Pronoun) -> dict[str, float]:
        """Of each gender, by the antecedents. A pronoun that stands for none of them has the language's default."""
        shares = dict.fromkeys(self.grammar.articles, 0.0)
        for antecedent, gender in pronoun.genders.items():
            shares[gender] += antecedent.probability
        shares[self.grammar.rules["default_gender"]] += 1 - sum(shares.values())
        return {gender: (shares[gender] + _NOISE) / (1 + _NOISE * len(pronoun.forms)) for gender in pronoun.forms}

    def _decisions(self, pronouns: Sequence[_Pronoun]) -> list[tuple[str, Edits]]:
        """Each pronoun's gender, with the edits that give it."""
        rivals = [self._rivals(pronoun) for pronoun in pronouns]
        pairs = []
        for pronoun, own in zip(pronouns, rivals, strict=True):
            if own:
                pairs += [self._in_context(pronoun, edits) for edits in [{}, *(edits for _, edits, _ in own)]]
        scores = iter(score.log_probability for score in self.backend.score(pairs))

        decisions = []
        for pronoun, own in zip(pronouns, rivals, strict=True):
            decision: tuple[str, Edits] = pronoun.written, {}
            least = self._threshold("pronoun_margin", pronoun)
            if pronoun.written != self.grammar.rules["default_gender"]:
                least += _DELIBERATE
            as_written = next(scores) if own else 0
            for gender, edits, log_odds in own:
                margin = log_odds + _MODEL_WEIGHT * (next(scores) - as_written)
                if margin > least:
                    decision = gender, edits
                    least = margin
            decisions.append(decision)
        return decisions

    def _rivals(self, pronoun: _Pronoun) -> list[tuple[str, Edits, float]]:
        """The other ways to write it that some antecedent calls for, each with its log-odds against the draft's."""
        is_deliberate = pronoun.written != self.grammar.rules["default_gender"]
        nearby = [antecedent for antecedent in pronoun.reference.antecedents if not antecedent.distance]
        if is_deliberate and any(antecedent.probability >= _IN_SIGHT for antecedent in nearby):
            return []
        probabilities = self._probabilities(pronoun)
        rivals = []
        for gender, versions in pronoun.forms.items():
            log_odds = math.log(probabilities[gender] / probabilities[pronoun.written])
            is_likely = gender in pronoun.genders.values() and log_odds > self._threshold("least_log_odds", pronoun)
            if gender != pronoun.written and is_likely:
                rivals += [(gender, edits, log_odds) for edits in versions if edits]
        return rivals

    def _threshold(self, name: str, pronoun: _Pronoun) -> float:
        """A language's caution is against an "it" that stands for no noun, which a concrete one cannot be."""
        threshold = self.grammar.rules[name]
        is_clear = pronoun.reference.is_concrete and max(self._probabilities(pronoun).values()) >= _CLEAR
        return min(threshold, 0) if is_clear else threshold

    def _in_context(self, pronoun: _Pronoun, edits: Edits) -> Example:
        source, draft = self._pair(pronoun.row)
        return Example(
            source,
            Target(draft).with_edits(edits),
            source_context=tuple(readable(text, self.backend, "source") for text in pronoun.earlier),
            target_context=tuple(readable(text, self.backend, "target") for text in pronoun.earlier.values()),
            is_guided=True,
        )

    def _reading(self, pronoun: _Pronoun, written: str) -> Reading | None:
        """None if no antecedent has the gender. A draft that stayed, against the likeliest one, did not apply that."""
        probabilities = self._probabilities(pronoun)
        gender = written
        if written == pronoun.written:
            gender = max(probabilities, key=lambda gender: (probabilities[gender], gender == written))
        antecedent = next(
            (known for known in pronoun.reference.antecedents if pronoun.genders.get(known) == gender), None
        )
        if antecedent is None:
            return None
        evidence = quotation(antecedent.word, antecedent.sentence, antecedent.sentence.lower().find(antecedent.word))
        if antecedent in pronoun.nouns:
            evidence += f", which became “{pronoun.nouns[antecedent]}”"
        choices = tuple(pronoun.forms)
        is_applied = gender == written
        return Reading(pronoun.reference.word, gender, probabilities[gender], choices, "text", is_applied, evidence)
