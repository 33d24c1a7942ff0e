"""Up to Ray 0.7.6, a TensorFlow policy is saved as one vector: its variables end to end, without names or shapes.

The files do not name the release, so each order that one had is tried, and must account for every value.
"""

import math

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Layer, Network
from rlmodel_studio.policy.refusals import Misfit, Unsupported
from rlmodel_studio.rllib.architectures.model_spec import ModelSpec
from rlmodel_studio.rllib.architectures.spec import ActorCritic, QNetwork
from rlmodel_studio.rllib.checkpoints.model import RllibPolicy

_KL, _ENTROPY = "kl_coeff", "entropy_coeff"  # PPO's, which lie among the weights
_MOST_KL_RAISES = 20_000
_TARGET = "target/"

Order = tuple[str, ...]
Cut = dict[str, Array]


def split_vector(spec: ModelSpec, network: Network, stored: RllibPolicy) -> tuple[Cut, bool]:
    """The weights by role, and whether the critic's place is certain. The actor comes first in every order."""
    [vector] = stored.tensors.values()
    layers = [layer for layer in network.layers if layer.weights]
    if reason := _why_it_cannot_be_cut(spec, layers):
        raise Unsupported(f"its weights are one vector of {vector.size:,} values without names, and {reason}")
    shapes = {role: shape for layer in layers for role, shape in layer.weights.items()}
    if isinstance(spec.architecture, QNetwork):
        orders = {_q_network_order(layers)}
    else:
        orders = _actor_critic_orders(layers, stored.algorithm == "PPO")
    cuts = {order: cut for order in sorted(orders) if (cut := _cut(vector, order, shapes))}
    if not cuts:
        raise Misfit(f"its one vector has {vector.size:,} values, where its config gives {network.parameters:,}")
    likely = list(cuts.values()) if len(cuts) == 1 else _by_kl_coefficient(cuts, stored.config.get(_KL, 0.2))
    cut = next(iter(likely or cuts.values()))
    return {role: cut[role] for role in shapes}, len(likely) == 1


def _why_it_cannot_be_cut(spec: ModelSpec, layers: list[Layer]) -> str | None:
    architecture = spec.architecture
    is_dense = all(layer.type in ("Dense", "NoisyDense", "AppendVector") for layer in layers)
    if not (isinstance(architecture, ActorCritic | QNetwork) and is_dense):
        return "only a fully connected actor, critic or Q-network can be cut out of it"
    if isinstance(architecture, QNetwork) and architecture.dueling and not architecture.hiddens:
        return "those releases differ in what the state value of a dueling DQN without `hiddens` reads"
    return None


def _roles(layers: list[Layer], *parts: str) -> Order:
    return tuple(role for part in parts for layer in layers if layer.role.startswith(part) for role in layer.weights)


def _actor_critic_orders(layers: list[Layer], is_ppo: bool) -> set[Order]:
    actor, critic = _roles(layers, "actor/", "logits", "log_std"), _roles(layers, "critic/", "value")
    # As they were made. By Ray 0.7.2 the coefficient came last, and Ray 0.7.3 added a second.
    orders = {(*actor, _KL, *critic), (*actor, *critic, _KL), (*actor, *critic, _KL, _ENTROPY)}
    return orders if is_ppo else {(*actor, *critic)}


def _q_network_order(layers: list[Layer]) -> Order:
    """The layers as they were made, and then the target network's."""
    online = _roles(layers, "")
    return (*online, *(_TARGET + role for role in online))


def _cut(vector: Array, order: Order, shapes: dict[str, tuple[int, ...]]) -> Cut | None:
    in_order = [shapes.get(role.removeprefix(_TARGET), ()) for role in order]
    stops = np.cumsum([math.prod(shape) for shape in in_order])
    if stops[-1] != vector.size:
        return None
    parts = np.split(vector, stops[:-1])
    return {role: part.reshape(shape) for role, part, shape in zip(order, parts, in_order, strict=True)}


def _by_kl_coefficient(cuts: dict[Order, Cut], start: object) -> list[Cut]:
    """The cuts that put a value which PPO's coefficient can have in its place."""
    possible = {order: cut for order, cut in cuts.items() if _KL in cut and _is_adapted(float(cut[_KL]), start)}
    # In the other order the last value is a bias, which starts at 0. So a 0 there is the weaker sign.
    stronger = [cut for order, cut in possible.items() if order[-1] != _KL or cut[_KL] != 0]
    return stronger or list(possible.values())


def _is_adapted(value: float, start: object) -> bool:
    """Whether PPO can have reached this coefficient, which it only ever halves or multiplies by 1.5."""
    if 0 <= value < np.finfo(np.float32).tiny:
        return True
    if not (isinstance(start, int | float) and 0 < start < math.inf and 0 < value < math.inf):
        return False
    halvings = math.log2(start / value) + np.arange(_MOST_KL_RAISES) * math.log2(1.5)
    return bool(((np.abs(halvings - halvings.round()) < 2e-7) & (halvings > -0.5)).any())
