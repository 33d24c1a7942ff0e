"""Starts a search in a child process and relays what it reports.

The search is a Ray driver of its own, not a job of the runner: the user's script runs in it, its private Ray is made
large enough for one trial, and Ray frees a trial's reserved processors only when their driver ends.
"""

import os
import re
import shutil
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rlmodel_studio.errors import StudioError
from rlmodel_studio.jobs import embedded
from rlmodel_studio.jobs.launcher import ChildProcess
from rlmodel_studio.rllib.configs.source import read_source
from rlmodel_studio.rllib.sweep.messages import Request, Result, Update


def default_out(config: Path) -> Path:
    return Path.home() / "ray_results" / f"{config.stem}_{time.strftime('%Y-%m-%d_%H-%M-%S')}"


class Search:
    """One search. `run` blocks, and any thread may `cancel`; what trials have reported or saved by then is kept."""

    def __init__(self, request: Request) -> None:
        out = request.out
        if out and "://" not in out:
            out = os.path.abspath(os.path.expanduser(out))
            if os.path.exists(out) and not (os.path.isdir(out) and not os.listdir(out)):
                raise StudioError(out, "it exists, and results are never written over", "Choose a new or empty folder.")
        self._request = replace(request, out=out)
        self._texts = [read_source(path).text for path in (request.config, request.code) if path]
        self._lock = threading.Lock()
        self._cancelled = False
        self._child: ChildProcess | None = None  # once it has its request

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            if self._child:
                self._child.ask_to_end()

    def run(self, report: Callable[[Update], object]) -> Result:
        folder = embedded.make_temp_folder()
        command = [sys.executable, "-P", "-m", "rlmodel_studio.rllib.sweep.process", str(folder)]
        try:
            with ChildProcess(command, environment=self._environment()) as child:
                return self._follow(child, report)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _follow(self, child: ChildProcess, report: Callable[[Update], object]) -> Result:
        """Hands the child its request, and relays its updates until it gives a result or ends."""
        with self._lock:
            if self._cancelled:
                return Result(None, (), cancelled=True)
            child.send(self._request)
            self._child = child
        last = Update(0, "")
        for answer in child.messages():
            if isinstance(answer, StudioError):
                raise answer
            if isinstance(answer, Result):
                return answer
            last = answer
            report(answer)
        if self._cancelled:
            out = self._request.out
            return Result(out if out and os.path.isdir(out) else None, last.trials, cancelled=True)
        cause = f"the search's process died ({child.last_log_line()})"
        raise StudioError(self._request.config, cause, "Run it again.")

    def _environment(self) -> dict[str, str]:
        environment = dict(os.environ, RAY_USAGE_STATS_ENABLED="0")
        # Importing TensorFlow takes each of RLlib's processes longer than all else together.
        if any(re.search(r"\btf2?\b|tensorflow|keras\b(?![\"'/\\-])", text) for text in self._texts):
            environment.pop("RLLIB_TEST_NO_TF_IMPORT", None)
        else:
            environment["RLLIB_TEST_NO_TF_IMPORT"] = "1"
        return environment
