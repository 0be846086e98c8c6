"""Glossary terms in their forms, and terms that a document repeats. No test here has a model."""

import numpy as np
import pytest
from toy_backend import ToyBackend

from deixis import Translator
from deixis.core.example import Example
from deixis.corpus.alignment import Alignment, word_spans
from deixis.corpus.glossary import Glossary
from deixis.translation.cache import CacheKeys
from deixis.translation.context.documents import in_documents
from deixis.translation.context.facts import document_facts_of
from deixis.translation.context.terms.inflection import inflection_of
from deixis.translation.context.terms.matching import InflectingGlossary, terms_in
from deixis.translation.job import Job
from deixis.translation.options import TranslateOptions
from deixis.translation.results import Score


def matches(terms, text, from_="en", to="de"):
    return [
        (text[start:end], wanted) for start, end, wanted in InflectingGlossary(Glossary(terms), from_, to).find(text)
    ]


@pytest.mark.parametrize(
    ("term", "translation", "text", "expected"),
    [
        ("message", "Nachricht", "Read the messages.", [("messages", "Nachrichten")]),
        ("policy", "Richtlinie", "Policies apply.", [("Policies", "Richtlinien")]),
        ("child", "Kind", "The children play.", [("children", "Kinder")]),
        ("bill of materials", "Stückliste", "Two bills of materials.", [("bills of materials", "Stücklisten")]),
        ("API", "Schnittstelle", "Its APIs, and apis.", [("APIs", "Schnittstellen")]),
        ("create", "anlegen", "It was created.", [("created", "angelegt")]),
        ("book", "Buch", "We booked it by booking.", []),
        ("new", "neu", "The news is bad.", []),
        ("Window", "", "It runs on Windows.", []),
    ],
)
def test_an_entry_matches_its_forms_and_no_other_word(term, translation, text, expected):
    assert matches({term: translation}, text) == expected


def test_the_longest_entry_wins_and_then_the_one_as_written():
    assert matches({"data": "Daten", "data type": "Datentyp"}, "Data types.") == [("Data types", "Datentypen")]
    assert matches({"tie": "Bindung", "ties": "Krawatten"}, "Red ties.") == [("ties", "Krawatten")]


def test_other_languages_match_by_lemma_and_keep_the_given_translation():
    assert matches({"Haus": "building"}, "In den Häusern.", "de", "en") == [("Häusern", "building")]
    assert matches({"house": "casă"}, "Two houses.", to="ro") == [("houses", "casă")]


@pytest.mark.parametrize(
    ("language", "pairs"),
    [
        ("de", "Haus:Häuser, Hund:Hunde, Frau:Frauen, Regel:Regeln, Drucker:Drucker, Apfel:Äpfel, Team:Teams"),
        ("de", "Student:Studenten, Element:Elemente, Motor:Motoren, Ort:Orte, Zahlweg:Zahlwege, E-Mail:E-Mails"),
        ("de", "künstlicher Zahn:künstliche Zähne, Liste der Teile:Listen der Teile, Nutzerkonto:Nutzerkonten"),
        ("fr", "mot de passe:mots de passe, cheval:chevaux, carte graphique:cartes graphiques, prix:prix"),
        ("es", "canción:canciones, luz:luces, red social:redes sociales"),
        ("it", "banca:banche, ufficio:uffici, città:città, carta di credito:carte di credito"),
        ("pt", "botão:botões, animal:animais, item:itens, papel:papéis"),
    ],
)
def test_plurals(language, pairs):
    plurals = dict(pair.split(":") for pair in pairs.split(", "))
    assert {singular: inflection_of(language).plural(singular) for singular in plurals} == plurals


def translated(text, replies, glossary, **options):
    """By a backend that knows only these sources."""
    backend = ToyBackend(lambda source: replies[source])
    return Translator(backend).translate([text], glossary=glossary, **options)[0]


def test_an_inflected_term_takes_its_form_and_may_follow_the_case():
    replies = {
        "Ask about the orders.": "Frag nach den Bestellungen.",
        "Ask about the Aufträge.": "Frag nach den Aufträgen.",
    }
    result = translated("Ask about the orders.", replies, {"order": "Auftrag"})
    assert (result.text, result.flags) == ("Frag nach den Aufträgen.", ())
    assert [(reading.reading, reading.evidence) for reading in result.readings] == [
        ("Aufträge", "a form of the entry order = Auftrag")
    ]
    replies["Ask about the orders."] = "Frag nach dem Auftrag."  # a singular does not do
    assert translated("Ask about the orders.", replies, {"order": "Auftrag"}).text == "Frag nach den Aufträgen."


def test_a_term_as_written_is_exact_unless_it_may_be_inflected():
    replies = {"End of the order.": "Ende des Auftrags.", "End of the Auftrag.": "Ende vom Auftrag."}
    assert translated("End of the order.", replies, {"order": "Auftrag"}).text == "Ende vom Auftrag."
    assert (
        translated("End of the order.", replies, {"order": "Auftrag"}, inflect_terms=True).text == "Ende des Auftrags."
    )

    result = translated(
        "You create it.", {"You create it.": "Es wird angelegt."}, {"create": "anlegen"}, inflect_terms=True
    )
    assert (result.text, result.flags) == ("Es wird angelegt.", ())


def test_a_word_for_a_person_takes_her_gender_or_is_flagged():
    source = "The customer lost her key."
    replies = {source: "Die Kundin verlor ihn.", "The Kunde lost her key.": "Der Kunde verlor ihn."}
    for choices in ({"inflect_terms": True}, {"readings": {"customer": "feminine"}}):
        result = translated(source, replies, {"customer": "Kunde"}, context="guided", **choices)
        assert (result.text, result.flags) == ("Die Kundin verlor ihn.", ())
    result = translated(source, replies, {"customer": "Kunde"}, context="guided")
    assert (result.text, [flag.kind for flag in result.flags]) == ("Der Kunde verlor ihn.", ["gender"])


