"""A config as written: values that remember where they stand, and say so where they cannot be known."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from rlmodel_studio.rllib.configs.source import Span

if TYPE_CHECKING:
    from rlmodel_studio.policy.answers import Answers

# `"key": value`, `key=value`, `owner["key"] = value` or `owner.key = value`, and YAML's indented `key: value`.
Syntax = Literal["pair", "keyword", "statement", "block"]
MAX_VALUES, MAX_DEPTH = 100_000, 40


@dataclass(eq=False, kw_only=True)
class ConfigValue:
    """A value in a config. This base class itself is one that cannot be known without running the script."""

    span: Span | None = None


@dataclass(eq=False)
class Scalar(ConfigValue):
    """A number, a text, a switch or None."""

    value: Any


@dataclass(eq=False)
class Items(ConfigValue):
    """A list, a tuple or a set."""

    items: list[ConfigValue]
    open: bool = False  # there may be more


@dataclass(eq=False)
class Alternatives(ConfigValue):
    """A search space, whose options are its values or bounds, or the two sides of a condition."""

    options: list[ConfigValue]
    searched: bool = True


@dataclass(eq=False)
class Code(ConfigValue):
    """A class, a function or another object that is not data."""

    name: str
    may_be_data: bool = field(default=False, kw_only=True)  # imported under a name that is not a class's


@dataclass(frozen=True, eq=False)
class EntryPlace:
    """Where an entry stands in the text."""

    syntax: Syntax
    whole: Span
    key: Span | None  # without its quotes; None where it is computed
    value: Span
    siblings: list[Span] = field(default_factory=list)  # everything in the same brackets or block, itself included
    call: Span | None = None  # `.setter(...)`
    owner: Span | None = None  # what a statement assigns into


@dataclass(frozen=True, eq=False)
class Entry:
    """One key of a table, with its value."""

    key: str
    node: ConfigValue
    place: EntryPlace | None = None
    way: str = "dict"  # "dict", "attribute", "item" (`[...]` on a config object), or the name of a setter
    certain: bool = True  # false under a condition that cannot be decided

    @property
    def by_setter(self) -> bool:
        return self.way not in ("dict", "attribute", "item")


@dataclass(eq=False)
class ConfigTable(ConfigValue):
    """A dict, a config object, or the arguments of a call such as `PolicySpec(...)`."""

    entries: list[Entry] = field(default_factory=list)
    open: bool = False  # it may have entries that could not be followed
    maker: str = ""  # the class that was called, if it is not a dict
    is_object: bool = False  # an AlgorithmConfig
    has_defaults: bool = False  # it began as a copy of an algorithm's defaults
    algorithm: str | None = None
    custom: bool = False  # of the user's own algorithm, which may have keys of its own
    branch: tuple[int, ...] = ()  # the conditions under which it was made

    def find(self, key: str) -> Entry | None:
        return next((entry for entry in reversed(self.entries) if entry.key == key), None)

    def get(self, key: str) -> ConfigValue | None:
        entry = self.find(key)
        return entry.node if entry else None

    def live(self) -> list[Entry]:
        """The entries that no later one certainly replaces."""
        last = {entry.key: index for index, entry in enumerate(self.entries) if entry.certain}
        return [entry for index, entry in enumerate(self.entries) if index >= last.get(entry.key, 0)]


@dataclass(frozen=True)
class GivenEnvironment:
    """What the user says about the environment. It wins over what the config says."""

    name: str | None = None
    observation_space: str | None = None
    action_space: str | None = None

    @classmethod
    def of(cls, answers: "Answers") -> "GivenEnvironment":
        spaces = (None if space is None else str(space) for space in (answers.observation_space, answers.action_space))
        return cls(answers.env, *spaces)


@dataclass(frozen=True)
class EnvironmentFacts:
    """What reading a script tells of a config's environment. Spaces are text."""

    spaces: tuple[str | None, str | None] = (None, None)
    agents: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)  # where each has its own
    is_atari: bool = False
    is_registered: bool = False  # the script says what the config's `env` stands for
    maker: ConfigValue | None = field(default=None, repr=False)  # what `register_env` was given


