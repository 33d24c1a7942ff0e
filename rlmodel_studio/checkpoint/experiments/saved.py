"""What can be told about a checkpoint folder in a fraction of a millisecond, without opening the checkpoint."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.data import read_data
from rlmodel_studio.files.records import fields
from rlmodel_studio.files.source import LocalSource, Source

TUNE_NAME = re.compile(r"checkpoint_(\d{1,15})")
_MARKER = re.compile(
    r"rllib_checkpoint\.json|(algorithm|policy|module)_state\.\w+|\.is_checkpoint|.*\.tune_metadata|checkpoint-\d+"
)
_WEIGHTS = re.compile(r"(policy|module)_state\.\w+|checkpoint(-\d+.*(?<!\.tune_metadata))?")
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


@dataclass(frozen=True)
class SavedCheckpoint:
    source: Source
    iteration: int | None
    size: int
    modified: float | None
    is_complete: bool  # False while Ray is writing it, and for ever if Ray was stopped then.


def holds_checkpoint(entries: list[Source]) -> bool:
    """Whether a folder with these entries is itself a checkpoint."""
    return any(_MARKER.fullmatch(entry.name) for entry in entries)


def describe(folder: Source) -> SavedCheckpoint:
    files = list(_local_files(str(folder)) if isinstance(folder, LocalSource) else _files(folder))
    top = {name: size for depth, name, size in files if depth == 0}
    is_complete = any(size and _WEIGHTS.fullmatch(name) for _, name, size in files)
    iteration = modified = None
    try:
        iteration = _iteration(folder, top)
    except StudioError:
        is_complete = False
    if isinstance(folder, LocalSource):
        with suppress(OSError):
            modified = os.stat(folder.path).st_mtime
    return SavedCheckpoint(folder, iteration, sum(size for *_, size in files), modified, is_complete)


def _iteration(folder: Source, sizes: dict[str, int]) -> int | None:
    """Up to Ray 2.6 a checkpoint is named after its iteration. Later ones are numbered by count, and store it."""
    for name, size in sizes.items():
        if numbered := _NUMBERED_STATE.fullmatch(name):
            if size and not name.endswith(".tune_metadata") and (folder / name).read(size - 1, 1) != b".":
                raise StudioError(str(folder / name), "it ends early", "Wait for Ray to finish writing it.")
            if not name.endswith(".tune_metadata"):
                return int(numbered[1])
    if ".tune_metadata" in sizes:
        named = TUNE_NAME.fullmatch(folder.name)
        return int(named[1]) if named else _stored(folder / ".tune_metadata", "iteration")
    state = next((name for name in sizes if name.startswith("algorithm_state.")), None)
    if state is None:
        return None
    start = max(sizes[state] - _TAIL_BYTES, 0)
    tail = (folder / state).read(start, sizes[state] - start)
    if tail.endswith(b".") and (found := _ITERATION_AT_END.search(tail)):
        return int.from_bytes((found[1] or found[2])[1:], "little")
    return _stored(folder / state, "training_iteration")


def _stored(file: Source, key: str) -> int | None:
    value = fields(read_data(file)).get(key)
    return value if isinstance(value, int) else None


def _files(folder: Source, depth: int = 0) -> Iterator[tuple[int, str, int]]:
    """The depth, name and size of every file below a folder."""
    for child in folder.children():
        if child.is_file():
            yield depth, child.name, child.size()
        elif depth < _MAX_DEPTH:
            yield from _files(child, depth + 1)


def _local_files(top: str) -> Iterator[tuple[int, str, int]]:
    """As `_files`, with one system call a file: a large experiment has some hundred thousand of them."""
    pending = [(0, top)]
    while pending:
        depth, folder = pending.pop()
        with suppress(OSError), os.scandir(folder) as entries:  # Tune deletes old checkpoints at any time.
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append((depth + 1, entry.path))
                else:
                    yield depth, entry.name, entry.stat().st_size
