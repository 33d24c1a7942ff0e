"""The runner that queues jobs, keeps a Ray driver alive in a child process, and reports what happens."""

import os
import pickle
import queue
import shutil
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

from rlmodel_studio.errors import StudioError, not_installed
from rlmodel_studio.jobs import embedded
from rlmodel_studio.jobs.execution import failure
from rlmodel_studio.jobs.job import ActorPool, Job
from rlmodel_studio.jobs.launcher import ChildProcess
from rlmodel_studio.jobs.messages import (
    Cancel,
    Cancelled,
    Done,
    Event,
    Failed,
    Outcome,
    Progressed,
    Ready,
    Run,
    Started,
    Stopped,
)


class _DriverProcess:
    """The child process that runs `driver.py`, with its temporary folders.

    A thread of its own calls `deliver` with each event that the driver sends, and with None when it has ended.
    """

    def __init__(self, address: str | None, deliver: "Callable[[_DriverProcess, Event | None], None]") -> None:
        self._folder = embedded.make_temp_folder()
        # A job that is cancelled is killed, and cannot remove its temporary files. So they all go under this folder.
        self._scratch = tempfile.mkdtemp(prefix="rlmodel-jobs-")
        command = [sys.executable, "-m", "rlmodel_studio.jobs.driver", str(self._folder), self._scratch]
        if address:
            command.append(address)
        # Ray's workers put their working folder on the import path, so it must not be one that holds users' files.
        import_path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path if entry)
        environment = {**os.environ, "PYTHONPATH": import_path, "TMPDIR": self._scratch}
        self._child = ChildProcess(command, environment=environment, cwd=self._folder)
        threading.Thread(target=self._listen, args=(deliver,), daemon=True).start()

    def _listen(self, deliver: "Callable[[_DriverProcess, Event | None], None]") -> None:
        for event in self._child.messages():
            deliver(self, event)
        deliver(self, None)

    def send(self, request: Run | Cancel | ActorPool) -> None:
        self._child.send(request)

    def last_log_line(self) -> str:
        return self._child.last_log_line()

    def end(self) -> None:
        self._child.close()
        for folder in (self._folder, self._scratch):
            shutil.rmtree(folder, ignore_errors=True)


