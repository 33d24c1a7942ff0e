"""The jobs panel: every job's state and progress, its log, and a way to cancel it."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QDockWidget, QProgressBar, QWidget

from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.theme import ACCENT, LIGHT, SERIES
from rlmodel_studio.gui.widgets.basics import button, code_view, label, panel, row, set_message, splitter
from rlmodel_studio.gui.widgets.rows import Cell, FormattedNumber, Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.gui.widgets.wording import with_quotes
from rlmodel_studio.jobs.messages import Cancelled, Done, Event, Failed, Progressed, Started
from rlmodel_studio.workflows.shared_ray import Submitted

_COLORS = {"Waiting": LIGHT.border, "Running": ACCENT, "Done": SERIES[2], "Failed": SERIES[7], "Cancelled": LIGHT.muted}


@dataclass
class _JobState:
    """What the panel knows of one job."""

    id: int
    title: str
    state: str = "Waiting"
    fraction: float = 0
    log: list[str] = field(default_factory=list)

    @property
    def is_over(self) -> bool:
        return self.state not in ("Waiting", "Running")


class JobsPanel(QDockWidget):
    """A table of the worker's jobs, beside the log of the selected one."""

    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__("Jobs", parent)
        self.setObjectName("jobs")
        self.setFeatures(QDockWidget.DockWidgetFeature.DockWidgetClosable)
        self._worker = session.worker
        self._was_dismissed = False  # Then a new job does not bring the panel back.
        self._rows: dict[int, Row] = {}
        self._batch: list[_JobState] = []  # The jobs since the panel was last idle, which the bar counts.
        self.table = RowTable("Jobs", ["Job", "State", "Progress"])
        self.table.setSelectionMode(RowTable.SelectionMode.ExtendedSelection)
        self.table.setMinimumHeight(56)
        self.log = code_view("Log of the selected job")
        self.log.setLineWrapMode(self.log.LineWrapMode.WidgetWidth)
        self.log.setPlaceholderText("Exports, evaluations and other long work appear here, each with its log.")
        self.bar, self.count = QProgressBar(), label(tone="muted")
        self.bar.setAccessibleName("Progress of all jobs")
        self.bar.setFixedWidth(220)
        self.cancel = button("Cancel", self._cancel_selected)
        self.reopen = button("Open", self._reopen_selected)
        self.reopen.setToolTip("Brings back the dialog of a running search")
        self.cancel_all = button("Cancel all", session.stop_jobs)
        clear = button("Clear finished", self._clear)
        controls = row(self.bar, self.count, None, self.reopen, self.cancel, self.cancel_all, clear)
        self.setWidget(panel(splitter("jobs", (self.table, 1), (self.log, 1)), controls, margin=6))
        self.table.chosen.connect(self._refresh)
        self.table.activated.connect(self._reopen_selected)
        self.toggleViewAction().triggered.connect(self._note_wish)
        session.worker.reported.connect(self._update)
        self._refresh()

    def closeEvent(self, event: QCloseEvent) -> None:
        self._note_wish(False)
        super().closeEvent(event)

    def _note_wish(self, is_wanted: bool) -> None:
        self._was_dismissed = not is_wanted

    def _add(self, job: Submitted) -> None:
        entry = _JobState(job.id, job.title)
        widest: list[Cell] = [job.title, "Cancelled", FormattedNumber("100%", 1)]  # The columns are sized by these.
        self._rows[job.id] = Row(widest, entry)
        self.table.add(self._rows[job.id])
        if all(other.is_over for other in self._batch):
            self._batch = []
            self.table.tidy()
            self.table.select(self._rows[job.id])
        self._batch.append(entry)
        self._note(entry, "Starting" if job.id in self._worker.searches else "Waiting for a worker")
        if not self._was_dismissed:
            self.show()

    def _update(self, event: Submitted | Event) -> None:
        if isinstance(event, Submitted):
            self._add(event)
        if not isinstance(event, Started | Progressed | Done | Failed | Cancelled):
            return
        entry: _JobState = self._rows[event.id].value
        entry.state = "Running" if isinstance(event, Started | Progressed) else type(event).__name__
        line = type(event).__name__
        if isinstance(event, Progressed):
            entry.fraction, line = event.fraction, event.message
        elif isinstance(event, Done):
            entry.fraction = 1
        elif isinstance(event, Failed):
            line = f"{with_quotes(event.error.message_in('window'))}\n{event.details}".strip()
        self._note(entry, line)

    def _note(self, entry: _JobState, line: str) -> None:
        if line and not (entry.log and entry.log[-1].endswith(line)):
            entry.log.append(f"{datetime.now():%H:%M:%S}  {line}")
        shown = self._rows[entry.id]
        shown.color = _COLORS[entry.state]
        self.table.rewrite(shown, [entry.title, entry.state, FormattedNumber(f"{entry.fraction:.0%}", entry.fraction)])
        self._refresh()

    def _selected(self) -> list[_JobState]:
        return [selected.value for selected in self.table.selected_rows()]

    def _refresh(self) -> None:
        selected, over = self._selected(), sum(entry.is_over for entry in self._batch)
        text = "\n".join(selected[0].log) if selected else ""
        if text != self.log.toPlainText():
            self.log.setPlainText(text)
            self.log.moveCursor(self.log.textCursor().MoveOperation.End)
        self.cancel.setEnabled(any(not entry.is_over for entry in selected))
        self.cancel_all.setEnabled(over < len(self._batch))
        done = sum(1 if entry.is_over else entry.fraction for entry in self._batch)
        self.bar.setVisible(over < len(self._batch))
        self.bar.setValue(int(100 * done / max(len(self._batch), 1)))
        self.reopen.setEnabled(any(entry.id in self._worker.searches for entry in selected))
        self.cancel.setText("Stop" if self.reopen.isEnabled() else "Cancel")
        states = Counter(entry.state for entry in self._batch)
        tally = ", ".join(f"{states[state]} {state.lower()}" for state in _COLORS if states[state])
        set_message(self.count, tally or "No jobs yet", "bad" if states["Failed"] else "muted")

    def _reopen_selected(self) -> None:
        for entry in self._selected():
            if search := self._worker.searches.get(entry.id):
                search.show()

    def _cancel_selected(self) -> None:
        # The waiting ones first, or each would start as the one before it stops.
        for entry in reversed(self._selected()):
            self._worker.cancel(entry.id)

    def _clear(self) -> None:
        self._rows = {job_id: shown for job_id, shown in self._rows.items() if not shown.value.is_over}
        self.table.set_rows(self._rows.values())
        self._refresh()
