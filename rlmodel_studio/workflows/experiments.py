"""Follows the trials of experiments as they run: their names, their status, what went wrong, and which is best."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rlmodel_studio.files.source import is_within
from rlmodel_studio.progress import Progress
from rlmodel_studio.rllib.experiments.best import BestCheckpoint, best_checkpoint
from rlmodel_studio.rllib.experiments.columns import Pause
from rlmodel_studio.rllib.experiments.findings import diagnose
from rlmodel_studio.rllib.experiments.groups import find_key, group_trials, repeated_keys
from rlmodel_studio.rllib.experiments.hyperparameters import DifferingKeys
from rlmodel_studio.rllib.experiments.metric_names import ITERATION, RETURN, STEPS, TIME, is_main
from rlmodel_studio.rllib.experiments.naming import (
    TrialNamer,
    by_experiment,
    experiment_titles,
    is_seed,
    telling_keys,
    trial_names,
)
from rlmodel_studio.rllib.experiments.results import resolve_metric
from rlmodel_studio.rllib.experiments.scan import TrialScanner, trial_status
from rlmodel_studio.rllib.experiments.trials import Trial
from rlmodel_studio.workflows.opening import Found

__all__ = [
    "AXES",
    "DEFAULT_METRIC",
    "TrialNamer",
    "TrialWatcher",
    "best_of",
    "by_experiment",
    "by_final_return",
    "diagnose",
    "experiment_titles",
    "find_key",
    "group_trials",
    "is_seed",
    "logged_metrics",
    "repeated_keys",
    "resolve_metric",
    "telling_keys",
    "trial_names",
    "trial_status",
]

DEFAULT_METRIC = RETURN
AXES = {"Iteration": ITERATION, "Steps": STEPS, "Seconds": TIME}  # What a curve can be drawn against.


class TrialWatcher:
    """The trials at the paths that were opened. One thread at a time may scan, while another reads."""

    def __init__(self, found: Iterable[Found] = ()) -> None:
        self._scanners = []
        for each in found:
            if each.trials_below:
                self._scanners.append(TrialScanner(each.trials_below))
            if each.trial_around:
                self._scanners.append(TrialScanner(each.trial_around, depth=0))
        self._differing: dict[str, DifferingKeys] = defaultdict(DifferingKeys)  # By the experiment's address.

    @property
    def roots(self) -> list[str]:
        """The addresses of the folders that are scanned."""
        return [str(scanner.root) for scanner in self._scanners]

    def covers(self, other: "TrialWatcher") -> bool:
        """Whether the other has folders, and all of them lie in this one's."""
        return bool(other.roots) and all(any(is_within(path, root) for root in self.roots) for path in other.roots)

    def want(self, metrics: Iterable[str]) -> bool:
        """Has the scans read these metrics too. Returns whether any is new, and so needs a scan."""
        wanted = frozenset(name for name in metrics if not is_main(name))
        lacking = [scanner for scanner in self._scanners if not wanted <= scanner.extra]
        for scanner in lacking:
            scanner.extra |= wanted
        return bool(lacking)

    def scan(self, skim: bool = False, pause: Pause = lambda: None) -> Iterator[Trial]:
        """Yields each trial that is new, or has changed since the last scan."""
        for scanner in self._scanners:
            for trial in scanner.scan(skim, pause):
                self._differing[str(trial.experiment)].add(trial.hyperparameters, is_complete=trial.has_files)
                yield trial

    def trials(self) -> dict[str, Trial]:
        """The trials that the last scan found, by address."""
        return {address: trial for scanner in self._scanners for address, trial in scanner.trials.items()}

    def differing_keys(self, trial: Trial) -> list[str]:
        """The hyperparameters that are not the same throughout this trial's experiment."""
        return list(self._differing[str(trial.experiment)].keys)


def logged_metrics(trials: Sequence[Trial]) -> list[str]:
    """The names of all that these trials have logged: first the common names, and then the logged ones."""
    common = {name for trial in trials for name in trial.summary.columns if is_main(name)}
    logged = set[str]().union(*{trial.summary.names for trial in trials})
    return [*sorted(common), *sorted(logged - common)]


def best_of(trials: Sequence[Trial], metric: str, is_lowest_best: bool, progress: Progress) -> BestCheckpoint:
    return best_checkpoint(trials, f"min:{metric}" if is_lowest_best else metric, "The list of trials", progress)


def by_final_return(trials: Iterable[Trial]) -> list[Trial]:
    """The trials with the highest last return first, and those that logged none last."""

    def final_return(trial: Trial) -> float:
        value = trial.summary.last(RETURN)
        return -math.inf if math.isnan(value) else value

    return sorted(trials, key=final_return, reverse=True)
