"""Three ways to give t5-small its document, on generated pronouns and on ordinary text. English to French, in int8.

python benchmarks/anaphora.py DATA selective|guided|concatenation... [--documents N] [--items N] [--lines N]

`selective` is documents/anaphora, trained on the first `--documents` of the pronoun set's training part. The others are
not trained. No system sees a reference. What is finished is kept in `--work`, and is not done again.
"""

import argparse
import json
import logging
from dataclasses import replace
from functools import cache
from itertools import groupby, islice
from pathlib import Path

import torch
from measuring import deixis, print_header, print_row, write_lines

from deixis import Translator
from deixis.core.memory import keep_freed_memory
from deixis.corpus.contrastive import read_contrastive
from deixis.corpus.examples import Files, read_examples
from deixis.corpus.lines import read_lines
from deixis.evaluation.audit import brief_audit
from deixis.evaluation.generated import RIGHT, UNJUDGED, WRONG, blind_examples, judge
from deixis.evaluation.metric import Options
from deixis.evaluation.metrics import build_metrics, measure
from deixis.evaluation.shuffling import shuffled
from deixis.evaluation.significance import mean_of
from deixis.models.folder import System
from deixis.models.precision import make_ready
from deixis.models.pretrained.finding import model_folder
from deixis.translation.backends.native.backend import NativeBackend
from deixis.translation.backends.native.torch_engine import TorchEngine

BASE = "google-t5/t5-small"
BLEU = build_metrics(["bleu"], Options("fr"))["bleu"]


def trained():
    folder = arguments.work / "model"
    if (folder / "training/summary.json").exists():
        return folder
    settings = []
    if arguments.documents:
        lines = read_lines(arguments.data / "pronouns-enfr/train.jsonl.gz")
        documents = groupby(lines, lambda line: json.loads(line)["document"])
        first = [line for _, members in islice(documents, arguments.documents) for line in members]
        settings = ["--set", f"data.train.source={write_lines(arguments.work / 'train.jsonl', first).absolute()}"]
    deixis("train", "documents/anaphora", "--data", arguments.data, *settings, "--out", folder, "--resume")
    return folder


@cache
def translator_of(name):
    """All run in one engine, so that without context they translate alike."""
    system = System.load(trained() if name == "selective" else model_folder(BASE))
    info = system.info.for_pair("en", "fr", name)
    info = info.model_copy(update={"search": info.search.changed("--beam", beam=arguments.beam)})
    if name == "concatenation":
        info = info.model_copy(update={"model": info.model.changed(name, earlier_sentences=1, earlier_targets=True)})
    system = System.build(info, system.source.vocabulary, system.target.vocabulary, system.model.state_dict())
    make_ready([system.model.eval()], "int8", torch.device("cpu"))
    return Translator(NativeBackend(TorchEngine([system])))


def path_of(name):
    return arguments.work / f"{name}, beam {arguments.beam}.json"


@cache
def with_context(name, examples):
    return translator_of(name).read_context(examples)


def translations(name, test, examples, condition="right"):
    """A larger sample goes on from a smaller one, except with shuffled context, which is drawn from the sample."""
    owner = "alone" if condition == "none" else f"{name} {condition}"
    path = path_of(f"{owner}, {len(examples)} {test}" if condition == "shuffled" else f"{owner}, {test}")
    texts = json.loads(path.read_bytes()) if path.exists() else []
    if len(texts) >= len(examples):
        return texts[: len(examples)]
    if condition == "none":
        given = [example.without_context() for example in examples]
    elif condition == "shuffled":
        given = shuffled(with_context(name, examples), "document", 1)
    else:
        given = with_context(name, examples)
    texts += [result.text for result in translator_of(name).translate_examples(given[len(texts) :])]
    write_lines(path, [json.dumps(texts)])
    return texts


def pronouns():
    items = read_contrastive(arguments.data / "pronouns-enfr/dev.jsonl").items[: arguments.items]
    examples = tuple(blind_examples(items))

    def verdicts(name, condition):
        texts = translations(name, "pronouns", examples, condition)
        return [judge(text, item.example.target, item.incorrect)[0] for text, item in zip(texts, items, strict=True)]

    def accuracy(verdicts):
        return mean_of([(verdict == RIGHT, verdict != UNJUDGED) for verdict in verdicts], scale=100)

    alone = verdicts(arguments.systems[0], "none")
    print_header("system", "context", "right", "judged", "gain", "95% interval", "mended", "broken")
    print_row("t5-small", "none", accuracy(alone).score, len(alone) - alone.count(UNJUDGED), *[""] * 4)
    for name in arguments.systems:
        for condition in ("right", "shuffled") if name == "selective" else ("right",):
            own = verdicts(name, condition)
            test = accuracy(own).against(accuracy(alone))
            gain = test["difference"], "{:.1f} to {:.1f}".format(*test["difference_interval"])
            pairs = list(zip(alone, own, strict=True))
            changes = pairs.count((WRONG, RIGHT)), pairs.count((RIGHT, WRONG))
            print_row(name, condition, accuracy(own).score, len(own) - own.count(UNJUDGED), *gain, *changes)


def europarl(count):
    ends = {"source": "en", "target": "fr", "docids": "docids"}
    files = Files(**{key: arguments.data / f"europarl-enfr/test.{end}.gz" for key, end in ends.items()})
    return read_examples(files)[:count]


def ordinary():
    lines = europarl(arguments.lines)
    examples = tuple(replace(example, target=None) for example in lines)
    references = [[example.target for example in lines]]

    alone = translations(arguments.systems[0], "lines", examples, "none")
    baseline = measure(BLEU, [alone], references)
    print_header("system", "BLEU", "p", "lines changed")
    print_row("t5-small", f"{baseline.score:.2f}", "", "")
    for name in arguments.systems:
        texts = translations(name, "lines", examples)
        bleu = measure(BLEU, [texts], references)
        changed = sum(old != new for old, new in zip(alone, texts, strict=True))
        print_row(name, f"{bleu.score:.2f}", f"{bleu.against(baseline)['p']:.2f}", changed)


def audited():
    """Few lines of ordinary text need their context, so the audit takes more lines than BLEU does."""
    lines = europarl(arguments.audited)
    path = path_of(f"selective audit, {len(lines)} lines")
    if not path.exists():
        examples = tuple(replace(example, target=None) for example in lines)
        pairs = zip(with_context("selective", examples), lines, strict=True)
        scored = [replace(example, target=line.target) for example, line in pairs]
        texts = translations("selective", "lines", examples)
        write_lines(path, [json.dumps(brief_audit(translator_of("selective"), scored, (), None, texts))])
    print("\n" + json.loads(path.read_bytes())["verdict"], flush=True)


if __name__ == "__main__":
    systems = ["selective", "guided", "concatenation"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("systems", nargs="+", choices=systems)
    parser.add_argument("--work", type=Path, default=Path("runs/anaphora"))
    parser.add_argument("--documents", type=int)
    parser.add_argument("--items", type=int, default=1000, help="The first of the pronoun test; 0 skips it.")
    parser.add_argument("--lines", type=int, default=500, help="The first of Europarl's test set; 0 skips it.")
    parser.add_argument("--audited", type=int, default=2400, help="The first of it, to audit `selective`; 0 skips it.")
    parser.add_argument("--beam", type=int, default=1)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    keep_freed_memory()
    if arguments.items:
        pronouns()
    if arguments.lines:
        ordinary()
    if arguments.audited and "selective" in arguments.systems:
        audited()
