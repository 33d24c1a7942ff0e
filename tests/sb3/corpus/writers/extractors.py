"""Feature extractors of a user's own."""

import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class SmallCnn(BaseFeaturesExtractor):
    def __init__(self, observation_space, features_dim=8, activation=nn.ReLU):
        super().__init__(observation_space, features_dim)
        channels = observation_space.shape[0]
        self.cnn = nn.Sequential(nn.Conv2d(channels, 4, 3, padding=1), activation(), nn.MaxPool2d(2), nn.Flatten())
        with torch.no_grad():
            width = self.cnn(torch.as_tensor(observation_space.sample()[None]).float()).shape[1]
        self.linear = nn.Sequential(nn.Linear(width, features_dim), nn.BatchNorm1d(features_dim), nn.Tanh())

    def forward(self, observations):
        return self.linear(self.cnn(observations))


class GatedParts(BaseFeaturesExtractor):
    def __init__(self, observation_space, width):
        super().__init__(observation_space, width)
        self.position = nn.Linear(observation_space["position"].shape[0], width)
        self.gate = nn.Linear(int(observation_space["mode"].n), width)
        self.norm = nn.LayerNorm(width)

    def forward(self, observations):
        return self.norm(self.position(observations["position"]) * self.gate(observations["mode"].flatten(1)).sigmoid())
