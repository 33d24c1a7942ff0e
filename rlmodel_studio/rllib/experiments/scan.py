"""Finds the trials below a folder, and finds what has changed when asked again."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import LocalSource, Source
from rlmodel_studio.rllib.checkpoints.locate import MAX_DEPTH, NEVER_TRIALS
from rlmodel_studio.rllib.checkpoints.tune_files import TRIAL_FILES
from rlmodel_studio.rllib.experiments.hyperparameters import Hyperparameter, read_hyperparameters
from rlmodel_studio.rllib.experiments.results import LOG_FILES, RETURN, STEPS, Results, read_results
from rlmodel_studio.rllib.experiments.saved import TUNE_NAME, SavedCheckpoint, holds_checkpoint, read_saved_checkpoint

MANY_TRIALS, _BATCH = 200, 10
_DEEPEST_PART = 8  # Of a checkpoint.


@dataclass(frozen=True)
class IterationStats:
    """Where a trial stood at one iteration. What was not logged is NaN."""

    iteration: float
    steps: float
    episode_return: float
    time: float  # Seconds since 1970.


@dataclass(frozen=True, eq=False)
class Trial:
    """A folder of Tune's logs, of checkpoints, or of both."""

    source: Source
    hyperparameters: dict[str, Hyperparameter]
    summary: Results  # Steps, return and time stamp only; `read_results` gives every metric.
    checkpoints: tuple[SavedCheckpoint, ...]  # Oldest first.

    @cached_property
    def experiment(self) -> Source:
        return self.source.parent or self.source

    @cached_property
    def complete_checkpoints(self) -> list[SavedCheckpoint]:
        return [saved for saved in self.checkpoints if saved.is_complete]

    def stats_at(self, saved: SavedCheckpoint | None = None) -> IterationStats:
        """At one of its checkpoints, or at its last logged iteration."""
        if saved is None and not self.summary.rows and self.checkpoints:
            saved = self.checkpoints[-1]
        iteration = saved.iteration if saved else next(reversed(self.summary.rows), None)
        time = self.summary.value("timestamp", iteration)
        return IterationStats(
            math.nan if iteration is None else iteration,
            self.summary.value(STEPS, iteration),
            self.summary.value(RETURN, iteration),
            (saved.modified or time) if math.isnan(time) and saved else time,
        )


class TrialScanner:
    """Reads again only the trials that have changed, so a running experiment can be followed cheaply."""

    def __init__(self, root: Source, depth: int = MAX_DEPTH) -> None:
        self.root, self._depth = root, depth
        self.trials: dict[str, Trial] = {}  # By address.
        self._signatures: dict[str, object] = {}

    def scan(self) -> Iterator[Trial]:
        """Yields each new or changed trial as it is found. At the end, `trials` has lost those that are gone."""
        with _ReadAhead() as ahead:
            yield from self._scan(ahead)

    def _scan(self, ahead: "_ReadAhead") -> Iterator[Trial]:
        entries, found = _entries(self.root), set()
        is_first = isinstance(self.root, LocalSource) and not self.trials
        for folder, logs, checkpoints in _trial_folders(self.root, entries, self._depth, set()):
            address = str(folder)
            found.add(address)
            if is_first and len(found) == (2 if len(entries) > MANY_TRIALS else MANY_TRIALS):
                ahead.start(self.root, self._depth)
            # A trial that cannot be read now, perhaps because it is being moved, is tried again in the next scan.
            with suppress(StudioError, OSError):
                signature = _signature(logs, checkpoints)
                known = self.trials.get(address)
                if known and signature == self._signatures[address] and not _has_finished_a_checkpoint(known):
                    continue
                trial = ahead.take(address, signature) or _read_trial(folder, checkpoints, known)
                self.trials[address], self._signatures[address] = trial, signature
                yield trial
        for address in self.trials.keys() - found:
            del self.trials[address], self._signatures[address]


