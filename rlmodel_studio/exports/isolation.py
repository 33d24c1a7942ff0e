"""Runs TensorFlow work in a child process where this one cannot: importing RLlib turns eager mode off for good."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.formats import format_named
from rlmodel_studio.files.scratch import scratch_folder
from rlmodel_studio.progress import Progress

Result = TypeVar("Result")


def with_eager_tensorflow(
    format_name: str, function: Callable[..., Result], *arguments: Any, progress: Progress | None = None
) -> Result:
    """Calls the function here, or in a child if the format needs it. Any `progress` is its last argument."""
    tensorflow = sys.modules.get("tensorflow")
    is_eager_off = sys.modules.get("ray.rllib") or (tensorflow and not tensorflow.executing_eagerly())
    if not (is_eager_off and "tensorflow" in format_named(format_name).packages):
        return function(*arguments, progress) if progress else function(*arguments)
    from rlmodel_studio.jobs.child import ChildEnded, run_in_child  # most exports are spared its imports

    try:
        with scratch_folder("export") as scratch:  # a child that is stopped cannot remove its own
            return run_in_child(function, arguments, progress, environment={"TMPDIR": str(scratch)})
    except ChildEnded as error:
        title, next_step = format_named(format_name).title, "Try `rlmodel-studio export` in a terminal."
        raise StudioError(title, f"TensorFlow's process {error}", next_step) from None
