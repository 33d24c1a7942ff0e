"""Statistics of every tensor, and a check of the weights' health. Exits with 1 if the check finds something."""

import argparse
from dataclasses import asdict
from typing import Any

from rlmodel_studio.cli import options
from rlmodel_studio.cli.environment import chosen_environment, remember_env_python
from rlmodel_studio.cli.printing import progress_bar, say, say_json
from rlmodel_studio.cli.tables import table_text
from rlmodel_studio.policy.model import Model
from rlmodel_studio.workflows.experience import Observations
from rlmodel_studio.workflows.loading import chosen_ids
from rlmodel_studio.workflows.opening import open_checkpoint
from rlmodel_studio.workflows.runners import InProcess
from rlmodel_studio.workflows.weights import require_weights, weights_report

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
    options.add_experience(parser)
    options.add_policy_options(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    env, loader = chosen_environment(args)
    observations = Observations(env, args.episode, loader)
    checkpoint = open_checkpoint(args.path, args.best, args.config, env)
    models = loader.to_analyse(checkpoint, chosen_ids(checkpoint, args.policy))
    loader.warn_of_unused_answers()
    require_weights(models)
    reports = {model.stored.id: _report(model, observations) for model in models}
    remember_env_python(env)
    if args.json:
        say_json({"policies": reports})
    else:
        say("\n\n".join(_text(name, report) for name, report in reports.items()))
    return int(any(report["findings"] for report in reports.values()))


def _report(model: Model, observations: Observations) -> dict[str, Any]:
    with progress_bar("Checking the weights") as progress:
        report = weights_report(model, observations, InProcess(), progress)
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
    nothing = (
        "Nothing was found by the checks that could be made." if report["not_checked"] else "Nothing wrong was found."
    )
    health = [f"  ! {finding['message']}" for finding in report["findings"]] or [f"  {nothing}"]
    skipped = [f"  Not checked: {reason}." for reason in report["not_checked"]]
    table = table_text([("Tensor", "Shape", *_COLUMNS), *rows])
    return "\n".join([f"Policy: {policy_id}", table, "", "Health", *health, *skipped])
