"""Earlier sentences guide the next one.

Every segment is first translated alone. Its neighbour's draft then stands before it on the target side, and its
neighbour's source on the source side. So a translation depends on a fixed window of sources and on nothing else,
and all segments, even of one document, go in the same batches.

A model of single sentences that is given two rewords a good deal, more often for the worse. So the second
translation only lends the draft its grammar, and only where the scores show that the context is the cause.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import regex

from deixis.core.example import Example
from deixis.core.languages import base_language
from deixis.core.report import quiet
from deixis.corpus.verbatim import ATOM
from deixis.translation.engine import Engine
from deixis.translation.guided.edits import with_grammar_of
from deixis.translation.guided.english import POINTING
from deixis.translation.results import Translation

WINDOW = 1  # earlier sentences
# In nats: how much more an edit must gain with context than without, and what it may cost without.
_DUE_TO_CONTEXT, _STRAYING = 1.0, 5.0

# Rows of the input and their examples -> each one's translations, best first. A row of None is only context.
Translate = Callable[[Sequence[int | None], Sequence[Example]], list[list[Translation]]]


class Window:
    """Gives each segment of a stream the sentences before it in its document."""

    def __init__(self) -> None:
        self.document: str | None = None
        self.earlier: tuple[str, ...] = ()

    def fill(self, examples: Iterable[Example]) -> Iterator[Example]:
        for example in examples:
            if example.document is None or example.document != self.document:
                self.document, self.earlier = example.document, ()
            is_lacking = example.source and not example.source_context  # it may bring its own
            yield replace(example, source_context=self.earlier) if self.earlier and is_lacking else example
            if any(map(str.isalpha, example.source)):
                self.earlier = (*self.earlier, example.source)[-WINDOW:]

    def carried(self, examples: Iterable[Example], is_one_document: bool) -> list[Example]:
        """Filled, and of no document any more: each holds all its context, so they may be cut up anywhere."""
        filled = self.fill(replace(one, document="") if is_one_document else one for one in examples)
        return [replace(one, document=None) for one in filled]


def _follows(example: Example) -> bool:
    return example.is_guided and bool(example.source_context) and any(map(str.isalpha, example.source))


def alone(example: Example) -> Example:
    """With no target side, earlier sentences are not shown to the model. They still say who is meant."""
    return replace(example, target_context=())


def with_drafts(
    examples: Sequence[Example], translate: Translate, engine: Engine, known: dict[Hashable, str] | None = None
) -> list[Example]:
    """With the window on both sides. The target side is the one given, or else drafts, some of them `known`."""
    known, lacking = dict(known or {}), [one for one in examples if _follows(one) and not one.target_context]
    wanted = {
        _key(one, text): replace(one, source=text, source_context=())
        for one in lacking
        for text in one.source_context[-WINDOW:]
        if _key(one, text) not in known
    }
    with quiet():
        known |= {
            key: found[0].text
            for key, found in zip(wanted, translate([None] * len(wanted), list(wanted.values())), strict=True)
        }

    def joined(example: Example) -> Example:
        sources = example.source_context[-WINDOW:]
        targets = example.target_context[-len(sources) :] or [known[_key(example, text)] for text in sources]
        pairs = list(zip(reversed(sources), reversed(targets), strict=False))[::-1]
        return replace(
            example,
            source_context=tuple(_readable(text, engine.source.vocabulary.unseen) for text, _ in pairs),
            target_context=tuple(_readable(text, engine.target.vocabulary.unseen) for _, text in pairs),
        )

    return [joined(one) if _follows(one) else one for one in examples]


def _key(example: Example, text: str) -> Hashable:
    """An earlier sentence is drafted with this segment's picture, so that no third segment has a say."""
    return text, id(example.features.get("image"))


def _readable(text: str, unseen: Callable[[str], list[str]]) -> str:
    """As a whole sentence that the model can spell, so that it sees where the next one starts."""
    text = ATOM.sub("", text)
    text = text.translate({ord(one): None for one in unseen(text) if len(one) == 1}).strip()
    return text + "." * text[-1:].isalnum()


def translate_in_context(
    examples: Sequence[Example], translate: Translate, engine: Engine, length_penalty: float
) -> list[list[Translation]]:
    results = translate(range(len(examples)), [alone(one) for one in examples])
    rows = [row for row, one in enumerate(examples) if is_revised(one, engine)]
    if not rows:
        return results
    drafts = {_key(one, one.source): found[0].text for one, found in zip(examples, results, strict=True)}
    joined = dict(zip(rows, with_drafts([examples[row] for row in rows], translate, engine, drafts), strict=True))
    with quiet():
        revised = {}
        for row, ranked in zip(rows, translate(rows, list(joined.values())), strict=True):
            # Not by score: going on after a full stop has a fixed cost, which a longer text would spread thinner.
            draft, best = results[row][0].text, max(ranked, key=lambda one: one.log_probability)
            if (text := with_grammar_of(draft, best.text, " ".join(joined[row].target_context))) != draft:
                revised[row] = text
        cases = [
            replace(shown, target=target)
            for row, text in revised.items()
            for shown in (joined[row], alone(joined[row]))
            for target in (text, results[row][0].text)
        ]
        scores = iter(engine.score(cases))
    for row, text in revised.items():
        new, old, new_alone, old_alone = islice(scores, 4)
        gain, gain_alone = (
            new.log_probability - old.log_probability,
            new_alone.log_probability - old_alone.log_probability,
        )
        if gain > 0 and gain - gain_alone > _DUE_TO_CONTEXT and gain_alone > -_STRAYING:
            first, score = results[row][0], new.log_probability / new.tokens**length_penalty
            best = replace(first, text=text, score=score, log_probability=new.log_probability)
            results[row] = [replace(best, without_context=first.without_context or first.text), *results[row]]
    return results


def is_revised(example: Example, engine: Engine) -> bool:
    """An English sentence must point back, or repeat a word. Searching the others again only takes time."""
    if not _follows(example) or len(engine.source.vocabulary.encode(example.source)) > engine.max_length // 2:
        return False
    if base_language(engine.source.language or "") != "en" or POINTING.search(example.source):
        return True
    ours, earlier = (
        {*regex.findall(r"\p{L}{6,}", text.lower())} for text in (example.source, example.source_context[-1])
    )
    return bool(ours & earlier)
