"""The Ray driver: a child process that reads requests from its standard input and answers on its standard output.

Ray's start holds the interpreter for seconds, which is why it is not in the window's process. This process leads its
own process group and kills that group when its input closes, so nothing outlives the app, even one that was killed.
"""

import os
import queue
import shutil
import signal
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NoReturn

from rlmodel_studio.errors import StudioError
from rlmodel_studio.jobs import embedded, execution, messages
from rlmodel_studio.jobs.messages import Cancel, Event, Failed, Lane, Progress, Ready, Run, Started, Stopped, Warm

_HEALTH_CHECK_SECONDS = 0.5


class Driver:
    """Gives each job a thread that relays its events. The runner limits how many are sent at once."""

    def __init__(self, answers: IO[bytes], is_broken: Callable[[], bool]) -> None:
        import ray

        self._ray = ray
        self._answers, self._is_broken = answers, is_broken
        # A crash must not be run again. Actors reserve no CPU, since they are idle for most of their lives.
        self._task = ray.remote(max_retries=0)(execution.execute)
        self._actor = ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(execution.LaneActor)
        self._lock, self._pipe_lock = threading.Lock(), threading.Lock()
        self._idle: dict[Lane, list[Any]] = defaultdict(list)
        self._stoppers: dict[int, Callable[[], None]] = {}  # Of the jobs that are still wanted.

    def serve(self, requests: "queue.SimpleQueue[Run | Cancel | Lane]") -> None:
        self._send(Ready(max(2, int(self._ray.cluster_resources().get("CPU", 0)))))
        while not self._is_broken():
            try:
                request = requests.get(timeout=_HEALTH_CHECK_SECONDS)
            except queue.Empty:
                continue
            with self._lock:
                if isinstance(request, Lane):
                    self._idle[request].append(self._new_actor(request))
                elif isinstance(request, Run):
                    self._stoppers[request.id] = lambda: None
                    threading.Thread(target=self._relay, args=(request,), daemon=True).start()
                elif stop := self._stoppers.pop(request.id, None):
                    stop()

    def _send(self, event: Event) -> None:
        with self._pipe_lock, suppress(OSError):
            messages.send(self._answers, event)

    def _new_actor(self, lane: Lane) -> Any:
        actor = self._actor.remote()
        warming = actor.warm_up.remote(lane.warm_up).future()
        warming.add_done_callback(lambda future: None if future.exception() else self._send(Warm(lane)))
        return actor

    def _launch(self, run: Run) -> tuple[Any, Any]:
        """Starts the job, and notes how to stop it. Only force stops native code, and actors can only be killed."""
        if run.lane is None:
            stream = self._task.remote(run)
            self._stoppers[run.id] = lambda: self._ray.cancel(stream, force=True)
            return stream, None
        actor = self._idle[run.lane].pop() if self._idle[run.lane] else self._new_actor(run.lane)
        self._stoppers[run.id] = lambda: self._ray.kill(actor)
        return actor.execute.remote(run), actor

    def _relay(self, run: Run, may_retry: bool = True) -> None:
        outcome, started, actor = None, False, None
        try:
            with self._lock:
                if run.id not in self._stoppers:
                    return
                stream, actor = self._launch(run)
            for reference in stream:
                event = self._ray.get(reference)
                if isinstance(event, Started | Progress):
                    started = True
                    self._send(event)
                else:
                    outcome = event
        except Exception as error:
            if self._is_broken():
                return  # This process is about to end, and the runner then deals with all of its jobs.
            if may_retry and not started:  # The worker died while idle, so nothing has run yet.
                return self._relay(run, may_retry=False)
            actor = None
            crash = StudioError("The job", "its worker process died", "Run it again; the job's log has the details.")
            outcome = outcome or Failed(run.id, crash, str(error))
        with self._lock:
            is_wanted = self._stoppers.pop(run.id, None) is not None
            if run.lane and actor and is_wanted:
                self._idle[run.lane].append(actor)
            elif run.lane and run.lane.warm_up and not self._idle[run.lane]:
                self._idle[run.lane].append(self._new_actor(run.lane))
        if is_wanted and outcome:
            self._send(outcome)


def _end_everything(temp_folder: Path) -> NoReturn:
    shutil.rmtree(temp_folder, ignore_errors=True)
    if sys.platform != "win32":  # On Windows, Ray ties its processes to this one with a job object.
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(0)


def main(temp_folder: Path, address: str | None) -> None:
    # Take the pipes for ourselves, so that neither Ray's processes nor a stray print can reach them.
    incoming, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[Run | Cancel | Lane] = queue.SimpleQueue()

    def listen() -> None:
        for request in messages.receive(incoming):
            requests.put(request)
        _end_everything(temp_folder)

    threading.Thread(target=listen, daemon=True).start()
    try:
        if address:
            os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
            import ray

            ray.init(address=address, logging_level="ERROR")
            Driver(answers, is_broken=lambda: False).serve(requests)
        else:
            if sys.platform != "win32":
                os.nice(5)  # The window comes first, but Ray's own 15 would starve jobs on a busy machine.
            os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
            with embedded.private_ray(temp_folder=temp_folder):
                Driver(answers, embedded.has_lost_a_process).serve(requests)
                _end_everything(temp_folder)
    except StudioError as error:
        messages.send(answers, Stopped(error))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None)
