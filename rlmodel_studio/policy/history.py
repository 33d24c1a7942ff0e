"""Past actions and rewards as inputs of the network."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Label
from rlmodel_studio.network.layers import MAX_STATE_VALUES, has_started, one_hot, window
from rlmodel_studio.network.tracing import FLOAT, ShapeError, Tensor, Tracer, concat
from rlmodel_studio.policy.actions import ActionHead, policy_side
from rlmodel_studio.policy.observed import Observed
from rlmodel_studio.spaces.model import Box, Dict, Discrete, Leaf, MultiDiscrete, Space, encoded_size
from rlmodel_studio.spaces.structure import Path, leaves, named_leaves

ORIGINAL_KEY = "_orig_obs"
RewardLimit = float | Literal["sign"] | None  # how a reward is clipped before the network reads it


@dataclass(frozen=True)
class History:
    """How many past actions and rewards are read. As a step, it puts them beside the observation."""

    actions: int = 0
    rewards: int = 0
    one_hot: bool = True  # else a discrete action is read as a number
    late_buffer: int | None = None  # the length of a buffer that is read one step late, and around its end

    def apply(self, seen: Observed, past: "Past") -> Observed:
        # The sorted order of these keys puts the observation first, then actions, then rewards.
        parts = {ORIGINAL_KEY: seen}
        if self.actions:
            parts["prev_n_actions"] = Observed.of(past.actions(self, starts_at_zero=False))
        if self.rewards:
            parts["prev_n_rewards"] = Observed.of(past.rewards(self))
        values = {(key, *path): x for key, part in parts.items() for path, x in part.values.items()}
        return Observed(Dict({key: part.space for key, part in parts.items()}), values)


class Past:
    """The earlier actions and rewards of an episode, for steps and networks that read them.

    The policy remembers its own actions, as it did in training, unless they are `fed` by the caller.
    """

    def __init__(
        self, tracer: Tracer, action_space: Space, head: ActionHead, reward_limit: RewardLimit, fed: bool
    ) -> None:
        self._tracer, self._head, self._reward_limit, self._fed = tracer, head, reward_limit, fed
        self._leaves = named_leaves("prev_action", action_space)
        self._remembered: list[Tensor] = []
        self._one_hot = True

    def actions(self, history: History, starts_at_zero: bool) -> Tensor:
        """The last actions, encoded, oldest first. Before the first step each is action 0, or else all zeros."""
        self._one_hot = history.one_hot
        return _as_sampled(partial(self._actions, starts_at_zero=starts_at_zero), history.actions, history.late_buffer)

    def rewards(self, history: History) -> Tensor:
        return _as_sampled(self._rewards, history.rewards, history.late_buffer)

    def _actions(self, count: int, starts_at_zero: bool) -> Tensor:
        start = np.concatenate([self._before_start(leaf.space, starts_at_zero) for leaf in self._leaves])
        if count * len(start) > MAX_STATE_VALUES:
            raise ShapeError(f"its past actions are more than the limit of {MAX_STATE_VALUES:,} values")
        if not self._fed:
            self._remembered.append(self._tracer.state(np.tile(start, count), _meaning(count, "own action")))
            return self._remembered[-1]
        meaning = "the action that the environment got at the step before; ignored at the first step"
        given = {
            leaf.path: self._tracer.input(leaf.name, leaf.space.shape, _dtype(leaf.space), meaning)
            for leaf in self._leaves
        }
        started = has_started(self._tracer)
        with self._tracer.layer(Label("encode_prev_action"), "Encode"):
            own = {leaf.path: policy_side(given[leaf.path], leaf.space, self._head) for leaf in self._leaves}
            offset = (self._encoded(own) - start) * started
        return window(offset, count, _meaning(count - 1, "earlier action")) + np.tile(start, count)

    def _rewards(self, count: int) -> Tensor:
        meaning = "the reward of the step before; 0 at the first step"
        reward, limit = self._tracer.input("prev_reward", (), FLOAT, meaning).reshape(1), self._reward_limit
        with self._tracer.layer(Label("clip_reward", config_key="clip_rewards"), "Clip"):
            if limit == "sign":
                reward = (reward * 1e30).clip(-1.0, 1.0)
            elif limit is not None:
                reward = reward.clip(-limit, limit)
        return window(reward, count, _meaning(count - 1, "earlier reward"))

    def remember(self, own: dict[Path, Tensor]) -> None:
        """Takes the action as the policy chose it: neither unsquashed nor clipped."""
        for state in self._remembered:
            newest = self._encoded(own)
            older = [state.slice(newest.width, state.width)] if state.width > newest.width else []
            self._tracer.remember(state, concat([*older, newest]))

    def _encoded(self, own: dict[Path, Tensor]) -> Tensor:
        parts = [(own[leaf.path], self._groups(leaf.space)) for leaf in self._leaves]
        return concat([one_hot(x, [range(n) for n in sizes]) if sizes else x.flatten().cast() for x, sizes in parts])

    def _groups(self, leaf: Leaf) -> tuple[int, ...]:
        """The sizes of the leaf's one-hot groups, if it has any."""
        sizes = (leaf.n,) if isinstance(leaf, Discrete) else leaf.sizes if isinstance(leaf, MultiDiscrete) else ()
        return sizes if self._one_hot else ()

    def _before_start(self, leaf: Leaf, starts_at_zero: bool) -> Array:
        sizes = self._groups(leaf)
        start = np.zeros(sum(sizes) or math.prod(leaf.shape), FLOAT)
        if starts_at_zero and sizes:
            start[np.cumsum([0, *sizes[:-1]])] = 1
        return start


def encoded_action_width(space: Space, one_hot: bool) -> int:
    """How many inputs one past action takes."""
    return sum(encoded_size(leaf) if one_hot else math.prod(leaf.shape) for _, leaf in leaves(space))


def _as_sampled(last: Callable[[int], Tensor], count: int, late_buffer: int | None) -> Tensor:
    """The last `count` steps, as the sampler read them.

    Read late, a window misses the newest step; if it fills the whole buffer, that step comes first instead.
    """
    if late_buffer is None or late_buffer == 1:
        return last(count)
    length = min(count + 1, late_buffer)
    steps = last(length)
    newest_at = steps.width - steps.width // length
    older = steps.slice(0, newest_at)
    return older if count < late_buffer else concat([steps.slice(newest_at, steps.width), older])


def _dtype(leaf: Leaf) -> np.dtype[np.generic]:
    return FLOAT if leaf.dtype.kind == "f" else leaf.dtype if isinstance(leaf, Box) else np.dtype(np.int64)


def _meaning(count: int, what: str) -> str:
    return f"the last {what}" if count == 1 else f"the last {count} {what}s, oldest first"
