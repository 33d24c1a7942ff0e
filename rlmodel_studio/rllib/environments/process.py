"""An environment in a process of its own, with every way in which that can end turned into one error."""

import contextlib
import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from rlmodel_studio import remedies
from rlmodel_studio.environments.installed import HEADLESS
from rlmodel_studio.errors import Advice, StudioError
from rlmodel_studio.jobs.launcher import ChildProcess
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.rllib.environments.worker import wire
from rlmodel_studio.user_code.process import (
    GIGABYTES,
    SECONDS,
    CodeFailed,
    limits,
    refused,
    worker_variables,
)
from rlmodel_studio.user_code.worker import OURS

_WORKER = Path(__file__).with_name("worker")
_STAGES = {
    "load": "running the code",
    "make": "making the environment",
    "reset": "resetting the environment",
    "step": "taking a step",
    "seat": "asking for an agent's spaces",
    "policy": "asking for an agent's policy",
    "mask": "asking for the action mask",
    "frame": "drawing",
    "wrappers": "running the wrappers",
    "record": "playing under RLlib",
    "close": "closing the environment",
}
_GRACE_SECONDS = 5  # for the worker to report its own time-out
_CLOSING_SECONDS = 5
_POLL_SECONDS = 0.1
_LONGEST_LOG = 50 * 2**20
_LOG_LINES_SHOWN = 40
# A model is traced on one core. A simulator may need all of them, and the GPU.
_ONLY_FOR_MODELS = ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "RLLIB_TEST_NO_TORCH_IMPORT")


class EnvProcess:
    """The worker, which answers one request at a time."""

    def __init__(self, child: ChildProcess, code: UserCode, subject: str) -> None:
        self._child, self._code, self._subject = child, code, subject
        self._seconds, self._memory_bytes = limits()
        self._deadline: float | None = None  # of the request that is being answered
        self._is_late = False
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    @classmethod
    @contextlib.contextmanager
    def started(cls, code: UserCode, framework: str, subject: str) -> Iterator[Self]:
        """The running worker. It ends with the block, and so does whatever it started."""
        python = code.python or sys.executable
        with contextlib.ExitStack() as stack:
            try:
                scratch = stack.enter_context(tempfile.TemporaryDirectory(None, "rlmodel-env-", None, True))
                command = [python, "-u", str(_WORKER / "__main__.py"), scratch]
                child = ChildProcess(command, environment=_variables(code, framework), cwd=Path(scratch))
            except OSError as error:
                cause = f"it cannot be started ({error.strerror})"
                raise StudioError(python, cause, "Check the path, and the free space.") from error
            process = cls(stack.enter_context(child), code, subject)
            process._watcher.start()
            stack.callback(process._end)
            process._exchange((process._seconds, process._memory_bytes), None, process._seconds)
            yield process

    def ask(self, name: str, argument: Any = None) -> Any:
        answer = self._exchange((name, argument), _STAGES[name], self._seconds)
        if "result" not in answer:
            raise self._failure(_STAGES[name], answer)
        return answer["result"]

    def close_environment(self) -> None:
        """Lets the environment stop its simulator. The results stand, however that goes."""
        if self._deadline is None:  # or a request was interrupted, and its answer is still to come
            with contextlib.suppress(StudioError):
                self._exchange(("close", None), _STAGES["close"], min(self._seconds, _CLOSING_SECONDS), grace=0)

    def _exchange(self, request: Any, stage: str | None, seconds: float, grace: float = _GRACE_SECONDS) -> Any:
        requests, answers = self._child.pipes
        self._deadline = time.monotonic() + seconds + grace
        try:
            wire.write(requests, request)
            answer = wire.read(answers)
        except (OSError, EOFError, ValueError, OverflowError, MemoryError):  # the last three, if it is not our worker
            raise self._ended(stage) from None
        self._deadline = None
        return answer

    def _watch(self) -> None:
        """Ends the worker's whole group when it dies or is late. Its children would otherwise hold the pipe open."""
        while self._child.wait(_POLL_SECONDS) is None:
            deadline = self._deadline
            if deadline is not None and time.monotonic() > deadline:
                self._is_late = True
                break
            self._child.limit_log(_LONGEST_LOG)
        self._child.kill()

    def _end(self) -> None:
        self._child.kill()
        self._watcher.join()

    def _ended(self, stage: str | None) -> CodeFailed:
        status = self._child.wait(_GRACE_SECONDS)
        self._end()
        users_lines = [line for line in self._child.log_tail().splitlines() if OURS not in line]
        log, subject = "\n".join(users_lines[-_LOG_LINES_SHOWN:]), self._subject
        if stage is None:
            subject, cause = self._code.python or sys.executable, "it did not start the environment's process"
            next_step = "Give a Python, 3.7 or later, that has NumPy and your environment's packages."
        elif self._is_late or status is None or "Timeout (" in log:
            cause, next_step = f"it was still {stage} after {self._seconds:g} s", f"If it needs longer, set {SECONDS}."
        else:
            how = f"signal {-status}" if status < 0 else f"code {status}"
            cause, next_step = f"its process ended with {how} while {stage}", "Correct the code."
        return CodeFailed(subject, cause, f"{next_step}\n\n{log}".rstrip())

    def _failure(self, stage: str, answer: dict[str, Any]) -> BaseException:
        if "refusal" in answer:
            return refused(self._subject, answer["refusal"])
        if "KeyboardInterrupt" in answer.get("kinds", ()):
            return KeyboardInterrupt()
        cause, next_step = _explained(stage, answer)
        if answer["absent"] and "used" not in answer:
            next_step += (f" It may need what could not be imported: {', '.join(sorted(answer['absent']))}.",)
        return CodeFailed(self._subject, cause, (*next_step, "\n\n", answer["traceback"].rstrip()))


