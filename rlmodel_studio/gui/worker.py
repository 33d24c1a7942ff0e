"""The one worker thread, which relays the workflows' heavy jobs to Ray, and tells the window what becomes of them."""

from PySide6.QtCore import QObject, Qt, QThread, Signal

from rlmodel_studio.jobs.messages import Event, Outcome
from rlmodel_studio.workflows.export import EXPORT_ACTORS
from rlmodel_studio.workflows.shared_ray import SharedRay, SharedRunner, Submitted


class Worker(QThread):
    """The thread that serves the window's Ray. Its methods and its signal belong to the GUI thread."""

    reported = Signal(object)  # Submitted, or an Event
    _arrived = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._ray = SharedRay([EXPORT_ACTORS], self._arrived.emit)
        self._is_closed = False
        self.unfinished: set[int] = set()  # The jobs' ids.
        self._arrived.connect(self._announce, Qt.ConnectionType.QueuedConnection)

    def warm_up(self) -> None:
        """Starts Ray before any job needs it."""
        self._ray.warm_up()
        self._serve()

    def new_runner(self) -> SharedRunner:
        """The JobRunner for one workflow, which blocks, and so is used on a background thread."""
        self._serve()
        return SharedRunner(self._ray)

    def cancel(self, job_id: int) -> None:
        self._ray.cancel_job(job_id)

    def close(self) -> None:
        """Ends Ray, and with it every job."""
        self._is_closed = True
        self._ray.close()
        self.wait()

    def run(self) -> None:
        self._ray.serve()

    def _serve(self) -> None:
        if not self._is_closed:
            self.start()  # Qt ignores this while the thread runs.

    def _announce(self, event: Submitted | Event) -> None:
        if isinstance(event, Submitted):
            self.unfinished.add(event.id)
        elif isinstance(event, Outcome):
            self.unfinished.discard(event.id)
        self.reported.emit(event)
