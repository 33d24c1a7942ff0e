"""A temporary folder in which a result is built and checked before it is written anywhere."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rlmodel_studio.errors import StudioError, lack_of_space
from rlmodel_studio.files.locks import try_lock

_PREFIX = "rlmodel-scratch-"


@contextmanager
def scratch_folder(what: str) -> Iterator[Path]:
    """A temporary folder for the block. A fault of the disk inside it becomes a StudioError that names the place."""
    with reporting_disk_faults(what):
        _remove_abandoned()
        with (
            tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as root,
            Path(root, "lock").open("xb") as lock,
        ):
            try_lock(lock, where_unsupported=True)
            Path(root, "files").mkdir()
            yield Path(root, "files")


@contextmanager
def reporting_disk_faults(what: str) -> Iterator[None]:
    """Turns a fault of the disk into a StudioError, for work in a scratch folder, also one of another process."""
    try:
        yield
    except StudioError:
        raise
    except Exception as error:
        reason = lack_of_space(error)
        if reason is None and isinstance(error, OSError):
            reason = error.strerror or str(error)
        if reason is None:
            raise
        place = tempfile.tempdir or os.environ.get("TMPDIR", "The temporary folder")
        cause = f"the {what} cannot be built there ({reason})"
        raise StudioError(place, cause, "Free some space, or set TMPDIR; nothing was changed.") from error


def _remove_abandoned() -> None:
    """Removes the folders that crashed or killed processes have left, which are those whose lock is free."""
    for root in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # it is another user's, or has just gone
            if (root / "files").is_dir() and (root / "lock").is_file():  # `files` comes once the lock is taken
                with (root / "lock").open("r+b") as lock:
                    is_abandoned = try_lock(lock, where_unsupported=False)
                if is_abandoned:
                    shutil.rmtree(root)
