"""Shows what a checkpoint holds: release, algorithm, policies, spaces and config. For an experiment, its trials."""

import argparse
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from rlmodel_studio import api
from rlmodel_studio.cli import options
from rlmodel_studio.cli.printing import say, say_json
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.addresses import open_file, open_source
from rlmodel_studio.files.source import is_within
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.summary import layers_from_names
from rlmodel_studio.rllib.architectures.spec import TraceOptions
from rlmodel_studio.rllib.checkpoints.locate import NoCheckpoint, SeveralCheckpoints

if TYPE_CHECKING:
    from rlmodel_studio.rllib.experiments.scan import Trial


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_path(parser, "; or an experiment")
    options.add_env(parser)
    options.add_policy_options(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    """An experiment of one trial is shown both ways: as its table, and as its latest checkpoint."""
    report: dict[str, Any] = {}
    parts: list[str] = []
    try:
        checkpoint = options.open_checkpoint(args)
    except (SeveralCheckpoints, NoCheckpoint):
        checkpoint, trials = None, _trials(args.path)
        if not trials:
            raise
    else:
        trials = [] if args.best else [trial for trial in _trials(args.path, checkpoint) if trial.summary.rows]
    if trials:
        from rlmodel_studio.rllib.experiments.report import trials_report

        report |= trials_report(trials)
        parts.append("\n".join(_trial_lines(report)))
    if checkpoint:
        keys = ("path", "kind", "release", "algorithm", "iteration", "timesteps", "env", "notes")
        report |= {key: getattr(checkpoint, key) for key in keys}
        built: list[Policy] = []
        names = options.chosen_ids(checkpoint, args)
        report["policies"] = {name: _policy(checkpoint, name, args, built) for name in names}
        report["config"] = checkpoint.config
        parts.append("\n".join(_checkpoint_lines(report)))
        options.warn_of_unused_answers(args, built)
    if args.json:
        say_json(report)
    else:
        say("\n\n".join(parts))
    return 0


def _trials(path: str, opened: api.OpenCheckpoint | None = None) -> "list[Trial]":
    """The trials below the path. There are none if it is the opened checkpoint's own trial, or lies inside that."""
    if opened and not is_within(str(opened.source.parent), str(open_file(path))):
        return []
    from rlmodel_studio.rllib.experiments.scan import find_trials

    source = open_source(path)
    return [trial for trial in find_trials(source) if not opened or str(trial.source) != str(source)]


def _policy(checkpoint: api.OpenCheckpoint, name: str, args: argparse.Namespace, built: list[Policy]) -> dict[str, Any]:
    """Adds the policy to `built`, if it can be built."""
    stored, refusal, assumptions = checkpoint.stored(name), None, list[str]()
    spaces, layers = (stored.observation_space, stored.action_space), layers_from_names(stored.tensors)
    try:
        policy = options.chosen_policy(checkpoint, name, args)
        built.append(policy)
        spaces, layers = (policy.observation_space, policy.action_space), policy.layers
        assumptions = list(policy.assumptions)
        policy.require_finite(policy.trace(TraceOptions()))
    except StudioError as error:
        refusal = f"{error.cause}. {error.next_step_in('command line')}"
    return {
        "stack": stored.stack,
        "framework": stored.framework,
        "observation_space": spaces[0] and str(spaces[0]),
        "action_space": spaces[1] and str(spaces[1]),
        "parameters": sum(layer.parameters for layer in layers),
        "refusal": refusal,
        "assumptions": assumptions,
        "filters": [
            {"agent": agent, "count": stats.count, "mean": stats.mean.tolist(), "std": stats.deviation.tolist()}
            for agent, state in stored.filters.items()
            for stats in state.stats
        ],
        "tensors": {key: list(tensor.shape) for key, tensor in stored.tensors.items()},
        "model_config": stored.model_config,
    }


def _checkpoint_lines(report: dict[str, Any]) -> Iterator[str]:
    def row(label: str, value: Any, indent: str = "") -> str:
        return (
            f"{indent + label:<16}{'unknown' if value is None else f'{value:,}' if isinstance(value, int) else value}"
        )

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
        yield f"\nPolicy {name} ({policy['stack']} API stack, {policy['framework']})"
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
