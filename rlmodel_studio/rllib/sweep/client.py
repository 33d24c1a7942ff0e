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
from rlmodel_studio.rllib.sweep.messages import Ending, Request, Result, Update


def default_out(config: Path) -> Path:
    return Path.home() / "ray_results" / f"{config.stem}_{time.strftime('%Y-%m-%d_%H-%M-%S')}"


def free_out(out: str) -> str:
    """The whole path of an experiment's folder. Raises if anything is there."""
    if "://" in out:
        return out
    out = os.path.abspath(os.path.expanduser(out))
    if os.path.exists(out) and not (os.path.isdir(out) and not os.listdir(out)):
        raise StudioError(out, "it exists, and results are never written over", "Choose a new or empty folder.")
    return out


class Search:
    """One search. `run` blocks, and any thread may `stop` or `cancel`; what trials have reported or saved is kept."""

    def __init__(self, request: Request) -> None:
        self._request = replace(request, out=request.out and free_out(request.out))
        files = [request.code] if request.start else [request.config, request.code]
        self._texts = [read_source(path).text for path in files if path]
        self._lock = threading.RLock()  # A signal's handler may stop it, on the thread that runs it.
        self._cancelled = False
        self._child: ChildProcess | None = None  # once it has its request

    @property
    def script(self) -> Path | None:
        """The config, if that is Python and so is run."""
        config = self._request.config
        return config if config.suffix.lower() == ".py" and not self._request.start else None

    def stop(self) -> None:
        """Ends the search once each running trial has finished its iteration and saved a checkpoint."""
        self._end(Ending.SAVE_AND_STOP)

    def cancel(self) -> None:
        """Ends the search at once."""
        self._end(Ending.CANCEL)

    def _end(self, how: Ending) -> None:
        with self._lock:
            self._cancelled = True
            if self._child:
                self._child.send(how)

    def run(self, report: Callable[[Update], object]) -> Result:
        folder = embedded.make_temp_folder()
        command = [sys.executable, "-P", "-m", "rlmodel_studio.rllib.sweep.process", str(folder)]
        try:
            with ChildProcess(command, environment=self._environment()) as child:
                try:
                    return self._follow(child, report)
                finally:
                    with self._lock:
                        self._child = None
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _follow(self, child: ChildProcess, report: Callable[[Update], object]) -> Result:
        """Hands the child its request, and relays its updates until it gives a result or ends."""
        with self._lock:
            if self._cancelled:
                return Result(None, (), cancelled=True)
            child.send(self._request)
            self._child = child
            if self._cancelled:  # by a signal, while the request was being sent
                child.send(Ending.CANCEL)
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
        if self._request.start and self._request.code:  # A checkpoint finds the user's modules by their names.
            folders = [environment.get("PYTHONPATH"), str(self._request.code.resolve().parent)]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        # Importing TensorFlow takes each of RLlib's processes longer than all else together.
        if any(re.search(r"\btf2?\b|tensorflow|keras\b(?![\"'/\\-])", text) for text in self._texts):
            environment.pop("RLLIB_TEST_NO_TF_IMPORT", None)
        else:
            environment["RLLIB_TEST_NO_TF_IMPORT"] = "1"
        return environment
