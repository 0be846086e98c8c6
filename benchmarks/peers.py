"""The programs that deixis is measured against, in an environment of their own, and the machine's own limit."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch

from deixis.core.hardware import has_fast_bfloat16

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ["eole==0.6.4", "aiohttp", "ctranslate2==4.9.4", "transformers", "sentencepiece"]


def peers_python() -> Path:
    python, done = ROOT / ".peers/bin/python", ROOT / ".peers/installed"
    if not done.exists() or done.read_text().split() != PACKAGES:
        subprocess.run([sys.executable, "-m", "venv", ROOT / ".peers"], check=True)
        for packages in (["torch"], PACKAGES):
            install = [python, "-m", "pip", "install", "-q", "-c", ROOT / "constraints.txt"]
            subprocess.run([*install, *packages], check=True)
        done.write_text("\n".join(PACKAGES))
    return python


def peak(threads: int) -> float:
    """Operations a second in a large product, in the fastest floating-point type that the processor has."""
    torch.set_num_threads(threads)
    x = torch.randn(1536, 1536).to(torch.bfloat16 if has_fast_bfloat16(torch.device("cpu")) else torch.float32)
    seconds = []
    for _ in range(12):
        started = time.perf_counter()
        x @ x
        seconds.append(time.perf_counter() - started)
    found = 2 * len(x) ** 3 / min(seconds)
    print(f"\n{threads} thread(s); peak {found / 1e9:.0f} GFLOP/s in {str(x.dtype).removeprefix('torch.')}")
    return found


def ratios(own: list[float], peer: list[float]) -> str:
    """Round by round: the median, and the range."""
    found = [one / other for one, other in zip(own, peer, strict=True)]
    return f"{statistics.median(found):.2f} ({min(found):.2f} to {max(found):.2f})"
