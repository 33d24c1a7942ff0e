"""A policy's blueprint: everything that decides its network, from raw observation to the action for `env.step`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Protocol

from rlmodel_studio.network.tracing import Tensor, Tracer
from rlmodel_studio.policy.actions import ActionHead
from rlmodel_studio.policy.history import Past, RewardLimit
from rlmodel_studio.policy.observed import Observed
from rlmodel_studio.spaces.model import Space


class ObservationStep(Protocol):
    """A change to the observation before the network reads it."""

    def apply(self, seen: Observed, past: Past) -> Observed: ...


class ActionStep(Protocol):
    """A change to the action after the head has chosen it. The leaves keep their names."""

    @property
    def space(self) -> Space:
        """The space of the actions that this step gives."""

    def apply(self, action: dict[str, Tensor]) -> dict[str, Tensor]: ...


@dataclass(frozen=True)
class Heads:
    """What the layers with weights give."""

    output: Tensor  # distribution inputs, Q-values, or the action itself
    value: Tensor | None = None
    chosen: tuple[Tensor, ...] = ()  # each leaf of the action, where a custom model chooses it in its own way


@dataclass
class LayerNames:
    """Where the framework keeps each layer, by role, in the order in which a nameless list holds them."""

    stored: dict[str, str] = field(default_factory=dict)
    order: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Blueprint(ABC):
    """A reader subclasses it with what its layers need, and writes `body`. All the rest is shared."""

    observation_space: Space
    steps: tuple[ObservationStep, ...]
    action_space: Space  # in which the head chooses
    head: ActionHead
    action_steps: tuple[ActionStep, ...] = ()
    reward_limit: RewardLimit = None

    @abstractmethod
    def body(self, seen: Observed, past: Past, names: LayerNames) -> Heads:
        """Traces the layers between the steps and the head, and enters in `names` where each is stored."""

    @property
    def lstm_gate(self) -> str:
        """The function that an LSTM's gates use, which weights from elsewhere must share."""
        return "sigmoid"

    @property
    def env_action_space(self) -> Space:
        return self.action_steps[-1].space if self.action_steps else self.action_space

    def past(self, tracer: Tracer, fed: bool = False) -> Past:
        return Past(tracer, self.action_space, self.head, self.reward_limit, fed)


@dataclass(frozen=True)
class TraceOptions:
    """The variants in which a policy can be run or exported."""

    sample: bool = False
    feed_prev_action: bool = False
    actor_only: bool = False
    bare: bool = False
