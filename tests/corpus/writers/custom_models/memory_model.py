"""A recurrent TorchModelV2 that reads its previous action and reward."""

import torch
from ray.rllib.models import ModelCatalog
from ray.rllib.models.torch.recurrent_net import RecurrentNetwork
from ray.rllib.policy.view_requirement import ViewRequirement
from torch import nn


class MemoryModel(RecurrentNetwork, nn.Module):
    def __init__(self, obs_space, action_space, num_outputs, model_config, name, cells=4):
        nn.Module.__init__(self)
        super().__init__(obs_space, action_space, num_outputs, model_config, name)
        self.cells = cells
        self.lstm = nn.LSTM(int(obs_space.shape[0] + action_space.n + 1), cells, batch_first=True)
        self.scores, self.critic = nn.Linear(cells, num_outputs), nn.Linear(cells, 1)
        self.view_requirements["prev_actions"] = ViewRequirement("actions", space=action_space, shift=-1)
        self.view_requirements["prev_rewards"] = ViewRequirement("rewards", shift=-1)

    def get_initial_state(self):
        return [self.scores.weight.new_zeros(self.cells) for _ in "hc"]

    def forward(self, input_dict, state, seq_lens):
        action = nn.functional.one_hot(input_dict["prev_actions"].long(), int(self.action_space.n)).float()
        reward = input_dict["prev_rewards"].float().reshape(-1, 1)
        input_dict["obs_flat"] = torch.cat([input_dict["obs_flat"].float(), action, reward], 1)
        return super().forward(input_dict, state, seq_lens)

    def forward_rnn(self, inputs, state, seq_lens):
        self.features, (h, c) = self.lstm(inputs, [part.unsqueeze(0) for part in state])
        return self.scores(self.features), [h.squeeze(0), c.squeeze(0)]

    def value_function(self):
        return self.critic(self.features).reshape(-1)


ModelCatalog.register_custom_model("memory", MemoryModel)
