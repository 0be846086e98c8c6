"""English words: those that state a gender, and a tagger that the translator's own encoder learns in a moment."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import regex

from deixis.translation.engine import Engine

ENGLISH = tomllib.loads(Path(__file__).with_name("english.toml").read_text(encoding="utf-8"))
WORD = regex.compile(r"(?<![\w&])\p{L}++(?:-\p{L}++)*+(?!\w)")
GENDERED = regex.compile(rf"\b(?:{'|'.join(ENGLISH['gendered'].split())})\b", regex.IGNORECASE)
POINTING = regex.compile(rf"\b(?:{'|'.join(ENGLISH['pointing'].split())})\b", regex.IGNORECASE)
NEUTRAL = frozenset(ENGLISH["neutral"].split())
_KINDS = {"[": "person", "{": "thing", "<": "name", "": "other"}
_LEANING = np.array([0.1, 0, 0, 0])  # a person missed costs more than a thing tried as one
_RIDGE = 1.0  # for each dimension of the encoder


@dataclass(frozen=True)
class Word:
    text: str  # in lower case
    start: int
    end: int
    kind: str  # person (one), thing, name or other


class Tagger:
    """A ridge regression on each word's annotation, so a word is judged in its sentence, and need not be listed."""

    def __init__(self, engine: Engine) -> None:
        self.engine, lessons = engine, ENGLISH["lessons"]["sentences"]
        marks = [lesson[: word.start()][-1:].strip() for lesson in lessons for word in WORD.finditer(lesson)]
        plain = [engine.source.normalise(regex.sub(r"[][{}<>]", "", lesson)) for lesson in lessons]
        x = np.concatenate(self._vectors(plain))
        y = np.array([[mark == one for one in _KINDS] for mark in marks], np.float32)
        self.mean, self.scale, self.prior = x.mean(0), x.std(0) + 1e-6, y.mean(0)
        x = (x - self.mean) / self.scale
        self.weights = np.linalg.solve(x.T @ x + _RIDGE * x.shape[1] * np.eye(x.shape[1]), x.T @ (y - self.prior))

    def words(self, texts: Sequence[str]) -> list[list[Word]]:
        """`texts` are in the model's form."""
        kinds, tagged = list(_KINDS.values()), []
        for text, x in zip(texts, self._vectors(texts), strict=True):
            best = ((x - self.mean) / self.scale @ self.weights + self.prior + _LEANING).argmax(1)
            found = zip(WORD.finditer(text), best, strict=True)
            tagged.append([Word(word[0].lower(), word.start(), word.end(), kinds[kind]) for word, kind in found])
        return tagged

    def _vectors(self, texts: Sequence[str]) -> list[np.ndarray]:
        side, vectors = self.engine.source, []
        for text, annotations in zip(texts, self.engine.annotate(texts), strict=True):
            spans = [
                (side.tokens_before(text, one.start()), side.tokens_before(text, one.end()))
                for one in WORD.finditer(text)
            ]
            rows = [annotations[min(start, end - 1) : end].mean(0) for start, end in spans]
            vectors.append(np.reshape(rows, (len(rows), annotations.shape[1])))
        return vectors
