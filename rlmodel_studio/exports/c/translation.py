"""Turns a network into the statements of `policy_reset` and `policy_step`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from rlmodel_studio.exports.c.interface import Interface, interface_of
from rlmodel_studio.exports.c.products import PendingSum, Weights
from rlmodel_studio.exports.c.program import Program, Statement
from rlmodel_studio.exports.c.scratch import ScratchPlan, plan_scratch
from rlmodel_studio.exports.c.table import TABLE
from rlmodel_studio.exports.c.values import Expression, Formula, View, of_one_row, operations_in, views_in
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import FLOAT, RANDOM, Network, Node
from rlmodel_studio.network.numpy_run import make_table
from rlmodel_studio.network.passes import reachable

Value = Array | Expression | PendingSum


@dataclass(frozen=True)
class Translation:
    """A network in C, before it is laid out as text."""

    interface: Interface
    reset: list[Statement]
    step: list[Statement]
    functions: list[str]
    scratch: ScratchPlan
    samples: bool


def translate(network: Network, weights: Mapping[str, Array]) -> Translation:
    interface = interface_of(network)
    program = Program({layer.name: layer.role for layer in network.layers if layer.role})
    memory = {field.port_name: field.view("state->") for field in interface.memory}
    for name, view in memory.items():
        _store(program, view, program.known(network.initial_state[name], f"initial {name}"), "")
    reset = program.take_statements()

    given = {field.port_name: field.view("in->", is_const=True) for field in interface.inputs} | memory
    with np.errstate(all="ignore"):
        values = _Values(network, weights, program, given)
    for field in interface.outputs:
        _store(program, field.view("out->"), values.expression(field.port.node), "outputs")
    following = {
        view: values.expression(network.outputs[network.state_output(name)].node) for name, view in memory.items()
    }
    _remember(program, following)
    step = program.take_statements()
    return Translation(interface, reset, step, list(program.functions.values()), plan_scratch(step), network.is_random)


class _Values:
    """The value of each node. One that only constants feed is computed here, and a formula as late as it can be."""

    def __init__(
        self, network: Network, weights: Mapping[str, Array], program: Program, given: Mapping[str, View]
    ) -> None:
        self._nodes, self._program = [_without_sizes(node) for node in network.nodes], program
        self._values: dict[int, Value] = dict(network.stored_values(weights))
        self._given, self._numpy = given, make_table(seed=None)
        ends = [port.node for port in network.outputs.values()]
        needed = reachable(self._nodes, ends)
        uses = Counter([*ends, *(source for index in needed for source in self._nodes[index].inputs)])
        for index in needed:
            if index not in self._values:
                value = self._values[index] = self._value_of(self._nodes[index])
                is_work = isinstance(value, PendingSum) or (isinstance(value, Formula) and operations_in(value) > 0)
                if is_work and uses[index] > 1:
                    self._values[index] = program.stored(self.expression(index))

    def expression(self, index: int) -> Expression:
        value, node = self._values[index], self._nodes[index]
        if isinstance(value, PendingSum):
            return value.written(self._program)
        if isinstance(value, np.ndarray):
            return self._program.known(value, node.settings.get("role", node.layer))
        return value

    def _value_of(self, node: Node) -> Value:
        if 0 in node.shape:
            return np.zeros(of_one_row(node.shape), node.dtype)
        if node.op == "input":
            return _loaded(self._given[node.settings["name"]])
        inputs = [self._values[source] for source in node.inputs]
        if node.op not in RANDOM and all(isinstance(value, np.ndarray) for value in inputs):
            folded = inputs[0] if node.op == "tile" else self._numpy[node.op](node, *inputs)
            return np.asarray(folded, node.dtype).reshape(of_one_row(node.shape))
        if node.op == "add":
            for first, second in (inputs, inputs[::-1]):
                if isinstance(first, PendingSum) and (joined := first.plus(second)):
                    return joined
        if node.op in ("matmul", "conv2d") and (weights := self._weights(node.inputs[1])):
            return TABLE[node.op](self._program, node, self.expression(node.inputs[0]), weights)
        return TABLE[node.op](self._program, node, *map(self.expression, node.inputs))

    def _weights(self, index: int) -> Weights | None:
        """The kernel in the form in which it is stored, if it is known before the step and finite."""
        node, value = self._nodes[index], self._values[index]
        if not isinstance(value, np.ndarray) or not np.isfinite(value).all():
            return None
        if node.op == "cast" and (source := self._nodes[node.inputs[0]]).dtype in (np.int8, np.float16):
            return Weights(np.asarray(self._values[node.inputs[0]]), name=source.settings.get("role", source.layer))
        if node.op == "mul" and node.dtype == FLOAT and self._nodes[node.inputs[1]].shape == node.shape[-1:]:
            small = self._weights(node.inputs[0])
            if small and small.scale is None and small.numbers.dtype != FLOAT and small.numbers.shape == node.shape:
                return replace(small, scale=np.asarray(self._values[node.inputs[1]]))
        return Weights(np.asarray(value, FLOAT), name=node.settings.get("role", node.layer))


def _without_sizes(node: Node) -> Node:
    """The node without the input that only tells it the size of the batch."""
    return replace(node, inputs=node.inputs[:-1]) if node.op in ("tile", *RANDOM) else node


def _loaded(view: View) -> Expression:
    return Formula("from_half({})", (view,), view.shape, FLOAT) if view.dtype == np.float16 else view


def _store(program: Program, target: View, value: Expression, layer: str) -> None:
    if target.dtype == np.float16:
        value = Formula("to_half({})", (value,), value.shape, target.dtype)
    program.assign(target, value, layer)


def _remember(program: Program, following: Mapping[View, Expression]) -> None:
    """Sets the memory for the next step. A value that reads the memory is computed before any of that changes."""
    memory = {view.buffer for view in following}
    safe = {
        target: program.copied(value, "memory") if any(view.buffer in memory for view in views_in(value)) else value
        for target, value in following.items()
    }
    for target, value in safe.items():
        _store(program, target, value, "memory")
