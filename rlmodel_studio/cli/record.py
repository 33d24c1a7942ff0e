"""Records an episode under your own RLlib, for `verify --against`. RLlib restores PATH, which runs its pickles."""

import argparse
from dataclasses import asdict

from rlmodel_studio.cli import options
from rlmodel_studio.cli.environment import chosen_environment, remember_env_python
from rlmodel_studio.cli.printing import say, say_json
from rlmodel_studio.workflows.opening import open_checkpoint
from rlmodel_studio.workflows.record import STEPS, record
from rlmodel_studio.workflows.wrappers import Folding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(code=None, observation_space=None, action_space=None, assume=[], normalizer=None)
    parser.add_argument("path", metavar="PATH", help="an algorithm's checkpoint, or a trial")
    parser.add_argument("--out", metavar="EPISODE.npz", required=True, help="the file to write")
    parser.add_argument("--force", action="store_true", help="replace that file if it exists")
    about = "let RLlib restore PATH, which runs any code in its pickles; only if you trust its author"
    parser.add_argument("--code-in-checkpoint", action="store_true", help=about)
    options.add_environment(parser, with_agents=False)
    about = "the interpreter with the Ray that wrote PATH; `auto` builds one (default: the studio's)"
    parser.add_argument("--python", metavar="EXE", help=about)
    options.add_requirements(parser)
    about = "record inside the wrappers, for an export that holds them (default: if they were saved with PATH)"
    parser.add_argument("--fold-wrappers", action=argparse.BooleanOptionalAction, help=about)
    parser.add_argument("--seed", type=int, default=0, help="of the episode (default: 0)")
    parser.add_argument("--steps", type=int, default=STEPS, help=f"the most steps to record (default: {STEPS})")
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    choice, _ = chosen_environment(args)
    checkpoint, folding = open_checkpoint(args.path), Folding(args.fold_wrappers, choice)
    recording = record(checkpoint, args.out, folding, args.code_in_checkpoint, args.seed, args.steps, args.force)
    remember_env_python(choice)
    if args.json:
        say_json(asdict(recording) | {"file": str(recording.file)})
    else:
        say(str(recording))
    return 0
