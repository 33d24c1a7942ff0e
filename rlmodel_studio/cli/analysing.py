"""What `weights`, `compare` and `evaluate` share."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rlmodel_studio import api
from rlmodel_studio.cli.options import chosen_policy
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.model import Model, Progress, no_progress
from rlmodel_studio.spaces.text import parse_space

ENV_HELP = "a gymnasium id, or my_module:MyEnv-v0 to import the module that registers it (default: the checkpoint's)"


def add_experience(parser: argparse.ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--env", metavar="ID", help=ENV_HELP)
    either.add_argument("--episode", metavar="FILE.npz", help="recorded observations, in place of an environment")


def chosen_model(checkpoint: api.OpenCheckpoint, policy_id: str | None, args: argparse.Namespace) -> Model:
    observations, actions = (
        parse_space(text) if text else None for text in (args.observation_space, args.action_space)
    )
    stored, answers = checkpoint.stored(policy_id), Answers(observations, actions, dict(args.assume))
    if args.code or args.python:
        return Model(checkpoint, stored, answers, chosen_policy(checkpoint, stored.id, args))
    return Model.of(checkpoint, stored.id, answers)


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """On a terminal's standard error, once the work has taken half a second."""
    if not sys.stderr.isatty():
        yield no_progress
        return
    from tqdm import tqdm

    with tqdm(total=1.0, desc=title, delay=0.5, leave=False, bar_format="{l_bar}{bar}| {elapsed}<{remaining}") as bar:
        yield lambda fraction, _: bar.update(max(fraction - bar.n, 0))


def table_text(rows: Sequence[Sequence[object]]) -> str:
    """The first row is the heading. Columns of numbers are aligned on the right."""
    cells = [
        [f"{cell:.4g}" if isinstance(cell, float) else "" if cell is None else str(cell) for cell in row]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    sides = ["<>"[any(isinstance(cell, int | float) for cell in column)] for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)).rstrip()
        for row in cells
    )
