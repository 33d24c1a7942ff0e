"""A Tune search followed in the terminal."""

import argparse
import signal
import sys
from dataclasses import asdict

from rlmodel_studio.cli.printing import say, say_json, say_notes
from rlmodel_studio.workflows.sweep import Result, Search, TrialState, Update


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def follow(search: Search) -> Result:
    """Runs a search and prints its trials. Ctrl+C or SIGTERM saves and stops, and Ctrl+C after that does not wait."""
    shown: dict[str, TrialState] = {}

    def stop(*_: object) -> None:
        signal.signal(signal.SIGINT, cancel)
        search.stop()
        if shown:
            say("Saving a checkpoint of each trial. Ctrl+C again stops without it.", sys.stderr)

    def cancel(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        search.cancel()

    def report(update: Update) -> None:
        say_notes(update.notes)
        changed = [trial for trial in update.trials if shown.get(trial.name) != trial]
        shown.update((trial.name, trial) for trial in changed)
        for line in [trial_line(trial) for trial in changed] if update.trials else [update.message]:
            say(f"{update.fraction:4.0%}  {line}", sys.stderr)

    if search.script:
        say(f"Running {search.script} up to where it starts training.", sys.stderr)
    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        return search.run(report)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def say_result(result: Result, as_json: bool) -> int:
    """Prints how a search ended, and gives the exit status."""
    if as_json:
        trials = [{key: value for key, value in asdict(trial).items() if key != "looks"} for trial in result.trials]
        say_json({"folder": result.folder, "cancelled": result.cancelled, "trials": trials})
    else:
        where = f"The results are in {result.folder}" if result.folder else "Nothing was written."
        say("\n".join([*map(trial_line, result.trials), where]))
    return 130 if result.cancelled else int(any(trial.error for trial in result.trials))


def trial_line(trial: TrialState) -> str:
    parts = [trial.status, f"iteration {trial.iteration}"]
    if trial.episode_return is not None:
        parts.append(f"return {trial.episode_return:.4g}")
    if trial.status == "cancelled" and trial.saved_iteration:
        parts.append(f"saved at {trial.saved_iteration}")
    settings = ", ".join(f"{key}={value}" for key, value in trial.settings.items())
    title = f"{trial.name} ({settings})" if settings else trial.name
    line = f"{title}: {', '.join(parts)}"
    return f"{line}: {trial.error}" if trial.error else line
