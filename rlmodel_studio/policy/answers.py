"""What the user tells us because the files do not say it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rlmodel_studio.environments.supplied_spaces import with_env_spaces
from rlmodel_studio.rllib.loading.supplied_config import AnyCheckpoint, SuppliedConfig, with_supplied_config
from rlmodel_studio.spaces.model import Space


@dataclass(frozen=True)
class Answers:
    observation_space: Space | None = None
    action_space: Space | None = None
    assume: Mapping[str, str] = field(default_factory=dict)
    config: SuppliedConfig | None = None
    env: str | None = None  # whose spaces stand in for those that were not saved

    def completed(self, checkpoint: AnyCheckpoint) -> AnyCheckpoint:
        """The checkpoint with the supplied config and the environment's spaces."""
        checkpoint = with_supplied_config(checkpoint, self.config) if self.config else checkpoint
        return with_env_spaces(checkpoint, self.env) if self.env else checkpoint
