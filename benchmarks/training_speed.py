"""Training speed of the Tiny shape: deixis beside Eole, in turn, on the same subwords.

    python benchmarks/training_speed.py --data data

Eole is installed into `.peers` on the first run. Speed is real target tokens a second, padding excluded.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import sentencepiece
import torch

from deixis.core.hardware import has_fast_bfloat16

ROOT = Path(__file__).resolve().parent.parent
TOKENS_AN_UPDATE, DROPOUT, SMOOTHING = 4096, 0.3, 0.1
# Without what Eole's run lacks: the whole softmax, AdamW, and no rotary positions or word dropout.
SAME_WORK = [
    "training.sampled_softmax=0",
    "optimiser.kind=adamw",
    f"training.batch_tokens={TOKENS_AN_UPDATE // 2}",
    "training.accumulate=2",
    f"training.label_smoothing={SMOOTHING}",
    *(f"model.{side}_word_dropout=0" for side in ("source", "target")),
    *(f"model.{part}.{key}" for part in ("encoder", "decoder") for key in ("rotary=false", f"dropout={DROPOUT}")),
]


def last_json_line(command: list, threads: int) -> dict:
    run = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": str(threads)})
    if run.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{run.stderr[-3000:]}")
    return json.loads(run.stdout.splitlines()[-1])


def install_eole() -> Path:
    python, done = ROOT / ".peers/bin/python", ROOT / ".peers/.eole"
    if not done.exists():
        subprocess.run([sys.executable, "-m", "venv", ROOT / ".peers"], check=True)
        for packages in (["torch"], ["eole==0.6.4", "aiohttp"]):
            subprocess.run(
                [python, "-m", "pip", "install", "-q", "-c", ROOT / "constraints.txt", *packages], check=True
            )
        done.touch()
    return python


def run_deixis(arguments: argparse.Namespace, work: Path, settings: list[str]) -> dict:
    command = [sys.executable, "-m", "deixis", "train", "multi30k/tiny", "--data", arguments.data, "--json"]
    command += [f"--set={one}" for one in (*settings, f"training.max_updates={3 * arguments.updates}")]
    return last_json_line([*command, "--out", work / "deixis", "--overwrite", "--device", "cpu"], arguments.threads)


def write_eole_data(data: Path, work: Path) -> None:
    subwords = sentencepiece.SentencePieceProcessor(model_file=str(work / "deixis/joint.spm"))
    for language in ("en", "de"):
        lines = (data / f"multi30k/data/task1/tok/train.lc.norm.tok.{language}").read_text("utf-8").splitlines()
        (work / language).write_text("".join(" ".join(p) + "\n" for p in subwords.encode(lines, out_type=str)), "utf-8")
    pieces = map(subwords.id_to_piece, range(4, subwords.get_piece_size()))  # Eole adds four special tokens
    (work / "vocabulary").write_text("".join(f"{piece}\t1\n" for piece in pieces), "utf-8")


def run_eole(arguments: argparse.Namespace, work: Path, python: Path, precision: str) -> dict:
    config = {
        "seed": 1,
        "src_vocab": str(work / "vocabulary"),
        "share_vocab": True,
        "vocab_size_multiple": 1,
        "data": {"corpus": {"path_src": str(work / "en"), "path_tgt": str(work / "de")}},
        "model": {
            "architecture": "transformer",
            "layers": 4,
            "heads": 4,
            "hidden_size": 128,
            "transformer_ff": 256,
            "share_embeddings": True,
            "share_decoder_embeddings": True,
            "embeddings": {"word_vec_size": 128, "position_encoding_type": "SinusoidalInterleaved"},
        },
        "training": {
            "model_path": str(work / "eole"),
            "train_steps": arguments.updates + 2,
            "batch_type": "tokens",
            "normalization": "tokens",
            "batch_size": TOKENS_AN_UPDATE,
            "bucket_size": 29_000,
            "num_workers": 0,
            "optim": "adamw",
            "learning_rate": 0.0005,
            "param_init_method": "xavier_uniform",
            "dropout": [DROPOUT],
            "attention_dropout": [0.0],
            "label_smoothing": SMOOTHING,
            "compute_dtype": precision,
            "self_attn_backend": "pytorch",
            "log_attention_entropy": False,
        },
    }
    (work / "eole.yaml").write_text(json.dumps(config))  # JSON is YAML
    return last_json_line([python, ROOT / "benchmarks/timed_eole.py", work / "eole.yaml"], arguments.threads)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--updates", type=int, default=20, help="timed in Eole; deixis gets three times as many")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    python, bfloat16 = install_eole(), has_fast_bfloat16(torch.device("cpu"))

    results: dict[str, list[dict]] = {}

    def record(name: str, result: dict) -> None:
        results.setdefault(name, []).append(result)
        print(f"{name}: {result['tokens_per_second']:,.0f} tokens/s", file=sys.stderr, flush=True)

    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        for _ in range(arguments.rounds):
            record("deixis, same work", run_deixis(arguments, work, SAME_WORK))
            write_eole_data(arguments.data, work)
            for precision in ("fp32", "bf16") if bfloat16 else ("fp32",):  # emulated bfloat16 is never the better
                record(f"Eole, {precision}", run_eole(arguments, work, python, precision))
            record("deixis, multi30k/tiny as shipped", run_deixis(arguments, work, []))

    speeds = {name: [run["tokens_per_second"] for run in runs] for name, runs in results.items()}
    peer = [max(one) for one in zip(*(speeds[name] for name in speeds if name.startswith("Eole")), strict=True)]
    print(f"{arguments.threads} thread(s), {'with' if bfloat16 else 'without'} bfloat16 hardware\n")
    print("| system | parameters | target tokens a second | times Eole: median (range) |\n|---|---|---|---|")
    for name, own in speeds.items():
        ratios = [ours / theirs for ours, theirs in zip(own, peer, strict=True)]
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| {name} | {results[name][0]['parameters']:,} | {statistics.median(own):,.0f} | {spread} |")


if __name__ == "__main__":
    main()
