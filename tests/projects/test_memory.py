"""A translation memory outranks the model, and approved work is written as one."""

import json
from pathlib import Path

import pytest
from toy_backend import ToyBackend

from deixis import Translator
from deixis.core.example import Example
from deixis.corpus.memory import Memory, MemoryFiles
from deixis.corpus.tmx import read_tmx
from deixis.translation.context.documents import in_documents
from deixis.translation.memory import Recall
from deixis.translation.options import TranslateOptions


def tmx(*units, start=""):
    body = ""
    for unit in units:
        body += "<tu>" + "".join(f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in unit.items())
        body += "</tu>"
    return f'{start}<tmx version="1.4"><header srclang="en"/><body>{body}</body></tmx>'


MORNING = {"EN-US": "Good\n morning.", "de-DE": "Moin.", "fr": "Salut."}


def test_a_match_outranks_the_model_in_each_language_and_within_a_line(translate, save, toy):
    save({"m.tmx": tmx(MORNING, start='<!DOCTYPE tmx SYSTEM "tmx14.dtd">')})
    run = translate("--to", "de", "--to", "fr", "--memory", "m.tmx", "Good morning.", "Dogs bark. Good morning.")
    assert run.lines == ["Moin.", "Sgod krab. Moin.", "Salut.", "SGOD KRAB. Salut."]
    assert {example.source for example in toy.asked} == {"Dogs bark."}
    record = json.loads(translate("--memory", "m.tmx", "--nbest", "2", "Good morning.").out)
    assert [alternative["translation"] for alternative in record["alternatives"]] == ["Moin."]


def test_an_entry_may_hold_codes_placeholders_and_several_sentences(translate, save, toy):
    units = [
        {
            "en": "Hi <ph>{name}</ph>, <bpt>&lt;b></bpt>sit<ept>&lt;/b></ept>.",
            "de": "Sitz, <ph>{name}</ph>.",
        },
        {"en": "Dogs bark. Cats sleep.", "de": "Hunde bellen, Katzen schlafen."},
        {"en": "Mail {who} today.", "de": "Schreib heute."},
    ]
    save({"m.tmx": tmx(*units), "a.md": "Hi {name}, sit.\n\nDogs bark. Cats sleep.\n\nMail {who} today.\n"})
    run = translate("-i", "a.md", "--memory", "m.tmx")
    assert run.out == "Sitz, {name}.\n\nHunde bellen, Katzen schlafen.\n\nSchreib heute.\n"
    assert "lacks {who}" in run.err and not toy.asked


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.tsv", b"# 1: Yes, x = y.\tJa, gleich.\nDogs bark.\t\n"),
        ("m.csv", '\ufeffde,fr,en\r\n"Ja, gleich.",Oui,"# 1: Yes, x = y."\r\n,Non,Dogs bark.'.encode()),
        ("m.csv", "source;target\n# 1: Yes, x = y.;Ja, gleich.\n".encode("utf-16")),
        (
            "m.tmx",
            tmx({"en": "# 1: Yes, x = y.", "de": "Ja, gleich."}, {"en": "Dogs bark."}).encode("utf-16"),
        ),
    ],
)
def test_memories_as_people_save_them(name, content, translate):
    Path(name).write_bytes(content)
    assert translate("--memory", name, "# 1: Yes, x = y.", "Dogs bark.").lines == ["Ja, gleich.", "Sgod krab."]


@pytest.mark.parametrize(
    ("start", "declared", "encoding"),
    [
        ("", "UTF-16", "utf-8"),
        ("", "UTF-16", "utf-16-be"),
        ("", "UTF-8", "utf-16"),
        ("", "UTF-8", "cp1252"),
        ("", "ISO-8859-1", "latin-1"),
        ("", "ISO-8859-1", "utf-8"),
        ("\ufeff\r\n", "UTF-8", "utf-8"),
    ],
)
def test_a_tmx_file_that_was_saved_again(start, declared, encoding):
    body = tmx({"en": "Greetings.", "de": "Schöne Grüße."})
    text = f'{start}<?xml version="1.0" encoding="{declared}"?>\n{body[body.index("<tmx") :]}'
    Path("m.tmx").write_bytes(text.encode(encoding))
    assert MemoryFiles([Path("m.tmx")], to="de").for_pair("en", "de").entries == {"Greetings.": "Schöne Grüße."}


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("note", ["Checked by Anna", "Exported 3 May, 2024, by Anna; final; signed", "|checked"])
@pytest.mark.parametrize("place", [0, 2, 3])
def test_titles_and_notes_in_a_table_are_left_out(delimiter, note, place):
    rows = ["source|target", "Dogs bark.|Hunde bellen.", "Yes.|Ja."]
    rows.insert(place, note)
    Path("m.csv").write_text("\n".join(rows).replace("|", delimiter))
    assert MemoryFiles([Path("m.csv")]).for_pair("en", "de").entries == {"Dogs bark.": "Hunde bellen.", "Yes.": "Ja."}


