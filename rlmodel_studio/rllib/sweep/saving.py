"""Has each running trial save a checkpoint before a search is stopped."""

import threading
from collections.abc import Callable
from typing import Any

from ray import tune


class SaveBeforeStopping(tune.Callback):  # type: ignore[misc]
    """The Tune callback that calls `interrupt` once no iteration that was logged before the stop can be lost.

    Tune saves only right after a trial's result, so a stop waits for the iterations that are under way.
    """

    def __init__(self, is_stopping: threading.Event, interrupt: Callable[[], None]) -> None:
        self._is_stopping, self._interrupt = is_stopping, interrupt
        self._owed: dict[Any, int] | None = None  # The iteration that each trial must have saved.

    def on_step_end(self, iteration: int, trials: list[Any], **_: Any) -> None:
        if not self._is_stopping.is_set():
            return
        if self._owed is None:
            # Only a class can be told to save, and those are the trials that save at their end.
            self._owed = {trial: _iteration(trial.last_result) for trial in trials if trial.checkpoint_at_end}
            for trial in self._owed:
                trial.run_metadata.checkpoint_manager.checkpoint_config.checkpoint_frequency = 1
        running = (trial for trial in self._owed if trial.status == "RUNNING")
        if all(saved_iteration(trial) >= self._owed[trial] for trial in running):
            self._interrupt()


def saved_iteration(trial: Any) -> int:
    """The iteration of the newest checkpoint that the trial has saved, or 0."""
    saved = trial.run_metadata.checkpoint_manager.latest_checkpoint_result
    return _iteration(saved.metrics) if saved else 0


def _iteration(result: dict[str, Any] | None) -> int:
    return int((result or {}).get("training_iteration", 0))
