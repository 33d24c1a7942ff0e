"""ONNX: one file with a dynamic batch. The field numbers are those of onnx.proto."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.formats import PLAIN, Step, WriteOptions
from rlmodel_studio.exports.protobuf import field_head, message
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Network, Node, Port, is_batched, stored_value

OPSET, IR_VERSION = 13, 7  # ONNX Runtime has taken these since 1.6, of 2020
_LARGEST_FILE = 2**31 - 1
_TYPES = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "uint16": 4,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float16": 10,
    "float64": 11,
    "uint32": 12,
    "uint64": 13,
}
_INT, _INTS = 2, 7  # attribute types

EXAMPLE = """\
import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # by default, ONNX Runtime reports its use to Microsoft
import onnxruntime

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1  # the fastest for one observation at a time; remove it for large batches
session = onnxruntime.InferenceSession(str(HERE / "model.onnx"), options, ["CPUExecutionProvider"])
output_names = [output.name for output in session.get_outputs()]


def step(inputs):
    return dict(zip(output_names, session.run(output_names, inputs)))
"""


@dataclass(frozen=True)
class _Operator:
    """One ONNX operator, with the names of its inputs."""

    kind: str
    inputs: tuple[str, ...]
    attributes: Mapping[str, int | Sequence[int]]

    def encoded(self, name: str, renamed: Mapping[str, str]) -> bytes:
        """A NodeProto. Its result has the operator's own name, unless `renamed` gives that value another."""
        return message(
            *((1, renamed.get(source, source)) for source in self.inputs),
            (2, renamed.get(name, name)),
            (3, name),
            (4, self.kind),
            *((5, _attribute(key, value)) for key, value in self.attributes.items()),
        )


def _attribute(name: str, value: int | Sequence[int]) -> bytes:
    """An AttributeProto."""
    if isinstance(value, int):
        return message((1, name), (3, value), (20, _INT))
    return message((1, name), *((8, item) for item in value), (20, _INTS))


@dataclass(frozen=True)
class _Initializer:
    """A stored tensor. Its values are laid out only while it is written, so no second copy of the weights is held."""

    name: str
    node: Node

    @property
    def head(self) -> bytes:
        """The graph's field for this TensorProto, up to where its values begin."""
        sizes = ((1, size) for size in self.node.shape)
        start = message(*sizes, (2, _TYPES[self.node.dtype.name]), (8, self.name)) + field_head(9, self.value_bytes)
        return field_head(5, len(start) + self.value_bytes) + start

    @property
    def value_bytes(self) -> int:
        return math.prod(self.node.shape) * self.node.dtype.itemsize

    def write(self, file: BinaryIO, weights: Mapping[str, Array]) -> None:
        file.write(self.head)
        file.write(
            stored_value(self.node, weights).astype(self.node.dtype.newbyteorder("<"), copy=False).reshape(-1).data
        )


class _Graph:
    """An ONNX graph that is being written. Each method that adds something returns the name of its result."""

    def __init__(self) -> None:
        self.operators: dict[str, _Operator] = {}
        self.tensors: list[_Initializer] = []
        self.layer = ""

    def op(self, kind: str, *inputs: str, **attributes: int | Sequence[int]) -> str:
        name = f"{self.layer or 'policy'}/{kind}_{len(self.operators)}"
        self.operators[name] = _Operator(kind, inputs, attributes)
        return name

    def encoded_operators(self, outputs: Mapping[str, str]) -> list[bytes]:
        """All operators, with the values that are outputs under those outputs' names."""
        renamed: dict[str, str] = {}
        for output, value in outputs.items():
            # An input or a stored tensor keeps its name, and a value can have only one.
            if value not in self.operators or value in renamed:
                value = self.op("Identity", value)
            renamed[value] = output
        return [operator.encoded(name, renamed) for name, operator in self.operators.items()]

    def tensor(self, node: Node) -> str:
        name: str = node.settings.get("role") or f"constant/{len(self.tensors)}"
        self.tensors.append(_Initializer(name, node))
        return name

    def integers(self, *values: int) -> str:
        value = np.array(values, np.int64)
        return self.tensor(Node("constant", (), value.shape, value.dtype, {"value": value}))


def _conv2d(g: _Graph, node: Node, x: str, kernel: str) -> str:
    top, bottom, left, right = node.settings["pads"]
    x, kernel = g.op("Transpose", x, perm=(0, 3, 1, 2)), g.op("Transpose", kernel, perm=(3, 2, 0, 1))
    y = g.op("Conv", x, kernel, strides=node.settings["strides"], pads=(top, left, bottom, right))
    return g.op("Transpose", y, perm=(0, 2, 3, 1))


def _tile(g: _Graph, node: Node, vector: str, rows: str) -> str:
    """The vector expanded to as many rows as the batch has, which only the running graph knows."""
    batch = g.op("Slice", g.op("Shape", rows), g.integers(0), g.integers(1))
    return g.op("Expand", vector, g.op("Concat", batch, g.integers(node.shape[1]), axis=0))


