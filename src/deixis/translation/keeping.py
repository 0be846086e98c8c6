"""Translating so that addresses, placeholders, numbers and glossary terms come through.

Each pin is shown to the model in its most natural guise, and the best hypothesis that holds them all wins.
If there is none, the lost pins change guise and the segment is tried again. The last resort is to insert them.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace

import regex

from deixis.core.example import Example
from deixis.core.report import quiet
from deixis.corpus.verbatim import edited
from deixis.translation.engine import notice
from deixis.translation.pins import Pin, PinFinder
from deixis.translation.results import Translation

# The rows to translate and their examples -> each one's translations, best first.
Search = Callable[[list[int], list[Example]], list[list[Translation]]]
_FLAGS = regex.IGNORECASE | regex.V1


class _Segment:
    def __init__(self, example: Example, pins: list[Pin]) -> None:
        self.example, text = example, example.source
        # A symbol at either end, or anything after the last full stop, is no part of the sentence.
        self.start, self.end = 0, len(text)
        while pins and not text[self.start : pins[0].start].strip() and _is_symbol(pins[0]):
            self.start = len(text) - len(text[pins.pop(0).end :].lstrip())
        while pins and not text[pins[-1].end : self.end].strip():
            before = text[: pins[-1].start].rstrip()
            if not (_is_symbol(pins[-1]) or (pins[-1].guises[0].is_stand_in and before.endswith((".", "!", "?")))):
                break
            self.end = max(len(before), self.start)
            pins.pop()
        self.pins, self.tried = pins, [0] * len(pins)
        edges = [self.start, *(edge for pin in pins for edge in (pin.start, pin.end)), self.end]
        self.between = [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]

    @property
    def has_language(self) -> bool:
        return any(map(str.isalpha, "".join(self.between)))

    def without_model(self) -> str:
        wanted = [pin.wanted for pin in self.pins]
        return self._framed("".join(text + pin for text, pin in zip(self.between, [*wanted, ""], strict=True)))

    def _framed(self, text: str) -> str:
        return self.example.source[: self.start] + text + self.example.source[self.end :]

    def shown(self) -> Example:
        text = self.between[0]
        for index, (pin, after) in enumerate(zip(self.pins, self.between[1:], strict=True)):
            guise, (left, right) = pin.guises[self.tried[index]], self._touches(index)
            text += " " * (left and guise.is_stand_in) + guise.shown + " " * (right and guise.is_stand_in) + after
        return replace(self.example, source=text)

    def _touches(self, index: int) -> tuple[bool, bool]:
        """Whether the pin is written against a word or another pin, on its left and on its right."""
        before, after = self.between[index], self.between[index + 1]
        left = before[-1].isalnum() if before else index > 0
        return left, after[0].isalnum() if after else index + 1 < len(self.pins)

    def restored(self, text: str) -> tuple[str, list[int]]:
        """The text with every pin in its real form, and the pins that were lost or doubled, and so mended."""
        edits, faulty, lost, taken = [], [], [], bytearray(len(text))
        for index in sorted(range(len(self.pins)), key=lambda index: -len(self.pins[index].wanted)):
            pin = self.pins[index]
            guise = pin.guises[self.tried[index]]
            found = [
                one for one in regex.finditer(guise.pattern, text, _FLAGS) if not any(taken[one.start() : one.end()])
            ]
            found.sort(key=lambda one: (one[0] != pin.wanted, one.lastgroup == "asis"))
            if not guise.is_stand_in:  # a real word or number may rightly occur again
                del found[1:]
            faulty += [index] * (len(found) != 1)
            lost += [pin] * (not found)
            for rank, match in enumerate(found):
                start, end = match.span()
                taken[start:end] = b"\1" * (end - start)
                if guise.is_stand_in:  # take back the spaces that set it apart, where it is no word
                    left, right = self._touches(index)
                    start -= left and text[start - 1 : start] == " "
                    end += right and text[end : end + 1] == " "
                if not match.lastgroup:
                    edits.append((start, end, "" if rank else pin.wanted))
        stop = len(text.rstrip(".!?。 "))
        gaps = (
            [0, *(gap.start() for gap in regex.finditer(" ", text[:stop]) if not taken[gap.start()]), stop]
            if lost
            else []
        )
        for pin in sorted(lost, key=lambda pin: pin.start):  # at the same share of the sentence
            share = (pin.start - self.start) / max(self.end - self.start - (pin.end - pin.start), 1)
            at = min(gaps, key=lambda gap: abs(gap - share * len(text)))
            edits.append((at, at, f" {pin.wanted}" if at else f"{pin.wanted} "))
        return self._framed(" ".join(edited(text, edits).split())), faulty

    def change_guises(self, faulty: list[int]) -> bool:
        """False when none of them has another."""
        changing = [index for index in faulty if self.tried[index] + 1 < len(self.pins[index].guises)]
        for index in changing:
            self.tried[index] += 1
        return bool(changing)


def _is_symbol(pin: Pin) -> bool:
    return not regex.search(r"[\w\p{Co}{%]", pin.wanted.replace("\ufe0f", "").replace("\u200d", ""))


def translate_keeping(examples: Sequence[Example], finder: PinFinder, search: Search) -> list[list[Translation]]:
    segments = [_Segment(example, finder.find(example.source)) for example in examples]
    results = {
        row: [Translation(one.without_model(), 0.0, 0.0)] for row, one in enumerate(segments) if not one.has_language
    }
    notice(
        "keep a number such as 1,250, which the target language reads as another: see --local-numbers",
        [example for example in examples if finder.misleads(example.source)],
    )
    is_retry, inserted = False, []
    while rows := [row for row in range(len(segments)) if row not in results]:
        with quiet() if is_retry else nullcontext():
            found = search(rows, [segments[row].shown() for row in rows])
        for row, ranked in zip(rows, found, strict=True):
            if before := ranked[0].without_context:
                ranked = [replace(one, without_context=segments[row].restored(before)[0]) for one in ranked]
            restored = [(one, *segments[row].restored(one.text)) for one in ranked]
            best, text, faulty = min(restored, key=lambda entry: len(entry[2]))
            if not faulty:
                results[row] = [replace(one, text=text) for one, text, faulty in restored if not faulty]
            elif not segments[row].change_guises(faulty):
                results[row] = [replace(best, text=text)]
                inserted.append(row)
        is_retry = True
    notice(
        "lost a placeholder, number or term, which was put back by position: check them",
        [examples[row] for row in sorted(inserted)],
    )
    return [results[row] for row in range(len(segments))]
