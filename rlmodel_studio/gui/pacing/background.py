"""Runs workflows on plain threads, so that they do not hold up the window."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, Signal

from rlmodel_studio.errors import StudioError, reporting_lack_of_memory
from rlmodel_studio.gui.pacing.heartbeat import Heartbeat
from rlmodel_studio.gui.pacing.turns import CallQueue

T = TypeVar("T")
Failure = Callable[[StudioError], object]


class _Superseded(BaseException):
    """Ends work whose result nobody wants any more."""


@dataclass(eq=False)
class Task:
    """The handle of one piece of running work. Each of its calls ends the work if that is no longer wanted."""

    _background: "BackgroundTasks"
    key: str
    message: str  # For the status bar; empty for work that shows elsewhere, or that the user did not ask for.
    stop: Callable[[], object] | None  # Stops the jobs or the process that the work waits for, if there are any.
    fraction: float | None = None

    def progress(self, fraction: float | None, message: str = "") -> None:
        self._background.heartbeat.give_way()
        self.check()
        self.fraction = fraction

    def send(self, callback: Callable[..., object], *arguments: Any) -> None:
        """Has the GUI thread make a call, unless this task has been superseded by then."""
        self.check()
        self._background.sent.emit(self, partial(callback, *arguments))

    def send_if_wanted(self, callback: Callable[..., object], *arguments: Any) -> None:
        """Like `send`, but the work goes on after it has been superseded."""
        with suppress(_Superseded):
            self.send(callback, *arguments)

    def let_finish(self, key: str) -> None:
        """Waits for a task that the user is waiting for. Side by side, both would take longer."""
        while key in self._background.tasks:
            self.check()
            time.sleep(0.005)

    def check(self) -> None:
        if self._background.tasks.get(self.key) is not self:
            raise _Superseded


class BackgroundTasks(QObject):
    """The running tasks, one per key: a new request replaces the one before, whose result is dropped."""

    changed = Signal()
    failed = Signal(object)  # A StudioError that its caller did not ask to handle.
    sent = Signal(object, object)  # A Task, and the call that it wants made.

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.tasks: dict[str, Task] = {}
        self.heartbeat, self._calls = Heartbeat(self), CallQueue(self)
        self.sent.connect(self._receive, Qt.ConnectionType.QueuedConnection)
        self.destroyed.connect(self.tasks.clear)  # What still runs then has nobody to send its result to.

    def run(
        self,
        key: str,
        message: str,
        work: Callable[[Task], T],
        done: Callable[[T], object],
        failed: Failure | None = None,
        *,
        stop: Callable[[], object] | None = None,
        must_finish: bool = False,
    ) -> Task:
        """Starts `work` on a new thread, where it must not touch a widget. `done` and `failed` run on the GUI thread.

        With `must_finish`, which is for writing, the process waits for the work before it ends.
        """
        self._drop(key)
        task = self.tasks[key] = Task(self, key, message, stop)

        def finish(callback: Callable[[Any], object], value: object) -> None:
            del self.tasks[key]
            self._note_change()
            callback(value)

        def attempt() -> None:
            try:
                try:
                    with reporting_lack_of_memory(message or "RLModel Studio"):
                        task.send(finish, done, work(task))
                except StudioError as error:
                    task.send(finish, failed or self.failed.emit, error)
                except Exception as error:
                    task.send(finish, partial(_raise, failed if stop else None), error)
            except _Superseded:
                pass

        self._note_change()
        threading.Thread(target=attempt, name=key, daemon=not must_finish).start()
        return task

    def cancel(self, key: str) -> None:
        """Stops a task, whose result is dropped."""
        if key in self.tasks:
            self._drop(key)
            self._note_change()

    def stoppable(self) -> list[Task]:
        """The tasks that wait for jobs or for a process."""
        return [task for task in self.tasks.values() if task.stop]

    def close(self) -> None:
        for key in list(self.tasks):
            self._drop(key)

    def release_gradually(self, items: dict[Any, Any]) -> None:
        """Empties a large dict on a thread. Freeing all that it holds in one go would stall the window."""

        def release(task: Task) -> None:
            while items:
                task.progress(None)
                items.popitem()

        if items:
            self.run(f"release {id(items)}", "", release, lambda _: None)

    def _drop(self, key: str) -> None:
        task = self.tasks.pop(key, None)
        if task and task.stop:
            task.stop()

    def _note_change(self) -> None:
        self.heartbeat.set_running(bool(self.tasks))
        self.changed.emit()

    def _receive(self, task: Task, call: Callable[[], object]) -> None:
        def call_if_wanted() -> None:
            if self.tasks.get(task.key) is task:
                with self.heartbeat.busy():
                    call()

        self._calls.put(call_if_wanted)


def _raise(failed: Failure | None, error: Exception) -> None:
    """Hands an unforeseen error to the crash reporter. Whoever shows the work as running hears of it first."""
    if failed:
        failed(StudioError("RLModel Studio", f"{type(error).__name__}: {error}", "Please report this fault."))
    raise error
