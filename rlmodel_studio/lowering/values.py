"""The values of a model that was traced on a batch of one, and the recording of their primitives.

Every shape in such a trace is known. A `Value` has one, and the tensor behind it has our batch axis in front, so each
row of a batch goes through the model as if it were alone. What depends on neither inputs nor weights is a NumPy array.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import BATCH, FOREIGN, Fragment, Layer, Node, Operand, Shape, is_batched
from rlmodel_studio.network.passes import computation_key, reachable, renumbered
from rlmodel_studio.network.tracing import FLOAT, Tensor, Tracer, unused_name

_ACTIVATIONS = ("relu", "tanh", "sigmoid")
_REARRANGING = ("input", "constant", "reshape", "transpose", "slice", "take", "cast", "tile")


class NotLowered(Exception):
    """An operator, or this use of it, has no counterpart in our primitives."""


# What a table's entry raises for an operator that it lacks, or for arguments that it did not foresee.
LOWERING_ERRORS = (NotLowered, LookupError, TypeError, ValueError)


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of the user's model, with the shape and dtype that it has there.

    Its source holds the same numbers in the same order, in any shape. Integers and booleans are floats there.
    """

    source: "Tensor | PendingWeight"
    shape: Shape
    dtype: np.dtype[Any] = FLOAT  # in the user's model

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_batched(self) -> bool:
        return isinstance(self.source, Tensor) and is_batched(self.source.shape)

    def tensor(self, *shape: int) -> Tensor:
        """The recorded tensor in this shape, after the batch axis if it has one."""
        tensor = self.source if isinstance(self.source, Tensor) else self.source.tensor
        return tensor.reshape(*(shape or (1,)))


@dataclass(frozen=True, eq=False)
class PendingWeight:
    """A weight of the model. It is recorded when it is first computed with, and so falls into that layer."""

    tracer: Tracer
    role: str
    shape: Shape

    @cached_property
    def tensor(self) -> Tensor:
        return self.tracer.add("weight", (), self.shape, FLOAT, {"role": self.role})


Operable = Value | Array


def roles_of(names: Sequence[str]) -> dict[str, str]:
    """A role for each stored name. Roles go into generated code and become variables' names, so they are plain."""
    roles: dict[str, str] = {}
    taken: set[str] = set()
    for name in names:
        role = "custom/" + re.sub(r"[^A-Za-z0-9/]", "_", name.replace(".", "/"))
        while role.replace("/", "_") in taken:
            role += "_"
        taken.add(role.replace("/", "_"))
        roles[name] = role
    return roles


@dataclass(frozen=True)
class _Section:
    """The nodes that were recorded for one of the model's layers."""

    name: str  # empty for nodes of no layer
    kind: str
    is_named: bool  # the model itself has it as a layer, so it is shown even if it only rearranges values
    stop: int  # the index after its last node
    output: Value | None


def _float_count(shape: Sequence[int], is_complex: bool) -> int:
    """The floats that hold a value of this shape: two for each complex number."""
    return math.prod(shape) * (2 if is_complex else 1)


