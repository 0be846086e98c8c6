"""METEOR's word alignment. Equal scores need its beam search exactly, with the oddities noted below."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, reduce
from operator import itemgetter
from typing import NamedTuple

EXACT, STEM, PARAPHRASE = range(3)
Paraphrases = Mapping[tuple[str, ...], Sequence[tuple[str, ...]]]
MAX_PHRASE = 7

_BEAM = 40
_CHUNK, _CREDIT = 1 << 40, 1 << 56  # a path's rank is one number: distance + chunks * _CHUNK - credit * _CREDIT


class Match(NamedTuple):
    reference: range
    hypothesis: range
    matcher: int


def candidates(
    hypothesis: Sequence[str], reference: Sequence[str], stem: Callable[[str], str] | None, paraphrases: Paraphrases
) -> list[list[Match]]:
    """The possible matches that start at each reference word."""
    found: list[list[Match]] = [[] for _ in reference]
    identical = hypothesis == reference
    for matcher, form in ((EXACT, str), (STEM, None if identical else stem)):
        if form:
            places = defaultdict(list)
            for place, word in enumerate(hypothesis):
                places[_key(form(word))].append(place)
            for at, word in enumerate(reference):
                for place in places.get(_key(form(word)), ()):
                    if matcher == EXACT or _key(hypothesis[place]) != _key(word):
                        found[at].append(Match(range(at, at + 1), range(place, place + 1), matcher))
    if paraphrases and not identical:
        for theirs, ours in _paraphrased(reference, hypothesis, paraphrases):
            found[theirs.start].append(Match(theirs, ours, PARAPHRASE))
        for ours, theirs in _paraphrased(hypothesis, reference, paraphrases):
            found[theirs.start].append(Match(theirs, ours, PARAPHRASE))
    return found


@cache
def _key(word: str) -> int:
    """The jar compares words by Java's string hash, so a few match by accident: "let" and "n't", for one."""
    units = memoryview(word.encode("utf-16")).cast("H")[1:]
    return reduce(lambda key, unit: (31 * key + unit) & 0xFFFFFFFF, units, 0)


def _paraphrased(words: Sequence[str], other: Sequence[str], paraphrases: Paraphrases) -> Iterator[tuple[range, range]]:
    for start in range(len(words)):
        for end in range(start + 1, min(start + MAX_PHRASE, len(words)) + 1):
            for phrase in paraphrases.get(tuple(words[start:end]), ()):
                for place in range(len(other)):
                    if other[place] == phrase[0] and tuple(other[place : place + len(phrase)]) == phrase:
                        yield range(start, end), range(place, place + len(phrase))


def align(found: list[list[Match]]) -> list[Match]:
    """Choose matches that cover most, then in the fewest chunks, then with the least movement."""
    claims = Counter(place for matches in found for match in matches for place in match.hypothesis)
    reference_claims = Counter(at for matches in found for match in matches for at in match.reference)
    # A path: its rank, hypothesis words used (as bits), where its open chunk ends in the hypothesis (0 for
    # none), its next reference word, and its matches as a linked list.
    paths: list[tuple] = [(0, 0, 0, 0, None)]
    for at, matches in enumerate(found):
        if not matches and not any(path[2] for path in paths):
            continue
        certain = len(matches) == 1 and all(claims[place] == 1 for place in matches[0].hypothesis)
        certain = certain and all(reference_claims[word] == 1 for word in matches[0].reference)
        steps = []
        for match in matches:
            start, stop = match.hypothesis.start, match.hypothesis.stop
            # Unless the match is certain, its distance goes to the paths that follow it, not to its own.
            change = abs(at - start) * certain - _credit(match) * _CREDIT
            steps.append(
                (match, (1 << stop) - (1 << start), start, stop, match.reference.stop, change, abs(at - start))
            )
        grown = []
        for rank, used, chunk_end, position, taken in paths:
            if position > at:  # still inside a phrase
                grown.append((rank, used, chunk_end, position, taken))
                continue
            closed = rank + _CHUNK if chunk_end else rank
            for match, bits, start, stop, following, change, distance in steps:
                if not used & bits:
                    own = (rank if chunk_end == start else closed) + change
                    grown.append((own, used | bits, stop, following, (match, taken)))
                    rank, closed = rank + distance, closed + distance
            if not certain:
                grown.append((closed, used, 0, 0, taken))
        paths = sorted(grown, key=itemgetter(0))[:_BEAM]
    best = min(paths, key=lambda path: path[0] + _CHUNK * bool(path[2]))
    chosen, taken = [], best[-1]
    while taken:
        match, taken = taken
        chosen.append(match)
    return chosen[::-1]


def _credit(match: Match) -> int:
    """Inexact matches count half, rounded down on each side, so a one-word stem match earns nothing."""
    return 2 if match.matcher == EXACT else len(match.reference) // 2 + len(match.hypothesis) // 2
