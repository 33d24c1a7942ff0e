"""Everything that the library is told and could not find out again. Each event is one line of the journal."""

from typing import Any, Literal

from msgspec import Struct

Topic = Literal["policy", "code", "environment"]
Relation = Literal["export", "upgrade", "import", "training"]


class Event(Struct, tag_field="event", kw_only=True, omit_defaults=True, frozen=True):
    """The base of all events. The journal fills in both fields."""

    key: str = ""  # unique, so that none is applied twice
    at: float = 0.0  # seconds since 1970


class FolderAdded(Event, tag="folder", frozen=True):
    path: str
    address: str | None = None  # where opening it takes more than the path, such as a bucket's options


class FolderForgotten(Event, tag="forget", frozen=True):
    path: str


class ModelSeen(Event, tag="seen", frozen=True):
    """The weights with this hash were at this path."""

    id: str
    fingerprint: str
    path: str | None = None  # None for a model that is known only from a labels file
    stamp: str = ""
    kind: str = "checkpoint"
    address: str | None = None


class Labelled(Event, tag="label", frozen=True):
    """A change of a model's labels. What is None stays."""

    id: str
    name: str | None = None
    note: str | None = None
    star: bool | None = None
    tags: tuple[str, ...] = ()
    dropped_tags: tuple[str, ...] = ()


class AliasMoved(Event, tag="alias", frozen=True):
    alias: str
    id: str | None  # None takes it off its model
    path: str | None = None  # the copy that is preferred


class Evaluated(Event, tag="evaluation", frozen=True):
    id: str
    env: str
    setting: str  # all that decides which returns compare, in words
    mean: float
    std: float
    episodes: int
    seed: int
    interval: tuple[float, float] | None = None
    unproven: bool = False


class Derived(Event, tag="lineage", frozen=True):
    """What lies at `path` was made from the model `source`."""

    relation: Relation
    source: str
    path: str
    id: str | None = None  # None for a run, which is many models
    detail: str = ""


class Answered(Event, tag="answer", frozen=True):
    """What the user has said of one policy. It holds for these weights, and else for others of the same `scope`."""

    id: str
    policy: str
    topic: Topic
    shapes: str  # a digest of the tensors' shapes, which rules out most models without hashing them
    scope: str
    value: dict[str, Any]


class AnswersForgotten(Event, tag="unanswer", frozen=True):
    id: str
    scopes: tuple[str, ...]


AnyEvent = (
    FolderAdded
    | FolderForgotten
    | ModelSeen
    | Labelled
    | AliasMoved
    | Evaluated
    | Derived
    | Answered
    | AnswersForgotten
)
