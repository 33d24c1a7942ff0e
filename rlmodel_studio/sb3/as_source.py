"""An agent as the source of weights for an RLlib policy."""

import re
from dataclasses import replace

import numpy as np

from rlmodel_studio.exports.episodes import make_episode
from rlmodel_studio.policy.blueprint import TraceOptions
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.sb3.model import Sb3Policy
from rlmodel_studio.sb3.networks import AgentSpec
from rlmodel_studio.sb3.preprocessing import is_image
from rlmodel_studio.spaces.model import encoded_size
from rlmodel_studio.transfer.blocks import Net, Standardizer
from rlmodel_studio.transfer.carrying import LOG_STD, values_of, with_note, with_values
from rlmodel_studio.transfer.nets import policy_net

_Q_LAYER = re.compile(r"critic\.qf([01])\.(\d+)")


def agent_net(policy: Policy, stored: Sb3Policy) -> Net:
    """Its layers under RLlib's roles, with what `transfer.carrying` needs to make them act as here."""
    spec = policy.blueprint
    assert isinstance(spec, AgentSpec)
    normalizer = spec.normalizer
    net = _with_q_roles(policy_net(policy, stored.tensors), spec)
    is_dense = all(block.kind in ("dense", "LSTM") for block in net.blocks.values() if block.after == ())
    standardizer = _standardizer(spec) if is_dense and stored.goal_space is None else None
    net = replace(net, is_foreign=True, standardizer=standardizer, filtered=bool(normalizer and normalizer.moments))
    if spec.uses_sde:
        net = _with_plain_noise(net, policy)
    value = next((block for block in net.blocks.values() if block.role == "value"), None)
    if normalizer and normalizer.scales_rewards and value:
        net = with_values(net, value, {part: x * normalizer.reward_scale for part, x in values_of(net, value).items()})
    elif normalizer and normalizer.scales_rewards and spec.family != "search":
        net = with_note(net, "The source's Q-values are for normalised rewards, and have to be learnt again.")
    return replace(net, notes=(*net.notes, *_what_is_left(policy, spec, stored)))


def _with_q_roles(net: Net, spec: AgentSpec) -> Net:
    """The Q networks of SAC, TD3 and DDPG in order. They read the observation, and then the action."""
    blocks, before = dict(net.blocks), dict[str, str]()
    for name, block in net.blocks.items():
        if named := _Q_LAYER.fullmatch(name):
            q, depth = "twin_q" if named[1] == "1" else "q", int(named[2]) // 2
            is_head = f"critic.qf{named[1]}.{int(named[2]) + 2}" not in blocks
            hidden, head = (f"actor/{depth}", "logits") if spec.family == "soft" else (str(depth), "out")
            blocks[name] = replace(
                block,
                role=f"{q}/{head if is_head else hidden}",
                after=(before[q],) if q in before else (),
                is_head=is_head,
                settings={"activation": "linear" if is_head else spec.activation},
            )
            before[q] = name
    return replace(net, blocks=blocks)


def _standardizer(spec: AgentSpec) -> Standardizer | None:
    """The normaliser over the one vector that the first layers read. None if they read something else."""
    normalizer, means, deviations = spec.normalizer, [], []
    moments = normalizer.moments if normalizer else {}
    for part in spec.extraction.parts:
        size, own = encoded_size(part.leaf), moments.get(() if part.key is None else (part.key,))
        if is_image(part.leaf) or (own and own.mean.ndim > 1 and own.mean.shape != part.leaf.shape):
            return None
        # Behind a frame stack, each frame has the same statistics.
        means.append(np.resize(own.mean if own else 0.0, size))
        deviations.append(np.resize(np.sqrt(own.variance + normalizer.epsilon) if own and normalizer else 1.0, size))
    count = max((round(each.count_seen) for each in moments.values()), default=0)
    clip = normalizer.clip if normalizer and moments and np.isfinite(normalizer.clip) else None
    return Standardizer(np.concatenate(means), np.concatenate(deviations), count, clip)


def _with_plain_noise(net: Net, policy: Policy) -> Net:
    """RLlib has no gSDE, so the deviation becomes the one that it has on average."""
    noise = next(block for block in net.blocks.values() if block.role == "noise")
    head = next(block for block in net.blocks.values() if block.is_head and block.side == "actor")
    log_std = make_episode(policy, policy.network, TraceOptions())["action_dist_inputs"][:, head.outputs :].mean(axis=0)
    net = with_values(net, replace(noise, role=LOG_STD, after=(head.name,)), {"vector": log_std.astype(np.float64)})
    return with_note(net, "RLlib has no gSDE. It explores with independent noise of about the same deviation.")


def _what_is_left(policy: Policy, spec: AgentSpec, stored: Sb3Policy) -> list[str]:
    """What the user has to see to, because no weight can hold it."""
    parts, wrappers, notes = spec.extraction.parts, policy.provenance.wrappers, []
    if names := [wrapper.name for wrapper in (*wrappers.left_to_caller, *wrappers.held)]:
        notes.append(f"The source trained behind {', '.join(names)}. Wrap the target's environment in the same way.")
    if spec.extraction.scales_images and any(is_image(part.leaf) for part in parts):
        notes.append("The source divides images by 255 before its first layer. The target's environment must do so.")
    keys = [part.key or "" for part in parts]
    if keys != sorted(keys):
        notes.append(f"The source joins its observation in the order {', '.join(keys)}, and RLlib sorts the keys.")
    if stored.goal_space:
        notes.append("The source reads one vector: the observation, and then the desired goal.")
    if stored.is_masked:
        notes.append("The source masks its actions. The target has to do that in a module of your own.")
    if "actor.mu.0.weight" in spec.shapes and spec.family == "soft":
        notes.append(f"The source clips its mean at ±{spec.mean_limit:g} before the tanh, and the target does not.")
    return notes
