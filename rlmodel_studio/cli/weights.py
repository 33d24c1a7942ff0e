"""Statistics of every tensor, and a check of the weights' health. Exits with 1 if the check finds something."""

import argparse
from dataclasses import asdict
from typing import Any

from rlmodel_studio import api
from rlmodel_studio.analysis.reports import Observations, weights_report
from rlmodel_studio.cli import analysing, options
from rlmodel_studio.cli.printing import say, say_json
from rlmodel_studio.files.source import Source
from rlmodel_studio.policy.model import Model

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
    options.add_path(parser, "; or a weight file")
    analysing.add_experience(parser)
    options.add_policy_options(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    opened = api.checkpoint_or_weight_file(args.path, args.best)
    if isinstance(opened, Model):
        models, source = [opened], None
    else:
        opened = opened.completed(args.config, args.env)
        models = [analysing.chosen_model(opened, name, args) for name in options.chosen_ids(opened, args)]
        source = opened.source
        options.warn_of_unused_answers(args, [model.policy for model in models])
    if not any(model.weights for model in models):
        models[0].runnable()  # It says why there are none.
    reports = {model.stored.id: _report(model, source, args) for model in models}
    if args.json:
        say_json({"policies": reports})
    else:
        say("\n\n".join(_text(name, report) for name, report in reports.items()))
    return int(any(report["findings"] for report in reports.values()))


def _report(model: Model, source: Source | None, args: argparse.Namespace) -> dict[str, Any]:
    with analysing.progress_bar("Checking the weights") as progress:
        report = weights_report(model, source, Observations(args.env, args.episode), progress)
    tensors = {
        weight.name: {"shape": list(weight.tensor.shape), "use": weight.use, **asdict(report.statistics[weight.name])}
        for weight in model.weights
    }
    return {"tensors": tensors, "findings": list(map(asdict, report.findings)), "not_checked": report.not_checked}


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
