"""A catalogue's row as the context of its cells.

A cell that is a bare name, such as "Chair", gets the sentence of its row that describes it as its earlier sentence. A
description that points back ("It folds flat") gets the name. Other cells get nothing, so that a colour which a thousand
rows share is translated once.

A model of single sentences makes no use of an earlier sentence to choose a word, but does within a sentence. So
`settled` has it translate "A wooden chair for the kitchen: the chair", and takes the noun after the colon.
"""

import html
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import regex

from deixis.core.example import Example
from deixis.core.languages import base_language
from deixis.core.report import quiet
from deixis.formats.base import ROW, RowText
from deixis.formats.sentences import Sentences
from deixis.translation.backend import Backend
from deixis.translation.context.english import POINTING
from deixis.translation.context.facts import annotate
from deixis.translation.options import TranslateOptions
from deixis.translation.results import Candidates, Translation

_WORDS = tomllib.loads(Path(__file__).with_name("rows.toml").read_text(encoding="utf-8"))
_NO_NOUNS = frozenset(_WORDS["no_nouns"].split())
_QUALITIES = frozenset(_WORDS["qualities"].split())
_BARE = regex.compile(r"\p{L}[\p{Ll}'’-]++(?: \p{L}[\p{Ll}'’-]++){0,2}")
_PROSE = regex.compile(r"\p{Ll}{2},? \p{L}|^\p{Lu}\p{Ll}{2,}$")  # as against a code, a price or a file's name
_TAG = regex.compile(r"<[^<>]*+>")
_INLINE_TAG = regex.compile(r"(?i)</?(?:a|b|i|u|em|strong|span)\b[^<>]*+>")
_LONGEST = 2000  # characters of a cell that are looked at
_LEAST_KEPT = 0.5  # of the draft's length, for a name of several words. With less, one of them was lost
_MOST_WORDS = 30  # of the description, in the sentence that settles a name


class _Subject(NamedTuple):
    name: str | None
    description: str | None


def with_row_context(example: Example, language: str) -> Example:
    row = example.get(ROW)
    if row is None or example.source_context:
        return example
    name, description = _read(row, language)
    if name and description and example.source == name:
        return replace(example, source_context=(description,))
    is_first_sentence = any(_plain(cell).startswith(example.source) for cell in row.translated)
    if name and POINTING.search(example.source) and is_first_sentence:
        return replace(example, source_context=(name,))
    return example


@lru_cache(maxsize=4)  # a row's cells come one after another
def _read(row: RowText, language: str) -> _Subject:
    """The name is a bare cell that another mentions, or else the first. Translated cells are preferred throughout."""
    translated = [cell for cell in map(_plain, row.translated) if cell]
    names = [cell for cell in translated if _BARE.fullmatch(cell) and cell.lower() not in _QUALITIES]
    if not names:
        return _Subject(None, None)
    cells = sorted(translated, key=len, reverse=True) + sorted(map(_plain, row.others), key=len, reverse=True)
    cells = [cell for cell in cells if _PROSE.search(cell) and not (cell in translated and _BARE.fullmatch(cell))]
    for name in names:
        for cell in cells:
            if _mention(name, cell):
                sentences = Sentences(cell, language).texts
                return _Subject(name, next((sentence for sentence in sentences if _mention(name, sentence)), cell))
    return _Subject(names[0], Sentences(cells[0], language).texts[0] if cells else None)


def _plain(cell: str) -> str:
    text = _TAG.sub(" ", _INLINE_TAG.sub("", cell[:_LONGEST]))
    return " ".join(html.unescape(text).split())


def _mention(name: str, text: str) -> str | None:
    """The name as the text has it."""
    match = regex.search(rf"(?i)(?<!\w){regex.escape(name)}(?!\w)", text)
    return match[0] if match else None


def settled(
    examples: Sequence[Example],
    candidates: Sequence[Candidates],
    backend: Backend,
    options: TranslateOptions,
    run_steps: Callable[[Sequence[Example], Backend, TranslateOptions], list[Candidates]],
) -> list[Candidates]:
    """Each example's candidates; a bare name's are led by the word that its row calls for."""
    candidates = list(candidates)
    info = backend.info
    language = base_language(info.target_language or "")
    is_english = base_language(info.source_language or "") == "en"
    if not (info.is_sentence_model and is_english and language in _WORDS["articles"]) or options.search.sample:
        return candidates
    rows = [row for row, example in enumerate(examples) if _is_open(example, candidates[row][0], options)]
    with quiet():
        answers = run_steps([_question(examples[row]) for row in rows], backend, options)
    for row, ranked in zip(rows, answers, strict=True):
        draft = candidates[row][0]
        noun = _noun_in(ranked[0].text, examples[row].source, language)
        is_whole = " " not in examples[row].source or len(noun or "") > _LEAST_KEPT * len(draft.text)
        if noun and noun != draft.text and is_whole:
            before = draft.without_context or draft.text
            candidates[row] = [replace(ranked[0], text=noun, without_context=before), *candidates[row]]
    return candidates


def _is_open(example: Example, draft: Translation, options: TranslateOptions) -> bool:
    """Whether it is a common noun with a description, which neither a term nor a picture has settled."""
    name = example.source
    if example.get(ROW) is None or not (example.is_guided and example.source_context and _BARE.fullmatch(name)):
        return False
    if example.prefix or annotate([example], options)[0].facts.terms or (draft.readings and draft.without_context):
        return False
    description = example.source_context[-1]
    mention = _mention(name, description)
    if mention is None:
        return name.lower().split()[0] not in _NO_NOUNS
    is_proper_name = mention[0].isupper() and not description.startswith(mention)
    has_article = regex.search(rf"(?i)\b(?:an?|the|this|our) (?:\w+ ){{0,2}}{regex.escape(name)}\b", description)
    return not is_proper_name and (bool(has_article) or name.lower().split()[0] not in _NO_NOUNS)


def _question(example: Example) -> Example:
    words = example.source_context[-1].replace(":", ",").split()[:_MOST_WORDS]
    return Example(f"{' '.join(words).rstrip('.!?,;')}: the {example.source.lower()}", origin=example.origin)


def _noun_in(answer: str, name: str, language: str) -> str | None:
    """What follows the colon and an article, in the case of the name. None if the answer has another shape."""
    match = regex.search(rf":\s*(?i:{_WORDS['articles'][language]})(?P<noun>\p{{L}}[\p{{L}}'’ -]*+)\.?$", answer)
    if match is None:
        return None
    noun = match["noun"].strip()
    if len(noun.split()) > 2 * len(name.split()) + 1 or (language == "de" and noun.islower()):
        return None
    return noun[0].upper() + noun[1:] if name[0].isupper() else noun