class Runner:
    """Runs jobs on Ray, and turns all that happens to them into one stream of events.

    One thread does the work by iterating `events`, and any thread may call the other methods.
    Every job ends in exactly one Done, Failed or Cancelled. If Ray dies, the running jobs fail and the others go to a
    new Ray. Without an `address`, Ray is the private one of `embedded`.
    """

    def __init__(self, address: str | None = None, warm: Sequence[ActorPool] = ()) -> None:
        self._address, self._warm = address, warm
        # Steps for the thread that iterates `events`, each of which may yield events. None ends the iteration.
        self._inbox: queue.SimpleQueue[Callable[[], Iterator[Event] | None] | None] = queue.SimpleQueue()
        self._driver: _DriverProcess | None = None
        self._slots = 0  # Until Ray is ready.
        self._waiting: dict[int, Job] = {}
        self._sent: dict[int, Job] = {}
        self._started: set[int] = set()
        self._sent_before: set[int] = set()  # To a Ray that then died: these jobs get no third try.

    def start(self) -> None:
        """Starts Ray and the warm pools before any job needs them."""
        self._inbox.put(self._start_driver)

    def submit(self, job: Job) -> None:
        self._inbox.put(partial(self._enqueue, job))

    def cancel(self, job_id: int) -> None:
        self._inbox.put(partial(self._cancel, job_id))

    def release(self) -> None:
        """Ends Ray if it has no job. The next job starts it again."""
        self._inbox.put(self._release)

    def close(self) -> None:
        self._inbox.put(None)

    def events(self) -> Generator[Event, None, None]:
        """Does the work, and yields what happens until `close`. Ray ends with the iteration."""
        try:
            while step := self._inbox.get():
                yield from step() or ()
                if self._inbox.empty():  # A cancel that is already here must not see its job started first.
                    yield from self._dispatch()
        finally:
            if self._driver:
                self._driver.end()

    def _enqueue(self, job: Job) -> None:
        self._waiting[job.id] = job

    def _release(self) -> None:
        if self._driver and not self._sent and not self._waiting:
            self._driver.end()
            self._driver, self._slots = None, 0

    def _deliver(self, sender: _DriverProcess, event: Event | None) -> None:
        """Hands an event from the driver's listening thread to the thread that does the work."""
        self._inbox.put(partial(self._receive, sender, event))

    def _start_driver(self) -> Iterator[Event]:
        if self._driver:
            return
        try:
            self._driver = _DriverProcess(self._address, self._deliver)
        except OSError as error:
            yield from self._lose_driver(self._start_error(str(error)))
            return
        for pool in self._warm:
            self._driver.send(pool)

    def _dispatch(self) -> Iterator[Event]:
        """Sends waiting jobs to the driver while their pools have free slots."""
        if self._waiting:
            yield from self._start_driver()
        busy = Counter(job.pool for job in self._sent.values())
        for job in list(self._waiting.values()):
            if not self._driver or busy[job.pool] >= self._slots:
                continue
            del self._waiting[job.id]
            try:
                run = Run(job.id, job.function, pickle.dumps(job.arguments(), pickle.HIGHEST_PROTOCOL), job.pool)
            except Exception as error:
                yield failure(job.id, job.title, error)
                continue
            self._driver.send(run)
            self._sent[job.id] = job
            busy[job.pool] += 1

    def _cancel(self, job_id: int) -> Iterator[Event]:
        if self._driver and self._sent.pop(job_id, None):
            self._driver.send(Cancel(job_id))
            self._started.discard(job_id)
            yield Cancelled(job_id)
        elif self._waiting.pop(job_id, None):
            yield Cancelled(job_id)

    def _receive(self, sender: _DriverProcess, event: Event | None) -> Iterator[Event]:
        if sender is not self._driver:
            return
        if event is None:
            died = StudioError("Ray", "it stopped while the job was running", "Run the job again.")
            yield from self._lose_driver(died if self._slots else self._start_error(sender.last_log_line()))
        elif isinstance(event, Stopped):
            yield from self._lose_driver(event.error)
        elif not isinstance(event, Started | Progressed | Outcome):
            if isinstance(event, Ready):
                self._slots = event.slots
            yield event
        elif event.id in self._sent:
            yield self._advance(self._sent[event.id], event)

    def _advance(self, job: Job, event: Started | Progressed | Outcome) -> Event:
        """Notes a job's event, and gives it as the caller sees it: unpickled, and after `finish`."""
        if isinstance(event, Started):
            self._started.add(job.id)
            return event
        if isinstance(event, Progressed):
            return event if event.data is None else replace(event, data=pickle.loads(event.data))
        del self._sent[job.id]
        self._started.discard(job.id)
        try:
            return Done(job.id, job.finish(pickle.loads(event.result))) if isinstance(event, Done) else event
        except Exception as error:
            return failure(job.id, job.title, error)

    def _start_error(self, reason: str) -> StudioError:
        if self._address:
            advice = "Check the address, and that the cluster runs the same Ray and Python as this machine."
            return StudioError(self._address, f"the Ray cluster could not be reached: {reason}", advice)
        return StudioError("Ray", f"it could not be started: {reason}", "Check the install and the free disk space.")

    def _lose_driver(self, error: StudioError) -> Iterator[Event]:
        """Ends a broken Ray. Jobs that it had begun fail, and the others wait for the next one."""
        if self._driver:
            self._driver.end()
        unfinished = {**self._sent, **self._waiting}
        lost = set(unfinished)  # A Ray that never came up is not tried again for the same jobs.
        if self._slots:
            lost = self._started | (self._sent_before & self._sent.keys())
        self._waiting = {job_id: job for job_id, job in unfinished.items() if job_id not in lost}
        self._sent_before = set(self._sent)
        self._sent = {}
        self._started = set()
        self._driver = None
        self._slots = 0
        yield Stopped(error)
        for job_id in sorted(lost):
            yield Failed(job_id, error)


def run_all(jobs: Sequence[Job], address: str | None = None) -> Generator[tuple[Job, Progressed | Outcome], None, None]:
    """Runs jobs side by side and yields their progress and outcomes. Ray ends with the iteration."""
    if find_spec("ray") is None:
        raise not_installed("ray")
    runner, unfinished = Runner(address), {job.id: job for job in jobs}
    for job in jobs:
        runner.submit(job)
    with closing(runner.events()) as events:
        while unfinished:
            event = next(events)
            if isinstance(event, Progressed):
                yield unfinished[event.id], event
            elif isinstance(event, Outcome):
                yield unfinished.pop(event.id), event
