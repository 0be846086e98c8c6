"""Where a glossary has a word for a person whose gender is known: `customer = Kunde`, and "she"."""

from collections.abc import Sequence

from deixis.corpus.glossary import Glossary
from deixis.translation.context.document_facts import PersonFact
from deixis.translation.context.english import place_of
from deixis.translation.context.grammar import grammar_of
from deixis.translation.context.grammar.base import Target
from deixis.translation.context.terms.matching import InflectingGlossary, Term
from deixis.translation.results import Flag


def reconciled(
    terms: Sequence[Term], people: Sequence[PersonFact], source: str, glossary: Glossary
) -> tuple[list[Term], list[PersonFact], tuple[Flag, ...]]:
    """The terms, the people who may still be steered, and a flag for each whose term has the other gender.

    A term takes the person's gender if it may be inflected, or the user set that gender. Otherwise it stands as given.
    """
    terms = list(terms)
    if not terms:
        return terms, list(people), ()
    language = glossary.target_language if isinstance(glossary, InflectingGlossary) else None
    steered = []
    flags = []
    for person in people:
        start, _ = place_of(person.word, person.occurrence, source) or (-1, -1)
        index = next((index for index, term in enumerate(terms) if term.start <= start < term.end), None)
        if index is None:
            steered.append(person)
            continue
        term = terms[index]
        if person.kind != "noun" or not person.gender or term.end != start + len(person.word):
            continue
        form = in_gender(term.translation, person.gender, person.is_plural, language)
        if form is None:
            continue
        if form == term.translation:
            steered.append(person)
        elif term.lemma or person.chosen_by == "user":
            terms[index] = term._replace(translation=form, lemma=form)
            steered.append(person)
        else:
            advice = f"With --inflect-terms it becomes '{form}'"
            flags.append(Flag("gender", f"the glossary's '{term.translation}' is not {person.gender}. {advice}"))
    return terms, steered, tuple(flags)


def in_gender(noun: str, gender: str, is_plural: bool, language: str | None) -> str | None:
    """None unless it is one word, and the rules have a real form of it."""
    grammar = grammar_of(language)
    target = Target(noun)
    if grammar is None or len(target) != 1:
        return None
    rewrite = grammar.noun_phrase(target, 0, gender, is_plural)
    return None if rewrite is None else target.with_edits(rewrite.edits)
