import csv
import json
import sqlite3
import threading
from contextlib import closing, suppress
from http.client import HTTPException

import numpy as np
import pytest
from servers import call, running
from toys import write

from deixis.core.example import Example
from deixis.evaluation.human.report import report, sign_test
from deixis.evaluation.human.study import Study


@pytest.fixture
def command(tmp_path):
    source = write(tmp_path / "en", [f"source {number}" for number in range(200)])
    systems = [
        write(tmp_path / name, [f"{name[-1]} {number}" for number in range(200)]) for name in ("secretA", "secretB")
    ]
    return "judge", *systems, "-i", source, "--db", tmp_path / "study.db"


def test_a_killed_server_loses_no_acknowledged_judgement_and_raters_go_on(command, tmp_path):
    acknowledged, enough = {}, threading.Event()

    def rate(server, rater):
        item = call(server, "/api/item", {"rater": rater})[1]
        with suppress(OSError, ValueError, HTTPException):
            while "choices" in item:
                status, following = call(
                    server, "/api/judge", {"rater": rater, "position": item["position"], "choice": 0}
                )
                assert status == 200
                acknowledged[rater, int(item["source"].split()[1])], item = item["choices"][0], following
                if len(acknowledged) >= 90:
                    enough.set()

    with running(*command) as server:
        raters = [threading.Thread(target=rate, args=(server, name)) for name in ("anna", "ben", "chen")]
        for rater in raters:
            rater.start()
        assert enough.wait(60)
        server.process.kill()
        for rater in raters:
            rater.join()
    stored = {(one.rater, one.item): one.best for one in Study(tmp_path / "study.db").judgements()}
    assert acknowledged.items() <= stored.items()
    # Whoever always takes the first choice favours no system.
    assert 0.25 < np.mean([best.startswith("A") for best in stored.values()]) < 0.75
    with running("judge", "--db", tmp_path / "study.db") as server:
        item = call(server, "/api/item", {"rater": " Anna"})[1]
        assert item["position"] == item["judged"] == sum(rater == "anna" for rater, _ in stored)
        assert call(server, "/api/judge", {"rater": "anna", "position": 0, "choice": 2})[0] == 400


def test_a_study_is_not_mixed_with_another(command, deixis, tmp_path):
    Study.start(tmp_path / "study.db", [Example("a")], {"x": ["b"], "y": ["c"]})
    assert "other systems or texts" in deixis(*command, "--port", 0, code=2).err
    write(command[1], ["short"])
    assert "has 200 entries but" in deixis(*command, "--port", 0, code=2).err
    assert "holds no study" in deixis("judge", "--report", "--db", tmp_path / "none.db", code=2).err
    with closing(sqlite3.connect(tmp_path / "study.db")) as connection:
        connection.execute("PRAGMA user_version = 2")
    assert "Upgrade deixis" in deixis("judge", "--report", "--db", tmp_path / "study.db", code=2).err


def test_the_report_is_what_a_count_by_hand_gives(deixis, tmp_path):
    outputs = {"A": ["=a", "x", "a", "same"], "B": ["b", "x", "b", "same"], "C": ["c", "y", "c", "same"]}
    study = Study.start(tmp_path / "db", [Example(text) for text in "stuv"], outputs)
    for rater, item, best in [
        ("p", 0, "=a"),
        ("q", 0, "=a"),
        ("p", 1, "x"),
        ("q", 1, "y"),
        ("p", 2, "b"),
        ("p", 2, None),
    ]:
        study.record(rater, item, best)
    found = json.loads(deixis("judge", "--db", tmp_path / "db", "--json", "--csv", tmp_path / "out.csv").out)
    assert (found["differing"], found["judgements"], found["ties"], found["chance"]) == (
        3,
        5,
        1,
        pytest.approx(100 / 3),
    )
    assert [one["score"] for one in found["systems"].values()] == [62.5, 12.5, 25.0]
    assert found["sign_tests"][1] == {"systems": ["A", "C"], "wins": 1, "losses": 1, "p": 1.0}
    assert found["agreement"]["kappa"] == pytest.approx((1 / 2 - 5 / 12) / (1 - 5 / 12))
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 15 and (rows[0]["outcome"], rows[0]["translation"]) == ("won", "'=a")
    assert "kappa 0.14" in deixis("judge", "--db", tmp_path / "db", "--report").out


def test_the_statistics_equal_published_values(tmp_path):
    assert sign_test(np.array([1] * 8 + [-1] * 2 + [0]))["p"] == pytest.approx(0.109375)
    study = Study.start(tmp_path / "db", [Example("s")] * 10, {"A": ["a"] * 10, "B": ["b"] * 10})
    assert report(study)["systems"] == {}
    for item in range(10):
        study.record("p", item, "ab"[item >= 8])
    assert report(study)["systems"]["A"]["interval"] == pytest.approx([49.02, 94.33], abs=0.01)  # Wilson's, for 8 of 10


def test_subtitles_are_judged_by_cue_whatever_each_files_encoding(tmp_path):
    def film(name, encoding, last):
        cues = f"1\n00:00:01,000 --> 00:00:02,000\n<i>Où est</i>\nla clé?\n\n2\n00:00:03,000 --> 00:00:04,000\n{last}\n"
        (tmp_path / name).write_bytes(cues.encode(encoding))
        return tmp_path / name

    systems = film("a.srt", "utf-8", "Là."), film("b.srt", "cp1252", "Déjà.")
    with running(
        "judge", *systems, "-i", film("in.srt", "utf-8", "There."), "--encoding", "cp1252", "--db", tmp_path / "db"
    ):
        assert [item.outputs for item in Study(tmp_path / "db").items] == [("Où est la clé?",) * 2, ("Là.", "Déjà.")]
