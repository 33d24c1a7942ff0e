"""The values that only a script has, and arithmetic on those that are known."""

import ast
import math
import operator
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlmodel_studio.rllib.configs.nodes import (
    Alternatives,
    Code,
    ConfigTable,
    ConfigValue,
    Entry,
    Items,
    Scalar,
    is_known,
    options,
    plain,
)
from rlmodel_studio.rllib.configs.source import Span

MAX_ITEMS = 200  # the longest sequence that is followed item by item


@dataclass(frozen=True)
class Reading:
    """One way to read a script, where its text leaves something open."""

    takes_defaults: bool = False  # of its arguments and environment variables, as when it is run with none
    arms: dict[str, bool] = field(default_factory=dict)  # by the text of a condition
    other_arms: bool | None = None  # for every other condition; None follows both arms as uncertain


@dataclass(eq=False)
class Frame:
    """The variables of one scope of the script."""

    parent: "Frame | None" = None
    names: dict[str, ConfigValue] = field(default_factory=dict)
    returns: list[ConfigValue] = field(default_factory=list)

    def find(self, name: str) -> ConfigValue | None:
        return self.names.get(name) or (self.parent.find(name) if self.parent else None)


@dataclass(eq=False)
class Function(Code):
    """A function that the script defines."""

    definition: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    closure: Frame
    bound: ConfigValue | None = None
    results: list[Scalar] = field(default_factory=list)  # the constants that a policy_mapping_fn returns
    owner: "Class | None" = None  # whose method it is
    name_span: Span | None = None  # where its definition begins

    @property
    def decorators(self) -> list[str]:
        return [ast.unparse(node).partition("(")[0] for node in getattr(self.definition, "decorator_list", ())]


@dataclass(eq=False)
class Class(Code):
    """A class that the script defines."""

    bases: list[ConfigValue]
    members: dict[str, ConfigValue]

    def find(self, name: str) -> ConfigValue | None:
        inherited = (base.find(name) for base in self.bases if isinstance(base, Class))
        return self.members.get(name) or next(filter(None, inherited), None)

    def ancestors(self) -> Iterator[ConfigValue]:
        for base in self.bases:
            yield base
            yield from base.ancestors() if isinstance(base, Class) else ()


@dataclass(eq=False)
class Module(Code):
    """A module of the script's project."""

    frame: Frame
    package: Path | None  # its folder, if it is a package


@dataclass(eq=False)
class FilePath(ConfigValue):
    """A Path, an open file, or the text that was read from one."""

    path: str


@dataclass(eq=False)
class Array(Items):
    """A NumPy array, of which often the shape alone is known."""

    shape: tuple[int, ...] | None = None


@dataclass(eq=False)
class Instance(ConfigValue):
    """An object of one of the script's classes."""

    of: Class
    attributes: dict[str, ConfigValue] = field(default_factory=dict)
    open: bool = False  # code that could not be followed may have set any attribute


@dataclass(eq=False)
class Made(ConfigValue):
    """An object of one of RLlib's or gymnasium's classes."""

    class_name: str


@dataclass(eq=False)
class Super(ConfigValue):
    """What `super()` gives in a method of one of the script's classes."""

    of: Class
    instance: Instance


@dataclass
class Arguments:
    """The arguments of one call."""

    positional: list[Entry] = field(default_factory=list)  # keyed "0", "1", ...
    named: list[Entry] = field(default_factory=list)
    open: bool = False

    @classmethod
    def of(cls, *nodes: ConfigValue) -> "Arguments":
        return cls([Entry(str(index), node) for index, node in enumerate(nodes)])

    @property
    def nodes(self) -> list[ConfigValue]:
        return [entry.node for entry in self.positional]

    def get(self, index: int | None, *names: str) -> ConfigValue | None:
        if index is not None and index < len(self.positional):
            return self.positional[index].node
        return next((entry.node for entry in self.named if entry.key in names), None)


def either(nodes: list[ConfigValue]) -> ConfigValue:
    """A name that holds one of several values. Only configs are followed further: a guard may rule a number out."""
    nodes = list(dict.fromkeys(option for node in nodes for option in ([node] if _searched(node) else options(node))))
    if len(nodes) == 1:
        return nodes[0]
    if len(nodes) <= MAX_ITEMS and all(isinstance(node, ConfigTable) for node in nodes):
        return Alternatives(nodes, searched=False)
    lose_track(*nodes)
    return ConfigValue()


def _searched(node: ConfigValue) -> bool:
    return isinstance(node, Alternatives) and node.searched


def lose_track(*nodes: ConfigValue) -> None:
    """Marks these values as open, since code that cannot be followed may add to them."""
    for node in nodes:
        for option in options(node):
            if isinstance(option, ConfigTable):
                option.open = True


