import json
import shutil
import sqlite3

import pytest
from toy_backend import ToyBackend
from toys import records, write

from deixis import Translator
from deixis.core.example import Example
from deixis.core.files import file_digest
from deixis.formats.base import Block
from deixis.translation import job, pipeline
from deixis.translation.cache import Cache
from deixis.translation.options import TranslateOptions


@pytest.fixture
def translated(monkeypatch):
    """The segments that reach the model. One that starts with "stop" breaks the job, once."""
    seen, translate = [], pipeline.translate

    def watched(examples, *arguments):
        if any(one.source.startswith("stop") for one in examples) and "stop" not in seen:
            seen.append("stop")
            raise KeyboardInterrupt
        seen.extend(one.source for one in examples)
        return translate(examples, *arguments)

    monkeypatch.setattr(pipeline, "translate", watched)
    monkeypatch.setattr(job, "CHUNK", 8)
    return seen


def test_input_is_read_no_more_than_a_chunk_ahead(trained, translated, deixis, tmp_path):
    read = []

    def blocks():
        for number in range(100):
            read.append(number)
            yield Block(str, [Example("The ball.")])

    results = job.Job(Translator.load(trained("text"), batch_size=1).backend, TranslateOptions()).run(blocks(), None)
    assert max(len(read) - done for done, _ in enumerate(results)) == 8
    assert len(translated) == 13  # repeats within a chunk are translated once


def test_a_broken_job_leaves_no_file_and_resumes_from_the_cache(deixis, trained, scenes, translated, tmp_path):
    lines = list(dict.fromkeys(one["source"] for one in records(scenes / "train.jsonl")))[:20]
    path, out = write(tmp_path / "in", [*lines, "stop"]), tmp_path / "out"
    command = "translate", "-m", trained("text"), "-i", path, "--batch-size", 1, "--nbest", 2
    deixis(*command, "-o", out, "--cache", tmp_path / "cache", code=130)
    assert not out.exists() and translated == [*lines[:16], "stop"]
    assert "16 of 21 segments came from" in deixis(*command, "-o", out, "--cache", tmp_path / "cache").err
    assert translated[17:] == [*lines[16:], "stop"]
    assert out.read_text(encoding="utf-8") == deixis(*command).out


def test_only_rows_whose_text_picture_terms_or_settings_changed_are_translated_again(
    deixis, trained, scenes, translated, tmp_path
):
    test = list({one["source"]: one for one in records(scenes / "test.jsonl")}.values())[:4]
    for number, one in enumerate(test):
        shutil.copy(scenes / one["image"], tmp_path / f"{number}.png")
    rows = [f"{number}.png,{one['source']}" for number, one in enumerate(test)]

    def run(rows, *flags, model="gated"):
        translated.clear()
        path = write(tmp_path / "in.csv", ["photo,text", *rows])
        columns = "--column", "text", "--image-column", "photo", "--cache", tmp_path / "cache"
        return [
            line.split(",")[1]
            for line in deixis("translate", "-m", trained(model), "-i", path, *columns, *flags).lines[1:]
        ]

    assert run(rows) == run(rows) == [one["target"] for one in test] and not translated
    shutil.copy(tmp_path / "0.png", tmp_path / "1.png")
    run([*rows[:3], "3.png,The ball."])
    assert translated == [test[1]["source"], "The ball."]
    run([*rows[:3], "3.png,A kite."], "--glossary", write(tmp_path / "terms", ["kite = Drachen"]))
    assert translated == ["A kite."]
    for flags, model in ((["--beam", 2], "gated"), (["--no-context"], "gated"), ([], "trg-mul")):
        run(rows, *flags, model=model)
        assert len(translated) == 4


def test_an_entry_under_an_earlier_fingerprint_serves_and_a_picture_is_read_once(scenes, tmp_path, monkeypatch):
    class Upgraded(ToyBackend):
        def fingerprint(self):
            return ["upgraded"]

        def earlier_fingerprints(self):
            return [["older"], super().fingerprint()]

    picture = scenes / "pictures/test-0.png"
    examples = [Example(text, inputs={"image": picture}) for text in ("The ball.", "The box.")]
    cache, options, upgraded = Cache(tmp_path / "cache"), TranslateOptions("none"), Upgraded(str.lower)
    job.Job(ToyBackend(), options, cache).translate(examples[:1])
    read = []
    monkeypatch.setattr("deixis.streams.image.file_digest", lambda path: read.append(path) or file_digest(path))
    results = job.Job(upgraded, options, cache).translate(examples)
    assert [result.text for result in results] == ["THE BALL.", "the box."] and read == [picture]


def test_a_file_that_is_no_cache_is_left_alone(deixis, trained, tmp_path):
    command = "translate", "-m", trained("text"), "a", "--cache"
    assert "cannot serve as a cache" in deixis(*command, write(tmp_path / "notes", ["precious"]), code=2).err
    assert (tmp_path / "notes").read_text() == "precious\n"
    deixis(*command, tmp_path / "newer")
    for name, statement, message in (
        ("other", "CREATE TABLE a (b)", "another program"),
        ("newer", "PRAGMA user_version = 9", "Upgrade"),
    ):
        database = sqlite3.connect(tmp_path / name)
        database.execute(statement)
        database.close()
        assert message in deixis(*command, tmp_path / name, code=2).err


def test_a_late_fault_is_found_before_any_work(deixis, trained, translated, tmp_path):
    path = write(tmp_path / "in.jsonl", [{"source": "a"}] * 30 + ["{"])
    assert "line 31" in deixis("translate", "-m", trained("text"), "-i", path, "--batch-size", 1, code=2).err
    assert not translated


def test_json_lines_come_back_as_json_lines_when_the_output_is_named_so(deixis, trained, scenes, tmp_path):
    lines = [one | {"image": str(scenes / one["image"])} for one in records(scenes / "few.jsonl")]
    deixis("translate", "-m", trained("gated"), "-i", write(tmp_path / "in.jsonl", lines), "-o", tmp_path / "out.jsonl")
    assert records(tmp_path / "out.jsonl") == [one | {"source": one["target"]} for one in lines]


def test_other_formats_list_their_segments_as_json_and_are_not_converted(deixis, trained, tmp_path):
    command = "translate", "-m", trained("text"), "-i", write(tmp_path / "a.md", ["# The *ball*", "", "One. Two."])
    assert [json.loads(line)["source"] for line in deixis(*command, "--json").lines] == ["The ball", "One.", "Two."]
    assert "not as srt" in deixis(*command, "-o", tmp_path / "a.srt", code=2).err
    assert "Columns need" in deixis(*command, "--column", "a", code=2).err


def test_seed_zero_is_a_seed_of_its_own(deixis, trained):
    command = "translate", "-m", trained("text"), *["The player sees the ball."] * 8, "--sample", "--seed"
    assert deixis(*command, 0).out == deixis(*command, 0).out != deixis(*command, 1).out


def test_sampling_takes_the_models_seed_unless_one_is_given(deixis, trained, tmp_path):
    folder = shutil.copytree(trained("text"), tmp_path / "model")
    description = json.loads((folder / "model.json").read_text())
    description["search"]["seed"] = 7
    (folder / "model.json").write_text(json.dumps(description))
    command = "translate", "-m", folder, *["The player sees the ball."] * 8, "--sample"
    assert deixis(*command).out == deixis(*command, "--seed", 7).out != deixis(*command, "--seed", 1).out
