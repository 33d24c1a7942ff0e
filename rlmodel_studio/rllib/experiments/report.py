"""Trials as plain data, for `inspect`."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.rllib.experiments.best import best_checkpoint
from rlmodel_studio.rllib.experiments.diagnosis import Finding
from rlmodel_studio.rllib.experiments.findings import diagnose
from rlmodel_studio.rllib.experiments.groups import Group, group_trials, repeated_keys, resolve_keys, varied_keys
from rlmodel_studio.rllib.experiments.naming import by_experiment, differing_keys, trial_names
from rlmodel_studio.rllib.experiments.results import RETURN
from rlmodel_studio.rllib.experiments.trials import IterationStats, Trial


def trials_report(trials: Sequence[Trial], group_by: Sequence[str] | None = None) -> dict[str, Any]:
    """The trials as JSON data. Hyperparameters are those that differ within an experiment; `best` goes by return."""
    differing = {address: differing_keys(siblings) for address, siblings in by_experiment(trials).items()}
    labels, now = trial_names(trials), time.time()
    best = None
    with suppress(StudioError):
        found = best_checkpoint(trials, RETURN, "")
        best = {"path": str(found.checkpoint.source), **_numbers(found.trial.stats_at(found.checkpoint))}
    listed = [_trial(trial, labels[str(trial.source)], differing[str(trial.experiment)], now) for trial in trials]
    keys = resolve_keys(group_by, trials) if group_by else repeated_keys(trials, varied_keys(trials))
    groups = group_trials(trials, keys) if keys else []
    return {"trials": listed, "best": best, "groups": list(map(_group, groups))}


def _group(group: Group) -> dict[str, Any]:
    last = group.spread(RETURN)
    return {
        "label": group.name,
        "hyperparameters": group.settings,
        "trials": [str(trial.source) for trial in group.trials],
        "return": _finite(last.mean),
        "return_std": _finite(last.deviation),
        "return_min": _finite(last.lowest),
        "return_max": _finite(last.highest),
        "best_return": _finite(group.spread(RETURN, highest=True).mean),
    }


def _trial(trial: Trial, label: str, keys: list[str], now: float) -> dict[str, Any]:
    diagnosis = diagnose(trial)
    return {
        "name": trial.source.name,
        "label": label,
        "path": str(trial.source),
        "experiment": trial.experiment.name,
        **_numbers(trial.stats_at()),
        "best_return": _finite(trial.summary.highest(RETURN)),
        "status": trial.status.state,
        "status_reason": trial.status.reason,
        "error": trial.status.error or None,
        "seconds_since_last_row": _finite(round(now - trial.last_row_at, 0)),
        "findings": list(map(_finding, diagnosis.findings)),
        "not_checked": diagnosis.not_checked,
        "remarks": diagnosis.remarks,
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
        "return": _finite(stats.episode_return),
    }


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "kind": finding.kind,
        "title": finding.title,
        "message": finding.message,
        "metric": finding.metric or None,
        "iteration": finding.iteration,
        "last_good_checkpoint": str(finding.last_good.source) if finding.last_good else None,
    }


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
