"""METEOR's counts and formula."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.report import progress
from deixis.corpus.lines import raw_lines, read_lines
from deixis.evaluation.meteor.alignment import MAX_PHRASE, Paraphrases, align, candidates
from deixis.evaluation.meteor.languages import FUNCTION_WORDS, PARAMETERS, Parameters, stemmer
from deixis.evaluation.metric import Metric, Options, References


class Meteor(Metric):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        if options.language is None:
            raise DeixisError("METEOR depends on the language. Name it with --to, such as --to de.")
        self.parameters = PARAMETERS.get(options.language, Parameters())
        self.stem = stemmer(self.parameters.stemmer) if self.parameters.stemmer else None
        self.weights = 1.0, self.parameters.stem_weight, self.parameters.paraphrase_weight
        own_list = options.function_words
        self.function_words = frozenset(read_lines(own_list, options.encoding)) if own_list else FUNCTION_WORDS

    def counts(self, hypotheses: Sequence[str], references: References) -> np.ndarray:
        segments = [self._tokenised(column) for column in (hypotheses, *references)]
        table = self.options.paraphrases
        paraphrases = read_paraphrases(table, [words for column in segments for words in column]) if table else {}
        rows = []
        with progress("METEOR", len(hypotheses)) as advance:
            for ours, *theirs in zip(*segments, strict=True):
                rows.append(max((self._count(ours, one, paraphrases) for one in theirs), key=self.score))
                advance(1)
        return np.array(rows, float)

    def _tokenised(self, texts: Sequence[str]) -> list[list[str]]:
        if self.options.tokenize == "none":
            return [text.split() for text in texts]
        from deixis.evaluation.sacre import bleu_scorer

        tokenise = bleu_scorer(self.options).tokenizer
        self.tokeniser = tokenise.signature()
        return [tokenise(text.lower()).split() for text in texts]

    def _count(self, hypothesis: list[str], reference: list[str], paraphrases: Paraphrases) -> tuple[float, ...]:
        """The matched and the total weight of each side, the chunks, and the mean count of matched words."""
        matches, delta = align(candidates(hypothesis, reference, self.stem, paraphrases)), self.parameters.delta
        ours, theirs = (
            [1 - delta if word.lower() in self.function_words else delta for word in words]
            for words in (hypothesis, reference)
        )
        matched = sum(len(match.hypothesis) + len(match.reference) for match in matches)
        chunks = len(matches) - sum(
            (a.hypothesis.stop, a.reference.stop) == (b.hypothesis.start, b.reference.start)
            for a, b in pairwise(matches)
        )
        return (
            sum(self.weights[match.matcher] * ours[place] for match in matches for place in match.hypothesis),
            sum(ours),
            sum(self.weights[match.matcher] * theirs[place] for match in matches for place in match.reference),
            sum(theirs),
            0 if chunks == 1 and matched == len(ours) + len(theirs) else chunks,
            matched / 2,
        )

    def score(self, sums: np.ndarray | Sequence[float]) -> float:
        ours, our_total, theirs, their_total, chunks, matched = map(float, sums)
        if not matched:
            return 0.0
        precision, recall, tuned = ours / our_total, theirs / their_total, self.parameters
        mean = precision * recall / (tuned.alpha * precision + (1 - tuned.alpha) * recall)
        return 100 * mean * (1 - tuned.gamma * (chunks / matched) ** tuned.beta)

    def settings(self) -> dict[str, object]:
        options, as_given = self.options, self.options.tokenize == "none"
        return {
            "meteor": "1.5",
            "lang": options.language if options.language in PARAMETERS else "other",
            "match": "exact"
            + "+stem" * bool(self.stem)
            + (f"+{options.paraphrases.name}" if options.paraphrases else ""),
            "function": options.function_words.name if options.function_words else "en93",
            "case": "mixed" if as_given else "lc",
            "tok": "none" if as_given else self.tokeniser,
        }


def read_paraphrases(path: Path, sentences: list[list[str]]) -> Paraphrases:
    """A table of three lines an entry: a probability and two phrases. Only entries that can match are kept."""
    present = {
        " ".join(words[start : start + size])
        for words in sentences
        for size in range(1, MAX_PHRASE + 1)
        for start in range(len(words) - size + 1)
    }
    table, lines, number = defaultdict(list), raw_lines(path), -2
    for probability in lines:
        phrase, other, number = next(lines, None), next(lines, None), number + 3
        if phrase is None and not probability.strip():
            break
        if phrase is None or other is None or probability.strip(" 0123456789.eE-"):
            raise DeixisError(
                f"{path}, line {number}: an entry is three lines: a probability, a phrase and its paraphrase."
            )
        if phrase.strip() in present and other.strip() in present:
            table[tuple(phrase.split())].append(tuple(other.split()))
    return table
