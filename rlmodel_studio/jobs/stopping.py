"""Lets work clean up after itself when the process is told to end. By default SIGTERM runs no `finally`."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Terminated(KeyboardInterrupt):
    """The process got SIGTERM. Whatever cleans up after Ctrl+C does so after this too."""


@contextmanager
def sigterm_as_exception() -> Iterator[None]:
    """Makes SIGTERM raise Terminated inside the block. A handler of the caller's own is left alone."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    was_signalled = False

    def interrupt(*_: object) -> None:
        nonlocal was_signalled
        if not was_signalled:  # `timeout` sends two, and the second must not cut the cleaning short
            was_signalled = True
            raise Terminated

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except Exception as error:
        if was_signalled:  # a native library that is being imported turns any exception into one of its own
            raise Terminated from error
        raise
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def tidy_on_sigterm() -> Iterator[None]:
    """Lets the block clean up on SIGTERM, which then ends the process as usual. It is for the library's callers."""
    try:
        with sigterm_as_exception():
            yield
    except Terminated:
        signal.raise_signal(signal.SIGTERM)
        raise
