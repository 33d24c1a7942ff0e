"""What the runner asks of the Ray driver, and the events that come back.

Arguments and results stay pickled bytes on the way, so the driver imports nothing that a job needs.
"""

from dataclasses import dataclass
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.jobs.job import ActorPool


@dataclass(frozen=True)
class Run:
    """The request to run a job."""

    id: int
    function: str
    arguments: bytes
    pool: ActorPool | None


@dataclass(frozen=True)
class Cancel:
    """The request to stop a job."""

    id: int


@dataclass(frozen=True)
class Ready:
    """Ray is up, and runs this many jobs of a pool side by side."""

    slots: int


@dataclass(frozen=True)
class WarmedUp:
    """A pool has an actor that has finished its warm-up."""

    pool: ActorPool


@dataclass(frozen=True)
class Stopped:
    """Ray has died, or could not be started."""

    error: StudioError


@dataclass(frozen=True)
class Started:
    """A job has begun in a worker."""

    id: int


@dataclass(frozen=True)
class Progressed:
    """A job has reported how far it is, perhaps with data to show at once."""

    id: int
    fraction: float
    message: str
    data: Any = None


@dataclass(frozen=True)
class Done:
    """A job has ended with its result."""

    id: int
    result: Any


@dataclass(frozen=True)
class Failed:
    """A job has ended with an error."""

    id: int
    error: StudioError
    details: str = ""  # The traceback, where the failure was not foreseen.


@dataclass(frozen=True)
class Cancelled:
    """A job was stopped on request."""

    id: int


Outcome = Done | Failed | Cancelled
Event = Ready | WarmedUp | Stopped | Started | Progressed | Outcome
