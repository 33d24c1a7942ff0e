"""Runs the worker in the user's Python, and turns every way in which it can end into an answer or one error."""

import contextlib
import os
import re
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlmodel_studio import remedies
from rlmodel_studio.errors import Advice, StudioError
from rlmodel_studio.jobs.launcher import ChildProcess
from rlmodel_studio.policy.user_code import AUTO, PythonNotBuilt, UserCode
from rlmodel_studio.progress import Progress
from rlmodel_studio.user_code.worker import OURS, messages

SECONDS, GIGABYTES = "RLMODEL_STUDIO_CODE_SECONDS", "RLMODEL_STUDIO_CODE_GB"
_WORKER = Path(__file__).with_name("worker")
_STAGES = {
    "rllib": (0.05, "importing RLlib"),
    "torch": (0.05, "importing torch"),
    "file": (0.4, "running the file"),
    "pickle": (0.45, "unpickling the checkpoint's code"),
    "model": (0.5, "building the model"),
    "connectors": (0.6, "tracing the connectors"),
    "episodes": (0.7, "running the model"),
    "trace": (0.8, "tracing the model"),
}
_GRACE_SECONDS = 5  # for the worker to report its own time-out
_MENTIONS = {"TF": rb"tensorflow|import_tf|\.tf\b|keras", "TORCH": rb"torch"}  # signs that code uses a framework
_POLL_SECONDS = 0.05
_LONGEST_LOG = 50 * 2**20
_LOG_LINES_SHOWN = 40
_OTHER_PYTHON = (
    *("Let the studio build the Python that the code was written for, with ", remedies.AUTO_PYTHON),
    *(", or give ", remedies.PYTHON, "."),
)
_OWN_PYTHON = ("Give ", remedies.PYTHON, ", an interpreter that has what the code needs.")
_WORKER_REMEDIES = {f"<{each.name}>": each for each in (remedies.CODE, remedies.PYTHON, remedies.AUTO_PYTHON)}
_COME_WITH_RAY = ("ray", "gym", "gymnasium", "torch", "tensorflow", "keras", "collections")


class Worker(NamedTuple):
    """The program that builds one framework's models from the user's code."""

    module: str  # below the studio's package. It has a function `main`
    library: str
    builds_pythons: bool  # whether the studio can build an old Python for it


class CodeFailed(StudioError):
    """The user's code raised, hung, exited or ran out of memory. The next step ends with its traceback."""


