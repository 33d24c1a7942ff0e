"""Starts a search in a child process and relays what it reports.

The search is a Ray driver of its own, not a job of the runner: the user's script runs in it, its private Ray is made
large enough for one trial, and Ray frees a trial's reserved processors only when their driver ends.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, cast

from rlmodel_studio.errors import StudioError
from rlmodel_studio.jobs import embedded, messages
from rlmodel_studio.rllib.configs.source import read_source
from rlmodel_studio.rllib.sweep.messages import Request, Result, Update


def default_out(config: Path) -> Path:
    return Path.home() / "ray_results" / f"{config.stem}_{time.strftime('%Y-%m-%d_%H-%M-%S')}"


class Search:
    """`run` blocks; any thread may call `cancel`. What trials have reported or saved by then is kept."""

    def __init__(self, request: Request) -> None:
        out = request.out
        if out and "://" not in out:
            out = os.path.abspath(os.path.expanduser(out))
            if os.path.exists(out) and not (os.path.isdir(out) and not os.listdir(out)):
                raise StudioError(out, "it exists, and results are never written over", "Choose a new or empty folder.")
        self._request = replace(request, out=out)
        self._texts = [read_source(path).text for path in (request.config, request.code) if path]
        self._lock, self._cancelled = threading.Lock(), False
        self._pipe: IO[bytes] | None = None

    def cancel(self) -> None:
        with self._lock, suppress(OSError):
            self._cancelled = True
            if self._pipe:
                self._pipe.close()

    def run(self, report: Callable[[Update], object]) -> Result:
        folder = embedded.make_temp_folder()
        log = folder / "search.log"
        with log.open("wb") as file:
            command = [sys.executable, "-P", "-m", "rlmodel_studio.rllib.sweep.process", str(folder)]
            pipe = subprocess.PIPE
            process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=file, env=self._environment(), start_new_session=True
            )
        last = Update(0, "")
        try:
            with self._lock, suppress(OSError):
                self._pipe = cast(IO[bytes], process.stdin)
                if self._cancelled:
                    return Result(None, (), cancelled=True)
                messages.send(self._pipe, self._request)
            with cast(IO[bytes], process.stdout) as answers:
                for answer in messages.receive(answers):
                    if isinstance(answer, StudioError):
                        raise answer
                    if isinstance(answer, Result):
                        return answer
                    report(last := answer)
            if self._cancelled:
                out = self._request.out
                return Result(out if out and os.path.isdir(out) else None, last.trials, cancelled=True)
            words = (log.read_text(errors="replace").strip().splitlines() or ["it gave no reason"])[-1]
            raise StudioError(self._request.config, f"the search's process died ({words})", "Run it again.")
        finally:
            with suppress(OSError):
                if sys.platform == "win32":
                    process.kill()
                else:
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            self.cancel()
            shutil.rmtree(folder, ignore_errors=True)

    def _environment(self) -> dict[str, str]:
        environment = dict(os.environ, RAY_USAGE_STATS_ENABLED="0")
        # Importing TensorFlow takes each of RLlib's processes longer than all else together.
        if any(re.search(r"\btf2?\b|tensorflow|keras\b(?![\"'/\\-])", text) for text in self._texts):
            environment.pop("RLLIB_TEST_NO_TF_IMPORT", None)
        else:
            environment["RLLIB_TEST_NO_TF_IMPORT"] = "1"
        return environment
