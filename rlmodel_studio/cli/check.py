"""Reports what RLlib would refuse in a config, or silently ignore. Nothing in a file is run without --run."""

import argparse
import os
import sys
from typing import TYPE_CHECKING, Any

from rlmodel_studio.cli import options
from rlmodel_studio.cli.printing import say, say_json, stage_printer
from rlmodel_studio.progress import no_progress
from rlmodel_studio.workflows.check import Checked, CheckOptions, Run, check, check_several, is_project

if TYPE_CHECKING:
    from rlmodel_studio.rllib.configs.findings import Finding
    from rlmodel_studio.rllib.configs.report import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "a Python script, a YAML or JSON file, a checkpoint, or a folder of a project"
    parser.add_argument("config", metavar="CONFIG", help=about)
    parser.add_argument("more", metavar="MORE", nargs="*", default=[], help="more of them")
    options.add_release(parser)
    parser.add_argument("--env", metavar="ID", help="a well-known environment, whose spaces to build the network for")
    for name in ("observation", "action"):
        parser.add_argument(f"--{name}-space", metavar="SPACE", help=f"what print(env.{name}_space) shows")
    add_algorithm_and_run(parser)
    parser.add_argument("--python", metavar="EXE", help="with --run: the interpreter that has the script's Ray")
    parser.add_argument("--strict", action="store_true", help="fail also on unknown values, and if nothing was checked")
    parser.add_argument(
        "--skip-others", action="store_true", help="pass over files that hold no config, as in a folder"
    )
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="print the result as JSON")
    forms.add_argument("--sarif", action="store_true", help="print the findings as SARIF 2.1.0")


def add_algorithm_and_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--algorithm", metavar="NAME", help="the config's algorithm, such as PPO, if it does not say")
    about = "run this script of yours up to where it would train, and take its live config and real environment"
    parser.add_argument("--run", dest="runs_script", action="store_true", help=about)
    parser.add_argument("--args", metavar="TEXT", help="with --run: the script's arguments, as in --args='--size 8'")


def given_run(args: argparse.Namespace, python: str | None) -> Run | None:
    progress = stage_printer() if sys.stderr.isatty() else no_progress
    return Run.of(args.runs_script, args.args or "", python, progress)


def run(args: argparse.Namespace) -> int:
    consent = given_run(args, args.python)
    given = CheckOptions(args.algorithm, args.env, args.observation_space, args.action_space, args.strict, consent)
    first = args.config
    is_one = not (args.more or args.skip_others or is_project(first))
    checked = (
        Checked({first: check(first, args.ray, given)})
        if is_one
        else check_several([first, *args.more], args.ray, given, args.skip_others)
    )
    if args.sarif:
        say_json(checked.sarif())
    elif args.json:
        say_json(_data(checked.reports[first]) if is_one else _data_of_several(checked))
    elif is_one:
        _say_findings(checked.reports[first].findings, first)
        say(_outcome(checked.reports[first]))
    else:
        _say_several(checked)
    for failure in checked.failures:
        say(f"Error: {failure.message_in('command line')}", sys.stderr)
    is_empty = args.strict and not checked.reports and not args.skip_others
    return 2 if checked.failures else 1 if checked.findings or is_empty else 0


def _data(report: "Report") -> dict[str, Any]:
    total, unknown = report.coverage
    return {
        "findings": [finding.as_data() for finding in report.findings],
        "ray": report.release,
        "settings": total,
        "unknown": unknown,
        "checked": not report.checked_nothing,
        "notes": report.notes_in("command line"),
    }


def _data_of_several(checked: Checked) -> dict[str, Any]:
    return {
        "findings": [finding.as_data() for finding in checked.findings],
        "files": {path: _data(report) for path, report in checked.reports.items()},
        "unreadable": [failure.message_in("command line") for failure in checked.failures],
    }


def _outcome(report: "Report") -> str:
    return " ".join([f"{report.verdict}.", *report.notes_in("command line")])


def _say_findings(findings: list["Finding"], path: str) -> None:
    for finding in findings:
        file = _short(finding.file) if finding.file else path
        say(f"{file}{f':{finding.line}' if finding.line else ''}: {finding.severity}: {finding.key} [{finding.rule}]")
        say(f"  {finding.message}\n  Fix: {finding.fix}")


def _short(file: str) -> str:
    return file.removeprefix(os.path.join(os.getcwd(), ""))


def _say_several(checked: Checked) -> None:
    _say_findings(checked.findings, "")
    for path, report in checked.reports.items():
        say(f"{path}: {_outcome(report)}")
    if len(checked.reports) != 1:
        say(checked.verdict)
