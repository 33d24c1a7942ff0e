"""Runs one job inside a Ray worker, and streams what it reports."""

import pickle
import pkgutil
import queue
import threading
import traceback
from collections.abc import Iterator

from rlmodel_studio.errors import StudioError, is_lack_of_memory, out_of_memory
from rlmodel_studio.jobs.messages import Done, Event, Failed, Progressed, Run, Started


def failure(job_id: int, subject: str, error: BaseException) -> Failed:
    """The event for an exception: a StudioError as it is, and anything else with its traceback."""
    if isinstance(error, StudioError):
        return Failed(job_id, error)
    if is_lack_of_memory(error):
        return Failed(job_id, out_of_memory(subject))
    unforeseen = StudioError(subject, f"{type(error).__name__}: {error}", "The job's log has the details.")
    return Failed(job_id, unforeseen, "".join(traceback.format_exception(error)))


def execute(run: Run) -> Iterator[Event]:
    """Runs a job, and yields its events.

    Ray streams only what a task yields, so the function runs on a thread and reports through a queue.
    """
    events: queue.SimpleQueue[Event] = queue.SimpleQueue()

    def progress(fraction: float, message: str, data: object = None) -> None:
        events.put(Progressed(run.id, float(fraction), message, None if data is None else pickle.dumps(data)))

    def work() -> None:
        try:
            result = pkgutil.resolve_name(run.function)(*pickle.loads(run.arguments), progress=progress)
            events.put(Done(run.id, pickle.dumps(result, pickle.HIGHEST_PROTOCOL)))
        except BaseException as error:  # Even sys.exit() in a job must end it with an answer.
            events.put(failure(run.id, "The job", error))

    yield Started(run.id)
    threading.Thread(target=work, daemon=True).start()
    while isinstance(event := events.get(), Progressed):
        yield event
    yield event


class PoolActor:
    """A long-lived worker that runs the jobs of one pool."""

    def warm_up(self, function: str | None) -> None:
        if function:
            pkgutil.resolve_name(function)()

    def execute(self, run: Run) -> Iterator[Event]:
        yield from execute(run)
