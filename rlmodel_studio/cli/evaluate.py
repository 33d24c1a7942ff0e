"""Runs a policy in a gymnasium environment, and gives its mean return over seeded episodes."""

import argparse
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from rlmodel_studio import api
from rlmodel_studio.analysis.play import Evaluation, evaluate
from rlmodel_studio.cli import analysing, options
from rlmodel_studio.cli.printing import message_of, say, say_json
from rlmodel_studio.environments.rollout import environment_for
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.addresses import open_source
from rlmodel_studio.files.source import Source
from rlmodel_studio.jobs.messages import Done, Failed, Progressed
from rlmodel_studio.jobs.runner import Job, name_of, run_all
from rlmodel_studio.rllib.experiments.scan import find_trials


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_path(parser)
    parser.add_argument("--env", metavar="ID", help=analysing.ENV_HELP)
    parser.add_argument("--episodes", metavar="N", type=_at_least(1), default=10, help="default: 10")
    parser.add_argument("--seed", type=_at_least(0), default=0, help="of the first episode; the others count up")
    parser.add_argument("--sample", action="store_true", help="draw actions from the policy's distribution")
    parser.add_argument("--all", action="store_true", help="every checkpoint below PATH, as parallel Ray tasks")
    parser.add_argument("--address", help="run on this Ray cluster")
    options.add_policy_options(parser)
    options.add_json(parser)


def _at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"it must be {least} or more")
        return int(text)

    return integer


def run(args: argparse.Namespace) -> int:
    if args.all:
        return _run_all(args)
    arguments = _arguments(options.open_checkpoint(args), args)
    options.warn_of_unused_answers(args, arguments[:1])
    if args.address:
        (result,) = _on_ray([Job("Evaluate", name_of(evaluate), lambda: arguments)], args.address)
        if isinstance(result, StudioError):
            raise result
    else:
        with analysing.progress_bar("Evaluating") as progress:
            result = evaluate(*arguments, progress=progress)  # type: ignore[misc]
    if args.json:
        say_json(_data(result))
    else:
        say(str(result))
    return 0


def _run_all(args: argparse.Namespace) -> int:
    """Exits with 1 if some of the checkpoints could not be evaluated."""
    if args.best:
        raise StudioError("--all", "it cannot go with --best", "Give one of the two.")
    sources = [saved.source for trial in find_trials(open_source(args.path)) for saved in trial.complete_checkpoints]
    if not sources:
        raise StudioError(
            args.path, "it holds no trial with a checkpoint", "Give a trial or an experiment, or leave out --all."
        )

    def read(source: Source) -> tuple[Any, ...]:
        return _arguments(api.OpenCheckpoint.at(source).completed(args.config, args.env), args)

    results = _on_ray([Job(str(source), name_of(evaluate), partial(read, source)) for source in sources], args.address)
    errors = [result for result in results if isinstance(result, StudioError)]
    if len(errors) == len(results):
        raise errors[0]
    data = [{"path": str(source), **_data(result)} for source, result in zip(sources, results, strict=True)]
    if args.json:
        say_json({"checkpoints": data})
    else:
        rows = [(each.get("mean_return"), each.get("std_return"), each["path"], each.get("error")) for each in data]
        say(analysing.table_text([("Mean return", "Std", "Checkpoint", ""), *rows]))
    return int(bool(errors))


def _arguments(checkpoint: api.OpenCheckpoint, args: argparse.Namespace) -> tuple[Any, ...]:
    policy = options.chosen_policy(checkpoint, args.policy, args)
    return policy, environment_for(checkpoint, args.env), args.episodes, args.seed, args.sample


def _on_ray(jobs: list[Job], address: str | None) -> list[Evaluation | StudioError]:
    fractions, results = dict[int, float](), dict[int, Evaluation | StudioError]()
    with analysing.progress_bar("Evaluating") as progress:
        for job, event in run_all(jobs, address):
            fractions[job.id] = event.fraction if isinstance(event, Progressed) else 1
            progress(sum(fractions.values()) / len(jobs), job.title)
            if isinstance(event, Done | Failed):
                results[job.id] = event.result if isinstance(event, Done) else event.error
    return [results[job.id] for job in jobs]


def _data(result: Evaluation | StudioError) -> dict[str, Any]:
    if isinstance(result, StudioError):
        return {"error": message_of(result)}
    return {"mean_return": result.mean, "std_return": result.std, **asdict(result)}
