"""The arguments that several commands share."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rlmodel_studio import api
    from rlmodel_studio.policy.policy import Policy


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_release(parser: argparse.ArgumentParser) -> None:
    about = "the Ray release that runs the config; by default its checkpoint's, or else the installed one"
    parser.add_argument("--ray", metavar="X.Y", help=about)


def add_path(parser: argparse.ArgumentParser, about: str = "") -> None:
    parser.add_argument(
        "path", metavar="PATH", help=f"a checkpoint, any file in it, a trial, an archive or an address{about}"
    )
    parser.add_argument(
        "--best", metavar="METRIC", help="take an experiment's best checkpoint: return, or [min:]METRIC"
    )
    parser.add_argument("--policy", metavar="ID", help="only this policy")


def add_policy_options(parser: argparse.ArgumentParser) -> None:
    for name in ("observation", "action"):
        about = f"what print(env.{name}_space) shows, for a checkpoint that stores no spaces"
        parser.add_argument(f"--{name}-space", metavar="SPACE", help=about)
    about = "settle something that the files do not say; the error that asks for it lists the options"
    parser.add_argument("--assume", metavar="KEY=VALUE", action="append", default=[], type=_key_and_value, help=about)


def _key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


def chosen_ids(checkpoint: api.OpenCheckpoint, args: argparse.Namespace) -> list[str]:
    return list(checkpoint.policies) if args.policy is None else [checkpoint.stored(args.policy).id]


def chosen_policy(checkpoint: api.OpenCheckpoint, policy_id: str | None, args: argparse.Namespace) -> Policy:
    spaces = {"observation_space": args.observation_space, "action_space": args.action_space}
    return checkpoint.policy(policy_id, **spaces, assume=dict(args.assume))
