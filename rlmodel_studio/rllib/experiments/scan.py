"""Finds the trials below a folder, and finds what has changed when asked again."""

from collections.abc import Iterator
from contextlib import closing, suppress

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import LocalSource, Source
from rlmodel_studio.rllib.checkpoints.locate import MAX_DEPTH
from rlmodel_studio.rllib.experiments.read_ahead import ReadAhead
from rlmodel_studio.rllib.experiments.saved import read_saved_checkpoint
from rlmodel_studio.rllib.experiments.trial_folders import entries_of, trial_folders
from rlmodel_studio.rllib.experiments.trials import Trial, read_trial

MANY_TRIALS = 200  # From here on, a second process is worth its start.


class TrialScanner:
    """The trials below one folder. A scan reads only those that have changed, so following a run is cheap."""

    def __init__(self, root: Source, depth: int = MAX_DEPTH) -> None:
        self.root, self._depth = root, depth
        self.trials: dict[str, Trial] = {}  # By address.
        self._signatures: dict[str, object] = {}

    def scan(self) -> Iterator[Trial]:
        """Yields each new or changed trial as it is found. At the end, `trials` has lost those that are gone."""
        with closing(ReadAhead()) as ahead:
            yield from self._scan(ahead)

    def _scan(self, ahead: ReadAhead) -> Iterator[Trial]:
        entries, found = entries_of(self.root), set()
        can_read_ahead = isinstance(self.root, LocalSource) and not self.trials
        # Many entries are taken for many trials as soon as two of them are.
        read_ahead_at = 2 if len(entries) > MANY_TRIALS else MANY_TRIALS
        for folder in trial_folders(self.root, entries, self._depth, set()):
            address = str(folder.source)
            found.add(address)
            if can_read_ahead and len(found) == read_ahead_at:
                ahead.start(self.root, self._depth)
            # A trial that cannot be read now, perhaps because it is being moved, is tried again in the next scan.
            with suppress(StudioError, OSError):
                signature, known = folder.signature(), self.trials.get(address)
                if known and signature == self._signatures[address] and not _has_finished_a_checkpoint(known):
                    continue
                trial = ahead.take(address, signature) or read_trial(folder, known)
                self.trials[address], self._signatures[address] = trial, signature
                yield trial
        for address in self.trials.keys() - found:
            del self.trials[address], self._signatures[address]


def find_trials(root: Source) -> list[Trial]:
    return list(TrialScanner(root).scan())


def _has_finished_a_checkpoint(trial: Trial) -> bool:
    """Whether a checkpoint that was being written when the trial was read is complete now."""
    unfinished = (saved.source for saved in trial.checkpoints if not saved.is_complete)
    return any(read_saved_checkpoint(source, is_newest=True).is_complete for source in unfinished)
