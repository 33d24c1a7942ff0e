"""Runs an export in its own runtime and compares it with an episode. An export is a program: verify only your own."""

import argparse

from rlmodel_studio.cli import options
from rlmodel_studio.cli.export import report_data
from rlmodel_studio.cli.printing import say, say_json
from rlmodel_studio.workflows.export import SeveralReports, verify


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the folder that `export` wrote, or one policy's part of it")
    parser.add_argument("--against", metavar="EPISODE.npz", help="your own recorded episode; see docs/export.md")
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    report = verify(args.folder, args.against)
    if not args.json:
        say(str(report))
    elif isinstance(report, SeveralReports):
        say_json({"policies": {policy_id: report_data(part) for policy_id, part in report.policies.items()}})
    else:
        say_json(report_data(report))
    return 0
