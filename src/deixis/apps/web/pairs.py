"""The language pairs that a server offers. A request chooses among loaded models, and never causes a download."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

from babel import Locale

from deixis.core.errors import DeixisError
from deixis.core.languages import base_language, language_code
from deixis.models.languages import short_code
from deixis.translation.translator import Translator


class Pairs:
    def __init__(self, translators: Sequence[Translator]) -> None:
        self.translators, self.default = translators, translators[0]
        self._found = lru_cache(256)(self._find)

    def find(self, from_: str | None, to: str | None) -> Translator:
        """The source language is never detected: with none, or `auto`, it is the model's own."""
        from_ = None if (from_ or "auto").lower() == "auto" else from_
        return self._found(from_ and language_code(from_), to and language_code(to))

    def _find(self, from_: str | None, to: str | None) -> Translator:
        def fits(own: str | None, asked: str | None) -> bool:
            return not (own and asked) or base_language(own) == base_language(asked)

        for one in self.translators:
            if fits(one.source_language, from_) and fits(one.target_language, to):
                return one
        for one in self.translators:
            with suppress(DeixisError):
                return one.for_pair(from_ or one.source_language, to or one.target_language)
        offered = "; ".join(
            f"{source} into {', '.join(targets):.200}" for source, targets in list(self.listed().items())[:5]
        )
        raise DeixisError(
            f"This server does not translate {from_ or 'that'} into {to or 'that'}. It offers: {offered}."
        )

    def listed(self) -> dict[str, list[str]]:
        """Each source language's targets, the default pair first. `und` stands for a language that is not recorded."""
        pairs: dict[str, dict[str, None]] = {}
        for one in self.translators:
            info = one.unsettled[0].info
            sources = [one.source_language or "und", *(() if info.source_language else _codes(info.tags.source))]
            targets = [one.target_language or "und", *(() if info.target_language else _codes(info.tags.targets))]
            for source in sources:
                pairs.setdefault(source, {}).update(
                    dict.fromkeys(code for code in targets if code != source or code == "und")
                )
        return {source: list(targets) for source, targets in pairs.items()}


def _codes(names: Iterable[str]) -> list[str]:
    return sorted(filter(None, (short_code(name.partition("_")[0]) for name in names)))


def language_name(code: str) -> str:
    return Locale("en").languages.get(base_language(code), code)
