"""One trial of an experiment: its hyperparameters, its log in brief, and its checkpoints."""

import math
from dataclasses import dataclass
from functools import cached_property

from rlmodel_studio.files.source import Source
from rlmodel_studio.rllib.experiments.hyperparameters import Hyperparameter, read_hyperparameters
from rlmodel_studio.rllib.experiments.results import RETURN, STEPS, Results, read_results
from rlmodel_studio.rllib.experiments.saved import SavedCheckpoint, read_saved_checkpoint
from rlmodel_studio.rllib.experiments.trial_folders import TrialFolder


@dataclass(frozen=True)
class IterationStats:
    """The main numbers that a trial logged at one iteration. What was not logged is NaN."""

    iteration: float
    steps: float
    episode_return: float
    time: float  # Seconds since 1970.


@dataclass(frozen=True, eq=False)
class Trial:
    """A folder of Tune's logs, of checkpoints, or of both."""

    source: Source
    hyperparameters: dict[str, Hyperparameter]
    summary: Results  # Steps, return and time stamp only; `read_results` gives every metric.
    checkpoints: tuple[SavedCheckpoint, ...]  # Oldest first.

    @cached_property
    def experiment(self) -> Source:
        return self.source.parent or self.source

    @cached_property
    def complete_checkpoints(self) -> list[SavedCheckpoint]:
        return [saved for saved in self.checkpoints if saved.is_complete]

    def stats_at(self, saved: SavedCheckpoint | None = None) -> IterationStats:
        """The numbers at one of its checkpoints, or else at its last logged iteration."""
        if saved is None and not self.summary.rows and self.checkpoints:
            saved = self.checkpoints[-1]
        iteration = saved.iteration if saved else next(reversed(self.summary.rows), None)
        time = self.summary.value("timestamp", iteration)
        if saved and math.isnan(time):
            time = saved.modified or time
        steps, episode_return = self.summary.value(STEPS, iteration), self.summary.value(RETURN, iteration)
        return IterationStats(math.nan if iteration is None else iteration, steps, episode_return, time)


def read_trial(folder: TrialFolder, earlier: Trial | None = None) -> Trial:
    """The trial in a folder. What an `earlier` reading found of its finished checkpoints is not read again."""
    # Shorter names first, because Ray 0.8 does not pad the number.
    sources = sorted(folder.checkpoints, key=lambda source: len(source.name))
    finished = {saved.source.name: saved for saved in earlier.complete_checkpoints[:-1]} if earlier else {}
    checkpoints = [
        finished.get(source.name) or read_saved_checkpoint(source, is_newest=source is sources[-1])
        for source in sources
    ]
    checkpoints.sort(key=lambda saved: (saved.iteration is None, saved.iteration))
    summary = read_results(folder.source, summary_only=True)
    return Trial(folder.source, read_hyperparameters(folder.source), summary, tuple(checkpoints))
