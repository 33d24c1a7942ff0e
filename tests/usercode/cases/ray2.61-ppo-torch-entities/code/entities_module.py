"""A transformer over a set of entities, some of which are hidden from it."""

import torch
from ray.rllib.core.distribution.torch.torch_distribution import TorchMultiCategorical
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn


class EntitiesModule(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.action_dist_cls = TorchMultiCategorical.get_partial_dist_cls(input_lens=self.action_space.nvec.tolist())
        self.project = nn.Linear(self.observation_space.shape[1], 8)
        self.summary = nn.Parameter(torch.randn(1, 1, 8))
        self.register_buffer("positions", torch.sin(torch.arange(48.0)).reshape(6, 8))
        layer = nn.TransformerEncoderLayer(8, 2, 13, dropout=0.0, activation="gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.pi, self.vf = nn.Linear(16, int(self.action_space.nvec.sum())), nn.Linear(16, 1)

    def embed(self, batch):
        entities = batch["obs"]
        tokens = torch.cat([self.summary.expand(len(entities), -1, -1), self.project(entities)], 1) + self.positions
        hidden = torch.zeros(tokens.shape[:2], dtype=torch.bool)
        hidden[:, 1:] = entities[..., 0] < -1
        tokens = self.encoder(tokens, src_key_padding_mask=hidden)
        return torch.cat([tokens[:, 0], tokens.max(1).values], -1)

    def _forward(self, batch, **kwargs):
        logits = self.pi(self.embed(batch))
        logits[:, 0] = logits[:, 0].masked_fill(batch["obs"][:, 0, 1] > 0, -1e30)
        return {"action_dist_inputs": logits}

    def compute_values(self, batch, embeddings=None):
        return self.vf(self.embed(batch)).squeeze(-1)
