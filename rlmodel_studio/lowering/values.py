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
from rlmodel_studio.network.graph import BATCH, FOREIGN, Fragment, Layer, Node, Operand, Shape
from rlmodel_studio.network.passes import computation_key, reachable
from rlmodel_studio.network.tracing import FLOAT, Tensor, Tracer

_ACTIVATIONS = ("relu", "tanh", "sigmoid")
_MOVES = ("input", "constant", "reshape", "transpose", "slice", "take", "cast", "tile")


class NotLowered(Exception):
    """An operator, or this use of it, has no counterpart in our primitives."""


# What a table's entry raises for an operator that it lacks, or for arguments that it did not foresee.
CANNOT = (NotLowered, LookupError, TypeError, ValueError)


@dataclass(frozen=True, eq=False)
class Value:
    """Its tensor holds the same numbers in the same order, in any shape. Integers and booleans are floats there."""

    source: "Tensor | Weight"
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
        return isinstance(self.source, Tensor) and self.source.shape[:1] == (BATCH,)

    def tensor(self, *shape: int) -> Tensor:
        tensor = self.source if isinstance(self.source, Tensor) else self.source.tensor
        return tensor.reshape(*(shape or (1,)))


@dataclass(frozen=True, eq=False)
class Weight:
    """Recorded when it is first computed with, so that it falls into the layer that does so."""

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


class Recorder(Tracer):
    """Records each computation once: models often run their body again for the value."""

    def __init__(self) -> None:
        super().__init__()
        self._known: dict[Any, Tensor] = {}
        self._sections: list[tuple[str, str, bool, int, Value | None]] = []
        self._inputs: list[int] = []

    def add(self, op: str, inputs: Sequence[Tensor], shape: Shape, dtype: np.dtype[Any], settings: Any) -> Tensor:
        key = computation_key(Node(op, tuple(x.index for x in inputs), shape, dtype, settings))
        if key is None:
            return super().add(op, inputs, shape, dtype, settings)
        if key not in self._known:
            self._known[key] = super().add(op, inputs, shape, dtype, settings)
        return self._known[key]

    def fed(self, shape: Sequence[int], dtype: str) -> Value:
        tensor = self.add("input", (), (BATCH, *([size for size in shape if size != 1] or [1])), FLOAT, {})
        self._inputs.append(tensor.index)
        return Value(tensor, tuple(shape), np.dtype(dtype))

    def stored(self, role: str, tensor: Array) -> Value:
        return Value(Weight(self, role, tensor.shape), tensor.shape)

    def held(self, x: Operable) -> Value:
        if isinstance(x, Value):
            return x
        with np.errstate(over="ignore"):
            return Value(self.constant(np.asarray(x, FLOAT).reshape(-1)), np.shape(x), np.asarray(x).dtype)

    def batched(self, x: Operable) -> Value:
        x = self.held(x)
        return x if x.is_batched else replace(x, source=x.tensor(x.size).tile(Tensor(self, self._inputs[0])))

    def foreign(
        self,
        name: str,
        arguments: list[Any],
        types: Sequence[Any],
        formats: tuple[str, ...],
        options: Mapping[str, Any],
    ) -> list[Value]:
        """An operator that we lack, with the outputs that it had in the trace. `formats` can run it as it is."""
        operands: list[Value] = []

        def marked(value: Any) -> Any:
            if isinstance(value, Value):
                operands.append(value)
                return Operand(len(operands) - 1, value.shape, value.dtype.name)
            return [marked(item) for item in value] if isinstance(value, list) else value

        settings = {"name": name, "arguments": marked(arguments), "formats": formats, "options": options}
        if not operands:
            operands, settings["formats"] = [self.batched(np.zeros(1))], ()
        inputs = [x.tensor(x.size * (1 + (x.dtype.kind == "c"))) for x in operands]
        settings["batched"] = [x.is_batched for x in operands]
        results = []
        for output, (shape, dtype) in enumerate(types):
            size = math.prod(shape) * (1 + dtype.startswith("complex"))
            physical = (BATCH, size) if any(x.is_batched for x in operands) else (size,)
            tensor = self.add(FOREIGN, inputs, physical, FLOAT, settings | {"output": output})
            results.append(Value(tensor, tuple(shape), np.dtype(dtype)))
        return results

    def end_layer(self, name: str, kind: str, output: object, is_named: bool) -> None:
        """What was recorded since the last call is one layer. A named one is shown even if it only moves values."""
        start = self._sections[-1][3] if self._sections else 0
        shown = output if isinstance(output, Value) and isinstance(output.source, Tensor) else None
        self._sections.append((name, kind, is_named, len(self.nodes), shown if len(self.nodes) > start else None))

    def marked(self, x: Value) -> Value:
        """The same value with a node of its own, for a layer that would otherwise have none."""
        tensor = x.tensor(*[size for size in x.shape if size != 1])
        return replace(x, source=tensor.apply("reshape"))

    def fragment(self, outputs: Mapping[str, Operable]) -> Fragment:
        """Keeps what the outputs need."""
        values = {name: self.batched(x) for name, x in outputs.items()}
        ends = {name: x.tensor(x.size).index for name, x in values.items()}
        live, layers, start = set(reachable(self.nodes, ends.values())), dict[str, Layer](), 0
        order: dict[int, str] = {}  # each node's layer
        for base, kind, is_named, stop, output in [*self._sections, ("", "", False, len(self.nodes), None)]:
            members, start = [index for index in range(start, stop) if index in live], stop
            own = output.source.index if output and isinstance(output.source, Tensor) else None
            # What only rearranges a layer's inputs may serve other layers too, so it belongs to none.
            for index in members:
                node = self.nodes[index]
                if node.op in _MOVES and order.keys() >= set(node.inputs) and not (is_named and index == own):
                    order[index] = ""
            name = next(n for i in range(len(layers) + 1) if (n := f"{base}_{i}" if i else base) not in layers)
            if members := [index for index in members if index not in order]:
                order |= dict.fromkeys(members, name if base else "")
                shape = output.shape[output.shape[:1] == (1,) :] if output else self.nodes[members[-1]].shape[1:]
                end = own if own in members else members[-1]
                is_units = self.nodes[end].op in _ACTIVATIONS and len(self.nodes[end].shape) == 2
                activation = self.nodes[end].op if is_units else None
                layers[name] = Layer(name, re.sub(r"\W", "", kind), shape, activation=activation, node=end)
        place = {old: new for new, old in enumerate(order)}
        nodes = (self.nodes[old] for old in order)
        return Fragment(
            tuple(
                replace(n, inputs=tuple(map(place.__getitem__, n.inputs)), layer=name)
                for n, name in zip(nodes, order.values(), strict=True)
            ),
            {name: replace(layer, node=place[layer.node or 0]) for name, layer in layers.items() if name},
            {position: place[old] for position, old in enumerate(self._inputs) if old in place},
            {name: place[old] for name, old in ends.items()},
        )
