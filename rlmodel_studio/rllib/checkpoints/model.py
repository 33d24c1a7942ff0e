"""What a checkpoint holds, in one shape for every release."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.rllib.checkpoints.saved_classes import SavedClass
from rlmodel_studio.rllib.checkpoints.saved_code import SavedCode
from rlmodel_studio.spaces.model import Space

DEFAULT_POLICY = "default_policy"
NO_WEIGHTS = "it has no weights, so it is a fixed policy whose actions are in its code"
UNSET = ...  # in `overridden`: the algorithm's config lacks the key
Version = tuple[int, ...]
Stack = Literal["old", "new"]
Framework = Literal["tf", "tf2", "torch"]


@dataclass(frozen=True)
class RunningStats:
    count: int
    mean: Array
    squared_deviations: Array  # their sum; some releases call it `std_array`
    zero_until_two: bool = False  # the variance of a single sample is 0, not its square

    @property
    def deviation(self) -> Array:
        if self.count > 1:
            return np.asarray(np.sqrt(np.maximum(self.squared_deviations, 0) / (self.count - 1)))
        return np.asarray(np.zeros_like(self.mean) if self.zero_until_two else np.abs(self.mean))


@dataclass(frozen=True)
class FilterState:
    """A MeanStdFilter: one set of statistics, or one per leaf of a nested observation."""

    stats: tuple[RunningStats, ...]
    subtract_mean: bool = True
    divide_by_std: bool = True
    clip: float | None = None

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(part.mean).all() and np.isfinite(part.deviation).all() for part in self.stats)


@dataclass(frozen=True)
class Connector:
    name: str  # the class's own name for one of Ray's; the full dotted name for any other
    options: dict[str, Any] = field(default_factory=dict)  # empty where the release does not save them
    filters: dict[str | None, FilterState] = field(default_factory=dict)  # by agent id; None for a single agent
    saved_class: SavedClass | None = field(default=None, compare=False, repr=False)  # if an upgrade wrote it


@dataclass(frozen=True, kw_only=True)
class StoredPolicy:
    """One policy or module. With no tensors it describes the network that a config would build."""

    id: str = DEFAULT_POLICY
    release: str | None
    algorithm: str | None
    stack: Stack
    framework: Framework
    config: dict[str, Any]  # the algorithm's, with this policy's overrides
    # Whether the algorithm's config was found. Only then does a key that it lacks have its default value.
    has_config: bool = True
    overridden: dict[str, Any] = field(default_factory=dict)  # the algorithm's own value of each key that differs here
    # Of a policy that was saved alone: keys that it may have overridden, so that the algorithm's own value is lost.
    obscured: tuple[str, ...] = ()
    model_config: dict[str, Any]
    observation_space: Space | None  # the environment's own; None where unknown
    action_space: Space | None
    spaces_from: str | None = None  # the environment whose spaces stand in for those that were not saved
    model_space: Space | None = None  # what the network takes, after preprocessors or connectors
    tensors: dict[str, Array] = field(default_factory=dict)  # named "0", "1", ... where a bare list was saved
    class_name: str = ""  # of the Policy or RLModule
    saved_class: SavedClass | None = field(default=None, compare=False, repr=False)  # if an upgrade wrote it
    catalog_name: str = ""
    classes: dict[str, SavedCode] = field(default_factory=dict)  # that were saved around the network, by their role
    filter: FilterState | None = None  # of a Policy's sampler
    # An EnvRunner's two pipelines. None where a Policy's sampler ran instead, with preprocessors.
    observation_connectors: tuple[Connector, ...] | None = None
    action_connectors: tuple[Connector, ...] = ()
    sampler_connectors: tuple[Connector, ...] = ()  # both pipelines of a Policy's sampler, which has them from Ray 2.3
    # The agents that it may have served, with their observation spaces and their action spaces.
    agents: dict[str, Space] = field(default_factory=dict)
    agent_actions: dict[str, Space] = field(default_factory=dict)
    era: tuple[Version, Version] = ((0,), (99,))  # the first and last release that write files of this layout
    assumptions: tuple[str, ...] = ()  # what the reader had to take on trust
    missing: str | None = None  # why there are no weights

    @property
    def is_fixed(self) -> bool:
        """Whether it was saved whole and has no weights, as a random or rule-based opponent is."""
        return self.missing == NO_WEIGHTS

    @property
    def has_saved_spaces(self) -> bool:
        return bool(self.observation_space and self.action_space) and self.spaces_from is None

    @property
    def algorithm_config(self) -> dict[str, Any]:
        """The config without this policy's overrides, which a sampler without connectors goes by."""
        own = {key: value for key, value in self.config.items() if key not in self.overridden}
        return own | {key: value for key, value in self.overridden.items() if value is not UNSET}

    @property
    def filters(self) -> dict[str | None, FilterState]:
        """The filter statistics that may belong to this policy, by agent id."""
        if self.filter:
            return {None: self.filter}
        states = {agent: s for c in self.observation_connectors or () for agent, s in c.filters.items()}
        return {agent: state for agent, state in states.items() if agent is None or agent in self.agents}


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    path: str  # the folder or file that was read, which may lie above or below the one asked for
    kind: Literal["algorithm", "policy", "module", "weights"]
    release: str | None
    algorithm: str | None
    iteration: int | None = None
    timesteps: int | None = None
    config: dict[str, Any] = field(default_factory=dict)
    policies: dict[str, StoredPolicy]
    notes: tuple[str, ...] = ()

    @property
    def env(self) -> str | None:
        return env if isinstance(env := self.config.get("env"), str) else None
