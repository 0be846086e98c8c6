"""Pictures as guided context, with t5-small: gender, BLEU, ambiguous words and speed.

python benchmarks/guided.py DATA roles|photos|lexical|catalogue_speed|caption_speed
    [--model FOLDER]... [--threads N]
"""

import argparse
import logging
import re
import statistics
import subprocess
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from measuring import print_header, print_row

from deixis import Translator
from deixis.core.example import IMAGE
from deixis.core.memory import keep_freed_memory
from deixis.corpus.examples import Files, read_examples
from deixis.corpus.lines import read_lines
from deixis.evaluation.metric import Options
from deixis.evaluation.metrics import build_metrics, measure
from deixis.perception.attach import attach_store
from deixis.perception.cached import cached_stores
from deixis.perception.image_text import DEFAULT_IMAGE_TEXT_MODEL
from deixis.perception.pictures import open_picture
from deixis.perception.settings import ReaderSettings
from deixis.perception.views import View

ADDED = {"de": r"(?i)weib|männlich|\bfrau|\bdame|mädchen|\bmann\b", "fr": r"(?i)f[eé]m[eim]|masculin|mâle|homme|fille"}
_TIMED = 64  # photos
_CAPTIONS = 20  # of each set, timed one by one
_AGENT = "(er|ist|et|ast|eur|ant|ent|or)"
# Articles, prepositions and adjectives that end as a word for a person does, and whatever follows the subject.
_SMALL_WORDS = re.compile(r"(?<=^ein )\w+er(?= \w+(?:er|ist|et|ast|eur|ant|ent|or)\b)| (?:mit|in|auf|,) .*")
_FRENCH = r"(?:eur|euse|trice|iste|ète|aste|er|ère|ien|ienne)"
_ARTICLES = {"un": "masculine", "le": "masculine", "une": "feminine", "la": "feminine"}
_ENDINGS = {"feminine": "(euse|trice|ère|ienne)$", "masculine": "(eur|er|ien)$"}


@cache
def is_word(word, dictionary):
    """By Hunspell, which deixis does not use. Debian has the dictionaries as hunspell-de-de-frami and hunspell-fr."""
    command = ["hunspell", "-i", "utf-8", "-d", dictionary, "-l"]
    return not subprocess.run(command, input=word, capture_output=True, text=True, check=True).stdout.strip()


def is_german_noun(noun, whole):
    """No dictionary lists every compound. Unless it must be there `whole`, its last part will do."""
    heads = [] if whole else [noun[cut:].capitalize() for cut in range(4, len(noun) - 4) if noun[cut] != "-"]
    return any(is_word(word, "de_DE_frami") for word in [noun, *heads])


def german_form(text, whole=False):
    """The gender of the first noun that ends as a word for a person does. None if it is no word."""
    for noun in re.findall(r"[A-ZÄÖÜ][\w-]{3,}", text):
        if re.search(f"{_AGENT}(in)?$", noun) and noun not in ("Einer", "Street"):
            if not is_german_noun(noun, whole):
                return None
            return "feminine" if noun.endswith("in") else "masculine"


def lower_case_form(text):
    """The same in lower-cased German, where the person is the first word that ends as one does."""
    return german_form(_SMALL_WORDS.sub("", text).title())


def french_form(text):
    """The gender of the first such noun, where its article and its ending do not disagree."""
    match = re.search(rf"(?i)(?:\b(une?|l[ae]) (?:\w+ )??)?(\w+{_FRENCH})\b", text)
    if not match:
        return None
    article, noun = match.groups()
    if not is_word(noun, "fr_FR"):
        return None
    genders = set()
    if article:
        genders.add(_ARTICLES[article.lower()])
    for gender, ending in _ENDINGS.items():
        if re.search(ending, noun):
            genders.add(gender)
    return genders.pop() if len(genders) == 1 else None


def load(to):
    return Translator.load("google-t5/t5-small", to=to, precision=arguments.precision)


