"""Tunes Python's thread switching and garbage collection for the window. It imports no Qt."""

import gc
import sys
import time

COLLECT_EVERY_MS = 700
_SWITCH_SECONDS = 0.0002
_LONGEST_COLLECTION_SECONDS = 0.01


def stop_automatic_collection() -> None:
    """Leaves all garbage to `collect_garbage`. A collection on another thread would free Qt's objects, and crash.

    Called before the window's imports, which make no garbage, it also shortens the start.
    """
    gc.disable()


def favour_gui_thread() -> None:
    """Keeps busy background threads from stalling the GUI thread. Call it once the window is built."""
    # One paint takes the interpreter's lock many times, and by default waits 5 ms for it each time.
    sys.setswitchinterval(_SWITCH_SECONDS)
    stop_automatic_collection()
    gc.freeze()  # What exists now stays for good, and need not be looked at again.


def collect_garbage() -> None:
    """Collects garbage. The GUI thread calls it from a timer."""
    started = time.thread_time()
    gc.collect()
    # A large experiment is a great many objects. Frozen ones are still freed once nothing refers to them.
    if time.thread_time() - started > _LONGEST_COLLECTION_SECONDS:
        gc.freeze()
