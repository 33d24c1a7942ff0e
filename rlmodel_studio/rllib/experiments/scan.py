"""Finds the trials below a folder, and finds what has changed when asked again."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import LocalSource, Source
from rlmodel_studio.rllib.checkpoints.locate import MAX_DEPTH
from rlmodel_studio.rllib.experiments.columns import Pause
from rlmodel_studio.rllib.experiments.read_ahead import ReadAhead
from rlmodel_studio.rllib.experiments.saved import read_saved_checkpoint
from rlmodel_studio.rllib.experiments.status import Status, status_of
from rlmodel_studio.rllib.experiments.trial_folders import TrialFolder, entries_of, trial_folders
from rlmodel_studio.rllib.experiments.trials import Trial, planned_trial, read_trial
from rlmodel_studio.rllib.experiments.tune_state import TuneState, read_tune_state

MANY_TRIALS = 200  # From here on, a second process is worth its start.


class TrialScanner:
    """The trials below one folder. A scan reads only those that have changed, so following a run is cheap."""

    def __init__(self, root: Source, depth: int = MAX_DEPTH) -> None:
        self.root, self._depth = root, depth
        self.trials: dict[str, Trial] = {}  # By address.
        self.extra: frozenset[str] = frozenset()  # The metrics to read beside the main ones.
        self._signatures: dict[str, object] = {}
        self._states: dict[str, TuneState] = {}  # By the experiment's address.
        self._experiments: dict[str, Source] = {}  # Those whose state this scan has looked at.

    def scan(self, skim: bool = False, pause: Pause = lambda: None) -> Iterator[Trial]:
        """Yields each new or changed trial as it is found. At the end, `trials` has lost those that are gone.

        With `skim`, only some rows of a large log are read. The next scan without it reads the rest.
        """
        found: set[str] = set()
        self._experiments = {}
        with closing(ReadAhead()) as ahead:
            for folder in self._folders(ahead, skim):
                found.add(str(folder.source))
                # A trial that cannot be read now, perhaps because it is being moved, is tried again in the next scan.
                with suppress(StudioError, OSError):
                    yield from self._if_changed(self._read(folder, ahead, skim, pause))
        for trial in self._without_logs(found):
            found.add(str(trial.source))
            yield from self._if_changed(trial)
        for address in self.trials.keys() - found:
            del self.trials[address]
            self._signatures.pop(address, None)

    def _folders(self, ahead: ReadAhead, skim: bool) -> Iterator[TrialFolder]:
        entries = entries_of(self.root)
        can_read_ahead = isinstance(self.root, LocalSource) and not self.trials
        # Many entries are taken for many trials as soon as two of them are.
        read_ahead_at = 2 if len(entries) > MANY_TRIALS else MANY_TRIALS
        for count, folder in enumerate(trial_folders(self.root, entries, self._depth, set()), 1):
            if can_read_ahead and count == read_ahead_at:
                ahead.start(self.root, self._depth, self.extra, skim)
            yield folder

    def _read(self, folder: TrialFolder, ahead: ReadAhead, skim: bool, pause: Pause) -> Trial:
        address, extra = str(folder.source), self.extra
        signature, known = (folder.signature(), extra), self.trials.get(address)
        is_unchanged = signature == self._signatures.get(address)
        if known and is_unchanged and (skim or not known.summary.is_skimmed) and not _has_finished_a_checkpoint(known):
            return known
        trial = ahead.take(address, signature) or read_trial(folder, known, extra, skim, pause)
        self._signatures[address] = signature
        return trial

    def _if_changed(self, trial: Trial) -> Iterator[Trial]:
        """Keeps and yields a trial with its present status, unless both are as they were."""
        record = self._state_of(trial.experiment).records.get(trial.source.name)
        status = status_of(trial.summary, trial.checkpoints, trial.signs, record, time.time())
        if trial is not self.trials.get(str(trial.source)) or status != trial.status:
            trial = self.trials[str(trial.source)] = replace(trial, status=status)
            yield trial

    def _state_of(self, experiment: Source) -> TuneState:
        if (address := str(experiment)) not in self._experiments:
            self._experiments[address] = experiment
            self._states[address] = read_tune_state(experiment, self._states.get(address))
        return self._states[address]

    def _without_logs(self, found: set[str]) -> Iterator[Trial]:
        """The unfinished trials that only Tune's state tells of."""
        if str(self.root) in found or not self._depth:
            return
        self._state_of(self.root)
        for address, experiment in list(self._experiments.items()):
            for name, record in self._states[address].records.items():
                source = experiment / name
                if str(source) in found or record.status == "TERMINATED":
                    continue
                if record.status == "PENDING" or source.is_dir():  # The user may have deleted the others.
                    planned, known = planned_trial(source, record), self.trials.get(str(source))
                    yield known if known and not known.has_files and known.signs == planned.signs else planned


def find_trials(root: Source) -> list[Trial]:
    return list(TrialScanner(root).scan())


def trial_status(folder: Source) -> Status | None:
    """The present status of the trial in a folder, or None if that is no trial."""
    trial = next(TrialScanner(folder, depth=0).scan(skim=True), None)
    return trial.status if trial else None


def _has_finished_a_checkpoint(trial: Trial) -> bool:
    """Whether a checkpoint that was being written when the trial was read is complete now."""
    unfinished = (saved.source for saved in trial.checkpoints if not saved.is_complete)
    return any(read_saved_checkpoint(source, is_newest=True).is_complete for source in unfinished)