def with_features(examples):
    settings = ReaderSettings(torch.device("cpu"))
    stores = cached_stores(examples, DEFAULT_IMAGE_TEXT_MODEL, [View()], settings)
    return attach_store(examples, stores[View()], settings)


def captions_of(data, split, to):
    task = data / "multi30k/data/task1"
    source, target = (task / f"raw/{split}.{language}.gz" for language in ("en", to))
    files = Files(source=source, target=target, images=data / "photos", image_list=task / f"image_splits/{split}.txt")
    return [example for example in read_examples(files) if not example.picture_is_missing]


def photos_of(data, split, to, count=None):
    return with_features(captions_of(data, split, to)[:count])


def sources_of(examples):
    return [example.source for example in examples]


def features_of(examples):
    return [example.features["image"] for example in examples]


def before_and_after(results):
    """The texts without context, and those with it."""
    before = [result.without_context or result.text for result in results]
    after = [result.text for result in results]
    return before, after


def translated(translator, examples):
    """Without pictures and with them."""
    return before_and_after(translator.translate(sources_of(examples), features=features_of(examples)))


def report_bleu(name, before, after, references):
    bleu = build_metrics(["bleu"], Options("de"))["bleu"]
    old, new = (measure(bleu, [texts], [references]) for texts in (before, after))
    changed = sum(1 for draft, text in zip(before, after, strict=True) if draft != text)
    print(
        f"{name}: {len(before)} lines, {changed} changed; BLEU {old.score:.2f} without context, {new.score:.2f} with, "
        f"p = {new.against(old)['p']:.3f}"
    )


def accuracy(examples, forms):
    return np.mean([form == example.extra["form"] for example, form in zip(examples, forms, strict=True)])


def roles(data):
    examples = read_examples(Files(source=data / "roles/dev.jsonl"))
    images = [example.get(IMAGE) for example in examples]
    translator = load("de")
    for to, form_of in (("de", german_form), ("fr", french_form)):
        before, after = before_and_after(translator.for_pair("en", to).translate(sources_of(examples), images=images))
        gained = 0  # translations that gain a word such as "weiblich"
        for example, old, new in zip(examples, before, after, strict=True):
            if form_of(new) != example.extra["form"]:
                print(f"  not {example.extra['form']}: {new[:70]}")
            if len(re.findall(ADDED[to], new)) > len(re.findall(ADDED[to], old)):
                gained += 1
        alone = accuracy(examples, map(form_of, before))
        guided = accuracy(examples, map(form_of, after))
        print(f"{to}: {alone:.1%} right without pictures, {guided:.1%} with; {gained} gain a word")
        if to == "de":
            strict = accuracy(examples, [german_form(text, whole=True) for text in after])
            print(f"de: {strict:.1%} where a compound must be in the dictionary as a whole")


def trained_roles(data, folders):
    """The same for models trained on lower-cased German."""
    examples = read_examples(Files(source=data / "roles/dev.jsonl"))
    for folder in folders:
        translator = Translator.load(folder)
        pictures = {"images": [example.get(IMAGE) for example in examples]} if translator.streams else {}
        texts = [result.text for result in translator.translate(sources_of(examples), **pictures)]
        forms = [lower_case_form(text) for text in texts]
        for example, text, form in zip(examples, texts, forms, strict=True):
            if form != example.extra["form"]:
                print(f"  not {example.extra['form']} but {form}: {text[:60]}")
        print(f"{folder}: {accuracy(examples, forms):.1%} right")


def photos(data):
    examples = photos_of(data, "val", "de") + photos_of(data, "test_2016_flickr", "de")
    report_bleu("val and test2016", *translated(load("de"), examples), [example.target for example in examples])


def contains(text, word):
    return word in re.findall(r"\w+(?:-\w+)*", text.lower())


