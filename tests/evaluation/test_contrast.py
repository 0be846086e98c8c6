import json
import shutil
from types import SimpleNamespace

import pytest
from toys import records, write

from deixis import Score
from deixis.corpus.contrastive import read_contrastive
from deixis.evaluation.contrast import contrast


def other_gender(target):
    article, noun, rest = target.split(" ", 2)
    return f"Der {noun[:-2]} {rest}" if article == "Die" else f"Die {noun}in {rest}"


def test_only_the_picture_lifts_a_model_above_chance(deixis, trained, scenes, tmp_path):
    items = [
        {"source": one["source"], "image": str(scenes / one["image"]), "category": one["target"][:3]}
        | {"correct": one["target"], "incorrect": [other_gender(one["target"])]}
        for one in records(scenes / "test.jsonl")
    ]
    command = "contrast", "-m", trained("gated"), "-i", write(tmp_path / "set.jsonl", items)
    seen, blind = (json.loads(deixis(*command, "--json", *flags).out) for flags in ((), ("--no-context",)))
    assert seen["accuracy"] >= 95 and blind["accuracy"] <= 70
    assert (seen["n"], seen["chance"], seen["context"], blind["context"]) == (60, 50, "trained", "none")
    assert seen["categories"]["category"]["Die"]["n"] == sum(item["category"] == "Die" for item in items)
    assert "category Der" in deixis(*command).out


def test_a_tie_is_wrong(deixis, trained, tmp_path):
    tie = {"source": "The ball.", "correct": "Der Ball.", "incorrect": ["xq xq xq", "Der Ball."]}
    run = deixis("contrast", "-m", trained("text"), "-i", write(tmp_path / "set.jsonl", [tie]), "--json")
    assert json.loads(run.out)["accuracy"] == 0


def test_commute_is_read_with_its_pictures_and_scored_by_perplexity(deixis, trained, scenes, tmp_path):
    test, folder = records(scenes / "test.jsonl")[:10], tmp_path / "en-de"
    folder.mkdir()
    write(folder / "src.en", [one["source"] for one in test])
    write(folder / "correct.de", [one["target"] for one in test])
    write(folder / "incorrect.de", [other_gender(one["target"]) for one in test])
    write(folder / "img.order", [one["image"].split("/")[1] for one in test])
    command = "contrast", "-m", trained("gated"), "-i", folder, "--json"
    assert "src.en, line 1" in deixis(*command, code=2).err
    shutil.copytree(scenes / "pictures", tmp_path / "images")
    result = json.loads(deixis(*command).out)
    assert (result["accuracy"], result["layout"], result["rule"]) == (100, "CoMMuTE", "mean")


@pytest.mark.parametrize(("rule", "accuracy"), [("total", 0), ("mean", 100)])
def test_the_rule_decides_between_a_long_and_a_short_translation(rule, accuracy, tmp_path):
    items = read_contrastive(write(tmp_path / "a.jsonl", [{"source": "s", "correct": "long", "incorrect": "x"}])).items
    scores = {"long": Score(-4.0, 4), "x": Score(-3.0, 1)}
    model = SimpleNamespace(score_examples=lambda pairs: [scores[pair.target] for pair in pairs])
    assert contrast(model, items, [items[0].example], rule)["accuracy"] == accuracy


def test_contrapro_is_read_by_pronoun_and_distance(tmp_path):
    entry = {"src segment": "It is.", "ref segment": "Sie ist.", "src pronoun": "It", "ref pronoun": "Sie"}
    entry |= {"ante distance": 7, "errors": [{"contrastive": "Er ist."}, {"contrastive": "Es ist."}]}
    (tmp_path / "set.json").write_text(json.dumps([entry], indent=1), encoding="utf-16")
    found = read_contrastive(tmp_path / "set.json")
    (item,) = found.items
    assert (found.rule, item.example.target, item.incorrect) == ("total", "Sie ist.", ("Er ist.", "Es ist."))
    assert item.categories == {"pronoun": "it:sie", "distance": ">3"}


def test_a_discourse_set_gives_each_item_its_own_earlier_sentence(tmp_path):
    choices = [
        {"correct": ["Le pont.", "Il tient."], "incorrect": ["Le pont.", "Elle tient."], "type": "m.sg"},
        {"semi-correct": ["La passerelle.", "Elle tient."], "incorrect": ["La passerelle.", "Il tient."]},
    ]
    path = write(tmp_path / "set.json", [{"1": {"src": ["The bridge.", "It holds."], "trg": choices}}])
    first, second = read_contrastive(path).items
    assert (first.example.source_context, first.example.source) == (("The bridge.",), "It holds.")
    assert (second.example.target_context, second.incorrect) == (("La passerelle.",), ("Il tient.",))
    assert first.categories == {"kind": "correct", "type": "m.sg"}


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("a.jsonl", ["", {"source": "a", "correct": "b"}], "line 2: the object has no 'incorrect'"),
        ("a.jsonl", [{"source": "a", "correct": "b", "incorrect": [1]}], "line 1: an entry of 'incorrect'"),
        ("a.jsonl", [""], "holds no items"),
        ("a.json", [[{"src segment": "a"}]], "item 1: fits neither"),
        ("a.json", ["[" * 10_000], "limit of 100"),
    ],
)
def test_a_broken_set_is_refused_with_its_place(name, lines, message, deixis, trained, tmp_path):
    assert message in deixis("contrast", "-m", trained("text"), "-i", write(tmp_path / name, lines), code=2).err