class Recorder(Tracer):
    """A tracer that records each computation only once, since models often run their body again for the value."""

    def __init__(self) -> None:
        super().__init__()
        self._known: dict[Any, Tensor] = {}
        self._sections: list[_Section] = []
        self._inputs: list[int] = []

    def add(self, op: str, inputs: Sequence[Tensor], shape: Shape, dtype: np.dtype[Any], settings: Any) -> Tensor:
        key = computation_key(Node(op, tuple(x.index for x in inputs), shape, dtype, settings))
        if key is None:
            return super().add(op, inputs, shape, dtype, settings)
        if key not in self._known:
            self._known[key] = super().add(op, inputs, shape, dtype, settings)
        return self._known[key]

    def model_input(self, shape: Sequence[int], dtype: str) -> Value:
        sizes = [size for size in shape if size != 1] or [1]
        tensor = self.add("input", (), (BATCH, *sizes), FLOAT, {})
        self._inputs.append(tensor.index)
        return Value(tensor, tuple(shape), np.dtype(dtype))

    def model_weight(self, role: str, tensor: Array) -> Value:
        return Value(PendingWeight(self, role, tensor.shape), tensor.shape)

    def as_value(self, x: Operable) -> Value:
        """The value itself, or an array as a constant."""
        if isinstance(x, Value):
            return x
        with np.errstate(over="ignore"):
            return Value(self.constant(np.asarray(x, FLOAT).reshape(-1)), np.shape(x), np.asarray(x).dtype)

    def batched(self, x: Operable) -> Value:
        """The value with the batch axis, repeated for each row if it had none."""
        x = self.as_value(x)
        return x if x.is_batched else replace(x, source=x.tensor(x.size).tile(Tensor(self, self._inputs[0])))

    def foreign(
        self,
        name: str,
        arguments: list[Any],
        types: Sequence[Any],
        formats: tuple[str, ...],
        options: Mapping[str, Any],
    ) -> list[Value]:
        """Records an operator that we lack, with the `types` of its traced outputs. `formats` can run it as it is."""
        operands: list[Value] = []

        def with_stand_ins(value: Any) -> Any:
            if isinstance(value, Value):
                operands.append(value)
                return Operand(len(operands) - 1, value.shape, value.dtype.name)
            return [with_stand_ins(item) for item in value] if isinstance(value, list) else value

        arguments = with_stand_ins(arguments)
        if not operands:  # it makes its result from nothing, as a random generator does
            operands.append(self.batched(np.zeros(1)))
            formats = ()
        inputs = [x.tensor(_float_count(x.shape, x.dtype.kind == "c")) for x in operands]
        batched = [x.is_batched for x in operands]
        settings = {"name": name, "arguments": arguments, "formats": formats, "options": options, "batched": batched}
        results = []
        for output, (shape, dtype) in enumerate(types):
            size = _float_count(shape, dtype.startswith("complex"))
            flat_shape = (BATCH, size) if any(batched) else (size,)
            tensor = self.add(FOREIGN, inputs, flat_shape, FLOAT, settings | {"output": output})
            results.append(Value(tensor, tuple(shape), np.dtype(dtype)))
        return results

    def end_layer(self, name: str, kind: str, output: object, is_named: bool) -> None:
        """Makes one layer of what was recorded since the last call."""
        start = self._sections[-1].stop if self._sections else 0
        shown = None
        if len(self.nodes) > start and isinstance(output, Value) and isinstance(output.source, Tensor):
            shown = output
        self._sections.append(_Section(name, kind, is_named, len(self.nodes), shown))

    def with_own_node(self, x: Value) -> Value:
        """The same value with a node of its own, for a layer that would otherwise have none."""
        tensor = x.tensor(*[size for size in x.shape if size != 1])
        return replace(x, source=tensor.apply("reshape"))

    def fragment(self, outputs: Mapping[str, Operable]) -> Fragment:
        """The nodes that these outputs need, grouped into layers."""
        values = {name: self.batched(x) for name, x in outputs.items()}
        ends = {name: x.tensor(x.size).index for name, x in values.items()}
        layer_of, layers = self._grouped(set(reachable(self.nodes, ends.values())))
        new_index = {old: new for new, old in enumerate(layer_of)}
        return Fragment(
            nodes=tuple(replace(renumbered(self.nodes[old], new_index), layer=name) for old, name in layer_of.items()),
            layers={name: replace(layer, node=new_index[layer.node or 0]) for name, layer in layers.items() if name},
            inputs={number: new_index[old] for number, old in enumerate(self._inputs) if old in new_index},
            outputs={name: new_index[old] for name, old in ends.items()},
        )

    def _grouped(self, needed: set[int]) -> tuple[dict[int, str], dict[str, Layer]]:
        """The layer of each needed node, in an order that keeps each layer's nodes together; and those layers."""
        layer_of: dict[int, str] = {}
        layers: dict[str, Layer] = {}
        start = 0
        for section in [*self._sections, _Section("", "", False, len(self.nodes), None)]:
            members = [index for index in range(start, section.stop) if index in needed]
            start = section.stop
            output = section.output
            output_node = output.source.index if output and isinstance(output.source, Tensor) else None
            # What only rearranges a layer's inputs may serve other layers too, so it belongs to none.
            for index in members:
                node = self.nodes[index]
                rearranges_inputs = node.op in _REARRANGING and all(source in layer_of for source in node.inputs)
                if rearranges_inputs and not (section.is_named and index == output_node):
                    layer_of[index] = ""
            members = [index for index in members if index not in layer_of]
            if members:
                name = unused_name(section.name, layers)
                layer_of |= dict.fromkeys(members, name if section.name else "")
                end = output_node if output_node in members else members[-1]
                layers[name] = self._layer(name, section, end, last=members[-1])
        return layer_of, layers

    def _layer(self, name: str, section: _Section, end: int, last: int) -> Layer:
        """The section as a layer whose output is the node `end`, and whose last node is `last`."""
        if section.output is None:
            shape = self.nodes[last].shape[1:]
        elif section.output.shape[:1] == (1,):  # the batch of one
            shape = section.output.shape[1:]
        else:
            shape = section.output.shape
        node = self.nodes[end]
        activation = node.op if node.op in _ACTIVATIONS and len(node.shape) == 2 else None
        return Layer(name, re.sub(r"\W", "", section.kind), shape, activation=activation, node=end)
