"""The errors that users see."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

from rlmodel_studio.remedies import FrontEnd, Remedy

Advice = tuple[str | Remedy, ...]  # the pieces of a next step

# `KEY:SECRET@` in a bucket's address. A secret may hold any character, and `Path` leaves one slash of the two.
_CREDENTIALS = re.compile(r"\b((?:s3|gs)://?)[^/:?@\s]*:\S*@")
_LONGEST_SUBJECT = 40
# Native libraries report these in exceptions of their own, so only the text tells.
_NO_SPACE = tuple(os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
_NO_MEMORY = (
    *(os.strerror(errno.ENOMEM), "failed to map segment", "cannot map zero-fill pages", "can't start new thread"),
    *("bad_alloc", "OOM when allocating", "can't allocate memory", "Failed to allocate memory"),
)


def without_credentials(text: str) -> str:
    return _CREDENTIALS.sub(r"\1", text)


class StudioError(Exception):
    """Input that cannot be used. The message names the subject, the cause and the next step.

    The next step may come in pieces with remedies among them, which each front end words in its own way.
    """

    def __init__(self, subject: str | PathLike[str], cause: str, next_step: str | Advice) -> None:
        pieces = (next_step,) if isinstance(next_step, str) else next_step
        self.advice = tuple(without_credentials(piece) if isinstance(piece, str) else piece for piece in pieces)
        self.subject = without_credentials(str(subject))
        self.cause = without_credentials(cause)
        self.next_step = self.next_step_in("library")
        # All three go to the base class, so that the error survives pickling between processes.
        super().__init__(self.subject, self.cause, self.next_step)

    def __str__(self) -> str:
        return self.message_in("library")

    @property
    def remedies(self) -> tuple[Remedy, ...]:
        return tuple(piece for piece in self.advice if isinstance(piece, Remedy))

    def next_step_in(self, front_end: FrontEnd) -> str:
        return "".join(piece if isinstance(piece, str) else piece.worded(front_end) for piece in self.advice)

    def message_in(self, front_end: FrontEnd) -> str:
        subject = _without_folders(self.subject) if front_end == "window" else self.subject
        return f"{subject}: {self.cause.rstrip('.')}. {self.next_step_in(front_end)}"


def _without_folders(subject: str) -> str:
    """A long path as its last parts, so that a message in the window begins with what matters."""
    parts = re.split(r"[/\\]", subject)
    if len(subject) <= _LONGEST_SUBJECT or len(parts) <= 3:
        return subject
    with_folder = "/".join(parts[-2:])
    return f"…/{with_folder if len(with_folder) <= _LONGEST_SUBJECT else parts[-1]}"


class VerificationError(StudioError):
    """An export does not give the numbers that it should."""


class OutOfMemory(StudioError, MemoryError):
    """The work needs more memory than the process may have."""


def lack_of_space(error: BaseException) -> str | None:
    """The system's words for it, if a full disk or quota is what caused this error."""
    return next((words for words in _NO_SPACE if words in str(error)), None)


def is_lack_of_memory(error: BaseException) -> bool:
    if isinstance(error, StudioError):
        return isinstance(error, OutOfMemory)
    return isinstance(error, MemoryError) or any(words in str(error) for words in _NO_MEMORY)


def out_of_memory(subject: str | PathLike[str]) -> OutOfMemory:
    next_step = "Close other programs, or raise the memory limit; nothing was changed."
    return OutOfMemory(subject, "there is not enough memory for this", next_step)


@contextmanager
def reporting_lack_of_memory(subject: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_lack_of_memory(error) and not isinstance(error, StudioError):
            raise out_of_memory(subject) from error
        raise


def not_installed(module: str) -> StudioError:
    """The error for a package that is missing, as the heavy ones are in the headless install."""
    next_step = "Install the whole app, best in an environment of its own: run `pip install .` in its source folder."
    return StudioError(module.partition(".")[0], "this needs a package that is not installed", next_step)
