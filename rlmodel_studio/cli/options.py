"""The arguments that several commands share."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from rlmodel_studio.cli.printing import say

if TYPE_CHECKING:
    from rlmodel_studio import api
    from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.user_code import UserCode, remember_python, remembered_python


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


def add_env(parser: argparse.ArgumentParser) -> None:
    about = "a gymnasium id, or my_module:MyEnv-v0, whose spaces to take if the checkpoint stores none"
    parser.add_argument("--env", metavar="ID", help=about)


def add_policy_options(parser: argparse.ArgumentParser, with_code: bool = True) -> None:
    parser.set_defaults(code=None, python=None)
    about = "settings that the checkpoint lacks: the run's params.json, YAML file or script, or just the missing keys"
    parser.add_argument("--config", metavar="FILE", help=about)
    if with_code:
        parser.add_argument("--code", metavar="FILE", help="run this file of yours, which defines the custom model")
        about = "build the model under this interpreter's Ray, and verify against it; remembered for FILE's folder"
        parser.add_argument("--python", metavar="EXE", help=about)
    for name in ("observation", "action"):
        about = f"what print(env.{name}_space) shows, for a checkpoint that stores no spaces"
        parser.add_argument(f"--{name}-space", metavar="SPACE", help=about)
    about = "settle something that the files do not say; the error that asks for it lists the options"
    parser.add_argument("--assume", metavar="KEY=VALUE", action="append", default=[], type=key_and_value, help=about)


def key_and_value(text: str, form: str = "KEY=VALUE") -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not {form}")
    return key, value


def open_checkpoint(args: argparse.Namespace) -> api.OpenCheckpoint:
    from rlmodel_studio import api

    return api.open(args.path, best=args.best, config=args.config, env=args.env)


def warn_of_unused_answers(args: argparse.Namespace, policies: Iterable[Policy | None]) -> None:
    from rlmodel_studio.policy.policy import unused_assumptions

    for text in unused_assumptions(dict(args.assume), [policy for policy in policies if policy]):
        say(f"Warning: {text}", sys.stderr)


def chosen_ids(checkpoint: api.OpenCheckpoint, args: argparse.Namespace) -> list[str]:
    return list(checkpoint.policies) if args.policy is None else [checkpoint.stored(args.policy).id]


def chosen_policy(checkpoint: api.OpenCheckpoint, policy_id: str | None, args: argparse.Namespace) -> Policy:
    with chosen_code(args) as code:
        own = (code.path, code.python) if code else ()
        return checkpoint.load(policy_id, args.observation_space, args.action_space, dict(args.assume), *own)


@contextmanager
def chosen_code(args: argparse.Namespace) -> Iterator[UserCode | None]:
    """What the flags allow to run. An interpreter that has worked is remembered for the file's folder."""
    if args.code is None and args.python is None:
        yield None
        return
    code = UserCode.of(args.code, args.python)
    folder = code.path and os.path.dirname(code.path)
    if folder and args.python is None and (python := remembered_python(folder)):
        say(f"Note: using {python}, as last time for this folder. --python chooses another.", sys.stderr)
        code, args.python = replace(code, python=python), python
    yield code
    if folder and code.python:
        remember_python(folder, code.python)
