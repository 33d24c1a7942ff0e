"""Records primitives as layers compute with `Tensor`s, and checks every shape on the way."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import BATCH, Fragment, Label, Layer, Network, Node, Port, Shape

FLOAT = np.dtype(np.float32)
MAX_NODES = 100_000


class ShapeError(ValueError):
    """The layers do not fit together. The message is a cause that a user can read."""


@dataclass(frozen=True, eq=False)
class Tensor:
    tracer: "Tracer"
    index: int

    @property
    def node(self) -> Node:
        return self.tracer.nodes[self.index]

    @property
    def shape(self) -> Shape:
        return self.node.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.node.dtype

    @property
    def width(self) -> int:
        return self.shape[-1]

    def apply(
        self, op: str, *others: "Tensor", shape: Shape | None = None, dtype: Any = None, **settings: Any
    ) -> "Tensor":
        """One primitive; the result has this tensor's shape and dtype unless told otherwise."""
        shape = self.shape if shape is None else shape
        return self.tracer.add(op, (self, *others), shape, np.dtype(dtype or self.dtype), settings)

    def combine(self, op: str, other: "Tensor | Array | float", flip: bool = False, dtype: Any = None) -> "Tensor":
        other = other if isinstance(other, Tensor) else self.tracer.constant(np.asarray(other, self.dtype))
        rank = max(len(self.shape), len(other.shape))
        sizes = list(zip(*((1,) * (rank - len(s)) + s for s in (self.shape, other.shape)), strict=True))
        if any(a != b and 1 not in (a, b) for a, b in sizes):
            raise ShapeError(f"shapes {self.shape} and {other.shape} cannot be combined")
        first, second = (other, self) if flip else (self, other)
        return first.apply(op, second, shape=tuple(b if a == 1 else a for a, b in sizes), dtype=dtype)

    def __add__(self, other: "Tensor | Array | float") -> "Tensor":
        return self.combine("add", other)

    def __sub__(self, other: "Tensor | Array | float") -> "Tensor":
        return self.combine("sub", other)

    def __rsub__(self, other: float) -> "Tensor":
        return self.combine("sub", other, flip=True)

    def __mul__(self, other: "Tensor | Array | float") -> "Tensor":
        return self.combine("mul", other)

    def __truediv__(self, other: "Tensor | Array | float") -> "Tensor":
        return self.combine("div", other)

    def __rtruediv__(self, other: float) -> "Tensor":
        return self.combine("div", other, flip=True)

    def __matmul__(self, matrix: "Tensor") -> "Tensor":
        if self.width != matrix.shape[0]:
            raise ShapeError(f"{self.width} values cannot feed a layer that takes {matrix.shape[0]}")
        return self.apply("matmul", matrix, shape=(*self.shape[:-1], matrix.width))

    def clip(self, low: Array | float, high: Array | float) -> "Tensor":
        return self.combine("maximum", low).combine("minimum", high)

    def cast(self, dtype: Any = FLOAT) -> "Tensor":
        return self if self.dtype == dtype else self.apply("cast", dtype=dtype)

    def reduce(self, op: str, axis: int = -1) -> "Tensor":
        axis %= len(self.shape)
        return self.apply(
            op, shape=_resized(self.shape, axis, 1), dtype=np.int64 if op == "argmax" else None, axis=axis
        )

    def slice(self, start: int, stop: int, axis: int = -1) -> "Tensor":
        axis %= len(self.shape)
        if not 0 <= start < stop <= self.shape[axis]:
            raise ShapeError(f"values {start} to {stop} cannot be taken from {self.shape[axis]}")
        if stop - start == self.shape[axis]:
            return self
        return self.apply("slice", shape=_resized(self.shape, axis, stop - start), axis=axis, start=start, stop=stop)

    def split(self, parts: int) -> list["Tensor"]:
        size = self.width // parts
        return [self.slice(part * size, (part + 1) * size) for part in range(parts)]

    def reshape(self, *sizes: int) -> "Tensor":
        """`sizes` leaves out the batch axis."""
        shape = (BATCH, *sizes) if self.shape[:1] == (BATCH,) else sizes
        if math.prod(shape) != math.prod(self.shape):
            raise ShapeError(f"shape {self.shape[1:]} cannot become {sizes}")
        return self if shape == self.shape else self.apply("reshape", shape=shape)

    def flatten(self) -> "Tensor":
        return self.reshape(math.prod(self.shape[1:]))

    def transpose(self, *order: int) -> "Tensor":
        return self.apply("transpose", shape=tuple(self.shape[axis] for axis in order), order=order)

    def tile(self, rows: "Tensor") -> "Tensor":
        return self.apply("tile", rows, shape=(BATCH, self.width))


