"""Rules that forbid tokens. Each sets log-probabilities [rows, V] to -inf in place, given the tokens so far."""

import re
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

    def __init__(self, words: Sequence[str], spellings: Sequence[bytes]) -> None:
        """`spellings` holds each token's UTF-8 bytes, with a space where it starts a word. Case is ignored."""
        phrases = [word.split() for word in words if word.strip()]
        either = "|".join(r"\s+".join(map(re.escape, phrase)) for phrase in phrases)
        self.pattern, self.spellings = re.compile(rf"(?<!\w)(?:{either})(?!\w)", re.IGNORECASE), spellings
        self.reach = 2 * max(len(word.encode()) for word in words) + 4  # tokens to look back

        # Only a token that holds the last word, or starts with an ending of it, can finish a phrase.
        lasts = {form.encode() for *_, last in phrases for form in (last.lower(), last.upper())}
        endings = tuple(last[start:].lower() for last in lasts for start in range(len(last)))
        self.suspects = [
            token
            for token, spelling in enumerate(spellings)
            if spelling.lower().startswith(endings)
            or any(last.casefold() in spelling.decode(errors="ignore").casefold() for *_, last in phrases)
        ]

    def block(self, log_probs: Tensor, tokens: Tensor) -> None:
        for row, recent in enumerate(tokens[:, -self.reach :].tolist()):
            written = b"".join(self.spellings[token] for token in recent)
            length = len(written.decode(errors="ignore"))  # a match inside this came from a forced prefix
            finishers = [
                token
                for token in self.suspects
                for match in self.pattern.finditer((written + self.spellings[token]).decode(errors="ignore"))
                if match.end() > length
            ]
            log_probs[row, finishers] = -torch.inf


def force(log_probs: Tensor, tokens: Tensor, original: Tensor) -> None:
    """Leave only `tokens` [B] in log-probabilities [B, K, V], at their `original` [B, K, 1] values.

    A token of -1 leaves its sentence free.
    """
    forced = tokens >= 0
    only = torch.full_like(log_probs[forced], -torch.inf)
    log_probs[forced] = only.scatter(2, tokens[forced, None, None].expand_as(original[forced]), original[forced])