def test_a_term_may_be_part_of_a_compound_and_splits_none():
    assert (
        translated("A leather belt.", {"A leather belt.": "Ein Ledergürtel."}, {"leather": "Leder"}).text
        == "Ein Ledergürtel."
    )
    replies = {"A leather belt.": "Ein Riemen.", "A Leder belt.": "Ein Leder Gürtel."}
    assert translated("A leather belt.", replies, {"leather": "Leder"}).text == "Ein Ledergürtel."
    replies = {"The clause type.": "Die Sorte.", "The clause Art.": "Die Klausel Art."}
    assert translated("The clause type.", replies, {"type": "Art"}).text == "Die Klausel-Art."


def test_the_cache_counts_an_entry_that_occurs_only_inflected():
    translator = Translator(ToyBackend())
    keys = set()
    for terms in ({"cat": "Katze"}, {"dog": "Hund"}, {"dog": "Köter"}, {"dogs": "Hunde"}):
        options = translator.checked(TranslateOptions(glossary=Glossary(terms)))
        keys.update(CacheKeys([Example("Two dogs.")], translator.backend, options).todays())
    assert len(keys) == 4


def test_calls_with_equal_glossaries_have_equal_options():
    translator = Translator(ToyBackend())
    first, second = (translator.checked(TranslateOptions(glossary=Glossary({"dog": "Hund"}))) for _ in range(2))
    assert first == second


class WordForWord(ToyBackend):
    """It has the same number of words on both sides, and dislikes any text that holds one of `unlikely`."""

    def __init__(self, replies, unlikely=()):
        super().__init__(lambda source: replies[source], can_align=True, can_continue=True)
        self.unlikely = unlikely

    def align(self, examples):
        return [Alignment(pair.source, pair.target, np.eye(len(word_spans(pair.source)))) for pair in examples]

    def score(self, examples):
        return [Score(-10.0 * sum(words in pair.target for words in self.unlikely), 1) for pair in examples]


SOURCES = ["Check the valve today.", "Dust is harmful.", "Replace the valve soon or never."]
REPLIES = {
    SOURCES[0]: "Prüfe das Ventil heute.",
    SOURCES[1]: "Staub ist schädlich.",
    SOURCES[2]: "Ersetze die Klappe bald oder nie.",
    "Replace the Ventil soon or never.": "Ersetze den Ventil bald oder niemals.",
}


def test_a_repeated_term_keeps_its_first_translation_and_nothing_else_changes():
    backend = WordForWord(REPLIES, unlikely=[f"{article} Ventil" for article in ("der", "die", "den", "dem", "des")])
    last = Translator(backend).translate(SOURCES, documents=[1, 1, 1])[-1]
    assert (last.text, last.without_context) == ("Ersetze das Ventil bald oder nie.", REPLIES[SOURCES[2]])
    assert last.readings[-1].evidence == "“valve” in “Check the valve today.” became “Ventil”"

    examples = list(in_documents([Example(source, document="") for source in SOURCES], backend.info, "guided"))
    assert Job(backend, TranslateOptions()).translate(examples[-1:])[0].text == last.text  # as in a later chunk
    assert Translator(backend).translate(SOURCES, documents=[1, 1, 2])[-1].text == REPLIES[SOURCES[2]]


def test_a_repeat_that_the_model_finds_unlikely_is_left_and_reported():
    last = Translator(WordForWord(REPLIES, unlikely=["Ventil"])).translate(SOURCES, documents=[1, 1, 1])[-1]
    assert last.text == REPLIES[SOURCES[2]] and not last.readings[-1].applied


def test_names_and_whole_phrases_repeat_but_people_do_not():
    sources = [
        "The teacher at the Round Table has a power supply and a pump.",
        "The teacher left the Round Table with the water supply and the pumps.",
    ]
    examples = in_documents([Example(source, document="") for source in sources], WordForWord({}).info, "guided")
    repeats = document_facts_of(list(examples)[-1]).repeats
    assert [(repeat.phrase, repeat.first_phrase) for repeat in repeats] == [
        ("Round Table", "Round Table"),
        ("pumps", "pump"),
    ]


def test_an_invented_word_does_not_spread():
    replies = REPLIES | {SOURCES[0]: "Prüfe das Ventilium heute."}
    assert Translator(WordForWord(replies)).translate(SOURCES, documents=[1, 1, 1])[-1].text == REPLIES[SOURCES[2]]


def test_a_participle_may_agree():
    backend = ToyBackend(lambda _: "Elles sont générées.", target_language="fr")
    (result,) = Translator(backend).translate(["They were created."], glossary={"create": "générer"})
    assert (result.text, result.flags) == ("Elles sont générées.", ())


def test_a_repeat_in_the_plural_takes_no_singular():
    replies = REPLIES | {"Clean the valves.": "Putze die Klappen.", "Clean the Ventile.": "Putze das Ventil."}
    sources = [SOURCES[0], "Clean the valves."]
    assert Translator(WordForWord(replies)).translate(sources, documents=[1, 1])[-1].text == "Putze die Klappen."
    replies["Clean the Ventile."] = "Putze die Ventile."
    assert Translator(WordForWord(replies)).translate(sources, documents=[1, 1])[-1].text == "Putze die Ventile."


def test_a_term_is_not_found_inside_a_set_phrase():
    text = "In order to place an order, call. In order for it to work, wait."
    assert [term.start for term in terms_in(text, Glossary({"order": "Bestellung"}))] == [text.index("order,")]
    assert [term.translation for term in terms_in(text, Glossary({"in order to": "um"}))] == ["Um"]
