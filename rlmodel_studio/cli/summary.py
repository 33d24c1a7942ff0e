"""Prints the layer table of each policy."""

import argparse
import sys
from pathlib import Path

from rlmodel_studio import api
from rlmodel_studio.cli import options
from rlmodel_studio.cli.printing import message_of, say, say_json
from rlmodel_studio.errors import StudioError
from rlmodel_studio.network.graph import Layer
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.refusals import NotRecognised, SpacesNeeded
from rlmodel_studio.policy.summary import layers_from_names, summary_data, summary_text
from rlmodel_studio.rllib.configs.kinds import is_config_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_path(parser, "; or a config or weight file")
    parser.add_argument(
        "--env",
        metavar="ID",
        help="the environment whose spaces to take: for a checkpoint that stores none, or in place of a config's own",
    )
    options.add_release(parser)
    options.add_policy_options(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    policies: dict[str, Policy] = {}
    if "://" not in args.path and is_config_file(Path(args.path)):
        tables = _from_config(args)
    elif isinstance(opened := api.checkpoint_or_weight_file(args.path, args.best), api.OpenCheckpoint):
        opened = opened.completed(args.config, args.env)
        found = {name: _policy_or_layers(opened, name, args) for name in options.chosen_ids(opened, args)}
        policies = {name: each for name, each in found.items() if isinstance(each, Policy)}
        tables = {name: each.layers if isinstance(each, Policy) else each for name, each in found.items()}
        options.warn_of_unused_answers(args, policies.values())
    else:
        say("Note: this is a weight file, not a policy.", sys.stderr)
        tables = {opened.stored.id: opened.layers}
    choices = {name: policies[name].spec.choices if name in policies else () for name in tables}
    if args.json:
        say_json({"policies": {name: summary_data(layers, choices[name]) for name, layers in tables.items()}})
    else:
        say("\n\n".join(summary_text(f"Policy: {name}", layers, choices[name]) for name, layers in tables.items()))
    return 0


def _from_config(args: argparse.Namespace) -> dict[str, tuple[Layer, ...]]:
    from rlmodel_studio.rllib.config_reports import config_report
    from rlmodel_studio.rllib.loading import from_config

    report = config_report(args.path, args.ray)
    if not report.settings:
        raise StudioError(args.path, "no RLlib config was found in it", "Give the file that sets the config.")
    settings, environment = (
        report.settings[0],
        from_config.Environment(args.env, args.observation_space, args.action_space),
    )
    notes = from_config.assumptions(settings)
    notes += [f"It holds {len(report.settings)} configs, and this is the first."] * (len(report.settings) > 1)
    notes += [f"`check` finds {report.verdict}, so this may not be the network you meant."] * bool(report.findings)
    for note in notes:
        say(f"Note: {note}", sys.stderr)
    tables, refusals = {}, {}
    for name in [args.policy] if args.policy else from_config.policy_ids(settings):
        try:
            with options.chosen_code(args) as code:
                if code:
                    from rlmodel_studio.rllib.custom_models.load import custom_policy

                    stored = from_config.config_stored(settings, name, report.release, args.path, environment)
                    tables[name] = custom_policy(stored, args.path, code).layers
                else:
                    tables[name] = from_config.config_policy(
                        settings, name, report.release, args.path, environment
                    ).layers
        except (NotRecognised, SpacesNeeded) as error:
            refusals[name] = error
    for name, refusal in refusals.items():
        if not tables:
            raise refusal
        say(f"Note: the policy {name} is left out. {message_of(refusal)}", sys.stderr)
    return tables


def _policy_or_layers(
    checkpoint: api.OpenCheckpoint, name: str, args: argparse.Namespace
) -> Policy | tuple[Layer, ...]:
    try:
        return options.chosen_policy(checkpoint, name, args)
    except (NotRecognised, SpacesNeeded) as error:
        others_have_weights = args.policy is None and any(stored.tensors for stored in checkpoint.policies.values())
        tensors = checkpoint.stored(name).tensors
        was_asked_for = args.observation_space or args.action_space or (tensors and (args.code or args.python))
        if was_asked_for or not (tensors or others_have_weights):
            raise
        say(f"Note: the layers are listed from the names of the tensors. {message_of(error)}", sys.stderr)
        return layers_from_names(tensors)
