"""The old stack's SAC, CQL, DDPG and TD3. Their critics only train, so they are listed but feed nothing."""

import math
from itertools import accumulate

import numpy as np

from rlmodel_studio.network.graph import Label
from rlmodel_studio.network.layers import dense, join, layer_norm
from rlmodel_studio.network.tracing import FLOAT, ShapeError, Tensor
from rlmodel_studio.policy.actions import distribution_width
from rlmodel_studio.policy.blueprint import Heads
from rlmodel_studio.policy.observed import Observed
from rlmodel_studio.rllib.architectures.branches import branched_network, observation_parts
from rlmodel_studio.rllib.architectures.catalog import catalog_network
from rlmodel_studio.rllib.architectures.scope import Scope
from rlmodel_studio.rllib.architectures.spec import DenseActorCritic, SoftActorCritic
from rlmodel_studio.spaces.model import Box, Discrete, Space
from rlmodel_studio.spaces.structure import key_order

_CRITICS = ("q", "twin_q")


def soft_actor_critic(scope: Scope, seen: Observed, spec: SoftActorCritic, actions: Space) -> Heads:
    width = distribution_width(actions)
    output = catalog_network(scope.inside("policy", "action_model"), _rejoined(seen), spec.actor, width).output
    for name in _CRITICS[: spec.critics]:
        inner, parts = scope.inside(name, f"{name}_net"), observation_parts(seen)
        action = output.slice(0, max(width // 2, 1))
        if not isinstance(actions, Box):
            catalog_network(inner, seen, spec.critic, width)
        elif isinstance(seen.space, Box) and len(seen.space.shape) == 1 and not seen.joined:
            catalog_network(inner, Observed.of(join([seen.values[()].cast(), action])), spec.critic, 1)
        else:
            branched_network(inner, [*parts, (actions, action)], spec.critic, 1)
    for name in spec.scalars if spec.critics else ():
        _scalar(scope, output, name)
    return Heads(output)


def _rejoined(seen: Observed) -> Observed:
    """The observation as SAC's networks read it.

    SAC cuts a preprocessor's vector up and joins it again: outer keys in the space's order, inner ones sorted.
    """
    outer_keys = list(dict.fromkeys(path[:1] for path, _, _ in seen.joined))
    starts = accumulate((width for _, _, width in seen.joined), initial=0)
    slots = [(path, start, start + width) for (path, _, width), start in zip(seen.joined, starts, strict=False)]
    rejoined = sorted(slots, key=lambda slot: (outer_keys.index(slot[0][:1]), [key_order(key) for key in slot[0]]))
    if rejoined == slots:
        return seen
    vector = seen.values[()]
    return Observed.of(join([vector.slice(start, stop) for _, start, stop in rejoined], "sort_keys"), seen.joined)


def dense_actor_critic(scope: Scope, seen: Observed, spec: DenseActorCritic, actions: Space) -> Heads:
    if not isinstance(actions, Box | Discrete) or not (spec.soft or isinstance(actions, Box)):
        raise ShapeError(f"this algorithm cannot act in the space {actions}")
    if spec.model:
        features = catalog_network(scope, seen, spec.model, spec.features).output
    else:
        features = seen.array("the actor").flatten().cast()
    size = math.prod(actions.shape)

    def keras_name(network: str, own_name: str) -> str:
        return f"{network}/dense" if spec.numbered else own_name

    x, actor = features, scope.inside("policy", "action_model" if spec.soft else "policy_model")
    for i, units in enumerate(spec.actor_hiddens):
        keras = keras_name("policy", f"action_{i + 1}" if spec.soft else f"actor_hidden_{i}")
        x = dense(x, actor.label(str(i), keras, f"action_{i}", "actor_hiddens"), units, spec.actor_activation)
        if spec.layer_norm:
            label = actor.label(f"{i}/norm", f"LayerNorm_{i}", f"LayerNorm_A_{i}", "exploration_config")
            x = layer_norm(x, label, scope.norm_epsilon())
    if spec.actor_hiddens or spec.soft or spec.numbered or scope.torch:
        label = actor.label("out", keras_name("policy", "action_out" if spec.soft else "actor_out"), "action_out")
        x = dense(x, label, distribution_width(actions) if spec.soft else size)
    if isinstance(actions, Box) and not spec.soft and (np.isfinite(actions.low) & np.isfinite(actions.high)).any():
        x = _into_bounds(actor, x, actions, spec.stores_bounds)

    for name in _CRITICS[: spec.critics]:
        critic = scope.inside(name, f"{name}_net" if spec.soft else f"{name}_model")
        network = name.replace("q", "critic")
        q = features if isinstance(actions, Discrete) else join([features, x.slice(0, size)])
        for i, units in enumerate(spec.critic_hiddens):
            label = critic.label(
                str(i), keras_name(network, f"{name}_hidden_{i}"), f"{name}_hidden_{i}", "critic_hiddens"
            )
            q = dense(q, label, units, spec.critic_activation)
        label = critic.label("out", keras_name(network, f"{name}_out"), f"{name}_out")
        dense(q, label, actions.n if isinstance(actions, Discrete) else 1)
    for name in spec.scalars:
        _scalar(scope, x, name)
    return Heads(x)


def _into_bounds(scope: Scope, x: Tensor, box: Box, stored: bool) -> Tensor:
    label = scope.label("bounds", "", "action_out_squashed") if stored else Label("scale_to_bounds")
    with x.tracer.layer(label, "Scale"):
        share = (x * 2.0).apply("sigmoid")
        if stored:
            return share * x.tracer.weight("range", x.width) + x.tracer.weight("low", x.width)
        return share * np.asarray(box.high - box.low, FLOAT) + np.asarray(box.low, FLOAT)


def _scalar(scope: Scope, beside: Tensor, name: str) -> None:
    with beside.tracer.layer(scope.label(name, name, name), "Variable"):
        beside.tracer.weight("scalar", *([1] if scope.torch else []))
