"""Converts a network for TFLite Micro, and tells what the result needs there."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from rlmodel_studio.errors import StudioError
from rlmodel_studio.exports import litert
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Network, Node

# Those of MicroMutableOpResolver that the converter can make of our primitives.
_OPERATORS = (
    "ABS ADD ADD_N ARG_MAX BATCH_MATMUL BROADCAST_TO CAST CONCATENATION CONV_2D DEPTHWISE_CONV_2D DIV ELU EQUAL EXP "
    "EXPAND_DIMS FLOOR FULLY_CONNECTED GATHER HARD_SWISH L2_NORMALIZATION LEAKY_RELU LOG LOGISTIC LOG_SOFTMAX MAXIMUM "
    "MEAN MINIMUM MUL NEG NOT_EQUAL PACK PAD PRELU REDUCE_MAX RELU RELU6 RESHAPE RSQRT SELECT_V2 SIN SLICE SOFTMAX "
    "SPLIT SPLIT_V SQRT SQUARE SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM TANH TRANSPOSE UNPACK"
)
_BYTES = {schema.TensorType.FLOAT32: 4, schema.TensorType.INT32: 4, schema.TensorType.BOOL: 1}
_OPERATOR_NAMES: dict[int, str] = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_ALIGNMENT = 16
# The interpreter's own records in the arena, with room to spare on a 64-bit machine.
_FIXED_BYTES, _BYTES_PER_TENSOR, _BYTES_PER_OPERATOR = 4096, 96, 256


def micro_model(network: Network, weights: Mapping[str, Array]) -> bytes:
    """The model of a network of floats. Its inputs and outputs are in the network's order."""
    model = litert.converted(network, weights, _table(), batch_size=1)
    [graph], [signature] = model.subgraphs, model.signatureDefs
    inputs, outputs = ({x.name.decode(): x.tensorIndex for x in side} for side in (signature.inputs, signature.outputs))
    graph.inputs, graph.outputs = [inputs[name] for name in network.inputs], [outputs[name] for name in network.outputs]
    _keep_to_known_operators(model)
    for index, tensor in enumerate(graph.tensors):
        if index not in (*graph.inputs, *graph.outputs):
            tensor.name = None  # in a small policy, these take as much flash as the weights
    return litert.packed(model)


def _table() -> dict[str, Callable[..., Any]]:
    import tensorflow as tf

    from rlmodel_studio.exports.saved_model import TABLE

    def argmax(node: Node, x: Any) -> Any:
        indices = tf.argmax(x, x.shape.rank - 1, tf.int32)
        return tf.expand_dims(indices, -1) if node.settings["keeps_axis"] else indices

    return TABLE | {
        "argmax": argmax,
        "cast": lambda n, x: tf.cast(x, tf.int32 if n.dtype == np.int64 else n.dtype),
        "take": lambda n, x, indices: tf.gather(x, _as_int32(indices), axis=n.settings["axis"]),
        "equal": lambda n, a, b: tf.where(tf.equal(a, b), 1.0, 0.0),
        "tile": lambda n, vector, rows: tf.reshape(vector, (1, -1)),
    }


def _as_int32(indices: Any) -> Any:
    import tensorflow as tf

    known = tf.get_static_value(indices)
    return indices if known is None else tf.constant(known, tf.int32)


def _keep_to_known_operators(model: Any) -> None:
    """The converter prefers SELECT where no shapes differ. TFLite Micro has only SELECT_V2, which does the same."""
    known = schema.BuiltinOperator
    for code in model.operatorCodes:
        if _name(code) == "SELECT":
            code.builtinCode = code.deprecatedBuiltinCode = known.SELECT_V2


def _name(code: Any) -> str:
    return _OPERATOR_NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)]


def operators_of(content: bytes) -> list[str]:
    """The model's operators. Raises StudioError for an operator or a type that TFLite Micro lacks."""
    model = litert.unpacked(content)
    names = sorted(set(map(_name, model.operatorCodes)))
    lacks = [f"the operator {name}" for name in names if name not in _OPERATORS.split()]
    types = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}
    lacks += [f"the type {types[x.type]}" for x in model.subgraphs[0].tensors if x.type not in _BYTES]
    if lacks:
        raise StudioError("TFLite Micro", f"this policy needs {lacks[0]}, which it lacks", "Export it in the format c.")
    return names


def arena_for(content: bytes) -> int:
    """The bytes of RAM to give the interpreter: its tensors, laid out as its greedy planner does, and its records."""
    model = litert.unpacked(content)
    graph = model.subgraphs[0]
    lives = {index: [0, 0] for index in graph.inputs}  # the first and the last step at which a tensor is needed
    channels = 0
    for step, operator in enumerate(graph.operators, 1):
        lives |= {index: [step, step] for index in operator.outputs}
        for index in set(operator.inputs) & lives.keys():
            lives[index][1] = step
        if "CONV_2D" in _name(model.operatorCodes[operator.opcodeIndex]):
            channels += int(graph.tensors[operator.outputs[0]].shape[-1])
    for index in set(graph.outputs) & lives.keys():
        lives[index][1] = len(graph.operators)
    sizes = {index: _aligned_size(graph.tensors[index]) for index in lives}
    places: dict[int, int] = {}
    for index in sorted(lives, key=lambda index: -sizes[index]):
        first, last = lives[index]
        places[index] = 0
        beside = (other for other in places if other != index and lives[other][0] <= last and first <= lives[other][1])
        for other in sorted(beside, key=places.__getitem__):
            if places[index] + sizes[index] > places[other]:
                places[index] = max(places[index], places[other] + sizes[other])
    planned = max(places[index] + sizes[index] for index in places)
    records = _FIXED_BYTES + _BYTES_PER_TENSOR * len(graph.tensors) + _BYTES_PER_OPERATOR * len(graph.operators)
    return math.ceil((planned * 1.25 + records + 8 * channels) / 1024) * 1024  # ties may be laid out less well


def _aligned_size(tensor: Any) -> int:
    size = math.prod(map(int, () if tensor.shape is None else tensor.shape)) * _BYTES[tensor.type]
    return math.ceil(size / _ALIGNMENT) * _ALIGNMENT
