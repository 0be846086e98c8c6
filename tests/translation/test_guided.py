"""Guidance's mechanics, on random models. What it achieves is in test_guided_real.py."""

import json
from dataclasses import replace
from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import random_batch, random_model, write

from deixis import DeixisError, Translator
from deixis.core.example import IMAGE, Example
from deixis.core.tensors import Seq
from deixis.corpus.batches import Encoded, collate
from deixis.search.beam import Request, Symbols
from deixis.search.config import SearchConfig
from deixis.search.stepping import search
from deixis.translation import job
from deixis.translation.backends.native.encoding import CUES, Cue
from deixis.translation.backends.native.engine import Engine
from deixis.translation.context.documents import with_earlier_sentences
from deixis.translation.context.edits import with_grammar_of
from deixis.translation.options import TranslateOptions

LINES = [f"The dog runs {'quickly ' * (number % 3)}in it {'hat ' * (number // 3)}." for number in range(9)]


@pytest.mark.parametrize("name", ["multi30k/tiny", "multi30k/cgru"])
@torch.no_grad()
def test_given_tokens_are_read_but_not_scored_counted_or_returned(name):
    model, batch, givens = random_model(name), random_batch(), [[4, 5, 6, 7], [8], [9, 4]]
    requests = [Request(3, context=before) for before in givens]
    found = search(model, batch, requests, Symbols(1, 2, [1]), SearchConfig(beam=3))
    targets = Seq.pad(
        [torch.tensor([*before, *ranked[0].tokens, 2]).numpy() for before, ranked in zip(givens, found, strict=True)]
    )
    forced = model.target_log_probs(replace(batch, target=targets))
    for before, (best, *_), row in zip(givens, found, forced, strict=True):
        assert 1 <= len(best.tokens) <= 3
        assert best.log_probability == pytest.approx(float(row[len(before) :].sum()), abs=1e-5)
        assert best.score == pytest.approx(best.log_probability / (len(best.tokens) + 1))


@torch.no_grad()
def test_cues_are_read_by_the_encoder_and_hidden_from_the_decoder():
    model = random_model("multi30k/tiny")

    def annotations(ids, cues=()):
        return model.encode(collate([Encoded(Example(""), torch.tensor(ids).numpy(), cues=cues)], {}))[0].values[0]

    towards, away = annotations([3, 7, 7, 4, 8, 2])[[0, 3, 5]], annotations([3, 9, 4, 10, 2])[[0, 2, 4]]
    cued = annotations([3, 4, 2], ((1, [7, 7], [9]), (2, [8], [10])))
    torch.testing.assert_close(cued, 2 * towards - away)


def test_a_score_in_context_is_the_tail_of_the_joined_pair(foreign):
    translator = Translator.load(foreign("t5"), to="de")
    example = Example(
        "A hat.", "Eine Frau", source_context=("The dog", "runs in park."), target_context=("Der", "Hund läuft.")
    )
    (guided,) = translator.score_examples(translator.read_context([example]))
    (joined,) = translator.score(["runs in park. A hat."], ["Hund läuft. Eine Frau"])
    assert guided.token_log_probabilities == pytest.approx(joined.token_log_probabilities[-guided.tokens :], abs=1e-5)
    for mode in ("trained", "none"):
        assert translator.score_examples(
            translator.read_context([example], TranslateOptions(mode))
        ) == translator.score(["A hat."], ["Eine Frau"])
    assert translator.score_examples([example.with_input(CUES, (Cue(2, "dog", "hat"),))])[0].tokens == guided.tokens


def test_references_never_become_context(foreign):
    translator = Translator.load(foreign("t5"), to="de")
    first, second = (
        translator.score(LINES[:2], [text, "Der Hund"], documents=[1, 1]) for text in ("Eine Frau", "im Park.")
    )
    assert first[1].log_probability == pytest.approx(second[1].log_probability, abs=1e-5)
    assert first[1].log_probability != pytest.approx(translator.score(LINES[1:2], ["Der Hund"])[0].log_probability)


def test_a_window_stays_in_its_document_and_passes_over_blank_lines():
    rows = [("a", "1"), ("", "1"), ("b", "1"), ("c", "2"), ("d", None), ("e", None), ("f", "1")]
    filled = with_earlier_sentences(Example(source, document=document) for source, document in rows)
    assert [one.source_context for one in filled] == [(), (), ("a",), (), (), (), ()]


@pytest.fixture
def contexts(monkeypatch):
    """The (earlier source, source) of every search in context."""
    seen, translate = [], Engine.translate

    def watched(engine, examples, *arguments):
        seen.extend((*one.source_context, one.source) for one in examples if one.target_context)
        return translate(engine, examples, *arguments)

    monkeypatch.setattr(Engine, "translate", watched)
    return seen


@pytest.mark.parametrize("form", ["docids", "jsonl", "prose", "srt", "markdown"])
def test_every_kind_of_document_gives_context_across_chunks(form, deixis, foreign, contexts, tmp_path, monkeypatch):
    """Romanian has no rules for pronouns, so each sentence is searched again after the one before."""
    monkeypatch.setattr(job, "CHUNK", 1)
    contents = {
        "docids": LINES,
        "jsonl": [{"source": line, "document": 1} for line in LINES],
        "srt": [f"{at}\n00:00:0{at},000 --> 00:00:0{at},900\n{line}\n" for at, line in enumerate(LINES)],
    }
    path = write(tmp_path / "input", contents.get(form, [f"{line}\n" for line in LINES]))
    flags = ("--docids", write(tmp_path / "ids", ["a"] * 9)) if form == "docids" else ("--format", form)
    command = (
        "translate",
        "-m",
        foreign("t5"),
        "--to",
        "ro",
        "-i",
        path,
        "--json",
        "--beam",
        1,
        "--batch-size",
        1,
        "--no-repair",  # a random model's every sentence would be tried again
        *flags,
    )
    results = list(map(json.loads, deixis(*command).lines))
    assert [one["context"] for one in results] == ["guided"] * 9
    assert contexts == list(pairwise(LINES))
    contexts.clear()
    deixis(*command, "--no-context")
    assert not contexts


