"""Answers one request, and turns whatever the user's code raises into an answer."""

from __future__ import annotations

import os
import traceback
import warnings
from typing import Any, Callable, Dict

from . import OURS, absent, lifetime, messages

Begin = Callable[[str], None]  # takes the name of the stage that starts
Work = Callable[[Dict[str, Any], Begin, absent.Absences], Dict[str, Any]]


def serve(folder: str, work: Work) -> None:
    def begin(stage: str) -> None:
        with open(os.path.join(folder, "stage"), "w", encoding="ascii") as file:
            file.write(stage)

    warnings.simplefilter("ignore")
    request = messages.read(folder, "request")
    lifetime.limit(request["seconds"], request["memory_bytes"])
    absences = absent.Absences()
    try:
        answer = work(request, begin, absences)
    except absent.AbsentUsed as use:
        answer = {"failure": failure(use), "used": use.args}
    except messages.Refusal as refusal:
        answer = {"refusal": refusal.args}
    except BaseException as error:  # sys.exit() too
        answer = {"failure": failure(error)}
    messages.write(folder, "answer", dict(answer, absent=absences.names))
    os._exit(0)  # the user's threads and exit handlers must not hold up the job


def failure(error: BaseException) -> dict[str, Any]:
    """The traceback without the frames of the studio."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(OURS)]
    listed = "".join(traceback.format_list(frames[-30:]))[-20000:]
    whole = listed + "".join(traceback.format_exception_only(type(error), error))
    kinds = [kind.__name__ for kind in type(error).__mro__]
    return {"kinds": kinds, "message": str(error)[:2000], "frames": listed, "traceback": whole[-20000:]}
