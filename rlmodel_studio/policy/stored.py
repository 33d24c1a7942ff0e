"""What a checkpoint holds, as far as every framework has it. A reader adds its own facts in subclasses."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.records import Origin
from rlmodel_studio.files.source import Source
from rlmodel_studio.network.graph import Layer
from rlmodel_studio.policy.filters import FilterState
from rlmodel_studio.policy.provenance import DEFAULT_POLICY, RAY, Training
from rlmodel_studio.policy.tensor_names import layers_from_names
from rlmodel_studio.spaces.model import Space

NO_WEIGHTS = "it has no weights, so it is a fixed policy whose actions are in its code"
Framework = Literal["tf", "tf2", "torch"]


@dataclass(frozen=True, kw_only=True)
class StoredPolicy:
    """One policy's data, which is there even where its network cannot be rebuilt."""

    reader_name: ClassVar[str]  # of the Reader that makes it and can load it
    filter_name: ClassVar[str] = "MeanStdFilter"  # what its framework calls a normaliser of observations

    id: str = DEFAULT_POLICY
    framework: Framework
    config: dict[str, Any] = field(default_factory=dict)
    model_config: dict[str, Any] = field(default_factory=dict)
    observation_space: Space | None = None  # the environment's own; None where unknown
    action_space: Space | None = None
    spaces_from: str | None = None  # the environment whose spaces stand in for those that were not saved
    tensors: dict[str, Array] = field(default_factory=dict)  # named "0", "1", ... where a bare list was saved
    missing: str | None = None  # why there are no weights

    @property
    def is_masked(self) -> bool:
        """Whether it takes a mask of the allowed actions beside each observation."""
        return False

    @property
    def is_fixed(self) -> bool:
        """Whether it was saved whole and has no weights, as a random or rule-based opponent is."""
        return self.missing == NO_WEIGHTS

    @property
    def has_saved_spaces(self) -> bool:
        return bool(self.observation_space and self.action_space) and self.spaces_from is None

    @property
    def lacks_config(self) -> bool:
        """Whether a config from the user would tell more of its network."""
        return False

    @property
    def api_stack(self) -> str | None:
        """Which of its framework's APIs built it, if the framework has several."""
        return None

    @property
    def filters(self) -> dict[str | None, FilterState]:
        """The filter statistics that may belong to this policy, by agent id."""
        return {}

    @property
    def pickled_classes(self) -> dict[str, Origin]:
        """The user's classes that make its network and whose code is in the checkpoint, by name."""
        return {}

    def layers(self) -> tuple[Layer, ...]:
        """The layers as far as they show without rebuilding the network."""
        return layers_from_names(self.tensors)


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """Everything that was read from one path."""

    library: ClassVar[str] = RAY  # whose `release` it is

    source: Source  # the folder or file that was read, which may lie above or below the one asked for
    kind: Literal["algorithm", "policy", "module", "weights"]
    release: str | None = None
    algorithm: str | None = None
    iteration: int | None = None
    timesteps: int | None = None
    config: dict[str, Any] = field(default_factory=dict)
    policies: Mapping[str, StoredPolicy]
    notes: tuple[str, ...] = ()

    @property
    def reader_name(self) -> str:
        return next(iter(self.policies.values())).reader_name

    @property
    def path(self) -> str:
        """The source's address, without a bucket's credentials."""
        return str(self.source)

    @property
    def logged_at(self) -> int | None:
        """Its place in its trial's log and among that trial's checkpoints."""
        return self.iteration

    @property
    def env(self) -> str | None:
        """The name of the environment that it trained on."""
        return None

    @property
    def env_options(self) -> dict[str, Any]:
        """The arguments that its environment was made with."""
        return {}

    @property
    def training(self) -> Training:
        """What its own files say of its training. The trial and the return are in the logs around it."""
        return Training(self.env, self.iteration, self.timesteps)

    def policy_id(self, wanted: str | None) -> str:
        """The id that the user means: the one given, or else that of the only policy."""
        if wanted is None and len(self.policies) == 1:
            return next(iter(self.policies))
        if wanted is None or wanted not in self.policies:
            cause = "it holds several policies" if wanted is None else f"it has no policy {wanted!r}"
            raise StudioError(self.path, cause, f"Choose one of: {', '.join(self.policies)}.")
        return wanted
