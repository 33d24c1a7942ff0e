"""Statistics of every tensor, and a check of the weights' health. Exits with 1 if the check finds something."""

import argparse
from dataclasses import asdict
from typing import Any

from rlmodel_studio import api
from rlmodel_studio.analysis.health import rollout_findings, weight_findings
from rlmodel_studio.analysis.history import read_history, trial_checkpoints
from rlmodel_studio.analysis.model import Model
from rlmodel_studio.analysis.statistics import statistics
from rlmodel_studio.checkpoint.experiments.scan import descend
from rlmodel_studio.cli import analysing, options
from rlmodel_studio.cli.printing import say, say_json
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.addresses import open_source
from rlmodel_studio.files.source import Source

_COLUMNS = {
    "Mean": "mean",
    "Std": "std",
    "Min": "minimum",
    "Max": "maximum",
    "Norm": "norm",
    "Zeros": "zeros",
    "NaN/inf": "not_finite",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_path(parser)
    analysing.add_experience(parser)
    options.add_policy_options(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    checkpoint = api.open(args.path, best=args.best)
    models = [analysing.chosen_model(checkpoint, name, args) for name in options.chosen_ids(checkpoint, args)]
    if not any(model.weights for model in models):
        models[0].runnable()  # It says why there are none.
    trial = trial_checkpoints(descend(open_source(args.path), checkpoint.path), checkpoint.path)
    reports = {model.stored.id: _report(model, trial, args) for model in models}
    if args.json:
        say_json({"policies": reports})
    else:
        say("\n\n".join(_text(name, report) for name, report in reports.items()))
    return int(any(report["findings"] for report in reports.values()))


def _report(model: Model, trial: list[tuple[int, Source]], args: argparse.Namespace) -> dict[str, Any]:
    found = {weight.name: statistics(weight.tensor) for weight in model.weights}
    earlier = [(iteration, source) for iteration, source in trial if iteration <= (model.checkpoint.iteration or 0)]
    with analysing.progress_bar("Reading earlier checkpoints") as progress:
        history = read_history(earlier, model.stored.id, progress)
    findings, skipped = weight_findings(model, found, history), []
    if not history.has_change:
        skipped.append("unchanged layers and growing norms: they need a trial with earlier checkpoints")
    try:
        with analysing.progress_bar("Looking for dead units") as progress:
            findings += rollout_findings(
                model.runnable(), analysing.chosen_experience(model.checkpoint, args), progress
            )
    except StudioError as error:
        if (args.env or args.episode) and not any(finding.kind == "not-finite" for finding in findings):
            raise
        skipped.append(f"dead units: {error.cause}")
    tensors = {
        weight.name: {"shape": list(weight.tensor.shape), "use": weight.use, **asdict(found[weight.name])}
        for weight in model.weights
    }
    return {"tensors": tensors, "findings": list(map(asdict, findings)), "not_checked": skipped}


def _text(policy_id: str, report: dict[str, Any]) -> str:
    rows = [
        (
            name if tensor["use"] == "live" else f"{name} ({tensor['use']})",
            tuple(tensor["shape"]),
            *map(tensor.get, _COLUMNS.values()),
        )
        for name, tensor in report["tensors"].items()
    ]
    health = [f"  ! {finding['message']}" for finding in report["findings"]] or ["  Nothing wrong was found."]
    skipped = [f"  Not checked: {reason}." for reason in report["not_checked"]]
    table = analysing.table_text([("Tensor", "Shape", *_COLUMNS), *rows])
    return "\n".join([f"Policy: {policy_id}", table, "", "Health", *health, *skipped])
