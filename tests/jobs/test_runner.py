"""The runner, against a real embedded Ray."""

import ipaddress
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from rlmodel_studio.errors import StudioError
from rlmodel_studio.jobs.job import ActorPool, Job
from rlmodel_studio.jobs.messages import Cancelled, Done, Failed, Outcome, Progressed, Started
from rlmodel_studio.jobs.runner import Runner, run_all
from tests.jobs.processes import ray_processes, survivors

pytestmark = pytest.mark.ray

both_ways = pytest.mark.parametrize("pool", [None, ActorPool("test")], ids=["task", "actor"])


def job(name, *arguments, **options):
    return Job(name, f"tests.jobs.sample_jobs:{name}", lambda: arguments, **options)


class Client:
    def __init__(self, runner, events):
        self.runner, self.events = runner, events

    def until(self, kind, job):
        return next(event for event in self.events if isinstance(event, kind) and event.id == job.id)

    def run(self, job):
        self.runner.submit(job)
        return self.until(Outcome, job)

    def spin(self, pool):
        spinning = job("spin", pool=pool)
        self.runner.submit(spinning)
        return spinning, psutil.Process(self.until(Progressed, spinning).data)


@pytest.fixture(scope="module")
def client():
    runner = Runner()
    with closing(runner.events()) as events:
        yield Client(runner, events)
        processes = ray_processes()
    assert not survivors(processes)


@both_ways
def test_a_job_streams_its_events_from_another_process(client, pool):
    adding = job("add", 2, 3, pool=pool, finish=lambda result: (result[0] * 10, result[1] != os.getpid()))
    client.runner.submit(adding)
    assert [client.until(Started | Progressed | Outcome, adding) for _ in range(3)] == [
        Started(adding.id),
        Progressed(adding.id, 0.5, "half way", {"a": 2}),
        Done(adding.id, (50, True)),
    ]


def test_a_foreseen_error_arrives_whole_and_another_with_its_traceback(client):
    refused, crashed = client.run(job("refuse")), client.run(job("divide_by_zero"))
    assert (str(refused.error), refused.details) == ("model.pkl: it is empty. Copy it again.", "")
    assert "ZeroDivisionError" in crashed.error.cause and "return 1 / 0" in crashed.details


def test_a_failure_to_read_or_write_fails_that_job_alone(client):
    def fail(*_):
        raise StudioError("out", "the disk is full", "Make room.")

    assert client.run(Job("read", "tests.jobs.sample_jobs:add", fail)).error.cause == "the disk is full"
    assert client.run(job("add", 1, 1, finish=fail)).error.cause == "the disk is full"
    assert client.run(job("add", 1, 1)).result[0] == 2


@both_ways
def test_cancel_stops_native_code_while_other_jobs_go_on(client, pool):
    spinning, worker = client.spin(pool)
    assert client.run(job("add", 1, 2, pool=pool)).result[0] == 3
    client.runner.cancel(spinning.id)
    assert client.until(Outcome, spinning) == Cancelled(spinning.id)
    assert not survivors([worker])


@both_ways
def test_a_killed_worker_costs_one_job(client, pool):
    spinning, worker = client.spin(pool)
    worker.kill()
    assert "worker process died" in client.until(Outcome, spinning).error.cause
    assert client.run(job("add", 1, 2, pool=pool)).result[0] == 3


def test_an_actor_that_died_while_idle_costs_no_job(client):
    psutil.Process(client.run(job("add", 0, 0, pool=ActorPool("idle"))).result[1]).kill()
    assert client.run(job("add", 1, 2, pool=ActorPool("idle"))).result[0] == 3


@pytest.mark.parametrize("pool", [None, ActorPool("grouped")], ids=["task", "actor"])
def test_a_worker_is_in_the_process_group_that_is_killed_at_the_end(client, pool):
    worker = client.run(job("add", 0, 0, pool=pool)).result[1]
    driver = ray_processes()[0]
    assert os.getpgid(worker) == driver.pid


def test_every_socket_is_on_loopback(client):
    client.run(job("add", 0, 0))
    sockets = [found for process in ray_processes() if process.is_running() for found in process.net_connections()]
    addresses = [ipaddress.ip_address(end.ip) for found in sockets for end in (found.laddr, found.raddr) if end]
    assert len(addresses) > 5
    assert [address for address in addresses if not (getattr(address, "ipv4_mapped", 0) or address).is_loopback] == []


def test_after_ray_is_killed_the_next_job_gets_a_new_one(client):
    spinning, _ = client.spin(None)
    old = ray_processes()
    next(process for process in old if process.name() == "gcs_server").kill()
    assert "stopped" in client.until(Outcome, spinning).error.cause
    assert not survivors(old)
    assert client.run(job("add", 1, 2)).result[0] == 3


def test_nothing_outlives_a_client_that_is_killed_mid_job():
    script = (
        "from rlmodel_studio.jobs.job import Job\n"
        "from rlmodel_studio.jobs.runner import run_all\n"
        "for _ in run_all([Job('spin', 'tests.jobs.sample_jobs:spin', tuple)]): print(flush=True)"
    )
    root = Path(__file__).parents[2]
    environment = {**os.environ, "PYTHONPATH": str(root)}
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, env=environment) as app:
        app.stdout.readline()
        processes = ray_processes(app.pid)
        folder = Path(processes[0].cwd())
        app.kill()
    assert len(processes) > 3
    assert not survivors(processes)
    assert not list(folder.glob("session_*/logs/gcs_server.out"))


def test_a_ray_that_cannot_start_fails_its_jobs_with_the_reason(tmp_path, monkeypatch):
    (tmp_path / "ray.py").write_text("raise ImportError('no Ray here')")
    monkeypatch.syspath_prepend(tmp_path)
    outcomes = [event for _, event in run_all([job("add", 1, 2), job("add", 3, 4)])]
    assert [type(outcome) for outcome in outcomes] == [Failed, Failed]
    assert "could not be started: ImportError: no Ray here" in outcomes[0].error.cause
