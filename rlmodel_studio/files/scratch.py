"""A temporary folder in which a result is built and checked before it is written anywhere."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rlmodel_studio.errors import StudioError


@contextmanager
def scratch_folder(what: str) -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix=f"rlmodel-{what}-") as scratch:
            yield Path(scratch)
    except OSError as error:
        cause = f"the {what} cannot be built there ({error.strerror or error})"
        raise StudioError(
            tempfile.gettempdir(), cause, "Free some space, or set TMPDIR; nothing was changed."
        ) from error