def _explained(stage: str, answer: dict[str, Any]) -> tuple[str, Advice]:
    """The cause and the next step for what the code raised."""
    install: Advice = ("Install it, or give ", remedies.PYTHON, ", an interpreter that has it.")
    if "used" in answer:
        absent, used = answer["used"]
        return f"it uses {used} while {stage}, and {'that' if used == absent else absent} cannot be imported", install
    if "unsaved" in answer:
        key, text = answer["unsaved"]
        cause = f"it uses {key} from its env_config, which was {text} and is not saved as data"
        return cause, ("Give a value with ", remedies.ENV_CONFIG, ", or name a factory of yours that puts it in.")
    kinds, message = answer["kinds"], answer["message"].strip().partition("\n")[0][:300]
    if "MemoryError" in kinds or re.search("allocate memory|OOM when", answer["message"]):
        return f"it ran out of memory while {stage}", (f"If it needs more, set {GIGABYTES}.",)
    if "SystemExit" in kinds:
        is_loading = stage == _STAGES["load"]
        next_step = 'Move that under `if __name__ == "__main__"`.' if is_loading else "Correct the code."
        return f"it called exit({message}) while {stage}", (next_step,)
    if "TrainingStarts" in kinds:
        return f"it starts to train while {stage}", ("Name the environment's own class or factory.",)
    cause = f"{kinds[0]} while {stage}: {message}".rstrip(": ")
    if "ImportError" in kinds or "DependencyNotInstalled" in kinds:
        return cause, install
    if stage == _STAGES["record"]:
        return cause, ("Give the Ray that wrote the checkpoint with ", remedies.PYTHON, ", and the training script.")
    if stage == _STAGES["load"]:
        return cause, ("Correct the code. If it is written for other packages, give ", remedies.PYTHON, ".")
    return cause, ("Correct the code, or change its config with ", remedies.ENV_CONFIG, ".")


def _variables(code: UserCode, framework: str) -> dict[str, str]:
    variables = {key: text for key, text in worker_variables(code, framework).items() if key not in _ONLY_FOR_MODELS}
    users = {key: os.environ[key] for key in _ONLY_FOR_MODELS if key in os.environ}
    # With another hash seed, an environment that walks a set of names would not repeat its episodes.
    return {"PYTHONHASHSEED": "0"} | variables | users | HEADLESS
