"""The layer tables of an algorithm that RLlib has built in this process."""

from typing import Any

from rlmodel_studio.network.graph import Layer
from rlmodel_studio.rllib.live_layers import module_layers, policy_layers
from rlmodel_studio.workflows.summary import LayerTable, Summary


def live_summary(algorithm: Any) -> Summary:
    return Summary({name: LayerTable(layers) for name, layers in _layers_by_policy(algorithm).items()})


def _layers_by_policy(algorithm: Any) -> dict[str, tuple[Layer, ...]]:
    if algorithm.config.enable_rl_module_and_learner:  # the Learner has the critic, which an EnvRunner may lack
        results = algorithm.learner_group.foreach_learner(
            lambda learner: {name: module_layers(module.unwrapped()) for name, module in learner.module.items()}
        )
        return dict(next(iter(results)).get())
    return dict(algorithm.env_runner.foreach_policy(lambda policy, name: (name, policy_layers(policy))))
