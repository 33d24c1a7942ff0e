"""What a saved agent holds."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from rlmodel_studio.files.records import Record
from rlmodel_studio.policy.filters import FilterState
from rlmodel_studio.policy.stored import Checkpoint, StoredPolicy
from rlmodel_studio.sb3.normalizer import Finding
from rlmodel_studio.sb3.zoo import Zoo
from rlmodel_studio.spaces.model import Space

TITLE = "Stable-Baselines3"
_BUILT_IN_EXTRACTORS = tuple(
    f"stable_baselines3.common.torch_layers.{name}" for name in ("FlattenExtractor", "NatureCNN", "CombinedExtractor")
)


@dataclass(frozen=True, kw_only=True)
class Sb3Policy(StoredPolicy):
    """An agent's policy. Its spaces are the saved ones: wrapped, and with images channels first."""

    reader_name: ClassVar[str] = "stable-baselines3"  # as the Hugging Face Hub has it in a model card
    filter_name: ClassVar[str] = "VecNormalize"

    release: str | None
    algorithm: str | None
    class_name: str
    options: dict[Any, Any]  # policy_kwargs, with a record for each class
    goal_space: Space | None = None  # the Dict that HER before 1.1 joined into the saved Box
    zoo: Zoo = field(default_factory=Zoo)
    normalizers: Finding = field(default_factory=Finding)

    @property
    def is_masked(self) -> bool:
        return ".maskable." in self.class_name

    @property
    def own_extractor(self) -> str | None:
        """The name of the feature extractor's class, if it is the user's."""
        given = self.options.get("features_extractor_class")
        if isinstance(given, Record):
            return None if given.name in _BUILT_IN_EXTRACTORS else given.short_name
        return None if given is None else f"<{type(given).__name__}>"

    @property
    def filters(self) -> dict[str | None, FilterState]:
        taken = self.normalizers.taken
        return {None: taken.state(list(taken.moments))} if taken and taken.moments else {}


@dataclass(frozen=True, kw_only=True)
class Sb3Checkpoint(Checkpoint):
    """An agent, with what the files of its run add."""

    library: ClassVar[str] = TITLE

    has_strangers: bool = False  # whether agents of other runs share its folder, so that no log there is its own
    env_id: str | None = None
    env_kwargs: dict[str, Any] = field(default_factory=dict)

    @property
    def logged_at(self) -> int | None:
        return None if self.has_strangers else self.timesteps

    @property
    def env(self) -> str | None:
        return self.env_id

    @property
    def env_options(self) -> dict[str, Any]:
        return self.env_kwargs
