"""From a recipe to its model and its rows, through the cache of tokenised corpora where that serves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from deixis.core.example import Example
from deixis.corpus.batches import Encoded
from deixis.models.folder import System
from deixis.training.corpus import read_corpus
from deixis.training.recipe import Recipe
from deixis.training.start import (
    encode_captions,
    encode_pairs,
    longest_source,
    new_system,
    normalised,
    system_with,
    target_counts,
)
from deixis.training.tokenised import Tokenised, folder_for, lock_of


@dataclass(frozen=True)
class Prepared:
    system: System
    rows: Sequence[Encoded]
    valid: list[Example]
    digest: str
    captions: Sequence[Encoded] = ()


def prepare(recipe: Recipe, device: torch.device, parent: System | None, resuming: bool) -> Prepared:
    """If `resuming`, `parent` is the run's own model."""
    if (folder := folder_for(recipe, parent)) is None:
        return _from_text(recipe, device, parent, resuming)[0]
    with lock_of(folder):
        if (found := Tokenised.open(folder)) is None:
            made, longest = _from_text(recipe, device, parent, resuming)
            vocabularies = made.system.source.vocabulary, made.system.target.vocabulary
            counts = target_counts(made.rows, len(vocabularies[1])).long().tolist()
            Tokenised(vocabularies, made.rows, made.valid, made.digest, longest).write(folder, counts)
            return replace(made, rows=found.rows) if (found := Tokenised.open(folder)) else made
    if not (resuming and parent):
        torch.manual_seed(recipe.seed)
        system = system_with(recipe, {}, found.vocabularies, found.longest, parent)
    elif [one.content for one in found.vocabularies] == [
        one.vocabulary.content for one in (parent.source, parent.target)
    ]:
        system = _resumed(parent, recipe)
    else:  # learnt by another version of SentencePiece, say
        return _from_text(recipe, device, parent, resuming)[0]
    return Prepared(system, found.rows, found.valid, found.digest)


def _from_text(recipe: Recipe, device: torch.device, parent: System | None, resuming: bool) -> tuple[Prepared, int]:
    corpus = read_corpus(recipe, device, parent.info.streams if parent else {})
    texts, limit = normalised(corpus.train, recipe), recipe.data.max_length
    torch.manual_seed(recipe.seed)
    system = _resumed(parent, recipe) if resuming and parent else new_system(recipe, corpus, texts, parent)
    rows, captions = encode_pairs(system, corpus.train, texts, limit), encode_captions(system, corpus.captions, limit)
    prepared = Prepared(system, rows, corpus.valid, corpus.digest(), captions)
    return prepared, longest_source(system.source.vocabulary, texts)


def _resumed(own: System, recipe: Recipe) -> System:
    return replace(own, info=own.info.model_copy(update={"search": recipe.search}))
