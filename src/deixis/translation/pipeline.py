"""The path of a translation.

    read       formats      a file            -> segments, with their pictures and documents
    prepare    preparation  segments          -> ordinary sentences
    annotate   context      sentences         -> what is known about each
    protect    protection   sentences         -> sentences with placeholders
    translate  backend      sentences         -> candidates
    check      checks       candidates        -> flags; a flagged sentence goes round again, another way
    restore    protection   candidates        -> translations
    write      formats      translations      -> the file

`run_steps` takes sentences from annotate to restore. `translate` cuts segments into sentences, has `run_steps` draft,
repair and revise them, and joins them again. `job.py` reads and writes round that, a chunk at a time, with the cache.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import islice

from deixis.core.errors import DeixisError
from deixis.core.example import Example
from deixis.core.report import quiet
from deixis.translation import contract
from deixis.translation.backend import Backend
from deixis.translation.checks.address import with_address_checked
from deixis.translation.checks.notices import source_notices
from deixis.translation.checks.spans import check_spans
from deixis.translation.context import revision
from deixis.translation.context.facts import annotate, document_facts_of
from deixis.translation.context.links import links_of
from deixis.translation.context.pronouns import has_pronoun_rules, with_pronouns
from deixis.translation.context.rows import settled
from deixis.translation.context.terms.consistency import with_consistent_terms
from deixis.translation.options import TranslateOptions
from deixis.translation.preparation.rewrite import examples_of, joined
from deixis.translation.preparation.sentences import prepared
from deixis.translation.protection.placeholders import Outcome, protect, restore
from deixis.translation.repair import Repair
from deixis.translation.results import Candidates, Score, Translation


def run_steps(examples: Sequence[Example], backend: Backend, options: TranslateOptions) -> list[Candidates]:
    """Each example's translations, best first. Its context has been read."""
    segments = annotate(examples, options)
    attempts = protect(segments, backend, options)

    outcomes: dict[int, Outcome] = {}
    pending = {row: attempt for row, attempt in enumerate(attempts) if attempt.needs_model}
    while pending:
        with quiet() if outcomes else nullcontext():  # a retry shows no progress
            given = backend.translate([attempt.masked() for attempt in pending.values()], options)
            candidates = contract.candidates(given, backend, len(pending))
        retries = {}
        for (row, attempt), ranked in zip(pending.items(), candidates, strict=True):
            outcomes[row] = check_spans(attempt, ranked)
            if retry := attempt.with_other_placeholders(outcomes[row].faulty_spans):
                retries[row] = attempts[row] = retry
        pending = retries

    return [restore(attempt, outcomes.get(row)) for row, attempt in enumerate(attempts)]


def translate(examples: Sequence[Example], backend: Backend, options: TranslateOptions) -> list[Translation]:
    """One result for each example, whose context has been read."""
    check_options(backend, options)
    if options.prefix:
        examples = [replace(example, prefix=example.prefix or options.prefix) for example in examples]
    rewrites = [prepared(example.source, backend, options, bool(example.prefix)) for example in examples]
    sentences = []
    for example, rewrite in zip(examples, rewrites, strict=True):
        sentences += examples_of(_after_last_sentence(example, backend, options), rewrite)

    alone = list(map(revision.alone, sentences))
    repair = Repair(backend, options, run_steps)
    candidates = run_steps(alone, backend, options)
    candidates = repair.checked(alone, candidates)
    candidates = repair.repaired(alone, candidates)
    candidates = _with_consistent_terms(alone, candidates, repair)
    candidates = _revised(sentences, candidates, backend, options)
    candidates = with_address_checked(sentences, candidates, backend.info, options)
    candidates = settled(sentences, candidates, backend, options, run_steps)

    results = []
    remaining = iter(candidates)
    for example, rewrite in zip(examples, rewrites, strict=True):
        whole = joined(rewrite, list(islice(remaining, len(rewrite.parts))), _length_penalty(backend, options))
        results.append(_result(example, whole, backend, options))
    if options.drew_on:
        return _with_attention(examples, results, backend)
    return results


def _after_last_sentence(example: Example, backend: Backend, options: TranslateOptions) -> Example:
    """The segment before it may be a paragraph. What counts is its last sentence, as the model was shown that."""
    if not (example.is_guided and example.source_context) or example.target_context:
        return example
    *earlier, last = example.source_context
    parts = prepared(last, backend, options).parts
    return replace(example, source_context=(*earlier, *parts[-1:]))