@dataclass(eq=False)
class Config:
    """One config that a file holds."""

    table: ConfigTable
    algorithm: str | None = None
    name: str = ""
    span: Span | None = None  # where the algorithm is named
    experiment: ConfigTable | None = None  # the Tune experiment around it, in a tuned-example file
    environment: EnvironmentFacts = field(default_factory=EnvironmentFacts)
    is_chosen_elsewhere: bool = False  # the script that runs it chooses the algorithm, so its keys do not
    given: GivenEnvironment = field(default_factory=GivenEnvironment)
    names_read: frozenset[str] = frozenset()  # keys that the script reads, and a few other traces of its code


class _Unknown:
    """The type of `UNKNOWN`, which stands for a value that cannot be known."""

    def __repr__(self) -> str:
        return "<unknown>"


UNKNOWN: Any = _Unknown()
AnyNode = TypeVar("AnyNode", bound=ConfigValue)


def plain(node: ConfigValue) -> Any:
    """The node as Python data, with UNKNOWN for whatever is not one known value."""
    if isinstance(node, Scalar):
        return node.value
    if isinstance(node, Items) and not node.open:
        return [plain(item) for item in node.items]
    if isinstance(node, ConfigTable) and not node.open:
        return {entry.key: plain(entry.node) if entry.certain else UNKNOWN for entry in node.entries}
    return f"<{node.name.rsplit('.', 1)[-1]}>" if isinstance(node, Code) and not node.may_be_data else UNKNOWN


def is_known(value: Any) -> bool:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is not UNKNOWN and all(map(is_known, parts))


def options(node: ConfigValue) -> list[ConfigValue]:
    return [leaf for option in node.options for leaf in options(option)] if isinstance(node, Alternatives) else [node]


def children(node: ConfigValue) -> list[ConfigValue]:
    if isinstance(node, ConfigTable):
        return [entry.node for entry in node.entries]
    return node.items if isinstance(node, Items) else node.options if isinstance(node, Alternatives) else []


def walk(node: ConfigValue) -> Iterator[ConfigValue]:
    """Each node once, however often it is shared."""
    seen, waiting = {node}, [node]
    while waiting:
        node = waiting.pop()
        yield node
        fresh = [child for child in dict.fromkeys(children(node)) if child not in seen]
        seen.update(fresh)
        waiting += reversed(fresh)


def is_too_large(*nodes: ConfigValue) -> bool:
    """Aliases and shared variables can make a few lines stand for billions of values, or for a cycle."""
    level, total = list(nodes), 0
    for _ in range(MAX_DEPTH):
        total += sum(len(children(node)) for node in level)
        if total > MAX_VALUES:
            break
        if not (level := [child for node in level for child in children(node)]):
            return False
    return True


def deep_copy(node: AnyNode) -> AnyNode:
    copies: dict[ConfigValue, Any] = {
        one: replace(one) if isinstance(one, ConfigTable | Items) else one for one in walk(node)
    }
    for copy in copies.values():
        if isinstance(copy, ConfigTable):
            copy.entries = [replace(entry, node=copies[entry.node]) for entry in copy.entries]
        elif isinstance(copy, Items):
            copy.items = [copies[item] for item in copy.items]
    result: AnyNode = copies[node]
    return result


def as_search(table: ConfigTable) -> ConfigValue:
    """The search space that a dict stands for, or else the dict.

    Tune reads `{"grid_search": [...]}` as a search space, which is how YAML and JSON files give one.
    """
    if [entry.key for entry in table.entries] != ["grid_search"]:
        return table
    values = table.entries[0].node
    return (
        Alternatives(values.items, span=table.span) if isinstance(values, Items) and not values.open else ConfigValue()
    )
