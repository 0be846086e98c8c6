"""Rules that forbid tokens. Each sets log-probabilities [rows, V] to -inf in place, given the tokens so far."""

import re
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor


def block_repeats(log_probs: Tensor, tokens: Tensor, size: int) -> None:
    """Forbid a token that would complete an n-gram already in `tokens` [rows, t]."""
    if size and tokens.shape[1] >= size:
        ngrams = tokens.unfold(1, size, 1)
        same_start = (ngrams[:, :, :-1] == tokens[:, None, tokens.shape[1] - size + 1 :]).all(-1)
        rows, positions = same_start.nonzero(as_tuple=True)
        log_probs[rows, ngrams[rows, positions, -1]] = -torch.inf


class BannedWords:
    """Forbids the token that would finish spelling a word or phrase, however it is cut into tokens."""

    _WORD_END = re.compile(r"\w\Z")

    def __init__(self, words: Sequence[str], spellings: Sequence[bytes]) -> None:
        """`spellings` holds each token's UTF-8 bytes, with a space where it starts a word."""
        self.spellings = spellings
        self.finishers: dict[bytes, list[int]] = defaultdict(list)  # the start of a word -> tokens that end it
        forms = {form for word in words for form in (word, word.lower(), word.capitalize(), word.title())}
        for word in (" ".join(form.split()).encode() for form in forms if form.strip()):
            for token, spelling in enumerate(spellings):
                if word in spelling and self._holds(spelling, word):
                    self.finishers[b""].append(token)
                elif spelling and spelling != word and word.endswith(spelling):
                    self.finishers[word[: -len(spelling)]].append(token)
        self.everywhere = [t for t in self.finishers[b""] if not self._WORD_END.match(self._text(spellings[t])[:1])]
        self.reach = max(map(len, self.finishers)) + 4

    @staticmethod
    def _text(spelling: bytes) -> str:
        return spelling.decode(errors="ignore")

    def _holds(self, spelling: bytes, word: bytes) -> bool:
        return bool(re.search(rf"(?<!\w){re.escape(word.decode())}(?!\w)", self._text(spelling)))

    def block(self, log_probs: Tensor, tokens: Tensor) -> None:
        log_probs[:, self.everywhere] = -torch.inf
        for row, recent in enumerate(tokens[:, -self.reach :].tolist()):
            written = b"".join(self.spellings[token] for token in recent)
            for start, finishers in self.finishers.items():
                before = written[: len(written) - len(start)]
                if written.endswith(start) and not self._WORD_END.search(self._text(before)):
                    log_probs[row, finishers] = -torch.inf


def force(log_probs: Tensor, tokens: Tensor, original: Tensor) -> None:
    """Leave only `tokens` [B] in log-probabilities [B, K, V], at their `original` [B, K, 1] values.

    A token of -1 leaves its sentence free.
    """
    forced = tokens >= 0
    only = torch.full_like(log_probs[forced], -torch.inf)
    log_probs[forced] = only.scatter(2, tokens[forced, None, None].expand_as(original[forced]), original[forced])
