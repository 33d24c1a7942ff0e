"""Runs TensorFlow work in a child process where this one cannot: importing RLlib turns eager mode off for good."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.formats import format_named

Result = TypeVar("Result")


def in_fit_process(format_name: str, function: Callable[..., Result], *args: Any) -> Result:
    tensorflow = sys.modules.get("tensorflow")
    is_unfit = sys.modules.get("ray.rllib") or (tensorflow and not tensorflow.executing_eagerly())
    if not (is_unfit and "tensorflow" in format_named(format_name).packages):
        return function(*args)
    command = [sys.executable, "-P", "-m", __name__]
    done = subprocess.run(command, input=pickle.dumps((function, args)), capture_output=True, check=False)
    if done.returncode:
        last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cause = f"TensorFlow's process ended with code {done.returncode} ({last_line})"
        raise StudioError(format_named(format_name).title, cause, "Try `rlmodel-studio export` in a terminal.")
    result: Result | StudioError = pickle.loads(done.stdout)  # our own child wrote it
    if isinstance(result, StudioError):
        raise result
    return result


def _serve() -> None:
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # what libraries print must not get into the answer
        function, args = pickle.load(sys.stdin.buffer)
        try:
            pickle.dump(function(*args), answer)
        except StudioError as error:
            pickle.dump(error, answer)


if __name__ == "__main__":
    _serve()
