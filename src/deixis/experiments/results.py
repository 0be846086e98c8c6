"""An experiment's stored outputs as a table."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from deixis.core.errors import DeixisError
from deixis.core.files import write_bytes
from deixis.core.report import quiet
from deixis.evaluation.metric import Options
from deixis.evaluation.metrics import build_metrics, measure
from deixis.evaluation.significance import Measured, mean_of
from deixis.evaluation.tables import Table, shown, shown_p
from deixis.experiments.design import Entry, ExperimentConfig
from deixis.experiments.jobs import FORMAT, jobs_of
from deixis.models.folder import System
from deixis.training import run
from deixis.training.loop import WORK_FOLDER

Row = dict[str, Any]


def collect(entries: Sequence[Entry], config: ExperimentConfig) -> list[Row]:
    """A row for each pair, test set and system, and one more for each ensemble."""
    rows = []
    for pair in dict.fromkeys(entry.pair for entry in entries):
        for test in config.tests:
            known: dict[str, tuple[list[str], dict[str, Measured]]] = {}
            seconds: dict[str, float | None] = {}
            for entry in (entry for entry in entries if entry.pair == pair and entry.tests):
                for suffix, jobs in zip(("", ", ensemble"), jobs_of(entry, config, "auto"), strict=True):
                    if outputs := [FORMAT.read(job.output(test)) for job in jobs]:
                        baseline = entry.baseline or next(iter(known), None)
                        row: Row = {"system": entry.name + suffix, "pair": pair, "test": test, "baseline": baseline}
                        row |= {"context": entry.context} | _size(entry, ensemble=bool(suffix))
                        scores, measured = _scores(
                            outputs, config, known.get(baseline or ""), entry.ambiguous_words.get(test)
                        )
                        row |= {
                            key: float(np.mean([one[key] for one in outputs]))
                            for key in ("seconds", "zero weight")
                            if all(key in one for one in outputs)
                        }
                        seconds[row["system"]] = row.get("seconds")
                        if config.speed and row.get("seconds") and (other := seconds.get(baseline or row["system"])):
                            row["speed"] = other / row["seconds"]
                        row |= {"published": entry.published} if entry.published and not suffix else {}
                        known[row["system"]] = outputs[0]["references"], measured
                        rows.append(row | scores)
    return rows


def _scores(
    outputs: Sequence[Row],
    config: ExperimentConfig,
    baseline: tuple[list[str], dict[str, Measured]] | None,
    ambiguous_words: Path | None,
) -> tuple[Row, dict[str, Measured]]:
    references, audits = outputs[0]["references"], [one["audit"] for one in outputs if "audit" in one]
    names = [name for name in config.metrics if ambiguous_words or name != "lexical"]
    metrics = build_metrics(names, Options(**outputs[0]["options"], ambiguous_words=ambiguous_words))
    with quiet():  # a list of ambiguous words may cover more lines than the test
        measured = {
            name: measure(metric, [one["translations"] for one in outputs], [references])
            for name, metric in metrics.items()
        }
    for probe in audits[0]["probes"] if audits else ():
        recovered = [one["probes"][probe].pop("recovered", None) for one in audits]
        if all(recovered):
            measured[f"{probe} recovered"] = mean_of(*recovered, scale=100)
    row: Row = {"n": len(references), "audits": audits}
    for name, one in measured.items():
        row[name] = one.summary() | ({"signature": metrics[name].signature(1)} if name in metrics else {})
        # Only scores on the same lines, in the same form, can be tested against each other.
        if baseline and baseline[0] == references and name in baseline[1]:
            row[name] |= one.against(baseline[1][name])
    return row, measured


def _size(entry: Entry, ensemble: bool) -> Row:
    if entry.ready:
        parameters = sum(one.numel() for one in System.load(entry.ready).model.parameters())
        return {"seeds": [], "parameters": parameters, "epochs": 0.0}
    summaries = [run.FORMAT.read(folder / WORK_FOLDER / run.SUMMARY) for folder in entry.runs]
    return {
        "seeds": [recipe.seed for recipe in entry.runs.values()],
        "parameters": summaries[0]["parameters"] * (len(summaries) if ensemble else 1),
        "epochs": float(np.mean([summary["epochs"] for summary in summaries])),
    }


def as_table(rows: Sequence[Row], config: ExperimentConfig, numbers: bool = False) -> Table:
    """For reading; or, with `numbers`, one unrounded number a cell."""
    cells = [_cells(row, config, numbers) for row in rows]
    header = list(dict.fromkeys(column for row in cells for column in row))
    header = [column for column in header if any(row.get(column, "") != "" for row in cells)]
    return Table(header, [[row.get(column, "") for column in header] for row in cells])


def _cells(row: Row, config: ExperimentConfig, numbers: bool) -> Row:
    cells = {column: row[column] for column in ("system", "pair", "test", "n", "context")}
    cells |= {"seeds": len(row["seeds"]), "epochs": round(row["epochs"], 1) if numbers else f"{row['epochs']:.3g}"}
    cells["parameters"] = row["parameters"] if numbers else f"{row['parameters'] / 1e6:.1f}M"
    for name in (name.strip().lower() for name in config.metrics):
        if (summary := row.get(name)) is None:
            continue
        if numbers:
            cells |= {name: summary["score"], f"{name} spread": summary.get("spread", "")}
            cells |= {f"{name} low": summary["interval"][0], f"{name} high": summary["interval"][1]}
        else:
            cells[name] = shown(summary, 1, interval=False)
        cells[f"{name} p"] = summary.get("p", "") if numbers else shown_p(summary)
        cells[f"{name}, published"] = row.get("published", {}).get(name, "")
    for column, key, digits in (("zero weight, %", "zero weight", 0), ("speed", "speed", 2)):
        cells[column] = "" if key not in row else row[key] if numbers else f"{row[key]:.{digits}f}"
    if audits := row["audits"]:
        using = sum(one["uses_context"] for one in audits)
        cells["uses context"] = {0: "no", len(audits): "yes"}.get(using, f"{using} of {len(audits)} seeds")
        for probe, first in audits[0]["probes"].items():
            for condition in ("right", "shuffled"):
                scores = [one["probes"][probe][condition]["score"] for one in audits if condition in first]
                mean = float(np.mean(scores)) if scores else ""
                cells[f"{probe}, {condition}"] = mean if numbers or not scores else f"{mean:.1f}"
            worst = max((one["probes"][probe].get("shuffled", {}).get("p", 0) for one in audits), default=0)
            cells[f"{probe} p"] = "" if not worst else worst if numbers else shown_p({"p": worst})
            against = row.get(f"{probe} recovered", {})
            cells[f"{probe} p, baseline"] = against.get("p", "") if numbers else shown_p(against)
    return cells


def write_results(rows: Sequence[Row], config: ExperimentConfig, out: Path) -> None:
    table = as_table(rows, config)
    contents = {"md": table.markdown(), "tex": table.latex(), "csv": as_table(rows, config, numbers=True).csv()}
    for suffix, text in (contents | {"json": json.dumps(rows, indent=1, ensure_ascii=False)}).items():
        write_bytes(out / f"results.{suffix}", text.encode())


def check_results_folder(out: Path) -> None:
    """The tables are rewritten on every run, so the folder must be the experiment's own."""
    marker = out / ".experiment"
    if out.is_file() or (not marker.exists() and any(out.glob("results.*"))):
        raise DeixisError(f"{out} holds files that an experiment would replace. Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    marker.touch()
