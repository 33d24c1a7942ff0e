"""Runs reading and statistics on plain threads, so that they wait neither for Ray nor hold up the window."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from rlmodel_studio.errors import StudioError, reporting_lack_of_memory

T = TypeVar("T")
_PULSE_MS, _BREATHER_MS = 8, 25
_LATE_SECONDS, _LONGEST_WAIT_SECONDS = 0.016, 0.1


class _Superseded(BaseException):
    """Ends work whose result nobody wants any more."""


@dataclass(eq=False)
class Task:
    """The running work's handle. Each of its calls ends the work if a newer request has taken its place."""

    _background: "BackgroundTasks"
    key: str
    message: str  # For the status bar; empty for work that the user did not ask for.
    fraction: float | None = None

    def progress(self, fraction: float | None, message: str = "") -> None:
        self._background.give_way()
        self.check()
        self.fraction = fraction

    def send(self, callback: Callable[..., object], *arguments: Any) -> None:
        """Has the GUI thread make a call, unless this task has been superseded by then."""
        self.check()
        self._background.delivery.emit(self, partial(callback, *arguments))

    def let_finish(self, key: str) -> None:
        """Waits for a task that the user is waiting for. Side by side, both would take longer."""
        while key in self._background.tasks:
            self.check()
            time.sleep(0.005)

    def check(self) -> None:
        if self._background.tasks.get(self.key) is not self:
            raise _Superseded


class BackgroundTasks(QObject):
    """One task runs per key: a new request replaces the one before, whose result is dropped."""

    changed = Signal()
    failed = Signal(object)  # A StudioError that its caller did not ask to handle.
    delivery = Signal(object, object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.tasks: dict[str, Task] = {}
        self.delivery.connect(self._deliver, Qt.ConnectionType.QueuedConnection)
        self._pulse, self._last_beat = QTimer(self, interval=_PULSE_MS), 0.0
        self._pulse.timeout.connect(self._beat)
        self._arrived: deque[tuple[Task, Callable[[], object]]] = deque()
        self._breather = QTimer(self, singleShot=True)
        self._breather.timeout.connect(self._hand_over)

    def run(
        self,
        key: str,
        message: str,
        work: Callable[[Task], T],
        done: Callable[[T], object],
        failed: Callable[[StudioError], object] | None = None,
        must_finish: bool = False,
    ) -> None:
        """`work` runs on a new thread and must not touch a widget; `done` and `failed` run on the GUI thread.

        With `must_finish`, which is for writing, the process waits for the work before it ends.
        """
        task = self.tasks[key] = Task(self, key, message)

        def finish(callback: Callable[[Any], object], value: object) -> None:
            self.cancel(key)
            callback(value)

        def attempt() -> None:
            try:
                try:
                    with reporting_lack_of_memory(message or "RLModel Studio"):
                        task.send(finish, done, work(task))
                except StudioError as error:
                    task.send(finish, failed or self.failed.emit, error)
                except Exception as error:
                    task.send(finish, _raise, error)
            except _Superseded:
                pass

        if not self._pulse.isActive():
            self._last_beat = time.monotonic()
            self._pulse.start()
        threading.Thread(target=attempt, name=key, daemon=not must_finish).start()
        self.changed.emit()

    def cancel(self, key: str) -> None:
        if self.tasks.pop(key, None):
            self.changed.emit()

    def close(self) -> None:
        self.tasks.clear()

    def give_way(self) -> None:
        """Pauses a task while the GUI thread is busy. They share the interpreter, which would double each stall."""
        started = time.monotonic()
        while self._last_beat + _LATE_SECONDS < time.monotonic() < started + _LONGEST_WAIT_SECONDS:
            time.sleep(0.002)

    @contextmanager
    def held_back(self) -> Iterator[None]:
        """For work of the GUI thread that is known to be long: tasks give way from its start."""
        self._last_beat = 0.0
        try:
            yield
        finally:
            self._last_beat = time.monotonic()

    def _beat(self) -> None:
        self._last_beat = time.monotonic()
        if not self.tasks:
            self._pulse.stop()

    def _deliver(self, task: Task, call: Callable[[], object]) -> None:
        self._arrived.append((task, call))
        if not self._breather.isActive():
            self._hand_over()

    def _hand_over(self) -> None:
        """After a result that took long to show, the window is painted and takes input before the next."""
        if not self._arrived:
            return
        (task, call), started = self._arrived.popleft(), time.monotonic()
        self._breather.start(0)  # Now, since the call may raise, or open a dialog and not return for long.
        if self.tasks.get(task.key) is task:
            with self.held_back():
                call()
        if time.monotonic() > started + _LATE_SECONDS:
            self._breather.start(_BREATHER_MS)


def _raise(error: Exception) -> None:
    raise error
