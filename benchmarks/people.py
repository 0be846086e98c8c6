"""Documents as guided context, with t5-small: people's genders, pronouns, and what they do to BLEU and to time.

python benchmarks/people.py DATA gender|pronouns|ted|news|chat [--to de] [--items N]

Every figure is judged on generated output. `--items` takes a random sample. The rules were developed on two items in
three of the gender sets, so the last third has rows of its own too.
"""

import argparse
import random
import time
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from measuring import print_header, print_row

from deixis import Translator
from deixis.core.memory import keep_freed_memory
from deixis.corpus.contrastive import read_contrastive
from deixis.corpus.examples import Files, read_examples
from deixis.evaluation.generated import RIGHT, UNJUDGED, WRONG, judge
from deixis.evaluation.metric import Options
from deixis.evaluation.metrics import build_metrics, measure
from deixis.translation.options import TranslateOptions

EXCERPT = 40  # consecutive lines of one document


def translate(translator, examples, mode="auto"):
    blind = [replace(example, target=None, target_context=()) for example in examples]
    return translator.translate_examples(translator.read_context(blind, TranslateOptions(mode)), TranslateOptions(mode))


def scored(name, texts, examples):
    metric = build_metrics([name], Options(arguments.to))[name]
    return measure(metric, [texts], [[example.target for example in examples]])


def accuracy(verdicts):
    judged = [verdict for verdict in verdicts if verdict != UNJUDGED]
    return f"{judged.count(RIGHT) / len(judged):.1%} of {len(judged)}"


def report_items(translator, items, last_third=()):
    """The translation alone is the draft that context changed, or left."""
    items = random.Random(1).sample(items, min(arguments.items or len(items), len(items)))
    examples = [item.example for item in items]
    results = translate(translator, examples)
    alone = [result.without_context or result.text for result in results]
    guided = [result.text for result in results]
    outcomes = {}
    for item, draft, text in zip(items, alone, guided, strict=True):
        verdicts = [judge(output, item.example.target, item.incorrect)[0] for output in (draft, text)]
        category = item.categories.get("category", "all")
        outcomes.setdefault(category, []).append(tuple(verdicts))
        if item.example.origin in last_third:
            outcomes.setdefault(f"{category}, last third", []).append(tuple(verdicts))
    print_header("category", "items", "alone", "guided", "mended", "broken")
    for category, pairs in sorted(outcomes.items()):
        before, after = zip(*pairs, strict=True)
        changes = pairs.count((WRONG, RIGHT)), pairs.count((RIGHT, WRONG))
        print_row(category, len(pairs), accuracy(before), accuracy(after), *changes)
    print(
        f"chrF {scored('chrf', alone, examples).score:.2f} alone, {scored('chrf', guided, examples).score:.2f} guided"
    )


def gender(translator, data):
    items = read_contrastive(data / f"gender-in-context/dev.en-{arguments.to}.jsonl").items
    last_third = {item.example.origin for item in items[2::3]}
    report_items(translator, [item for item in items if item.categories["category"] != "other"], last_third)


def pronouns(translator, data):
    report_items(translator, read_contrastive(data / "pronouns-enfr/dev.jsonl").items)


def excerpts(examples):
    """The openings of documents, drawn at random until there are `--items` lines."""
    documents = [list(members) for _, members in groupby(examples, lambda example: example.document)]
    if not arguments.items:
        return examples
    random.Random(1).shuffle(documents)
    chosen = []
    for document in documents:
        if len(chosen) < arguments.items:
            chosen += document[:EXCERPT]
    return chosen


def report_documents(translator, examples):
    """Time is the processor's, with the dictionaries and the sentence encoder already loaded."""
    examples = excerpts([example for example in examples if example.source])
    translator.translate(["The teacher has a key. She lost it.", "Teacher teacher key key key key."])
    texts = {}
    seconds = {}
    for mode in ("guided", "none"):
        started = time.process_time()
        texts[mode] = [result.text for result in translate(translator, examples, mode)]
        seconds[mode] = time.process_time() - started
    alone, guided = (scored("bleu", texts[mode], examples) for mode in ("none", "guided"))
    changed = sum(1 for old, new in zip(texts["none"], texts["guided"], strict=True) if old != new)
    print_header("lines", "changed", "BLEU alone", "guided", "p", "times the time")
    scores = f"{alone.score:.2f}", f"{guided.score:.2f}", f"{guided.against(alone)['p']:.2f}"
    print_row(len(examples), changed, *scores, f"{seconds['guided'] / seconds['none']:.2f}")


def documents_of(data, name):
    folder = data / "documents-ende"
    return read_examples(Files(source=folder / f"{name}.test.en.gz", target=folder / f"{name}.test.de.gz"))


def ted(translator, data):
    report_documents(translator, documents_of(data, "ted"))


def news(translator, data):
    report_documents(translator, documents_of(data, "news"))


def chat(translator, data):
    report_documents(translator, read_examples(Files(source=data / f"chat/dev.en-{arguments.to}.jsonl")))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (gender, pronouns, ted, news, chat)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--to", default="de", help="The pronoun set is into fr, and TED and news are into de.")
    parser.add_argument("--items", type=int)
    arguments = parser.parse_args()
    keep_freed_memory()
    model = Translator.load("google-t5/t5-small", to=arguments.to)
    for part in arguments.parts:
        parts[part](model, arguments.data)
