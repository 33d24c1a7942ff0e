"""The status bar: what the background threads are doing, and the state of the worker."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QProgressBar, QStatusBar

from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import label, set_message, tooltip
from rlmodel_studio.jobs.messages import Event, Ready, Stopped, WarmedUp
from rlmodel_studio.workflows.shared_ray import Submitted

_PATIENCE_MS = 150  # Work that is over sooner is not worth a flicker.


class StatusBar(QStatusBar):
    """The bar with the first background task on its left, and the worker's state on its right."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._background = session.background
        self.activity, self.bar, self.worker = label(tone="muted"), QProgressBar(), label("Worker starting…", "muted")
        self.bar.setAccessibleName("Progress")
        self.bar.setFixedSize(140, 10)
        self.bar.setTextVisible(False)
        self.setContentsMargins(8, 0, 4, 0)
        self.addWidget(self.activity)
        self.addWidget(self.bar)
        self.addPermanentWidget(self.worker)
        self.bar.hide()
        self._timer = QTimer(self, interval=_PATIENCE_MS)
        self._timer.timeout.connect(self._show_activity)
        session.background.changed.connect(self._watch)
        session.worker.reported.connect(self._show_worker)
        session.worker.rested.connect(lambda: set_message(self.worker, "Worker resting until the next job", "muted"))

    def _watch(self) -> None:
        if not any(task.message for task in self._background.tasks.values()):
            self._timer.stop()
            self._show_activity()
        elif not self._timer.isActive():
            self._timer.start()

    def _show_activity(self) -> None:
        task = next((task for task in self._background.tasks.values() if task.message), None)
        self.activity.setText(f"{task.message}…" if task else "")
        self.bar.setVisible(task is not None)
        if task:
            self.bar.setMaximum(0 if task.fraction is None else 100)
            self.bar.setValue(int(100 * (task.fraction or 0)))

    def _show_worker(self, event: Submitted | Event) -> None:
        if isinstance(event, Stopped):
            set_message(self.worker, "Worker stopped; the next job starts it again", "warning")
            self.worker.setToolTip(tooltip(event.error.message_in("window")))
        elif isinstance(event, Ready | WarmedUp):
            set_message(
                self.worker, "Worker loading TensorFlow…" if isinstance(event, Ready) else "Worker ready", "muted"
            )
            self.worker.setToolTip("Exports and evaluations run on a private Ray, which only this machine can reach")
