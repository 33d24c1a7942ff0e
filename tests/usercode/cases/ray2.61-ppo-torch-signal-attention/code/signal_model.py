"""A TorchModelV2 with 1-D convolutions, for RLlib to put its own heads or memory on."""

from ray.rllib.models import ModelCatalog
from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
from torch import nn


class SignalModel(TorchModelV2, nn.Module):
    def __init__(self, obs_space, action_space, num_outputs, model_config, name):
        nn.Module.__init__(self)
        TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
        self.num_outputs = num_outputs or 7
        self.filters = nn.Sequential(nn.Conv1d(2, 3, 3, dilation=2), nn.PReLU(3), nn.AvgPool1d(2))
        self.out = nn.Sequential(nn.Linear(9, self.num_outputs), nn.Softplus())

    def forward(self, input_dict, state, seq_lens):
        return self.out(self.filters(input_dict["obs"].float().view(-1, 2, 10)).flatten(1)), state


ModelCatalog.register_custom_model("signal", SignalModel)
