import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from deixis import DeixisError
from deixis.corpus.batches import shuffled_batches
from deixis.corpus.lines import clean
from deixis.corpus.moses import moses
from deixis.corpus.vocabulary import VocabularyConfig, learn_vocabulary

CORPUS = ["the dog runs", "the cat runs </s>", "a dog sleeps </s>"] * 2 + ["rare"]


@pytest.fixture(scope="module", params=["bpe", "unigram"])
def subwords(request):
    return learn_vocabulary(CORPUS, VocabularyConfig(kind=request.param, size=300), tokenised=False)


@given(st.text(st.characters(codec="utf-8")))
@example("</s> <s> <pad> <unk> <extra_id_0> do@@ g <0x41>")
@example("▁the▁ dog ▁")
def test_subwords_lose_nothing_and_never_read_text_as_a_special_token(subwords, text):
    ids = subwords.encode(clean(text))
    assert subwords.decode(ids) == clean(text)
    assert all(token > subwords.end for token in ids)


def test_unseen_characters_are_reported(subwords):
    assert subwords.unseen("the 狗 runs 😀") == ["狗", "😀"]


def test_words_below_the_minimum_frequency_are_unknown():
    words = learn_vocabulary(CORPUS, VocabularyConfig(kind="words", min_frequency=2), tokenised=False)
    assert words.decode(words.encode("the rare dog </s>")) == "the <unk> dog </s>"
    assert words.end not in words.encode("</s>")
    assert words.unseen("the rare dog") == ["rare"]


def test_a_vocabulary_too_small_for_its_text_is_explained():
    with pytest.raises(DeixisError, match=r"raise vocabulary\.size"):
        learn_vocabulary(CORPUS, VocabularyConfig(size=100), tokenised=False)


@pytest.mark.parametrize(
    ("language", "raw", "tokenised"),
    [
        ("en", 'The girl\'s T-shirt says "R&B".', "the girl &apos;s t-shirt says &quot; r &amp; b . &quot;"),
        ("fr", "L'enfant d'à côté court !", "l&apos; enfant d&apos; à côté court !"),
        ("de", "Ein Mann, der „Hallo“ ruft.", "ein mann , der &quot; hallo &quot; ruft ."),
    ],
)
def test_the_moses_form_is_reached_once_and_then_kept(language, raw, tokenised):
    assert moses(language).tokenise(raw) == tokenised
    assert moses(language).tokenise(tokenised) == tokenised
    assert moses(language).tokenise(moses(language).detokenise(tokenised)) == tokenised


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), min_size=1, max_size=80), st.integers(1, 200))
def test_batches_hold_every_pair_once_within_the_budget(pairs, tokens):
    lengths = np.array(pairs)
    batches = shuffled_batches(lengths, tokens, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(len(pairs)))
    assert all(len(batch) == 1 or lengths[batch, 1].max() * len(batch) <= tokens for batch in batches)
    assert len(shuffled_batches(lengths, tokens, np.random.default_rng(1))) == len(batches)
