"""Up to Ray 0.7.6, a TensorFlow policy is saved as one vector: its variables end to end, without names or shapes.

The files do not name the release, so each order that one had is tried. Exactly one must account for every value.
"""

import math

import numpy as np

from rlmodel_studio.checkpoint.model import StoredPolicy
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Layer, Network
from rlmodel_studio.policy.refusals import Misfit, Unsupported
from rlmodel_studio.policy.spec import ActorCritic, ModelSpec

_KL, _ENTROPY = "kl_coeff", "entropy_coeff"  # PPO's, which lie among the weights
_MOST_KL_RAISES = 20_000

Order = tuple[str, ...]


def split_vector(spec: ModelSpec, network: Network, stored: StoredPolicy) -> dict[str, Array]:
    """The weights by role."""
    [vector] = stored.tensors.values()
    layers = [layer for layer in network.layers if layer.weights]
    if not isinstance(spec.architecture, ActorCritic) or any(
        layer.type not in ("Dense", "AppendVector") for layer in layers
    ):
        cause = "only a fully connected actor and critic can be cut out of it"
        raise Unsupported(f"its weights are one vector of {vector.size:,} values without names, and {cause}")
    shapes = {role: shape for layer in layers for role, shape in layer.weights.items()}
    cuts = [_cut(vector, order, shapes) for order in _orders(layers, stored.algorithm in ("PPO", None))]
    fitting = [cut for cut in cuts if cut]
    if not fitting:
        raise Misfit(f"its one vector has {vector.size:,} values, where its config gives {network.parameters:,}")
    if len(fitting) > 1:
        start = stored.config.get(_KL, 0.2)
        fitting = [cut for cut in fitting if _KL in cut and _is_adapted(float(cut[_KL]), start)]
    if len(fitting) != 1:
        raise Unsupported("its weights are one vector without names, which the orders of several releases fit alike")
    return {role: fitting[0][role] for role in shapes}


def _orders(layers: list[Layer], is_ppo: bool) -> set[Order]:
    def roles(*parts: str) -> Order:
        return tuple(
            role for part in parts for layer in layers if layer.role.startswith(part) for role in layer.weights
        )

    actor, critic = roles("actor/", "logits", "log_std"), roles("critic/", "value")
    # As they were made. By Ray 0.7.2 the coefficient came last, and Ray 0.7.3 added a second.
    orders = {(*actor, _KL, *critic), (*actor, *critic, _KL), (*actor, *critic, _KL, _ENTROPY)}
    return orders if is_ppo else {(*actor, *critic)}


def _cut(vector: Array, order: Order, shapes: dict[str, tuple[int, ...]]) -> dict[str, Array] | None:
    stops = np.cumsum([math.prod(shapes.get(role, ())) for role in order])
    if stops[-1] != vector.size:
        return None
    parts = np.split(vector, stops[:-1])
    return {role: part.reshape(shapes.get(role, ())) for role, part in zip(order, parts, strict=True)}


def _is_adapted(value: float, start: object) -> bool:
    """Whether PPO can have reached this coefficient, which it only ever halves or multiplies by 1.5."""
    if 0 <= value < np.finfo(np.float32).tiny:
        return True
    if not (isinstance(start, int | float) and 0 < start < math.inf and 0 < value < math.inf):
        return False
    halvings = math.log2(start / value) + np.arange(_MOST_KL_RAISES) * math.log2(1.5)
    return bool(((np.abs(halvings - halvings.round()) < 2e-7) & (halvings > -0.5)).any())
