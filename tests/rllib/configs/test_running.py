"""`--run`: a script is run up to where it would train, under real Ray."""

import os
import tempfile
from pathlib import Path

import pytest

import rlmodel_studio as studio
from rlmodel_studio.policy.answers import Answers
from rlmodel_studio.user_code.process import SECONDS
from rlmodel_studio.workflows.check import CheckOptions, Run, check
from rlmodel_studio.workflows.summary import report_tables

pytestmark = pytest.mark.slow

ENVS = """
import gymnasium as gym

class Yard(gym.Env):
    def __init__(self, config):
        self.observation_space = gym.spaces.Box(-1.0, 1.0, (sum(map(int, config["sizes"].split("+"))),))
        self.action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, False, {}
"""
TRAIN = """
import sys
import ray
from ray.rllib.algorithms.ppo import PPOConfig
from envs import Yard

ray.init()
config = PPOConfig().environment(Yard, env_config={"sizes": sys.argv[1]})
config.training(gamma=float(sys.argv[2]))
config.rl_module(model_config={"fcnet_hiddens": [8]})
config.build_algo().train()
open("trained", "w").close()
"""


def test_the_live_config_and_spaces_give_findings_at_lines_and_the_network(project):
    path = project({"train.py": TRAIN, "envs.py": ENVS})
    assert studio.check(path) == []
    report = check(path, None, CheckOptions(run=Run("2+4 7")))
    assert [(one.key, one.line, one.rule) for one in report.findings] == [("gamma", 8, "range")]
    assert "took a sample" in " ".join(report.notes) and not Path("trained").exists()
    table = report_tables(report, 0, "train.py", None, Answers())[0]["default_policy"]
    assert table.parameters == 2 * (6 + 1) * 8 + (8 + 1) * (3 + 1) and table.has_cost


def test_a_step_that_raises_is_a_finding_at_its_line_in_the_environment(project):
    path = project({"train.py": TRAIN, "envs.py": ENVS.replace("1.0, False", "1 / 0, False")})
    (finding,) = studio.check(path, run=True, arguments=["3", "0.9"])
    assert (finding.rule, Path(finding.file).name, finding.line) == ("raises", "envs.py", 12)
    assert "ZeroDivisionError" in finding.message


@pytest.mark.thorough
def test_what_ray_cannot_build_is_reported_once_with_its_fix(project):
    lines = "config = PPOConfig()\nconfig.environment(''.join(['FrozenLake', '-v1']))\nconfig.build_algo()"
    path = project({"train.py": f"from ray.rllib.algorithms.ppo import PPOConfig\n{lines}"})
    (finding,) = studio.check(path, run=True)
    assert (finding.rule, finding.line) == ("network", 3) and "FlattenObservations())" in finding.fix


OWN_MODULE = """
import torch
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule

class Tiny(TorchRLModule):
    def setup(self):
        self.logits = torch.nn.Linear(4, 2)

    def _forward(self, batch, **kwargs):
        return {"action_dist_inputs": self.logits(batch["obs"])}

config = PPOConfig().environment("CartPole-v1").rl_module(rl_module_spec=RLModuleSpec(Tiny))
tune.Tuner("PPO", param_space=config.training(lr=tune.grid_search([0.1, 0.01]))).fit()
"""


def test_summary_draws_a_custom_module_under_tune(project):
    (table,) = studio.summary(project({"train.py": OWN_MODULE}), run=True).policies.values()
    assert [(layer.name, layer.output_shape, layer.parameters) for layer in table.layers] == [("logits", (2,), 10)]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("import argparse\np = argparse.ArgumentParser()\np.add_argument('size')\np.parse_args()", "give them with"),
        ("import not_installed", "Give the interpreter"),
        ("import os\nos._exit(3)", "ended with code 3"),
    ],
)
def test_a_script_that_cannot_get_as_far_is_refused_with_the_next_step(project, text, said):
    with pytest.raises(studio.StudioError, match=said):
        studio.check(project({"train.py": text}), run=True)


def test_a_run_is_ended_at_the_time_limit(project, monkeypatch):
    monkeypatch.setenv(SECONDS, "0.5")
    with pytest.raises(studio.StudioError, match=f"after 0.5 s.*{SECONDS}"):
        studio.check(project({"train.py": "while True: pass"}), run=True)


@pytest.mark.old_ray
@pytest.mark.parametrize(("name", "release"), [("r113", "1.13.0"), ("r29", "2.9.3")])
def test_another_python_decides_the_release(project, name, release):
    python = Path(os.environ.get("ENVS", Path(tempfile.gettempdir(), "envs")), name, "bin", "python")
    config = "{'env': 'CartPole-v1', 'framework': 'torch', 'gamma': sum([3, 4]), 'model': {'fcnet_hiddens': [8]}}"
    path = project({"train.py": f"from ray import tune\nconfig = {config}\ntune.run('PPO', config=config)"})
    report = check(path, None, CheckOptions(run=Run(python=python)))
    assert report.release == release and [(one.key, one.line) for one in report.findings] == [("gamma", 2)]
    assert sum(layer.parameters for layer in report.built["default_policy"].layers) == 2 * 5 * 8 + 9 * 3
