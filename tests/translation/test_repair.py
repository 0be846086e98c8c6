"""What a pretrained model of sentences is shown, and what becomes of a translation that is flagged."""

import json
import sqlite3

import pytest
from fastapi.testclient import TestClient
from toy_backend import ToyBackend
from toys import write

from deixis import Translation, Translator
from deixis.apps.web.hosting import Access
from deixis.apps.web.translating import translating_app
from deixis.core.example import Example
from deixis.translation import backends
from deixis.translation.cache import Cache

NAMES = {"John", "Paris", "I", "NASA"}


class Phrasebook(ToyBackend):
    """It knows these sentences, each with its candidates, and copies any other."""

    def __init__(self, book, **info):
        super().__init__(is_sentence_model=True, **info)
        self.book = book

    def check_options(self, options):
        pass

    def length(self, text, side="source"):
        """A name takes one token in its own case, and any other word in lower case."""
        usual = {name.lower(): name for name in NAMES}
        usual["york"] = text  # the vocabulary has it both ways
        return sum(1 if word == usual.get(word.lower(), word.lower()) else 2 for word in text.split())

    def translate(self, segments, options):
        sources = [segment.example.source for segment in segments]
        self.seen += sources
        if options.search.banned:
            sources = [f"banned: {source}" if f"banned: {source}" in self.book else source for source in sources]
        return [[Translation(text, -0.1, -0.5) for text in self.book.get(source, [source])] for source in sources]


def translated(text, book, **choices):
    backend = Phrasebook({source: [text] if isinstance(text, str) else text for source, text in book.items()})
    (result,) = Translator(backend).translate([text], **choices)
    return result, backend.seen


@pytest.mark.parametrize(
    ("text", "book", "expected"),
    [
        (
            "Wow! It is cold. Come in.",
            {"Wow!": "Toll!", "It is cold.": "Es ist kalt.", "Come in.": "Herein."},
            "Toll! Es ist kalt. Herein.",
        ),
        ("JOHN ISN'T IN PARIS", {"John isn't in Paris": "John ist nicht in Paris."}, "JOHN IST NICHT IN PARIS"),
        ("WRITE TO {name} NOW!", {"Write to X1 now!": "Schreib an X1!"}, "SCHREIB AN {name}!"),
        (
            "Best Shoes for the US and Paris",
            {"Best shoes for the US and Paris": "Beste Schuhe für die USA und Paris"},
            "Beste Schuhe für die USA und Paris",
        ),
        ("KEEP IT CLOSED, 500 ml", {"Keep it closed, 500 ml": "Im Film zulassen, 500 ml"}, "IM FILM ZULASSEN, 500 ml"),
        (
            "DO NOT IRON this NASA shirt.",
            {"Do not iron this NASA shirt.": "Das NASA-Hemd nicht bügeln."},
            "Das NASA-Hemd nicht bügeln.",
        ),
        ("Open it.", {"Open it.": "öffnen Sie es."}, "Öffnen Sie es."),
        ("Use git.", {"Use git.": "git verwenden."}, "git verwenden."),
        ("so i met john", {"So I met John.": "Also traf ich John."}, "also traf ich John"),
        ('"Are you ready?"', {'"Are you ready?"': '" Bist du bereit?"'}, '"Bist du bereit?"'),
        ('Say " now" and "go"', {'Say " now" and "go"': 'Sag " jetzt" und "los"'}, 'Sag " jetzt" und "los"'),
        ("John Baker", {"John Baker": "John Baker"}, "John Baker"),
        ("FLY TO YORK", {"Fly to York": "Flieg nach York"}, "FLIEG NACH YORK"),
    ],
)
def test_the_model_sees_ordinary_sentences_and_the_user_gets_the_line_back(text, book, expected):
    result, seen = translated(text, book)
    assert (result.text, seen, result.flags) == (expected, list(book), ())


@pytest.mark.parametrize("code", ["M", "XL", "S/M", "2XL", "B", "40 x 60 cm", "12 kg", "PDF"])
def test_a_code_or_a_size_is_copied(code):
    result, seen = translated(code, {code: "Frau Präsidentin!"})
    assert (result.text, seen, result.flags) == (code, [], ())


def test_a_term_keeps_its_case_in_capitals_and_may_be_part_of_a_compound():
    result, _ = translated("BUY THE PHONE", {"Buy the phone": "Kauf das iPhone"}, glossary={"phone": "iPhone"})
    assert result.text == "KAUF DAS iPhone"
    result, _ = translated("Phones ring.", {"Phones ring.": "handys klingeln."}, glossary={"Phones": "handys"})
    assert result.text == "handys klingeln."
    result, _ = translated("A leather belt.", {"A leather belt.": "Ein Ledergürtel."}, glossary={"leather": "Leder"})
    assert (result.text, result.flags) == ("Ein Ledergürtel.", ())


def test_a_sentence_that_is_too_long_goes_by_clauses_and_loses_nothing():
    clauses = [f"word {'a' * number} {'b' * number} {'c' * number} end" for number in range(1, 31)]
    backend = Phrasebook({}, target_language="en")
    (result,) = Translator(backend).translate([sentence := ", ".join(clauses).capitalize() + "."])
    assert result.text == sentence
    assert all(backend.length(part) <= 41 and part.endswith("end.") for part in backend.seen)


def test_alternatives_and_scores_of_a_line_join_those_of_its_sentences():
    result, _ = translated(
        "It is cold. Come in.", {"It is cold.": ["Es ist kalt.", "Kalt ist es."], "Come in.": "Herein."}, nbest=2
    )
    assert [alternative.text for alternative in result.alternatives] == ["Es ist kalt. Herein.", "Kalt ist es. Herein."]
    assert (result.log_probability, result.score) == pytest.approx((-1, -0.1))


