import json
import subprocess
import sys

import pytest
from toys import records, write

from deixis.training.recipe_files import shipped_recipes


def test_arguments_standard_input_and_files_agree(deixis, trained, tmp_path):
    texts, model = ["The player sees the ball.", "", "The driver buys the box."], ("-m", trained("text"))
    expected = deixis("translate", *model, *texts).lines
    assert len(expected) == 3 and expected[1] == "" and "Kiste" in expected[2]
    assert deixis("translate", *model, stdin="\r\n".join(texts).encode("utf-16")).lines == expected
    assert deixis("translate", *model, "-i", write(tmp_path / "in.txt", texts), "-o", tmp_path / "out").out == ""
    assert (tmp_path / "out").read_text().splitlines() == expected


def test_a_picture_decides_the_translation(deixis, trained, scenes):
    for scene in records(scenes / "test.jsonl")[:3]:
        run = deixis("translate", "-m", trained("gated"), "--image", scenes / scene["image"], scene["source"])
        assert (run.lines, run.err) == ([scene["target"]], "")


def test_a_missing_picture_names_its_line_unless_skipped(deixis, trained, tmp_path):
    command = (
        "translate",
        "-m",
        trained("gated"),
        "-i",
        write(tmp_path / "a.jsonl", ["", {"source": "a", "image": "x.png"}]),
    )
    assert "a.jsonl, line 2" in deixis(*command, "-o", tmp_path / "out", code=2).err
    assert not (tmp_path / "out").exists()
    assert len(deixis(*command, "--skip-bad").lines) == 2


def test_json_output_keeps_unknown_fields_and_feeds_evaluate(deixis, trained, scenes, tmp_path):
    lines = [one | {"image": str(scenes / one["image"]), "sku": 7} for one in records(scenes / "few.jsonl")]
    given = write(tmp_path / "in.jsonl", lines)
    deixis("translate", "-m", trained("gated"), "-i", given, "--nbest", 2, "-o", tmp_path / "out.jsonl")
    first = records(tmp_path / "out.jsonl")[0]
    assert (first["translation"], first["sku"], first["context"]) == (lines[0]["target"], 7, "trained")
    assert first["alternatives"][0]["score"] == first["score"] > first["alternatives"][1]["score"]
    scores = json.loads(deixis("evaluate", "-i", tmp_path / "out.jsonl", "-r", given, "--json").out)
    assert scores["bleu"]["score"] == pytest.approx(100)


def test_score_prefers_the_right_translation_only_with_its_picture(deixis, trained, scenes):
    command = ("score", "-m", trained("gated"), "-i", scenes / "test.jsonl")
    seen, blind = (sum(map(float, deixis(*command, *flags).lines)) for flags in ((), ("--no-context",)))
    assert blind + 30 < seen < 0


def test_output_never_replaces_work_or_input_unasked(deixis, trained, tmp_path):
    given, old = write(tmp_path / "in", ["The ball."]), write(tmp_path / "old", ["precious"])
    command = ("translate", "-m", trained("text"), "-i", given, "-o")
    assert "is also an input" in deixis(*command, given, code=2).err
    assert "already exists" in deixis(*command, old, code=2).err
    assert old.read_text() == "precious\n"
    deixis(*command, old, "--overwrite")
    assert old.read_text() != "precious\n"


def test_recipes_are_listed_and_printed(deixis):
    assert [line.split()[0] for line in deixis("recipes").lines] == list(shipped_recipes())
    assert "[model]" in deixis("recipes", "multi30k/tiny").out


def test_a_mistake_exits_2_with_one_message():
    run = subprocess.run(
        [sys.executable, "-m", "deixis", "evaluate", "-i", "nowhere", "-r", "x"], capture_output=True, text=True
    )
    assert (run.returncode, run.stdout, len(run.stderr.splitlines())) == (2, "", 1)


@pytest.mark.parametrize(
    "arguments",
    [
        ["--help"],
        ["train", "--help"],
        ["recipes"],
        ["evaluate", "-i", __file__, "-r", __file__, "--to", "en", "--metrics", "bleu,chrf,ter,meteor,wer,rouge-l"],
        ["compare", __file__, __file__, "-r", __file__],
    ],
    ids=lambda arguments: arguments[0],
)
def test_light_commands_do_not_import_torch(arguments):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "deixis", *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert run.returncode == 0 and "typer" in imported and "torch" not in imported
    if arguments[0] in ("evaluate", "compare"):  # each would be a visible share of the command
        assert imported.isdisjoint({"pydantic", "filelock", "rich.progress"})
