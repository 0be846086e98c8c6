"""Does a model use its context? Run it with the right context, with another segment's, and with none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from deixis.core.errors import DeixisError
from deixis.core.example import Example
from deixis.core.report import log, quiet
from deixis.evaluation.metric import Metric
from deixis.evaluation.metrics import measure
from deixis.evaluation.probes import Probe
from deixis.evaluation.shuffling import identities, shuffled
from deixis.evaluation.significance import Measured, mean_of
from deixis.translation.translator import Translator

CONDITIONS = ("right", "shuffled", "none")
LEVEL = 0.01  # shared among the tests on which a verdict rests
Report = dict[str, Any]


@dataclass(frozen=True)
class Run:
    texts: list[str]
    log_probabilities: list[tuple[float, int]]  # of each reference, with its tokens


def audit(
    translator: Translator,
    examples: Sequence[Example],
    metrics: Mapping[str, Metric],
    probes: Sequence[Probe] = (),
    streams: Sequence[str] | None = None,
    seed: int = 1,
) -> Report:
    """`examples` have had their context read. `streams` are those to test; by default all that the model reads."""
    streams = translator.streams if streams is None else streams
    conditions = {"right": list(examples)}
    if streams:
        conditions["shuffled"] = list(examples)
        for stream in streams:
            conditions["shuffled"] = shuffled(conditions["shuffled"], stream, seed)
        conditions["none"] = [example.without(streams) for example in examples]
    # Segments that share a picture or a document are one piece of evidence, not several.
    keys = identities(examples, streams[0]) if streams else [None] * len(examples)
    units = [row if key is None else key for row, key in enumerate(keys)]

    def by_condition(measured: Mapping[str, Measured], rows: Sequence[int] = range(len(examples))) -> Report:
        grouped = {name: one.grouped([units[row] for row in rows]) for name, one in measured.items()}
        return {
            name: one.summary() | (one.against(grouped["right"]) if name != "right" else {})
            for name, one in grouped.items()
        }

    runs = {name: _run(translator, name, given) for name, given in conditions.items()}
    references, right = [translator.references(examples)], runs["right"].texts
    changes = {
        name: [(ours != theirs, 1) for ours, theirs in zip(run.texts, right, strict=True)] for name, run in runs.items()
    }
    report: Report = {
        "n": len(examples),
        "streams": list(streams),
        "metrics": {
            name: by_condition({condition: measure(metric, [run.texts], references) for condition, run in runs.items()})
            | {"signature": metric.signature(1)}
            for name, metric in metrics.items()
        },
        "log_probability": by_condition({name: mean_of(run.log_probabilities) for name, run in runs.items()}),
        "changed": {
            name: mean_of(changes[name], scale=100).grouped(units).summary() for name in runs if name != "right"
        },
        "probes": {},
    }
    for probe in probes:
        if not probe.size:
            raise DeixisError(
                f"No word of the list '{probe.words.name}' occurs with a known translation in its reference. "
                "Use another list, or give translations: dog = Hund, Hunde"
            )
        hidden = {
            name: _run(translator, f"{name}, {probe.words.name} hidden", probe.hidden(given))
            for name, given in conditions.items()
        }
        recovered = {name: mean_of(probe.recovered(run.texts), scale=100) for name, run in hidden.items()}
        log_probability = by_condition(
            {name: mean_of(run.log_probabilities) for name, run in hidden.items()}, probe.rows
        )
        report["probes"][probe.words.name] = {
            "n": probe.size,
            **by_condition(recovered, probe.rows),
            "log_probability": log_probability,
        }
    return report | _verdict(report)


def _run(translator: Translator, name: str, examples: Sequence[Example]) -> Run:
    log.info(f"Context: {name}.")
    texts = [result.text for result in translator.translate_examples(examples, notices=name == "right")]
    with quiet():
        scores = translator.score_examples(examples)
    return Run(texts, [(score.log_probability, score.tokens) for score in scores])


def _verdict(report: Report) -> Report:
    """Right against shuffled decides. Against none proves little: a model may merely need some vector there."""
    what = " and ".join(report["streams"])
    if not what:
        return {"uses_context": False, "verdict": "This model reads no context."}
    tests = {"": report["log_probability"]["shuffled"]}
    tests |= {name: probe["log_probability"]["shuffled"] for name, probe in report["probes"].items()}
    found = [name for name, test in tests.items() if test["difference"] < 0 and test["p"] < LEVEL / len(tests)]
    test = tests[found[0] if found else ""]
    evidence = f"{test['difference']:+.4f} nats a token when shuffled, p = {test['p']:.3f}"
    changed = f"{report['changed']['shuffled']['score']:.1f}% of outputs change"
    if not found:
        verdict = f"No sign that this model uses its {what} context ({evidence}; {changed})."
    elif found[0]:
        verdict = f"This model uses its {what} context only when words are hidden ({found[0]}: {evidence})."
    else:
        verdict = f"This model uses its {what} context ({evidence}; {changed})."
    return {"uses_context": bool(found), "p": test["p"], "verdict": verdict}
