"""Keeps the user's code from outliving its job or exhausting the machine."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import shutil
import signal
import sys
import threading


class TrainingStarts(BaseException):
    """Ends a training script at the point where it would train. It must pass the script's `except Exception`."""


def end_with_parent(folder: str, relay: int | None = None) -> None:
    """Ends this process and its children when the parent closes standard input. What it sends is passed to `relay`.

    A process watches the input, since a thread cannot run beside stuck C code.
    """
    held = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def watch() -> None:
        with contextlib.suppress(OSError), open(os.devnull if relay is None else relay, "wb") as passed:
            for data in iter(lambda: os.read(held, 2**16), b""):
                passed.write(data)
                passed.flush()
        shutil.rmtree(folder, ignore_errors=True)  # a parent that was killed could not
        if hasattr(os, "killpg"):
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    if not hasattr(os, "fork"):
        threading.Thread(target=watch, daemon=True).start()
    elif not os.fork():
        watch()


def limit(seconds: float, memory_bytes: int) -> None:
    faulthandler.enable()
    faulthandler.dump_traceback_later(seconds, exit=True)
    if sys.platform == "linux":
        import resource

        with contextlib.suppress(ValueError):  # a lower limit is in force
            resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
