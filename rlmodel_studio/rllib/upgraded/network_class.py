"""Reads a network class of the module file, statement by statement, into a fragment of primitives."""

import ast
import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.activations import ACTIVATIONS
from rlmodel_studio.network.graph import BATCH, Fragment, Label, Shape
from rlmodel_studio.network.layers import MAX_STATE_VALUES
from rlmodel_studio.network.tracing import FLOAT, ShapeError, Tensor, Tracer
from rlmodel_studio.policy.bindings import Binding
from rlmodel_studio.rllib.architectures.spec import Feed
from rlmodel_studio.rllib.upgraded import members
from rlmodel_studio.rllib.upgraded.operations import ACTIVATION_CALLS, Operand, Operations, constant, is_number, scalar
from rlmodel_studio.rllib.upgraded.syntax import (
    canonical,
    integers,
    literal_value,
    match,
    own_attribute,
    require,
    statements,
    unexpected,
)
from rlmodel_studio.spaces.structure import Path

STATE_OUT = "Columns.STATE_OUT"
# A variable of one of these names would change what the lines after it mean.
_RESERVED = ("self", "batch", "torch", "F", "Columns", "ENCODER_OUT", "len", "float")


@dataclass(frozen=True)
class Input:
    """One array of `batch[Columns.OBS]`. It is the values from `start` on of a feed, which has `feed_shape`."""

    feed: Feed
    feed_shape: Shape
    shape: Shape
    is_float: bool
    start: int = 0


@dataclass(frozen=True)
class NetworkClass:
    """A network that was read from a module file."""

    fragment: Fragment  # its outputs are the keys that `forward` returns, as they are written, and `state_<i>`
    feeds: tuple[Feed, ...]
    bindings: list[Binding]  # of the weights and buffers, by their names in the network's own state dict
    has_state: bool


def read_network(definition: ast.stmt, inputs: Mapping[Path, Input], tensors: Mapping[str, Array]) -> NetworkClass:
    """The network that a class's text describes.

    `tensors` is the network's state dict. Each weight that the text calls for must be there, in its shape.
    """
    if not isinstance(definition, ast.ClassDef) or definition.keywords or len(definition.bases) != 1:
        raise unexpected(definition)
    require("nn.Module", definition.bases[0])
    body = statements(definition)
    declared = match("initial_state = ANY_value", body[0]) if body else None
    state = members.initial_state(declared["value"]) if declared else {}
    methods = body[1:] if declared else body
    if len(methods) != 2:
        raise unexpected(definition)
    setup, forward = _body(methods[0], "def __init__(self): ..."), _body(methods[1], "def forward(self, batch): ...")
    require("super().__init__()", setup[0])

    reader = _Reader(members.read_members(setup[1:]), state, inputs, tensors)
    for statement in forward[:-1]:
        reader.assign(statement)
    return reader.finish(require("return ANY_outputs", forward[-1])["outputs"])


def _body(method: ast.stmt, signature: str) -> list[ast.stmt]:
    expected = ast.parse(signature).body[0]
    assert isinstance(expected, ast.FunctionDef)
    if not isinstance(method, ast.FunctionDef) or method.decorator_list or not statements(method):
        raise unexpected(method)
    if method.name != expected.name or canonical(method.args) != canonical(expected.args):
        raise unexpected(method)
    return statements(method)


