"""Embeddings that are sums over spellings and translations."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close
from toys import toy_recipe, weights_of

from deixis.core.example import Example
from deixis.core.notices import collected
from deixis.corpus.encoded import Encoded
from deixis.training.lexicon import learn_lexicon
from deixis.training.run import train
from deixis.training.sharing import SharedAdamW, Sharing, SharingConfig

SOURCE = ["dog", "jumps", "jumping", "violin", "red", "a"]
TARGET = ["geige", "springt", "hund", "ein", "rot", "springend"]
CIPHER = np.array([2, 1, 5, 0, 4, 3])


def ciphered(count=200):
    """Each target is its source word for word, in any order."""
    random = np.random.default_rng(0)
    sources = [random.permutation(6)[: random.integers(1, 5)] for _ in range(count)]
    return [Encoded(Example(""), source, random.permutation(CIPHER[source])) for source in sources]


def sharing(width=512, **weights):
    def side(words):
        return SimpleNamespace(vocabulary=SimpleNamespace(spellings=[f" {word}".encode() for word in words]))

    model = SimpleNamespace(target_embedding=torch.zeros(6, width), source_embedding=torch.zeros(6, width))
    system = SimpleNamespace(model=model, source=side(SOURCE), target=side(TARGET))
    return Sharing(SharingConfig(**weights), system, ciphered())


def test_the_lexicon_breaks_a_cipher():
    sources, targets, counts = learn_lexicon(ciphered())
    table = np.zeros((6, 6))
    table[sources, targets] = counts
    assert (table[range(6), CIPHER] > 0.9 * table.sum(1)).all()


@pytest.mark.parametrize(("spelling", "translations"), [(1, 0), (0, 1)])
def test_only_relatives_start_close_together(spelling, translations):
    shared = sharing(spelling=spelling, translations=translations)
    shared.initialise(1)
    rows = dict(zip(TARGET + SOURCE, torch.cat(shared.tables), strict=True))

    def are_close(first, second):
        return F.cosine_similarity(rows[first], rows[second], 0) > 0.3

    assert are_close("jumps", "jumping") == bool(spelling)
    assert are_close("violin", "geige") == bool(translations)
    assert not are_close("dog", "geige")
    assert all(0.8 < row.norm() < 1.2 for row in rows.values())


def test_it_steps_as_adamw_does_on_vectors_that_exist():
    torch.manual_seed(0)
    shared = sharing(width=4)
    vectors = torch.randn(shared.size, 4, requires_grad=True)
    for table, sums in zip(shared.tables, shared.sums(vectors.detach()), strict=True):
        table.copy_(sums).requires_grad_()
    optimisers = SharedAdamW(shared, (0.9, 0.98), 0.3), torch.optim.AdamW([vectors], 1, (0.9, 0.98), weight_decay=0.3)
    for goal in torch.randn(4, 12, 4):
        for optimiser, tables in zip(optimisers, (shared.tables, shared.sums(vectors)), strict=True):
            (torch.cat(list(tables)) - goal).square().sum().backward()
            optimiser.param_groups[0]["lr"] = 0.1
            optimiser.step()
            optimiser.zero_grad()
    assert_close(torch.cat(shared.tables), torch.cat(shared.sums(vectors)))


@pytest.mark.usefixtures("no_curves")
def test_a_run_with_sharing_resumes_exactly(scenes, tmp_path):
    def run(out, updates, resume=False):
        changes = {"sharing": {}, "optimiser": {"schedule": "constant", "warmup": 1}}
        recipe = toy_recipe("multi30k/tiny", scenes, training={"max_updates": updates}, **changes)
        train(recipe, tmp_path / out, resume=resume)

    with collected() as notices:
        run("whole", 4)
    assert "joint-sharing" in [notice.kind for notice in notices]
    run("broken", 2)
    run("broken", 4, resume=True)
    assert weights_of(tmp_path / "whole") == weights_of(tmp_path / "broken")
