"""A recurrent RLModule: a two-layer GRU, and a log deviation that does not depend on the observation."""

import numpy as np
import torch
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn


class GruModule(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.cells, actions = self.model_config["cells"], self.action_space.shape[0]
        self.stem = nn.Sequential(nn.Linear(self.observation_space.shape[0], 11), nn.LeakyReLU(0.1))
        self.gru = nn.GRU(11, self.cells, num_layers=2, batch_first=True)
        self.mean, self.vf = nn.Linear(self.cells, actions), nn.Linear(self.cells, 1)
        self.log_std = nn.Parameter(torch.zeros(actions))

    def get_initial_state(self):
        return {"h": np.full((2, self.cells), 0.25, np.float32)}

    def embed(self, batch):
        return self.gru(self.stem(batch["obs"]), batch["state_in"]["h"].transpose(0, 1).contiguous())

    def _forward(self, batch, **kwargs):
        features, h = self.embed(batch)
        mean = 3 * self.mean(features)
        inputs = torch.cat([mean, self.log_std.expand_as(mean)], -1)
        return {"action_dist_inputs": inputs, "state_out": {"h": h.transpose(0, 1)}}

    def compute_values(self, batch, embeddings=None):
        return self.vf(self.embed(batch)[0]).squeeze(-1)
