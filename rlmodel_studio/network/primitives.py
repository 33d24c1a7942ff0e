"""The table of primitives, and the check that a network keeps to it.

A new primitive gets a row here and an entry in each runtime's table.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlmodel_studio.network import dtype_rules as dtypes
from rlmodel_studio.network import shape_rules as shapes
from rlmodel_studio.network.graph import FOREIGN, Network, Node, Port, ShapeError, is_batched


class MalformedNetwork(ShapeError):
    """A network that breaks the table's rules. The message names the node or the port."""


@dataclass(frozen=True)
class SettingType:
    """The values that one of a primitive's settings may have."""

    description: str
    accepts: Callable[[Any], bool]


@dataclass(frozen=True)
class Primitive:
    """What a node of one kind takes and gives."""

    meaning: str
    arity: int | None  # None for one or more inputs
    shape: shapes.ShapeRule
    dtype: dtypes.DTypeRule
    settings: Mapping[str, SettingType] = field(default_factory=dict)


def _is_integer(value: Any, least: int) -> bool:
    return isinstance(value, int | np.integer) and bool(value >= least)


def _integers(description: str, least: int, count: int | None = None) -> SettingType:
    def accepts(value: Any) -> bool:
        if not isinstance(value, tuple) or count not in (None, len(value)):
            return False
        return all(_is_integer(item, least) for item in value)

    return SettingType(description, accepts)


def _instance_of(kind: type, description: str) -> SettingType:
    return SettingType(description, lambda value: isinstance(value, kind))


_POSITION = SettingType("an integer of 0 or more", lambda value: _is_integer(value, 0))
_TEXT = _instance_of(str, "text")
_AXIS = {"axis": _POSITION}

# The nodes that hold or receive values. Runtimes store and feed them, and have no entry for them in their tables.
SOURCES = {
    "input": Primitive("a value that the caller gives", 0, shapes.stated, dtypes.stated, {"name": _TEXT}),
    "weight": Primitive("a learned tensor", 0, shapes.stated, dtypes.stated, {"role": _TEXT}),
    "constant": Primitive(
        "a fixed tensor", 0, shapes.stated, dtypes.stated, {"value": _instance_of(np.ndarray, "an array")}
    ),
}

PRIMITIVES = {
    # Element by element
    "add": Primitive("a + b", 2, shapes.broadcast, dtypes.numbers),
    "sub": Primitive("a - b", 2, shapes.broadcast, dtypes.numbers),
    "mul": Primitive("a × b", 2, shapes.broadcast, dtypes.numbers),
    "div": Primitive("a / b", 2, shapes.broadcast, dtypes.floats),
    "maximum": Primitive("the larger of a and b", 2, shapes.broadcast, dtypes.numbers),
    "minimum": Primitive("the smaller of a and b", 2, shapes.broadcast, dtypes.numbers),
    "equal": Primitive("1.0 where a equals b, and else 0.0", 2, shapes.broadcast, dtypes.equal),
    "where": Primitive("b where a is not 0, and else c", 3, shapes.broadcast, dtypes.where),
    "tanh": Primitive("the hyperbolic tangent", 1, shapes.unchanged, dtypes.floats),
    "sigmoid": Primitive("1 / (1 + exp(-x))", 1, shapes.unchanged, dtypes.floats),
    "relu": Primitive("the larger of x and 0", 1, shapes.unchanged, dtypes.floats),
    "exp": Primitive("e to the power of x", 1, shapes.unchanged, dtypes.floats),
    "log": Primitive("the natural logarithm", 1, shapes.unchanged, dtypes.floats),
    "sqrt": Primitive("the square root", 1, shapes.unchanged, dtypes.floats),
    "floor": Primitive("the next whole number down", 1, shapes.unchanged, dtypes.floats),
    "sin": Primitive("the sine", 1, shapes.unchanged, dtypes.floats),
    "cast": Primitive("x in the node's dtype; a float loses its fraction", 1, shapes.unchanged, dtypes.stated),
    # Products
    "matmul": Primitive("[..., k] by [k, n]", 2, shapes.matmul, dtypes.floats),
    "conv2d": Primitive(
        "NHWC images, padded with zeros, by an HWIO kernel",
        2,
        shapes.conv2d,
        dtypes.floats,
        {
            "strides": _integers("the steps down and across", least=1, count=2),
            "pads": _integers("the widths at the top, bottom, left and right", least=0, count=4),
        },
    ),
    # Over one axis
    "softmax": Primitive("exp(x) as shares of its sum over the last axis", 1, shapes.softmax, dtypes.floats),
    "argmax": Primitive(
        "the index of the largest value on the last axis; the first of equals wins",
        1,
        shapes.argmax,
        dtypes.argmax,
        {"keeps_axis": _instance_of(bool, "True or False")},
    ),
    "mean": Primitive("the mean over an axis, which stays with size 1", 1, shapes.reduced, dtypes.floats, _AXIS),
    "sum": Primitive("the sum over an axis, which stays with size 1", 1, shapes.reduced, dtypes.floats, _AXIS),
    "max": Primitive("the maximum over an axis, which stays with size 1", 1, shapes.reduced, dtypes.floats, _AXIS),
    # Moving values
    "concat": Primitive("the inputs side by side along an axis", None, shapes.concat, dtypes.common, _AXIS),
    "slice": Primitive(
        "from `start` up to `stop` along an axis",
        1,
        shapes.sliced,
        dtypes.of_first,
        {"axis": _POSITION, "start": _POSITION, "stop": _POSITION},
    ),
    "take": Primitive("a's values at the indices b along an axis", 2, shapes.take, dtypes.take, _AXIS),
    "reshape": Primitive("the same values, row by row, in the node's shape", 1, shapes.reshape, dtypes.of_first),
    "transpose": Primitive(
        "x with its axes in another order",
        1,
        shapes.transpose,
        dtypes.of_first,
        {"order": _integers("a tuple of axes", least=0)},
    ),
    "tile": Primitive("the vector a, once for each row of b", 2, shapes.tile, dtypes.of_first),
    # Random numbers in the input's shape
    "uniform": Primitive("draws from [0, 1)", 1, shapes.unchanged, dtypes.random),
    "normal": Primitive("draws from the standard normal distribution", 1, shapes.unchanged, dtypes.random),
}

