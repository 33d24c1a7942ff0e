"""The one worker thread, which relays heavy jobs to Ray and their events to the window."""

from collections.abc import Callable, Sequence
from typing import Any

from PySide6.QtCore import QObject, Qt, QThread, Signal

from rlmodel_studio.jobs.messages import ActorPool, Event, Outcome, Progressed
from rlmodel_studio.jobs.runner import Job, Runner

Listener = Callable[[Progressed | Outcome], Any]


class Worker(QThread):
    """Its methods are for the GUI thread, and return at once. Signals and listeners fire on the GUI thread too."""

    submitted = Signal(object)  # Job
    reported = Signal(object)  # Event
    _arrived = Signal(object)

    def __init__(self, parent: QObject, warm: Sequence[ActorPool]) -> None:
        super().__init__(parent)
        self._runner = Runner(warm=warm)
        self._listeners: dict[int, Listener] = {}
        self._arrived.connect(self._announce, Qt.ConnectionType.QueuedConnection)

    @property
    def unfinished(self) -> int:
        return len(self._listeners)

    def warm_up(self) -> None:
        self._runner.start()
        self.start()

    def submit(self, job: Job, listener: Listener = lambda event: None) -> None:
        self._listeners[job.id] = listener
        self.submitted.emit(job)
        self._runner.submit(job)
        self.start()

    def cancel(self, job_id: int) -> None:
        self._runner.cancel(job_id)

    def close(self) -> None:
        """Ends Ray. Output that is being written just now is finished first."""
        self._listeners.clear()
        self._runner.close()
        self.wait()

    def run(self) -> None:
        for event in self._runner.events():
            self._arrived.emit(event)

    def _announce(self, event: Event) -> None:
        self.reported.emit(event)
        if isinstance(event, Progressed) and event.id in self._listeners:
            self._listeners[event.id](event)
        elif isinstance(event, Outcome) and event.id in self._listeners:
            self._listeners.pop(event.id)(event)
