"""Plays a policy one step at a time, in the environment's own structures."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import next_state
from rlmodel_studio.network.numpy_run import NumpyRun
from rlmodel_studio.spaces.model import Dict, Discrete, Leaf, MultiDiscrete, Space, Tuple
from rlmodel_studio.spaces.structure import named_leaves, nest, pick

_NEXT_STEP = "Give the observation as the environment that the policy trained on gives it, with the same wrappers."


class Agent:
    """Keeps the policy's state between steps. Call `reset` when an episode starts."""

    def __init__(self, run: NumpyRun, observation_space: Space, action_space: Space) -> None:
        self._run, self._observation_space, self._action_space = run, observation_space, action_space
        self._observations = named_leaves("obs", observation_space)
        self._actions = named_leaves("action", action_space)
        self.reset()

    def reset(self) -> None:
        self._state = self._run.network.initial_state
        self._started = False

    def act(self, observation: Any, reward: float | None = None) -> Any:
        """The action for `env.step`. `reward` is that of the step before, for a policy that reads it."""
        inputs = dict(self._state)
        _check_parts(observation, self._observation_space, "obs")
        for leaf in self._observations:
            inputs[leaf.name] = checked_leaf(leaf.name, pick(observation, leaf.path), leaf.space, batched=False)
        if reward is None and self._started and "prev_reward" in self._run.network.inputs:
            raise StudioError(
                "reward", "this policy reads the reward of the step before", "Call act(observation, reward)."
            )
        inputs["prev_reward"] = np.array([reward if reward is not None and self._started else 0], np.float32)
        outputs = self._run(inputs)
        self._state, self._started = next_state(outputs), True
        return nest(
            self._action_space, {leaf.path: _native(outputs[leaf.name][0], leaf.space) for leaf in self._actions}
        )


def _native(value: Array, leaf: Leaf) -> Any:
    return int(value) if isinstance(leaf, Discrete) else np.asarray(value, leaf.dtype)


def _check_parts(value: Any, space: Space, name: str) -> None:
    if not isinstance(space, Tuple | Dict):
        return
    parts = space.parts if isinstance(space, Dict) else dict(enumerate(space.parts))
    if isinstance(space, Dict) and not (isinstance(value, Mapping) and value.keys() == parts.keys()):
        found = f"the keys {list(value)}" if isinstance(value, Mapping) else f"the type {type(value).__name__}"
        raise StudioError(name, f"it has {found}, but the policy takes a dict with the keys {list(parts)}", _NEXT_STEP)
    if isinstance(space, Tuple) and not (isinstance(value, tuple | list) and len(value) == len(parts)):
        found = f"a {type(value).__name__}" + (f" of {len(value)}" if isinstance(value, tuple | list) else "")
        raise StudioError(name, f"it is {found}, but the policy takes a tuple of {len(parts)}", _NEXT_STEP)
    for key, part in parts.items():
        _check_parts(value[key], part, f"{name}_{key}")


def checked_leaf(name: str, value: Any, leaf: Leaf, batched: bool) -> Array:
    """A batch in the space's dtype. What would be reshaped, rounded or one-hot encoded as nothing is refused."""
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise StudioError(name, f"it is not an array of numbers, and the policy takes {leaf}", _NEXT_STEP)
    array = array if batched else array[np.newaxis]
    if array.ndim == 0 or array.shape[1:] != leaf.shape:
        raise StudioError(name, f"it has shape {array.shape[1:]}, but the policy takes shape {leaf.shape}", _NEXT_STEP)
    with np.errstate(all="ignore"):
        converted = array.astype(leaf.dtype, copy=False)
    fits = leaf.dtype.kind == "f" or np.array_equal(converted, array)
    if fits and isinstance(leaf, Discrete | MultiDiscrete):
        starts, sizes = (leaf.start, leaf.n) if isinstance(leaf, Discrete) else (leaf.starts, leaf.sizes)
        offsets = converted.reshape(len(array), -1).astype(np.int64) - starts
        fits = bool(((offsets >= 0) & (offsets < sizes)).all())
    if not fits:
        raise StudioError(name, f"it holds values that are not in {leaf}", _NEXT_STEP)
    if leaf.dtype.kind == "f" and np.isnan(converted).any():
        raise StudioError(name, "it holds NaN, for which the policy has no action", _NEXT_STEP)
    return converted
