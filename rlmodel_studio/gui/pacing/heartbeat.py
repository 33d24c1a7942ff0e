"""Has background threads pause while the GUI thread is busy. Side by side, they would double each of its stalls."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from PySide6.QtCore import QObject, QTimer

FRAME_SECONDS = 0.016  # The GUI thread counts as busy once it has been away for this long.
_BEAT_MS = 8
_LONGEST_PAUSE_SECONDS = 0.1


class Heartbeat(QObject):
    """A timer of the GUI thread, whose missed beats tell other threads that it is busy."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._last_beat = 0.0
        self._timer = QTimer(self, interval=_BEAT_MS)
        self._timer.timeout.connect(self._beat)

    def set_running(self, is_running: bool) -> None:
        if not is_running:
            self._timer.stop()
        elif not self._timer.isActive():
            self._beat()
            self._timer.start()

    def give_way(self) -> None:
        """Pauses the calling background thread while the GUI thread is busy, but never for long."""
        started = time.monotonic()
        while self._last_beat + FRAME_SECONDS < time.monotonic() < started + _LONGEST_PAUSE_SECONDS:
            time.sleep(0.002)

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Marks work of the GUI thread that is known to be long, so that the others give way from its start."""
        self._last_beat = 0.0
        try:
            yield
        finally:
            self._beat()

    def _beat(self) -> None:
        self._last_beat = time.monotonic()
