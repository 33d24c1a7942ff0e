"""Writes the whole policy, from raw observation to action, and verifies it in the format's own runtime."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any

from rlmodel_studio.cli import options
from rlmodel_studio.cli.environment import chosen_environment, remember_env_python
from rlmodel_studio.cli.printing import say, say_json, say_notes, say_progress, say_warnings
from rlmodel_studio.workflows.export import (
    FORMAT_TITLES,
    PRECISIONS,
    TARGET_TITLES,
    ExportOptions,
    export,
    export_output,
    select,
    set_aside,
    settled,
)
from rlmodel_studio.workflows.opening import open_checkpoint
from rlmodel_studio.workflows.precision import Gate, Proving, with_precision
from rlmodel_studio.workflows.runner_choice import runner_at
from rlmodel_studio.workflows.wrappers import Folding, with_wrappers

if TYPE_CHECKING:
    from rlmodel_studio.exports.report import ExportReport


_SWITCHES = {
    "sample": "draw actions from the policy's distribution",
    "feed-prev-action": "take the previous action as an input, for callers who override actions",
    "actor-only": "leave out the value output and its layers",
    "bare": "the network alone, without preprocessing, filter or unsquashing",
    "valid": "add an output that is false for an observation with NaN or infinity, which is then read as 0",
    "noise-input": "sample with random numbers that the caller gives, so that a step can be replayed",
    "float32": "leave no float64 in the model, nor in its inputs",
    "force": "replace DIR if it holds an earlier export",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_path(parser)
    parser.add_argument("--out", metavar="DIR", required=True, help="several policies go to DIR/<id>")
    parser.add_argument("--format", choices=FORMAT_TITLES, default="savedmodel", help="default: savedmodel")
    parser.add_argument("--target", choices=TARGET_TITLES, help="write what this program needs, in its own format")
    about = "give an input or output another name"
    pair = partial(options.key_and_value, form="OLD=NEW")
    parser.add_argument("--rename", metavar="OLD=NEW", action="append", default=[], type=pair, help=about)
    parser.add_argument("--name", metavar="PREFIX", help="the prefix of the names in generated C (default: policy)")
    about = "store the kernels smaller, if the policy then passes a gate; for onnx, litert and c (default: float32)"
    parser.add_argument("--precision", choices=PRECISIONS, default="float32", help=about)
    add_gate(parser, " (default: 0.95)", " (default: 0.01)")
    about = "paired episodes for that gate (default: 25, and up to 400 while a loss may be chance)"
    parser.add_argument("--episodes", metavar="N", type=int, help=about)
    about = "recorded observations to calibrate and gate a precision on, in place of an environment"
    parser.add_argument("--episode", metavar="FILE.npz", help=about)
    for name, about in _SWITCHES.items():
        parser.add_argument(f"--{name}", action="store_true", help=about)
    parser.add_argument("--address", help="run the exports on this Ray cluster")
    about = "put the environment's wrappers into the export (default: only those that were saved with the checkpoint)"
    parser.add_argument("--fold-wrappers", action=argparse.BooleanOptionalAction, help=about)
    options.add_environment(parser)
    options.add_policy_options(parser)
    options.add_json(parser)


def add_gate(parser: argparse.ArgumentParser, agreement_default: str = "", loss_default: str = "") -> None:
    about = f"of steps with the right action, from 0 to 1{agreement_default}"
    parser.add_argument("--min-agreement", metavar="SHARE", type=float, help=about)
    about = f"of the float32 policy's return, from 0 to 1{loss_default}"
    parser.add_argument("--max-return-loss", metavar="SHARE", type=float, help=about)


def run(args: argparse.Namespace) -> int:
    asked = settled(_export_options(args))
    gate, runner = Gate(args.min_agreement, args.max_return_loss), runner_at(args.address)
    choice, loader = chosen_environment(args, python_is_for_env=args.fold_wrappers or args.precision != "float32")
    proving = Proving(gate, choice, args.episode, args.episodes, loader)
    checkpoint = open_checkpoint(args.path, args.best, args.config, choice)
    selection = select(checkpoint, args.policy, loader)
    output = export_output(args.out, args.force, checkpoint.path)
    selection = with_wrappers(selection, checkpoint, Folding(args.fold_wrappers, choice), args.bare)
    selection = with_precision(selection, checkpoint, asked, proving, runner, say_progress)
    remember_env_python(choice)
    say_notes(selection.notes)
    say_warnings(selection.warnings)
    with set_aside(selection, args.address) as selection:
        del checkpoint  # the last hold on its bytes
        reports = export(selection, output, asked, runner, say_progress)
    if args.json:
        ids = [policy.id for policy in selection.policies]
        say_json({"policies": dict(zip(ids, map(report_data, reports), strict=True))})
    else:
        say("\n\n".join(f"{report}\nTo use it, see {_guide_to(report)}" for report in reports))
    return 0


def _guide_to(report: ExportReport) -> str:
    return "docs/deployment.md" if report.target else str(report.example)


def _export_options(args: argparse.Namespace) -> ExportOptions:
    return ExportOptions(
        format=args.format,
        target=args.target,
        sample=args.sample,
        feed_prev_action=args.feed_prev_action,
        actor_only=args.actor_only,
        bare=args.bare,
        valid=args.valid,
        noise_input=args.noise_input,
        float32=args.float32,
        rename=dict(args.rename),
        precision=args.precision,
        name=args.name,
    )


def report_data(report: ExportReport) -> dict[str, Any]:
    derived = {"verified": report.verified, "warnings": report.warnings}
    return asdict(report) | {"folder": str(report.folder), "verification": report.verification.as_data()} | derived