class _ReadAhead(AbstractContextManager["_ReadAhead"]):
    """A child process reads a large experiment from its end, until the scan from the start meets it."""

    def __init__(self) -> None:
        self._read: dict[str, tuple[object, Trial]] = {}
        self._is_wanted = True

    def start(self, root: Source, depth: int) -> None:
        def receive(_: float, batch: Any) -> None:
            self._read.update(batch)
            if not self._is_wanted:
                raise InterruptedError

        def listen() -> None:
            from rlmodel_studio.jobs.child import ChildEnded, run_in_child

            with suppress(ChildEnded, StudioError, OSError):  # The scan reads for itself what does not arrive.
                run_in_child(_read_from_end, (root, depth), receive)

        threading.Thread(target=listen, daemon=True).start()

    def take(self, address: str, signature: object) -> Trial | None:
        seen, trial = self._read.pop(address, (None, None))
        self._is_wanted &= trial is None
        return trial if seen == signature else None

    def __exit__(self, *_: object) -> None:
        self._is_wanted = False


def _read_from_end(root: Source, depth: int, send: Callable[[float, Any], None]) -> None:
    if hasattr(os, "nice"):
        os.nice(5)  # The window comes first.
    batch = {}
    for folder, logs, checkpoints in reversed(list(_trial_folders(root, _entries(root), depth, set()))):
        with suppress(StudioError, OSError):
            batch[str(folder)] = _signature(logs, checkpoints), _read_trial(folder, checkpoints, None)
        if len(batch) == _BATCH:
            send(0, batch)
            batch = {}


def _signature(logs: list[Source], checkpoints: list[Source]) -> object:
    return [(log.name, log.size()) for log in logs], [saved.name for saved in checkpoints]


def find_trials(root: Source) -> list[Trial]:
    return list(TrialScanner(root).scan())


def trial_around(source: Source) -> Source | None:
    """The trial folder that this is, or that holds this checkpoint or part of one, if Tune's names show one."""
    folder = source
    for height in range(_DEEPEST_PART):
        if height < 2 and any((folder / name).is_file() for name in LOG_FILES):
            return folder
        if folder.parent is None or TUNE_NAME.fullmatch(folder.name):
            return folder.parent
        folder = folder.parent
    return None


def _has_finished_a_checkpoint(trial: Trial) -> bool:
    return any(
        read_saved_checkpoint(saved.source, True).is_complete for saved in trial.checkpoints if not saved.is_complete
    )


def _read_trial(folder: Source, checkpoints: list[Source], known: Trial | None) -> Trial:
    # Shorter names first, because Ray 0.8 does not pad the number.
    checkpoints = sorted(checkpoints, key=lambda source: len(source.name))
    settled = {saved.source.name: saved for saved in known.complete_checkpoints[:-1]} if known else {}
    described = [
        settled.get(source.name) or read_saved_checkpoint(source, source is checkpoints[-1]) for source in checkpoints
    ]
    described.sort(key=lambda saved: (saved.iteration is None, saved.iteration))
    return Trial(folder, read_hyperparameters(folder), read_results(folder, summary_only=True), tuple(described))


def _entries(folder: Source) -> list[Source]:
    with suppress(StudioError):
        return folder.children()
    return []


def _trial_folders(
    folder: Source, entries: list[Source], depth: int, visited: set[str]
) -> Iterator[tuple[Source, list[Source], list[Source]]]:
    """Each trial's folder, log files and checkpoint folders."""
    identity = folder.identity
    if depth < 0 or identity in visited or holds_checkpoint(entries):  # Links may form a loop.
        return
    visited.add(identity)
    logs, checkpoints = [], []
    for entry in entries:
        if (name := entry.name) in TRIAL_FILES:
            logs.append(entry)
        elif name.startswith(NEVER_TRIALS) or not entry.is_dir():
            continue
        elif TUNE_NAME.fullmatch(name) or holds_checkpoint(inside := _entries(entry)):
            checkpoints.append(entry)
        else:
            yield from _trial_folders(entry, inside, depth - 1, visited)
    if checkpoints or any(log.name != "params.json" for log in logs):
        yield folder, logs, checkpoints