_FOREIGN = Primitive(
    "a custom model's own operator",
    None,
    shapes.stated,
    dtypes.stated,
    {
        "name": _TEXT,
        "arguments": _instance_of(list, "a list, with an Operand for each input"),
        "options": _instance_of(Mapping, "a mapping"),
        "formats": _instance_of(tuple, "a tuple of the formats that can run it"),
        "batched": _instance_of(list, "a list of whether each input has the batch axis"),
        "output": _POSITION,
    },
)
_EVERY_KIND = {**SOURCES, **PRIMITIVES, FOREIGN: _FOREIGN}


def check(network: Network) -> None:
    """Raises MalformedNetwork unless every node keeps to its row of the table, and every port to its node."""
    for index, node in enumerate(network.nodes):
        try:
            _check_node(node, index, network.nodes)
        except ShapeError as error:
            place = f", in layer {node.layer}" if node.layer else ""
            raise MalformedNetwork(f"node {index} ({node.op}{place}) is malformed: {error}") from error
    for name, port in network.inputs.items():
        node = _node_of_port(network, f"input {name}", port)
        if node.op != "input" or node.settings["name"] != name:
            raise MalformedNetwork(f"input {name} points to node {port.node} ({node.op}), which is not that input")
    for name, port in network.outputs.items():
        _node_of_port(network, f"output {name}", port)
    for name in network.initial_state:
        _check_state(network, name)


def _check_node(node: Node, index: int, nodes: Sequence[Node]) -> None:
    primitive = _EVERY_KIND.get(node.op)
    if primitive is None:
        raise ShapeError("there is no such primitive")
    _check_arity(node, primitive)
    _check_settings(node, primitive)
    for source in node.inputs:
        if not 0 <= source < index:
            raise ShapeError(f"its input {source} is not an earlier node")

    sizes = node.shape[1:] if is_batched(node.shape) else node.shape
    if any(size < 0 for size in sizes):
        raise ShapeError(f"in its shape {node.shape}, an axis other than the first has no fixed size")
    shape = primitive.shape(node, [nodes[source].shape for source in node.inputs])
    dtype = primitive.dtype(node, [nodes[source].dtype for source in node.inputs])
    if node.op == "constant":
        shape, dtype = node.settings["value"].shape, node.settings["value"].dtype
    if shape != node.shape or dtype != node.dtype:
        raise ShapeError(f"it gives {dtype} of shape {shape}, and is marked as {node.dtype} of shape {node.shape}")


def _check_arity(node: Node, primitive: Primitive) -> None:
    if primitive.arity is None and not node.inputs:
        raise ShapeError("it has no input")
    if primitive.arity is not None and len(node.inputs) != primitive.arity:
        raise ShapeError(f"the number of its inputs is {len(node.inputs)}, and not {primitive.arity}")


def _check_settings(node: Node, primitive: Primitive) -> None:
    if node.settings.keys() != primitive.settings.keys():
        raise ShapeError(f"its settings are {sorted(node.settings)}, and not {sorted(primitive.settings)}")
    for name, setting_type in primitive.settings.items():
        if not setting_type.accepts(node.settings[name]):
            raise ShapeError(f"its {name} is {node.settings[name]!r}, and not {setting_type.description}")


def _node_of_port(network: Network, title: str, port: Port) -> Node:
    if not 0 <= port.node < len(network.nodes):
        raise MalformedNetwork(f"{title} points to node {port.node}, and there is no such node")
    node = network.nodes[port.node]
    if port.shape != node.shape or port.dtype != node.dtype:
        raise MalformedNetwork(f"{title} differs in shape or dtype from its node {port.node} ({node.op})")
    return node


def _check_state(network: Network, name: str) -> None:
    before, after = network.inputs.get(name), network.outputs.get(network.state_output(name))
    if before is None or after is None:
        raise MalformedNetwork(f"state {name} lacks its input or its output")
    if after.shape != before.shape or after.dtype != before.dtype:
        raise MalformedNetwork(
            f"state {name} is {before.dtype} of shape {before.shape}, "
            f"and node {after.node} gives {after.dtype} of shape {after.shape} for the next step"
        )
