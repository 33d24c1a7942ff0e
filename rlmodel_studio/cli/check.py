"""Reports what RLlib would refuse in a config, or silently ignore. Nothing in the file is run."""

import argparse

from rlmodel_studio.cli import options
from rlmodel_studio.cli.printing import say, say_json
from rlmodel_studio.workflows.check import check


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a Python script, a YAML or JSON file, or a checkpoint")
    options.add_release(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    report = check(args.config, args.ray)
    if args.json:
        total, unknown = report.coverage
        findings = [finding.as_data() for finding in report.findings]
        say_json(
            {"findings": findings, "ray": report.release, "settings": total, "unknown": unknown, "notes": report.notes}
        )
    else:
        for finding in report.findings:
            place = f"{args.config}:{finding.line}" if finding.line else args.config
            say(f"{place}: {finding.severity}: {finding.key} [{finding.rule}]")
            say(f"  {finding.message}\n  Fix: {finding.fix}")
        say(" ".join([f"{report.verdict}.", *report.notes]))
    return 1 if report.findings else 0
