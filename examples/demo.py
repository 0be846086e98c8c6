"""`make demo`: the same sentences without their context and with it."""

import logging
import textwrap
from pathlib import Path

from matplotlib import cbook

from deixis import Translator

MODEL, WIDTH = "google-t5/t5-small", 36
# Grace Hopper, by James S. Davis for the United States Navy. It is in the public domain.
PORTRAIT = Path(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
CAPTIONS = ["The scientist is wearing glasses.", "An officer stands in front of a flag.", "The inventor looks at us."]
DOCUMENTS = [
    ["Where is the key?", "It's on the table."],
    ["The girls are at school.", "They are happy."],
    ["The door is open.", "It was closed an hour ago."],
]


def show(title: str, translator: Translator, texts: list[str], **context: list) -> None:
    alone, guided = translator.translate(texts), translator.translate(texts, **context)
    rows = [("English", "alone", title), ("-" * WIDTH,) * 3]
    for text, before, after in zip(texts, alone, guided, strict=True):
        chosen = [f"[{one.word}: {one.reading}, {one.confidence:.0%}]" for one in after.readings if one.applied]
        rows.append((text, before.text, " ".join([after.text, *chosen])))
    print()
    for row in rows:
        cells = [textwrap.wrap(cell, WIDTH) for cell in row]
        for line in range(max(map(len, cells))):
            print("  ".join("".join(cell[line : line + 1]).ljust(WIDTH) for cell in cells).rstrip())


logging.basicConfig(format="%(message)s")
logging.getLogger("deixis").setLevel(logging.INFO)
show(f"with {PORTRAIT.name}", Translator.load(MODEL, to="de"), CAPTIONS, images=[PORTRAIT] * len(CAPTIONS))
sentences = [sentence for document in DOCUMENTS for sentence in document]
numbers = [number for number, document in enumerate(DOCUMENTS) for _ in document]
show("with the sentence before", Translator.load(MODEL, to="fr"), sentences, documents=numbers)
print(f"\nThe picture is {PORTRAIT}")
