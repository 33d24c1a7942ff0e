"""The Ray driver: a child process that reads requests from its standard input and answers on its standard output.

Ray's start holds the interpreter for seconds, which is why it is not in the window's process. This process leads its
own process group and kills that group when its input closes, so nothing outlives the app, even one that was killed.
"""

import os
import queue
import shutil
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any, NoReturn

from rlmodel_studio.errors import StudioError
from rlmodel_studio.jobs import embedded, execution, pipes
from rlmodel_studio.jobs.job import ActorPool
from rlmodel_studio.jobs.launcher import end_own_group
from rlmodel_studio.jobs.messages import Cancel, Event, Failed, Progressed, Ready, Run, Started, Stopped, WarmedUp

_HEALTH_CHECK_SECONDS = 0.5


@dataclass
class _PoolState:
    """The actors of one pool that have no job, and the jobs that have no actor."""

    idle: list[Any] = field(default_factory=list)
    warming: int = 0  # actors
    waiting: int = 0  # jobs


class Driver:
    """Runs the runner's requests on Ray. Each job gets a thread that relays its events."""

    def __init__(self, answers: IO[bytes], is_broken: Callable[[], bool]) -> None:
        import ray

        self._ray = ray
        self._answers, self._is_broken = answers, is_broken
        # A crash must not be run again. Actors reserve no CPU, since they are idle for most of their lives.
        self._task = ray.remote(max_retries=0)(execution.execute)
        self._actor_class = ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(execution.PoolActor)
        self._changed, self._pipe_lock = threading.Condition(), threading.Lock()
        self._pools: dict[ActorPool, _PoolState] = defaultdict(_PoolState)
        self._stoppers: dict[int, Callable[[], None]] = {}  # What stops each job that is still wanted.

    def serve(self, requests: "queue.SimpleQueue[Run | Cancel | ActorPool]") -> None:
        """Takes requests until Ray breaks. A pool is a request to warm up an actor of it."""
        self._send(Ready(max(2, int(self._ray.cluster_resources().get("CPU", 0)))))
        while not self._is_broken():
            try:
                request = requests.get(timeout=_HEALTH_CHECK_SECONDS)
            except queue.Empty:
                continue
            with self._changed:
                if isinstance(request, ActorPool):
                    self._add_actor(request)
                elif isinstance(request, Run):
                    self._stoppers[request.id] = lambda: None
                    threading.Thread(target=self._relay, args=(request,), daemon=True).start()
                elif stop := self._stoppers.pop(request.id, None):
                    stop()
                    self._changed.notify_all()

    def _send(self, event: Event) -> None:
        with self._pipe_lock, suppress(OSError):
            pipes.send(self._answers, event)

    def _add_actor(self, pool: ActorPool) -> None:
        """Starts an actor, which is idle once warm. If the warm-up fails, the next job meets the cause itself."""

        def join() -> None:
            self._ray.wait([ready])
            with self._changed:
                self._pools[pool].warming -= 1
                self._pools[pool].idle.append(actor)
                self._changed.notify_all()
            self._send(WarmedUp(pool))

        actor = self._actor_class.remote()
        self._pools[pool].warming += 1
        ready = actor.warm_up.remote(pool.warm_up)
        threading.Thread(target=join, daemon=True).start()

    def _take_actor(self, job_id: int, pool: ActorPool) -> Any:
        """Waits for the pool's first free actor; None if the job is cancelled meanwhile.

        A busy actor often finishes long before a new one is warm.
        """
        state = self._pools[pool]
        state.waiting += 1
        if len(state.idle) + state.warming < state.waiting:
            self._add_actor(pool)
        self._changed.wait_for(lambda: state.idle or job_id not in self._stoppers)
        state.waiting -= 1
        return state.idle.pop() if job_id in self._stoppers else None

    def _relay(self, run: Run, may_retry: bool = True) -> None:
        """Runs one job on Ray, and sends its events to the runner."""
        outcome, started, actor = None, False, None
        try:
            with self._changed:
                actor = self._take_actor(run.id, run.pool) if run.pool else None
                if run.id not in self._stoppers:
                    return
                stream = (actor.execute if actor else self._task).remote(run)
                # Only force stops native code, and an actor can only be killed.
                stop = partial(self._ray.kill, actor) if actor else partial(self._ray.cancel, stream, force=True)
                self._stoppers[run.id] = stop
            for reference in stream:
                event = self._ray.get(reference)
                if isinstance(event, Started | Progressed):
                    started = True
                    self._send(event)
                else:
                    outcome = event
        except Exception as error:
            if self._is_broken():
                return  # This process is about to end, and the runner then deals with all of its jobs.
            if may_retry and not started and run.id in self._stoppers:  # The worker died while idle.
                return self._relay(run, may_retry=False)
            actor = None
            crash = StudioError("The job", "its worker process died", "Run it again; the job's log has the details.")
            outcome = outcome or Failed(run.id, crash, str(error))
        with self._changed:
            is_wanted = self._stoppers.pop(run.id, None) is not None
            if run.pool and actor and is_wanted:
                self._pools[run.pool].idle.append(actor)
                self._changed.notify_all()
            elif run.pool:
                self._add_actor(run.pool)
        if is_wanted and outcome:
            self._send(outcome)


def _end_everything(*folders: Path) -> NoReturn:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
    end_own_group()


def main(temp_folder: Path, scratch: Path, address: str | None) -> None:
    incoming, answers = pipes.take_pipes()
    requests: queue.SimpleQueue[Run | Cancel | ActorPool] = queue.SimpleQueue()

    def listen() -> None:
        for request in pipes.receive(incoming):
            requests.put(request)
        _end_everything(temp_folder, scratch)

    threading.Thread(target=listen, daemon=True).start()
    try:
        if address == "local":  # To Ray that means a new one, with its unguarded defaults.
            raise StudioError("--address local", "this is not a cluster's address", "Leave it out to use this machine.")
        if address:
            os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
            import ray

            ray.init(address=address, logging_level="ERROR")
            Driver(answers, is_broken=lambda: False).serve(requests)
        else:
            if sys.platform != "win32":
                os.nice(5)  # The window comes first, but Ray's own 15 would starve jobs on a busy machine.
            os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
            # A worker in a group of its own outlives the kill of this one, and writes into folders that were removed.
            os.environ["RAY_process_group_cleanup_enabled"] = "0"  # noqa: SIM112
            with embedded.private_ray(temp_folder=temp_folder):
                Driver(answers, embedded.has_lost_a_process).serve(requests)
                _end_everything(temp_folder, scratch)
    except StudioError as error:
        pipes.send(answers, Stopped(error))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3] if len(sys.argv) > 3 else None)