def truth(node: ConfigValue) -> bool | None:
    if isinstance(node, Items) and not node.open:
        return bool(node.items)
    if isinstance(node, ConfigTable) and not (node.open or node.is_object or node.maker or node.has_defaults):
        return bool(node.entries) if all(entry.certain for entry in node.entries) else None
    return bool(node.value) if isinstance(node, Scalar) else None


def elements(node: ConfigValue) -> list[ConfigValue] | None:
    """What a loop over the node gives, if that is known and short."""
    found: list[ConfigValue] | None = None
    if isinstance(node, Items) and not node.open:
        found = list(node.items)
    elif isinstance(node, ConfigTable) and truth(node) is not None:
        found = [Scalar(entry.key) for entry in node.live()]
    return found if found is not None and len(found) <= MAX_ITEMS else None


def shape_of(node: ConfigValue) -> tuple[int, ...] | None:
    """The shape of an array, or of a list that would make one. A value that is not known is taken for a number."""
    if isinstance(node, Array):
        return node.shape
    if not isinstance(node, Items) or node.open:
        return None
    inner = {shape_of(item) if isinstance(item, Items) else () for item in node.items} or {()}
    return (len(node.items), *only) if len(inner) == 1 and (only := inner.pop()) is not None else None


OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, exponent: base**exponent if abs(exponent) <= 64 else NotImplemented,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
CONSTANTS = {f"{module}.{name}": getattr(math, name) for module in ("math", "numpy") for name in ("inf", "pi")}
BUILTINS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "bool": bool,
    "float": float,
    "int": int,
    "len": len,
    "max": max,
    "min": min,
    "round": round,
    "str": str,
    "range": lambda *bounds: list(range(*bounds)) if len(range(*bounds)) <= MAX_ITEMS else NotImplemented,
}


def binary(operation: ast.operator | ast.cmpop, left: ConfigValue, right: ConfigValue) -> ConfigValue:
    if arrays := [side for side in (left, right) if isinstance(side, Array)]:
        is_plain = isinstance(operation, ast.operator) and any(isinstance(side, Scalar) for side in (left, right))
        return Array([], True, shape=arrays[0].shape) if is_plain else ConfigValue()
    if isinstance(operation, ast.Div) and isinstance(left, FilePath) and isinstance(plain(right), str):
        return FilePath(os.path.join(left.path, plain(right)))
    if isinstance(operation, ast.In | ast.NotIn) and isinstance(left, Scalar) and isinstance(right, ConfigTable):
        is_there = bool(right.find(str(left.value)))
        return ConfigValue() if truth(right) is None else Scalar(is_there == isinstance(operation, ast.In))
    if isinstance(operation, ast.Is | ast.Eq) and all(map(_is_rllibs_class, (left, right))):
        return Scalar(plain(left) == plain(right))
    if isinstance(operation, ast.Add) and isinstance(left, Items) and isinstance(right, Items):
        items = left.items + right.items
        return Items(items, left.open or right.open) if len(items) <= MAX_ITEMS else ConfigValue()
    if isinstance(operation, ast.Mult) and isinstance(left, Scalar) and isinstance(right, Items):
        left, right = right, left
    if isinstance(operation, ast.Mult) and isinstance(left, Items) and isinstance(right, Scalar):
        short = isinstance(right.value, int) and abs(right.value) * max(len(left.items), 1) <= MAX_ITEMS
        return Items(left.items * right.value, left.open) if short else ConfigValue()
    is_text = any(isinstance(side, Items) or isinstance(getattr(side, "value", None), str) for side in (left, right))
    if type(operation) not in OPERATORS or (is_text and isinstance(operation, ast.Mult | ast.Mod)):
        return ConfigValue()
    return computed(OPERATORS[type(operation)], left, right)


def _is_rllibs_class(node: ConfigValue) -> bool:
    return type(node) is Code and node.name.startswith("ray.rllib.") and node.name.endswith("Config")


def computed(function: Callable[..., Any], *nodes: ConfigValue) -> ConfigValue:
    """The result of one of our own functions on known values, as long as it stays small."""
    if not all(isinstance(node, Scalar) or _is_flat(node) for node in nodes):
        return ConfigValue()
    try:
        result = function(*map(plain, nodes))
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return ConfigValue()
    if isinstance(result, list):
        return Items([Scalar(item) for item in result])
    is_number = isinstance(result, int | float) and (abs(result) < 1e30 or abs(result) == math.inf)
    return Scalar(result) if is_number or (isinstance(result, str) and len(result) < 1000) else ConfigValue()


def unary(operation: ast.unaryop, node: ConfigValue) -> ConfigValue:
    if isinstance(operation, ast.Not):
        return ConfigValue() if truth(node) is None else Scalar(not truth(node))
    return Array([], True, shape=node.shape) if isinstance(node, Array) else computed(OPERATORS[type(operation)], node)


def _is_flat(node: ConfigValue) -> bool:
    return isinstance(node, Items) and all(isinstance(item, Scalar) for item in node.items) and is_known(plain(node))
