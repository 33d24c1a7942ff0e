"""Exports many checkpoints side by side, each as it would be exported by itself."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from rlmodel_studio.errors import StudioError, reporting_lack_of_memory
from rlmodel_studio.files.output import Output, local_folder
from rlmodel_studio.files.source import Source
from rlmodel_studio.progress import Progress
from rlmodel_studio.workflows.export import export_output
from rlmodel_studio.workflows.opening import AnyPath
from rlmodel_studio.workflows.runners import AllCancelled

Exported = TypeVar("Exported")


def batch_outputs(sources: Sequence[Source], out: AnyPath, force: bool) -> list[Output]:
    """A folder in `out` for each checkpoint, named after its trial and itself. Raises now if one will not do."""
    outputs: dict[str, Output] = {}
    for source in sources:
        name = f"{source.parent.name}-{source.name}" if source.parent else source.name
        while name in outputs:
            name += "_"
        outputs[name] = export_output(local_folder(out) / name, force, str(source))
    return list(outputs.values())


def export_each(
    sources: Sequence[Source],
    outputs: Sequence[Output],
    export_one: Callable[[Source, Output, Progress], Exported],
    progress: Progress,
) -> list[Exported | StudioError]:
    """What `export_one` gives for each checkpoint, or why it gave nothing. Only a few are in memory at a time."""
    fractions = [0.0] * len(sources)
    cancelled: list[AllCancelled] = []

    def attempt(index: int) -> Exported | StudioError:
        def advance(fraction: float, message: str) -> None:
            fractions[index] = fraction
            progress(sum(fractions) / len(sources), message)

        if cancelled:
            return cancelled[0]
        advance(0, f"Reading {sources[index].name}")
        try:
            with reporting_lack_of_memory(str(sources[index])):
                return export_one(sources[index], outputs[index], advance)
        except StudioError as error:
            if isinstance(error, AllCancelled):
                cancelled.append(error)
            return error
        finally:
            fractions[index] = 1

    # One more than Ray runs at once, so that the next checkpoint is read meanwhile.
    with ThreadPoolExecutor((os.cpu_count() or 1) + 1, "export") as threads:
        return list(threads.map(attempt, range(len(sources))))
