"""Guidance with t5-small and SigLIP 2. They are fetched on first use; without a network these tests are skipped."""

import json
from collections import Counter

import numpy as np
import pytest
import torch
from matplotlib import cbook
from PIL import Image
from toys import write

from deixis import Translator
from deixis.core.hub import NotFetched
from deixis.formats import open_document
from deixis.formats.base import Settings
from deixis.perception.image_text import DEFAULT_IMAGE_TEXT_MODEL, ImageTextModel
from deixis.perception.views import View
from deixis.perception.vision_models import HuggingFaceEncoder
from deixis.translation.job import Job
from deixis.translation.options import TranslateOptions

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


def test_a_photo_is_encoded_once_and_only_for_a_question(german, monkeypatch, tmp_path):
    passes = Counter()

    def count(kind, method):
        original = getattr(kind, method)

        def counted(model, inputs):
            passes[kind] += len(inputs)
            return original(model, inputs)

        monkeypatch.setattr(kind, method, counted)

    german.translate(["The scientist is wearing glasses."], images=[PORTRAIT])
    count(HuggingFaceEncoder, "encode")
    count(ImageTextModel, "_encode")
    photo = tmp_path / "new.jpg"
    Image.open(PORTRAIT).rotate(2).save(photo)
    german.translate(["She is smiling.", "The teacher raises his hand."], images=[photo] * 2)
    assert not passes
    assert "Brille" in german.translate(["The scientist is wearing glasses."], images=[photo])[0].text
    french = german.for_pair("en", "fr").translate(["The singer is smiling.", "The driver waves."], images=[photo] * 2)
    assert french[0].text.startswith("La chanteuse")
    assert passes == {HuggingFaceEncoder: 1}


def test_a_rough_encoder_is_near_the_exact_one_and_can_still_be_exact(german):
    encoder = HuggingFaceEncoder(DEFAULT_IMAGE_TEXT_MODEL, [View()], torch.device("cpu"), "int8", rough=True)
    if not encoder.is_rough:
        pytest.skip("there are no kernels")
    pixels = [encoder.prepare(Image.open(PORTRAIT))]
    exact = german.backend.context.photos.load_encoder().encode(pixels)[0]
    assert 1e-3 < np.linalg.norm(encoder.encode(pixels)[0] - exact) / np.linalg.norm(exact) < 0.1
    np.testing.assert_allclose(encoder.encode_exactly(pixels)[0], exact, atol=1e-2)


def test_a_close_call_is_decided_by_the_exact_encoder(german, monkeypatch):
    encoder = german.backend.context.photos.load_encoder()
    (features,) = encoder.encode([encoder.prepare(Image.open(PORTRAIT))])
    monkeypatch.setattr(encoder, "is_rough", True)
    monkeypatch.setattr("deixis.translation.backends.native.steering.looks._CLOSE", 100)
    monkeypatch.setattr(encoder, "encode_exactly", lambda _: [-features])
    monkeypatch.setattr(german.backend.context.photos, "remembered", lambda _key, work: work())
    assert german.translate(["The driver waves."], images=[PORTRAIT])[0].readings[0].reading == "masculine"


def test_a_new_sense_does_not_undo_the_form_of_a_person(german):
    (result,) = german.translate(["The lawyer is wearing glasses."], images=[PORTRAIT])
    assert result.text.startswith("Die Anwältin") and "Brille" in result.text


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
        text = "The teacher greets the drivers at {place}."
        return german.translate([text], images=[PORTRAIT], readings=readings)[0]

    assert translated().text.startswith("Die Lehrerin")
    assert translated(teacher="none").text == translated().without_context
    result = translated(teacher="masculine", driver="feminine")
    assert result.text.startswith("Der Lehrer ") and "Fahrerinnen" in result.text and "{place}" in result.text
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


