"""Writes the whole policy, from raw observation to action, and verifies it in the format's own runtime."""

import argparse
import sys
from dataclasses import asdict
from functools import partial
from typing import Any

from rlmodel_studio.cli import options
from rlmodel_studio.cli.printing import say, say_json
from rlmodel_studio.exports.formats import FORMATS
from rlmodel_studio.exports.isolation import in_fit_process
from rlmodel_studio.exports.job import Bundle, ExportReport, build_export, export_output, write_exports
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.rllib.architectures.spec import TraceOptions

_SWITCHES = {
    "sample": "draw actions from the policy's distribution",
    "feed-prev-action": "take the previous action as an input, for callers who override actions",
    "actor-only": "leave out the value output and its layers",
    "bare": "the network alone, without preprocessing, filter or unsquashing",
    "force": "replace DIR if it holds an earlier export",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_path(parser)
    parser.add_argument("--out", metavar="DIR", required=True, help="several policies go to DIR/<id>")
    parser.add_argument("--format", choices=FORMATS, default="savedmodel", help="default: savedmodel")
    for name, about in _SWITCHES.items():
        parser.add_argument(f"--{name}", action="store_true", help=about)
    parser.add_argument("--address", help="run the exports on this Ray cluster")
    options.add_env(parser)
    options.add_policy_options(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    checkpoint = options.open_checkpoint(args)
    ids = options.chosen_ids(checkpoint, args)
    fixed = [name for name in ids if checkpoint.stored(name).is_fixed]
    if len(fixed) < len(ids):
        for name in fixed:
            say(f"Note: policy {name} has no weights, so it is left out.", sys.stderr)
    else:
        fixed = []
    policies = [options.chosen_policy(checkpoint, name, args) for name in ids if name not in fixed]
    options.warn_of_unused_answers(args, policies)
    trace = TraceOptions(args.sample, args.feed_prev_action, args.actor_only, args.bare)
    for policy in policies:
        policy.trace(trace)  # every refusal comes before any slow work
    output = export_output(args.out, args.force, checkpoint.path)

    if args.address:
        bundles = _on_cluster(policies, args.format, trace, args.address)
    else:
        bundles = [
            in_fit_process(args.format, build_export, p, args.format, trace, partial(_progress, p.id)) for p in policies
        ]
    keys = [policy.id if len(ids) > 1 else None for policy in policies]
    reports = write_exports(dict(zip(keys, bundles, strict=True)), output)
    if args.json:
        say_json(
            {"policies": {policy.id: report_data(report) for policy, report in zip(policies, reports, strict=True)}}
        )
    else:
        say("\n\n".join(f"{report}\nTo use it, see {report.folder / 'example.py'}" for report in reports))
    return 0


def report_data(report: ExportReport) -> dict[str, Any]:
    return asdict(report) | {"folder": str(report.folder), "warnings": report.warnings}


def _progress(policy_id: str, fraction: float, message: str) -> None:
    if sys.stderr.isatty():
        say(f"{fraction:4.0%}  {policy_id}: {message}", sys.stderr)


def _on_cluster(policies: list[Policy], format_name: str, trace: TraceOptions, address: str) -> list[Bundle]:
    from rlmodel_studio.exports.lane import export_job
    from rlmodel_studio.jobs.messages import Done, Failed
    from rlmodel_studio.jobs.runner import run_all

    jobs = [export_job(policy, format_name, trace) for policy in policies]
    bundles = {}
    for job, event in run_all(jobs, address):
        if isinstance(event, Failed):
            raise event.error
        if isinstance(event, Done):
            bundles[job.id] = event.result
    return [bundles[job.id] for job in jobs]