@pytest.mark.parametrize(
    ("text", "book", "expected"),
    [
        (
            "It is 400 feet high.",
            {"It is 400 feet high.": ["Es ist 400 Meter hoch.", "Es ist 400 Fuß hoch."]},
            "Es ist 400 Fuß hoch.",
        ),
        (
            "It costs £3 billion.",
            {"It costs £3 billion.": "Es kostet 3 Milliarden Euro.", "It costs X1.": "Es kostet X1."},
            "Es kostet 3 Milliarden Pfund.",
        ),
        (
            "We have seventy-three cows.",
            {"We have seventy-three cows.": "Wir haben dreißig Kühe.", "We have 73 cows.": "Wir haben 73 Kühe."},
            "Wir haben 73 Kühe.",
        ),
        ("No.", {"No.": "Nr. 2000/108 (I)", "No!": "Nein!"}, "Nein."),
        (
            "We waited for hours, and then the bus finally came.",
            {
                "We waited for hours, and then the bus finally came.": "Wir warteten.",
                "We waited for hours.": "Wir warteten stundenlang.",
                "And then the bus finally came.": "Und dann kam endlich der Bus.",
            },
            "Wir warteten stundenlang, und dann kam endlich der Bus.",
        ),
        (
            '"It is far too late to go," he said.',
            {"It is far too late to go.": "Es ist viel zu spät.", "He said.": "Sagte er."},
            '"Es ist viel zu spät," sagte er.',
        ),
        (
            "Ways to save on books",
            {"banned: Ways to save on books": "Wege, bei Büchern zu sparen"},
            "Wege, bei Büchern zu sparen",
        ),
    ],
)
def test_a_flagged_translation_is_repaired(text, book, expected):
    result, _ = translated(text, book)
    assert (result.text, result.flags) == (expected, ())
    raw, seen = translated(text, book, repair=False)
    assert raw.text != expected and raw.flags and seen == [text]


def test_what_cannot_be_repaired_stays_as_it_was_and_is_flagged():
    result, _ = translated("It is 400 feet high.", {"It is 400 feet high.": ["Es ist 400 Meter hoch.", "Es ist."]})
    assert (result.text, [flag.kind for flag in result.flags]) == ("Es ist 400 Meter hoch.", ["number"])


def test_research_and_models_trained_here_get_the_raw_output(trained, foreign):
    backend = Phrasebook({})
    (result,) = Translator(backend).translate_examples([Example("IT IS COLD. COME IN.")])
    assert (backend.seen, result.flags) == (["IT IS COLD. COME IN."], ())
    assert not Translator.load(trained("text")).info.is_sentence_model
    assert Translator.load(foreign("t5"), to="de").info.is_sentence_model


@pytest.fixture
def toy(monkeypatch):
    """`-m toy` writes its source in capitals, which is no translation."""
    monkeypatch.setattr(backends, "BACKENDS", [ToyBackend])
    return "translate", "-m", "toy"


def test_flags_are_in_one_summary_in_json_and_in_the_report_and_strict_still_writes(deixis, toy, tmp_path):
    source = write(tmp_path / "in.txt", [f"This is the line {'a' * number}." for number in range(1, 6)] + ["12"])
    output, report = tmp_path / "out.txt", tmp_path / "flags.csv"
    run = deixis(*toy, "-i", source, "-o", output, "--strict", "--report", report, code=3)
    assert run.err.count("Notice") == 1 and "5 of 6 segment(s) may be wrong (untranslated 5)" in run.err
    assert len(output.read_text().splitlines()) == len(report.read_text("utf-8-sig").splitlines()) == 6
    records = list(map(json.loads, deixis(*toy, "-i", source, "--json").lines))
    assert records[0]["flags"][0]["kind"] == "untranslated" and records[5]["flags"] == []
    deixis(*toy, "--strict", "12")


def test_a_cue_that_cannot_fit_two_lines_is_flagged(deixis, toy, tmp_path):
    source = write(tmp_path / "in.srt", ["1\n00:00:01,000 --> 00:00:09,000\nAlpha beta gamma delta omega sigma kappa."])
    (line,) = deixis(*toy, "-i", source, "--json", "--line-length", 12).lines
    assert "length" in [flag["kind"] for flag in json.loads(line)["flags"]]


def test_the_server_gives_flags():
    app = translating_app([Translator(ToyBackend())], Access(), 8)
    with TestClient(app, base_url="http://localhost") as server:
        answer = server.post("/api/translate", json={"texts": ["This is it.", "12"], "format": "prose"}).json()
    assert [[flag["kind"] for flag in result["flags"]] for result in answer["translations"]] == [["untranslated"], []]
    assert "1 of 1 segment(s) may be wrong" in answer["notices"][0]


def test_flags_come_back_from_the_cache_and_an_entry_of_version_1_is_checked(tmp_path):
    path, texts = tmp_path / "cache.db", ["This is it.", "It is cold. Come in."]
    first = Translator(Phrasebook({}), Cache(path)).translate(texts)
    backend = Phrasebook({})
    assert Translator(backend, Cache(path)).translate(texts) == first and first[0].flags and not backend.seen

    with sqlite3.connect(path) as connection:
        connection.execute("UPDATE translations SET result = json_remove(result, '$.flags', '$.notices')")
        connection.execute("PRAGMA user_version = 1")
    assert Translator(backend, Cache(path)).translate(texts) == first
    assert "This is it." not in backend.seen and "Come in." in backend.seen  # a line of two sentences is done again
