"""Runs a Tune search from a config. A script is run up to where it starts training. Ctrl+C saves and stops."""

import argparse
import sys
from pathlib import Path

from rlmodel_studio.cli import options, pretrained, searching
from rlmodel_studio.cli.printing import say
from rlmodel_studio.errors import StudioError
from rlmodel_studio.workflows.check import check
from rlmodel_studio.workflows.import_weights import Choices
from rlmodel_studio.workflows.sweep import DEFAULT_ITERATIONS, Request, default_out, prepare


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", type=Path, help="a Python script, or a YAML or JSON file")
    parser.add_argument("--weights", metavar="FILE", help="start every trial from this weight file or checkpoint")
    parser.add_argument("--out", metavar="DIR", help="the experiment's folder; by default a new one in ~/ray_results")
    about = f"stop each trial here; by default as the config says, or else at {DEFAULT_ITERATIONS}"
    parser.add_argument("--iterations", metavar="N", type=searching.count, help=about)
    parser.add_argument(
        "--samples", metavar="N", type=searching.count, help="Tune's num_samples; by default the config's"
    )
    about = "save each trial at every Nth iteration; by default as the config says, and at the end"
    parser.add_argument("--checkpoint-every", metavar="N", type=searching.count, help=about)
    pretrained.add_arguments(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    has_mapping = args.freeze or args.policy or args.from_policy or pretrained.choices(args) != Choices()
    if has_mapping and not args.weights:
        raise StudioError(args.config, "mapping options are given, but no weights", "Add --weights FILE.")
    weights = pretrained.weights(args.weights, args) if args.weights else None
    out = args.out or str(default_out(args.config))
    limits = args.iterations, args.samples
    search = prepare(Request(args.config, out, weights, *limits, args.address, args.code, args.checkpoint_every))
    for finding in check(args.config).findings:
        say(f"{args.config}:{finding.line}: {finding.severity}: {finding.key}: {finding.message}", sys.stderr)
    return searching.say_result(searching.follow(search), args.json)
