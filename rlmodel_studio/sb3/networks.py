"""The blueprint of an agent: each family's layers, from the features to the action."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rlmodel_studio.network import layers
from rlmodel_studio.network.graph import Label, Shape
from rlmodel_studio.network.tracing import FLOAT, Tensor, concat
from rlmodel_studio.policy.blueprint import Blueprint, Heads, LayerNames
from rlmodel_studio.policy.history import Past
from rlmodel_studio.policy.observed import Observed
from rlmodel_studio.sb3.families import Family
from rlmodel_studio.sb3.normalizer import Normalizer
from rlmodel_studio.sb3.towers import Extraction, Tower
from rlmodel_studio.spaces.model import ACTION_MASK, Box, Discrete, Masked

# Where each family keeps the extractor that its action depends on.
EXTRACTORS: dict[Family, str] = {
    "actor_critic": "features_extractor",
    "soft": "actor.features_extractor",
    "direct": "actor.features_extractor",
    "q": "q_net.features_extractor",
    "quantile": "quantile_net.features_extractor",
    "search": "features_extractor",
}
CRITICS_EXTRACTOR = "vf_features_extractor"
_MASKED_LOGIT = -1e8
_SAC_LOG_STD = (-20.0, 2.0)
_SDE_EPSILON = 1e-6


@dataclass(frozen=True, kw_only=True)
class AgentSpec(Blueprint):
    """Everything that decides an agent's network."""

    family: Family
    shapes: Mapping[str, Shape]  # of the stored tensors
    extraction: Extraction
    activation: str
    shares_extractor: bool = True
    shares_lstm: bool = False
    has_bit_logits: bool = False  # one logit for each bit of a MultiBinary action
    uses_sde: bool = False
    uses_expln: bool = False
    noise_reads_features: bool = False  # an early gSDE with an empty network of its own
    mean_limit: float = 2.0
    normalizer: Normalizer | None = None  # the one that the steps hold

    def body(self, seen: Observed, past: Past, names: LayerNames) -> Heads:
        encoded = [self.extraction.encoded(part, seen.values[part.path]) for part in self.extraction.parts]
        role = {"soft": "policy/actor", "direct": "policy"}.get(self.family, "actor")
        tower = Tower(self.shapes, names, self.activation, role)
        features = tower.features(encoded, self.extraction, EXTRACTORS[self.family])
        if self.family == "actor_critic":
            return self._actor_critic(tower, features, encoded, seen)
        by_family = {"soft": self._soft, "direct": self._direct, "search": self._search}
        return by_family.get(self.family, self._greedy)(tower, features)

    def _actor_critic(self, actor: Tower, features: Tensor, encoded: list[Tensor], seen: Observed) -> Heads:
        critic, x, for_critic = actor.branch("critic"), features, features
        if not self.shares_extractor:
            critic.depth = 0
            for_critic = critic.features(encoded, self.extraction, CRITICS_EXTRACTOR)
        is_recurrent = "lstm_actor.weight_hh_l0" in self.shapes
        if is_recurrent:
            x = actor.lstm(x, "lstm_actor")
            if self.shares_lstm:
                for_critic = x
            elif "critic.weight" in self.shapes:
                for_critic = critic.dense(for_critic, "critic")
            else:
                for_critic = critic.lstm(for_critic, "lstm_critic")
        if shared := actor.places("mlp_extractor.shared_net"):
            is_one_input, again = for_critic is x, actor.branch(actor.role)
            x = actor.hidden(x, shared)
            for_critic, critic.depth = x if is_one_input else again.hidden(for_critic, shared), actor.depth
        latent = actor.hidden(x, actor.places("mlp_extractor.policy_net"))
        output = actor.dense(latent, "action_net", role="logits")
        if isinstance(self.action_space, Box):
            output = self._with_deviation(actor, output, latent, features, "")
        elif self.has_bit_logits:
            with output.tracer.layer(Label("bit_logits"), "Reshape"):
                zeros = output.tracer.constant(np.zeros(output.width, FLOAT)).tile(output)
                output = concat([zeros, output]).reshape(2, output.width).transpose(0, 2, 1).flatten()
        if isinstance(seen.space, Masked):
            with output.tracer.layer(Label("mask"), "Mask"):
                ruled_out = output.tracer.constant(np.asarray(_MASKED_LOGIT, FLOAT))
                output = seen.values[ACTION_MASK,].apply("where", output, ruled_out)
        for_critic = critic.hidden(for_critic, critic.places("mlp_extractor.value_net"))
        return Heads(output, critic.dense(for_critic, "value_net", role="value"))

    def _soft(self, tower: Tower, features: Tensor) -> Heads:
        latent = tower.hidden(features, tower.places("actor.latent_pi"))
        is_clipped = "actor.mu.0.weight" in self.shapes
        mean = tower.dense(latent, "actor.mu.0" if is_clipped else "actor.mu", role="policy/logits")
        if is_clipped:
            with mean.tracer.layer(Label("clip_mean", config_key="clip_mean"), "Clip"):
                mean = mean.clip(-self.mean_limit, self.mean_limit)
        if self.uses_sde:
            return Heads(self._with_deviation(tower, mean, latent, features, "actor."))
        log_std = tower.dense(latent, "actor.log_std", role="policy/log_std")
        with mean.tracer.layer(Label("gaussian"), "Concatenate"):
            return Heads(concat([mean, log_std.clip(*_SAC_LOG_STD)]))

    def _with_deviation(self, tower: Tower, mean: Tensor, latent: Tensor, features: Tensor, owner: str) -> Tensor:
        """The mean, and then the log deviation. Under gSDE that is of the noise in this state, over all its draws."""
        name, tracer = f"{owner}log_std", mean.tracer
        if not self.uses_sde:
            tower.names.stored["log_std/vector"] = name
            return layers.append_vector(mean, Label(name, "log_std"))
        if own_layers := tower.places(f"{owner}sde_features_extractor"):
            latent = Tower(self.shapes, tower.names, self.activation, "noise").hidden(features, own_layers)
        elif self.noise_reads_features and tower.size(name) == features.width:
            latent = features
        tower.names.stored["noise/log_std"] = name
        with tracer.layer(Label(name, "noise", "use_sde"), "StateDependentNoise"):
            log_std = tracer.weight("log_std", latent.width, tower.size(name, 1))
            std = log_std.apply("exp")
            if self.uses_expln:
                above = log_std.apply("relu")
                std = log_std.combine("minimum", 0.0).apply("exp") + (above + (1.0 + _SDE_EPSILON)).apply("log")
            log_deviation = ((latent * latent) @ (std * std) + _SDE_EPSILON).apply("log") * 0.5
            # Without full_std, all actions share one. LiteRT's converter fails on a broadcast here.
            return concat([mean, *[log_deviation] * (mean.width if log_deviation.width == 1 else 1)])

    def _direct(self, tower: Tower, features: Tensor) -> Heads:
        return Heads(tower.mlp(features, "actor.mu", "policy/out", "tanh"))

    def _search(self, tower: Tower, features: Tensor) -> Heads:
        activation = "tanh" if "unsquash" in self.head.finish else "linear"
        return Heads(tower.mlp(features, "action_net", "logits", activation))

    def _greedy(self, tower: Tower, features: Tensor) -> Heads:
        if self.family == "q":
            return Heads(tower.mlp(features, "q_net.q_net", "advantage"))
        assert isinstance(self.action_space, Discrete)
        quantiles, count = tower.mlp(features, "quantile_net.quantile_net", "advantage"), self.action_space.n
        with quantiles.tracer.layer(Label("mean_of_quantiles", config_key="n_quantiles"), "Mean"):
            return Heads(quantiles.reshape(quantiles.width // count, count).reduce("mean", axis=1).reshape(count))
