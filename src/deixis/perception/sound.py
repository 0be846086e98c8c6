"""Log-mel features, and the pauses at which sound may be cut."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from deixis.perception.media import RATE

LOG_MEL, BANDS = "log-mel", 80
WINDOW, HOP = 400, 160  # samples: 25 ms, every 10 ms
_PAUSE = 30  # frames


class Spoken(NamedTuple):
    start: float  # seconds
    end: float
    text: str


@cache
def _filters() -> torch.Tensor:
    """Triangles of equal width in mels: [bands, frequencies]."""
    mels = torch.log1p(torch.linspace(0, RATE / 2, 257) / 700)
    step = mels[-1] / (BANDS + 1)
    return (1 - (mels / step - torch.arange(1, BANDS + 1)[:, None]).abs()).clamp(min=0)


def log_mel(samples: np.ndarray) -> np.ndarray:
    """[frames, bands], each band with mean 0 and variance 1, so that neither level nor microphone matters."""
    wave = torch.from_numpy(np.pad(samples.astype(np.float32), (0, max(512 - len(samples), 0))))
    power = torch.stft(wave, 512, HOP, WINDOW, torch.hann_window(WINDOW), return_complex=True).abs().square()
    energies = (_filters() @ power).T
    logs = energies.clamp(min=max(float(energies.max()) * 1e-8, 1e-20)).log()
    return ((logs - logs.mean(0)) / logs.std(0).clamp(min=1e-3)).half().numpy()


def pause_in(loudness: np.ndarray) -> int:
    """The middle of the quietest stretch in the second half of these frames."""
    half = len(loudness) // 2
    width = max(min(_PAUSE, half // 2), 1)
    return max(half + int(np.convolve(loudness[half:], np.ones(width), "valid").argmin()) + width // 2, 1)


def cut_at_pauses(blocks: Iterable[np.ndarray], seconds: float) -> Iterator[tuple[float, np.ndarray]]:
    """Pieces of at most that length, each with the second at which it starts."""
    limit, held, size, done = max(int(seconds * RATE) // HOP, 2) * HOP, [], 0, 0
    for block in blocks:
        held.append(block)
        size += len(block)
        while size > limit:
            whole = np.concatenate(held)
            cut = HOP * pause_in(np.abs(whole[:limit]).reshape(-1, HOP).mean(1))
            yield done / RATE, whole[:cut]
            held, size, done = [whole[cut:]], size - cut, done + cut
    if size:
        yield done / RATE, np.concatenate(held)
