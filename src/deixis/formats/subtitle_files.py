"""SubRip, WebVTT and SubStation files as cues. Only a cue's text is ever rewritten."""

import html
import re
from abc import abstractmethod
from collections.abc import Iterator

from deixis.core.errors import DeixisError
from deixis.corpus.lines import MAX_LINE
from deixis.formats.base import Block, Document, kept
from deixis.formats.html import escape_html
from deixis.formats.pieces import Escape, Piece
from deixis.formats.subtitles import Cue, cue_blocks

_TIME = r"(?:(\d{1,4}):)?(\d{1,2}):(\d{1,2})(?:[,.:](\d{1,6}))?"
_TIMING = re.compile(rf"[\s\ufeff]*{_TIME}\s*[-–—]+ ?>\s*{_TIME}(?!\d)")
_MARKUP = re.compile(r"(</?[a-zA-Z\d][^<>\n]*+>|\{\\[^{}]*+\}|[\r\n]\s*+)")
_OVERRIDE = re.compile(r"(\{[^{}]*+\}|\\[Nn])")


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}")


def _piece(raw: str) -> Piece:
    if raw.isspace() or raw in ("\\N", "\\n"):
        return Piece("wrap", raw)
    if switch := re.fullmatch(r"\{\\([ibus])([01])\}", raw):
        return Piece("open" if switch[2] == "1" else "close", raw, switch[1])
    tag = re.match(r"<(/?)([a-zA-Z]+)", raw)
    if tag is None or tag[2] == "v":
        return Piece("point", raw, "speaker" if tag and not tag[1] else "")
    return Piece("close" if tag[1] else "open", raw, tag[2].lower())


def _pieces(text: str, markup: re.Pattern[str], unescape: Escape) -> list[Piece]:
    parts = enumerate(markup.split(text))
    return [_piece(part) if index % 2 else Piece("text", part, unescape(part)) for index, part in parts if part]


class Subtitles(Document):
    @abstractmethod
    def cues(self) -> Iterator[Cue]: ...

    def texts(self) -> list[str]:
        """What each cue says, without its markup."""
        return [
            " ".join("".join({"text": one.value, "wrap": " "}.get(one.kind, "") for one in cue.pieces).split())
            for cue in self.cues()
        ]


class SubRip(Subtitles):
    unescape = staticmethod(str)

    @staticmethod
    def escape(text: str) -> str:
        return text.replace("-->", "->")

    def blocks(self) -> Iterator[Block]:
        yield from cue_blocks(self.cues(), self.settings, self.escape)
        yield kept(self.rest)

    def cues(self) -> Iterator[Cue]:
        self.rest = ""  # since the last cue's text
        opened, size = None, 0  # the last timing line
        held: list[str] = []  # the lines since
        for number, line in self.lines():
            if timing := _TIMING.match(line):
                yield from self._close(opened, held, another=True)
                self.rest += line
                opened, held, size = (number, timing), [], 0
            elif ("-->" in line and re.match(r"\s*\d+:\S*\d", line)) or (size := size + len(line)) > MAX_LINE:
                raise DeixisError(
                    f"{self.name}, line {number}: expected a timing, such as 00:01:02,500 --> 00:01:04,000."
                )
            else:
                held.append(line)
        if opened is None and "".join(held).strip() and not held[0].startswith("WEBVTT"):
            raise DeixisError(f"{self.name} has no timing line, such as 00:01:02,500 --> 00:01:04,000. Check --format.")
        yield from self._close(opened, held, another=False)

    def _close(self, opened: tuple[int, re.Match[str]] | None, lines: list[str], another: bool) -> Iterator[Cue]:
        whole = "".join(lines)
        if opened is None:
            self.rest += whole
            return
        number, timing = opened
        text = "".join(lines[: self._text_lines(lines, another)]).rstrip(" \t\r\n\x1a\ufeff")
        times = _seconds(*timing.groups()[:4]), _seconds(*timing.groups()[4:])
        newline = timing.string[len(timing.string.rstrip("\r\n")) :] or "\n"
        yield Cue(self.rest, _pieces(text, _MARKUP, self.unescape), *times, self.place(number + 1), newline)
        self.rest = whole[len(text) :]

    def _text_lines(self, lines: list[str], another: bool) -> int:
        """All but the next cue's number. Files do have blank lines within a cue, and none between cues."""
        return len(lines) - bool(another and lines and lines[-1].strip("\ufeff \t\r\n").isdecimal())


class WebVtt(SubRip):
    unescape = staticmethod(html.unescape)  # type: ignore[assignment]
    escape = staticmethod(escape_html)

    def _text_lines(self, lines: list[str], another: bool) -> int:
        return next((index for index, line in enumerate(lines) if not line.strip("\r\n")), len(lines))


class SubStation(Subtitles):
    def blocks(self) -> Iterator[Block]:
        yield from cue_blocks(self.cues(), self.settings, lambda text: text.translate(str.maketrans("{}\\", "()/")))
        yield kept("".join(self.rest))

    def cues(self) -> Iterator[Cue]:
        self.rest: list[str] = []  # the lines since the last dialogue; embedded fonts make them many
        names, has_events = (
            ["layer", "start", "end", "style", "name", "marginl", "marginr", "marginv", "effect", "text"],
            False,
        )
        for number, line in self.lines():
            key, _, values = line.strip().lower().partition(":")
            has_events = has_events or key == "[events]"
            if has_events and key == "format":
                names = [name.strip() for name in values.split(",")]
            if key != "dialogue" or re.search(r"\\p[1-9]", line):  # a drawing is no text
                self.rest.append(line)
                continue
            body = line.rstrip("\r\n\x1a")
            fields = dict(zip(names, body.split(",", len(names) - 1), strict=False))
            times = [re.search(_TIME, fields.get(name, "")) for name in ("start", "end")]
            if names[-1] != "text" or "text" not in fields or not (times[0] and times[1]):
                raise DeixisError(
                    f"{self.name}, line {number}: expected these fields, with Text last: {', '.join(names)}."
                )
            text = fields["text"]
            # Text that is placed on the picture is a sign, and no part of the dialogue round it.
            track = number if re.search(r"\\(?:pos|move)\(", text) else (fields.get("style"), fields.get("name"))
            pieces = _pieces(text, _OVERRIDE, lambda part: part.replace("\\h", "  "))
            seconds = _seconds(*times[0].groups()), _seconds(*times[1].groups())
            yield Cue(
                "".join(self.rest) + body[: len(body) - len(text)], pieces, *seconds, self.place(number), "\\N", track
            )
            self.rest = [line[len(body) :]]
        if not has_events and "".join(self.rest).strip():
            raise DeixisError(f"{self.name} has no [Events] section, so it is not a SubStation file. Check --format.")
