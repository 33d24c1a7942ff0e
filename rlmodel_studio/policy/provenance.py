"""Where a policy came from, and what had to be assumed or chosen to rebuild it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from rlmodel_studio.errors import Advice
from rlmodel_studio.policy.wrapping import Wrapping

DEFAULT_POLICY = "default_policy"
RAY = "Ray"
MODEL = "model"  # the choice of a rebuild in place of a custom model's code
REBUILD_KEYS = (MODEL, "activation", "mask")  # that choice, and those whose options depend on it
UNPROVEN = "the network was rebuilt without the model's code, and weights cannot prove that it is the one that trained"


@dataclass(frozen=True)
class Choice:
    """Something that changes the action and that the files do not say."""

    key: str
    cause: str
    options: dict[str, str]  # what each value means
    taken: str | None = None  # None while the user has to choose
    free_form: str = ""  # the pattern of answers other than the options, if there are any
    config_keys: tuple[str, ...] = ()  # the keys of a config that would settle it
    caveat: str = ""  # what no answer settles
    way_on: Advice = ()  # what the user can do in place of answering

    @property
    def in_use(self) -> str:
        """The answer that the network is built with. While there is none, that is the first option."""
        return self.taken or next(iter(self.options))

    @property
    def question(self) -> str:
        return f"{self.cause}; {self.caveat}" if self.caveat else self.cause

    @property
    def note(self) -> str:
        """The answer in use, as one of a policy's assumptions."""
        cause = self.cause[0].upper() + self.cause[1:]
        return f"{cause}. Assumed {self.key}={self.in_use}: {self.options[self.in_use]}."

    def answered(self, value: str, meaning: str) -> "Choice":
        return replace(self, taken=value, options=self.options | {value: meaning})


@dataclass(frozen=True)
class Training:
    """Where and how far a policy had trained when it was saved. None stands for what is not known."""

    environment: str | None = None
    iteration: int | None = None
    timesteps: int | None = None
    trial: str | None = None
    mean_return: float | None = None  # as training logged it


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """The origin of one policy, and its assumptions and choices."""

    source: str  # the checkpoint's path, for messages; it never goes into an export
    release: str | None  # of the framework that wrote it
    algorithm: str | None
    library: str = RAY  # that framework's name
    ran_code: bool = False  # whether a part of the network was traced from the user's code
    assumptions: tuple[str, ...] = ()
    choices: tuple[Choice, ...] = ()
    left_to_caller: tuple[str, ...] = ()  # what ran in training and is not in the network
    wrappers: Wrapping = field(default_factory=Wrapping)
    training: Training = field(default_factory=Training)

    @property
    def open_choices(self) -> tuple[Choice, ...]:
        """The choices that have no answer yet. With one of them, the network can be shown but not run."""
        return tuple(choice for choice in self.choices if choice.taken is None)

    @property
    def unproven(self) -> bool:
        """Whether the network itself is only assumed."""
        return any(choice.key == MODEL for choice in self.choices)

    @property
    def input_meaning(self) -> str:
        """How the observation is to be given."""
        if self.wrappers.held:
            return "before the wrappers that the manifest lists as held"
        return "as the manifest's caller_must_compute says" if self.left_to_caller else "as the environment gives it"


def subject(source: str, policy_id: str) -> str:
    """How a message names a policy."""
    return source if policy_id == DEFAULT_POLICY else f"{source} (policy {policy_id})"


def unused_assumptions(assume: Mapping[str, str], asked: Iterable[Choice]) -> list[str]:
    """A warning for each answer that belongs to none of these choices."""
    keys = {choice.key for choice in asked}
    return [
        f"{key}={value} was assumed for nothing: the files settle that, or it does not apply here."
        for key, value in assume.items()
        if key not in keys
    ]
