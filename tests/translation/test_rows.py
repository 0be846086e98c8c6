"""A catalogue's row is the context of its cells."""

import json

import pytest
from toy_backend import ToyBackend

from deixis.translation import backends

ANSWERS = {
    "Chair": "Président",
    "A wooden chair: the chair": "Une chaise en bois : la chaise",
    "Four oak legs: the chair": "Quatre pieds : la chaise.",
    "Furniture: the chair": "Meubles : la chaise",
    "Office chair": "Chaise de bureau",
    "It rolls: the office chair": "Elle roule : le bureau",
    "No colon comes back: the chair": "Pas de chaise",
}


@pytest.fixture
def shop(deixis, tmp_path, monkeypatch):
    """Translates a file, and gives the output and each segment's earlier sentences."""
    contexts = {}

    class Shop(ToyBackend):
        @classmethod
        def load(cls, options):
            return cls(lambda text: ANSWERS.get(text, text.upper()), target_language="fr", is_sentence_model=True)

        def translate(self, segments, options):
            contexts.update({segment.example.source: segment.example.source_context for segment in segments})
            return super().translate(segments, options)

    monkeypatch.setattr(backends, "BACKENDS", [Shop])

    def translate(text, *flags, name="shop.csv"):
        contexts.clear()
        (tmp_path / name).write_text(text)
        return deixis("translate", "-m", "toy", "-i", tmp_path / name, *flags).out, contexts

    return translate


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("Chair,<p>Buy it now. A wooden <b>chair</b>.</p>", "Chaise"),
        ("Chair,Four oak legs.", "Chaise"),
        ("Chair,Furniture", "Chaise"),
        ("Chair,No colon comes back.", "Président"),
        ("Chair,AB-12", "Président"),
        ("Chair,", "Président"),
    ],
)
def test_the_row_settles_a_bare_name(shop, row, expected):
    output, _ = shop(f"name,about\n{row}\n", "--column", "name")
    assert output.splitlines()[1] == row.replace("Chair", expected, 1)


def test_a_name_loses_no_word_to_its_row(shop):
    assert "Chaise de bureau," in shop("name,about\nOffice chair,It rolls.\n", "--column", "name")[0]


def test_a_cell_with_a_later_pronoun_is_a_document_of_its_own(shop):
    table = "a,b\nWe sell a lamp. It is red.,We sell a bed. She made it.\nWe ship fast. Returns are free.,\n"
    _, contexts = shop(table, "--column", "a", "--column", "b")
    assert contexts["It is red."] == ("We sell a lamp.",) and contexts["She made it."] == ("We sell a bed.",)
    assert contexts["We sell a bed."] == contexts["Returns are free."] == ()


def test_records_have_rows_too(shop):
    output, _ = shop('{"name": "Chair", "about": "A wooden chair."}\n', "--column", "name", name="shop.jsonl")
    assert json.loads(output)["name"] == "Chaise"


def test_the_user_outranks_the_row(shop, tmp_path):
    table = "name,about\nChair,A wooden chair.\n"
    assert "\nPrésident," in shop(table, "--column", "name", "--no-context")[0]
    (tmp_path / "terms.csv").write_text("en,fr\nChair,Siège\n")
    assert "\nSiège," in shop(table, "--column", "name", "--glossary", tmp_path / "terms.csv")[0]


def test_only_the_name_and_what_points_to_it_have_context(shop):
    table = "a,b,c,d\nRed,Kitchen,Chair,It is a wooden chair.\nSave,,,Writes the file.\nApple,,,Made by Apple.\n"
    _, contexts = shop(table, *("--column", "a", "--column", "b", "--column", "c", "--column", "d"))
    assert contexts["Red"] == contexts["Kitchen"] == contexts["Writes the file."] == ()
    assert contexts["Chair"] == ("It is a wooden chair.",) and contexts["It is a wooden chair."] == ("Chair",)
    assert [source for source in contexts if ": the" in source] == ["It is a wooden chair: the chair"]
