"""Prints the layer table of each policy."""

import argparse
import sys

from rlmodel_studio import api
from rlmodel_studio.cli import options
from rlmodel_studio.cli.printing import say, say_json
from rlmodel_studio.network.graph import Layer
from rlmodel_studio.policy.refusals import NotRecognised, SpacesNeeded
from rlmodel_studio.policy.summary import layers_from_names, summary_data, summary_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_path(parser)
    options.add_policy_options(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    checkpoint = api.open(args.path, best=args.best)
    tables = {name: _layers(checkpoint, name, args) for name in options.chosen_ids(checkpoint, args)}
    if args.json:
        say_json({"policies": {name: summary_data(layers) for name, layers in tables.items()}})
    else:
        say("\n\n".join(summary_text(f"Policy: {name}", layers) for name, layers in tables.items()))
    return 0


def _layers(checkpoint: api.OpenCheckpoint, name: str, args: argparse.Namespace) -> tuple[Layer, ...]:
    try:
        return options.chosen_policy(checkpoint, name, args).layers
    except (NotRecognised, SpacesNeeded) as error:
        others_have_weights = args.policy is None and any(stored.tensors for stored in checkpoint.policies.values())
        if args.observation_space or args.action_space or not (checkpoint.stored(name).tensors or others_have_weights):
            raise
        say(f"Note: the layers are listed from the names of the tensors. {error}", sys.stderr)
        return layers_from_names(checkpoint.stored(name).tensors)
