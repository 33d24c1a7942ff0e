"""Where a workflow's heavy work runs: in this process, or on a Ray. The window's runner is in `shared_ray`."""

import pkgutil
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from rlmodel_studio.errors import StudioError
from rlmodel_studio.jobs.messages import Done, Failed, Outcome, Progressed
from rlmodel_studio.jobs.runner import Job, run_all
from rlmodel_studio.progress import Progress, part_of

Ended = Generator[tuple[Job, Any], None, None]  # each job as it ends, with its result or its StudioError
Watch = Callable[[Any], object]  # takes the data that a job sends while it runs


class JobCancelled(StudioError):
    """The outcome of a job that the user cancelled."""


class AllCancelled(JobCancelled):
    """The user cancelled the whole workflow, so its later jobs would end in the same way."""


def unwatched(data: object) -> None:
    pass


class JobRunner(Protocol):
    """Something that runs jobs, and blocks meanwhile."""

    def run(self, jobs: Sequence[Job], progress: Progress, watch: Watch = unwatched) -> Ended:
        """Yields the jobs as they end. Closing the generator gives up those that have not."""


class InProcess:
    """Runs the jobs one after another, on the caller's thread."""

    def run(self, jobs: Sequence[Job], progress: Progress, watch: Watch = unwatched) -> Ended:
        for index, job in enumerate(jobs):
            function = pkgutil.resolve_name(job.function)
            report = partial(_report, part_of(progress, index, len(jobs)), watch)
            try:
                outcome = job.finish(function(*job.arguments(), progress=report))
            except StudioError as error:
                outcome = error
            yield job, outcome


def _report(progress: Progress, watch: Watch, fraction: float, message: str, data: object = None) -> None:
    progress(fraction, message)
    if data is not None:
        watch(data)


@dataclass(frozen=True)
class OnRay:
    """Runs the jobs side by side on a cluster, or with no address on a private Ray that ends with them."""

    address: str | None = None

    def run(self, jobs: Sequence[Job], progress: Progress, watch: Watch = unwatched) -> Ended:
        with closing(run_all(jobs, self.address)) as events:
            yield from ended_jobs(events, len(jobs), progress, watch)


def ended_jobs(
    events: Iterable[tuple[Job, Progressed | Outcome]], count: int, progress: Progress, watch: Watch
) -> Ended:
    """Turns the events of `count` jobs on a Ray into their progress and their outcomes."""
    fractions: dict[int, float] = {}
    for job, event in events:
        fractions[job.id] = event.fraction if isinstance(event, Progressed) else 1
        message = event.message if isinstance(event, Progressed) else job.title
        progress(sum(fractions.values()) / count, message)
        if isinstance(event, Progressed):
            if event.data is not None:
                watch(event.data)
        elif isinstance(event, Done):
            yield job, event.result
        elif isinstance(event, Failed):
            if event.details:
                event.error.add_note(event.details)
            yield job, event.error
        else:
            yield job, JobCancelled(job.title, "it was cancelled", "Start it again.")


def runner_at(address: str | None) -> JobRunner:
    """The cluster at this address, or else this process."""
    return OnRay(address) if address else InProcess()


def results(runner: JobRunner, jobs: Sequence[Job], progress: Progress, watch: Watch = unwatched) -> list[Any]:
    """The result of each job, in their order. The first error is raised, and ends the other jobs."""
    by_id = {}
    with closing(runner.run(jobs, progress, watch)) as ended:
        for job, outcome in ended:
            if isinstance(outcome, StudioError):
                raise outcome
            by_id[job.id] = outcome
    return [by_id[job.id] for job in jobs]
