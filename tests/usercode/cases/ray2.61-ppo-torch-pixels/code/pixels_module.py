"""A convolutional RLModule with batch normalisation, pooling, dropout and an embedding of a Discrete part."""

import torch
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn


class PixelsModule(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.tower = nn.Sequential(
            nn.Conv2d(2, 6, 3, padding=1),
            nn.GroupNorm(2, 6),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, 2, 1),
            nn.Conv2d(6, 4, 2, groups=2),
            nn.BatchNorm2d(4),
            nn.SiLU(),
            nn.AdaptiveAvgPool2d(2),
            nn.Flatten(),
        )
        self.tasks = nn.Embedding(4, 5)
        self.pi, self.vf = nn.Sequential(nn.Dropout(0.2), nn.Linear(21, 3)), nn.Linear(21, 1)

    def embed(self, batch):
        image = batch["obs"]["image"].permute(0, 3, 1, 2).float() / 255
        return torch.cat([self.tower(image), self.tasks(batch["obs"]["task"].long())], 1)

    def _forward(self, batch, **kwargs):
        return {"action_dist_inputs": self.pi(self.embed(batch))}

    def compute_values(self, batch, embeddings=None):
        return self.vf(self.embed(batch))[:, 0]
