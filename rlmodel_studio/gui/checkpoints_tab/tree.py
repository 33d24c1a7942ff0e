"""The tree of experiments, trials and checkpoints. It fills as folders are scanned, and follows them as they change."""

import math
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from functools import partial

from PySide6.QtCore import QTimer, Signal

from rlmodel_studio.files.source import is_within
from rlmodel_studio.gui.background import BackgroundTasks, Task
from rlmodel_studio.gui.theme import series_color
from rlmodel_studio.gui.widgets.rows import Cell, FormattedNumber, Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.rllib.experiments.hyperparameters import DifferingKeys
from rlmodel_studio.rllib.experiments.saved import SavedCheckpoint
from rlmodel_studio.rllib.experiments.scan import TrialScanner
from rlmodel_studio.rllib.experiments.trials import IterationStats, Trial

_HEADERS = ("Name", "Iteration", "Steps", "Return", "Size", "Date")
_MOST_HYPERPARAMETERS = 24
_SLICE_SECONDS = 0.02  # Of the GUI thread's time, for adding rows.
_BATCH_MS = 300
_REDRAW_SECONDS = 2.0
_LEAST_PAUSE_SECONDS = 2.0  # Between scans. A slow folder gets ten times as long as its scan took.


@dataclass(frozen=True)
class TreeEntry:
    """What a row stands for: a trial, or one of its checkpoints."""

    trial: Trial
    saved: SavedCheckpoint | None = None

    @property
    def checkpoint(self) -> SavedCheckpoint | None:
        """A trial stands for its latest checkpoint."""
        return self.saved or next(reversed(self.trial.complete_checkpoints), None)


class _Phase(Enum):
    LIST = "Scanning for trials"
    MEASURE = "Measuring the checkpoints"  # Sizes take as long again, so they come when all the rows are there.
    WATCH = ""


@dataclass
class _Experiment:
    row: Row
    differing: DifferingKeys = field(default_factory=DifferingKeys)


