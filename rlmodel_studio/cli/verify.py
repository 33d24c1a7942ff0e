"""Runs an export in its own runtime and compares it with an episode. An export is a program: verify only your own."""

import argparse

from rlmodel_studio.cli import options
from rlmodel_studio.cli.export import add_gate, report_data
from rlmodel_studio.cli.printing import say, say_json, say_progress
from rlmodel_studio.workflows.environment import EnvChoice, config_value
from rlmodel_studio.workflows.export import SeveralReports
from rlmodel_studio.workflows.precision import Gate
from rlmodel_studio.workflows.verify_gate import verify_with_gate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the folder that `export` wrote, or one policy's part of it")
    parser.add_argument("--against", metavar="EPISODE.npz", help="your own recorded episode; see docs/export.md")
    add_gate(parser)
    options.add_environment(parser)
    parser.add_argument("--python", metavar="EXE", help="run the environment in this interpreter")
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    config = {key: config_value(text) for key, text in args.env_config}
    gate = Gate(args.min_agreement, args.max_return_loss)
    choice = EnvChoice.of(args.env, args.python, config, dict(args.agent))
    report = verify_with_gate(args.folder, args.against, gate, choice, say_progress)
    if not args.json:
        say(str(report))
    elif isinstance(report, SeveralReports):
        say_json({"policies": {policy_id: report_data(part) for policy_id, part in report.policies.items()}})
    else:
        say_json(report_data(report))
    return 0
