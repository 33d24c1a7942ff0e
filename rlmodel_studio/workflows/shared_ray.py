"""A private Ray that stays up, for a front end whose workflows run side by side on threads of their own."""

import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from rlmodel_studio.jobs.job import ActorPool, Job
from rlmodel_studio.jobs.messages import Cancelled, Event, Outcome, Progressed
from rlmodel_studio.jobs.runner import Runner
from rlmodel_studio.progress import Progress
from rlmodel_studio.workflows.on_ray import ended_jobs
from rlmodel_studio.workflows.runners import AllCancelled, Ended, JobCancelled, Watch, unwatched

Inbox = queue.SimpleQueue[Progressed | Outcome]


@dataclass(frozen=True)
class Submitted:
    """A workflow has handed in a job."""

    id: int
    title: str


class SharedRay:
    """One Ray for the jobs of many runners. One thread calls `serve`, and any thread may call the rest."""

    def __init__(self, warm: Sequence[ActorPool], announce: Callable[[Submitted | Event], object]) -> None:
        """`announce` hears of everything before the job's own workflow does, and must return at once."""
        self._runner, self._announce = Runner(warm=warm), announce
        self._lock = threading.RLock()
        self._unfinished: dict[int, tuple[SharedRunner, Inbox]] = {}  # By job id, oldest first.
        self._is_closed = False

    def warm_up(self) -> None:
        self._runner.start()

    def release(self) -> None:
        self._runner.release()

    def serve(self) -> None:
        """Passes each event on, until `close`. No workflow is left waiting when it returns."""
        try:
            for event in self._runner.events():
                self._announce(event)
                if isinstance(event, Progressed | Outcome):
                    self._deliver(event)
        finally:
            with self._lock:
                self._is_closed = True
                for job_id in list(self._unfinished):
                    self._deliver(Cancelled(job_id))

    def submit(self, jobs: Sequence[Job], owner: "SharedRunner", inbox: Inbox) -> None:
        """Queues the jobs, whose events go to `inbox`. Those that come too late end at once, as cancelled."""
        with self._lock:
            for job in jobs:
                if self._is_closed or owner.is_cancelled:
                    inbox.put(Cancelled(job.id))
                    continue
                self._unfinished[job.id] = owner, inbox
                self._announce(Submitted(job.id, job.title))
                self._runner.submit(job)

    def cancel_job(self, job_id: int) -> None:
        self._runner.cancel(job_id)

    def cancel_runner(self, runner: "SharedRunner") -> None:
        with self._lock:
            runner.is_cancelled = True
            # The waiting ones first, or each would start as the one before it stops.
            for job_id, (owner, _) in reversed(self._unfinished.items()):
                if owner is runner:
                    self.cancel_job(job_id)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self._runner.close()

    def _deliver(self, event: Progressed | Outcome) -> None:
        with self._lock:
            _, inbox = self._unfinished[event.id]
            if isinstance(event, Outcome):
                del self._unfinished[event.id]
            inbox.put(event)


class SharedRunner:
    """The JobRunner of one workflow on a SharedRay. Another thread can cancel it."""

    workers = os.cpu_count() or 1

    def __init__(self, ray: SharedRay) -> None:
        self._ray = ray
        self.is_cancelled = False

    def cancel(self) -> None:
        """Cancels its jobs, and any that it is given later. What the workflow writes after its last job goes on."""
        self._ray.cancel_runner(self)

    def run(self, jobs: Sequence[Job], progress: Progress, watch: Watch = unwatched) -> Ended:
        inbox, unfinished = Inbox(), {job.id: job for job in jobs}

        def events() -> Iterator[tuple[Job, Progressed | Outcome]]:
            while unfinished:
                event = inbox.get()
                job = unfinished.pop(event.id) if isinstance(event, Outcome) else unfinished[event.id]
                yield job, event

        self._ray.submit(jobs, self, inbox)
        try:
            for job, outcome in ended_jobs(events(), len(jobs), progress, watch):
                if self.is_cancelled and isinstance(outcome, JobCancelled):
                    outcome = AllCancelled(outcome.subject, outcome.cause, outcome.advice)
                yield job, outcome
        finally:
            for job_id in reversed(unfinished):
                self._ray.cancel_job(job_id)