def concat(parts: Sequence[Tensor], axis: int = -1) -> Tensor:
    first, axis = parts[0], axis % len(parts[0].shape)
    if len({_resized(part.shape, axis, 0) for part in parts}) > 1:
        raise ShapeError(f"shapes {[part.shape[1:] for part in parts]} cannot be joined")
    shape = _resized(first.shape, axis, sum(part.shape[axis] for part in parts))
    return first if len(parts) == 1 else first.apply("concat", *parts[1:], shape=shape, axis=axis)


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


class Tracer:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.layers: dict[str, Layer] = {}
        self._open: Label | None = None
        self._meanings: dict[int, str] = {}
        self._initial: dict[int, Array] = {}
        self._leading: set[int] = set()
        self._updates: dict[int, int] = {}

    def add(self, op: str, inputs: Sequence[Tensor], shape: Shape, dtype: np.dtype[Any], settings: Any) -> Tensor:
        if len(self.nodes) >= MAX_NODES:
            raise ShapeError(f"it has more than the limit of {MAX_NODES:,} operations")
        layer = self._open.name if self._open else ""
        self.nodes.append(Node(op, tuple(source.index for source in inputs), shape, dtype, settings, layer))
        return Tensor(self, len(self.nodes) - 1)

    def constant(self, value: Array) -> Tensor:
        return self.add("constant", (), value.shape, value.dtype, {"value": value})

    def weight(self, kind: str, *shape: int) -> Tensor:
        """A slot of the open layer, for binding to fill."""
        assert self._open is not None
        return self.add("weight", (), shape, FLOAT, {"role": f"{self._open.role}/{kind}"})

    def input(self, name: str, shape: Shape, dtype: Any, meaning: str) -> Tensor:
        with self.layer(Label(name), "Input"):
            tensor = self.add("input", (), (BATCH, *shape), np.dtype(dtype), {"name": name})
        self._meanings[tensor.index] = meaning
        return tensor

    def state(self, initial: Array, meaning: str, leading: bool = False) -> Tensor:
        """A value from the step before; `remember` takes the next one. Leading states are numbered first."""
        tensor = self.input(f"state_in_{len(self._initial)}", initial.shape, initial.dtype, meaning)
        self._initial[tensor.index] = initial[np.newaxis]
        self._leading |= {tensor.index} if leading else set()
        return tensor

    def remember(self, state: Tensor, value: Tensor) -> None:
        self._updates[state.index] = value.index

    @contextmanager
    def layer(self, label: Label, kind: str, activation: str | None = None) -> Iterator[None]:
        """The primitives recorded inside make one layer, and the last is its output. An empty one is left out."""
        name, number = label.name, 0
        while name in self.layers:
            number += 1
            name = f"{label.name}_{number}"
        start, self._open = len(self.nodes), replace(label, name=name)
        try:
            yield
        except ShapeError as error:
            raise ShapeError(f"in layer {name}, {error}") from error
        self._open = None
        if inside := self.nodes[start:]:
            shape = inside[-1].shape
            self.layers[name] = Layer(
                name=name,
                type=kind,
                output_shape=shape[1:] if shape[:1] == (BATCH,) else shape,
                inputs=self._feeding([source for node in inside for source in node.inputs if source < start]),
                weights={node.settings["role"]: node.shape for node in inside if node.op == "weight"},
                role=label.role,
                config_key=label.config_key,
                activation=None if activation == "linear" else activation,
                multiply_adds=sum(self._multiply_adds(node) for node in inside),
                node=len(self.nodes) - 1,
            )

    def graft(self, fragment: Fragment, inputs: Mapping[int, Tensor]) -> dict[str, Tensor]:
        """Copies a fragment in, fed by these tensors, and gives its outputs."""
        placed = {i: inputs[number].reshape(*fragment.nodes[i].shape[1:]) for number, i in fragment.inputs.items()}
        for name, members in groupby(enumerate(fragment.nodes), lambda member: member[1].layer):
            layer = fragment.layers.get(name)
            with self.layer(Label(name, name), layer.type, layer.activation) if layer else nullcontext():
                for index, node in members:
                    if index not in placed:
                        sources = [placed[source] for source in node.inputs]
                        placed[index] = self.add(node.op, sources, node.shape, node.dtype, node.settings)
            if layer and layer.node is not None:
                copy = self.layers[self.nodes[-1].layer]
                self.layers[copy.name] = replace(copy, output_shape=layer.output_shape, node=placed[layer.node].index)
        return {name: placed[index] for name, index in fragment.outputs.items()}

    def finish(self, outputs: dict[str, tuple[Tensor, str]]) -> Network:
        """Keeps what these outputs, each with its meaning, need now or through the state of a later step."""
        live = self._needed([tensor.index for tensor, _ in outputs.values()])
        place = {old: new for new, old in enumerate(live)}
        ordered = sorted(self._initial, key=lambda old: (old not in place, old not in self._leading))
        names = {old: f"state_in_{number}" for number, old in enumerate(ordered)}
        states = {old: name for old, name in names.items() if old in place}
        nodes = [replace(self.nodes[old], inputs=tuple(place[i] for i in self.nodes[old].inputs)) for old in live]
        for old, name in states.items():
            nodes[place[old]] = replace(nodes[place[old]], settings={"name": name}, layer=name)

        def port(old: int, meaning: str) -> Port:
            return Port(place[old], self.nodes[old].shape, self.nodes[old].dtype, meaning)

        fed = [old for old in self._meanings if old in place and old not in states]
        inputs = {nodes[place[old]].settings["name"]: port(old, self._meanings[old]) for old in [*fed, *states]}
        ports = {name: port(tensor.index, meaning) for name, (tensor, meaning) in outputs.items()}
        for old, name in states.items():
            ports[name.replace("_in_", "_out_")] = port(self._updates[old], f"feed it back as {name}")
        used = {self.nodes[old].layer for old in live}
        renamed = {self.nodes[old].layer: name for old, name in names.items()}
        layers = tuple(
            replace(
                layer,
                name=renamed.get(layer.name, layer.name),
                inputs=tuple(renamed.get(name, name) for name in layer.inputs),
                unused=layer.name not in used,
                node=place.get(layer.node or 0),
            )
            for layer in self.layers.values()
        )
        return Network(tuple(nodes), inputs, ports, {name: self._initial[old] for old, name in states.items()}, layers)

    def _needed(self, pending: list[int]) -> list[int]:
        live: set[int] = set()
        while pending:
            if (index := pending.pop()) not in live:
                live.add(index)
                pending += [*self.nodes[index].inputs, *([self._updates[index]] if index in self._updates else [])]
        return sorted(live)

    def _feeding(self, sources: list[int]) -> tuple[str, ...]:
        """The layers behind these nodes, looking through primitives that belong to no layer."""
        names: dict[str, None] = {}
        pending, seen = sources[::-1], set()
        while pending:
            if (index := pending.pop()) in seen:
                continue
            seen.add(index)
            node = self.nodes[index]
            if node.layer:
                names[node.layer] = None
            elif node.op != "tile":
                pending += node.inputs[::-1]
        return tuple(names)

    def _multiply_adds(self, node: Node) -> int:
        if node.op not in ("matmul", "conv2d"):
            return 0
        return abs(math.prod(node.shape)) * math.prod(self.nodes[node.inputs[1]].shape[:-1])
