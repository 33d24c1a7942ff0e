"""What can be told about a checkpoint folder in a fraction of a millisecond, without opening the checkpoint."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.agent_runs import steps_of
from rlmodel_studio.files.data import read_data
from rlmodel_studio.files.records import fields
from rlmodel_studio.files.source import LocalSource, Source
from rlmodel_studio.rllib.experiments.tune_state import modified_at

TUNE_NAME = re.compile(r"checkpoint_(\d{1,15})")
_MARKER = re.compile(
    r"rllib_checkpoint\.json|(algorithm|policy|module)_state\.\w+|\.is_checkpoint|.*\.tune_metadata|checkpoint-\d+"
)
_WEIGHTS = re.compile(r"(policy|module)_state\.\w+|checkpoint(-\d+.*(?<!\.tune_metadata))?")
_WEIGHT_FOLDERS = frozenset(("policies", "learner", "learner_group", "module_state_dir"))
_NUMBERED_STATE = re.compile(r"checkpoint-(\d{1,15})(\..*)?")
_MAX_DEPTH = 12

# RLlib puts the iteration last in the algorithm's state, or just before the version, so the file's end is enough.
# In Ray 2.40 the key is a reference to an earlier string. Any other ending has the whole file read.
_TAIL_BYTES = 256
_NUMBER = rb"(K.|M..|J....)"
_ITERATION_AT_END = re.compile(
    rb"(?:\x8c\x12training_iteration\x94|h.|j....)%b(?:u\.\Z)|\x8c\x12training_iteration\x94%b\x8c\x12checkpoint_version"
    % (_NUMBER, _NUMBER),
    re.DOTALL,
)


@dataclass(frozen=True, eq=False)
class SavedCheckpoint:
    """A checkpoint folder of a trial, known by its file names and the end of one file."""

    source: Source
    iteration: int | None
    is_complete: bool  # False while Ray is writing it, and for ever if Ray was stopped then.

    @cached_property
    def size(self) -> int:
        """The bytes of all its files. It takes a look at every file, which costs more than all the rest."""
        if self.source.is_file():
            return self.source.size()
        return sum(size or 0 for _, size in _entries(self.source, _MAX_DEPTH))

    @property
    def modified(self) -> float | None:
        return modified_at(self.source)


def holds_checkpoint(entries: list[Source]) -> bool:
    """Whether a folder with these entries is itself a checkpoint."""
    return any(_MARKER.fullmatch(entry.name) for entry in entries)


def read_saved_checkpoint(folder: Source, is_newest: bool) -> SavedCheckpoint:
    """The iteration of a checkpoint folder, and whether it is complete. An agent's zip has its steps for that.

    Only the newest of a trial can be in the middle of being written, so only there are the weights looked for.
    """
    if folder.name.endswith(".zip") and folder.is_file():
        steps = steps_of(folder)
        return SavedCheckpoint(folder, steps if steps >= 0 else None, steps >= 0)
    try:
        names = folder.names()
        is_complete = (not is_newest and not _WEIGHT_FOLDERS.isdisjoint(names)) or any(
            size and _WEIGHTS.fullmatch(name) for name, size in _entries(folder, _MAX_DEPTH if is_newest else 0)
        )
        return SavedCheckpoint(folder, _iteration(folder, names), is_complete)
    except (StudioError, OSError):  # Tune deletes old checkpoints at any time.
        return SavedCheckpoint(folder, None, False)


def _iteration(folder: Source, names: list[str]) -> int | None:
    """The iteration of a checkpoint. Up to Ray 2.6 it is in the name; later names count the checkpoints."""
    for numbered in filter(None, map(_NUMBERED_STATE.fullmatch, names)):
        if not numbered[0].endswith(".tune_metadata"):
            tail = _tail(folder / numbered[0])
            if tail and not tail.endswith(b"."):  # A pickle ends in a full stop.
                raise StudioError(str(folder / numbered[0]), "it ends early", "Wait for Ray to finish writing it.")
            return int(numbered[1])
    if ".tune_metadata" in names:
        named = TUNE_NAME.fullmatch(folder.name)
        return int(named[1]) if named else _stored(folder / ".tune_metadata", "iteration")
    state = next((folder / name for name in names if name.startswith("algorithm_state.")), None)
    if state is None:
        return None
    if (tail := _tail(state)).endswith(b".") and (found := _ITERATION_AT_END.search(tail)):
        return int.from_bytes((found[1] or found[2])[1:], "little")
    return _stored(state, "training_iteration")


def _tail(file: Source) -> bytes:
    size = file.size()
    return file.read(max(size - _TAIL_BYTES, 0), min(size, _TAIL_BYTES))


def _stored(file: Source, key: str) -> int | None:
    value = fields(read_data(file)).get(key)
    return value if isinstance(value, int) else None


def _entries(folder: Source, depth: int) -> Iterator[tuple[str, int | None]]:
    """The name and size of everything in a folder, and `depth` folders further down. A folder has no size."""
    if isinstance(folder, LocalSource):
        yield from _local_entries(str(folder), depth)
        return
    for child in folder.children():
        yield child.name, child.size() if child.is_file() else None
        if depth and not child.is_file():
            yield from _entries(child, depth - 1)


def _local_entries(top: str, depth: int) -> Iterator[tuple[str, int | None]]:
    """The same for a local folder, with one system call a file: an experiment may have some hundred thousand."""
    pending = [(top, depth)]
    while pending:
        folder, depth = pending.pop()
        with suppress(OSError), os.scandir(folder) as entries:  # Tune deletes old checkpoints at any time.
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                yield entry.name, None if is_folder else entry.stat().st_size
                if is_folder and depth:
                    pending.append((entry.path, depth - 1))
