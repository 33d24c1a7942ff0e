"""Starts the worker under the limits of custom models, and gives its answer or one error."""

import contextlib
import json
import os
import re
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.jobs.launcher import ChildProcess
from rlmodel_studio.policy.user_code import AUTO, UserCode
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.remedies import SCRIPT_ARGUMENTS
from rlmodel_studio.rllib.configs.project import Project
from rlmodel_studio.user_code.process import GIGABYTES, SECONDS, CodeFailed, limits, worker_variables
from rlmodel_studio.user_code.worker import OURS

STAGES = {
    "rllib": (0.05, "importing RLlib"),
    "script": (0.5, "running the script"),
    "build": (0.7, "building the network"),
    "sample": (0.9, "taking a sample"),
}
_WORKER = Path(OURS, "user_code", "worker", "__main__.py")
_GRACE_SECONDS, _POLL_SECONDS = 5, 0.05
_LONGEST_LOG, _LARGEST_ANSWER = 50 * 2**20, 50 * 2**20


@dataclass(frozen=True)
class Consent:
    """The user's wish to have a script run, and how."""

    arguments: tuple[str, ...] = ()  # of the script
    python: str | None = None  # None for the studio's own
    progress: Progress = no_progress


def run_script(project: Project, consent: Consent, more: dict[str, Any]) -> dict[str, Any]:
    """The worker's answer. A failure in it is the config's; any other is raised."""
    subject = project.main.name
    if consent.python == AUTO:
        raise StudioError(subject, "no Python is built for a script", ("Give yours with ", remedies.PYTHON, "."))
    code = replace(UserCode.of(None, consent.python), source=project.text.text.encode(errors="replace"))
    seconds, memory_bytes = limits()
    request = {"path": os.path.abspath(subject), "root": os.path.abspath(project.folders[-1]), **more}
    request |= {"arguments": consent.arguments, "seconds": seconds, "memory_bytes": memory_bytes}
    with tempfile.TemporaryDirectory(prefix="rlmodel-code-", ignore_cleanup_errors=True) as scratch:
        folder, result = Path(scratch), Path(scratch, "answer.json")
        try:
            (folder / "request.json").write_text(json.dumps(request), "utf-8")
            status, stage, log = _run(code, project, folder, seconds, consent.progress)
        except OSError as error:
            cause = f"it cannot be started ({error.strerror})"
            raise StudioError(code.python or sys.executable, cause, "Check the path, and the free space.") from error
        if status is None or "Timeout (" in log:
            raise CodeFailed(
                subject, f"it was still {stage} after {seconds:g} s", f"If it needs longer, set {SECONDS}."
            )
        if status or not result.exists() or result.stat().st_size > _LARGEST_ANSWER:
            how = f"signal {-status}" if status < 0 else f"code {status}"
            last_words = "\n".join(log.splitlines()[-10:])
            raise CodeFailed(
                subject, f"its process ended with {how} while {stage}", f"Correct the code.\n\n{last_words}".rstrip()
            )
        answer: dict[str, Any] = json.loads(result.read_bytes())
    if "failure" in answer:
        _raise_unless_the_configs(answer, subject, code, log)
    return answer


def _run(
    code: UserCode, project: Project, folder: Path, seconds: float, progress: Progress
) -> tuple[int | None, str, str]:
    """The worker's exit code, or None if it had to be ended; its last stage; and the end of its log."""
    variables = worker_variables(code, "torch") | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    if re.search(rb"\btf[2e]?\b", code.source) or (code.python and b"torch" not in code.source):
        variables.pop("RLLIB_TEST_NO_TF_IMPORT", None)  # old releases use TensorFlow unless they are told otherwise
    # Scripts name files from where they are started: the working folder if that is the project's, or else their own.
    start = Path.cwd() if Path.cwd() in project.folders else project.folders[0]
    command = [code.python or sys.executable, "-u", str(_WORKER), "rllib.script_run.worker.serve", str(folder)]
    deadline, (fraction, stage) = time.monotonic() + seconds + _GRACE_SECONDS, (0.0, "starting")
    with ChildProcess(command, environment=variables, cwd=start, sends_messages=False) as worker:
        while (status := worker.wait(_POLL_SECONDS)) is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError, KeyError):  # the file is not there yet, or is being written
                fraction, stage = STAGES[(folder / "stage").read_text("ascii")]
            progress(fraction, stage.capitalize().replace("rllib", "RLlib"))
            worker.limit_log(_LONGEST_LOG)
        worker.kill()
        return status, stage, worker.log_tail()


def first_line(failure: dict[str, Any]) -> str:
    lines = [line.strip() for line in failure["message"].splitlines() if line.strip()]
    return f"{failure['kinds'][0]}: {lines[0][:300] if lines else ''}".rstrip(": .")


def _raise_unless_the_configs(answer: dict[str, Any], subject: str, code: UserCode, log: str) -> None:
    """Raises for a failure that says nothing of the config: of the interpreter, the arguments or the limits."""
    failure, stage = answer["failure"], STAGES[answer["stage"]][1]
    if answer["stage"] == "rllib":
        cause = f"it cannot import RLlib ({first_line(failure)})"
        raise CodeFailed(code.python or sys.executable, cause, "Give an interpreter in which `import ray.rllib` works.")
    if "MemoryError" in failure["kinds"] or re.search("allocate memory|OOM when", failure["message"]):
        raise CodeFailed(subject, f"it ran out of memory while {stage}", f"If it needs more, set {GIGABYTES}.")
    if "SystemExit" in failure["kinds"]:
        said = re.findall(r": error: (.*)", log) or [failure["message"]]
        cause = f"it exited before it began to train ({said[-1][:200]})"
        raise CodeFailed(subject, cause, ("If it needs arguments, give them with ", SCRIPT_ARGUMENTS, "."))
    if {"ImportError", "DependencyNotInstalled"} & set(failure["kinds"]):
        next_step = ("Give the interpreter that has its Ray and its packages with ", remedies.PYTHON, ".")
        raise CodeFailed(subject, f"while {stage}, it raised {first_line(failure)}", next_step)
