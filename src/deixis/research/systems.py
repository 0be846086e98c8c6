"""The outputs that `evaluate` and `compare` score, and their references, as parallel columns of text.

An output is a file, a list of strings, or a model, which then translates the source. Only a model needs torch.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from deixis.core.errors import DeixisError
from deixis.core.example import Example
from deixis.corpus.lines import name_of
from deixis.evaluation.files import check_lengths, in_parallel, read_texts
from deixis.research import inputs
from deixis.translation.results import Translation

if TYPE_CHECKING:
    from deixis.translation.translator import Translator

Outputs: TypeAlias = "inputs.Texts | inputs.Model | Iterable[inputs.Texts | inputs.Model]"  # or one for each seed
References: TypeAlias = inputs.Texts | Iterable[inputs.Texts]
_REFERENCES = "`references`"  # the name of those in memory


def columns_in(given: Any, name: str) -> list[Any]:
    """One column or several. A list of strings is one column of text, so several files are given as Paths."""
    if isinstance(given, str) and " " in given and not is_model(given) and not os.path.exists(given):  # noqa: PTH110
        raise DeixisError(f"'{given:.60}' is no file. Give text as a list of strings, even if it is one segment.")
    if inputs.is_file(given) or _is_translator(given):
        return [given]
    entries = inputs.listed(given, name)
    if entries and all(map(_names_something, entries)):
        raise DeixisError(f"`{name}` is a list of strings, which is text. Give files and models as Path objects.")
    if entries and not isinstance(entries[0], str | Translation | float | None):
        return entries
    return [entries]


def _names_something(entry: Any) -> bool:
    """Whether a string is surely a path, and no text."""
    if not isinstance(entry, str) or not re.search(r"\w[./]\w", entry):
        return False
    return os.path.exists(entry)  # noqa: PTH110 - it never raises


def _refuse_lists_by_segment(references: list[tuple[str, list[str]]], segments: int) -> None:
    """NLTK and Hugging Face's `evaluate` take references that way round."""
    lengths = [len(column) for name, column in references if name == _REFERENCES]
    if len(lengths) == segments > 1 and segments not in lengths:
        raise DeixisError(
            f"{_REFERENCES} seems to have a list for each segment. Give a list for each reference, as sacreBLEU "
            "takes them: list(zip(*references))."
        )


def _is_translator(output: Any) -> bool:
    return hasattr(output, "translate_examples")  # `isinstance` would have every score wait for that import


def is_model(output: Any) -> bool:
    """A Translator, a folder, or a name such as `owner/model` or `backend:model` that leads nowhere on disk."""
    path = inputs.path_of(output)
    if path is None:
        return _is_translator(output)
    is_name = isinstance(output, str) and ("/" in output or ":" in output) and not os.path.exists(path.parts[0])  # noqa: PTH110
    return is_name or os.path.isdir(path)  # noqa: PTH112


@dataclass
class TestSet:
    """Gathers the columns. It reads the source's context only if a model needs it."""

    source: inputs.Corpus | None
    from_: str | None
    to: str | None
    context: str
    encoding: str | None
    _first: "tuple[Any, Translator] | None" = None  # the first model, as it was given and loaded

    def __post_init__(self) -> None:
        if self.source is not None and not inputs.is_file(self.source):
            self.source = inputs.records_of(self.source)  # an iterator can be read only once

    def sources(self) -> list[str] | None:
        if path := inputs.path_of(self.source):
            return read_texts(path, "source", self.encoding)
        return None if self.source is None else [example.source for example in self._examples()]

    def load_first(self, outputs: list[tuple[str, Any]]) -> "Translator | None":
        """The first model among the named outputs. Others are loaded one at a time, as they translate."""
        for name, output in outputs:
            if not is_model(output):
                continue
            if self.source is None:
                raise DeixisError(f"{name} is no file of translations. For a model, give the test set as --source.")
            translator = inputs.translator_of(output, self.from_, self.to)
            self._first = output, translator
            return translator
        return None

    def read(
        self, outputs: list[tuple[str, Any]], references: References | None
    ) -> tuple[list[list[str]], list[list[str]]]:
        """The text of each named output and of each reference. References take the form that the first model writes."""
        named_references = self._references(references)
        names, columns = zip(*[self._output(name, output) for name, output in outputs], *named_references, strict=True)
        _refuse_lists_by_segment(named_references, len(columns[0]))
        columns_of_text = in_parallel(list(columns), names)
        written, right = columns_of_text[: len(outputs)], columns_of_text[len(outputs) :]
        if self._first:
            normalise = self._first[1].backend.normalise
            right = [[normalise(text, "target") for text in column] for column in right]
        return written, right

    def _examples(self) -> list[Example]:
        assert self.source is not None
        return inputs.examples_of(self.source, encoding=self.encoding)

    def _references(self, references: References | None) -> list[tuple[str, list[str]]]:
        if references is not None:
            return [self._text(_REFERENCES, column, "target") for column in columns_in(references, "references")]
        if self.source is None:
            raise DeixisError("Give `references`, or a `source` whose records have a 'target'.")
        from deixis.corpus.examples import targets_of

        return [("the source", targets_of(self._examples()))]

    def _output(self, name: str, output: Any) -> tuple[str, list[str]]:
        if not is_model(output):
            return self._text(name, output, "translation")
        from deixis.translation.options import TranslateOptions

        if self._first and output is self._first[0]:
            output = self._first[1]
        translator = inputs.translator_of(output, self.from_, self.to)
        options = TranslateOptions(self.context)
        blind = [replace(example, target=None) for example in self._examples()]
        results = translator.translate_examples(translator.read_context(blind, options), options)
        return name, [result.text for result in results]

    def _text(self, name: str, column: Any, record_field: str) -> tuple[str, list[str]]:
        if inputs.is_file(column):
            return name_of(Path(column)), read_texts(Path(column), record_field, self.encoding, self.to)
        texts = inputs.texts_of(column, name.strip("`"))
        check_lengths(texts, name)
        return name, texts
