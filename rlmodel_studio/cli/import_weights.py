"""Puts pretrained weights into a copy of a checkpoint, or gives the line that starts a config's trials from them."""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rlmodel_studio import api
from rlmodel_studio.cli import options, pretrained
from rlmodel_studio.cli.printing import say, say_json
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.weights.read import FORMATS
from rlmodel_studio.policy.refusals import CodeNeeded, NotRecognised, SpacesNeeded
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.rllib.configs.kinds import is_config_file
from rlmodel_studio.rllib.custom_models.configs import custom_config_net
from rlmodel_studio.rllib.loading.from_config import Environment
from rlmodel_studio.rllib.pretrained.for_config import config_net, write_start
from rlmodel_studio.rllib.pretrained.patch import Destination, import_output, write_copy
from rlmodel_studio.rllib.sweep.messages import Request
from rlmodel_studio.spaces.text import parse_space
from rlmodel_studio.transfer import review
from rlmodel_studio.transfer.blocks import Net
from rlmodel_studio.transfer.mapping import Mapping
from rlmodel_studio.transfer.nets import read_net, stored_net, stored_policy

_BY_RUNNING = "call rlmodel_studio.warm_start(config, FILE) in the script, or use --prove without --out."
_ONLY_SHOWN = "Nothing was written; add --out DIR."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=f"a {FORMATS} file, or a checkpoint")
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
    source = read_net(args.file, args.from_policy)
    is_config = "://" not in args.into and is_config_file(Path(args.into))
    data = _into_config(source, args) if is_config else _into_checkpoint(source, args)
    if args.json:
        say_json(data)
    return int(data.get("proved") is False)


def _shown(mapping: Mapping, notes: list[str], args: argparse.Namespace) -> dict[str, Any]:
    data = review.report(mapping, notes)
    if not args.json:
        say("\n".join([review.table(mapping), *(f"Warning: {text}" for text in data["warnings"])]))
        sys.stdout.flush()
    mapping.check()
    return data


def _into_checkpoint(source: Net, args: argparse.Namespace) -> dict[str, Any]:
    if args.freeze or args.prove or args.address or args.code:
        cause = "--freeze, --prove, --address and --code are for a config, and this is a checkpoint"
        raise StudioError(args.into, cause, "Leave them out, or give a config file.")
    checkpoint = api.open(args.into, best=args.best)
    stored = stored_policy(checkpoint, args.policy)
    spaces = [parse_space(text) if text else None for text in (args.observation_space, args.action_space)]
    mapping = pretrained.choices(args).apply(source, stored_net(stored, checkpoint.path, *spaces))
    destination = Destination.of(checkpoint, stored, checkpoint.source)
    data = _shown(mapping, destination.notes(mapping), args)
    data["checkpoint"] = None
    if args.out:
        output = import_output(args.out, args.force, mapping, checkpoint.path)
        data["checkpoint"] = str(write_copy(destination, mapping, output))
    if not args.json:
        say(f"Restore from {data['checkpoint']}" if args.out else _ONLY_SHOWN)
    return data


def _config_target(config: Path, args: argparse.Namespace) -> Net:
    environment = Environment(None, args.observation_space, args.action_space)
    try:
        return config_net(config, args.policy, environment)
    except CodeNeeded:
        if not args.code:
            raise
    return custom_config_net(config, args.policy, environment, UserCode.of(args.code, None))


def _into_config(source: Net, args: argparse.Namespace) -> dict[str, Any]:
    config, data = Path(args.into), dict[str, Any]()
    try:
        target = _config_target(config, args)
    except (NotRecognised, SpacesNeeded) as error:
        if args.out or not args.prove:
            next_step = f"Instead, {_BY_RUNNING}"
            if isinstance(error, CodeNeeded):
                next_step = "Give the model's file with --code FILE."
            elif isinstance(error, SpacesNeeded):
                next_step = f"Give --observation-space and --action-space; or {_BY_RUNNING}"
            raise StudioError(error.subject, error.cause, next_step) from error
    else:
        mapping = pretrained.choices(args).apply(source, target)
        data = _shown(mapping, [], args)
        mapping.frozen(args.freeze)
        if args.out:
            output = import_output(args.out, args.force, mapping)
            data["line"] = write_start(mapping, output, args.file, args.freeze, args.policy, args.from_policy)
        if not args.json and (args.out or not args.prove):
            say(f"Add this as the last change to the config:\n  {data['line']}" if args.out else _ONLY_SHOWN)
    if args.prove:
        result = pretrained.follow(
            Request(config, None, pretrained.weights(args.file, args), address=args.address, code=args.code)
        )
        if result.cancelled:
            raise KeyboardInterrupt
        data |= {"proved": result.is_proof, "trials": [asdict(trial) for trial in result.trials]}
        if not args.json:
            say(result.proof_text())
    return data
