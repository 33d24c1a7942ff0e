"""The steps that stand for what Stable-Baselines3 and the Zoo put around an environment."""

from dataclasses import dataclass

import numpy as np

from rlmodel_studio.network.graph import Label
from rlmodel_studio.network.layers import window
from rlmodel_studio.network.tracing import FLOAT, Tensor, concat
from rlmodel_studio.policy.history import Past
from rlmodel_studio.policy.observed import Observed
from rlmodel_studio.spaces.model import Box, MultiBinary
from rlmodel_studio.spaces.structure import Path, with_leaves


def _changed(seen: Observed, values: dict[Path, Tensor]) -> Observed:
    spaces = {path: Box.unbounded(x.shape[1:], x.dtype) for path, x in values.items()}
    return Observed(with_leaves(seen.space, spaces), seen.values | values)


@dataclass(frozen=True)
class TimeFeature:
    """Appends the share of the episode that is left."""

    path: Path
    limit: int

    def apply(self, seen: Observed, past: Past) -> Observed:
        x = seen.values[self.path]
        steps = x.tracer.state(np.zeros(1, FLOAT), "the number of steps so far")
        x.tracer.remember(steps, steps + 1.0)
        with x.tracer.layer(Label("time_feature", config_key="env_wrapper"), "TimeFeature"):
            x = x if x.dtype.kind == "f" else x.cast()
            longer = concat([x, (1.0 - steps / self.limit).cast(x.dtype)])
        return _changed(seen, {self.path: longer})


@dataclass(frozen=True)
class AsFloats:
    """Says that these leaves, which a normaliser has changed, now hold floats."""

    paths: tuple[Path, ...]

    def apply(self, seen: Observed, past: Past) -> Observed:
        return _changed(seen, {path: seen.values[path] for path in self.paths})


@dataclass(frozen=True)
class FrameStack:
    """VecFrameStack: the newest frame is last, and those before the episode's start are zeros."""

    count: int
    axes: tuple[tuple[Path, int], ...]

    def apply(self, seen: Observed, past: Past) -> Observed:
        meaning = f"the last {self.count - 1} observations, oldest first"
        stacks = {path: window(seen.values[path].cast(), self.count, meaning, axis) for path, axis in self.axes}
        return _changed(seen, stacks)


@dataclass(frozen=True)
class JoinGoal:
    """HER before 1.1 gives the policy one vector: the observation, and then the goal."""

    def apply(self, seen: Observed, past: Past) -> Observed:
        parts = [seen.values[key,] for key in ("observation", "desired_goal")]
        with parts[0].tracer.layer(Label("join_goal"), "Concatenate"):
            return Observed.of(concat([part.cast() for part in parts]))


@dataclass(frozen=True)
class Bits:
    """Gives choices between 0 and 1 as a MultiBinary action."""

    space: MultiBinary
    as_floats: bool

    def apply(self, action: dict[str, Tensor]) -> dict[str, Tensor]:
        with action["action"].tracer.layer(Label("bits"), "Action"):
            bits = action["action"].reshape(*self.space.shape)
            return {"action": bits.cast() if self.as_floats else bits}
