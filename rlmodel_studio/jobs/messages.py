"""What the runner and the Ray driver say to each other, as pickles over a private pipe.

Arguments and results stay pickled bytes on the way, so the driver imports nothing that a job needs.
"""

import os
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from rlmodel_studio.errors import StudioError


@dataclass(frozen=True)
class ActorPool:
    """A set of long-lived Ray actors that no other kind of job shares."""

    name: str
    warm_up: str | None = None  # "module:function", run once in each new actor.


@dataclass(frozen=True)
class Run:
    id: int
    function: str
    arguments: bytes
    pool: ActorPool | None


@dataclass(frozen=True)
class Cancel:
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
    id: int


@dataclass(frozen=True)
class Progressed:
    id: int
    fraction: float
    message: str
    data: Any = None


@dataclass(frozen=True)
class Done:
    id: int
    result: Any


@dataclass(frozen=True)
class Failed:
    id: int
    error: StudioError
    details: str = ""  # The traceback, where the failure was not foreseen.


@dataclass(frozen=True)
class Cancelled:
    id: int


Outcome = Done | Failed | Cancelled
Event = Ready | WarmedUp | Stopped | Started | Progressed | Outcome


def take_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """A child's input and output, kept for messages, so that neither Ray's processes nor a stray print reach them."""
    incoming, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return incoming, answers


def send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def receive(pipe: IO[bytes]) -> Iterator[Any]:
    """Yields messages until the other end closes or dies."""
    while True:
        try:
            yield pickle.load(pipe)
        except (EOFError, pickle.UnpicklingError, OSError):
            return
