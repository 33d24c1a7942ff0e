"""An environment as one policy would meet it in the field: with noisy sensors, a dead one, or late actions."""

from collections import deque
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rlmodel_studio.environments.game import About, Game, Spaces, Turn
from rlmodel_studio.environments.inputs import Input
from rlmodel_studio.environments.team import Team
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.spaces.model import Box
from rlmodel_studio.spaces.structure import NamedLeaf, Path, pick

_NOISE_STREAM = 1  # With the environment's own seed, both would draw the same numbers.


@dataclass(frozen=True)
class Disturbance:
    """What is done to the agents of the lead policy."""

    noise: tuple[tuple[NamedLeaf, Array], ...] = ()  # leaves, with the deviation of each of their numbers
    frozen: tuple[Input, Array] | None = None  # an input, and the value that it keeps
    delay: int = 0  # in an agent's own moves; until its first action arrives, that one is taken


class Disturbed:
    """A game with a disturbance, behind the `Game` protocol."""

    def __init__(self, game: Game, team: Team, disturbance: Disturbance) -> None:
        self._game, self._team, self._disturbance = game, team, disturbance
        self._begin(0)

    @property
    def about(self) -> About:
        return self._game.about

    @about.setter
    def about(self, about: About) -> None:
        self._game.about = about

    def reset(self, seed: int) -> Turn:
        self._begin(seed)
        return self._as_seen(self._game.reset(seed))

    def step(self, actions: dict[str, Any]) -> Turn:
        turn = self._game.step({agent: self._arriving(agent, action) for agent, action in actions.items()})
        for agent in turn.left:
            self._under_way.pop(agent, None)
        return self._as_seen(turn)

    def spaces(self, agent: str) -> Spaces:
        return self._game.spaces(agent)

    def policy_of(self, agent: str) -> str | None:
        if agent not in self._mapped:  # A mapping may draw lots, and must be asked once.
            self._mapped[agent] = self._game.policy_of(agent)
        return self._mapped[agent]

    def action_mask(self) -> Array | None:
        return self._game.action_mask()

    def frame(self) -> Array | None:
        return self._game.frame()

    def _begin(self, seed: int) -> None:
        self._random = np.random.default_rng([seed, _NOISE_STREAM])
        self._under_way: dict[str, deque[Any]] = {}
        self._mapped: dict[str, str | None] = {}
        self._leads: dict[str, bool] = {}

    def _is_lead(self, agent: str) -> bool:
        if agent not in self._leads:
            self._leads[agent] = self._team.seat(agent, self).name == self._team.lead_name
        return self._leads[agent]

    def _arriving(self, agent: str, action: Any) -> Any:
        if not self._disturbance.delay or not self._is_lead(agent):
            return action
        under_way = self._under_way.setdefault(agent, deque(maxlen=self._disturbance.delay + 1))
        under_way.append(action)
        return deepcopy(under_way[0])  # The first is taken several times, and an environment may scale it in place.

    def _as_seen(self, turn: Turn) -> Turn:
        observations = dict(turn.observations)
        for agent in sorted(observations) if not turn.is_last else ():
            if self._is_lead(agent):
                observations[agent] = self._sensed(observations[agent])
        return replace(turn, observations=observations)

    def _sensed(self, observation: Any) -> Any:
        for leaf, deviation in self._disturbance.noise:
            assert isinstance(leaf.space, Box)
            noise = deviation * self._random.standard_normal(leaf.space.shape)
            noisy = _with_noise(np.asarray(pick(observation, leaf.path)), noise, leaf.space)
            observation = _with_part(observation, leaf.path, noisy)
        if self._disturbance.frozen:
            frozen, value = self._disturbance.frozen
            part = np.array(pick(observation, frozen.leaf.path), frozen.leaf.space.dtype)
            part[frozen.index] = value
            observation = _with_part(observation, frozen.leaf.path, part)
        return observation


def _with_noise(values: Array, noise: Array, box: Box) -> Array:
    """The sum. Whole numbers, such as pixels, stay whole and within their bounds."""
    noisy = values + noise
    if box.dtype.kind != "f":
        noisy = np.clip(np.rint(noisy), np.minimum(box.low, values), np.maximum(box.high, values))
    return np.asarray(noisy, box.dtype)


def _with_part(value: Any, path: Path, part: Any) -> Any:
    """A copy of a nested value, with another part at this path."""
    if not path:
        return part
    inner = _with_part(value[path[0]], path[1:], part)
    if isinstance(value, Mapping):
        return {**value, path[0]: inner}
    return tuple(inner if index == path[0] else item for index, item in enumerate(value))
