"""Where a workflow's heavy work runs: in this process, on Ray, or on the window's worker."""

import pkgutil
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Protocol

from rlmodel_studio.errors import StudioError
from rlmodel_studio.jobs.messages import Done, Failed, Progressed
from rlmodel_studio.jobs.runner import Job, run_all
from rlmodel_studio.progress import Progress, part_of

Ended = Generator[tuple[Job, Any], None, None]  # each job as it ends, with its result or its StudioError


class JobRunner(Protocol):
    """Something that runs jobs, and blocks meanwhile."""

    def run(self, jobs: Sequence[Job], progress: Progress) -> Ended:
        """Yields the jobs as they end. Closing the generator gives up those that have not."""


class InProcess:
    """Runs the jobs one after another, on the caller's thread."""

    def run(self, jobs: Sequence[Job], progress: Progress) -> Ended:
        for index, job in enumerate(jobs):
            function = pkgutil.resolve_name(job.function)
            try:
                outcome = job.finish(function(*job.arguments(), progress=part_of(progress, index, len(jobs))))
            except StudioError as error:
                outcome = error
            yield job, outcome


@dataclass(frozen=True)
class OnRay:
    """Runs the jobs side by side on a cluster, or with no address on a private Ray that ends with them."""

    address: str | None = None

    def run(self, jobs: Sequence[Job], progress: Progress) -> Ended:
        fractions: dict[int, float] = {}
        with closing(run_all(jobs, self.address)) as events:
            for job, event in events:
                fractions[job.id] = event.fraction if isinstance(event, Progressed) else 1
                message = event.message if isinstance(event, Progressed) else job.title
                progress(sum(fractions.values()) / len(jobs), message)
                if isinstance(event, Done):
                    yield job, event.result
                elif isinstance(event, Failed):
                    yield job, event.error


def runner_at(address: str | None) -> JobRunner:
    """The cluster at this address, or else this process."""
    return OnRay(address) if address else InProcess()


def outcomes(runner: JobRunner, jobs: Sequence[Job], progress: Progress) -> list[Any]:
    """The result or the StudioError of each job, in their order."""
    by_id = {job.id: outcome for job, outcome in runner.run(jobs, progress)}
    return [by_id[job.id] for job in jobs]


def results(runner: JobRunner, jobs: Sequence[Job], progress: Progress) -> list[Any]:
    """The result of each job, in their order. The first error is raised, and ends the other jobs."""
    by_id = {}
    with closing(runner.run(jobs, progress)) as ended:
        for job, outcome in ended:
            if isinstance(outcome, StudioError):
                raise outcome
            by_id[job.id] = outcome
    return [by_id[job.id] for job in jobs]
