"""The DQN family: its heads on the old stack, and the Q-values of both stacks."""

import numpy as np

from rlmodel_studio.network.graph import Label
from rlmodel_studio.network.layers import dense, layer_norm, noisy_dense
from rlmodel_studio.network.tracing import FLOAT, Tensor
from rlmodel_studio.policy.blueprint import Heads
from rlmodel_studio.policy.observed import Observed
from rlmodel_studio.rllib.architectures.catalog import catalog_network
from rlmodel_studio.rllib.architectures.scope import Scope
from rlmodel_studio.rllib.architectures.spec import Atoms, QNetwork


def q_values(advantages: Tensor, state: Tensor | None, actions: int, atoms: Atoms, centre: bool = True) -> Tensor:
    """The Q-value of each action.

    Dueling (Wang et al. 2016) where there is a state value; with atoms it applies to the logits.
    """
    with advantages.tracer.layer(Label("q_values", config_key="dueling"), "QValues"):
        q = advantages.reshape(actions, atoms.count) if atoms.count > 1 else advantages
        if state is not None:
            q = q - q.reduce("mean", axis=1) if centre else q
            q = q + (state.reshape(1, state.width) if atoms.count > 1 else state)
        if atoms.count == 1:
            return q
        support = np.linspace(atoms.low, atoms.high, atoms.count, dtype=FLOAT)
        return (q.apply("softmax") * support).reduce("sum").reshape(actions)


def q_network(scope: Scope, seen: Observed, spec: QNetwork, actions: int) -> Heads:
    features = catalog_network(scope, seen, spec.model, spec.features or actions).output
    advantages = _head(scope.inside("advantage", "advantage_module"), features, spec, "A", actions * spec.atoms.count)
    width = 1 if spec.plain_state else spec.atoms.count
    state = _head(scope.inside("state", "value_module"), features, spec, "V", width) if spec.dueling else None
    return Heads(q_values(advantages, state, actions, spec.atoms))


def _head(scope: Scope, x: Tensor, spec: QNetwork, letter: str, outputs: int) -> Tensor:
    prefix = "" if letter == "A" else "dueling_"
    for i, size in enumerate(spec.hiddens):
        is_named = spec.noisy or (letter == "A" and not spec.layer_norm)
        label = scope.label(str(i), f"{prefix}hidden_{i}" if is_named else "dense", f"dueling_{letter}_{i}", "hiddens")
        x = (noisy_dense if spec.noisy else dense)(x, label, size, "relu")
        if spec.layer_norm and not spec.noisy:
            label = scope.label(f"{i}/norm", "layer_normalization", f"LayerNorm_{letter}_{i}", "exploration_config")
            x = layer_norm(x, label, scope.norm_epsilon())
    if spec.noisy and not (letter == "V" and spec.plain_state):
        return noisy_dense(x, scope.label("out", f"{prefix}output", letter), outputs)
    has_layer = spec.hiddens or (spec.state_layer if letter == "V" else spec.advantage_layer)
    return dense(x, scope.label("out", "dense", letter), outputs) if has_layer else x
