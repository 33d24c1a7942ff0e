"""The one worker thread, which relays the workflows' heavy jobs to Ray, and tells the window what becomes of them."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

from PySide6.QtCore import QObject, Qt, QThread, QTimer, Signal

from rlmodel_studio.jobs.messages import Event, Outcome, Ready
from rlmodel_studio.workflows.export import EXPORT_ACTORS
from rlmodel_studio.workflows.shared_ray import SharedRay, SharedRunner, Submitted

QUIET_MS = 5 * 60_000  # Without a job for this long, Ray is ended. It holds a gigabyte, and starts in seconds.


@dataclass(frozen=True)
class SearchJob:
    """A Tune search, which has a process and a Ray of its own, but is listed among the jobs."""

    title: str
    stop: Callable[[], object]  # After a checkpoint of each trial.
    cancel: Callable[[], object]  # At once.
    show: Callable[[], object]
    id: int = field(default_factory=itertools.count(-1, -1).__next__, init=False)  # Ray's jobs count upwards.


class Worker(QThread):
    """The thread that serves the window's Ray. Its methods and its signals belong to the GUI thread."""

    reported = Signal(object)  # Submitted, or an Event
    rested = Signal()  # Ray was ended for want of work.
    _arrived = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._ray = SharedRay([EXPORT_ACTORS], self._arrived.emit)
        self._is_closed = False
        self.is_resting = False
        self.unfinished: set[int] = set()  # The jobs' ids.
        self.searches: dict[int, SearchJob] = {}  # Those that run, by id.
        self.quiet = QTimer(self, singleShot=True, interval=QUIET_MS)
        self.quiet.timeout.connect(self._rest)
        self._arrived.connect(self.announce, Qt.ConnectionType.QueuedConnection)

    def warm_up(self) -> None:
        """Starts Ray before any job needs it."""
        self.is_resting = False
        self._ray.warm_up()
        self._serve()

    def new_runner(self) -> SharedRunner:
        """The JobRunner for one workflow, which blocks, and so is used on a background thread."""
        self._serve()
        return SharedRunner(self._ray)

    def add_search(self, search: SearchJob) -> None:
        """Lists a search as a job. Whoever runs it announces its events."""
        self.searches[search.id] = search
        self.announce(Submitted(search.id, search.title))

    def cancel(self, job_id: int) -> None:
        if search := self.searches.get(job_id):
            search.stop()
        else:
            self._ray.cancel_job(job_id)

    def close(self) -> None:
        """Ends Ray, and with it every job."""
        self._is_closed = True
        self._ray.close()
        self.wait()

    def run(self) -> None:
        self._ray.serve()

    def announce(self, event: Submitted | Event) -> None:
        if isinstance(event, Submitted):
            self.unfinished.add(event.id)
        elif isinstance(event, Outcome):
            self.unfinished.discard(event.id)
            is_of_ray = self.searches.pop(event.id, None) is None
            if is_of_ray:
                self.quiet.start()
        elif isinstance(event, Ready):
            self.is_resting = False
            self.quiet.start()
        self.reported.emit(event)

    def _serve(self) -> None:
        if not self._is_closed:
            self.start()  # Qt ignores this while the thread runs.

    def _rest(self) -> None:
        if self.unfinished <= self.searches.keys():
            self.is_resting = True
            self._ray.release()
            self.rested.emit()
