"""ONNX: one file with a dynamic batch. The field numbers are those of onnx.proto."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports.formats import Step
from rlmodel_studio.exports.protobuf import message
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Network, Node, Port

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
session = onnxruntime.InferenceSession(str(HERE / "model.onnx"), options)
output_names = [output.name for output in session.get_outputs()]


def step(inputs):
    return dict(zip(output_names, session.run(output_names, inputs)))
"""


@dataclass(frozen=True)
class _Operator:
    kind: str
    inputs: tuple[str, ...]
    attributes: Mapping[str, int | Sequence[int]]

    def encoded(self, name: str, final_name: Callable[[str], str]) -> bytes:
        attributes = [
            message((1, key), (3, value), (20, _INT))
            if isinstance(value, int)
            else message((1, key), *((8, item) for item in value), (20, _INTS))
            for key, value in self.attributes.items()
        ]
        sources = ((1, final_name(source)) for source in self.inputs)
        return message(*sources, (2, final_name(name)), (3, name), (4, self.kind), *((5, a) for a in attributes))


class _Graph:
    """Values are names. Each method that adds something returns the name of its result.

    In a small policy each operator costs about as much as a layer's arithmetic, so none is written that is not needed.
    """

    def __init__(self) -> None:
        self.operators: dict[str, _Operator] = {}
        self.tensors: list[bytes] = []
        self.row_choices: dict[str, str] = {}  # The matrix behind each ArgMax over rows.
        self.layer = ""

    def op(self, kind: str, *inputs: str, **attributes: int | Sequence[int]) -> str:
        name = f"{self.layer or 'policy'}/{kind}_{len(self.operators)}"
        self.operators[name] = _Operator(kind, inputs, attributes)
        return name

    def encoded_operators(self, outputs: Mapping[str, str]) -> list[bytes]:
        """Those that the outputs need, with their results under the outputs' names."""
        renamed: dict[str, str] = {}
        for output, value in outputs.items():
            renamed[value if value in self.operators and value not in renamed else self.op("Identity", value)] = output
        needed = set(renamed)
        for name, operator in reversed(self.operators.items()):
            needed.update(operator.inputs if name in needed else ())
        return [
            operator.encoded(name, lambda value: renamed.get(value, value))
            for name, operator in self.operators.items()
            if name in needed
        ]

    def tensor(self, value: Array, name: str = "") -> str:
        name = name or f"constant/{len(self.tensors)}"
        sizes = ((1, size) for size in value.shape)
        data = value.astype(value.dtype.newbyteorder("<"), copy=False).tobytes()
        self.tensors.append(message(*sizes, (2, _TYPES[value.dtype.name]), (8, name), (9, data)))
        return name

    def integers(self, *values: int) -> str:
        return self.tensor(np.array(values, np.int64))


def _conv2d(g: _Graph, node: Node, x: str, kernel: str) -> str:
    top, bottom, left, right = node.settings["pads"]
    x, kernel = g.op("Transpose", x, perm=(0, 3, 1, 2)), g.op("Transpose", kernel, perm=(3, 2, 0, 1))
    y = g.op("Conv", x, kernel, strides=node.settings["strides"], pads=(top, left, bottom, right))
    return g.op("Transpose", y, perm=(0, 2, 3, 1))


def _tile(g: _Graph, node: Node, vector: str, rows: str) -> str:
    batch = g.op("Slice", g.op("Shape", rows), g.integers(0), g.integers(1))
    return g.op("Expand", vector, g.op("Concat", batch, g.integers(node.shape[1]), axis=0))


def _argmax(g: _Graph, node: Node, x: str) -> str:
    choice = g.op("ArgMax", x, axis=node.settings["axis"])
    if len(node.shape) == 2 and node.settings["axis"] in (1, -1):
        g.row_choices[choice] = x
    return choice


def _reshape(g: _Graph, node: Node, x: str) -> str:
    if len(node.shape) == 1 and x in g.row_choices:
        return g.op("ArgMax", g.row_choices[x], axis=1, keepdims=0)
    return g.op("Reshape", x, g.integers(*node.shape))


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
    "reshape": _reshape,
    "transpose": lambda g, n, x: g.op("Transpose", x, perm=n.settings["order"]),
    "tile": _tile,
}


def write(network: Network, weights: Mapping[str, Array], folder: Path) -> None:
    graph, stored = _Graph(), network.stored_values(weights)
    if sum(value.nbytes for value in stored.values()) > _LARGEST_FILE:
        raise StudioError("ONNX", "one ONNX file cannot hold more than 2 GiB of weights", "Choose another format.")

    def emit(primitive: Callable[..., str], node: Node, *inputs: str) -> str:
        graph.layer = node.layer
        return primitive(graph, node, *inputs)

    names = {
        index: graph.tensor(value, network.nodes[index].settings.get("role", "")) for index, value in stored.items()
    }
    table = {op: partial(emit, primitive) for op, primitive in TABLE.items()}
    values = network.evaluate(table, {name: name for name in network.inputs}, names)
    outputs = {name: values[port.node] for name, port in network.outputs.items()}
    body = message(
        *((1, operator) for operator in graph.encoded_operators(outputs)),
        (2, "policy"),
        *((5, tensor) for tensor in graph.tensors),
        *((11, _value_info(name, port)) for name, port in network.inputs.items()),
        *((12, _value_info(name, port)) for name, port in network.outputs.items()),
    )
    model = message((1, IR_VERSION), (2, "rlmodel-studio"), (7, body), (8, message((1, ""), (2, OPSET))))
    (folder / "model.onnx").write_bytes(model)


def _value_info(name: str, port: Port) -> bytes:
    sizes = [message((2, "batch")), *(message((1, size)) for size in port.shape[1:])]
    tensor_type = message((1, _TYPES[port.dtype.name]), (2, message(*((1, size) for size in sizes))))
    return message((1, name), (2, message((1, tensor_type))), (3, port.meaning))


def load(folder: Path) -> Step:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # By default it reports to Microsoft, and leaves files for it.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session: Any = onnxruntime.InferenceSession(str(folder / "model.onnx"), options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, dict(inputs)), strict=True))