class _Reader:
    """Follows the statements of a network's `forward`."""

    def __init__(
        self,
        declared: Mapping[str, members.Member],
        state: Mapping[str, Array],
        inputs: Mapping[Path, Input],
        tensors: Mapping[str, Array],
    ) -> None:
        self._members, self._state, self._inputs, self._tensors = declared, state, inputs, tensors
        self._tracer, self._operations = Tracer(), Operations(self._evaluate)
        self._variables: dict[str, Operand] = {}
        self._attributes: dict[str, Operand] = {}
        self._feeds: dict[tuple[str, int], tuple[Feed, Tensor]] = {}
        for name, member in declared.items():
            if member.kind == members.BUFFER:
                self._attributes[name] = constant(self._tracer, members.buffer_value(member, tensors))
            elif member.kind == members.PARAMETER:
                with self._tracer.layer(member.label, "Parameter"):
                    self._attributes[name] = Operand(
                        self._tracer.weight("values", *integers(member.arguments["shape"]))
                    )

    def assign(self, statement: ast.stmt) -> None:
        if parts := match("ANY_hidden, ANY_cell = ANY_layer(ANY_x, (ANY_old_hidden, ANY_old_cell))", statement):
            member = self._layer(parts["layer"])
            if member.kind not in members.LSTM_KINDS:
                raise unexpected(statement)
            given = (self._operations.floats(parts[name]) for name in ("x", "old_hidden", "old_cell"))
            hidden, cell = members.apply_lstm(member, *given)
            self._variables[_variable(parts["hidden"])] = Operand(hidden)
            self._variables[_variable(parts["cell"])] = Operand(cell)
            return
        parts = require("ANY_target = ANY_value", statement)
        name, inside = _variable(parts["target"]), list(ast.walk(parts["value"]))
        calls_layer = any(isinstance(node, ast.Call) and own_attribute(node.func) for node in inside)
        reads_batch = any(isinstance(node, ast.Name) and node.id == "batch" for node in inside)
        with nullcontext() if calls_layer or reads_batch else self._tracer.layer(Label(name), "Operations"):
            self._variables[name] = self._evaluate(parts["value"])

    def finish(self, returned: ast.expr) -> NetworkClass:
        entries = _entries(returned)
        following = _entries(entries.pop(STATE_OUT)) if STATE_OUT in entries else {}
        outputs = {key: self._operations.floats(node) for key, node in entries.items()}
        if following.keys() != set(map(repr, self._state)):
            raise unexpected(returned)
        for index, (key, initial) in enumerate(self._state.items()):
            outputs[f"state_{index}"] = self._operations.floats(following[repr(key)])
            if outputs[f"state_{index}"].shape != (BATCH, *initial.shape):
                raise unexpected(following[repr(key)])

        # The order of the feeds is that of the states in an export.
        feeds = [self._feeds[key] for key in sorted(self._feeds)]
        fragment = Fragment(
            nodes=tuple(self._tracer.nodes),
            layers={name: replace(layer, node=None) for name, layer in self._tracer.layers.items()},
            inputs={number: tensor.index for number, (_, tensor) in enumerate(feeds)},
            outputs={key: tensor.index for key, tensor in outputs.items()},
        )
        return NetworkClass(fragment, tuple(feed for feed, _ in feeds), self._bindings(), bool(self._state))

    def _bindings(self) -> list[Binding]:
        buffers = [name for name, member in self._members.items() if member.kind == members.BUFFER]
        bindings = [Binding(name, None, "same", "constant") for name in buffers if name in self._tensors]
        for layer in self._tracer.layers.values():
            for role, shape in layer.weights.items():
                name, layout = self._members[layer.role].stored_as(role.rpartition("/")[2])
                binding, tensor = Binding(name, role, layout, "live"), self._tensors.get(name)
                is_usable = tensor is not None and tensor.ndim == len(shape) and tensor.dtype == FLOAT
                if tensor is None or not is_usable or binding.to_ours(tensor).shape != shape:
                    raise ShapeError(f"its tensor {name} is missing, or does not fit the module file and the spaces")
                bindings.append(binding)
        return bindings

    def _evaluate(self, node: ast.expr) -> Operand:
        value = self._value(node)
        shape = value.tensor.shape
        if BATCH in shape[1:] or len(shape) > 8 or abs(math.prod(shape)) > MAX_STATE_VALUES:
            raise unexpected(node)
        return value

    def _value(self, node: ast.expr) -> Operand:
        if isinstance(node, ast.Name) and node.id in self._variables:
            return self._variables[node.id]
        if (name := own_attribute(node)) and name in self._attributes:
            return self._attributes[name]
        if is_number(node):
            return scalar(self._tracer, node)
        if parts := match("batch[Columns.STATE_IN][ANY_key]", node):
            return self._state_input(parts["key"])
        if (path := _observation_path(node)) is not None:
            return self._observation(path, node)
        for activation, call in ACTIVATION_CALLS.items():
            if parts := match(call.format("ANY_x"), node):
                return Operand(self._activated(parts["x"], activation))
        if isinstance(node, ast.Call) and own_attribute(node.func):
            return Operand(self._activated(node, "linear"))
        return self._operations.apply(node)

    def _activated(self, node: ast.expr, activation: str) -> Tensor:
        if not (isinstance(node, ast.Call) and own_attribute(node.func)):
            return ACTIVATIONS[activation](self._operations.floats(node))
        if node.keywords:
            raise unexpected(node)
        given = [self._operations.floats(argument) for argument in node.args]
        return members.apply_layer(self._layer(node.func), given, activation)

    def _layer(self, node: ast.expr) -> members.Member:
        """A member that is called, which an upgrade does once for each."""
        member = self._members.get(own_attribute(node) or "")
        if member is None or any(layer.role == member.name for layer in self._tracer.layers.values()):
            raise unexpected(node)
        return member

    def _state_input(self, node: ast.expr) -> Operand:
        key = literal_value(node)
        if not isinstance(key, str) or key not in self._state:
            raise unexpected(node)
        initial = self._state[key]
        return Operand(self._fed(Feed("state", list(self._state).index(key), (-1,), initial), initial.shape))

    def _observation(self, path: Path, node: ast.expr) -> Operand:
        if path not in self._inputs:
            raise ShapeError(f"line {node.lineno} of its module file reads a part that the observation does not have")
        part = self._inputs[path]
        x = self._fed(part.feed, part.feed_shape)
        if part.shape != part.feed_shape:
            x = x.slice(part.start, part.start + math.prod(part.shape)).reshape(*part.shape)
        return Operand(x, part.is_float)

    def _fed(self, feed: Feed, shape: Shape) -> Tensor:
        key = feed.source, feed.index
        if key not in self._feeds:
            self._feeds[key] = feed, self._tracer.add("input", (), (BATCH, *shape), FLOAT, {})
        return self._feeds[key][1]


def _variable(node: ast.expr) -> str:
    if not isinstance(node, ast.Name) or node.id in _RESERVED:
        raise unexpected(node)
    return node.id


def _entries(node: ast.expr) -> dict[str, ast.expr]:
    """A dict's values, by the text of their keys."""
    if not isinstance(node, ast.Dict) or None in node.keys:
        raise unexpected(node)
    return {ast.unparse(key): value for key, value in zip(node.keys, node.values, strict=True) if key}


def _observation_path(node: ast.expr) -> Path | None:
    """The keys in `batch[Columns.OBS][...][...]`."""
    if match("batch[Columns.OBS]", node) is not None:
        return ()
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant | ast.UnaryOp):
        outer = _observation_path(node.value)
        return None if outer is None else (*outer, literal_value(node.slice))
    return None
