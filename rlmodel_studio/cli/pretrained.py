"""What `import-weights` and `sweep` share: the mapping's arguments."""

import argparse
from functools import partial
from pathlib import Path

from rlmodel_studio.cli.options import key_and_value
from rlmodel_studio.workflows.import_weights import Choices
from rlmodel_studio.workflows.sweep import Weights


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("mapping")
    group.add_argument("--policy", metavar="ID", help="the policy that gets the weights, where there are several")
    group.add_argument("--from-policy", metavar="ID", help="the policy that gives them, where FILE has several")
    about = "the VecNormalize file of a Stable-Baselines3 agent, or `none`, if it does not lie beside FILE"
    group.add_argument("--normalizer", metavar="FILE", help=about)
    group.add_argument("--mapping", metavar="JSON", type=Path, help="a saved mapping, in place of the proposed one")
    pair = partial(key_and_value, form="TARGET=SOURCE")
    many = {"action": "append", "dest": "layers", "default": []}
    group.add_argument("--map", metavar="TARGET=SOURCE", type=pair, help="load this layer from that one", **many)  # type: ignore[arg-type]
    group.add_argument("--skip", metavar="TARGET", type=lambda name: (name, None), help="leave this layer", **many)  # type: ignore[arg-type]
    group.add_argument("--backbone", action="store_true", help="leave the output layers as they are")
    group.add_argument("--copy-to-critic", action="store_true", help="give a separate critic the actor's layers too")
    about = "for a config: keep this loaded layer from training; either side's name, its start, or a pattern with *"
    group.add_argument("--freeze", metavar="LAYER", action="append", default=[], help=about)
    parser.add_argument("--address", help="run on this Ray cluster")
    parser.add_argument(
        "--code", metavar="FILE", type=Path, help="run this file first, to register an environment or define a model"
    )


def choices(args: argparse.Namespace) -> Choices:
    return Choices(args.mapping, tuple(args.layers), args.backbone, args.copy_to_critic)


def weights(file: str, args: argparse.Namespace) -> Weights:
    return Weights(file, choices(args), tuple(args.freeze), args.policy, args.from_policy, normalizer=args.normalizer)
