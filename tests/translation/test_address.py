"""The form of address: choosing it, telling it, rewriting it and steering to it. No test here has a model."""

from itertools import count, islice
from types import SimpleNamespace

import pytest
from toy_backend import ToyBackend

from deixis import Translation, Translator
from deixis.core.errors import DeixisError
from deixis.core.example import Example
from deixis.corpus.verbatim import edited
from deixis.search.config import SearchConfig
from deixis.translation.backends.native.steering.address import with_address
from deixis.translation.backends.native.steering.draft import Draft
from deixis.translation.cache import CacheKeys
from deixis.translation.context.address.choice import address_of
from deixis.translation.context.address.evidence import addresses_several, evidence_in
from deixis.translation.context.address.french import informal_french
from deixis.translation.context.address.german import informal_german
from deixis.translation.context.address.markers import LANGUAGES, markers_of
from deixis.translation.context.document_facts import Address
from deixis.translation.context.documents import in_documents
from deixis.translation.context.facts import Facts, Segment
from deixis.translation.options import TranslateOptions
from deixis.translation.results import Score

INFO = ToyBackend(takes_formality=True).info
FORMAL = Address("formal", "user", 1.0, "")
INFORMAL = Address("informal", "user", 1.0, "")


def forms_of(examples):
    addresses = [address_of(example, "auto") for example in in_documents(examples, INFO, "guided")]
    return [address.form if address else None for address in addresses]


def document(*texts):
    return [Example(text, document="") for text in texts]


def dialogue(*turns):
    return [Example(text, document="", speaker=speaker) for speaker, text in turns]


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("Mom, can you help me?", "informal"),
        ("Thanks, Dad.", "informal"),
        ("Are you coming, honey?", "informal"),
        ("Dear Grandma,", "informal"),
        ("Can I help you, sir?", "formal"),
        ("Dear Mr. Smith,", "formal"),
        ("Can you call my mom?", None),
        ("My mom, I think, would like you.", None),
        ("Mom, Dad and I went out.", None),
        ("Add the milk, honey, sugar and eggs.", None),
        ("Ingredients: oats, honey.", None),
        ("Did you see Mr. Smith?", None),
    ],
)
def test_only_a_word_that_names_the_listener_is_evidence(text, form):
    assert [evidence.form for evidence in evidence_in(text)] == ([form] if form else [])


def test_a_document_keeps_one_form_before_and_after_its_evidence():
    assert forms_of(document("Are you home?", "Preheat the oven.", "Thanks, Mom.")) == ["informal"] * 3
    assert forms_of(document("Are you home?", "It rains.", "Please wait.")) == ["formal", None, "formal"]
    assert forms_of([Example("Are you home?"), Example("Mom, are you home?")]) == [None, "informal"]
    assert forms_of([Example("Are you home?", source_context=("Hi, Dad!",))]) == ["informal"]


def test_a_quotation_or_a_stray_word_does_not_make_a_talk_informal():
    talk = ["You know this."] * 20
    assert forms_of(document(*talk, 'I said, "Mom, are you there?', 'Can you hear me?"', "You see?"))[-4:] == [
        "formal",
        "informal",
        "informal",
        "formal",
    ]
    assert forms_of(document(*talk, "Are you there, dude?", "You see?"))[-3:] == ["formal", "informal", "formal"]
    assert set(forms_of(document("Dear Mom,", *talk))) == {"informal"}


def test_each_pair_of_speakers_has_its_own_form():
    turns = dialogue(
        ("Tom", "Are you ready?"),
        ("Ann", "Are you, darling?"),
        ("Waiter", "What would you like?"),
        ("Ann", "Do you have soup?"),
        ("Tom", "Do you want some?"),
    )
    assert forms_of(turns) == ["informal", "informal", "formal", "formal", "informal"]
    support = dialogue(("customer", "Can you help, dude?"), ("agent", "What do you need?"))
    assert forms_of(support) == ["formal", "formal"]


def test_in_subtitles_evidence_holds_until_a_pause():
    cues = [(0, "Sir, you are late."), (2, "Thank you, madam."), (60, "Mom, look!"), (62, "Do you see?"), (99, "You?")]
    examples = [Example(text, document="", seconds=(start, start + 1)) for start, text in cues]
    assert forms_of(examples) == ["formal", "formal", "informal", "informal", "formal"]


def test_an_endless_document_streams_and_late_evidence_changes_no_form():
    def turns():
        for number in count():
            yield Example("Do you, Mom?" if number > 300 else "Do you?", document="", speaker="AB"[number % 2])

    examples = islice(in_documents(turns(), INFO, "guided"), 400)
    assert {address_of(example, "auto").form for example in examples} == {"formal"}


