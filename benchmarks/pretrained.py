"""An imported translator beside transformers, on Multi30k's raw en-de text.

python benchmarks/pretrained.py match --data data   # logits and greedy output, in float32
python benchmarks/pretrained.py speed --data data   # beam 5, in turn, with BLEU beside it
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import sacrebleu
import torch
import transformers

from deixis import Translator
from deixis.core.hardware import has_fast_bfloat16, keep_freed_memory
from deixis.corpus.lines import read_lines

MODEL, PREFIX = "google-t5/t5-small", "translate English to German: "


class Peer:
    def __init__(self, dtype: torch.dtype = torch.float32) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
        self.model = transformers.AutoModelForSeq2SeqLM.from_pretrained(MODEL, dtype=dtype).eval()

    def translate(self, texts: list[str], beam: int) -> list[str]:
        """In batches of like length, which is its best case."""
        order, found = sorted(range(len(texts)), key=lambda row: len(texts[row])), {}
        for rows in (order[start : start + 32] for start in range(0, len(texts), 32)):
            inputs = self.tokenizer([PREFIX + texts[row] for row in rows], padding=True, return_tensors="pt")
            ids = self.model.generate(**inputs, num_beams=beam, max_new_tokens=128, early_stopping=beam > 1)
            found |= zip(rows, self.tokenizer.batch_decode(ids, skip_special_tokens=True), strict=True)
        return [found[row] for row in range(len(texts))]


@torch.inference_mode()
def match(sources: list[str], references: list[str], _: int) -> None:
    from deixis.core.tensors import Batch, Seq
    from deixis.models.folder import System

    peer, ours, largest, same_ids = Peer(), Translator.load(MODEL, to="de", precision="float32"), 0.0, 0
    system = System.load(ours.folders[0])
    system = system.with_info(system.info.for_pair("en", "de", MODEL))
    for source, reference in zip(sources, references, strict=True):
        inputs = peer.tokenizer(PREFIX + source, text_target=reference, return_tensors="pt")
        same_ids += inputs.input_ids[0].tolist() == system.source.ids(source).tolist()
        hidden = system.model(Batch(Seq.full(inputs.input_ids), Seq.full(inputs.labels)))
        largest = max(largest, float((hidden @ system.model.output_weight.T - peer.model(**inputs).logits).abs().max()))
    pairs = zip(ours.translate(sources, beam=1), peer.translate(sources, 1), strict=True)
    different = [(one.text, other) for one, other in pairs if one.text != other]
    print(f"largest difference in logits: {largest:.1e}; same token ids: {same_ids} of {len(sources)}")
    print(f"same greedy output: {len(sources) - len(different)} of {len(sources)}", *different, sep="\n")
    sys.exit(largest > 1e-3 or bool(different))


def speed(sources: list[str], references: list[str], rounds: int) -> None:
    systems = {}
    for precision in ("float32", "bfloat16") if has_fast_bfloat16(torch.device("cpu")) else ("float32",):
        peer, ours = Peer(getattr(torch, precision)), Translator.load(MODEL, to="de", precision=precision, device="cpu")
        systems[f"transformers, {precision}"] = lambda texts, peer=peer: peer.translate(texts, 5)
        systems[f"deixis, {precision}"] = lambda texts, ours=ours: [one.text for one in ours.translate(texts, beam=5)]
    speeds, bleu = {name: [] for name in systems}, {}
    for _ in range(rounds):
        for name, translate in systems.items():
            start = time.perf_counter()
            output = translate(sources)
            speeds[name].append(len(sources) / (time.perf_counter() - start))
            bleu[name] = sacrebleu.corpus_bleu(output, [references]).score
            print(f"{name}: {speeds[name][-1]:.1f} sentences/s", file=sys.stderr, flush=True)
    print(f"{len(sources)} sentences, {torch.get_num_threads()} thread(s)\n")
    print("| system | BLEU | sentences a second | times transformers in float32: median (range) |\n|---|---|---|---|")
    for name, own in speeds.items():
        ratios = [ours / theirs for ours, theirs in zip(own, speeds["transformers, float32"], strict=True)]
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| {name} | {bleu[name]:.1f} | {statistics.median(own):.1f} | {spread} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["match", "speed"])
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--split", default="test_2016_flickr")
    parser.add_argument("--sentences", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    keep_freed_memory()  # as the command line does; both sides gain from it here
    raw = arguments.data / "multi30k/data/task1/raw"
    columns = (read_lines(raw / f"{arguments.split}.{side}.gz")[: arguments.sentences] for side in ("en", "de"))
    {"match": match, "speed": speed}[arguments.task](*columns, arguments.rounds)


if __name__ == "__main__":
    main()
