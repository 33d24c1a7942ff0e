"""What the client asks of the search's process, and what it hears back."""

from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

from rlmodel_studio.transfer.blocks import Net
from rlmodel_studio.transfer.mapping import Choices

DEFAULT_ITERATIONS = 10


@dataclass(frozen=True)
class Weights:
    """The pretrained weights that every trial starts from."""

    file: str
    choices: Choices = field(default_factory=Choices)
    freeze: tuple[str, ...] = ()
    policy: str | None = None
    from_policy: str | None = None
    net: Net | None = field(default=None, compare=False)  # what the client read from the file
    normalizer: str | None = None


@dataclass(frozen=True)
class Upgrade:
    """The files of the upgraded checkpoint that a run goes on from."""

    files: dict[str, bytes]


@dataclass(frozen=True)
class AsSaved:
    """The settings with which RLlib itself restores the checkpoint that a run goes on from."""

    settings: dict[str, Any]


class Ending(Enum):
    """What the client may ask of a running search."""

    SAVE_AND_STOP = auto()
    CANCEL = auto()


@dataclass(frozen=True)
class Request:
    """A search to run."""

    config: Path  # or, with a `start`, the checkpoint
    out: str | None = None  # the experiment's folder or address; None for a proof, which keeps nothing
    weights: Weights | None = None
    iterations: int | None = None
    samples: int | None = None
    address: str | None = None
    code: Path | None = None  # run first, to register environments and models
    checkpoint_every: int | None = None
    start: Upgrade | AsSaved | None = None
    iterations_done: int = 0  # before the start


@dataclass(frozen=True)
class Look:
    """One comparison of a learner's or a runner's weights with the file's."""

    who: str
    when: str
    compared: int
    differing: int

    def __str__(self) -> str:
        if self.differing:
            return f"{self.who}: {self.differing} of {self.compared} tensors are NOT the file's {self.when}"
        return f"{self.who}: all {self.compared} tensors are the file's {self.when}"


@dataclass(frozen=True)
class TrialState:
    """One trial of a search, as it last reported."""

    name: str
    status: str  # waiting, running, paused, done, failed or cancelled
    settings: dict[str, str]  # those that are searched
    iteration: int = 0
    episode_return: float | None = None
    error: str | None = None
    looks: tuple[Look, ...] = ()
    saved_iteration: int = 0  # of its newest checkpoint


@dataclass(frozen=True)
class Update:
    """The news of a running search."""

    fraction: float
    message: str
    trials: tuple[TrialState, ...] = ()
    notes: tuple[str, ...] = ()  # new since the last update


@dataclass(frozen=True)
class Result:
    """How a search ended."""

    folder: str | None  # None where nothing was written
    trials: tuple[TrialState, ...]
    cancelled: bool = False

    @property
    def is_proof(self) -> bool:
        """Whether every trial was looked into, and nothing in any differed from the file."""
        looks = [look for trial in self.trials for look in trial.looks]
        return bool(looks) and all(trial.looks for trial in self.trials) and not any(look.differing for look in looks)

    def proof_text(self) -> str:
        lines = []
        for trial in self.trials:
            lines += [trial.name, *(f"  {line}" for line in trial.looks or [f"it failed: {trial.error}"])]
        verdict = (
            "Proved: the weights arrive." if self.is_proof else "NOT proved: the weights did not arrive everywhere."
        )
        return "\n".join([*lines, verdict])
