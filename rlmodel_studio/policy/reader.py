"""The protocol of a reader: all that the rest of the studio asks of one framework or file format."""

from functools import cached_property
from typing import NamedTuple, Protocol, TypeVar

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.addresses import unpacked
from rlmodel_studio.files.source import Source
from rlmodel_studio.policy.answers import Answers, SuppliedConfig
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.stored import Checkpoint, StoredPolicy
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.progress import Progress

OwnCheckpoint = TypeVar("OwnCheckpoint", bound=Checkpoint)
OwnPolicy = TypeVar("OwnPolicy", bound=StoredPolicy, contravariant=True)
SettingValue = str | int | float | bool | None


class SeveralCheckpoints(StudioError):
    """The folder is an experiment, or holds more than one: the user has to pick."""


class Place:
    """A file or folder that the user gave. Some formats are archives, and others merely lie in one."""

    def __init__(self, file: Source) -> None:
        self.file = file

    @cached_property
    def contents(self) -> Source:
        """The folder that it holds if it is an archive, and else itself. An archive is opened only once."""
        return unpacked(self.file)


class Setting(NamedTuple):
    """One value of a config, with the key that its own release has for it."""

    key: str
    value: SettingValue


class Reader(Protocol[OwnCheckpoint, OwnPolicy]):
    """Reads one kind of checkpoint as data, and rebuilds its policies."""

    name: str  # the `reader_name` of its stored policies

    def read(self, place: Place) -> OwnCheckpoint | None:
        """The checkpoint there. For another format it gives None, or raises a StudioError that says what it saw."""

    def load(self, stored: OwnPolicy, path: str, answers: Answers, code: UserCode | None, progress: Progress) -> Policy:
        """The policy of the checkpoint at `path`. Raises one of the refusals if it cannot be rebuilt."""

    def with_config(self, checkpoint: OwnCheckpoint, config: SuppliedConfig) -> OwnCheckpoint:
        """The checkpoint with the settings that it lacks."""

    def settings(self, stored: OwnPolicy) -> dict[str, Setting]:
        """The policy's settings, each under a name that is the same in every release."""

    def trial_checkpoints(self, checkpoint: OwnCheckpoint) -> list[tuple[int, Source]]:
        """The iteration and place of each checkpoint of the same run, oldest first."""