def test_the_cache_tells_forms_apart_and_a_lone_sentence_keeps_its_key():
    def last_key(examples, backend, **options):
        examples = list(in_documents(examples, backend.info, "guided"))
        return CacheKeys(examples, backend, TranslateOptions(**options)).todays()[-1]

    backend = ToyBackend(takes_formality=True)
    lone = [Example("Are you there, dude?")]
    assert last_key(lone, backend) == last_key(lone, ToyBackend()) != last_key(lone, backend, formality="formal")
    informal, formal = (document(opening, "It rains.", "Are you there?") for opening in ("Hey, dude!", "Hello!"))
    assert last_key(informal, backend) != last_key(formal, backend)


@pytest.mark.parametrize(
    ("language", "source", "text", "form"),
    [
        ("de", "Do you like it?", "Mögen Sie es?", "formal"),
        ("de", "You are late.", "Sie sind spät.", "formal"),
        ("de", "They are late.", "Sie sind spät.", None),
        ("de", "She loves you.", "Sie liebt dich.", "informal"),
        ("de", "Her car is yours.", "Ihr Auto ist deins.", "informal"),
        ("fr", "Wait here.", "Attendez ici.", "formal"),
        ("fr", "I have a date at Sanchez's.", "J'ai un rendez-vous chez Sanchez.", None),
        ("fr", "Is the tone right?", "Le ton est-il juste ?", None),
        ("fr", "I love you.", "Je t'aime.", "informal"),
        ("es", "Do you want coffee?", "¿Quiere usted café?", "formal"),
        ("es", "Do you want coffee?", "¿Quieres café?", "informal"),
        ("es", "Can I help you?", "¿Puedo ayudarte?", "informal"),
        ("es", "The women have houses.", "Las mujeres tienen casas.", None),
        ("it", "Do you speak English?", "Lei parla inglese?", "formal"),
        ("it", "Do you speak English?", "Parli inglese?", "informal"),
        ("it", "She has the books.", "Lei ha i libri.", None),
        ("pt", "Do you want coffee?", "O senhor quer café?", "formal"),
        ("pt", "Did you speak?", "Falaste?", "informal"),
        ("pt", "Do you know Mr Silva?", "Você conhece o senhor Silva?", None),
    ],
)
def test_the_form_of_a_translation_is_told(language, source, text, form):
    forms = [name for name in ("formal", "informal") if markers_of(language).find(name, text, source)]
    assert forms == ([form] if form else [])


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_example_has_its_own_form_and_not_the_other(language):
    markers = markers_of(language)
    for address, other in ((FORMAL, INFORMAL), (INFORMAL, FORMAL)):
        example = markers.rules[address.form]["example"]
        assert markers.fault(address, example, "Do you have your key?") is None
        assert markers.fault(other, example, "Do you have your key?")


def test_a_bare_third_person_is_not_informal():
    assert markers_of("es").fault(INFORMAL, "¿Quiere café?", "Do you want coffee?")
    assert markers_of("es").fault(INFORMAL, "Gracias.", "Thank you.") is None


def rewritten(rewrite, language, source, text):
    edits = rewrite(markers_of(language), text, source, addresses_several(source))
    return edited(text, [(edit.start, edit.end, "/".join(edit.options)) for edit in edits])


@pytest.mark.parametrize(
    ("source", "formal", "informal"),
    [
        (
            "Can you help me with your car?",
            "Können Sie mir mit Ihrem Auto helfen?",
            "Kannst du mir mit deinem Auto helfen?",
        ),
        ("If you drive, you get it.", "Wenn Sie fahren, erhalten Sie es.", "Wenn du fährst, erhältst du es."),
        ("If you like, click here.", "Wenn Sie wollen, klicken Sie hier.", "Wenn du willst, klicke hier."),
        ("Fold the box and open it.", "Falten Sie die Box und öffnen Sie sie.", "Falte die Box und öffne sie."),
        ("Please give me that.", "Bitte geben Sie mir das.", "Bitte gib mir das."),
        ("Read it and wait.", "Lesen Sie es und warten Sie.", "Lies es und warte."),
        ("Imagine it.", "Stellen Sie sich das vor.", "Stell dir das vor."),
        ("Log in and wait.", "Loggen Sie sich ein und warten Sie.", "Logge dich ein und warte."),
        ("You must log in.", "Sie müssen sich anmelden.", "Du musst dich anmelden."),
        ("I would call you.", "Ich würde Sie anrufen.", "Ich würde dich anrufen."),
        ("The kids love you.", "Die Kinder lieben Sie.", "Die Kinder lieben dich."),
        ("They are selling you.", "Sie verkaufen Sie.", "Sie verkaufen dich."),
        ("We are glad to see you.", "Wir freuen uns, Sie sehen zu dürfen.", "Wir freuen uns, dich sehen zu dürfen."),
        ("You can read and write.", "Sie können lesen und schreiben.", "Du kannst lesen und schreiben."),
        ("You eat and take it.", "Sie essen und nehmen es.", "Du isst und nimmst es."),
        ("Kids, do you have your toys?", "Kinder, haben Sie Ihre Spielsachen?", "Kinder, habt ihr eure Spielsachen?"),
    ],
)
def test_german_is_rewritten(source, formal, informal):
    assert rewritten(informal_german, "de", source, formal) == informal


