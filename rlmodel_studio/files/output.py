"""Writes output so that a crash, a cancel or a full disk leaves the old content or the new."""

import os
import secrets
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from rlmodel_studio.errors import StudioError


class TargetExists(StudioError):
    """The target holds an earlier output of ours, which is replaced only on request."""


def check_target(target: Path, force: bool, is_ours: Callable[[Path], bool]) -> None:
    """Raises unless the folder may be written: absent, empty, or ours with `force`."""
    try:
        if not target.exists() or (target.is_dir() and not any(target.iterdir())):
            return
        ours = target.is_dir() and is_ours(target)
    except OSError as error:
        raise _unwritable(target, error) from error
    if not ours:
        cause = "it exists and holds files that RLModel Studio did not write, so it is never replaced"
        raise StudioError(target, cause, "Choose a new or empty folder.")
    if not force:
        raise TargetExists(target, "it holds an earlier output", "Replace it with --force, or choose another folder.")


def write_folder(target: Path, files: Mapping[str, bytes], force: bool, is_ours: Callable[[Path], bool]) -> None:
    """Builds the folder beside its target, then renames it into place. `files` is keyed by relative path."""
    target = Path(os.path.realpath(target))
    check_target(target, force, is_ours)
    token = secrets.token_hex(4)
    new, old = (target.parent / f".{target.name[:100]}.{token}.{stage}" for stage in ("new", "old"))
    try:
        for name, data in files.items():
            path = new / name
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        if target.exists():
            target.rename(old)
        new.rename(target)
    except OSError as error:
        raise _unwritable(target, error) from error
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(new, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)


def _unwritable(target: Path, error: OSError) -> StudioError:
    cause = f"it cannot be written ({error.strerror or error})"
    return StudioError(target, cause, "Free some space or choose another folder; nothing was changed.")
