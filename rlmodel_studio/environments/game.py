"""What the studio asks of an environment, wherever it runs and however many agents it has."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.spaces.model import Space

LONE_AGENT = ""  # the id of the agent in an environment that has no others
Spaces = tuple[Space | None, Space | None]  # of observations and of actions; None where the environment does not say


@dataclass(frozen=True)
class About:
    """What is known of an environment once it is made."""

    name: str  # of the one that runs, which is a later version if the one asked for is retired
    config: dict[str, Any] = field(default_factory=dict)  # what it was made with
    notes: tuple[str, ...] = ()  # what a reader of its results should know
    has_agents: bool = False
    fps: float | None = None
    step_limit: int | None = None


@dataclass(frozen=True)
class Turn:
    """What a reset or a step gave, by agent."""

    observations: dict[str, Any]  # of those who act next
    rewards: dict[str, float] = field(default_factory=dict)
    left: list[str] = field(default_factory=list)  # those whose memory ends here
    is_last: bool = False


def without_frames(about: About, reason: str) -> About:
    """An episode is worth watching even where the environment fails to draw."""
    return replace(about, notes=(*about.notes, f"It cannot draw its frames: {reason.rstrip('.')}."))


class Game(Protocol):
    """An environment that is running. Whatever goes wrong in it is a StudioError."""

    about: About

    def reset(self, seed: int) -> Turn: ...

    def step(self, actions: dict[str, Any]) -> Turn: ...

    def spaces(self, agent: str) -> Spaces: ...

    def policy_of(self, agent: str) -> str | None:
        """The id of the policy that the user's code gives an agent in this episode, if it has a mapping."""

    def action_mask(self) -> Array | None:
        """What its `action_masks()` gives now, if it has that method."""

    def frame(self) -> Array | None:
        """What it looks like now, if it was opened to render and can."""


class Environment(Protocol):
    """How to make an environment. It is data, so that a job can take it to any process."""

    def open(self, render: bool = False) -> AbstractContextManager[Game]: ...
