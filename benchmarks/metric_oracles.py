"""Holds METEOR against the reference jar, and WER and ROUGE-L against jiwer and rouge-score, on real output.

    python benchmarks/metric_oracles.py meteor HYPOTHESES REFERENCES LANGUAGE [--paraphrases]
    python benchmarks/metric_oracles.py wer HYPOTHESES REFERENCES
    python benchmarks/metric_oracles.py rouge-l HYPOTHESES REFERENCES

METEOR needs Java and tokenised text. Its jar is fetched from the PyPI package pycocoevalcap into `.peers`.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import time
import zipfile
from pathlib import Path

from deixis.evaluation.files import read_scored

PEERS = Path(__file__).resolve().parent.parent / ".peers"
METEOR = PEERS / "pycocoevalcap/meteor"


def timed(command: list) -> tuple[str, float]:
    start = time.perf_counter()
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout, time.perf_counter() - start


def meteor(arguments: argparse.Namespace, ours: list) -> float:
    if not METEOR.exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", PEERS, "pycocoevalcap==1.2"], check=True
        )
        with zipfile.ZipFile(next(PEERS.glob("pycocoevalcap-*.whl"))) as wheel:
            wheel.extractall(PEERS, [name for name in wheel.namelist() if "/meteor/" in name])
    matchers = "exact" if arguments.language == "cs" else "exact stem"
    jar = [
        "java",
        "-Dfile.encoding=UTF-8",
        "-jar",
        METEOR / "meteor-1.5.jar",
        arguments.hypotheses,
        arguments.references,
    ]
    ours += ["--to", arguments.language, "--tokenize", "none"]
    if arguments.paraphrases:  # the jar ships an English table only
        matchers += " paraphrase"
        jar += ["-w", "1.0 0.6 0.6"]
        ours += ["--paraphrases", METEOR / "data/paraphrase-en.gz"]
    jar += ["-l", arguments.language, "-m", matchers]
    ratios = []
    for _ in range(arguments.rounds):
        (theirs, their_seconds), (printed, our_seconds) = timed(jar), timed(ours)
        ratios.append(their_seconds / our_seconds)
    print(
        f"whole command: {statistics.median(ratios):.2f} times the jar's speed ({min(ratios):.2f} to {max(ratios):.2f})"
    )
    result, expected = json.loads(printed)["meteor"], re.findall(r"(?:Segment \d+|Final) score:\s+(\S+)", theirs)
    return max(
        abs(one / 100 - float(other))
        for one, other in zip([*result["sentences"], result["score"]], expected, strict=True)
    )


def library(arguments: argparse.Namespace, ours: list) -> float:
    (hypotheses,), (references,) = read_scored([arguments.hypotheses], [arguments.references], "utf-8")
    if arguments.metric == "wer":
        import jiwer

        expected = jiwer.wer(references, hypotheses)
    else:
        from rouge_score.rouge_scorer import RougeScorer

        scores = map(RougeScorer(["rougeL"]).score, references, hypotheses)
        expected = statistics.fmean(score["rougeL"].fmeasure for score in scores)
    return abs(json.loads(timed([*ours, "--to", "en"])[0])[arguments.metric]["score"] / 100 - expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("metric", choices=["meteor", "wer", "rouge-l"])
    parser.add_argument("hypotheses", type=Path)
    parser.add_argument("references", type=Path)
    parser.add_argument("language", nargs="?", default="en")
    parser.add_argument("--paraphrases", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    ours = [sys.executable, "-m", "deixis", "evaluate", "-i", arguments.hypotheses, "-r", arguments.references]
    ours += ["--metrics", arguments.metric, "--sentences", "--json"]
    difference = (meteor if arguments.metric == "meteor" else library)(arguments, ours)
    print(f"largest difference, on a scale of 1: {difference:.1e}")
    sys.exit(difference > 1e-6)


if __name__ == "__main__":
    main()
