import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest

import rlmodel_studio as studio

SPACES = gym.spaces.Box(-1, 1, (4,)), gym.spaces.Discrete(2)


@pytest.mark.ray
def test_under_tune_each_trial_gets_its_table_and_each_checkpoint_its_export(tmp_path):
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("tune_run.py"), tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    totals = []
    for table in tmp_path.glob("*/*/model_summary.txt"):
        totals.append(table.read_text().split()[-1])
        exports = sorted((table.parent / "exports").iterdir())
        assert [path.name for path in exports] == ["checkpoint_000000", "checkpoint_000001"]
        studio.verify(exports[-1])
    # Two encoders of 5n parameters, a policy head of 2n + 2 and a value head of n + 1.
    assert sorted(totals) == ["107", "211"]


def test_a_custom_module_is_listed_with_its_shapes_and_connections():
    import torch
    from ray.rllib.core.rl_module.torch import TorchRLModule

    from rlmodel_studio.rllib.live_layers import module_layers

    class Residual(TorchRLModule):
        def setup(self):
            self.first, self.second, self.out = torch.nn.Linear(4, 6), torch.nn.Linear(6, 6), torch.nn.Linear(6, 2)
            self.norm, self.scale = torch.nn.BatchNorm1d(6), torch.nn.Parameter(torch.ones(2))

        def _forward(self, batch, **kwargs):
            hidden = torch.tanh(self.first(batch["obs"]))
            return {"action_dist_inputs": self.out(hidden + self.norm(self.second(hidden))) * self.scale}

    module = Residual(observation_space=SPACES[0], action_space=SPACES[1])
    assert [(layer.name, layer.output_shape, layer.inputs, layer.parameters) for layer in module_layers(module)] == [
        ("(model)", None, (), 2),
        ("first", (6,), ("obs",), 30),
        ("second", (6,), ("first",), 42),
        ("out", (2,), ("first", "norm"), 14),
        ("norm", (6,), ("second",), 12),
    ]
    assert module.training and module.norm.num_batches_tracked == 0


@pytest.mark.parametrize("model", [{}, {"use_lstm": True, "lstm_cell_size": 5}])
def test_an_old_stack_policy_is_listed(model):
    from ray.rllib.algorithms.ppo import PPOConfig, PPOTorchPolicy

    from rlmodel_studio.rllib.live_layers import policy_layers

    config = PPOConfig().api_stack(False, False).training(model={"fcnet_hiddens": [8], **model})
    policy = PPOTorchPolicy(*SPACES, config.to_dict())
    layers = policy_layers(policy)
    assert sum(layer.parameters for layer in layers) == sum(p.numel() for p in policy.model.parameters())
    assert {(8,), (2,), (1,)} <= {layer.output_shape for layer in layers}
    assert policy.global_timestep == 0
