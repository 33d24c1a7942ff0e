"""Runs one function in a new Python, for work that must stay out of the caller's process. It needs no Ray."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from rlmodel_studio.errors import StudioError, reporting_lack_of_memory
from rlmodel_studio.jobs.messages import Done, Progressed, receive, send, take_pipes

Result = TypeVar("Result")
_KILLED = -9  # the return code after SIGKILL


class ChildEnded(Exception):
    """It gave no answer. The text, such as `ended with code 1 (its last line)`, is for the caller's own error."""


def run_in_child(
    function: Callable[..., Result],
    arguments: Sequence[Any],
    progress: Callable[[float, str], object] | None = None,
    environment: Mapping[str, str] | None = None,
) -> Result:
    """Its StudioError is raised here. Given `progress`, the function gets a stand-in for it as its last argument."""
    # Not `-m`: each of RLlib's connectors inspects the stack, and a frame without a file costs it 0.2 s.
    command, pipe, variables = [sys.executable, "-P", __file__], subprocess.PIPE, {**os.environ, **(environment or {})}
    with tempfile.TemporaryFile() as log:
        child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, env=variables)
        assert child.stdin and child.stdout
        with contextlib.suppress(BrokenPipeError), child:
            send(child.stdin, (function, arguments, progress is not None))
            for message in receive(child.stdout):
                if isinstance(message, StudioError):
                    raise message
                if isinstance(message, Done):
                    result: Result = message.result
                    return result
                if progress:
                    progress(message.fraction, message.message)
            child.wait()  # before its input is closed, which would end it with code 0
        log.seek(0)
        last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
    if child.wait() == _KILLED:
        raise ChildEnded("was killed, which the system does when memory runs out")
    raise ChildEnded(f"ended with code {child.wait()} ({last_line[:300]})")


def _serve() -> None:
    incoming, answers = take_pipes()
    function, arguments, reports = next(receive(incoming))
    # The pipe closes when the parent is done with this process, is cancelled or dies.
    threading.Thread(target=lambda: (os.read(incoming.fileno(), 1), os._exit(0)), daemon=True).start()
    relay = [lambda fraction, message: send(answers, Progressed(0, fraction, message))] * reports
    try:
        with reporting_lack_of_memory("The job"):
            send(answers, Done(0, function(*arguments, *relay)))
    except StudioError as error:
        send(answers, error)


if __name__ == "__main__":
    _serve()
