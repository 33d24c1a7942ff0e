"""What `import-weights` and `sweep` share: the mapping's arguments, and a search followed in the terminal."""

import argparse
import signal
import sys
from functools import partial
from pathlib import Path

from rlmodel_studio.cli.options import key_and_value
from rlmodel_studio.cli.printing import say, say_notes
from rlmodel_studio.workflows.import_weights import Choices
from rlmodel_studio.workflows.sweep import Result, Search, TrialState, Update, Weights


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("mapping")
    group.add_argument("--policy", metavar="ID", help="the policy that gets the weights, where there are several")
    group.add_argument("--from-policy", metavar="ID", help="the policy that gives them, where FILE has several")
    group.add_argument("--mapping", metavar="JSON", type=Path, help="a saved mapping, in place of the proposed one")
    pair = partial(key_and_value, form="TARGET=SOURCE")
    many = {"action": "append", "dest": "layers", "default": []}
    group.add_argument("--map", metavar="TARGET=SOURCE", type=pair, help="load this layer from that one", **many)  # type: ignore[arg-type]
    group.add_argument("--skip", metavar="TARGET", type=lambda name: (name, None), help="leave this layer", **many)  # type: ignore[arg-type]
    group.add_argument("--backbone", action="store_true", help="leave the output layers as they are")
    group.add_argument("--copy-to-critic", action="store_true", help="give a separate critic the actor's layers too")
    about = "for a config: keep this loaded layer from training; either side's name, its start, or a pattern with *"
    group.add_argument("--freeze", metavar="LAYER", action="append", default=[], help=about)
    parser.add_argument("--address", help="run on this Ray cluster")
    parser.add_argument(
        "--code", metavar="FILE", type=Path, help="run this file first, to register an environment or define a model"
    )


def choices(args: argparse.Namespace) -> Choices:
    return Choices(args.mapping, tuple(args.layers), args.backbone, args.copy_to_critic)


def weights(file: str, args: argparse.Namespace) -> Weights:
    return Weights(file, choices(args), tuple(args.freeze), args.policy, args.from_policy)


def follow(search: Search, config: Path) -> Result:
    """Runs a search and prints its trials. Ctrl+C or SIGTERM cancels it, and Ctrl+C after that ends it at once."""
    shown: dict[str, TrialState] = {}

    def cancel(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        search.cancel()

    def report(update: Update) -> None:
        say_notes(update.notes)
        changed = [trial for trial in update.trials if shown.get(trial.name) != trial]
        shown.update((trial.name, trial) for trial in changed)
        for line in [trial_line(trial) for trial in changed] if update.trials else [update.message]:
            say(f"{update.fraction:4.0%}  {line}", sys.stderr)

    if config.suffix.lower() == ".py":
        say(f"Running {config} up to where it starts training.", sys.stderr)
    before = {number: signal.signal(number, cancel) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        return search.run(report)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def trial_line(trial: TrialState) -> str:
    parts = [trial.status, f"iteration {trial.iteration}"]
    if trial.episode_return is not None:
        parts.append(f"return {trial.episode_return:.4g}")
    settings = ", ".join(f"{key}={value}" for key, value in trial.settings.items())
    title = f"{trial.name} ({settings})" if settings else trial.name
    line = f"{title}: {', '.join(parts)}"
    return f"{line}: {trial.error}" if trial.error else line
