"""A TorchModelV2 that sees its last three observations, with an action distribution of its own."""

import torch
from ray.rllib.models import ModelCatalog
from ray.rllib.models.torch.torch_action_dist import TorchDiagGaussian
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from ray.rllib.policy.view_requirement import ViewRequirement
from torch import nn


class Wavy(TorchDiagGaussian):
    def deterministic_sample(self):
        self.last_sample = torch.sin(3 * self.dist.mean)
        return self.last_sample


class SteeringModel(TorchModelV2, nn.Module):
    def __init__(self, obs_space, action_space, num_outputs, model_config, name):
        nn.Module.__init__(self)
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
        self.heads = nn.Linear(3 * obs_space.shape[0], num_outputs + 1)
        self.view_requirements["recent"] = ViewRequirement("obs", space=obs_space, shift="-2:0")

    def forward(self, input_dict, state, seq_lens):
        self.both = self.heads(input_dict["recent"].float().flatten(1))
        return self.both[:, 1:], state

    def value_function(self):
        return self.both[:, 0]


ModelCatalog.register_custom_model("steering", SteeringModel)
ModelCatalog.register_custom_action_dist("wavy", Wavy)