@pytest.mark.parametrize(
    ("source", "formal", "informal"),
    [
        ("Can you help me?", "Pouvez-vous m'aider ?", "Peux-tu m'aider ?"),
        ("You buy your books.", "Vous achetez vos livres.", "Tu achètes tes livres."),
        ("Your car, your school.", "Votre voiture, votre école.", "Ton/Ta voiture, ton école."),
        ("Don't worry.", "Ne vous inquiétez pas.", "Ne t'inquiète pas."),
        ("Log in, please.", "Connectez-vous, s'il vous plaît.", "Connecte-toi, s'il te plaît."),
        ("Do you remember?", "Vous souvenez-vous ?", "Te souviens-tu ?"),
        ("You are not well.", "Vous n'allez pas bien.", "Tu ne vas pas bien."),
        ("You will finish if you could.", "Vous finirez si vous pouviez.", "Tu finiras si tu pouvais."),
        ("I want you to come.", "Je veux que vous veniez.", "Je veux que tu venais/viennes."),
        ("Are you ready?", "Êtes-vous prêts ?", "Es-tu prêt ?"),
        ("It is for you, to help you.", "C'est pour vous, pour vous aider.", "C'est pour toi, pour t'aider."),
        ("Please send it.", "Veuillez envoyer cela.", "Merci d'envoyer cela."),
        ("You have a date.", "Vous avez un rendez-vous.", "Tu as un rendez-vous."),
        ("Are you guys here?", "Vous êtes là ?", "Vous êtes là ?"),
    ],
)
def test_french_is_rewritten(source, formal, informal):
    assert rewritten(informal_french, "fr", source, formal) == informal


def steered(language, address, hypotheses, search=None, config=None):
    """The texts after steering, with a model that likes "une" and whose searches give what `search` says."""
    engine = SimpleNamespace(
        source=SimpleNamespace(language="en"),
        target=SimpleNamespace(language=language),
        score=lambda examples: [Score(example.target.count("une"), 1) for example in examples],
    )

    def searched(segments, config):
        return [Draft(segment.example, [Translation(search(segment.example, config))]) for segment in segments]

    example = Example("Do you have your key?", is_guided=True)
    draft = Draft(example, [Translation(text) for text in hypotheses])
    (result,) = with_address(
        [Segment(example, Facts(address=address))], [draft], engine, searched, config or SearchConfig()
    )
    return [candidate.text for candidate in result.candidates]


def test_steering_rewrites_or_takes_another_hypothesis_before_it_searches():
    assert steered("fr", INFORMAL, ["Avez-vous votre clé ?", "As-tu ta clé ?"]) == ["As-tu ta clé ?"]
    assert steered("de", FORMAL, ["Hast du ihn?", "Haben Sie ihn?"]) == ["Haben Sie ihn?"]
    assert steered("de", FORMAL, ["Haben Sie ihn?", "Hast du ihn?"]) == ["Haben Sie ihn?"]


def test_steering_searches_after_an_example_and_then_with_a_ban():
    def search(example, config):
        assert example.target_context == (markers_of("es").rules["informal"]["example"],)
        return "¿Tienes tu llave?" if "usted" in config.banned else "¿Tiene usted su llave?"

    assert steered("es", INFORMAL, ["¿Tiene su llave?"], search) == ["¿Tienes tu llave?"]


def test_steering_keeps_the_draft_rather_than_lose_words_or_write_a_banned_one():
    draft = "Haben Sie Ihren Schlüssel dabei?"
    assert steered("de", INFORMAL, [draft], lambda *_: "Ja.", SearchConfig(banned=("du",))) == [draft]


def test_a_form_is_reported_with_its_evidence_and_flagged_if_it_is_not_followed():
    translator = Translator(ToyBackend(lambda _: "Mama, können Sie helfen?", takes_formality=True))
    (wrong,) = translator.translate(["Mom, can you help?"])
    assert [(flag.kind, flag.message) for flag in wrong.flags] == [
        ("address", "it should be informal, but 'Sie' is formal")
    ]
    (reading,) = [reading for reading in wrong.readings if reading.word == "you"]
    assert (reading.reading, reading.applied, reading.evidence) == ("informal", False, "“Mom” in “Mom, can you help?”")

    (right,) = translator.translate(["Mom, can you help?"], formality="formal")
    assert not right.flags and right.readings[-1].chosen_by == "user" and right.readings[-1].applied
    assert not translator.translate(["Mom, can you help?"], context="none")[0].flags


def test_a_formality_that_cannot_be_followed_is_refused():
    with pytest.raises(DeixisError, match="cannot be given a formality"):
        Translator(ToyBackend(target_language="ro")).translate(["Hi."], formality="informal")
    with pytest.raises(DeixisError, match="informal"):
        Translator(ToyBackend(takes_formality=True)).translate(["Hi."], formality="informel")
