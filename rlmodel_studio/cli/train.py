"""Trains on from a checkpoint of any release under the installed Ray. Ctrl+C saves a checkpoint and stops."""

import argparse
import sys
from pathlib import Path

from rlmodel_studio.cli import options, searching
from rlmodel_studio.cli.loading import Loader, open_checkpoint
from rlmodel_studio.cli.printing import say, say_progress
from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.workflows import train
from rlmodel_studio.workflows.runners import InProcess
from rlmodel_studio.workflows.sweep import DEFAULT_ITERATIONS
from rlmodel_studio.workflows.upgrade import Options, Plan, UserFile, carried_policies, plan, setting_value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_path(parser)
    parser.add_argument("--out", metavar="DIR", help="the new run's folder; by default a new one in ~/ray_results")
    about = f"how many more iterations to train (default: {DEFAULT_ITERATIONS})"
    parser.add_argument("--iterations", metavar="N", type=searching.count, default=DEFAULT_ITERATIONS, help=about)
    every = train.DEFAULT_CHECKPOINT_EVERY
    about = f"save at every Nth iteration, and at the end (default: {every})"
    parser.add_argument("--checkpoint-every", metavar="N", type=searching.count, default=every, help=about)
    pairs = {
        "set": ("KEY=VALUE", "change a setting, such as lr=1e-4"),
        "agent": ("AGENT=POLICY", "the policy that an agent uses; AGENT may be a pattern such as 'red_*'"),
    }
    for name, (form, about) in pairs.items():
        parser.add_argument(
            f"--{name}", metavar=form, action="append", default=[], type=options.key_and_value, help=about
        )
    parser.add_argument("--local", action="store_true", help="ask for no GPU and no remote EnvRunner or Learner")
    about = "run this file of mine first, for the environment and what else the checkpoint does not hold"
    parser.add_argument("--code", metavar="FILE", type=Path, help=about)
    about = "let RLlib restore it with its own modules and callbacks; this runs the checkpoint's pickles"
    parser.add_argument("--as-saved", action="store_true", help=about)
    options.add_env(parser)
    options.add_policy_options(parser, with_code=False)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    checkpoint = open_checkpoint(args)
    settings = {key: setting_value(text) for key, text in args.set}
    code = UserFile.read(args.code.expanduser()) if args.code else None
    chosen = Options(settings, args.local, dict(args.agent), code)
    wanted = train.Run(args.out or str(train.default_out(checkpoint)), args.iterations, args.checkpoint_every)
    if args.as_saved and args.policy:
        raise StudioError(args.path, "--as-saved restores all of its policies", "Leave out --policy.")
    if args.as_saved:
        search = train.as_saved(checkpoint, chosen, wanted)
    else:
        planned = _plan(checkpoint, chosen, args)
        say(f"{planned.report.details()}\n", sys.stderr)
        search = train.after_upgrade(checkpoint, planned, wanted, InProcess(), say_progress)
    return searching.say_result(searching.follow(search), args.json)


def _plan(checkpoint: Checkpoint, chosen: Options, args: argparse.Namespace) -> Plan:
    loader = Loader(args, runs_code=False)
    try:
        planned = plan(checkpoint, carried_policies(checkpoint, args.policy, loader), chosen)
    except StudioError as refusal:
        raise train.with_way_out(refusal, checkpoint) from None
    loader.warn_of_unused_answers()
    return planned