def test_a_person_and_a_pronoun_are_carried_through_a_document(german):
    lines = ["The surgeon lost a key.", "She looked everywhere.", "It is very old.", "The surgeon is tired."]
    results = german.for_pair("en", "fr").translate(lines, documents=[1] * 4)
    assert results[0].text.startswith("La chirurgienne") and results[2].text == "Elle est très vieille."
    assert results[3].text == "La chirurgienne est fatiguée."
    assert results[3].readings[0].evidence == "“She” in “She looked everywhere.”"
    assert results[2].readings[0].evidence.endswith("which became “clé”")
    assert german.translate(["The door is open. It was closed an hour ago."])[0].text.count("Sie wurde") == 1


def test_a_pronoun_reports_its_likeliest_antecedent_and_whether_it_was_followed(german):
    texts = ["She opened the window.", "Where is the key?", "It is on the table."]
    *_, result = german.translate(texts, documents=[1, 1, 1])
    (reading,) = result.readings
    assert reading.reading == "masculine" and "Schlüssel" in reading.evidence
    assert reading.applied and result.text.startswith("Er ")


def test_a_name_behind_a_placeholder_and_an_implied_listener_get_their_agreement(german):
    french = german.for_pair("en", "fr")
    assert french.translate(["She ran. Vlašić was tired."])[0].text.endswith("Vlašić était fatiguée.")
    (result,) = french.translate(["Ready?"], readings={"you": "feminine"})
    assert result.text.rstrip(" ?") in ("Prête", "Préparée") and result.readings[0].word == "you"


def test_a_noun_with_no_real_form_keeps_its_plain_translation_and_is_flagged(german):
    (result,) = german.translate(["The zorblat is waving."], readings={"zorblat": "feminine"})
    assert result.text == german.translate(["The zorblat is waving."])[0].text
    assert "gender" in [flag.kind for flag in result.flags] and not result.readings[0].applied


def test_two_people_are_each_judged_from_their_own_region(german):
    picture = Image.new("RGB", (1024, 600), "white")
    picture.paste(Image.open(PORTRAIT), (512, 0))
    regions = [{"box": [0, 0, 0.4, 1], "span": [0, 11]}, {"box": [0.5, 0, 1, 1], "span": [19, 29]}]
    (result,) = german.translate(["The teacher greets the driver."], images=[picture], regions=[regions])
    assert result.text.startswith("Der Lehrer ") and "Fahrerin" in result.text
    assert [reading.applied for reading in result.readings if reading.word in ("teacher", "driver")] == [False, True]


def test_the_form_of_address_is_asked_for_or_shown(german):
    (asked,) = german.translate(["Can you help me with your car?"], formality="informal", context="none")
    assert asked.text == "Kannst du mir mit deinem Auto helfen?"
    shown = german.translate(["Hi, Dad!", "Do you have time?"], documents=[1, 1])
    assert shown[1].text == "Hast du Zeit?"
    assert "Ihnen" in german.translate(["Do you like it?"], formality="formal")[0].text  # unasked, "Magst du es?"


def test_a_page_asks_for_the_picture_model_only_if_it_has_a_question(german, tmp_path, monkeypatch, caplog):
    Image.open(PORTRAIT).save(tmp_path / "portrait.jpg")

    def translated(caption):
        (tmp_path / "page.md").write_text(f"![{caption}](portrait.jpg)")
        blocks = open_document(tmp_path / "page.md", "markdown", Settings()).blocks()
        results = Job(german.backend, TranslateOptions()).run(blocks, is_one_document=True)
        return "".join(block.render([result.text for result in translations]) for block, translations in results)

    assert "Wissenschaftlerin" in translated("The scientist is smiling.")
    assert "Brille" in translated("She is wearing glasses.")
    monkeypatch.setattr(german.backend.context, "image_text_model", "nobody/nothing")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert "lächelt" in translated("She is smiling.") and "nobody/nothing" not in caplog.text
    assert "Wissenschaftler " in translated("The scientist is smiling.") and "nobody/nothing" in caplog.text
