"""Reads a large experiment on a second core."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source
from rlmodel_studio.rllib.experiments.trial_folders import entries_of, trial_folders
from rlmodel_studio.rllib.experiments.trials import Trial, read_trial

_TRIALS_A_MESSAGE = 10


class ReadAhead:
    """A child process that reads an experiment from its end, until the scan from the start meets it."""

    def __init__(self) -> None:
        self._read: dict[str, tuple[object, Trial]] = {}  # By address, each with its folder's signature.
        self._is_wanted = True

    def start(self, root: Source, depth: int, extra: frozenset[str], skim: bool) -> None:
        def receive(_: float, batch: Any) -> None:
            self._read.update(batch)
            if not self._is_wanted:
                raise InterruptedError

        def listen() -> None:
            from rlmodel_studio.jobs.child import ChildEnded, run_in_child

            with suppress(ChildEnded, StudioError, OSError):  # The scan reads for itself what does not arrive.
                run_in_child(_read_from_end, (root, depth, extra, skim), receive)

        threading.Thread(target=listen, daemon=True).start()

    def take(self, address: str, signature: object) -> Trial | None:
        """The trial at this address, if the child has read it and it has not changed since."""
        if address not in self._read:
            return None
        self.close()  # The two have met.
        signature_then, trial = self._read.pop(address)
        return trial if signature_then == signature else None

    def close(self) -> None:
        self._is_wanted = False


def _read_from_end(
    root: Source, depth: int, extra: frozenset[str], skim: bool, send: Callable[[float, Any], None]
) -> None:
    if hasattr(os, "nice"):
        os.nice(5)  # The window comes first.
    batch = {}
    for folder in reversed(list(trial_folders(root, entries_of(root), depth, set()))):
        with suppress(StudioError, OSError):
            batch[str(folder.source)] = (folder.signature(), extra), read_trial(folder, None, extra, skim)
        if len(batch) == _TRIALS_A_MESSAGE:
            send(0, batch)
            batch = {}
