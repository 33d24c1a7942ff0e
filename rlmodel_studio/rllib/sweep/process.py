"""The search's process. It stops when asked or when its input closes, and ends with all that it started."""

import os
import pickle
import shutil
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from rlmodel_studio.errors import StudioError
from rlmodel_studio.jobs import embedded, pipes
from rlmodel_studio.jobs.launcher import end_own_group
from rlmodel_studio.rllib.sweep.messages import Ending, Request

_SECONDS_TO_SAVE = 15  # For Tune to write out what it holds.
_SECONDS_WITHOUT_CLIENT = 30  # For the trials to finish an iteration, after the app was killed.


def main(temp_folder: Path) -> None:
    incoming, answers = pipes.take_pipes()
    request: Request = pickle.load(incoming)
    cancelled, may_end = threading.Event(), threading.Event()

    def send(answer: object) -> None:
        with suppress(OSError):
            pipes.send(answers, answer)

    def end() -> NoReturn:
        if cancelled.is_set() and sys.platform != "win32":  # the client may be gone
            shutil.rmtree(temp_folder, ignore_errors=True)
        end_own_group()

    def is_tuning() -> bool:
        return signal.getsignal(signal.SIGINT) is not signal.default_int_handler

    def listen() -> None:
        for how in pipes.receive(incoming):
            cancelled.set()
            if how is Ending.CANCEL or not is_tuning():
                may_end.set()
        cancelled.set()
        if is_tuning():
            may_end.wait(_SECONDS_WITHOUT_CLIENT)
        may_end.set()

    def end_when_allowed() -> None:
        may_end.wait()
        if is_tuning():
            signal.raise_signal(signal.SIGINT)  # Tune's own handler stops the trials and writes out what it holds.
            time.sleep(_SECONDS_TO_SAVE)
        end()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    for watch in (listen, end_when_allowed):
        threading.Thread(target=watch, daemon=True).start()
    os.environ["TUNE_FORCE_TRIAL_CLEANUP_S"] = "2"  # else a cancel waits for the iteration to end
    if not request.address:
        embedded.prepare_environment()
    try:
        from rlmodel_studio.rllib.sweep.tuning import search

        send(search(request, temp_folder, send, cancelled, may_end.set))
    except StudioError as error:
        send(error)
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        cause = f"the search could not run ({type(error).__name__}: {first_line})"
        send(StudioError(request.config, cause, "Correct the config; `rlmodel-studio check` may say how."))
    finally:
        end()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
