"""Writes one file of the library's, such as a report: whole, or not at all."""

import os
from pathlib import Path

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.output import TargetExists, local_folder
from rlmodel_studio.workflows.opening import AnyPath


def free_file(out: AnyPath, force: bool) -> Path:
    """The file to write. Raises now, before any work, if it will not do."""
    file = local_folder(out)
    if os.path.lexists(file) and not file.is_file():
        raise StudioError(file, "it is not a file, and is never replaced", "Give the name of a file.")
    if file.exists() and not force:
        raise TargetExists(file, "it exists already", ("Choose another name, or give ", remedies.FORCE, "."))
    return file


def write_text(file: Path, text: str) -> None:
    target = Path(os.path.realpath(file))
    draft = target.with_name(f".{os.urandom(6).hex()}.draft")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(text.encode(errors="backslashreplace"))
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StudioError(file, f"it cannot be written ({error.strerror})", "Choose another place.") from error
