"""Messages between a process and its child: pickles over the child's standard input and output.

Both ends are our own code. The user's model code never gets such a pipe.
"""

import os
import pickle
from collections.abc import Iterator
from typing import IO, Any


def take_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """A child's input and output, kept for messages, so that neither Ray's processes nor a stray print reach them."""
    incoming = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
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
