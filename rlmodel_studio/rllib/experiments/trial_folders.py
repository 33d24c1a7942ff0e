"""Tells which folders are trials, by the names of what they hold."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.agent_runs import is_agent_zip
from rlmodel_studio.files.source import Source
from rlmodel_studio.rllib.checkpoints.locate import NEVER_TRIALS
from rlmodel_studio.rllib.checkpoints.tune_files import TRIAL_FILES
from rlmodel_studio.rllib.experiments.agent_logs import is_agents_run, is_episode_log, is_logger_file, logger_folder
from rlmodel_studio.rllib.experiments.event_files import is_event_file
from rlmodel_studio.rllib.experiments.results import LOG_FILES
from rlmodel_studio.rllib.experiments.saved import TUNE_NAME, holds_checkpoint
from rlmodel_studio.rllib.experiments.status import ERROR_FILE

_DEEPEST_PART_OF_CHECKPOINT = 8


class TrialFolder(NamedTuple):
    """A trial's folder with its log files and checkpoint folders, none of which has been read."""

    source: Source
    logs: list[Source]
    checkpoints: list[Source]

    @property
    def has_only_events(self) -> bool:
        return not self.checkpoints and all(is_event_file(log.name) for log in self.logs)

    def signature(self) -> object:
        """A value that changes when the trial logs, saves or deletes something."""
        return [(log.name, log.size()) for log in self.logs], [saved.name for saved in self.checkpoints]


def entries_of(folder: Source) -> list[Source]:
    """What a folder holds, or nothing if it cannot be listed."""
    with suppress(StudioError):
        return folder.children()
    return []


def trial_folders(folder: Source, entries: list[Source], depth: int, visited: set[str]) -> Iterator[TrialFolder]:
    """The trials in a folder with these entries, and down to `depth` folders below it."""
    identity = folder.identity
    if depth < 0 or identity in visited or holds_checkpoint(entries):  # Links may form a loop.
        return
    visited.add(identity)
    logs, checkpoints = [], list(filter(is_agent_zip, entries))
    if checkpoints or any(is_episode_log(entry.name) for entry in entries):  # a run of Stable-Baselines3
        logs = [entry for entry in entries if is_episode_log(entry.name)]
        if not any(map(is_logger_file, entries)) and (inner := logger_folder(entries)):
            logs += filter(is_logger_file, entries_of(inner))
            visited.add(inner.identity)
    is_in_trial = any(entry.name in LOG_FILES for entry in entries)  # Its own code may write more event files below.
    for entry in entries:
        if (name := entry.name) in TRIAL_FILES or name == ERROR_FILE or is_event_file(name):
            logs.append(entry)
        elif name.startswith(NEVER_TRIALS) or not entry.is_dir():
            continue
        elif TUNE_NAME.fullmatch(name) or holds_checkpoint(inside := entries_of(entry)):
            checkpoints.append(entry)
        else:
            found = trial_folders(entry, inside, depth - 1, visited)
            yield from (below for below in found if not (is_in_trial and below.has_only_events))
    # Other programs write a params.json or an error.txt too, but hardly both.
    if checkpoints or len(logs) > 1 or any(log.name not in ("params.json", ERROR_FILE) for log in logs):
        yield TrialFolder(folder, logs, checkpoints)


def trial_around(source: Source) -> Source | None:
    """The trial folder that this is, or that holds this checkpoint or part of one, if Tune's names show one."""
    folder = source
    for height in range(_DEEPEST_PART_OF_CHECKPOINT):
        if height < 2 and _has_log(folder):
            return folder
        if folder.parent is None or TUNE_NAME.fullmatch(folder.name):
            return folder.parent
        folder = folder.parent
    return None


def _has_log(folder: Source) -> bool:
    if any((folder / name).is_file() for name in LOG_FILES):
        return True
    entries = entries_of(folder)
    return any(is_event_file(entry.name) for entry in entries) or is_agents_run(entries)
