"""The tree of experiments, trials and checkpoints. It fills as folders are scanned, and follows them as they change."""

from __future__ import annotations

import time
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer, Signal

from rlmodel_studio.files.source import is_within
from rlmodel_studio.gui.checkpoints_tab.trial_rows import HEADERS, TreeEntry, trial_row
from rlmodel_studio.gui.pacing.background import BackgroundTasks, Task
from rlmodel_studio.gui.pacing.turns import Trickle
from rlmodel_studio.gui.theme import series_color
from rlmodel_studio.gui.widgets.rows import Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.workflows.experiments import TrialWatcher

if TYPE_CHECKING:
    from rlmodel_studio.rllib.experiments.trials import Trial

_MOST_HYPERPARAMETERS = 24
_LEAST_PAUSE_SECONDS = 2.0  # Between scans.
_PAUSE_PER_SCAN_SECOND = 10  # A slow folder is scanned less often.


class _Phase(Enum):
    """The passes over an experiment, each with its message for the status bar."""

    LIST = "Scanning for trials"
    MEASURE = "Measuring the checkpoints"  # Sizes take as long again, so they come when all the rows are there.
    WATCH = ""


class ExperimentTree(RowTable):
    """A row for each experiment, its trials below it, and their checkpoints below them."""

    updated = Signal()  # Trials came, changed or went.
    scanned = Signal()  # The first scan is complete.

    def __init__(self, background: BackgroundTasks) -> None:
        super().__init__("Trials and checkpoints", HEADERS, is_tree=True)
        self.setSelectionMode(RowTable.SelectionMode.ExtendedSelection)
        self._background = background
        self._arrivals = Trickle(self, background.heartbeat, self._place, self._tidy_and_announce)
        self.rescan_timer = QTimer(self, singleShot=True)
        self.rescan_timer.timeout.connect(lambda: self._scan(_Phase.WATCH))
        self.trial_rows: dict[str, Row] = {}  # By address.
        self.follow(TrialWatcher())

    def follow(self, watcher: TrialWatcher) -> None:
        """Shows the trials of these folders, in place of those before."""
        self.watcher, former = watcher, self.trial_rows
        self._experiment_rows: dict[str, Row] = {}  # By address.
        self.trial_rows = {}
        self._keys: list[str] = []  # The hyperparameters that have a column.
        self._arrivals.reset()
        self.rescan_timer.stop()
        self._background.cancel("scan")
        self.set_rows([])
        self.set_headers(HEADERS)
        self._background.release_gradually(former)
        if watcher.roots:
            self._scan(_Phase.LIST)

    @property
    def is_filled(self) -> bool:
        """Whether everything that has been read is in the tree."""
        return self._arrivals.is_idle

    def shown_trials(self) -> list[Trial]:
        return [row.value.trial for row in self.trial_rows.values() if self.is_shown(row)]

    def selected_entries(self) -> list[TreeEntry]:
        """The selection, with an experiment standing for those of its trials that the filter shows."""
        rows: list[Row] = []
        for selected in self.selected_rows():
            rows += [selected] if selected.value else selected.children
        return [row.value for row in dict.fromkeys(rows) if self.is_shown(row)]

    def row_holding(self, path: str) -> Row | None:
        """The row of the checkpoint that this file or folder is, or is a part of."""
        for address, parent in self.trial_rows.items():
            if is_within(path, address):
                for row in parent.children:
                    if is_within(path, str(row.value.saved.source)):
                        return row
        return None

    def _scan(self, phase: _Phase) -> None:
        watcher, queue = self.watcher, self._arrivals.queue

        def work(task: Task) -> float:
            started, known = time.monotonic(), watcher.trials()
            for index, trial in enumerate(known.values() if phase is _Phase.MEASURE else watcher.scan()):
                task.progress(index / len(known) if phase is _Phase.MEASURE else None)
                queue.append(trial_row(trial, with_sizes=phase is not _Phase.LIST))
                if len(queue) == 1:
                    task.send(self._arrivals.wake)
            return time.monotonic() - started

        def done(seconds: float) -> None:
            self._arrivals.when_idle(partial(self._end_scan, phase, seconds))

        self._background.run("scan", phase.value, work, done)

    def _end_scan(self, phase: _Phase, seconds: float) -> None:
        if vanished := self.trial_rows.keys() - self.watcher.trials().keys():
            for address in vanished:
                row = self.trial_rows.pop(address)
                self.remove(row, self._experiment_row(row.value.trial))
            self._tidy_and_announce()
        if phase is _Phase.LIST:
            self._scan(_Phase.MEASURE)
            self.scanned.emit()
            return
        pause = _PAUSE_PER_SCAN_SECOND * seconds if phase is _Phase.WATCH else 0
        self.rescan_timer.start(int(1000 * max(_LEAST_PAUSE_SECONDS, pause)))

    def _tidy_and_announce(self) -> None:
        self.tidy()
        self.updated.emit()

    def _place(self, new: Row) -> None:
        """Adds a trial's row, or brings the row that it has up to date."""
        trial: Trial = new.value.trial
        experiment = self._experiment_row(trial)
        self._add_columns(trial)
        cells = [*new.cells[: len(HEADERS)], *(trial.hyperparameters.get(key) for key in self._keys)]
        old = self.trial_rows.get(str(trial.source))
        if old is None:
            new.cells, new.color = cells, series_color(len(self.trial_rows))
            self.trial_rows[str(trial.source)] = new
            self.add(new, experiment)
            if len(experiment.children) == 1:
                self.expand_row(experiment)
            return
        old.value, old.tip = new.value, new.tip
        self.rewrite(old, cells)
        if old is not new:
            self._merge_checkpoints(old, new.children)

    def _add_columns(self, trial: Trial) -> None:
        """Gives a column to each hyperparameter that has turned out to differ in this trial's experiment."""
        missing = [key for key in self.watcher.differing_keys(trial) if key not in self._keys]
        if added := missing[: _MOST_HYPERPARAMETERS - len(self._keys)]:
            self._keys += added
            self.set_headers([*HEADERS, *self._keys])
            # The rows above lack the new columns. They take their turn again, so that no one step is long.
            self._arrivals.queue += list(self.trial_rows.values())

    def _merge_checkpoints(self, parent: Row, new_rows: list[Row]) -> None:
        """Updates the checkpoints of a trial. Rows that stay are kept, and so stay selected."""
        old_rows = {row.value.saved.source.name: row for row in parent.children}
        for new in new_rows:
            if old := old_rows.pop(new.value.saved.source.name, None):
                old.value, old.is_dim = new.value, new.is_dim
                self.rewrite(old, new.cells)
            else:
                self.add(new, parent)
        for old in old_rows.values():
            self.remove(old, parent)

    def _experiment_row(self, trial: Trial) -> Row:
        address = str(trial.experiment)
        if address not in self._experiment_rows:
            self._experiment_rows[address] = Row([trial.experiment.name], tip=address)
            self.add(self._experiment_rows[address])
        return self._experiment_rows[address]
