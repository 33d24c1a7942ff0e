"""Makes the test vectors of an export: one episode of plausible observations, with the NumPy run's answers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlmodel_studio.exports.runner import draw_noise
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Network, is_batched, next_state
from rlmodel_studio.network.layers import CATEGORICALS
from rlmodel_studio.network.numpy_run import NumpyRun
from rlmodel_studio.network.safety import noise_kinds
from rlmodel_studio.policy.actions import distribution_parts
from rlmodel_studio.policy.blueprint import Blueprint, TraceOptions
from rlmodel_studio.policy.build import filter_ranges, input_space
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.spaces.model import Box, Discrete, LengthKey, MultiDiscrete
from rlmodel_studio.spaces.structure import NamedLeaf, named_leaves

STEPS = 12
DRAWS = "draws_"  # prefix of the reference samples of a random output, all for the first step
DRAW_COUNT, DRAW_BATCH = 2048, 128
_WIDEST_BOUND = 1e5  # environments write huge numbers where they mean no bound
_REDRAWS = 20
MASKED = 1e6  # a logit this far below zero rules its action out


def make_episode(policy: Policy, network: Network, options: TraceOptions, in_float32: bool = False) -> dict[str, Array]:
    """Arrays whose first axis is time. With `in_float32`, doubles are drawn among those that float32 holds exactly."""
    random, run = np.random.default_rng(0), NumpyRun(network, policy.weights, seed=0)
    ranges = {} if options.bare else filter_ranges(policy.blueprint)
    observed = [
        leaf for leaf in named_leaves("obs", input_space(policy.blueprint, options)) if leaf.name in network.inputs
    ]
    actions, fed = (named_leaves(prefix, policy.action_space) for prefix in ("action", "prev_action"))
    carried = {name: np.zeros((1, *port.shape[1:]), port.dtype) for name, port in network.inputs.items()}
    carried |= network.initial_state

    def drawn_inputs() -> dict[str, Array]:
        drawn = {leaf.name: draw(leaf, ranges.get(leaf.path), random) for leaf in observed}
        if in_float32:
            drawn |= {name: x.astype(np.float32).astype(x.dtype) for name, x in drawn.items() if x.dtype == np.float64}
        for name, kind in noise_kinds(network).items():
            drawn[name] = draw_noise(kind, carried[name].shape, random)
        return drawn

    rows = []
    for _ in range(STEPS):
        for _ in range(_REDRAWS):
            inputs = carried | drawn_inputs()
            outputs, layers = run.with_layers(inputs)
            if not (
                is_near_tie(outputs["action_dist_inputs"][0], policy.blueprint) or _has_latent_tie(network, layers)
            ):
                break
        rows.append(inputs | outputs)
        following = {before.name: outputs[now.name] for before, now in zip(fed, actions, strict=True)}
        following |= next_state(outputs) | {"prev_reward": random.normal(size=1).astype(np.float32)}
        carried = {name: following.get(name, value) for name, value in carried.items()}
    return _as_episode(rows, run)


def episode_on(network: Network, weights: Mapping[str, Array], given: Mapping[str, Array]) -> dict[str, Array]:
    """The network's episode on these inputs, whose first axis is time."""
    run, state, rows = NumpyRun(network, weights, seed=0), network.initial_state, []
    for time in range(len(next(iter(given.values())))):
        inputs = {name: array[time : time + 1] for name, array in given.items()} | state
        outputs = {name: value for name, value in run(inputs).items() if is_batched(network.outputs[name].shape)}
        rows.append(inputs | outputs)
        state = {name: outputs[network.state_output(name)] for name in state}
    return _as_episode(rows, run)


def _as_episode(rows: list[dict[str, Array]], run: NumpyRun) -> dict[str, Array]:
    """The steps joined. A sampled action cannot be replayed, so its state is recorded instead, with many draws."""
    network = run.network
    episode = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
    state_outputs = {network.state_output(name) for name in network.initial_state}
    drawn_names = network.random_outputs
    if network.is_random:
        first = {name: np.repeat(episode[name][:1], DRAW_BATCH, axis=0) for name in network.inputs}
        drawn = [run(first) for _ in range(DRAW_COUNT // DRAW_BATCH)]
        for name in drawn_names:
            del episode[name]
            if name not in state_outputs:
                episode[DRAWS + name] = np.concatenate([outputs[name] for outputs in drawn])
    if "action_dist_inputs" in drawn_names:  # it draws inside the network, so only a state can be compared exactly
        return episode
    left_out = state_outputs if network.is_random else state_outputs | network.initial_state.keys()
    return {name: array for name, array in episode.items() if name not in left_out}


def draw(named: NamedLeaf, seen: tuple[Array, Array] | None, random: np.random.Generator) -> Array:
    """A batch of one. `seen` is the mean and deviation that a filter measured."""
    leaf = named.space
    if isinstance(leaf, Box) and "mask" in named.name.lower() and leaf.low.min() <= 0 and leaf.high.max() >= 1:
        value: Any = random.integers(2, size=leaf.low.size)
        value[random.integers(len(value))] = 1
    elif isinstance(leaf, Discrete | MultiDiscrete) and named.path and isinstance(named.path[-1], LengthKey):
        # A model may divide by the length, if its environment never gives an empty list.
        value = random.integers(1, leaf.n if isinstance(leaf, Discrete) else leaf.sizes[0], leaf.shape)
    elif isinstance(leaf, Discrete):
        value = leaf.start + random.integers(leaf.n, size=1)
    elif isinstance(leaf, MultiDiscrete):
        value = leaf.starts + random.integers(leaf.sizes)
    elif isinstance(leaf, Box):
        low, high = leaf.low.astype(np.float64), leaf.high.astype(np.float64)
        bounded = (np.abs(low) <= _WIDEST_BOUND) & (np.abs(high) <= _WIDEST_BOUND)
        value = np.where(
            bounded,
            random.uniform(np.where(bounded, low, 0), np.where(bounded, high, 0)),
            random.normal(size=leaf.shape),
        )
        value = np.clip(seen[0] + seen[1] * random.normal(size=leaf.shape) if seen else value, low, high)
        value = value if leaf.dtype.kind == "f" else value.round()
    else:
        value = random.integers(2, size=leaf.shape)
    return np.asarray(value).astype(leaf.dtype).reshape(1, *leaf.shape)


def unmasked_size(values: Array) -> float:
    return float(np.abs(values[values > -MASKED]).max(initial=0))


def is_near_tie(logits: Array, blueprint: Blueprint) -> bool:
    """Rounding alone could decide such an action, so it would make a poor test vector."""
    if blueprint.head.kind == "direct":
        return False
    for part in distribution_parts(blueprint.action_space):
        groups = np.split(logits[part.start : part.stop], np.cumsum(part.categories)[:-1]) if part.categories else ()
        if any(map(_is_tied, groups)):
            return True
    return False


def _has_latent_tie(network: Network, layers: dict[str, Array]) -> bool:
    latents = [layer for layer in network.layers if layer.type == CATEGORICALS and layer.name in layers]
    return any(_is_tied(group) for x in latents for group in layers[x.inputs[0]].reshape(x.output_shape or ()))


def _is_tied(logits: Array) -> bool:
    best = np.sort(logits)[-2:]
    return bool(len(best) == 2 and best[1] - best[0] <= 1e-4 * unmasked_size(logits))
