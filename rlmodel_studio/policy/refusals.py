"""The reasons why a stored policy cannot be run yet, or at all. A checkpoint that raises one still opens."""

from dataclasses import dataclass
from typing import Any

from rlmodel_studio.errors import StudioError


class NotRecognised(StudioError):
    """The network cannot be rebuilt from the files."""


class CodeNeeded(NotRecognised):
    """The network is the user's own, and a checkpoint holds no code."""


class SpacesNeeded(StudioError):
    """The checkpoint stores no spaces. The two texts are what is known, or else what the weights imply."""

    observation_space = ""
    action_space = ""


@dataclass(frozen=True)
class Choice:
    """Something that changes the action and that the files do not say."""

    key: str
    cause: str
    options: dict[str, str]  # what each value means
    taken: str | None = None  # None while the user has to choose


class ChoiceNeeded(StudioError):
    def __init__(self, subject: str, choice: Choice) -> None:
        listed = "; ".join(f"{choice.key}={value} ({meaning})" for value, meaning in choice.options.items())
        super().__init__(subject, choice.cause, f"Choose with --assume: {listed}.")
        self.choice = choice

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.subject, self.choice)


class Unsupported(Exception):
    """Raised while resolving or binding, with the cause; it reaches the user as `NotRecognised`."""


class CodeMissing(Unsupported):
    """It reaches the user as `CodeNeeded`."""


class Misfit(Unsupported):
    """A tensor has another shape than its slot, which wrong spaces would explain."""


class BoundsNeeded(Exception):
    """Raised while resolving; it reaches the user as `SpacesNeeded`."""