def _argmax(g: _Graph, node: Node, x: str) -> str:
    keeps_axis = node.settings["keeps_axis"]
    last_axis = len(node.shape) - 1 if keeps_axis else len(node.shape)
    return g.op("ArgMax", x, axis=last_axis, keepdims=int(keeps_axis))


def _same_name(kind: str) -> Callable[..., str]:
    return lambda g, n, *inputs: g.op(kind, *inputs)


TABLE: dict[str, Callable[..., str]] = {
    **{op: _same_name(op.title()) for op in ("add", "sub", "mul", "div", "tanh", "sigmoid", "relu")},
    **{op: _same_name(op.title()) for op in ("exp", "log", "sqrt", "floor", "sin", "softmax")},
    "maximum": _same_name("Max"),
    "minimum": _same_name("Min"),
    "matmul": _same_name("MatMul"),
    "uniform": _same_name("RandomUniformLike"),
    "normal": _same_name("RandomNormalLike"),
    "equal": lambda g, n, a, b: g.op("Cast", g.op("Equal", a, b), to=_TYPES[n.dtype.name]),
    "where": lambda g, n, condition, a, b: g.op("Where", g.op("Cast", condition, to=_TYPES["bool"]), a, b),
    "max": lambda g, n, x: g.op("ReduceMax", x, axes=(n.settings["axis"],)),
    "take": lambda g, n, x, indices: g.op("Gather", x, indices, axis=n.settings["axis"]),
    "cast": lambda g, n, x: g.op("Cast", x, to=_TYPES[n.dtype.name]),
    "conv2d": _conv2d,
    "argmax": _argmax,
    "mean": lambda g, n, x: g.op("ReduceMean", x, axes=(n.settings["axis"],)),
    "sum": lambda g, n, x: g.op("ReduceSum", x, g.integers(n.settings["axis"])),
    "concat": lambda g, n, *parts: g.op("Concat", *parts, axis=n.settings["axis"]),
    "slice": lambda g, n, x: g.op("Slice", x, *(g.integers(n.settings[key]) for key in ("start", "stop", "axis"))),
    "reshape": lambda g, n, x: g.op("Reshape", x, g.integers(*n.shape)),
    "transpose": lambda g, n, x: g.op("Transpose", x, perm=n.settings["order"]),
    "tile": _tile,
}


def write(network: Network, weights: Mapping[str, Array], folder: Path, options: WriteOptions = PLAIN) -> None:
    graph = _Graph()

    def emit(primitive: Callable[..., str], node: Node, *inputs: str) -> str:
        graph.layer = node.layer
        return primitive(graph, node, *inputs)

    names = {index: graph.tensor(node) for index, node in network.stored_nodes.items()}
    table = {op: partial(emit, primitive) for op, primitive in TABLE.items()}
    values = network.evaluate(table, {name: name for name in network.inputs}, names)
    outputs = {name: values[port.node] for name, port in network.outputs.items()}
    body = message(
        *((1, operator) for operator in graph.encoded_operators(outputs)),
        (2, "policy"),
        *((11, _value_info(name, port)) for name, port in network.inputs.items()),
        *((12, _value_info(name, port)) for name, port in network.outputs.items()),
    )
    metadata = ((14, message((1, key), (2, value))) for key, value in options.metadata.items())
    head = message((1, IR_VERSION), (2, "rlmodel-studio"), (8, message((1, ""), (2, OPSET))), *metadata)
    graph_bytes = len(body) + sum(len(tensor.head) + tensor.value_bytes for tensor in graph.tensors)
    head += field_head(7, graph_bytes)
    if len(head) + graph_bytes > _LARGEST_FILE:
        raise StudioError("ONNX", "one ONNX file cannot hold more than 2 GiB of weights", "Choose another format.")
    with (folder / "model.onnx").open("wb") as file:
        file.write(head + body)
        for tensor in graph.tensors:
            tensor.write(file, weights)


def _value_info(name: str, port: Port) -> bytes:
    """A ValueInfoProto: the name, type and meaning of an input or output."""
    sizes = [message((1, size)) for size in port.shape]
    if is_batched(port.shape):
        sizes[0] = message((2, "batch"))
    tensor_type = message((1, _TYPES[port.dtype.name]), (2, message(*((1, size) for size in sizes))))
    return message((1, name), (2, message((1, tensor_type))), (3, port.meaning))


def open_session(folder: Path) -> Any:
    """The export in ONNX Runtime, on one thread."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # By default it reports to Microsoft, and leaves files for it.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(str(folder / "model.onnx"), options, ["CPUExecutionProvider"])


def load(folder: Path) -> Step:
    session = open_session(folder)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, dict(inputs)), strict=True))
