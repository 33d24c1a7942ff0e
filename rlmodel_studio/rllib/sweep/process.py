"""The search's process. It stops the search when its input closes, and ends with everything that it started."""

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
from rlmodel_studio.rllib.sweep.messages import Request

_SECONDS_TO_SAVE = 15


def main(temp_folder: Path) -> None:
    incoming, answers = pipes.take_pipes()
    request: Request = pickle.load(incoming)
    cancelled = threading.Event()

    def send(answer: object) -> None:
        with suppress(OSError):
            pipes.send(answers, answer)

    def end() -> NoReturn:
        if cancelled.is_set() and sys.platform != "win32":  # the client may be gone
            shutil.rmtree(temp_folder, ignore_errors=True)
        end_own_group()

    def listen() -> None:
        incoming.read()
        cancelled.set()
        if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            signal.raise_signal(signal.SIGINT)  # Tune's own handler stops the trials and writes out what it holds.
            time.sleep(_SECONDS_TO_SAVE)
        end()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=listen, daemon=True).start()
    os.environ["TUNE_FORCE_TRIAL_CLEANUP_S"] = "2"  # else a cancel waits for the iteration to end
    if not request.address:
        embedded.prepare_environment()
    try:
        from rlmodel_studio.rllib.sweep.tuning import search

        send(search(request, temp_folder, send, cancelled.is_set))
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
