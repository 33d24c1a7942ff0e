"""Whatever an environment does, it costs one job and gives one message, with the user's traceback."""

import os
import subprocess
import sys
import time

import gymnasium
import psutil
import pytest

import rlmodel_studio as studio
from rlmodel_studio.user_code.process import SECONDS
from tests.cases import case
from tests.rllib.environments.helpers import CORRIDOR, written


def with_step(folder, *lines):
    """The corridor, with these lines in place of its step. The first is line 2 of the file."""
    body = "".join(f"    {line}\n" for line in lines)
    return written(folder, f"def fail(self, action):\n{body}", CORRIDOR.source, "Corridor.step = fail")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("raise ValueError('no good')", "ValueError while taking a step: no good"),
        ("import sys; sys.exit(4)", "called exit(4) while taking a step"),
        ("import os; os._exit(3)", "ended with code 3 while taking a step"),
        ("import os, time; os.fork() or time.sleep(300); os.abort()", "ended with signal 6"),
        ("import simulator; simulator.go()", "simulator cannot be imported"),
        pytest.param("sum(range(10**15))", "still taking a step after 3 s", marks=pytest.mark.slow),
    ],
)
def test_a_fault_comes_with_the_users_own_traceback(line, said, tmp_path, monkeypatch):
    if "fork" in line and not hasattr(os, "fork"):
        pytest.skip("it needs a child that holds the pipe open")
    monkeypatch.setenv(SECONDS, "3" if "after" in said else "100")
    with pytest.raises(studio.StudioError) as caught:
        CORRIDOR.evaluate(with_step(tmp_path, line))
    message = str(caught.value)
    assert said in message and 'env.py", line 2' in message and "serve.py" not in message
    assert not list(tmp_path.glob("__pycache__"))


def test_a_step_that_gives_nothing_is_named(tmp_path):
    with pytest.raises(studio.StudioError, match="its `step` gave neither four nor five results"):
        CORRIDOR.evaluate(with_step(tmp_path, "pass"))


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a shell script")
def test_a_program_that_is_no_python_is_named(tmp_path):
    (program := tmp_path / "python").write_text("#!/bin/sh\necho this is not the worker speaking")
    program.chmod(0o755)
    with pytest.raises(studio.StudioError, match="did not start the environment's process"):
        CORRIDOR.evaluate(CORRIDOR.file, python=program)


def test_an_installed_environment_that_raises_gives_its_traceback_too(monkeypatch):
    def step(self, action):
        raise ValueError("no good")

    monkeypatch.setattr(gymnasium.wrappers.TimeLimit, "step", step)
    with pytest.raises(studio.StudioError, match=r"(?s)ValueError while taking a step: no good.*test_failures\.py"):
        studio.evaluate(case("ray2.61-ppo-torch-cartpole-trained").checkpoint)


def test_the_environment_is_closed_and_a_fault_in_that_loses_no_result(tmp_path):
    closing = "def close(self):\n    open('closed', 'w')\n    raise OSError\nCorridor.close = close"
    assert CORRIDOR.evaluate(written(tmp_path, CORRIDOR.source, closing)).returns == CORRIDOR.returns
    assert (tmp_path / "closed").exists()


@pytest.mark.slow
def test_the_environment_and_its_children_end_when_the_job_is_killed(tmp_path):
    pids = tmp_path / "pids"
    file = with_step(
        tmp_path,
        "import os, subprocess, sys",
        "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(300)'])",
        "open('pids', 'w').write(f'{os.getpid()} {child.pid}')",
        "sum(range(10**15))",
    )
    command = [sys.executable, "-m", "rlmodel_studio", "evaluate", CORRIDOR.checkpoint, "--env", file]
    job = subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)})
    while job.poll() is None and not (pids.exists() and pids.read_text()):
        time.sleep(0.05)
    started = [psutil.Process(int(pid)) for pid in pids.read_text().split()]
    job.kill()
    job.wait()
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in psutil.wait_procs(started, 3)[1])
    assert not list(tmp_path.glob("rlmodel-env-*"))
