"""Scoring the model in training, through the same Translator that users get."""

from deixis.core.example import Example
from deixis.core.report import quiet
from deixis.corpus.examples import targets_of
from deixis.evaluation.metrics import evaluate
from deixis.models.folder import System
from deixis.translation.translator import Translator


class Validator:
    def __init__(self, system: System, examples: list[Example], metric: str) -> None:
        self.system, self.examples, self.metric = system, examples, metric
        self.translator = Translator([system])
        self.references = [system.target.normalise(target) for target in targets_of(examples)]

    def scores(self) -> dict[str, float]:
        """The loss (negative log-likelihood a token), and the run's metric if that is another."""
        self.system.model.eval()
        with quiet():
            pairs = self.translator.score_examples(self.examples)
            scores = {"loss": -sum(pair.log_probability for pair in pairs) / sum(pair.tokens for pair in pairs)}
            if self.metric != "loss":
                texts, side = (
                    [one.text for one in self.translator.translate_examples(self.examples)],
                    self.system.target,
                )
                tokenize = "none" if side.form == "moses" else None
                scores[self.metric] = evaluate(self.metric, texts, [self.references], side.language, tokenize).score
        return scores

    def merit(self, scores: dict[str, float]) -> float:
        """Higher is better."""
        return -scores["loss"] if self.metric == "loss" else scores[self.metric]
