"""Rounds each kernel of a policy for the values that it gets in some episodes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rlmodel_studio.environments.recordings import Recording
from rlmodel_studio.exports.episodes import draw
from rlmodel_studio.exports.precision.kernels import kernel_paths, rounded_weights
from rlmodel_studio.exports.precision.rounding import SmallKernel, relative_error, rounded_kernel
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Node, Shape
from rlmodel_studio.network.numpy_run import make_table
from rlmodel_studio.policy.build import filter_ranges
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.progress import Progress, no_progress
from rlmodel_studio.spaces.structure import named_leaves

_STEPS = (256, 2000)  # the fewest and the most; between them, as many as this many multiply-adds allow:
_WORK = 2e10
_MOST_VALUES = 2**23  # of the inputs that are kept for one kernel
_BATCH = 32
# A kernel that rounding changes more stays in float32. That happens where its inputs differ widely in size.
_LARGEST_ERROR = 0.05


@dataclass(frozen=True)
class Rounding:
    """A policy's small kernels by role, and the layers that rounding would have changed too much."""

    kernels: dict[str, SmallKernel]
    kept_layers: tuple[str, ...]

    def applied_to(self, policy: Policy) -> Policy:
        """The policy that computes what the small export does."""
        return replace(policy, weights=rounded_weights(policy.network, policy.weights, self.kernels), reference=None)


def steps_to_calibrate(policy: Policy) -> int:
    return int(np.clip(_WORK / (sum(layer.multiply_adds for layer in policy.network.layers) or 1), *_STEPS))


def calibrate(
    policy: Policy, precision: str, recordings: Sequence[Recording], progress: Progress = no_progress
) -> Rounding:
    network, random = policy.network, np.random.default_rng(0)
    paths, total = kernel_paths(network), sum(len(next(iter(each.values()))) for each in recordings)
    seen: dict[int, list[Array]] = {index: [] for index in paths}
    for steps, values in _node_values(policy, recordings):
        for index in paths:
            node = network.nodes[index]
            shape = network.nodes[node.inputs[1]].shape
            rows = np.clip(_MOST_VALUES / math.prod(shape[:-1]), _STEPS[0], 2 * _STEPS[1]) * steps / total
            count = int(rows + random.random())
            seen[index].append(_some_rows(node, values[node.inputs[0]], shape, count, random))

    kernels, kept = {}, []
    for done, (index, path) in enumerate(paths.items()):
        layer = network.nodes[index].layer or path.role
        progress(done / len(paths), f"Rounding {layer}")
        kernel, inputs = path.as_kernel(policy.weights[path.role]), np.concatenate(seen.pop(index))
        inputs = inputs[np.isfinite(inputs).all(1)]
        small = rounded_kernel(kernel, inputs, precision)
        if len(inputs) and relative_error(kernel, small, inputs) <= _LARGEST_ERROR:
            kernels[path.role] = small
        else:
            kept.append(layer)
    return Rounding(kernels, tuple(dict.fromkeys(kept)))


def drawn_recording(policy: Policy, steps: int, seed: int) -> Recording:
    """Observations from the space, or from where its filter saw them, for a policy whose environment does not run."""
    random, ranges = np.random.default_rng(seed), filter_ranges(policy.blueprint)
    observations = {
        leaf.name: np.concatenate([draw(leaf, ranges.get(leaf.path), random) for _ in range(steps)])
        for leaf in named_leaves("obs", policy.observation_space)
    }
    return observations | {"prev_reward": random.normal(size=steps).astype(np.float32)}


def _node_values(policy: Policy, recordings: Sequence[Recording]) -> Iterator[tuple[int, list[Any]]]:
    """The number of steps and every node's value, for a stretch at a time. A policy with memory carries its own."""
    network, table = policy.network, make_table(seed=0)
    stored, stretch = network.stored_values(policy.weights), 1 if network.initial_state else _BATCH
    for recording in recordings:
        state, length = network.initial_state, len(next(iter(recording.values())))
        given = {name: np.asarray(recording[name], x.dtype) for name, x in network.inputs.items() if name not in state}
        for start in range(0, length, stretch):
            inputs = state | {name: rows[start : start + stretch] for name, rows in given.items()}
            with np.errstate(all="ignore"):
                values = network.evaluate(table, inputs, stored)
            state = {name: values[network.outputs[network.state_output(name)].node] for name in state}
            yield min(stretch, length - start), values


def _some_rows(product: Node, x: Array, kernel_shape: Shape, count: int, random: np.random.Generator) -> Array:
    """Up to `count` rows of what one output is computed from: vectors, or patches of an image."""
    places: Shape = x.shape[:-1]
    if product.op == "conv2d":
        pads, (down, across) = product.settings["pads"], product.settings["strides"]
        padded = np.pad(x, ((0, 0), pads[:2], pads[2:], (0, 0)))
        patches = np.lib.stride_tricks.sliding_window_view(padded, kernel_shape[:2], axis=(1, 2))[:, ::down, ::across]
        x, places = np.moveaxis(patches, 3, -1), patches.shape[:3]
    chosen = random.choice(math.prod(places), min(count, math.prod(places)), replace=False)
    rows = x[np.newaxis][np.unravel_index(chosen, (1, *places))]
    return rows.reshape(len(chosen), math.prod(kernel_shape[:-1]))
