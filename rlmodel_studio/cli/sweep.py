"""Runs a Tune search from a config. A Python config is run, up to where it starts training. Ctrl+C cancels."""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

from rlmodel_studio.cli import options, pretrained
from rlmodel_studio.cli.printing import say, say_json
from rlmodel_studio.errors import StudioError
from rlmodel_studio.workflows.check import check
from rlmodel_studio.workflows.import_weights import Choices
from rlmodel_studio.workflows.sweep import DEFAULT_ITERATIONS, Request, default_out, prepare


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", type=Path, help="a Python script, or a YAML or JSON file")
    parser.add_argument("--weights", metavar="FILE", help="start every trial from this weight file or checkpoint")
    parser.add_argument("--out", metavar="DIR", help="the experiment's folder; by default a new one in ~/ray_results")
    about = f"stop each trial here; by default as the config says, or else at {DEFAULT_ITERATIONS}"
    parser.add_argument("--iterations", metavar="N", type=_count, help=about)
    parser.add_argument("--samples", metavar="N", type=_count, help="Tune's num_samples; by default the config's")
    pretrained.add_arguments(parser)
    options.add_json(parser)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def run(args: argparse.Namespace) -> int:
    has_mapping = args.freeze or args.policy or args.from_policy or pretrained.choices(args) != Choices()
    if has_mapping and not args.weights:
        raise StudioError(args.config, "mapping options are given, but no weights", "Add --weights FILE.")
    weights = pretrained.weights(args.weights, args) if args.weights else None
    out = args.out or str(default_out(args.config))
    search = prepare(Request(args.config, out, weights, args.iterations, args.samples, args.address, args.code))
    for finding in check(args.config).findings:
        say(f"{args.config}:{finding.line}: {finding.severity}: {finding.key}: {finding.message}", sys.stderr)
    result = pretrained.follow(search, args.config)
    if args.json:
        trials = [{key: value for key, value in asdict(trial).items() if key != "looks"} for trial in result.trials]
        say_json({"folder": result.folder, "cancelled": result.cancelled, "trials": trials})
    else:
        where = f"The results are in {result.folder}" if result.folder else "Nothing was written."
        say("\n".join([*map(pretrained.trial_line, result.trials), where]))
    return 130 if result.cancelled else int(any(trial.error for trial in result.trials))
