"""Puts pretrained weights into a copy of a checkpoint, or gives the line that starts a config's trials from them."""

from __future__ import annotations

import argparse
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlmodel_studio.cli import options, pretrained
from rlmodel_studio.cli.loading import given_spaces
from rlmodel_studio.cli.printing import say, say_json
from rlmodel_studio.cli.searching import follow
from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.refusals import CodeNeeded, NotRecognised, SpacesNeeded
from rlmodel_studio.workflows.check import is_config
from rlmodel_studio.workflows.import_weights import WEIGHT_FORMATS, Import, into_checkpoint, into_config, read_source
from rlmodel_studio.workflows.opening import open_checkpoint
from rlmodel_studio.workflows.sweep import Request, prepare

if TYPE_CHECKING:
    from rlmodel_studio.transfer.blocks import Net


_BY_RUNNING = "call rlmodel_studio.warm_start(config, FILE) in the script, or use --prove without --out."
_ONLY_SHOWN = "Nothing was written; add --out DIR."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=f"a {WEIGHT_FORMATS} file, a checkpoint or an agent")
    parser.add_argument("--into", metavar="PATH|CONFIG", required=True, help="a checkpoint, or a config file")
    about = "where the copy and the mapping go; without it the mapping is only shown"
    parser.add_argument("--out", metavar="DIR", type=Path, help=about)
    parser.add_argument("--force", action="store_true", help="replace DIR if it holds an earlier import")
    about = "for a config: run it at learning rate 0, and compare the weights inside each runner's first sample"
    parser.add_argument("--prove", action="store_true", help=about)
    parser.add_argument("--best", metavar="METRIC", help="take the best checkpoint of the experiment PATH")
    for name in ("observation", "action"):
        parser.add_argument(f"--{name}-space", metavar="SPACE", help="where the target does not tell it")
    pretrained.add_arguments(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    source = read_source(args.file, args.from_policy, args.normalizer)
    data = _into_config(source, args) if is_config(args.into) else _into_checkpoint(source, args)
    if args.json:
        say_json(data)
    return int(data.get("proved") is False)


def _shown(planned: Import, args: argparse.Namespace) -> dict[str, Any]:
    """Prints the mapping, raises if it is not settled, and gives its data."""
    data = planned.data()
    if not args.json:
        say("\n".join([planned.table(), *(f"Warning: {text}" for text in data["warnings"])]))
        sys.stdout.flush()
    planned.mapping.check()
    return data


def _into_checkpoint(source: Net, args: argparse.Namespace) -> dict[str, Any]:
    if args.freeze or args.prove or args.address or args.code:
        cause = "--freeze, --prove, --address and --code are for a config, and this is a checkpoint"
        raise StudioError(args.into, cause, "Leave them out, or give a config file.")
    checkpoint = open_checkpoint(args.into, args.best)
    planned = into_checkpoint(source, checkpoint, args.policy, given_spaces(args), pretrained.choices(args))
    data = _shown(planned, args)
    data["checkpoint"] = str(planned.write_copy(planned.output(args.out, args.force))) if args.out else None
    if not args.json:
        say(f"Restore from {data['checkpoint']}" if args.out else _ONLY_SHOWN)
    return data


def _into_config(source: Net, args: argparse.Namespace) -> dict[str, Any]:
    config, data = Path(args.into), dict[str, Any]()
    try:
        planned = into_config(source, config, args.policy, given_spaces(args), pretrained.choices(args), args.code)
    except (NotRecognised, SpacesNeeded) as error:
        if args.out or not args.prove:
            next_step = f"Instead, {_BY_RUNNING}"
            if isinstance(error, CodeNeeded):
                next_step = "Give the model's file with --code FILE."
            elif isinstance(error, SpacesNeeded):
                next_step = f"Give --observation-space and --action-space; or {_BY_RUNNING}"
            raise StudioError(error.subject, error.cause, next_step) from error
    else:
        data = _shown(planned, args)
        planned.mapping.frozen(args.freeze)
        if args.out:
            output = planned.output(args.out, args.force)
            data["line"] = planned.write_start(
                output, args.file, args.freeze, args.policy, args.from_policy, args.normalizer
            )
        if not args.json and (args.out or not args.prove):
            say(f"Add this as the last change to the config:\n  {data['line']}" if args.out else _ONLY_SHOWN)
    if args.prove:
        request = Request(config, None, pretrained.weights(args.file, args), address=args.address, code=args.code)
        result = follow(prepare(request))
        if result.cancelled:
            raise KeyboardInterrupt
        data |= {"proved": result.is_proof, "trials": [asdict(trial) for trial in result.trials]}
        if not args.json:
            say(result.proof_text())
    return data