def test_the_cache_knows_a_changed_neighbour(deixis, foreign, tmp_path):
    ids = write(tmp_path / "ids", ["a"] * 4)
    command = (
        "translate",
        "-m",
        foreign("t5"),
        "--to",
        "de",
        "--beam",
        1,
        "--docids",
        ids,
        "--cache",
        tmp_path / "db",
        "-i",
    )
    deixis(*command, write(tmp_path / "en", LINES[:4]))
    assert "2 of 4 segments came" in deixis(*command, write(tmp_path / "en", [LINES[0], LINES[5], *LINES[2:4]])).err


@pytest.mark.parametrize(
    ("draft", "revised", "expected"),
    [
        ("Il est très ancien, vraiment.", "Elle est très ancienne, assurément.", "Elle est très ancienne, vraiment."),
        ("C'est rouge.", "Elle est rouge.", "Elle est rouge."),
        ("Il est rouge.", "C'est rouge.", "C'est rouge."),
        ("Il est rouge.", "La voiture. Il est rouge.", "Il est rouge."),
        ("Das Fahrzeug steht dort.", "Das Automobil steht.", "Das Automobil steht dort."),
        ("Es kostet 25 Euro.", "Sie kostet 30 Euro.", "Sie kostet 25 Euro."),
        ("Hund und Katze schlafen tief", "Tier und Katze schlafen tief beim Hund", "Hund und Katze schlafen tief"),
    ],
)
def test_context_lends_only_grammar_and_words_already_used(draft, revised, expected):
    assert with_grammar_of(draft, revised, "Ein Automobil.") == expected


@given(
    *[st.lists(st.sampled_from(["il", "elle", "X1", "25", "{a}", "maison", "maisons", ".", "l'eau"]), max_size=8)] * 2
)
def test_an_edit_never_touches_numbers_or_placeholders(draft, revised):
    edited = with_grammar_of(" ".join(draft), " ".join(revised), "")
    assert all(edited.count(kept) == draft.count(kept) for kept in ("X1", "25", "{a}"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--reading", "dog"], "word=reading"),
        (["--reading", "dog=female"], "Did you mean 'feminine'"),
        (["--reading", "dog=masculin"], "Did you mean 'masculine'"),
        (["--reading", "dog=feminine", "--no-context"], "context to guided"),
    ],
)
def test_a_wrong_reading_is_refused(flags, message, deixis, foreign):
    assert message in deixis("translate", "-m", foreign("t5"), "--to", "de", "The dog runs", *flags, code=2).err


def test_without_an_image_text_model_pictures_get_a_notice_or_an_error(foreign, scenes, caplog, monkeypatch):
    monkeypatch.setattr("deixis.perception.image_text.DEFAULT_IMAGE_TEXT_MODEL", "nobody/nothing")
    translator, pictures = Translator.load(foreign("t5"), to="de"), [scenes / "pictures/test-0.png"]
    assert translator.translate(LINES[:1], images=pictures) == translator.translate(LINES[:1])
    assert "hf download nobody/nothing" in caplog.text and "ignored" in caplog.text
    with pytest.raises(DeixisError, match="hf download nobody/nothing"):
        translator.translate(LINES[:1], images=pictures, context="guided")


@pytest.mark.parametrize("kind", ["Siglip", "CLIP"])
def test_fits_are_the_logits_of_transformers(kind, foreign, scenes, tmp_path):
    import transformers
    from PIL import Image

    layers = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    text, vision = (
        layers | {"max_position_embeddings": 24, "eos_token_id": 1},
        layers | {"image_size": 32, "patch_size": 16},
    )
    model = getattr(transformers, f"{kind}Model")(
        getattr(transformers, f"{kind}Config")(text_config=text, vision_config=vision)
    )
    processor = transformers.SiglipImageProcessorPil(size={"height": 32, "width": 32})
    tokenizer = transformers.AutoTokenizer.from_pretrained(foreign("t5"))
    for part in (model.eval(), processor, tokenizer):
        part.save_pretrained(tmp_path)
    translator, picture = (
        Translator.load(foreign("t5"), to="de", image_text_model=tmp_path),
        scenes / "pictures/test-0.png",
    )
    (example,) = translator.read_context([Example("a", inputs={IMAGE: picture})])
    assert example.features[IMAGE].values is None  # until it is asked something
    with pytest.raises(DeixisError, match="cannot be read as a picture"):
        translator.translate(["It is."], images=[tmp_path / "config.json"])
    texts = ["dog", "hund im park."]
    ids = tokenizer(texts, padding="max_length", max_length=24, return_tensors="pt").input_ids
    with torch.no_grad():
        (expected,) = model(ids, **processor(Image.open(picture), return_tensors="pt")).logits_per_image
    fits = translator.backend.context.matcher.fits(example.features["image"], texts)
    assert fits[0] - fits[1] == pytest.approx(float(expected[0] - expected[1]), abs=0.01)
    assert len(translator.translate(LINES[:3], images=[picture, None, picture], beam=2)) == 3
