"""Runs one function in a new Python, for work that must stay out of the caller's process. It needs no Ray."""

import faulthandler
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from rlmodel_studio.errors import StudioError, reporting_lack_of_memory
from rlmodel_studio.jobs.launcher import ChildProcess
from rlmodel_studio.jobs.messages import Done, Progressed
from rlmodel_studio.jobs.pipes import receive, send, take_pipes
from rlmodel_studio.progress import Progress

Result = TypeVar("Result")
_KILLED = -9  # the return code after SIGKILL
_GRACE_SECONDS = 1  # by which the parent's time limit comes before the child's own


class ChildEnded(Exception):
    """The child gave no answer. The text, such as `ended with code 1 (its last line)`, is for the caller's error."""


class ChildTimedOut(ChildEnded):
    """The child was killed at its time limit."""


def run_in_child(
    function: Callable[..., Result],
    arguments: Sequence[Any],
    progress: Progress | None = None,
    environment: Mapping[str, str] | None = None,
    seconds: float | None = None,
) -> Result:
    """The result of `function(*arguments)` in a child process. A StudioError of the function's is raised here.

    Given `progress`, the function gets a stand-in for it as its last argument. An exception from `progress` cancels.
    """
    # Not `-m`: each of RLlib's connectors inspects the stack, and a frame without a file costs it 0.2 s.
    command = [sys.executable, "-P", __file__]
    variables = {**os.environ, **(environment or {})}
    # In the caller's group, so that it ends with a Ray whose job started it.
    with ChildProcess(command, environment=variables, leads_group=False) as child, _limit(child, seconds) as timed_out:
        child.send((function, arguments, progress is not None, seconds))
        for message in child.messages():
            if isinstance(message, StudioError):
                raise message
            if isinstance(message, Done):
                result: Result = message.result
                return result
            if progress:
                progress(message.fraction, message.message)
        code = child.wait()
        if timed_out.is_set():
            raise ChildTimedOut(f"did not finish within the limit of {seconds:.0f} s")
        if code == _KILLED:
            raise ChildEnded("was killed, which the system does when memory runs out")
        raise ChildEnded(f"ended with code {code} ({child.last_log_line()[:300]})")


@contextmanager
def _limit(child: ChildProcess, seconds: float | None) -> Iterator[threading.Event]:
    """Kills the child if the block takes longer than this. The event tells whether it did."""
    timed_out = threading.Event()

    def kill() -> None:
        timed_out.set()
        child.kill()

    timer = threading.Timer(seconds or 0, kill)
    if seconds is not None:
        timer.start()
    try:
        yield timed_out
    finally:
        timer.cancel()


def _serve() -> None:
    incoming, answers = take_pipes()
    function, arguments, reports_progress, seconds = next(receive(incoming))

    def end_with_parent() -> None:
        os.read(incoming.fileno(), 1)  # which returns when the pipe closes
        os._exit(0)

    def progress(fraction: float, message: str) -> None:
        send(answers, Progressed(0, fraction, message))

    threading.Thread(target=end_with_parent, daemon=True).start()
    if seconds is not None:
        # Native code that hangs can keep that thread from running. This timer needs no interpreter, and no parent.
        faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, exit=True)
    if reports_progress:
        arguments = (*arguments, progress)
    try:
        with reporting_lack_of_memory("The job"):
            send(answers, Done(0, function(*arguments)))
    except StudioError as error:
        send(answers, error)


if __name__ == "__main__":
    _serve()