def report_ambiguous_words(title, examples, before, after, ambiguous):
    """`ambiguous` maps a picture's name to the ambiguous words of its caption, each with its right translation."""
    counts = {"fixed": 0, "broken": 0}
    total = 0
    for example, old, new in zip(examples, before, after, strict=True):
        for word, translation in ambiguous[example.get(IMAGE).name]:
            total += 1
            if contains(old, translation) != contains(new, translation):
                outcome = "fixed" if contains(new, translation) else "broken"
                counts[outcome] += 1
                print(f"  {outcome}, {word} = {translation}: {example.source} | {old} -> {new}")
    print(f"{title}: {total} words, {counts['fixed']} fixed, {counts['broken']} broken")


def lexical(data):
    for to in ("de", "fr"):
        ambiguous = {}
        for line in read_lines(data / f"lexical/en{to}_test2016.txt"):
            word, translation, *_, picture = map(str.strip, line.split("|"))
            ambiguous.setdefault(picture, []).append((word, translation))
        examples = photos_of(data, "test_2016_flickr", to)
        examples = [example for example in examples if example.get(IMAGE).name in ambiguous]
        others = np.roll(np.arange(len(examples)), len(examples) // 2)
        shuffled = []
        for example, other in zip(examples, others, strict=True):
            shuffled.append(replace(example, features=examples[other].features))
        translator = load(to)
        for name, inputs in (("right", examples), ("shuffled", shuffled)):
            before, after = translated(translator, inputs)
            report_ambiguous_words(f"{to}, {name} pictures", examples, before, after, ambiguous)


def timed(work, *args, **kwargs):
    started = time.perf_counter()
    work(*args, **kwargs)
    return time.perf_counter() - started


def warmed(picture):
    """Loaded anew, so that nothing is remembered from the last round."""
    translator = load("de")
    translator.translate(["A teacher holds a pen."], images=[picture] if picture else None)
    return translator.translate


def report_ratios(name, sources, picture=None, **context):
    ratios = []
    for _ in range(arguments.rounds):
        run = warmed(picture)
        ratios.append(timed(run, sources, **context) / timed(run, sources))
    listed = ", ".join(f"{ratio:.2f}" for ratio in ratios)
    print(f"{name}, {len(sources)} lines: {listed} times the time without context")


def catalogue_speed(data):
    examples = photos_of(data, "val", "de", _TIMED)
    report_ratios("catalogue", sources_of(examples), examples[-1].get(IMAGE), features=features_of(examples))


def caption_speed(data):
    """A caption with a new photo, against one pass of the picture encoder and the plain translation."""
    examples = captions_of(data, "val", "de")
    translator = load("de")
    run = translator.translate
    for text in ("A teacher is wearing glasses.", "A teacher greets a driver."):  # these load every model
        run([text], images=[examples[-1].get(IMAGE)])
    encoder = translator.backend.context.photos.load_encoder()

    def seconds_of(encode):
        def one(example):
            encode([encoder.prepare(open_picture(example.get(IMAGE)))])

        return statistics.median(timed(one, example) for example in examples[:7])

    passes = {"float32": seconds_of(encoder.encode_exactly), "as it runs": seconds_of(encoder.encode)}
    print_header("captions", "seconds", "pass", "its seconds", "times it and the translation", "median", "most")
    captions = {"val": examples[:_CAPTIONS], "roles": read_examples(Files(source=data / "roles/dev.jsonl"))[:_CAPTIONS]}
    for name, chosen in captions.items():
        seconds = np.array([timed(run, [example.source], images=[example.get(IMAGE)]) for example in chosen])
        plain = np.array([timed(run, [example.source], context="none") for example in chosen])
        for kind, one_pass in passes.items():
            least = one_pass + plain
            figures = one_pass, seconds.sum() / least.sum(), np.median(seconds / least), max(seconds / least)
            print_row(name, f"{seconds.mean():.2f}", kind, *(f"{figure:.2f}" for figure in figures))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (roles, photos, lexical, catalogue_speed, caption_speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--model", action="append", help="For roles: a trained model in place of t5-small.")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    keep_freed_memory()
    torch.set_num_threads(arguments.threads)
    for part in arguments.parts:
        if part == "roles" and arguments.model:
            trained_roles(arguments.data, arguments.model)
        else:
            parts[part](arguments.data)
