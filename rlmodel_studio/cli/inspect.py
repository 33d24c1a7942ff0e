"""Shows what a checkpoint holds: release, algorithm, policies, spaces and config. For an experiment, its trials."""

import argparse
import json
from collections.abc import Iterator
from typing import Any

from rlmodel_studio.cli import options
from rlmodel_studio.cli.loading import Loader
from rlmodel_studio.cli.printing import say, say_json
from rlmodel_studio.workflows.inspect import inspect


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_path(parser, "; or an experiment")
    options.add_env(parser)
    options.add_policy_options(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    loader = Loader(args)
    found = inspect(args.path, args.best, args.config, args.env, args.policy, loader)
    loader.warn_of_unused_answers()
    report = found.data("command line")
    if args.json:
        say_json(report)
        return 0
    parts = []
    if found.trials:
        parts.append("\n".join(_trial_lines(report)))
    if found.checkpoint:
        parts.append("\n".join(_checkpoint_lines(report)))
    say("\n\n".join(parts))
    return 0


def _checkpoint_lines(report: dict[str, Any]) -> Iterator[str]:
    def row(label: str, value: Any, indent: str = "") -> str:
        text = "unknown" if value is None else f"{value:,}" if isinstance(value, int) else value
        return f"{indent + label:<16}{text}"

    labels = {
        "path": "Path",
        "release": "Ray",
        "algorithm": "Algorithm",
        "iteration": "Iteration",
        "env": "Environment",
    }
    yield from (row(label, report[key]) for key, label in labels.items())
    yield from (row("Note", note) for note in report["notes"])
    for name, policy in report["policies"].items():
        stack = f"{policy['stack']} API stack, " if policy["stack"] else ""
        yield f"\nPolicy {name} ({stack}{policy['framework']})"
        yield row("Observations", policy["observation_space"], "  ")
        yield row("Actions", policy["action_space"], "  ")
        yield row("Parameters", f"{policy['parameters']:,} ({len(policy['tensors'])} tensors stored)", "  ")
        if policy["filters"]:
            yield row("Filter", f"MeanStdFilter over {max(f['count'] for f in policy['filters']):,} observations", "  ")
        yield from (row("Note", assumption, "  ") for assumption in policy["assumptions"])
        yield row("Export", f"not yet: {policy['refusal']}" if policy["refusal"] else "ready", "  ")
    if report["config"]:
        yield "\nConfig"
        yield from _config_lines(report["config"], "  ")


def _config_lines(config: dict[str, Any], indent: str) -> Iterator[str]:
    for key, value in sorted(config.items(), key=lambda item: (item[0].startswith("_"), item[0])):
        if isinstance(value, dict) and value:
            yield f"{indent}{key}:"
            yield from _config_lines(value, indent + "  ")
        else:
            yield f"{indent}{key}: {json.dumps(value, ensure_ascii=False)}"


def _trial_lines(report: dict[str, Any]) -> Iterator[str]:
    def number(value: float | None, style: str) -> str:
        return "-" if value is None else format(value, style)

    rows = [("Trial", "Iteration", "Steps", "Return", "Checkpoints", "Hyperparameters")]
    for trial in report["trials"]:
        numbers = (number(trial["iteration"], ","), number(trial["steps"], ","), number(trial["return"], ".2f"))
        varied = ", ".join(f"{key}={value}" for key, value in trial["hyperparameters"].items())
        rows.append((trial["name"], *numbers, str(len(trial["checkpoints"])), varied))
    width = max(len(row[0]) for row in rows)
    yield from (f"{row[0]:<{width}}{''.join(f'{cell:>13}' for cell in row[1:-1])}  {row[-1]}".rstrip() for row in rows)
    yield from (f"Note: {trial['name']}: {trial['note']}" for trial in report["trials"] if trial["note"])
    if best := report["best"]:
        yield f"\nBest return, {number(best['return'], '.2f')}: {best['path']}"
