"""The observations on which a policy is run to be looked at."""

from dataclasses import dataclass
from os import PathLike

from rlmodel_studio.environments.rollout import Environment, Recording, environment_for, read_recording
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import LocalSource
from rlmodel_studio.policy.stored import Checkpoint


@dataclass(frozen=True)
class Observations:
    """A source of observations: an environment's id, a recorded episode, or else the checkpoint's environment."""

    env: str | None = None
    episode: str | PathLike[str] | None = None

    def __post_init__(self) -> None:
        if self.env and self.episode:
            raise StudioError(self.episode, "an environment is given too", "Give one of the two.")

    @property
    def is_chosen(self) -> bool:
        return bool(self.env or self.episode)

    def experience(self, checkpoint: Checkpoint) -> Environment | Recording:
        return read_recording(LocalSource(self.episode)) if self.episode else environment_for(checkpoint, self.env)
