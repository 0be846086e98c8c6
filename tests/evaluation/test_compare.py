import csv
import io
import json
import statistics

import numpy as np
import pytest
from PIL import Image
from toys import write

from deixis.evaluation.significance import mean_of
from deixis.evaluation.tables import Table

REFERENCES = [f"the dog number {number} runs through the park" for number in range(30)]


def spoilt(count):
    return [text.replace("runs through", "sleeps in") for text in REFERENCES[:count]] + REFERENCES[count:]


def measured(values):
    return mean_of([(value, 1) for value in values])


def test_the_interval_and_the_test_agree_with_normal_theory():
    random = np.random.default_rng(0)
    base, noise = 5 * random.normal(size=400), random.normal(size=400)
    noise = (noise - noise.mean()) / noise.std()
    result = measured(base + noise + 1.96 / 20).against(measured(base))  # unpaired, this would be lost in `base`
    assert result["p"] == pytest.approx(0.05, abs=0.02)
    assert result["difference_interval"] == pytest.approx([0, 2 * 1.96 / 20], abs=0.015)


def test_equal_systems_are_rarely_called_different():
    random = np.random.default_rng(0)
    tests = [measured(random.normal(size=60)).against(measured(random.normal(size=60))) for _ in range(40)]
    assert sum(test["p"] < 0.05 for test in tests) <= 5


def test_a_few_segments_or_copies_of_them_prove_nothing():
    assert measured([1, 1]).against(measured([0, 0]))["p"] == 0.5
    better, worse = (measured([value] * 40).grouped([0, 1] * 20) for value in (1, 0))
    assert better.against(worse)["p"] == 0.5


def test_compare_reports_seeds_tests_and_the_sentences_that_differ(deixis, tmp_path):
    reference, baseline = write(tmp_path / "ref", REFERENCES), write(tmp_path / "base", spoilt(20))
    seeds = [write(tmp_path / f"seed{count}", spoilt(count)) for count in (2, 5)]
    command = "compare", baseline, baseline, f"new={tmp_path}/seed*", "-r", reference, "--to", "en"
    _, same, new = json.loads(deixis(*command, "--json").out)["systems"]
    alone = [json.loads(deixis("evaluate", "-i", one, "-r", reference, "--json").out)["bleu"]["score"] for one in seeds]
    assert (same["bleu"]["p"], same["differences"]) == (1, [])
    assert new["bleu"]["p"] < 0.01 and new["bleu"]["difference"] > 0
    assert (new["bleu"]["score"], new["bleu"]["spread"]) == pytest.approx((np.mean(alone), statistics.stdev(alone)))
    assert all(3 <= one["line"] <= 20 and "sleeps" in one["baseline"] for one in new["differences"])

    assert "sleeps in" in deixis(*command, "--plot", tmp_path / "plot.png").out
    assert Image.open(tmp_path / "plot.png").format == "PNG"
    assert "--overwrite" in deixis(*command, "--plot", tmp_path / "plot.png", code=2).err


def test_a_name_stays_text_in_every_table():
    table = Table(["system", "score"], [["=cmd|a_b & 5% \\x <b>\n", -1.5]])
    assert list(csv.reader(io.StringIO(table.csv())))[1] == ["'=cmd|a_b & 5% \\x <b>\n", "-1.5"]
    assert table.markdown().splitlines()[2] == r"| =cmd\|a\_b \& 5% \\x \<b> | -1.5 |"
    assert r"=cmd$|$a\_b \& 5\% \textbackslash{}x $<$b$>$ & -1.5 \\" in table.latex()
