"""Whatever the user's code does, it costs one job and gives one message."""

import json
import os
import subprocess
import sys
import time

import psutil
import pytest

import rlmodel_studio as studio
from rlmodel_studio.cli.main import main
from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.refusals import ChoiceNeeded
from rlmodel_studio.policy.user_code import UserCode, remembered_python
from rlmodel_studio.rllib.custom_models.load import custom_policy
from rlmodel_studio.transfer.mapping import FILE_NAME
from rlmodel_studio.user_code.process import GIGABYTES, SECONDS
from rlmodel_studio.workflows.loading import answered
from tests.rllib.custom_models.helpers import code_of, own_case

pytestmark = pytest.mark.slow

GRU = own_case("ray2.61-ppo-torch-gru")


@pytest.fixture
def fake_python(tmp_path, monkeypatch):
    """This interpreter with a stand-in for Ray, which imports at once. These files never get as far as a model."""
    for name, text in {"__init__": "", "rllib": "", "node": "class Node: pass"}.items():
        (tmp_path / "site" / "ray").mkdir(parents=True, exist_ok=True)
        (tmp_path / "site" / "ray" / f"{name}.py").write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    return sys.executable


def failure(tmp_path, text, python=None):
    (tmp_path / "model.py").write_text(text)
    with pytest.raises(StudioError) as caught:
        studio.open(GRU.checkpoint).policy(code=tmp_path / "model.py", python=python)
    return str(caught.value)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("raise ValueError('no good')", ["ValueError while running the file: no good", "raise ValueError"]),
        ("import sys; sys.exit(4)", ["called exit(4)"]),
        ("import os; os.abort()", ["ended with signal 6"]),
        ("input()", ["EOFError"]),
        ("while True: pass", ["still running the file after 4 s", SECONDS]),
        pytest.param(
            "[bytearray(2**28) for _ in range(12)]",
            ["ran out of memory", GIGABYTES],
            marks=pytest.mark.skipif(sys.platform != "linux", reason="memory is limited on Linux only"),
        ),
    ],
)
def test_a_fault_comes_with_the_users_own_traceback(line, said, tmp_path, fake_python, monkeypatch):
    monkeypatch.setenv(SECONDS, "4" if "while" in line else "100")
    monkeypatch.setenv(GIGABYTES, "0.5")
    message = failure(tmp_path, f"def fail():\n    {line}\n\nfail()\n", fake_python)
    assert all(part in message for part in said), message
    assert 'model.py", line 2' in message and "serve.py" not in message
    assert not list(tmp_path.glob("__pycache__"))


def test_the_content_that_was_agreed_to_is_what_runs(tmp_path, fake_python):
    (file := tmp_path / "model.py").write_bytes("\ufeffraise ValueError('agréed')\r\n".encode())
    code = UserCode.of(file, fake_python)
    file.write_text("raise ValueError('swapped')")
    with pytest.raises(StudioError, match="agréed"):
        custom_policy(GRU.stored(), "here", code)


def test_the_code_and_its_children_end_when_the_job_is_killed(tmp_path, fake_python):
    pids = tmp_path / "pids"
    (tmp_path / "model.py").write_text(
        "import os, subprocess, sys\n"
        "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(300)'])\n"
        f"open({str(pids)!r}, 'w').write(f'{{os.getpid()}} {{child.pid}}')\n"
        "sum(range(10**15))\n"
    )
    job = subprocess.Popen(
        [sys.executable, "-m", "rlmodel_studio", "summary", GRU.checkpoint, "--code", tmp_path / "model.py"],
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    while job.poll() is None and not (pids.exists() and pids.read_text()):
        time.sleep(0.05)
    started = [psutil.Process(int(pid)) for pid in pids.read_text().split()]
    job.kill()
    job.wait()
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in psutil.wait_procs(started, 3)[1])
    assert not list(tmp_path.glob("rlmodel-code-*"))


def test_a_training_script_stops_where_it_would_train_and_no_ray_starts(tmp_path):
    """The script is the config too. It makes its model wider than the default, so the table shows both were read."""
    script = (
        code_of(GRU).read_text()
        + """
import ray
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray._private.node import Node

assert ray.init.__module__.endswith("guards") and Node.__init__.__module__.endswith("guards")
ray.init()
assert not ray.is_initialized()
config = PPOConfig().environment("Pendulum-v1")
config.rl_module(rl_module_spec=RLModuleSpec(module_class=GruModule, model_config={"cells": 5}))
config.build_algo().train()
raise AssertionError("it trained")
"""
    )
    (file := tmp_path / "train.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "-m", "rlmodel_studio", "summary", file, "--json", "--code", file, "--python", sys.executable],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    layers = {layer["name"]: layer for layer in json.loads(done.stdout)["policies"]["default_policy"]["layers"]}
    assert layers["stem.0"]["parameters"] == 3 * 11 + 11 and layers["gru"]["output_shape"] == [None, 1, 5]
    assert remembered_python(tmp_path) == sys.executable
    assert main(["summary", str(file)]) == 2


def test_a_config_with_a_custom_model_is_a_target_for_weights(tmp_path, capsys):
    (config := tmp_path / "config.py").write_text(
        "from gru_module import GruModule\n"
        "from ray.rllib.algorithms.ppo import PPOConfig\n"
        "from ray.rllib.core.rl_module.rl_module import RLModuleSpec\n"
        "config = PPOConfig().rl_module(rl_module_spec=RLModuleSpec(GruModule, model_config={'cells': 7}))\n"
    )
    spaces = ["--observation-space", "Box(-1, 1, (4,))", "--action-space", "Box(-1, 1, (2,))"]
    command = ["import-weights", str(GRU.checkpoint), "--into", str(config), "--out", str(tmp_path / "out"), *spaces]
    assert main(command) == 2 and "--code FILE" in capsys.readouterr().err
    assert main([*command, "--code", str(code_of(GRU))]) == 0
    assert "stem.0" in (tmp_path / "out" / FILE_NAME).read_text()


def test_a_branch_on_a_value_stops_the_export_until_the_user_chooses(tmp_path):
    branch = "if features.max() > 5:\n            features = features * 0\n        mean = 3"
    (file := tmp_path / "model.py").write_text(code_of(GRU).read_text().replace("mean = 3", branch))
    checkpoint = studio.open(GRU.checkpoint)
    model = Model(checkpoint.saved, checkpoint.stored(), Answers(), checkpoint.policy(code=file))
    with pytest.raises(ChoiceNeeded, match=r"line \d+ of model\.py.*branch=traced"):
        model.policy.agent()
    assert answered(model, Answers(assume={"branch": "traced"})).obstacle is None


def test_weights_are_loaded_strictly(tmp_path):
    text = (
        code_of(GRU)
        .read_text()
        .replace("self.log_std = nn.Parameter(torch.zeros(actions))", "self.more = nn.Linear(1, 1, bias=False)")
    )
    message = failure(tmp_path, text.replace("nn.Linear(self.cells, 1)", "nn.Linear(self.cells, 1, bias=False)"))
    assert all(
        part in message for part in ("more.weight, which the checkpoint lacks", "no place for log_std", "vf.bias")
    )


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--code", "absent.py"], "no such file"),
        (["--code", "."], "not a file"),
        (["--code", str(GRU.episode_file)], "not Python source"),
        (["--code", str(code_of(GRU)), "--python", "absent"], "not a program"),
        (["--python", sys.executable], "--code FILE"),
    ],
)
def test_unusable_flags_get_one_message(flags, said, capsys):
    assert main(["summary", str(GRU.checkpoint), *flags]) == 2
    assert said in capsys.readouterr().err
