"""The runner that gives a workflow's jobs to a Ray."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass

from rlmodel_studio.jobs.job import Job
from rlmodel_studio.jobs.messages import Done, Failed, Outcome, Progressed
from rlmodel_studio.jobs.runner import run_all
from rlmodel_studio.progress import Progress
from rlmodel_studio.workflows.runners import Ended, JobCancelled, Watch, unwatched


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
