"""What a scan tells the catalogue, and what a search gives back."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rlmodel_studio.policy.provenance import RAY

SettingValue = str | int | float | bool | None
EXPORT = "export"


class Facts(NamedTuple):
    """What all models of one run have in common."""

    algorithm: str | None = None
    env: str | None = None
    release: str | None = None  # after its library's name, unless that is Ray
    observation_space: str | None = None
    action_space: str | None = None

    @staticmethod
    def release_text(library: str, number: str | None) -> str | None:
        return number if library == RAY else f"{library} {number or 'unknown'}"

    @property
    def library(self) -> str:
        return (self.release or "").rpartition(" ")[0] or RAY

    @property
    def release_number(self) -> str | None:
        return self.release and self.release.rpartition(" ")[2]


class Survey(NamedTuple):
    """What a model's files show without being read through."""

    fingerprint: str  # the same for every copy, and seldom for other weights: only the hash is proof
    stamp: str  # changes when the files do
    bytes: int
    modified: float | None


class Sighting(NamedTuple):
    """One model that a scan has found."""

    path: str
    kind: str  # "checkpoint", "weights" or EXPORT
    survey: Survey
    iteration: int | None = None
    steps: int | None = None
    score: float | None = None  # the return that training logged


@dataclass(frozen=True)
class Run:
    """Models that share their facts and settings, such as the checkpoints of one trial."""

    path: str
    models: Sequence[Sighting]
    facts: Facts = field(default_factory=Facts)
    shared_settings: Mapping[str, SettingValue] = field(default_factory=dict)  # which other runs have too
    own_settings: Mapping[str, SettingValue] = field(default_factory=dict)  # these outrank the shared ones
    is_settled: bool = True  # False while one of its models is being written


class Folder(NamedTuple):
    """A folder, archive or bucket of the library."""

    path: str
    address: str  # what opens it
    is_added: bool  # False for one model that was labelled or used where it lay
    is_missing: bool
    watched: list[str]  # the paths whose dates show whether anything has changed
    stamp: str | None  # of those at the last scan; None before the first


class Labels(NamedTuple):
    """What the user has said of a model."""

    name: str = ""
    note: str = ""
    star: bool = False
    tags: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()


class AliasMove(NamedTuple):
    """One step in the history of an alias."""

    alias: str
    id: str | None  # None where it was taken off
    path: str | None
    at: float


class PastEvaluation(NamedTuple):
    """The summary of an evaluation."""

    env: str
    setting: str  # the environment with all else that decides which returns compare
    mean: float
    std: float
    episodes: int
    seed: int
    interval: tuple[float, float] | None
    unproven: bool
    at: float


class Relative(NamedTuple):
    """Something that was made from a model, or that a model was made from."""

    relation: str  # "export", "upgrade", "import" or "training"
    path: str  # where it is now, or was last
    id: str | None  # None for a run
    detail: str
    at: float
    missing: bool


class Entry(NamedTuple):
    """A model at one path. Copies are entries with the same id."""

    path: str
    id: str | None  # the SHA-256 of its weights, once they have been hashed
    kind: str
    iteration: int | None
    steps: int | None
    score: float | None
    bytes: int | None
    modified: float | None
    missing: bool
    facts: Facts
    labels: Labels
    evaluations: tuple[PastEvaluation, ...]  # the one that stands for it comes first
    duplicates: tuple[str, ...]
    sources: tuple[Relative, ...]
    derived: tuple[Relative, ...]

    @property
    def name(self) -> str | None:
        return self.labels.name or None

    @property
    def note(self) -> str | None:
        return self.labels.note or None

    @property
    def star(self) -> bool:
        return self.labels.star

    @property
    def tags(self) -> list[str]:
        return list(self.labels.tags)

    @property
    def aliases(self) -> list[str]:
        return list(self.labels.aliases)

    @property
    def evaluation(self) -> PastEvaluation | None:
        return self.evaluations[0] if self.evaluations else None

    @property
    def title(self) -> str:
        """Its name, or else the end of its path."""
        return self.labels.name or short_name(self.path)


def short_name(path: str) -> str:
    """The last two parts of a path."""
    return "/".join(path.replace(os.sep, "/").split("/")[-2:])
