"""Writes a checkpoint again for the installed Ray, restores it there, and compares its actions with the source's."""

import argparse
import sys
from pathlib import Path

from rlmodel_studio.cli import options
from rlmodel_studio.cli.loading import Loader, open_checkpoint
from rlmodel_studio.cli.printing import say, say_json, say_progress
from rlmodel_studio.errors import StudioError
from rlmodel_studio.workflows.runner_choice import runner_at
from rlmodel_studio.workflows.upgrade import (
    Options,
    UserFile,
    carried_policies,
    plan,
    setting_value,
    upgrade,
    upgrade_output,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_path(parser)
    parser.add_argument("--out", metavar="DIR", help="the new checkpoint's folder; a dry run needs none")
    parser.add_argument("--dry-run", action="store_true", help="show the report, and write nothing")
    parser.add_argument("--local", action="store_true", help="ask for no GPU and no remote EnvRunner or Learner")
    pairs = {
        "set": ("KEY=VALUE", "set a config key, such as num_env_runners=2, env=CartPole-v1 or input=PATH"),
        "agent": ("AGENT=POLICY", "the policy that an agent uses; AGENT may be a pattern such as 'red_*'"),
    }
    for name, (form, about) in pairs.items():
        parser.add_argument(
            f"--{name}", metavar=form, action="append", default=[], type=options.key_and_value, help=about
        )
    about = "run this file of mine, and take from it `env`, `policy_mapping_fn` and what else the report asks for"
    parser.add_argument("--code", metavar="FILE", type=Path, help=about)
    parser.add_argument("--force", action="store_true", help="replace DIR if it holds an earlier upgrade")
    parser.add_argument("--address", help="build and check the checkpoint on this Ray cluster")
    options.add_env(parser)
    options.add_policy_options(parser, with_code=False)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    if args.out is None and not args.dry_run:
        raise StudioError(args.path, "no folder is given for the upgrade", "Give --out DIR, or --dry-run.")
    checkpoint, loader = open_checkpoint(args), Loader(args, runs_code=False)
    policies = carried_policies(checkpoint, args.policy, loader)
    loader.warn_of_unused_answers()
    settings = {key: setting_value(text) for key, text in args.set}
    code = UserFile.read(args.code.expanduser()) if args.code else None
    planned = plan(checkpoint, policies, Options(settings, args.local, dict(args.agent), code))
    output = None if args.dry_run else upgrade_output(args.out, args.force, checkpoint.path)
    if not args.json:
        say(f"{planned.report.details()}\n")
        sys.stdout.flush()
    report = upgrade(planned, output, runner_at(args.address), say_progress) if output else planned.report
    if args.json:
        say_json(report.data() | {"folder": str(output.folder) if output else None})
        return 0
    for note in report.notes[len(planned.report.notes) :]:
        say(f"Note: {note}")
    say(report.verdict)
    if output:
        folder = str(output.folder)
        say(f"Restore it with Algorithm.from_checkpoint({folder!r}), or run its config.py to resume under Tune.")
    return 0