def _with_consistent_terms(
    sentences: Sequence[Example], candidates: Sequence[Candidates], repair: Repair
) -> list[Candidates]:
    backend, options = repair.backend, repair.options

    def translate_again(examples: Sequence[Example]) -> list[Candidates]:
        return repair.checked(examples, run_steps(examples, backend, options))

    if options.search.sample or not any(document_facts_of(sentence).repeats for sentence in sentences):
        return list(candidates)
    draft = partial(_earlier_drafts, revision.drafts_of(sentences, candidates), backend, options)
    with quiet():
        return with_consistent_terms(sentences, candidates, backend, options, draft, translate_again)


def _revised(
    sentences: Sequence[Example], candidates: Sequence[Candidates], backend: Backend, options: TranslateOptions
) -> list[Candidates]:
    """With pronouns that agree with their antecedents: by rule, or else by translating after the sentence before."""
    if has_pronoun_rules(backend):
        draft = partial(_earlier_drafts, revision.drafts_of(sentences, candidates), backend, options)
        with quiet():
            return with_pronouns(sentences, candidates, backend, draft, _length_penalty(backend, options))
    candidates = list(candidates)
    rows = [row for row, sentence in enumerate(sentences) if revision.is_revised(sentence, backend)]
    if not rows:
        return candidates
    drafts = revision.drafts_of(sentences, candidates)
    with quiet():
        continued = with_earlier_translations([sentences[row] for row in rows], backend, options, drafts)
        second = run_steps(continued, backend, options)
        first = [candidates[row] for row in rows]
        revised = revision.revise(continued, first, second, backend, _length_penalty(backend, options))
    for row, ranked in zip(rows, revised, strict=True):
        candidates[row] = ranked
    return candidates


def _earlier_drafts(
    drafts: revision.Drafts, backend: Backend, options: TranslateOptions, wanted: Sequence[tuple[Example, str]]
) -> list[str]:
    """A translation of each sentence that comes before an example. Those not among the `drafts` are made now."""
    drafts = dict(drafts)
    missing = {}
    for example, source in wanted:
        for sentence, translation in document_facts_of(example).translated:
            drafts[revision.draft_key(example, sentence)] = translation
        if revision.draft_key(example, source) not in drafts:
            missing[revision.draft_key(example, source)] = revision.earlier_sentence(example, source)
    earlier = list(missing.values())
    drafts = drafts | revision.drafts_of(earlier, run_steps(earlier, backend, options))
    return [drafts[revision.draft_key(example, source)] for example, source in wanted]


def _length_penalty(backend: Backend, options: TranslateOptions) -> float:
    return options.search_changes.get("length_penalty", backend.info.length_penalty)


def score(examples: Sequence[Example], backend: Backend) -> list[Score]:
    """The log-probability of each target, with the context that translating would give the backend."""
    if not backend.info.is_prompted:  # that needs no translation of the earlier sentences
        examples = backend.apply_context(with_earlier_translations(examples, backend, TranslateOptions(), {}))
    return contract.scores(backend.score(examples), backend, len(examples))


def with_earlier_translations(
    examples: Sequence[Example], backend: Backend, options: TranslateOptions, drafts: revision.Drafts
) -> list[Example]:
    """With earlier sentences on both sides. Those that are not among the `drafts` are translated now."""
    earlier = revision.undrafted(examples, drafts)
    with quiet():
        candidates = run_steps(earlier, backend, options)
    return revision.with_drafts(examples, drafts | revision.drafts_of(earlier, candidates), backend)


def check_options(backend: Backend, options: TranslateOptions) -> None:
    backend.check_options(options)
    if options.glossary and options.glossary.terms and backend.info.writes_freely:
        raise DeixisError("A glossary needs a written source to translate. Leave it out for this model.")
    if options.formality != "auto" and not backend.info.takes_formality:
        raise DeixisError(
            "This translator cannot be given a formality. A model of ordinary text can, into German, French, Italian, "
            "Portuguese or Spanish. Leave it out."
        )
    if options.memory and backend.info.writes_freely:
        raise DeixisError("A memory needs a written source to translate. Leave it out for this model.")


def _result(example: Example, candidates: Candidates, backend: Backend, options: TranslateOptions) -> Translation:
    distinct: dict[str, Translation] = {}
    for candidate in candidates:
        distinct.setdefault(candidate.text, candidate)
    best = candidates[0]
    notices = tuple(dict.fromkeys([*source_notices(example, backend, options), *best.notices]))
    alternatives = tuple(distinct.values())[: options.nbest or 0]
    return replace(best, alternatives=alternatives, links=links_of(example), notices=notices)


def _with_attention(examples: Sequence[Example], results: list[Translation], backend: Backend) -> list[Translation]:
    pairs = [replace(example, target=result.text) for example, result in zip(examples, results, strict=True)]
    return [
        replace(result, drew_on=attention.sentences) if attention else result
        for result, attention in zip(results, backend.document_attention(pairs), strict=True)
    ]