class ExperimentTree(RowTable):
    updated = Signal()  # Trials came, changed or went.
    scanned = Signal()  # The first scan is complete.

    def __init__(self, background: BackgroundTasks) -> None:
        super().__init__("Trials and checkpoints", _HEADERS, is_tree=True)
        self.setSelectionMode(RowTable.SelectionMode.ExtendedSelection)
        self._background = background
        self._drain_timer = QTimer(self, singleShot=True)
        self._drain_timer.timeout.connect(self._drain)
        self.rescan_timer = QTimer(self, singleShot=True)
        self.rescan_timer.timeout.connect(lambda: self._scan(_Phase.WATCH))
        self.trial_rows: dict[str, Row] = {}  # By address.
        self.follow([])

    def follow(self, scanners: Sequence[TrialScanner]) -> None:
        self._scanners, former = scanners, self.trial_rows
        self._experiments: dict[str, _Experiment] = {}
        self.trial_rows = {}
        self._pending: deque[Row] = deque()  # Read, but not yet in the tree.
        self._keys: list[str] = []
        self._finished: tuple[_Phase, float] | None = None  # With how long it took.
        self._drawn_at, self._is_dirty = 0.0, False
        self.rescan_timer.stop()
        self._background.cancel("scan")
        self.set_rows([])
        self.set_headers(_HEADERS)
        # Freeing a large experiment in one go would stall the window.
        if former:
            self._background.run(f"release {id(former)}", "", partial(_release, former), lambda _: None)
        if scanners:
            self._scan(_Phase.LIST)

    @property
    def is_filled(self) -> bool:
        """Whether everything that has been read is in the tree."""
        return not (self._pending or self._is_dirty or self._finished)

    def shown_trials(self) -> list[Trial]:
        return [row.value.trial for row in self.trial_rows.values() if self.is_shown(row)]

    def selected_entries(self) -> list[TreeEntry]:
        """The selection, with an experiment standing for those of its trials that the filter shows."""
        rows = (
            row for selected in self.selected_rows() for row in ([selected] if selected.value else selected.children)
        )
        return [row.value for row in dict.fromkeys(rows) if self.is_shown(row)]

    def differing_keys(self, trial: Trial) -> list[str]:
        return self._experiment_of(trial).differing.keys

    def row_holding(self, path: str) -> Row | None:
        """The row of the checkpoint that this file or folder is, or is a part of."""
        for address, trial_row in self.trial_rows.items():
            if is_within(path, address):
                for row in trial_row.children:
                    if is_within(path, str(row.value.saved.source)):
                        return row
        return None

    def _scan(self, phase: _Phase) -> None:
        scanners, pending = self._scanners, self._pending

        def work(task: Task) -> float:
            started = time.monotonic()
            for scanner in scanners:
                for index, trial in enumerate(scanner.trials.values() if phase is _Phase.MEASURE else scanner.scan()):
                    task.progress(index / len(scanner.trials) if phase is _Phase.MEASURE else None)
                    pending.append(_trial_row(trial, with_sizes=phase is not _Phase.LIST))
                    if len(pending) == 1:
                        task.send(self._wake)
            return time.monotonic() - started

        def done(seconds: float) -> None:
            self._finished = phase, seconds
            self._drain()

        self._background.run("scan", phase.value, work, done)

    def _wake(self) -> None:
        """Rows are added in batches, since each change of the tree has it laid out and painted again."""
        if not self._drain_timer.isActive():
            self._drain_timer.start(_BATCH_MS if self.trial_rows else 0)

    def _drain(self) -> None:
        with self._background.held_back():
            self._step()
        if self._pending or self._finished or self._is_dirty:
            self._drain_timer.start(1 if self._pending or self._finished or not self._drawn_at else _BATCH_MS)

    def _step(self) -> None:
        """Adds some rows, tidies up after them, or ends a scan."""
        is_due = time.monotonic() > self._drawn_at + _REDRAW_SECONDS or (self._finished and not self._pending)
        if self._is_dirty and is_due:
            self._is_dirty, self._drawn_at = False, time.monotonic()
            self.tidy()
            self.updated.emit()
        elif self._pending:
            deadline, self._is_dirty = time.monotonic() + _SLICE_SECONDS, True
            while self._pending and time.monotonic() < deadline:
                self._place(self._pending.popleft())
        elif self._finished and not self._drop_vanished():
            self._end_scan(*self._finished)

    def _end_scan(self, phase: _Phase, seconds: float) -> None:
        self._finished = None
        if phase is _Phase.LIST:
            self._scan(_Phase.MEASURE)
            self.scanned.emit()
        else:
            self.rescan_timer.start(int(1000 * max(_LEAST_PAUSE_SECONDS, 10 * seconds * (phase is _Phase.WATCH))))

    def _place(self, new: Row) -> None:
        trial: Trial = new.value.trial
        experiment = self._experiment_of(trial)
        experiment.differing.add(trial.hyperparameters)
        if fresh := [key for key in experiment.differing.keys if key not in self._keys][
            : _MOST_HYPERPARAMETERS - len(self._keys)
        ]:
            self._keys += fresh
            self.set_headers([*_HEADERS, *self._keys])
            # The rows above lack the new columns. They take their turn again, so that no one step is long.
            self._pending += [row for row in self.trial_rows.values() if row.value.trial.source is not trial.source]
        cells = [*new.cells[: len(_HEADERS)], *(trial.hyperparameters.get(key) for key in self._keys)]
        old = self.trial_rows.setdefault(str(trial.source), new)
        if old is new and not self.holds(new):
            new.cells, new.color = cells, series_color(len(self.trial_rows) - 1)
            self.add(new, experiment.row)
            if len(experiment.row.children) == 1:
                self.expand_row(experiment.row)
            return
        old.value, old.tip = new.value, new.tip
        self.rewrite(old, cells)
        if old is not new:
            self._merge_checkpoints(old, new.children)

    def _merge_checkpoints(self, trial_row: Row, new_rows: list[Row]) -> None:
        """Rows that stay are kept, and so stay selected."""
        old_rows = {row.value.saved.source.name: row for row in trial_row.children}
        for new in new_rows:
            if old := old_rows.pop(new.value.saved.source.name, None):
                old.value = new.value
                old.is_dim = new.is_dim
                self.rewrite(old, new.cells)
            else:
                self.add(new, trial_row)
        for old in old_rows.values():
            self.remove(old, trial_row)

    def _experiment_of(self, trial: Trial) -> _Experiment:
        address = str(trial.experiment)
        if address not in self._experiments:
            self._experiments[address] = _Experiment(Row([trial.experiment.name], tip=address))
            self.add(self._experiments[address].row)
        return self._experiments[address]

    def _drop_vanished(self) -> bool:
        """Whether any trial was gone."""
        for address in self.trial_rows.keys() - {address for scanner in self._scanners for address in scanner.trials}:
            row = self.trial_rows.pop(address)
            self.remove(row, self._experiment_of(row.value.trial).row)
            self._is_dirty = True
        return self._is_dirty


def _release(rows: dict[str, Row], task: Task) -> None:
    while rows:
        task.progress(None)
        rows.popitem()


def _trial_row(trial: Trial, with_sizes: bool) -> Row:
    children = [
        Row(
            _cells(
                saved.source.name + ("" if saved.is_complete else " (unfinished)"),
                trial.stats_at(saved),
                saved.size if with_sizes else None,
            ),
            TreeEntry(trial, saved),
            is_dim=not saved.is_complete,
        )
        for saved in trial.checkpoints
    ]
    cells = _cells(
        trial.source.name, trial.stats_at(), sum(saved.size for saved in trial.checkpoints) if with_sizes else None
    )
    return Row(cells, TreeEntry(trial), children, tip=f"{trial.source}\n{trial.summary.flaw}".strip())


def _cells(name: str, stats_at: IterationStats, size: int | None) -> list[Cell]:
    date = ""
    with suppress(ValueError, OverflowError, OSError):
        date = time.strftime("%Y-%m-%d %H:%M", time.localtime(stats_at.time))
    return [
        name,
        stats_at.iteration,
        stats_at.steps,
        stats_at.episode_return,
        None if size is None else _size(size),
        date,
    ]


def _size(count: int) -> FormattedNumber:
    power = min(int(math.log10(max(count, 1)) // 3), 4)
    return FormattedNumber(f"{count / 1000**power:.{int(power > 1)}f} {('B', 'kB', 'MB', 'GB', 'TB')[power]}", count)
