import pysubs2
import pytest
from toys import rewritten

from deixis import DeixisError


def translated(tmp_path, texts, translate, form="srt", starts=None, **choices):
    """Written and read again by pysubs2. Gives the cues' texts, and what the model saw."""
    before, seen = pysubs2.SSAFile(), []
    for start, text in zip(starts or range(0, 99, 3), texts, strict=False):
        before.append(pysubs2.SSAEvent(1000 * start, 1000 * start + 2900, text=text))
    before.save(path := tmp_path / f"film.{form}")
    after = pysubs2.load(rewritten(path, lambda text: seen.append(text) or translate(text), **choices))
    assert [(one.start, one.end) for one in after] == [(one.start, one.end) for one in before]
    return [one.text for one in after], seen


@pytest.mark.parametrize("form", ["srt", "vtt", "ass"])
def test_a_sentence_over_cues_is_translated_whole_and_spread_back(form, tmp_path):
    known = {"Hello.": "Hallo.", "When you get there, call me at once.": "Wenn du dort ankommst, ruf mich sofort an."}
    known |= {"Bye.": "Tschüss.", "me": "mich"}
    cues = ["Hello. When you", r"{\i1}get there,{\i0}", r"call {\i1}me{\i0} at once.", "Bye."]
    texts, seen = translated(tmp_path, cues, known.__getitem__, form)
    assert texts == ["Hallo. Wenn du", r"{\i1}dort ankommst,{\i0}", r"ruf {\i1}mich{\i0} sofort an.", "Tschüss."]
    assert len(seen) == 4


@pytest.mark.parametrize(
    ("cues", "starts", "sentences"),
    [
        (["We met", "John there."], None, ["We met John there."]),
        (["I thought...", "...you knew."], None, ["I thought... ...you knew."]),
        (["Chapter one", "it was late."], [0, 30], ["Chapter one", "it was late."]),
        (["Roses are red", "The sky is blue"], None, ["Roses are red", "The sky is blue"]),
        ([r"- Ready?\N- Only if", "you are."], None, ["Ready?", "Only if you are."]),
        (["[door slams]", "who is it", "- me"], None, ["[door slams]", "who is it", "me"]),
    ],
)
def test_where_sentences_end(cues, starts, sentences, tmp_path):
    texts, seen = translated(tmp_path, cues, str.upper, starts=starts)
    assert " ".join(seen) == " ".join(sentences) and all(any(one in other for other in sentences) for one in seen)
    assert len(seen) <= len(sentences) + ("..." in cues[0]) and texts == [cue.upper() for cue in cues]


def test_captions_in_capitals_are_shown_in_sentence_case(tmp_path):
    texts, seen = translated(tmp_path, [r"&gt;&gt; AM I LATE?\N&gt;&gt; NO, COME IN."], str, "vtt")
    assert seen == ["Am I late?", "No, come in."] and "AM I LATE?" in texts[0]


def test_no_cue_is_left_empty(tmp_path):
    assert translated(tmp_path, ["thank", "you very", "much"], lambda _: "vielen Dank")[0] == ["vielen", "Dank", "Dank"]


def test_lines_are_wrapped_evenly_and_fast_cues_are_listed(tmp_path, caplog):
    known = {"Short.": "eins zwei drei vier fünf sechs", "Long.": "x" * 70, "Chinese.": "这是一个很长的句子" * 4}
    texts, _ = translated(tmp_path, list(known), known.__getitem__, line_length=25)
    assert texts[:2] == [r"eins zwei drei\Nvier fünf sechs", "x" * 70] and list(map(len, texts[2].split(r"\N"))) == [
        18,
        18,
    ]
    assert len(caplog.records) == 1 and "line 7: too fast to read at 00:00:03.000, with 24" in caplog.text


@pytest.mark.parametrize("form", ["vtt", "ass"])
def test_a_translation_cannot_become_markup(form, tmp_path):
    (text,), _ = translated(tmp_path, ["Hi."], lambda _: r"<b>x --> y" if form == "vtt" else r"{\b1}x\Ny", form)
    assert "{" not in text and r"\N" not in text


def test_sloppy_files_are_read_and_broken_ones_refused(tmp_path):
    sloppy = "1\n0:0:1.5 -> 0:0:4\nOne.\n\nTwo.\n2\n00:00:05,000 --> 00:00:06,000\n\n"
    sloppy += "\ufeff1\n00:00:07,000-->00:00:09,000\n1984"
    (path := tmp_path / "a.srt").write_text(sloppy, encoding="utf-8")
    assert rewritten(path, str.upper).read_text(encoding="utf-8") == sloppy.replace("One.\n\nTwo.", "ONE. TWO.")
    for text, message in (("1\n00:00:01,000 --> later\nHi", "line 2: expected a timing"), ("Hello", "no timing line")):
        path.write_text(text)
        with pytest.raises(DeixisError, match=message):
            rewritten(path, str)
