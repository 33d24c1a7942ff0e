"""Writes one HTML page on a model or an experiment, which needs nothing else to be read; or a Markdown model card."""

import argparse

from rlmodel_studio.cli import options
from rlmodel_studio.cli.environment import chosen_environment
from rlmodel_studio.cli.printing import progress_bar, say, say_json, say_notes
from rlmodel_studio.workflows.library.reporting import Request, write_report
from rlmodel_studio.workflows.runners import InProcess


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_path(parser, "; or an experiment")
    about = "FILE.html for a report, or README.md for a model card in the Hugging Face layout"
    parser.add_argument("--out", metavar="FILE", required=True, help=about)
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")
    about = "play so many, if the library remembers no evaluation of it; with 0, nothing is played (default: 10)"
    parser.add_argument("--episodes", metavar="N", type=options.at_least(0), default=10, help=about)
    parser.add_argument("--no-video", action="store_true", help="leave out the video of an episode")
    options.add_environment(parser)
    options.add_policy_options(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    env, loader = chosen_environment(args)
    request = Request(args.path, args.best, args.policy, env, args.episodes, not args.no_video, args.config, loader)
    with progress_bar("Reporting") as progress:
        written = write_report(request, args.out, args.force, InProcess(), progress)
    say_notes(written.notes)
    if args.json:
        say_json({"file": str(written.file), "notes": written.notes})
    else:
        say(f"Wrote {written.file}")
    return 0
