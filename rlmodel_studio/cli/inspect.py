"""Shows what a checkpoint holds: release, algorithm, policies, spaces and config. For an experiment, its trials."""

import argparse
import json
import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import Any

from rlmodel_studio.cli import options
from rlmodel_studio.cli.loading import Loader
from rlmodel_studio.cli.printing import say, say_json
from rlmodel_studio.cli.tables import table_text
from rlmodel_studio.policy.provenance import RAY
from rlmodel_studio.workflows.inspect import inspect, time_ago

_WIDTH, _ERROR_LINES = 110, 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_path(parser, "; or an experiment")
    options.add_env(parser)
    options.add_policy_options(parser)
    parser.add_argument(
        "--group-by",
        action="append",
        metavar="KEY",
        help="compare groups of trials with the same value of this hyperparameter (default: of all but the seed)",
    )
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    loader = Loader(args)
    found = inspect(args.path, args.best, args.config, args.env, args.policy, loader, args.group_by)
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
        "release": "Ray" if report["library"] == RAY else "Written by",
        "algorithm": "Algorithm",
        "iteration": "Iteration",
        "env": "Environment",
    }
    if report["library"] != RAY:  # It counts steps, and no iterations.
        labels = {"timesteps" if key == "iteration" else key: label for key, label in labels.items()}
        labels["timesteps"] = "Steps"
        report = report | {"release": f"{report['library']} {report['release'] or ''}".strip()}
    yield from (row(label, report[key]) for key, label in labels.items())
    yield from (row("Note", note) for note in report["notes"])
    for name, policy in report["policies"].items():
        stack = f"{policy['stack']} API stack, " if policy["stack"] else ""
        yield f"\nPolicy {name} ({stack}{policy['framework']})"
        yield row("Observations", policy["observation_space"], "  ")
        yield row("Actions", policy["action_space"], "  ")
        yield row("Parameters", f"{policy['parameters']:,} ({len(policy['tensors'])} tensors stored)", "  ")
        if policy["filters"]:
            count = max(each["count"] for each in policy["filters"])
            yield row("Filter", f"{policy['filter_name']} over {count:,} observations", "  ")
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
    trials = report["trials"]
    rows: list[tuple[object, ...]] = [
        ("Trial", "Status", "Last row", "Iteration", "Steps", "Return", "Best", "Checkpoints", "Findings")
    ]
    for trial in trials:
        numbers = (trial["iteration"], trial["steps"], trial["return"], trial["best_return"], len(trial["checkpoints"]))
        found = ", ".join(finding["title"] for finding in trial["findings"])
        age = time_ago(trial["seconds_since_last_row"])
        rows.append((trial["label"], trial["status"], age, *("-" if each is None else each for each in numbers), found))
    yield table_text(rows)
    for trial in trials:
        if details := list(_detail_lines(trial)):
            yield from (f"\n{trial['label']}: {trial['path']}", *details)
    if groups := report.get("groups"):
        rows = [("Group", "Trials", "Return", "Std", "Lowest", "Highest", "Best")]
        keys = ("return", "return_std", "return_min", "return_max", "best_return")
        rows += [(group["label"], len(group["trials"]), *map(group.get, keys)) for group in groups]
        yield f"\n{table_text(rows)}"
    if unchecked := Counter(reason for trial in trials for reason in trial["not_checked"]):
        yield ""
        yield from (f"Not checked in {count} of {len(trials)}: {reason}." for reason, count in unchecked.items())
    if best := report["best"]:
        yield f"\nBest return, {best['return']:.2f}: {best['path']}"


def _detail_lines(trial: dict[str, Any]) -> Iterator[str]:
    for finding in trial["findings"]:
        yield textwrap.fill(finding["message"], _WIDTH, initial_indent="  ! ", subsequent_indent="    ")
    if trial["status"] == "failed" and trial["error"]:
        yield from (f"    | {line}" for line in trial["error"].splitlines()[-_ERROR_LINES:])
    if trial["note"]:
        yield f"  Note: {trial['note']}"
