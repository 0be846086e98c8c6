"""Sound and frames from any common audio or video file, through PyAV."""

import math
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from deixis.core.errors import DeixisError, import_extra
from deixis.core.example import Clip
from deixis.perception.pictures import MAX_PIXELS

RATE = 16_000  # samples a second
MAX_SEGMENT = 3600  # seconds that are held in memory at once. Recordings of any length are read in blocks
_SLACK = 0.5  # seconds by which a segment's end, or a stated duration, may lie past the real end
_BLOCK = 8000  # samples. A codec's own frames are so short that handling them costs more than decoding
_RUN_UP = 0.5  # seconds decoded before a segment, for a codec to settle


def _cut_short(path: Path, detail: str = "") -> DeixisError:
    return DeixisError(f"{path} is cut short, damaged, or no media file{detail}. Fetch or export it again.")


@contextmanager
def _opened(path: Path, kind: str) -> Iterator[tuple[Any, Any]]:
    """The container, and its main stream of a `kind`: audio or video."""
    av = import_extra("av", "media")
    try:
        with path.open("rb") as file:
            if not _has_its_end(file):
                raise _cut_short(path)
            # As a file object and with no protocols, so that a playlist cannot point anywhere else.
            with av.open(file, options={"protocol_whitelist": "none"}, metadata_errors="ignore") as container:
                streams = [
                    one for one in getattr(container.streams, kind) if "attached_pic" not in str(one.disposition.name)
                ]
                if not streams:
                    raise DeixisError(f"{path} has no {'sound' if kind == 'audio' else 'picture'}. Name another file.")
                if (
                    stream := next((one for one in streams if "default" in str(one.disposition.name)), streams[0])
                ).codec_context is None:
                    raise _cut_short(path, " that can be decoded")
                yield container, stream
    except av.FFmpegError as error:
        raise _cut_short(path, f" ({error.strerror})") from None
    except OSError as error:
        raise DeixisError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _has_its_end(file: IO[bytes]) -> bool:
    """FFmpeg takes whatever is left of a WAV or an Ogg file for the whole."""
    head, size = file.read(8), file.seek(0, 2)
    file.seek(max(size - 70_000, 0))
    tail = file.read()
    file.seek(0)
    if head[:4] == b"RIFF" and len(head) == 8:
        (stated,) = struct.unpack("<I", head[4:])
        return stated <= size or stated >= 0x7FFF0000  # a program that writes to a pipe states the largest size
    if head[:4] == b"OggS":
        page = tail[tail.rfind(b"OggS\0") :]
        return len(page) > 27 and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])
    return size > 0


def _stated(container: Any, stream: Any) -> float | None:
    if stream.duration:
        return float(stream.duration * stream.time_base)
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):  # Matroska's
        return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])
    return container.duration / 1e6 if container.duration else None


def duration_of(path: Path, kind: str) -> float | None:
    with _opened(path, kind) as opened:
        return _stated(*opened)


def seconds_of(clip: Clip) -> tuple[float, float]:
    """Its start, and its end or infinity."""
    try:
        start, end = (
            float(default if value in (None, "") else value)
            for value, default in ((clip.start, 0), (clip.end, math.inf))
        )
        if 0 <= start <= end and start < 1e9:
            return start, end
    except (TypeError, ValueError, OverflowError):
        pass
    raise DeixisError(f"'start' and 'end' must be seconds within {clip.path}, in that order, such as 1.5 and 4.")


def _check_within(clip: Clip, length: float) -> None:
    start, end = seconds_of(clip)
    if start >= length > 0 or math.inf > end > length + _SLACK:
        span = f"from {start:g} s" + (f" to {end:g} s" if end < math.inf else "")
        raise DeixisError(f"the segment {span} lies past the end of {clip.path}, at {length:.2f} s. Correct its times.")


