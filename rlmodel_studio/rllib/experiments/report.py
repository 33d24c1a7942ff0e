"""Trials as plain data, for `inspect`."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.rllib.experiments.best import best_checkpoint
from rlmodel_studio.rllib.experiments.hyperparameters import DifferingKeys
from rlmodel_studio.rllib.experiments.results import RETURN
from rlmodel_studio.rllib.experiments.trials import IterationStats, Trial


def trials_report(trials: Sequence[Trial]) -> dict[str, Any]:
    """The trials as JSON data. Hyperparameters are those that differ within an experiment; `best` goes by return."""
    differing = {str(trial.experiment): DifferingKeys() for trial in trials}
    for trial in trials:
        differing[str(trial.experiment)].add(trial.hyperparameters)
    best = None
    with suppress(StudioError):
        found = best_checkpoint(trials, RETURN, "")
        best = {"path": str(found.checkpoint.source), **_numbers(found.trial.stats_at(found.checkpoint))}
    return {"trials": [_trial(trial, differing[str(trial.experiment)].keys) for trial in trials], "best": best}


def _trial(trial: Trial, keys: list[str]) -> dict[str, Any]:
    return {
        "name": trial.source.name,
        "path": str(trial.source),
        "experiment": trial.experiment.name,
        **_numbers(trial.stats_at()),
        "hyperparameters": {key: trial.hyperparameters.get(key) for key in keys},
        "note": trial.summary.flaw or None,
        "checkpoints": [
            {
                "path": str(saved.source),
                **_numbers(trial.stats_at(saved)),
                "bytes": saved.size,
                "complete": saved.is_complete,
            }
            for saved in trial.checkpoints
        ],
    }


def _numbers(stats: IterationStats) -> dict[str, float | None]:
    return {
        "iteration": int(stats.iteration) if math.isfinite(stats.iteration) else None,
        "steps": int(stats.steps) if math.isfinite(stats.steps) else None,
        "return": stats.episode_return if math.isfinite(stats.episode_return) else None,
    }