def run_worker(worker: Worker, code: UserCode, request: dict[str, Any], subject: str, progress: Progress) -> Any:
    if code.python == AUTO:
        raise PythonNotBuilt
    seconds, memory_bytes = limits()
    request = request | {"path": code.path, "source": np.frombuffer(code.source, np.uint8)}
    request |= {
        "chosen": code.class_name,
        "pickled": _pickled(code),
        "seconds": seconds,
        "memory_bytes": memory_bytes,
    }
    with tempfile.TemporaryDirectory(prefix="rlmodel-code-", ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        try:
            messages.write(scratch, "request", request)
            status, stage, log = _run(code, request["framework"], folder, seconds, progress, worker)
        except OSError as error:
            cause = f"it cannot be started ({error.strerror})"
            raise StudioError(code.python or sys.executable, cause, "Check the path, and the free space.") from error
        if not (folder / "answer.json").exists():
            raise _ended(worker, code, subject, stage, status, seconds, log)
        answer = messages.read(scratch, "answer")
    if "refusal" in answer:
        raise refused(code.path or subject, answer["refusal"])
    if "used" in answer:
        raise _absent_but_used(worker, code, subject, stage, answer)
    absent = ", ".join(sorted(answer["absent"]))
    if "failure" in answer:
        raise raised(worker, code, subject, stage, answer["failure"], absent)
    if absent:
        answer["notes"].append(f"The code imports what is not installed, and the model does not use it: {absent}.")
    return answer


def limits() -> tuple[float, int]:
    """The seconds and the bytes of memory that the user's code may take."""
    return _limit(SECONDS, 300), int(_limit(GIGABYTES, max(_machine_gigabytes() / 2, 4)) * 2**30)


def refused(subject: str, refusal: list[str]) -> StudioError:
    """The error for a worker's Refusal."""
    cause, *pieces = refusal
    return StudioError(subject, cause, tuple(_WORKER_REMEDIES.get(piece, piece) for piece in pieces))


def _pickled(code: UserCode) -> dict[str, Any] | None:
    if code.pickled is None:
        return None
    pickles = {name: np.frombuffer(data, np.uint8) for name, data in code.pickled.pickles.items()}
    return {"pythons": code.pickled.pythons, "pickles": pickles}


def _run(
    code: UserCode, framework: str, folder: Path, seconds: float, progress: Progress, program: Worker
) -> tuple[int | None, str, str]:
    """Runs the worker. Gives its exit code, or None if it had to be ended; its last stage; and the end of its log."""
    command = [code.python or sys.executable, "-u", str(_WORKER / "__main__.py"), program.module, str(folder)]
    environment = worker_variables(code, framework)
    deadline = time.monotonic() + seconds + _GRACE_SECONDS
    stage = "starting"
    with ChildProcess(command, environment=environment, cwd=folder, sends_messages=False) as worker:
        while True:
            status = worker.wait(_POLL_SECONDS)
            with contextlib.suppress(OSError, KeyError):  # the file is not there yet, or is being written
                fraction, current = _STAGES[(folder / "stage").read_text("ascii")]
                if current != stage:
                    stage = current
                    progress(fraction, stage[0].upper() + stage[1:])
            if status is not None or time.monotonic() > deadline:
                break
            worker.limit_log(_LONGEST_LOG)
        worker.kill()
        users_lines = [line for line in worker.log_tail().splitlines() if OURS not in line]
    return status, stage, "\n".join(users_lines[-_LOG_LINES_SHOWN:])


def worker_variables(code: UserCode, framework: str) -> dict[str, str]:
    """The environment variables of the process in which the code runs."""
    dropped = ("RLLIB_TEST_NO_", "RAY_", *(("PYTHONHOME", "VIRTUAL_ENV") if code.python else ()))
    variables = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
    if code.python:  # a Ray worker puts the studio's own packages there
        entries = variables.pop("PYTHONPATH", "").split(os.pathsep)
        if own := [entry for entry in entries if entry and not entry.startswith((sys.prefix, sys.base_prefix))]:
            variables["PYTHONPATH"] = os.pathsep.join(own)
    # RLlib imports both frameworks unless told otherwise, which takes most of the time.
    other = "TF" if framework == "torch" else "TORCH"
    if not re.search(_MENTIONS[other], code.source):
        variables[f"RLLIB_TEST_NO_{other}_IMPORT"] = "1"
    quiet = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    return variables | quiet | {"CUDA_VISIBLE_DEVICES": "-1", "OMP_NUM_THREADS": "1", "RAY_ENABLE_AUTO_CONNECT": "0"}


def _limit(name: str, default: float) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (value := float(os.environ.get(name, default))) < 1e6:
            return value
    raise StudioError(name, "it is not a positive number", "Correct or unset this environment variable.")


def _machine_gigabytes() -> float:
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")] if sys.platform == "linux" else [0]
    with contextlib.suppress(OSError, ValueError):  # a container's share
        sizes.append(int(Path("/sys/fs/cgroup/memory.max").read_text("ascii")))
    return min(sizes) / 2**30


def _absent_but_used(worker: Worker, code: UserCode, subject: str, stage: str, answer: dict[str, Any]) -> CodeFailed:
    absent, used = answer["used"]
    cause = f"it uses {used} while {stage}, and {'that' if used == absent else absent} cannot be imported"
    if_own = ("put it beside the file",) if code.path else ("give it with ", remedies.CODE)
    next_step: Advice = (
        *("Name its package in ", remedies.REQUIREMENTS, " for ", remedies.AUTO_PYTHON, ", or give ", remedies.PYTHON),
        *(", an interpreter that has it. If it is your own, ", *if_own, "."),
    )
    if not worker.builds_pythons:
        next_step = (*_OWN_PYTHON, " If it is your own, put it beside the file.")
    elif not code.python and absent.partition(".")[0] in _COME_WITH_RAY:
        next_step = _OTHER_PYTHON
    return CodeFailed(code.path or subject, cause, (*next_step, "\n\n", answer["failure"]["frames"].rstrip()))


def raised(
    worker: Worker, code: UserCode, subject: str, stage: str, failure: dict[str, Any], absent: str = ""
) -> CodeFailed:
    kinds, message = failure["kinds"], failure["message"].strip().partition("\n")[0][:300]
    cause = f"{kinds[0]} while {stage}: {message}".rstrip(": ")
    next_step: str | Advice = "Correct the code."
    if "MemoryError" in kinds or re.search("allocate memory|OOM when", failure["message"]):
        cause, next_step = f"it ran out of memory while {stage}", f"If it needs more, set {GIGABYTES}."
    elif "SystemExit" in kinds:
        cause, next_step = f"it called exit({message}) while {stage}", 'Move that under `if __name__ == "__main__"`.'
    elif stage == _STAGES["rllib"][1] and code.python:
        subject, next_step = code.python, "Give an interpreter in which `import ray.rllib` works."
    elif not worker.builds_pythons:
        next_step = _OWN_PYTHON if "ImportError" in kinds else next_step
    elif not code.python and "SyntaxError" not in kinds:
        next_step = _OTHER_PYTHON if "ImportError" in kinds else ("It may need an older Ray. ", *_OTHER_PYTHON)
    subject = subject if stage == _STAGES["rllib"][1] else code.path or subject
    pieces = (next_step,) if isinstance(next_step, str) else next_step
    if absent and worker.builds_pythons:
        pieces += (f" It may need what could not be imported ({absent}), which goes into ", remedies.REQUIREMENTS, ".")
    return CodeFailed(subject, cause, (*pieces, "\n\n", failure["traceback"].rstrip()))


def _ended(
    worker: Worker, code: UserCode, subject: str, stage: str, status: int | None, seconds: float, log: str
) -> CodeFailed:
    if status is None or "Timeout (" in log:
        cause, next_step = f"it was still {stage} after {seconds:g} s", f"If it needs longer, set {SECONDS}."
    elif stage == "starting":
        cause = "it did not start the model's builder"
        next_step = f"Give a Python, 3.7 or later, that has your {worker.library}."
        return CodeFailed(code.python or sys.executable, cause, f"{next_step}\n\n{log}".rstrip())
    else:
        how = f"signal {-status}" if status < 0 else f"code {status}"
        cause, next_step = f"its process ended with {how} while {stage}", "Correct the code."
    return CodeFailed(code.path or subject, cause, f"{next_step}\n\n{log}".rstrip())
