"""Compares two checkpoints in config, tensors and behaviour. Exits with 1 if a threshold is not met."""

import argparse
from collections import Counter
from dataclasses import asdict

from rlmodel_studio import api
from rlmodel_studio.analysis.behaviour import Behaviour, Thresholds, compare_behaviour
from rlmodel_studio.analysis.differences import (
    SettingDifference,
    TensorDifference,
    config_differences,
    tensor_differences,
)
from rlmodel_studio.analysis.model import Model
from rlmodel_studio.cli import analysing, options
from rlmodel_studio.cli.printing import say, say_json
from rlmodel_studio.errors import StudioError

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
    checkpoints = api.open(args.old), api.open(args.new, best=args.best)
    is_known = any(args.policy in checkpoint.policies for checkpoint in checkpoints)
    old, new = (  # A lone policy is compared with the chosen one of the other checkpoint, whatever its own id.
        analysing.chosen_model(each, None if is_known and len(each.policies) == 1 else args.policy, args)
        for each in checkpoints
    )
    thresholds = Thresholds(args.min_agreement, args.max_kl, args.max_value_drift)
    behaviour, skipped = None, None
    try:
        behaviour = _behaviour(old, new, args)
    except StudioError as error:
        if args.env or args.episode or thresholds != Thresholds():  # A gate that cannot be checked must not pass.
            raise
        skipped = str(error)
    failures = thresholds.failures(behaviour) if behaviour else []
    with analysing.progress_bar("Comparing tensors") as progress:
        settings, tensors = config_differences(old, new), tensor_differences(old, new, progress)
    if args.json:
        measured = behaviour and {"source": behaviour.source, "steps": len(behaviour.agrees), **behaviour.measures()}
        differences = {"config": list(map(asdict, settings)), "tensors": list(map(asdict, tensors))}
        say_json({**differences, "behaviour": measured, "not_compared": skipped, "failures": failures})
    else:
        verdict = [f"FAILED: {failure}" for failure in failures] or ["Passed."] * (thresholds != Thresholds())
        acting = f"Behaviour\n{behaviour or f'Not compared. {skipped}'}"
        say("\n\n".join([_config_text(settings), _tensors_text(tensors), acting, *verdict]))
    return int(bool(failures))


def _behaviour(old: Model, new: Model, args: argparse.Namespace) -> Behaviour:
    policies = old.runnable(), new.runnable()
    experience = analysing.chosen_experience(new.checkpoint if new.checkpoint.env else old.checkpoint, args)
    with analysing.progress_bar("Running both policies") as progress:
        return compare_behaviour(*policies, experience, progress)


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
