"""The tree of experiments, trials and checkpoints. It fills as folders are scanned, and follows them as they change."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, Qt, QTimer, Signal
from PySide6.QtGui import QColor, QPalette, QResizeEvent
from PySide6.QtWidgets import QStyledItemDelegate, QStyleOptionViewItem

from rlmodel_studio.files.source import is_within
from rlmodel_studio.gui.checkpoints_tab.charts.painting import line_color
from rlmodel_studio.gui.checkpoints_tab.trial_rows import (
    FINDINGS,
    HEADERS,
    STATUS,
    UPDATED,
    Column,
    TreeEntry,
    TrialRow,
    trial_row,
)
from rlmodel_studio.gui.pacing.background import BackgroundTasks, Task
from rlmodel_studio.gui.pacing.turns import Stepper, Trickle
from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.widgets.rows import Row, text_of
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.workflows.experiments import (
    TrialNamer,
    TrialWatcher,
    by_experiment,
    experiment_titles,
    telling_keys,
)

if TYPE_CHECKING:
    from rlmodel_studio.rllib.experiments.trials import Trial

_MOST_HYPERPARAMETERS = 24
_LEAST_PAUSE_SECONDS = 2.0  # Between scans.
_PAUSE_PER_SCAN_SECOND = 10  # A slow folder is scanned less often.
_ROWS_A_TURN = 50
_NAME_INDENT, _NAME_SHARE = 76, 0.45


class _Phase(Enum):
    """The passes over an experiment, each with its message for the status bar."""

    LIST = "Scanning for trials"  # Large logs are only skimmed, so that every trial has a curve at once.
    READ = "Reading the logs"
    MEASURE = "Measuring the checkpoints"  # Sizes take as long again, so they come when all the rows are there.
    WATCH = ""


class _Tinted(QStyledItemDelegate):
    """Colours a status or a finding. Nothing is green, since a trial that is done need not be sound."""

    def initStyleOption(self, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex) -> None:
        super().initStyleOption(option, index)
        theme = colors()
        by_status = {"failed": theme.bad, "running": theme.link, "done": theme.text}
        color = by_status.get(index.data(), theme.muted) if index.column() == STATUS else theme.warning
        option.palette.setColor(QPalette.ColorRole.Text, QColor(color))
        option.textElideMode = Qt.TextElideMode.ElideRight


class ExperimentTree(RowTable):
    """A row for each experiment, its trials below it, and their checkpoints below them."""

    updated = Signal()  # Trials came, changed or went.
    scanned = Signal()  # The first scan is complete.
    ticked = Signal()  # A look for changes has ended, so some time has passed.
    column_added = Signal(object)  # Column

    def __init__(self, background: BackgroundTasks) -> None:
        super().__init__("Trials and checkpoints", HEADERS, is_tree=True)
        self.setSelectionMode(RowTable.SelectionMode.ExtendedSelection)
        self.setStyleSheet("QTreeView::item { padding: 1px 5px; }")  # The charts leave it little height.
        for column in (STATUS, FINDINGS):
            self.setItemDelegateForColumn(column, _Tinted(self))
        self._background = background
        self._arrivals = Trickle(self, background.heartbeat, self._place, self._tidy_and_announce)
        self._rewriting, self._is_rewriting = Stepper(self, pause_ms=1), False
        self.rescan_timer = QTimer(self, singleShot=True)
        self.rescan_timer.timeout.connect(lambda: self._scan(_Phase.WATCH))
        self.trial_rows: dict[str, TrialRow] = {}  # By address.
        self.follow(TrialWatcher())

    def follow(self, watcher: TrialWatcher) -> None:
        """Shows the trials of these folders, in place of those before."""
        self.watcher, former = watcher, self.trial_rows
        self._experiment_rows: dict[str, Row] = {}  # By address.
        self._namers: dict[str, TrialNamer] = {}  # Likewise.
        self.trial_rows = {}
        self.columns = [Column("fact", header) for header in HEADERS]
        self.varied: list[str] = []  # The hyperparameters that differ within an experiment.
        self._is_listed = self._needs_reading = self._is_rewriting = False
        self._arrivals.reset()
        self._rewriting.start(iter(()))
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
        return self._arrivals.is_idle and not self._is_rewriting

    def trials(self) -> list[Trial]:
        return [row.value.trial for row in self.trial_rows.values()]

    def full_name(self, row: TrialRow) -> str:
        """A trial's name, with its experiment's if there are several."""
        is_alone = len(self._experiment_rows) == 1
        return row.name if is_alone else f"{text_of(self._experiment_row(row.value.trial).cells[0])} {row.name}"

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

    def want(self, metrics: Iterable[str]) -> None:
        """Has these metrics read of every trial, beside the main ones."""
        if self.watcher.want(metrics):
            self._needs_reading = True
            if self.rescan_timer.isActive():
                self._scan(_Phase.READ)

    def add_columns(self, columns: Iterable[Column]) -> None:
        if added := [column for column in columns if column not in self.columns]:
            self.columns += added
            self.set_headers([column.key for column in self.columns])
            self.want(column.key for column in added if column.kind == "metric")
            for column in added:
                self.column_added.emit(column)
            self._rewrite_all()

    def tidy(self) -> None:
        super().tidy()
        self._widen_names()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._widen_names()

    def _widen_names(self) -> None:
        """Lets the names be read whole, since they tell what differs, even if the last columns must be scrolled to."""
        longest = max((row.name for row in self.trial_rows.values()), key=len, default="")
        wanted = self.fontMetrics().horizontalAdvance(longest) + _NAME_INDENT
        self.setColumnWidth(0, max(self.columnWidth(0), min(wanted, int(self.width() * _NAME_SHARE))))

    def _scan(self, phase: _Phase) -> None:
        watcher, queue = self.watcher, self._arrivals.queue
        with_sizes = self._is_listed
        self.rescan_timer.stop()
        self._needs_reading &= phase is not _Phase.READ

        def work(task: Task) -> float:
            started, known, count = time.monotonic(), watcher.trials(), 0

            def pause() -> None:
                task.progress(min(count / len(known), 1) if known and phase is not _Phase.WATCH else None)

            trials = known.values() if phase is _Phase.MEASURE else watcher.scan(phase is _Phase.LIST, pause)
            for trial in trials:
                count += 1
                pause()
                queue.append(trial_row(trial, with_sizes))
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
        if phase is _Phase.LIST and any(trial.summary.is_skimmed for trial in self.trials()):
            self._scan(_Phase.READ)
        elif not self._is_listed:
            self._is_listed = True
            self._scan(_Phase.MEASURE)
            self.scanned.emit()
        elif self._needs_reading:
            self._scan(_Phase.READ)
        else:
            pause = _PAUSE_PER_SCAN_SECOND * seconds if phase is _Phase.WATCH else 0
            self.rescan_timer.start(int(1000 * max(_LEAST_PAUSE_SECONDS, pause)))
            self._show_ages()

    def _show_ages(self) -> None:
        for row in self.trial_rows.values():
            if text_of(age := row.age()) != text_of(row.cells[UPDATED]):
                self.rewrite(row, [*row.cells[:UPDATED], age, *row.cells[UPDATED + 1 :]])
        self.ticked.emit()

    def _tidy_and_announce(self) -> None:
        """Brings the names and the columns up to date with what has turned out to differ, and tells of the change."""
        trials = self.trials()
        experiments = by_experiment(trials)
        differing = {address: self.watcher.differing_keys(siblings[0]) for address, siblings in experiments.items()}
        self._namers = {address: TrialNamer(siblings, differing[address]) for address, siblings in experiments.items()}
        self.varied = telling_keys({key for each in differing.values() for key in each}, trials)
        for address, title in experiment_titles([siblings[0].experiment for siblings in experiments.values()]).items():
            if self._experiment_rows[address].cells[0] != title:
                self.rewrite(self._experiment_rows[address], [title])
        wanted = [Column("setting", key) for key in self.varied[:_MOST_HYPERPARAMETERS]]
        if not set(wanted) <= set(self.columns):
            self.add_columns(wanted)
        elif any(row.name != self._name(row) for row in self.trial_rows.values()):
            self._rewrite_all()
        else:
            self.tidy()
            self.updated.emit()

    def _rewrite_all(self) -> None:
        def steps() -> Iterator[None]:
            for index, row in enumerate(list(self.trial_rows.values()), 1):
                self._write_cells(row, row)
                if index % _ROWS_A_TURN == 0:
                    yield
            self._is_rewriting = False
            self.tidy()
            self.updated.emit()

        self._is_rewriting = True
        self._rewriting.start(steps())

    def _name(self, row: TrialRow) -> str:
        trial = row.value.trial
        return (self._namers.get(str(trial.experiment)) or TrialNamer([trial], [])).name(trial)

    def _place(self, new: TrialRow) -> None:
        """Adds a trial's row, or brings the row that it has up to date."""
        trial: Trial = new.value.trial
        if old := self.trial_rows.get(str(trial.source)):
            old.value, old.tip, old.diagnosis = new.value, new.tip, new.diagnosis
            self._merge_checkpoints(old, new.children)
            self._write_cells(old, new)
            return
        experiment = self._experiment_row(trial)
        self._write_cells(new, new)
        new.color = line_color(len(self.trial_rows))
        self.trial_rows[str(trial.source)] = new
        self.add(new, experiment)
        if len(experiment.children) == 1:
            self.expand_row(experiment)

    def _write_cells(self, row: TrialRow, latest: TrialRow) -> None:
        more = self.columns[len(HEADERS) :]
        self.rewrite(row, latest.cells_for(self._name(row), more))
        if any(column.kind == "metric" for column in more):
            for child in row.children:
                self.rewrite(child, [*child.cells[: len(HEADERS)], *map(child.value.cell, more)])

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