def test_a_row_with_too_many_cells_is_named(translate, save):
    save({"one.csv": "Yes.,Ja.\nWell, no.,Nun, nein.\n", "all.csv": "Yes.,Ja.,checked\nNo.,Nein.,new\n"})
    run = translate("--memory", "one.csv", "Yes.")
    assert run.lines == ["Ja."] and "one.csv, line 2" in run.err and "Put quotes round a sentence" in run.err
    assert "all.csv, line 1" in translate("--memory", "all.csv", "Yes.", code=2).err


def test_the_own_variety_and_then_the_later_entry_wins(translate, save):
    units = [{"en": "Bus", "pt-BR": "Ônibus"}, {"en": "Bus", "pt": "Bus!"}, {"en": "Cup", "pt-PT": "Chávena"}]
    save({"m.tmx": tmx(*units, {"en": "Tea", "pt": "Old"}, {"en": "Tea", "pt": "Chá"})})
    assert translate("--to", "pt-br", "--memory", "m.tmx", "Bus", "Cup", "Tea").lines == ["Ônibus", "Puc", "Chá"]
    assert "holds no translation from en into de" in translate("--memory", "m.tmx", "Bus").err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            tmx({"en": "&a;", "de": "b"}, start='<!DOCTYPE tmx [<!ENTITY a SYSTEM "secret.txt">]>'),
            "XML entities",
        ),
        (tmx(MORNING)[:-9], "line 2"),
        ("<html/>", "not TMX"),
        ("", "not well-formed"),
        ('<tmx><header><prop type="x-deixis-version">2</prop></header></tmx>', "Upgrade deixis"),
    ],
)
def test_a_bad_memory_is_refused_before_the_model_loads(content, message, translate, save, toy):
    save({"m.tmx": content, "secret.txt": "secret"})
    assert message in translate("--memory", "m.tmx", "Hello", code=2).err and not toy.loads


def test_a_match_is_the_context_of_the_next_sentence():
    info = ToyBackend().info
    recall = Recall(info, TranslateOptions(memory=Memory({"Here is a key.": "Da ist ein Schlüssel."})))
    examples = list(in_documents(map(Example, ["Here is a key.", "It is old."]), info, "auto", is_one_document=True))
    asked = []
    recall.completed(examples, recall.known(examples), lambda rest: asked.extend(rest) or [None] * len(rest))
    assert [example.target_context for example in asked] == [("Da ist ein Schlüssel.",)]


def test_python_takes_a_file_or_a_dict_and_the_cache_keeps_no_match(save):
    save({"m.tmx": tmx(MORNING)})
    translator = Translator.load("toy", cache="cache.db")
    memories = [None, "m.tmx", {"Good morning.": "Servus."}, None]
    texts = [translator.translate(["Good morning."], memory=memory)[0].text for memory in memories]
    assert texts == ["Doog gninrom.", "Moin.", "Servus.", "Doog gninrom."]


def test_approved_work_is_written_and_a_correction_outranks_the_memory(translate, save):
    def pairs(name):
        return [tuple(variant.text for variant in unit.variants) for unit in read_tmx(Path(name))]

    save({"docs/a.md": "Dogs bark. Run `ls` & go.\n\nFish swim.\n\nAnna did level eye pop.\n\nCats sleep.\n"})
    command = ("-i", "docs", "-o", "out", "--update", "--memory", "m.tmx", "--write-memory", "m.tmx")
    translate(*command)
    save({"out/a.md": "Sgod krab. Starte `ls` & geh.\n\nHsif miws.\n\nAnna did level eye pop.\n"})
    translate(*command)
    assert pairs("m.tmx") == [("Run `ls` & go.", "Starte `ls` & geh.")]
    save({"b.md": "Run `ls` & go.\n"})
    assert translate("-i", "b.md", "--memory", "m.tmx").out == "Starte `ls` & geh.\n"

    save({"other.tmx": tmx({"en": "Run `ls` &amp; go.", "de": "Los."}, {"en": "Fish swim.", "de": "Fische."})})
    translate(*command[:5], "--memory", "other.tmx", "--write-memory", "all.tmx", "--approve-all")
    assert dict(pairs("all.tmx")) == {"Dogs bark.": "Sgod krab.", "Fish swim.": "Fische."} | dict(pairs("m.tmx"))
    assert "another tool's memory" in translate(*command[:5], "--write-memory", "other.tmx", code=2).err

    damaged = Path("all.tmx").read_text()[:-20]
    save({"all.tmx": damaged})
    translate(*command[:5], "--write-memory", "all.tmx", code=2)
    assert Path("all.tmx").read_text() == damaged
