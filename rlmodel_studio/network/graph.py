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
FLOAT = np.dtype(np.float32)
Shape = tuple[int, ...]
DType = np.dtype[Any]

RANDOM = ("uniform", "normal")  # the primitives that give other values at each run
# A custom model's operator that no primitives stand for. Only the framework that it came from can run it.
FOREIGN = "foreign"


class ShapeError(ValueError):
    """The layers do not fit together. The message is a cause that a user can read."""


def is_batched(shape: Shape) -> bool:
    return shape[:1] == (BATCH,)


@dataclass(frozen=True)
class Node:
    """One operation of a network. `primitives.py` lists each `op`, with the inputs and settings that it takes."""

    op: str
    inputs: tuple[int, ...]  # the indices of earlier nodes
    shape: Shape  # starts with BATCH unless the value is the same for every row
    dtype: DType
    settings: Mapping[str, Any] = field(default_factory=dict)
    layer: str = ""


def stored_value(node: Node, weights: Mapping[str, Array]) -> Array:
    """The value of a weight or a constant, row by row and aligned. It is copied only if it has to be."""
    value = weights[node.settings["role"]] if node.op == "weight" else node.settings["value"]
    return np.require(value, node.dtype, ["C_CONTIGUOUS", "ALIGNED"])


@dataclass(frozen=True)
class Port:
    """An input or an output of a network."""

    node: int
    shape: Shape
    dtype: DType
    meaning: str


@dataclass(frozen=True)
class Label:
    """What a layer is called, and the setting that made it."""

    name: str  # as the checkpoint's framework calls the layer
    role: str = ""  # the same in every framework and release, such as `actor/0`
    config_key: str | None = None


@dataclass(frozen=True)
class Layer:
    """A group of nodes as the user sees it: one row of the summary."""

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
    """One step of a policy: nodes in the order in which they run, with named inputs and outputs."""

    nodes: tuple[Node, ...]  # each after its inputs; only those that an output needs
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    initial_state: dict[str, Array]  # by input name, for a batch of one
    layers: tuple[Layer, ...]
    renamed_state: Mapping[str, str] = field(default_factory=dict)  # each state input's output, if not the contract's

    def state_output(self, input_name: str) -> str:
        """The output that gives this state input's value for the next step."""
        return self.renamed_state.get(input_name) or state_output_name(input_name)

    @property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    @property
    def is_random(self) -> bool:
        return any(node.op in RANDOM for node in self.nodes)

    @property
    def random_outputs(self) -> list[str]:
        """The outputs that differ from one run to the next on the same inputs."""
        is_random: list[bool] = []
        for node in self.nodes:
            is_random.append(node.op in RANDOM or any(is_random[source] for source in node.inputs))
        return [name for name, port in self.outputs.items() if is_random[port.node]]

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
        return {index: stored_value(node, weights) for index, node in self.stored_nodes.items()}

    @property
    def stored_nodes(self) -> dict[int, Node]:
        """The weights and constants by index, for a writer that takes their values one at a time."""
        return {index: node for index, node in enumerate(self.nodes) if node.op in ("weight", "constant")}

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
    """A stand-in for an input of a foreign node among its arguments. Inputs are floats, a complex number two."""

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


def state_output_name(input_name: str) -> str:
    """The output that gives this state input's value for the next step."""
    return input_name.replace("_in_", "_out_")


def next_state(outputs: Mapping[str, Array]) -> dict[str, Array]:
    """The state inputs of the next step."""
    return {name.replace("_out_", "_in_"): value for name, value in outputs.items() if name.startswith("state_out_")}
