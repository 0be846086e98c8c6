"""Guidance with t5-small and SigLIP 2. They are fetched on first use; without a network these tests are skipped."""

import json

import pytest
from matplotlib import cbook
from PIL import Image
from toys import write

from deixis import Translator
from deixis.core.hub import NotFetched

MODEL, PORTRAIT = "google-t5/t5-small", cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)


@pytest.fixture(scope="module", autouse=True)
def german():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("HF_HUB_OFFLINE")
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        try:
            translator = Translator.load(MODEL, to="de", precision="float32")
            translator.translate(["A dog."], images=[PORTRAIT], context="guided")
        except NotFetched as error:
            pytest.skip(str(error))
    return translator


def test_the_picture_chooses_a_gender_and_a_sense(german):
    (result,) = german.translate(["The scientist is wearing glasses."], images=[PORTRAIT])
    assert result.text.startswith("Die Wissenschaftlerin") and "Brille" in result.text
    assert result.without_context == german.translate(["The scientist is wearing glasses."])[0].text
    chosen = [(one.word, one.reading, one.chosen_by) for one in result.readings if one.applied and one.confidence > 0.6]
    assert chosen == [("scientist", "feminine", "picture"), ("glasses", "Brille", "picture")]


def test_what_the_text_says_or_has_no_gender_is_left_alone(german):
    texts = [
        "The teacher raises his hand.",
        "A male teacher is waving.",
        "Thomas is a teacher.",
        "A person is waving.",
        "The child is waving.",
        "The teachers are waving.",
        "A computer stands here.",
    ]
    found = german.translate(texts, images=[PORTRAIT] * len(texts))
    assert [one.text for one in found] == [one.text for one in german.translate(texts)]
    _, second = german.translate(["He comes in.", "The teacher waves."], images=[PORTRAIT] * 2, documents=[1, 1])
    assert second.text.startswith("Der Lehrer ")


@pytest.mark.parametrize("colour", ["white", "green"])
def test_a_picture_of_nobody_changes_nothing(german, colour):
    (result,) = german.translate(["The teacher is waving."], images=[Image.new("RGB", (64, 64), colour)])
    assert result.without_context is None and [(one.confidence, one.applied) for one in result.readings] == [
        (0.5, False)
    ]


def test_the_user_outranks_the_picture(german):
    def translated(**readings):
        return german.translate(["The teacher greets the driver at {place}."], images=[PORTRAIT], readings=readings)[0]

    assert translated().text.startswith("Die Lehrerin")
    assert translated(teacher="none").text == translated().without_context
    result = translated(teacher="masculine", driver="feminine")
    assert result.text.startswith("Der Lehrer ") and "Fahrerin" in result.text and "{place}" in result.text
    assert [(one.chosen_by, one.applied) for one in result.readings] == [("user", True)] * 2


def test_readings_reach_json_and_come_back_from_the_cache(deixis, tmp_path):
    readings = ("--reading", "Cyclist=feminine", "--reading", "crane=Kranich", "--reading", "pilot=feminine")
    command = (
        "translate",
        "-m",
        MODEL,
        "--to",
        "de",
        "--json",
        "--cache",
        tmp_path / "db",
        *readings,
        "A cyclist sees a crane.",
    )
    first, second = deixis(*command), deixis(*command)
    result = json.loads(first.out)
    assert result["translation"].startswith("Eine Radfahrerin") and "Kranich" in result["translation"]
    assert [one["reading"] for one in result["readings"]] == ["feminine", "Kranich"]
    assert "'pilot' does not occur" in first.err and "1 of 1" in second.err and second.out == first.out


def test_subtitles_get_their_pronouns_from_the_cue_before(deixis, tmp_path):
    cues = ["The door is open.", "It was closed an hour ago.", "The girls are at school.", "They are happy."]
    film = write(
        tmp_path / "a.srt", [f"{at}\n00:00:0{at},000 --> 00:00:0{at},900\n{cue}\n" for at, cue in enumerate(cues)]
    )
    command = ("translate", "-m", MODEL, "--to", "fr", "-i", film, "--precision", "float32")
    guided, alone = deixis(*command).out, deixis(*command, "--no-context").out
    assert "Elle a été fermée" in guided and "Elles sont heureuses." in guided and "Elle" not in alone
    assert guided.count("-->") == 4 and len(guided.splitlines()) == len(alone.splitlines())


def test_steering_keeps_the_noun_the_spelling_and_the_rest_of_the_sentence(german):
    french, texts = german.for_pair("en", "fr"), ["The nurse is here.", "The engineer works.", "My friend is here."]
    found = french.translate(texts, readings=dict.fromkeys(["nurse", "engineer", "friend"], "feminine"))
    assert [one.text[:8] for one in found] == ["L'infirm", "L'ingéni", "Mon amie"]
    (nurse,) = french.translate(["The nurse is smiling."], readings={"nurse": "masculine"})
    assert nurse.readings[0].applied == ("infirmière" not in nurse.text)
    assert "rad " in german.translate(["The cyclist's bike is red."], readings={"cyclist": "feminine"})[0].text.lower()


def test_typed_text_goes_by_sentence_and_a_line_that_loses_one_is_named(deixis):
    command, text = (
        ("translate", "-m", MODEL, "--to", "fr", "--precision", "float32"),
        "Where is the key? It's on the table.",
    )
    assert deixis(*command, text).lines == ["Où est la clé? Elle est sur la table."]
    assert "--format prose" in deixis(*command, stdin=text.encode()).err
