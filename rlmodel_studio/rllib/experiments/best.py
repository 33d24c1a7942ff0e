"""Chooses the best checkpoint of an experiment by a logged metric."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rlmodel_studio.errors import StudioError
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.rllib.experiments.metric_names import is_main
from rlmodel_studio.rllib.experiments.results import read_results, resolve_metric
from rlmodel_studio.rllib.experiments.saved import SavedCheckpoint
from rlmodel_studio.rllib.experiments.trials import Trial


@dataclass(frozen=True)
class BestCheckpoint:
    """The checkpoint that won by a metric, with its trial and its value."""

    trial: Trial
    checkpoint: SavedCheckpoint
    metric: str
    value: float


def best_checkpoint(
    trials: Sequence[Trial], metric: str, subject: str, progress: Progress = no_progress
) -> BestCheckpoint:
    """The complete checkpoint whose own iteration logged the highest value, or with `min:METRIC` the lowest.

    Of equal ones, the later iteration wins. `subject` names the experiment in an error.
    """
    sign = -1 if metric.startswith("min:") else 1
    metric = metric.removeprefix("min:").removeprefix("max:")
    if not any(trial.complete_checkpoints for trial in trials):
        raise StudioError(
            subject, "it holds no trial with a finished checkpoint", "Open an experiment or trial folder."
        )
    metric = resolve_metric(metric, set[str]().union(*(trial.summary.metrics() for trial in trials)), subject)
    scored = []
    for index, trial in enumerate(trials):
        progress(index / len(trials), trial.source.name)
        results = trial.summary
        if trial.complete_checkpoints and (results.is_skimmed or not (is_main(metric) or metric in results.columns)):
            results = read_results(trial.source, summary_only=True, extra=frozenset([metric]))
        for saved in trial.complete_checkpoints:
            scored.append(BestCheckpoint(trial, saved, metric, results.value(metric, saved.iteration)))
    scored = [candidate for candidate in scored if math.isfinite(candidate.value)]
    if not scored:
        cause = f"{metric!r} was not logged at the iteration of any checkpoint"
        raise StudioError(subject, cause, "Choose another metric, or open a checkpoint's own folder.")
    return max(scored, key=lambda best: (sign * best.value, best.checkpoint.iteration))
