"""A traced network: a flat list of primitives with shapes, and the layers that they came from."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlmodel_studio import remedies
from rlmodel_studio.errors import Advice, StudioError
from rlmodel_studio.files.arrays import Array

BATCH = -1
Shape = tuple[int, ...]

PRIMITIVES = (
    *("add", "sub", "mul", "div", "maximum", "minimum"),  # broadcast as NumPy does
    *("tanh", "sigmoid", "relu", "exp", "log", "sqrt", "floor", "sin"),
    "equal",  # gives float32
    "where",  # the second input where the first is not 0, and else the third
    "cast",
    "matmul",  # [..., k] by [k, n]
    "conv2d",  # NHWC by HWIO; `strides`, and `pads` as top, bottom, left, right
    "softmax",  # over the last axis
    "argmax",  # over the last axis, which stays with size 1; the first of equals wins
    *("mean", "sum", "max"),  # over `axis`, which stays with size 1
    "concat",  # along `axis`
    "slice",  # `start` to `stop` along `axis`
    "take",  # along `axis`, by a vector of indices; from a table with no batch axis, by any indices
    "reshape",
    "transpose",  # by `order`
    "tile",  # a vector, once for each row of the second input
    *("uniform", "normal"),  # random numbers in the input's shape
)
RANDOM = ("uniform", "normal")
# A custom model's operator that no primitives stand for. Only the framework that it came from can run it.
FOREIGN = "foreign"


@dataclass(frozen=True)
class Node:
    """One primitive; or an `input` with its `name`, a `weight` with its `role`, or a `constant` with its `value`."""

    op: str
    inputs: tuple[int, ...]
    shape: Shape  # starts with BATCH unless the value is the same for every row
    dtype: np.dtype[Any]
    settings: Mapping[str, Any] = field(default_factory=dict)
    layer: str = ""


@dataclass(frozen=True)
class Port:
    node: int
    shape: Shape
    dtype: np.dtype[Any]
    meaning: str


@dataclass(frozen=True)
class Label:
    name: str  # as the checkpoint's framework calls the layer
    role: str = ""  # the same in every framework and release, such as `actor/0`
    config_key: str | None = None


@dataclass(frozen=True)
class Layer:
    name: str
    type: str
    output_shape: Shape | None  # without the batch axis; None where it is not known
    inputs: tuple[str, ...] = ()
    weights: Mapping[str, Shape] = field(default_factory=dict)  # by role
    role: str = ""
    config_key: str | None = None
    activation: str | None = None
    multiply_adds: int = 0
    unused: bool = False  # it feeds no output
    node: int | None = None  # its output, unless it is unused

    @property
    def parameters(self) -> int:
        return sum(math.prod(shape) for shape in self.weights.values())


@dataclass(frozen=True)
class Network:
    nodes: tuple[Node, ...]  # each after its inputs; only those that an output needs
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    initial_state: dict[str, Array]  # by input name, for a batch of one
    layers: tuple[Layer, ...]

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    @property
    def is_random(self) -> bool:
        return any(node.op in RANDOM for node in self.nodes)

    def require_runtime(self, runtime: str, title: str) -> None:
        """Raises StudioError if the network has an operator that this export format, or the NumPy run, lacks."""
        for node in self.nodes:
            if node.op == FOREIGN and runtime not in node.settings["formats"]:
                still_work: Advice = ()
                for name in node.settings["formats"]:
                    still_work += (" or " if still_work else "An export with ", remedies.exporting_as(name))
                verdict = (*still_work, " still works") if still_work else ("No format can hold it",)
                cause = f"the operator {node.settings['name']}, in layer {node.layer}, cannot be carried over"
                raise StudioError(
                    title, cause, (*verdict, "; docs/custom-models.md lists the operators for all formats.")
                )

    def stored_values(self, weights: Mapping[str, Array]) -> dict[int, Array]:
        """The value of each weight and constant node, laid out as runtimes want them."""
        values = {
            index: weights[node.settings["role"]] if node.op == "weight" else node.settings["value"]
            for index, node in enumerate(self.nodes)
            if node.op in ("weight", "constant")
        }
        return {index: np.require(value, self.nodes[index].dtype, ["C", "A"]) for index, value in values.items()}

    def evaluate(
        self, table: Mapping[str, Callable[..., Any]], inputs: Mapping[str, Any], stored: Mapping[int, Any]
    ) -> list[Any]:
        """Walks the list with one runtime's table of `primitive(node, *inputs)`, and gives every node's value."""
        values: list[Any] = []
        for index, node in enumerate(self.nodes):
            if index in stored:
                values.append(stored[index])
            elif node.op == "input":
                values.append(inputs[node.settings["name"]])
            else:
                values.append(table[node.op](node, *[values[source] for source in node.inputs]))
        return values


@dataclass(frozen=True)
class Fragment:
    """A piece of network that was traced elsewhere. Each node's `layer` names one of `layers`, or is empty."""

    nodes: tuple[Node, ...]
    layers: Mapping[str, Layer]  # only `type`, `output_shape`, `activation` and `node` are filled in
    inputs: Mapping[int, int]  # the node of each input that it reads, by the input's number
    outputs: Mapping[str, int]


@dataclass(frozen=True)
class Operand:
    """Stands for one of a foreign node's inputs among its arguments. Inputs are floats, a complex number two."""

    position: int
    shape: Shape
    dtype: str


def foreign_arguments(node: Node, inputs: Sequence[Any], restore: Callable[[Any, Shape, str], Any]) -> list[Any]:
    """A foreign operator's arguments, for one row of each input."""

    def filled(value: Any) -> Any:
        if isinstance(value, Operand):
            return restore(inputs[value.position], value.shape, value.dtype)
        return [filled(item) for item in value] if isinstance(value, list) else value

    return [filled(argument) for argument in node.settings["arguments"]]


def next_state(outputs: Mapping[str, Array]) -> dict[str, Array]:
    """The state inputs of the next step."""
    return {name.replace("_out_", "_in_"): value for name, value in outputs.items() if name.startswith("state_out_")}
