"""Cuts long work of the GUI thread into turns of the event loop, between which the window paints and takes input."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from PySide6.QtCore import QObject, QTimer

from rlmodel_studio.gui.pacing.heartbeat import FRAME_SECONDS, Heartbeat

_BREATHER_MS = 25
_SLICE_SECONDS = 0.02
_BATCH_MS = 300
_TIDY_EVERY_SECONDS = 2.0
_ENDED = object()


class CallQueue(QObject):
    """Makes calls in their order, one a turn, with a breather after one that took long."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._calls: deque[Callable[[], object]] = deque()
        self._breather = QTimer(self, singleShot=True)
        self._breather.timeout.connect(self._call_next)

    def put(self, call: Callable[[], object]) -> None:
        self._calls.append(call)
        if not self._breather.isActive():
            self._call_next()

    def _call_next(self) -> None:
        if not self._calls:
            return
        started = time.monotonic()
        self._breather.start(0)  # Now, since the call may raise, or open a dialog and not return for long.
        self._calls.popleft()()
        if time.monotonic() > started + FRAME_SECONDS:
            self._breather.start(_BREATHER_MS)


class Stepper(QObject):
    """Runs a generator up to its next `yield` in each turn. Starting another drops the one before."""

    def __init__(self, parent: QObject, pause_ms: int) -> None:
        super().__init__(parent)
        self._steps: Iterator[None] = iter(())
        self._timer = QTimer(self, singleShot=True, interval=pause_ms)
        self._timer.timeout.connect(self._step)

    def start(self, steps: Iterator[None]) -> None:
        """Takes the first step at once."""
        self._steps = steps
        self._step()

    def _step(self) -> None:
        if next(self._steps, _ENDED) is not _ENDED:
            self._timer.start()


class Trickle(QObject):
    """Places items that a thread finds into a view, a slice of time at once, and tidies the view now and then."""

    def __init__(
        self, parent: QObject, heartbeat: Heartbeat, place: Callable[[Any], object], tidy: Callable[[], object]
    ) -> None:
        super().__init__(parent)
        self._heartbeat, self._place, self._tidy = heartbeat, place, tidy
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self._turn)
        self.reset()

    def reset(self) -> None:
        """Forgets what is waiting. A thread that still holds the old queue fills it in vain."""
        self.queue: deque[Any] = deque()  # Any thread may append to it, and then has `wake` called.
        self._needs_tidying, self._tidied_at = False, 0.0
        self._when_idle: Callable[[], object] | None = None

    @property
    def is_idle(self) -> bool:
        return not (self.queue or self._needs_tidying or self._when_idle)

    def wake(self) -> None:
        """Shows the first items at once and later ones in batches, since each change has the view laid out again."""
        if not self._timer.isActive():
            self._timer.start(_BATCH_MS if self._tidied_at else 0)

    def when_idle(self, call: Callable[[], object]) -> None:
        """Places and tidies what is left without waiting for more, and then makes the call."""
        self._when_idle = call
        self._turn()

    def _turn(self) -> None:
        with self._heartbeat.busy():
            self._step()
        if not self.is_idle:
            is_urgent = self.queue or self._when_idle or not self._tidied_at
            self._timer.start(1 if is_urgent else _BATCH_MS)

    def _step(self) -> None:
        is_last_round = self._when_idle is not None and not self.queue
        if self._needs_tidying and (is_last_round or time.monotonic() > self._tidied_at + _TIDY_EVERY_SECONDS):
            self._needs_tidying, self._tidied_at = False, time.monotonic()
            self._tidy()
        elif self.queue:
            self._needs_tidying, deadline = True, time.monotonic() + _SLICE_SECONDS
            while self.queue and time.monotonic() < deadline:
                self._place(self.queue.popleft())
        elif call := self._when_idle:
            self._when_idle = None
            call()
