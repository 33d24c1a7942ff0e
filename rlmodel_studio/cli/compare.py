"""Compares two checkpoints in config, tensors and behaviour. Exits with 1 if a threshold is not met."""

import argparse
from collections import Counter
from dataclasses import asdict

from rlmodel_studio import api
from rlmodel_studio.analysis.behaviour import Thresholds
from rlmodel_studio.analysis.differences import (
    SettingDifference,
    TensorDifference,
)
from rlmodel_studio.analysis.reports import Observations, compared_ids, comparison
from rlmodel_studio.cli import analysing, options
from rlmodel_studio.cli.printing import say, say_json

_LONGEST_VALUE = 48


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("old", "new"):
        parser.add_argument(
            name, metavar=name.upper(), help="a checkpoint, any file in it, a trial, an archive or an address"
        )
    parser.add_argument("--best", metavar="METRIC", help="NEW is an experiment: take its best checkpoint")
    parser.add_argument("--policy", metavar="ID", help="this policy, of a checkpoint that has several")
    analysing.add_experience(parser)
    parser.add_argument(
        "--min-agreement", metavar="SHARE", type=_share, help="of steps with the same action, from 0 to 1"
    )
    parser.add_argument("--max-kl", metavar="NATS", type=float, help="mean KL from the old distribution to the new")
    parser.add_argument("--max-value-drift", metavar="RETURN", type=float, help="mean absolute change of the value")
    options.add_policy_options(parser)
    options.add_json(parser)


def _share(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1")
    return float(text)


def run(args: argparse.Namespace) -> int:
    given = {"config": args.config, "env": args.env}
    checkpoints = api.open(args.old, **given), api.open(args.new, best=args.best, **given)
    old, new = (
        analysing.chosen_model(each, name, args)
        for each, name in zip(checkpoints, compared_ids(*checkpoints, args.policy), strict=True)
    )
    options.warn_of_unused_answers(args, [old.policy, new.policy])
    thresholds = Thresholds(args.min_agreement, args.max_kl, args.max_value_drift)
    with analysing.progress_bar("Comparing") as progress:
        found = comparison(old, new, Observations(args.env, args.episode), thresholds, progress)
    behaviour = found.behaviour
    if args.json:
        measured = behaviour and {"source": behaviour.source, "steps": len(behaviour.agrees), **behaviour.measures()}
        differences = {"config": list(map(asdict, found.config)), "tensors": list(map(asdict, found.tensors))}
        say_json({**differences, "behaviour": measured, "not_compared": found.not_compared, "failures": found.failures})
    else:
        verdict = [f"FAILED: {failure}" for failure in found.failures] or ["Passed."] * (thresholds != Thresholds())
        acting = f"Behaviour\n{behaviour or f'Not compared. {found.not_compared}'}"
        say("\n\n".join([_config_text(found.config), _tensors_text(found.tensors), acting, *verdict]))
    return int(bool(found.failures))


def _config_text(settings: list[SettingDifference]) -> str:
    def short(value: object) -> str:
        return text if len(text := str(value)) <= _LONGEST_VALUE else f"...{text[3 - _LONGEST_VALUE :]}"

    counts = Counter(setting.status for setting in settings)
    rows = [
        (setting.key, short(setting.old), short(setting.new)) for setting in settings if setting.status == "changed"
    ]
    title = "Config: " + (", ".join(f"{count} {status}" for status, count in counts.items()) or "the same")
    return "\n".join([title, *([analysing.table_text([("Setting", "Old", "New"), *rows])] if rows else [])])


def _tensors_text(tensors: list[TensorDifference]) -> str:
    rows = [
        (
            tensor.name,
            " -> ".join(
                dict.fromkeys(str(shape) for shape in (tensor.old_shape, tensor.new_shape) if shape is not None)
            ),
            tensor.status,
            tensor.change and tensor.change.relative,
            tensor.change and tensor.change.largest,
        )
        for tensor in tensors
        if tensor.status != "same"
    ]
    table = analysing.table_text([("Tensor", "Shape", "Status", "Relative change", "Largest change"), *rows])
    return "\n".join([f"Tensors: {len(rows)} of {len(tensors)} differ", *([table] if rows else [])])