def _decoded(container: Any, stream: Any, start: float) -> Iterator[tuple[float | None, Any]]:
    """Frames from some point before `start`, each with its time on a player's clock."""
    zero = max(container.start_time or 0, 0) / 1e6
    if start > 0:
        container.seek(int((start + zero) / stream.time_base), stream=stream)
    return ((None if frame.time is None else frame.time - zero, frame) for frame in container.decode(stream))


def sound_blocks(clip: Clip) -> Iterator[np.ndarray]:
    """Mono samples at RATE, a little at a time."""
    av, (start, end) = import_extra("av", "media"), seconds_of(clip)
    with _opened(clip.path, "audio") as (container, stream):
        stated, place, resampler, form = _stated(container, stream), None, None, None
        if stated:
            _check_within(clip, stated)

        def cut(frames: Sequence[Any]) -> Iterator[np.ndarray]:
            nonlocal place
            for frame in frames:
                samples, first = frame.to_ndarray().mean(0), place or 0
                place = first + len(samples)
                yield np.nan_to_num(
                    samples[max(round(start * RATE) - first, 0) : max(round(min(end, 1e9) * RATE) - first, 0)]
                )

        for time, frame in _decoded(container, stream, start - _RUN_UP):
            if place is None:
                place = round(max(time or 0, 0) * RATE)
                yield np.zeros(min(max(place - round(start * RATE), 0), 60 * RATE), np.float32)  # it may begin late
            if form != (form := (frame.format.name, frame.layout.name, frame.sample_rate)):  # broadcasts change theirs
                yield from cut(resampler.resample(None) if resampler else [])
                resampler = av.AudioResampler("fltp", None, RATE, _BLOCK)
            yield from cut(resampler.resample(frame) if resampler else [])
            if place >= end * RATE:
                return
        yield from cut(resampler.resample(None) if resampler else [])
        heard = (place or 0) / RATE
        # Without a header that counts its frames, the duration of an MP3 or AAC file is only an estimate.
        is_estimate = container.format.name == "aac" or (container.format.name == "mp3" and not stream.start_time)
        if not heard or (stated and not is_estimate and heard < stated - _SLACK):
            raise _cut_short(clip.path, f": its sound ends at {heard:.1f} of {stated or 0:.1f} s")
        _check_within(clip, heard)


def read_sound(clip: Clip) -> np.ndarray:
    blocks, size = [], 0
    for block in sound_blocks(clip):
        blocks.append(block)
        if (size := size + len(block)) > MAX_SEGMENT * RATE:
            raise DeixisError(f"{clip.path} is over the limit of an hour for one segment. Give it 'start' and 'end'.")
    return np.concatenate(blocks)


def read_frames(clip: Clip, count: int) -> Iterator[Image.Image]:
    """The frames in the middle of `count` equal parts of the clip, upright."""
    start, end = seconds_of(clip)
    with _opened(clip.path, "video") as (container, stream):
        if stream.width * stream.height > MAX_PIXELS:
            raise DeixisError(f"{clip.path} is over the limit of {MAX_PIXELS // 10**6} megapixels. Scale it down.")
        length = _stated(container, stream) or max((time or 0 for time, _ in _decoded(container, stream, 0)), default=0)
        _check_within(clip, max(length, (container.duration or 0) / 1e6))  # the sound may outlast the picture
        container.seek(0)
        times = start + (max(min(end, length), start) - start) * (np.arange(count) + 0.5) / count
        frames: Iterator[tuple[float, Any]] = iter(())
        shown = ahead = None
        for time in np.minimum(times, length).tolist():
            if shown is None or time - shown[0] > 10:  # decoding up to it would cost more than seeking
                frames = ((at or 0.0, frame) for at, frame in _decoded(container, stream, time))
                shown, ahead = next(frames, None), next(frames, None)
            while ahead and ahead[0] <= time:
                shown, ahead = ahead, next(frames, None)
            if shown is None or (
                ahead is None and shown[0] + float((shown[1].duration or 0) * stream.time_base) < time - 4 * _SLACK
            ):
                raise _cut_short(clip.path, f": it has no picture at {time:.1f} s")
            yield shown[1].to_image().rotate(shown[1].rotation, expand=True)
