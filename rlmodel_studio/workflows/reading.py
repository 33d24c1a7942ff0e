"""Reads a place with the first reader that knows it."""

from weakref import WeakValueDictionary

from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.reader import Place, SeveralCheckpoints
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.workflows.readers import readers

_open: WeakValueDictionary[str, Checkpoint] = WeakValueDictionary()  # by path


def read_place(place: Place) -> Checkpoint:
    """The checkpoint that the first reader finds. If none does, the error of the last that saw something is raised."""
    errors = []
    for reader in readers():
        try:
            checkpoint: Checkpoint | None = reader.read(place)
        except SeveralCheckpoints:
            raise
        except StudioError as error:
            errors.append(error)
            continue
        if checkpoint:
            return note_as_open(checkpoint)
    raise errors[-1]


def note_as_open(checkpoint: Checkpoint) -> Checkpoint:
    _open[checkpoint.path] = checkpoint
    return checkpoint


def recently_read(path: str) -> Checkpoint | None:
    """The checkpoint that was last read from this path, while anything holds it. A policy knows only the path."""
    return _open.get(path)
