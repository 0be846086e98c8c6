"""The last step of `make demo`: the same sentences through a blind model and one that sees."""

import json
import sys
from pathlib import Path

from deixis import Translator

folder = Path(sys.argv[1])
scenes = [json.loads(line) for line in (folder / "scenes/test.jsonl").read_text(encoding="utf-8").splitlines()]
sentences = [scene["source"] for scene in scenes]
pictures = [folder / "scenes" / scene["image"] for scene in scenes]

results = {
    "text alone": Translator.load(folder / "text").translate(sentences),
    "with picture": Translator.load(folder / "gated").translate(sentences, images=pictures),
}

for index in range(4):
    print(f"\n{sentences[index]}  ({pictures[index]})")
    for name, translations in results.items():
        text = translations[index].text
        print(f"  {name:<14}{text:<48}{'right' if text == scenes[index]['target'] else 'wrong'}")
print()
for name, translations in results.items():
    right = sum(result.text == scene["target"] for result, scene in zip(translations, scenes, strict=True))
    print(f"{name:<16}{right} of {len(scenes)} unseen scenes exactly right")
