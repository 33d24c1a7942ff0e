"""Old model files import what is not installed. That stops them only where the model uses it."""

import subprocess
import sys

import numpy as np
import pytest

import rlmodel_studio as studio
from rlmodel_studio.errors import StudioError
from rlmodel_studio.user_code import worker
from tests.conformance import first_mismatch
from tests.rllib.custom_models.helpers import code_of, own_case

GRU = own_case("ray2.61-ppo-torch-gru")
UNUSED = """
import wandb
import carla.agents.navigation as navigation
import ray.rllib.agents.ppo
from ray.rllib.agents.ppo import PPOTrainer
from collections import Mapping, OrderedDict
from pybullet_envs import *
from shared.sizes import SIZES
try:
    import traci
except ImportError:
    raise SystemExit("please declare SUMO_HOME")

run = wandb.init(project="mine", config=OrderedDict(SIZES))
assert ray.rllib.agents.ppo.DEFAULT_CONFIG.copy() is not None

class Driving(navigation.Agent, speed=2):
    @traci.cached
    def step(self) -> Mapping[str, int]: ...

env = Driving()
"""
# Runs the first argument as a file of the user's, and then the second as their model.
HARNESS = """
import importlib, sys, types
sys.modules["_rlmodel"] = types.ModuleType("_rlmodel")
sys.modules["_rlmodel"].__path__ = [sys.argv[1]]
absent = vars(importlib.import_module("_rlmodel.user_code.worker.absent"))
absences, names = absent["Absences"](), {"__name__": "model", "__file__": "/home/me/model.py"}
absences.watch_imports()
try:
    exec(compile(open("model.py").read(), "model.py", "exec"), names)
    absences.is_strict = True
    print(eval(sys.argv[2], names))
except absent["AbsentUsed"] as use:
    print("uses", *use.args)
"""


@pytest.mark.slow
def test_what_the_model_does_not_use_is_named_in_the_report(tmp_path):
    for folder in (".git", "models/wandb/run-1", "shared"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "shared" / "sizes.py").write_text("import mujoco_py\nSIZES = {}")
    (file := tmp_path / "models" / "model.py").write_text(UNUSED + code_of(GRU).read_text())
    report = studio.export(studio.open(GRU.checkpoint).policy(code=file), tmp_path / "out", "numpy")
    absent = "carla, collections.Mapping, mujoco_py, pybullet_envs, ray.rllib.agents, traci, wandb."
    assert absent in str(report) and absent in (tmp_path / "out" / "manifest.json").read_text()
    episode = dict(np.load(GRU.folder / "expected" / "default_policy.npz"))
    assert first_mismatch(tmp_path / "out", "numpy", episode) is None


@pytest.mark.slow
def test_what_the_model_uses_is_named_with_the_fix(tmp_path):
    swallowing = "\ndef setup(self):\n    try:\n        einops.rearrange(1)\n    except Exception:\n        pass\n"
    text = f"import einops\n{code_of(GRU).read_text()}{swallowing}GruModule.setup = setup"
    (file := tmp_path / "model.py").write_text(text)
    with pytest.raises(StudioError) as caught:
        studio.open(GRU.checkpoint).policy(code=file)
    said = caught.value.message_in("command line")
    assert "it uses einops.rearrange while building the model, and einops cannot be imported" in said
    assert "--requirements" in said and "--python auto" in said and "einops.rearrange(1)" in said


@pytest.mark.parametrize(
    ("file", "model", "outcome"),
    [
        ("import sim\nWIDTH = 2 * sim.SIZE + 1", "[0] * int(WIDTH)", "uses sim sim.SIZE"),
        ("import sim\nif sim.VERSION > 2: pass", "1", "uses sim sim.VERSION"),
        ("import sim\nGAIN = 2 if sim.MODE == 'fast' else 1", "GAIN", "uses sim sim.MODE"),
        ("import sim\nGAIN = 2 if sim.is_fast() else 1", "GAIN", "uses sim sim.is_fast"),
        ("import sim\nSIZES = list(sim.SIZES)", "SIZES", "uses sim sim.SIZES"),
        ("import sim", "hasattr(sim, 'fast')", "uses sim sim.fast"),
        ("from numba import jit\n@jit\ndef f(x): return x", "f(1)", "uses numba numba.jit"),
        ("import sim\nclass Block(sim.Layer):\n  gain = 1\nblock = Block()", "block.gain", "uses sim sim.Layer"),
        ("import sim\nclass Block(sim.Layer):\n  gain = 1", "Block()", "uses sim sim.Layer"),
        ("try:\n  import cupy as xp\nexcept ImportError:\n  import math as xp", "xp.floor(2.5)", "2"),
        ("def f():\n  import plots.pyplot as plt\n  from plots import cm\n  return 3", "f()", "3"),
        ("import sim", "isinstance(1, sim.Thing)", "uses sim sim.Thing"),
        ("import json.nothing", "json.dumps(1)", "1"),
        ("import inspect\nfrom sim import Sim\nDATA = inspect.getfile(Sim)[:-10] + 'x.yaml'", "4", "4"),
        ("from world import World", "5", "5"),
        ("from arena import Arena", "Arena()", "uses sim arena.Arena"),
        ("from world import WIDTH", "WIDTH + 1", "uses sim world.WIDTH"),
    ],
)
def test_a_stand_in_never_gives_a_value(file, model, outcome, tmp_path):
    (tmp_path / "model.py").write_text(file)
    (tmp_path / "world.py").write_text("import sim\nWIDTH = len(sim.MAP)\nclass World: ...")
    (tmp_path / "arena.py").write_text("from sim import *\nclass Arena(Env): ...")
    command = [sys.executable, "-S", "-c", HARNESS, worker.OURS, model]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == outcome, done.stderr
