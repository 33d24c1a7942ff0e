"""Times the real window from inside: how long things take to show, and how long the GUI thread stays away."""

import time
from contextlib import contextmanager

from PySide6.QtCore import QEventLoop, Qt, QTimer

_BEAT_MS = 5


class Stopwatch:
    """A stall is a gap between the beats of a timer, less the beat itself."""

    def __init__(self):
        self.seconds, self.stalls = {}, {}
        self._longest, self._last = 0.0, time.perf_counter()
        self._timer = QTimer(timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._beat)
        self._timer.start(_BEAT_MS)

    def _beat(self):
        now = time.perf_counter()
        self._longest, self._last = max(self._longest, now - self._last - _BEAT_MS / 1000), now

    def wait(self, is_done, limit=300):
        loop, timer, deadline = QEventLoop(), QTimer(), time.perf_counter() + limit
        timer.timeout.connect(lambda: (is_done() or time.perf_counter() > deadline) and loop.quit())
        timer.start(10)
        loop.exec()
        assert is_done(), "the window did not get there"

    @contextmanager
    def step(self, name):
        """The block's time. Its stalls include those of the painting that follows."""
        self._longest = 0.0
        started = self._last = time.perf_counter()
        yield
        ended = time.perf_counter()
        self.wait(lambda: time.perf_counter() > ended + 0.1)
        self.seconds[name], self.stalls[name] = ended - started, self._longest

    def report(self):
        for name, seconds in self.seconds.items():
            print(f"{name:<58}{seconds:8.3f} s   longest stall {1000 * self.stalls[name]:4.0f} ms")
        print(f"Longest stall of all: {1000 * max(self.stalls.values()):.0f} ms")
