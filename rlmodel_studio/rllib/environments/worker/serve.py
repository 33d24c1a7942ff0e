"""Answers one request after another, each within the time limit, and turns whatever the code raises into an answer."""

from __future__ import annotations

import faulthandler
import importlib
import os
import traceback
import warnings
from typing import Any, NoReturn

from ....user_code.worker import OURS, lifetime
from ....user_code.worker.absent import AbsentUsed
from ....user_code.worker.messages import Refusal
from . import wire
from .making import UnsavedUsed
from .session import Session

_NOT_SHOWN = (OURS, "<frozen ", os.path.dirname(importlib.__file__) + os.sep)
_MOST_FRAMES = 30
_LONGEST_TEXT = 20_000


def main(requests: int, answers: int) -> None:
    warnings.simplefilter("ignore")
    _tell_of_exits()
    session = Session()
    with open(requests, "rb") as incoming, open(answers, "wb") as outgoing:
        seconds, memory_bytes = wire.read(incoming)
        lifetime.limit(seconds, memory_bytes)
        wire.write(outgoing, {"result": None})
        while True:
            faulthandler.cancel_dump_traceback_later()  # the wait for the policy is not the environment's time
            name, argument = wire.read(incoming)
            faulthandler.dump_traceback_later(seconds, exit=True)
            try:
                wire.write(outgoing, {"result": getattr(session, name)(argument)})
            except BaseException as error:  # sys.exit() too
                wire.write(outgoing, dict(_failure(error), absent=session.absences.names))


def _tell_of_exits() -> None:
    """`os._exit` raises nothing, so it is made to log where it was called."""
    leave, own_id = os._exit, os.getpid()

    def log_and_leave(status: int) -> NoReturn:
        if os.getpid() == own_id:  # every process of `multiprocessing` ends this way
            faulthandler.dump_traceback(all_threads=False)
        leave(status)

    os._exit = log_and_leave


def _failure(error: BaseException) -> dict[str, Any]:
    if isinstance(error, Refusal):
        return {"refusal": list(error.args)}
    frames = traceback.extract_tb(error.__traceback__)
    users = [frame for frame in frames if not frame.filename.startswith(_NOT_SHOWN)]
    listed = "".join(traceback.format_list(users[-_MOST_FRAMES:]))[-_LONGEST_TEXT:]
    if isinstance(error, (AbsentUsed, UnsavedUsed)):
        return {"used" if isinstance(error, AbsentUsed) else "unsaved": list(error.args), "traceback": listed}
    whole = listed + "".join(traceback.format_exception_only(type(error), error))
    kinds = [kind.__name__ for kind in type(error).__mro__]
    return {"kinds": kinds, "message": str(error)[:2000], "traceback": whole[-_LONGEST_TEXT:]}
