"""Prints the layer table of each policy."""

import argparse
from dataclasses import replace

from rlmodel_studio.cli import options
from rlmodel_studio.cli.check import add_algorithm_and_run, given_run
from rlmodel_studio.cli.loading import Loader, open_checkpoint
from rlmodel_studio.cli.printing import say, say_json, say_notes, say_warnings
from rlmodel_studio.workflows.check import is_config, refuse_config_options
from rlmodel_studio.workflows.summary import checkpoint_summary, config_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_path(parser, "; or a config or weight file")
    parser.add_argument(
        "--env",
        metavar="ID",
        help="the environment whose spaces to take: for a checkpoint that stores none, or in place of a config's own",
    )
    options.add_release(parser)
    add_algorithm_and_run(parser)
    options.add_policy_options(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    loader, consent = Loader(args), given_run(args, args.python if args.runs_script else None)
    if is_config(args.path):
        answers = replace(loader.answers, env=args.env)
        summary = config_summary(args.path, args.ray, args.policy, answers, loader.code, args.algorithm, consent)
    else:
        refuse_config_options(args.algorithm, consent)
        summary = checkpoint_summary(open_checkpoint(args), args.policy, loader.answers, loader.code)
    loader.remember_python()
    say_notes(summary.notes_in("command line"))
    say_warnings(summary.warnings)
    if args.json:
        say_json(summary.data())
    else:
        say(str(summary))
    return 0
