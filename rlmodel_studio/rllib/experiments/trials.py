"""One trial of an experiment: its hyperparameters, its main metrics, its checkpoints and its status."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from rlmodel_studio.files.agent_runs import BEST, are_one_run, run_settings
from rlmodel_studio.files.source import Source
from rlmodel_studio.rllib.experiments.columns import Pause
from rlmodel_studio.rllib.experiments.hyperparameters import Hyperparameter, comparable, read_hyperparameters
from rlmodel_studio.rllib.experiments.log_files import flatten
from rlmodel_studio.rllib.experiments.metric_names import ITERATION, RETURN, STEPS, TIMESTAMP
from rlmodel_studio.rllib.experiments.results import Results, read_results, skim_results
from rlmodel_studio.rllib.experiments.saved import SavedCheckpoint, read_saved_checkpoint
from rlmodel_studio.rllib.experiments.status import Signs, Status, last_row_at, read_signs
from rlmodel_studio.rllib.experiments.trial_folders import TrialFolder
from rlmodel_studio.rllib.experiments.tune_state import TuneRecord, modified_at

_NOT_STARTED = Status("pending", "Tune has not started it.")


@dataclass(frozen=True)
class IterationStats:
    """The main numbers that a trial logged at one iteration. What was not logged is NaN."""

    iteration: float
    steps: float
    episode_return: float
    time: float  # Seconds since 1970.


@dataclass(frozen=True, eq=False)
class Trial:
    """A folder of Tune's logs, of checkpoints, or of both; or a trial that so far is only in Tune's plan."""

    source: Source
    hyperparameters: dict[str, Hyperparameter]
    summary: Results  # The main metrics, and any others that the scan was asked for; `read_results` gives all.
    checkpoints: tuple[SavedCheckpoint, ...]  # Oldest first.
    signs: Signs = field(default_factory=Signs)
    status: Status = _NOT_STARTED  # As of the last scan.
    has_files: bool = True

    @cached_property
    def experiment(self) -> Source:
        return self.source.parent or self.source

    @cached_property
    def complete_checkpoints(self) -> list[SavedCheckpoint]:
        return [saved for saved in self.checkpoints if saved.is_complete]

    @property
    def last_row_at(self) -> float:
        """When it last logged a row, in seconds since 1970; NaN if it never has."""
        return last_row_at(self.summary, self.signs)

    def stats_at(self, saved: SavedCheckpoint | None = None) -> IterationStats:
        """The numbers at one of its checkpoints, or else the last ones that it logged."""
        if saved is None and (len(self.summary) or not self.checkpoints):
            return IterationStats(*map(self.summary.last, (ITERATION, STEPS, RETURN, TIMESTAMP)))
        saved = saved or self.checkpoints[-1]
        steps, episode_return, time = (self.summary.value(name, saved.iteration) for name in (STEPS, RETURN, TIMESTAMP))
        if math.isnan(time):
            time = saved.modified or time
        return IterationStats(math.nan if saved.iteration is None else saved.iteration, steps, episode_return, time)


def planned_trial(source: Source, record: TuneRecord) -> Trial:
    """A trial that has written nothing, with the settings that Tune has drawn for it."""
    drawn = flatten(record.evaluated_params) if isinstance(record.evaluated_params, dict) else {}
    settings = {key: comparable(value) for key, value in drawn.items()}
    return Trial(source, settings, Results(), (), Signs(changed_at=modified_at(source)), has_files=False)


def read_trial(
    folder: TrialFolder,
    earlier: Trial | None = None,
    extra: frozenset[str] = frozenset(),
    skim: bool = False,
    pause: Pause = lambda: None,
) -> Trial:
    """The trial in a folder, as yet without its status. What an `earlier` reading found for good is not read again."""
    # Shorter names first, because Ray 0.8 does not pad the number.
    sources = sorted(folder.checkpoints, key=lambda source: len(source.name))
    finished = {saved.source.name: saved for saved in earlier.complete_checkpoints[:-1]} if earlier else {}
    finished.pop(BEST, None)  # It is written over.
    checkpoints = [
        finished.get(source.name) or read_saved_checkpoint(source, is_newest=source is sources[-1])
        for source in sources
    ]
    if not are_one_run([source for source in sources if source.name.endswith(".zip")]):
        checkpoints = [replace(saved, iteration=None) for saved in checkpoints]  # The log is not known to be theirs.
    checkpoints.sort(key=lambda saved: (saved.iteration is None, saved.iteration))
    summary = skim_results(folder.source, extra) if skim else None
    if summary is None:
        summary = read_results(folder.source, True, extra, earlier.summary if earlier else None, pause)
    signs = read_signs(folder.source, folder.logs)
    settings = read_hyperparameters(folder.source)
    if not settings and any(source.name.endswith(".zip") for source in sources):
        settings = {key: comparable(value) for key, value in flatten(run_settings(folder.source)).items()}
    return Trial(folder.source, settings, summary, tuple(checkpoints), signs)
