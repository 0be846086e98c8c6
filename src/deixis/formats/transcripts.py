"""What was heard in a recording, written as subtitles, lines or JSON Lines."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from deixis.core.errors import DeixisError
from deixis.formats import format_of
from deixis.formats.html import escape_html
from deixis.formats.sentences import gaps
from deixis.formats.subtitle_files import SubRip
from deixis.formats.subtitles import wrapped
from deixis.perception.sound import Spoken

_LINES_A_CUE = 2
_FORMATS = {".srt": "srt", ".vtt": "vtt", ".txt": "lines", "": "lines", ".jsonl": "jsonl", ".json": "jsonl"}


def transcript_format(output: Path | None, given: str | None, as_json: bool) -> str:
    """An unknown extension is refused: a slip would cost the timestamps, or a film its content."""
    suffix = Path(output.name.lower().removesuffix(".gz")).suffix if output else ".srt"
    form = "jsonl" if as_json else format_of(Path(), given) if given else _FORMATS.get(suffix, suffix)
    if form not in _FORMATS.values():
        raise DeixisError(
            f"A recording is not written as {form}. Name an output that ends in .srt, .vtt, .txt or .jsonl."
        )
    return form


def rendered(heard: Iterable[Spoken], form: str, line_length: int, field: str = "source") -> Iterator[str]:
    if form == "lines":
        yield from (f"{one.text}\n" for one in heard)
    elif form == "jsonl":
        records = ({"start": round(one.start, 2), "end": round(one.end, 2), field: one.text} for one in heard)
        yield from (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    else:
        yield "WEBVTT\n\n" * (form == "vtt")
        mark, escape = (".", escape_html) if form == "vtt" else (",", SubRip.escape)
        for number, cue in enumerate((cue for one in heard for cue in _cues(one, line_length)), 1):
            times = f"{_time(cue.start, mark)} --> {_time(cue.end, mark)}"
            yield f"{number}\n{times}\n{escape(wrapped(cue.text, line_length))}\n\n"


def _cues(spoken: Spoken, line_length: int) -> Iterator[Spoken]:
    """Halved until each fits the screen, after punctuation if some is near. Time is shared out by length."""
    start, end, text = spoken
    if wrapped(text, line_length).count("\n") < _LINES_A_CUE or not (free := gaps(text)):
        yield spoken
        return
    parts = max(math.ceil(len(text) / (_LINES_A_CUE * line_length)), 2)
    wanted, pull = len(text) * (parts // 2) / parts, line_length / 3
    cut = min(free, key=lambda gap: abs(gap - wanted) - pull * (text[gap - 1] in ",;:.!?，、。"))
    middle = start + (end - start) * cut / len(text)
    yield from _cues(Spoken(start, middle, text[:cut].strip()), line_length)
    yield from _cues(Spoken(middle, end, text[cut:].strip()), line_length)


def _time(seconds: float, mark: str) -> str:
    whole, thousandths = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{mark}{thousandths:03}"
