"""LiteRT (TensorFlow Lite), with built-in operators only."""

import copy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from rlmodel_studio.exports.formats import PLAIN, Step, WriteOptions
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.scratch import scratch_folder
from rlmodel_studio.network.graph import Network, Node

EXAMPLE = """\
from ai_edge_litert.interpreter import Interpreter

runner = Interpreter(model_path=str(HERE / "model.tflite")).get_signature_runner("serving_default")


def step(inputs):
    return runner(**inputs)
"""


def make_table() -> dict[str, Callable[..., Any]]:
    """TensorFlow's table, less what LiteRT cannot run. A function, since loading a model needs no TensorFlow."""
    from rlmodel_studio.exports import saved_model

    def subtract(node: Node, a: Any, b: Any) -> Any:
        return _float64_difference(a, b) if node.dtype == np.float64 else saved_model.TABLE["sub"](node, a, b)

    return saved_model.TABLE | {"sub": subtract}


def write(network: Network, weights: Mapping[str, Array], folder: Path, options: WriteOptions = PLAIN) -> None:
    model = converted(network, weights, make_table(), batch_size=None)
    (folder / "model.tflite").write_bytes(packed(model))


def converted(
    network: Network, weights: Mapping[str, Array], table: Mapping[str, Callable[..., Any]], batch_size: int | None
) -> Any:
    """The network as LiteRT's ModelT, with the step as its first graph and with its ports' names on their tensors."""
    import tensorflow as tf

    from rlmodel_studio.exports import saved_model

    with scratch_folder("export") as scratch:
        saved_model.save(network, weights, scratch, table, batch_size)
        with saved_model.loadable_path(scratch) as path:
            converter = tf.lite.TFLiteConverter.from_saved_model(path)
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
            model = unpacked(converter.convert())
    _put_step_first(model)
    for signature in model.signatureDefs:
        _name_tensors(model, model.subgraphs[signature.subgraphIndex], signature)
    return model


def unpacked(content: bytes) -> Any:
    from ai_edge_litert import schema_py_generated as schema

    return schema.ModelT.InitFromPackedBuf(content)


def packed(model: Any) -> bytes:
    from tensorflow.lite.tools import flatbuffer_utils

    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _float64_difference(a: Any, b: Any) -> Any:
    """The difference of two float64 tensors, as float32.

    LiteRT takes float64 inputs but cannot compute with them, and a cast first would lose the digits.
    """
    a_coarse, a_fine = _float32_parts(a)
    b_coarse, b_fine = _float32_parts(b)
    return (a_coarse - b_coarse) + (a_fine - b_fine)


def _float32_parts(x: Any) -> tuple[Any, Any]:
    """Two float32 tensors whose sum is `x` to 44 bits: the worth of its high 32 bits, and that of its low ones."""
    import tensorflow as tf

    if (known := tf.get_static_value(x)) is not None:
        high_word = known.view(np.int64) >> 32
        coarse = (high_word << 32).view(np.float64)
        return tf.constant(coarse, tf.float32), tf.constant(known - coarse, tf.float32)
    words = tf.bitcast(x, tf.int32)  # a last axis holds the low word, then the high one

    def number(kept_bits: int) -> Any:
        """The high word with only so many bits of the fraction, read as a number."""
        step = tf.constant([1, 2 ** (20 - kept_bits)])
        only_high = tf.constant([0, 1])
        truncated = words // step * (step * only_high)  # LiteRT has no bitwise and
        return tf.cast(tf.bitcast(truncated, tf.float64), tf.float32)

    low = tf.cast(words[..., 0], tf.float32)
    unsigned = tf.where(low < 0, low + 2.0**32, low)
    power_of_two = tf.clip_by_value(number(kept_bits=0), tf.float32.min, tf.float32.max)  # infinity times 0 is NaN
    return number(kept_bits=20), power_of_two * (unsigned * 2.0**-52)


def _put_step_first(model: Any) -> None:
    """Makes the step the first graph, which is all that `invoke()` runs. The converter puts `initial_state` first."""
    model.signatureDefs.sort(key=lambda signature: signature.signatureKey != b"serving_default")
    assert len(model.subgraphs) == len(model.signatureDefs), "no primitive has control flow, which would add graphs"
    model.subgraphs = [model.subgraphs[signature.subgraphIndex] for signature in model.signatureDefs]
    for index, signature in enumerate(model.signatureDefs):
        signature.subgraphIndex = index


def _name_tensors(model: Any, graph: Any, signature: Any) -> None:
    """The converter leaves names such as `StatefulPartitionedCall:2`, and not every runtime reads signatures."""
    named = set()
    for port in (*signature.inputs, *signature.outputs):
        if port.tensorIndex in named:  # as `q_values` is `action_dist_inputs`, and a tensor has one name
            port.tensorIndex = _output_copy(model, graph, port.tensorIndex)
        graph.tensors[port.tensorIndex].name = port.name
        named.add(port.tensorIndex)


def _output_copy(model: Any, graph: Any, source: int) -> int:
    """Adds a copy of a tensor, which takes its last place among the graph's outputs. Gives the copy's index."""
    from ai_edge_litert import schema_py_generated as schema

    code, operator, index = schema.OperatorCodeT(), schema.OperatorT(), len(graph.tensors)
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.CONCATENATION  # of one part
    operator.opcodeIndex, operator.inputs, operator.outputs = len(model.operatorCodes or ()), [source], [index]
    operator.builtinOptionsType = schema.BuiltinOptions.ConcatenationOptions
    operator.builtinOptions = schema.ConcatenationOptionsT()
    tensor = copy.copy(graph.tensors[source])
    tensor.buffer = 0  # the empty one
    model.operatorCodes = [*(model.operatorCodes or ()), code]
    graph.tensors, graph.operators = [*graph.tensors, tensor], [*(graph.operators or ()), operator]
    outputs = [int(output) for output in graph.outputs]
    outputs[max(place for place, output in enumerate(outputs) if output == source)] = index
    graph.outputs = outputs
    return index


def load(folder: Path) -> Step:
    runner = Interpreter(model_content=(folder / "model.tflite").read_bytes()).get_signature_runner("serving_default")
    return lambda inputs: runner(**inputs)
