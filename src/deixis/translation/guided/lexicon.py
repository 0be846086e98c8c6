"""What a translator calls a thing: the distinct words among the best translations of a noun alone."""

from collections.abc import Sequence

from deixis.core.example import Example
from deixis.search.config import SearchConfig
from deixis.translation.engine import Engine
from deixis.translation.guided.kinship import is_form_of, words_of

_PROBE = SearchConfig(beam=8, length_penalty=0, max_length_ratio=0)
_WORDS_KEPT = 50_000
_KNOWN = 3.5  # nats below the translator's own choice


class Lexicon:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._senses: dict[str, list[str]] = {}

    def look_up(self, words: Sequence[str]) -> dict[str, list[str]]:
        if len(self._senses) > _WORDS_KEPT:
            self._senses.clear()
        new = [word for word in dict.fromkeys(words) if word not in self._senses]
        found = self.engine.translate([Example(f"a {word}") for word in new], _PROBE)
        for word, ranked in zip(new, found, strict=True):
            senses = self._senses[word] = []
            for one in ranked:
                written = words_of(one.text)  # a noun, perhaps after an article
                is_known = one.log_probability > ranked[0].log_probability - _KNOWN
                if is_known and len(written) in (1, 2) and not any(is_form_of(written[-1], old) for old in senses):
                    senses.append(written[-1])
        return {word: self._senses[word] for word in words}
