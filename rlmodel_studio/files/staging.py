"""Puts files into a folder so that a fault at any moment leaves the old content or the new.

The files are first written to a hidden work folder, whose lock also keeps a second writer out. A new target appears in
one rename. An existing one stays the same folder: all of its old files are moved out, and then the new ones in, so that
the two never mix. The list file goes in last. Until then the swap can be undone, by this process or, after a kill, by
the next one.
"""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.listing import LIST_FILE, is_unchanged, read_listing
from rlmodel_studio.files.locks import try_lock

WORK_FOLDER = ".rlmodel-studio-writing"
_COPIED_AT_ONCE = 2**20  # bytes


class TargetBusy(StudioError):
    """Another writer has the folder."""


def overtaken(target: Path) -> TargetBusy:
    """The error for a target that another run wrote while this one worked."""
    cause = "another run has written there since this one began"
    return TargetBusy(target, cause, "Look at its result, or choose another folder; this run changed nothing.")


@dataclass(frozen=True)
class FileOnDisk:
    """Content that is copied from a file, and so is never held in memory."""

    path: Path
    sha256: str


Content = bytes | FileOnDisk


def hash_of(content: Content) -> str:
    return content.sha256 if isinstance(content, FileOnDisk) else hashlib.sha256(content).hexdigest()


class Stage:
    """The work folder of one target, while this process holds its lock."""

    def __init__(self, target: Path, work: Path) -> None:
        self._target, self._is_beside = target, work.parent != target
        self._draft, self._new, self._old = work / "draft", work / "new", work / "old"

    def fill(self, files: Mapping[str, Content]) -> None:
        """Writes the new files into the work folder, and waits until they are on disk."""
        for name, data in files.items():
            path = self._draft / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                if isinstance(data, FileOnDisk):
                    with data.path.open("rb") as source:
                        shutil.copyfileobj(source, file, _COPIED_AT_ONCE)
                else:
                    file.write(data)
                file.flush()
                os.fsync(file.fileno())

    def swap(self, old_names: Iterable[str]) -> None:
        """Moves these files out of the target, and the filled ones in."""
        if self._is_beside:
            if os.path.lexists(self._target):
                raise overtaken(self._target)
            self._draft.rename(self._target)
            return
        self._draft.rename(self._new)
        # Readers know an output by the files at its top, so those go first and come last.
        for name in sorted(old_names, key=_depth):
            os.renames(self._target / name, self._old / name)
        for name in sorted(_files_under(self._new), key=_depth, reverse=True):
            os.renames(self._new / name, self._target / name)

    def clear(self) -> None:
        """Undoes a swap that is not complete, and empties the work folder. Ctrl+C waits for that."""
        try:
            self._clear()
        except KeyboardInterrupt:
            self._clear()
            raise

    def _clear(self) -> None:
        """Does the work of `clear`. Wherever it is cut short, it can be run again."""
        if not self._is_beside and (listing := read_listing(self._new)):
            for name, expected_hash in listing.hashes.items():
                if not (self._new / name).exists() and is_unchanged(self._target, name, expected_hash):
                    os.renames(self._target / name, self._new / name)
                if obstacle(self._target, name) is None:
                    _remove_if_empty(self._target / above for above in Path(name).parents[:-1])
            for name in _files_under(self._old):
                if obstacle(self._target, name) is None:  # or else the user has put something there since
                    os.renames(self._old / name, self._target / name)
            (self._new / LIST_FILE).unlink()
        for part in (self._draft, self._new, self._old):
            shutil.rmtree(part, ignore_errors=True)


@contextmanager
def staged(target: Path) -> Iterator[Stage]:
    """The stage of a target whose path has no links in it. Raises TargetBusy while another writer has it."""
    work = target / WORK_FOLDER if target.is_dir() else _beside(target)
    absent = [folder for folder in work.parents if not folder.exists()]
    try:
        with _locked(target, work) as stage:
            yield stage
    finally:
        _remove_if_empty(absent)


def recover(target: Path) -> None:
    """Undoes what a killed writer left half done. Raises TargetBusy if that writer is alive."""
    for work in (target / WORK_FOLDER, _beside(target)):
        if os.path.lexists(work):
            with _locked(target, work):
                pass


def _beside(target: Path) -> Path:
    """The work folder of a target that does not exist yet. A target's own name may be too long to add to."""
    return target.parent / f"{WORK_FOLDER}-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]}"


@contextmanager
def _locked(target: Path, work: Path) -> Iterator[Stage]:
    lock_path, stage = work / "lock", Stage(target, work)
    if any(path.is_symlink() for path in (work, lock_path, work / "draft", work / "new", work / "old")):
        raise StudioError(work, "this work folder is a link or holds one, so it is not ours", "Move it away.")
    with ExitStack() as at_end:  # whose steps run last first
        at_end.callback(_remove_if_empty, [work])
        lock = at_end.enter_context(_open_lock(target, lock_path))
        at_end.callback(_remove_lock, lock, lock_path)
        at_end.callback(stage.clear)
        stage.clear()
        yield stage


def _open_lock(target: Path, path: Path) -> IO[bytes]:
    with suppress(FileNotFoundError, FileExistsError), ExitStack() as on_failure:  # its last holder is removing it
        path.parent.mkdir(parents=True, exist_ok=True)
        is_new = not path.exists()
        lock = on_failure.enter_context(path.open("xb" if is_new else "ab"))
        if try_lock(lock, where_unsupported=is_new) and os.path.samestat(os.fstat(lock.fileno()), path.stat()):
            on_failure.pop_all()
            return lock
    next_step = f"Wait for it, or choose another folder. If none is running, remove {path}."
    raise TargetBusy(target, "another run is writing there", next_step)


def _remove_lock(lock: IO[bytes], path: Path) -> None:
    if sys.platform == "win32":  # which removes no open file, and so none that another writer has taken
        lock.close()
    with suppress(OSError):
        path.unlink()


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def _depth(name: str) -> tuple[int, bool]:
    """A key that sorts files from the top of a folder down, with the list file first of all."""
    return name.count("/"), name != LIST_FILE


def _files_under(folder: Path) -> list[str]:
    return [Path(parent, name).relative_to(folder).as_posix() for parent, _, names in os.walk(folder) for name in names]


def obstacle(folder: Path, name: str) -> str | None:
    """What keeps a new file from being put there: an entry of that name, or a file or link where a folder is due."""
    for above in reversed(Path(name).parents[:-1]):
        path = folder / above
        if path.is_symlink() or (path.exists() and not path.is_dir()):
            return above.as_posix()
    return name if os.path.lexists(folder / name) else None
