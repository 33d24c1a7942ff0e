"""Follows the trials of experiments as they run, and reads their learning curves."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rlmodel_studio.files.source import is_within
from rlmodel_studio.progress import Progress
from rlmodel_studio.rllib.experiments.best import BestCheckpoint, best_checkpoint
from rlmodel_studio.rllib.experiments.hyperparameters import DifferingKeys
from rlmodel_studio.rllib.experiments.metric_names import ITERATION, RETURN, STEPS, TIME
from rlmodel_studio.rllib.experiments.naming import trial_name_at as trial_name_at
from rlmodel_studio.rllib.experiments.naming import trial_names as trial_names
from rlmodel_studio.rllib.experiments.results import Results, read_results
from rlmodel_studio.rllib.experiments.scan import TrialScanner
from rlmodel_studio.rllib.experiments.scan import trial_status as trial_status
from rlmodel_studio.rllib.experiments.trials import Trial
from rlmodel_studio.workflows.opening import Found

DEFAULT_METRIC = RETURN
AXES = {"Iteration": ITERATION, "Steps": STEPS, "Seconds": TIME}  # What a curve can be drawn against.
_TRIAL_ID = re.compile(r"_([0-9a-f]{5}_\d{5}|[0-9a-f]{8})_")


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

    def scan(self) -> Iterator[Trial]:
        """Yields each trial that is new, or has changed since the last scan."""
        for scanner in self._scanners:
            for trial in scanner.scan():
                self._differing[str(trial.experiment)].add(trial.hyperparameters)
                yield trial

    def trials(self) -> dict[str, Trial]:
        """The trials that the last scan found, by address."""
        return {address: trial for scanner in self._scanners for address, trial in scanner.trials.items()}

    def differing_keys(self, trial: Trial) -> list[str]:
        """The hyperparameters that are not the same throughout this trial's experiment."""
        return list(self._differing[str(trial.experiment)].keys)


@dataclass(frozen=True)
class Logs:
    """Every metric that some trials have logged."""

    results: Mapping[Trial, Results] = field(default_factory=dict)
    metrics: Sequence[str] = ()

    def of(self, trial: Trial) -> Results:
        """A trial's log, or just its main numbers if it is not among these."""
        return self.results.get(trial, trial.summary)


def read_logs(trials: Sequence[Trial], known: Logs, progress: Progress) -> Logs:
    """The logs of these trials. Those among the `known` are not read again."""
    results = {}
    for index, trial in enumerate(trials):
        progress(index / len(trials), trial.source.name)
        results[trial] = known.results[trial] if trial in known.results else read_results(trial.source)
    return Logs(results, sorted({name for logged in results.values() for name in logged.metrics()}))


def best_of(trials: Sequence[Trial], metric: str, is_lowest_best: bool, progress: Progress) -> BestCheckpoint:
    return best_checkpoint(trials, f"min:{metric}" if is_lowest_best else metric, "The list of trials", progress)


def by_final_return(trials: Iterable[Trial]) -> list[Trial]:
    """The trials with the highest last return first, and those that logged none last."""

    def final_return(trial: Trial) -> float:
        value = trial.summary.last(RETURN)
        return -math.inf if math.isnan(value) else value

    return sorted(trials, key=final_return, reverse=True)


def trial_id(trial: Trial) -> str:
    """A trial's name without the algorithm, settings and date that Tune puts around its id."""
    found = _TRIAL_ID.search(trial.source.name)
    return found[1] if found else trial.source.name


def smoothed(values: Sequence[float], weight: float) -> Sequence[float]:
    """An exponential moving average, corrected so that its start does not lean towards zero."""
    if not weight:
        return values
    total, mass, averages = 0.0, 0.0, []
    for value in values:
        total, mass = total * weight + value, mass * weight + 1
        averages.append(total / mass)
    return averages
