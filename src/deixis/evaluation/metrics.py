"""Corpus scores with signatures, through sacreBLEU. Nothing here imports torch."""

from collections.abc import Sequence
from dataclasses import dataclass

from sacrebleu.metrics import BLEU, CHRF

from deixis.core.errors import DeixisError, check_choice
from deixis.core.languages import base_language

METRICS = ("bleu", "chrf")


@dataclass(frozen=True)
class Result:
    score: float  # 0 to 100
    signature: str


def evaluate(
    metric: str,
    hypotheses: Sequence[str],
    references: Sequence[Sequence[str]],
    language: str | None = None,
    tokenize: str | None = None,
) -> Result:
    """`references` holds one list for each reference translation. `tokenize` is BLEU's tokeniser."""
    check_choice("metric", metric, METRICS)
    if tokenize:
        check_choice("tokeniser", tokenize, BLEU.TOKENIZERS)
    try:
        scorer = (
            CHRF() if metric == "chrf" else BLEU(tokenize=tokenize, trg_lang=base_language(language or ""), force=True)
        )
    except (RuntimeError, ImportError) as error:  # the Japanese and Korean tokenisers are extras of sacreBLEU
        raise DeixisError(f"{' '.join(str(error).split())} Or pass --tokenize char.") from error
    return Result(scorer.corpus_score(hypotheses, references).score, str(scorer.get_signature()))
