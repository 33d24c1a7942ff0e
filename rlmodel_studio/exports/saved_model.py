"""TensorFlow SavedModel: variables, standard operators, and a graph that TensorFlow 2.2 and later load."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from rlmodel_studio.exports.formats import PLAIN, Step, WriteOptions, is_read_as_pattern
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import FOREIGN, Network, Node, Port, foreign_arguments, stored_value
from rlmodel_studio.network.passes import keep_subtractions_apart

EXAMPLE = """\
import os

import tensorflow as tf

# TensorFlow reads a path as a pattern, so one with brackets in it would not load.
before = os.getcwd()
os.chdir(HERE)
model = tf.saved_model.load(".")
os.chdir(before)


def step(inputs):
    tensors = {name: tf.constant(value) for name, value in inputs.items()}
    outputs = model.signatures["serving_default"](**tensors)
    return {name: value.numpy() for name, value in outputs.items()}
"""


def _matmul(node: Node, x: Any, matrix: Any) -> Any:
    """A product of plain matrices, with any leading axes taken as one."""
    if len(node.shape) == 2:
        return tf.matmul(x, matrix)
    return tf.reshape(tf.matmul(tf.reshape(x, (-1, matrix.shape[0])), matrix), node.shape)


def _conv2d(node: Node, x: Any, kernel: Any) -> Any:
    top, bottom, left, right = pads = node.settings["pads"]
    padded = tf.pad(x, ((0, 0), (top, bottom), (left, right), (0, 0))) if any(pads) else x
    return tf.nn.conv2d(padded, kernel, node.settings["strides"], "VALID")


def _argmax(node: Node, x: Any) -> Any:
    indices = tf.argmax(x, x.shape.rank - 1)
    return tf.expand_dims(indices, -1) if node.settings["keeps_axis"] else indices


def _slice(node: Node, x: Any) -> Any:
    return x[(slice(None),) * node.settings["axis"] + (slice(node.settings["start"], node.settings["stop"]),)]


def _restored(x: Any, shape: tuple[int, ...], dtype: str) -> Any:
    """A foreign operator's input, in the shape and dtype that it had in the user's model."""
    if dtype.startswith("complex"):
        return tf.complex(*tf.unstack(tf.reshape(x, (*shape, 2)), axis=-1))
    return tf.cast(tf.reshape(x, shape), dtype)


def _foreign(node: Node, *inputs: Any) -> Any:
    """Runs a custom model's own operator on each row of the batch."""
    operator = getattr(tf.raw_ops, node.settings["name"])
    keywords = list(inspect.signature(operator).parameters)
    options = {key: value for key, value in node.settings["options"].items() if key in keywords}
    rows = [x for x in inputs if x.shape[0] is None]

    def one_row(parts: Any) -> Any:
        pending = iter(parts)
        given = [next(pending) if x.shape[0] is None else x for x in inputs]
        arguments = foreign_arguments(node, given, _restored)
        result = tf.nest.flatten(operator(**dict(zip(keywords, arguments, strict=False)), **options))
        y = result[node.settings["output"]]
        y = tf.stack([tf.math.real(y), tf.math.imag(y)], -1) if y.dtype.is_complex else y
        return tf.reshape(tf.cast(y, tf.float32), (-1,))

    return tf.reshape(tf.map_fn(one_row, rows, fn_output_signature=tf.float32) if rows else one_row(()), node.shape)


TABLE: dict[str, Callable[..., Any]] = {
    "add": lambda n, a, b: tf.add(a, b),
    "sub": lambda n, a, b: tf.subtract(a, b),
    "mul": lambda n, a, b: tf.multiply(a, b),
    "div": lambda n, a, b: tf.realdiv(a, b),
    "maximum": lambda n, a, b: tf.maximum(a, b),
    "minimum": lambda n, a, b: tf.minimum(a, b),
    "tanh": lambda n, x: tf.tanh(x),
    "sigmoid": lambda n, x: tf.sigmoid(x),
    "relu": lambda n, x: tf.nn.relu(x),
    "exp": lambda n, x: tf.exp(x),
    "log": lambda n, x: tf.math.log(x),
    "sqrt": lambda n, x: tf.sqrt(x),
    "floor": lambda n, x: tf.floor(x),
    "sin": lambda n, x: tf.sin(x),
    "where": lambda n, condition, a, b: tf.where(tf.not_equal(condition, 0.0), a, b),
    "max": lambda n, x: tf.reduce_max(x, n.settings["axis"], keepdims=True),
    "take": lambda n, x, indices: tf.gather(x, indices, axis=n.settings["axis"]),
    "equal": lambda n, a, b: tf.cast(tf.equal(a, b), n.dtype),
    "cast": lambda n, x: tf.cast(x, n.dtype),
    "matmul": _matmul,
    "conv2d": _conv2d,
    "softmax": lambda n, x: tf.nn.softmax(x),
    "argmax": _argmax,
    "mean": lambda n, x: tf.reduce_mean(x, n.settings["axis"], keepdims=True),
    "sum": lambda n, x: tf.reduce_sum(x, n.settings["axis"], keepdims=True),
    "concat": lambda n, *parts: tf.concat(parts, n.settings["axis"]),
    "slice": _slice,
    "reshape": lambda n, x: tf.reshape(x, n.shape),
    "transpose": lambda n, x: tf.transpose(x, n.settings["order"]),
    "tile": lambda n, vector, rows: tf.tile(tf.reshape(vector, (1, -1)), (tf.shape(rows)[0], 1)),
    "uniform": lambda n, x: tf.random.uniform(tf.shape(x)),
    "normal": lambda n, x: tf.random.normal(tf.shape(x)),
}


def write(network: Network, weights: Mapping[str, Array], folder: Path, options: WriteOptions = PLAIN) -> None:
    save(network, weights, folder, TABLE, batch_size=None)


def save(
    network: Network,
    weights: Mapping[str, Array],
    folder: Path,
    table: Mapping[str, Callable[..., Any]],
    batch_size: int | None,
) -> None:
    """Writes the SavedModel. LiteRT, which converts one, gives a `table` of its own, and may fix the batch's size."""
    network = keep_subtractions_apart(network)
    constants = {i: stored_value(node, weights) for i, node in network.stored_nodes.items() if node.op == "constant"}
    roles = {index: node.settings["role"] for index, node in enumerate(network.nodes) if node.op == "weight"}
    module = tf.Module()
    with tf.device("CPU"):
        variables = {i: tf.Variable(stored_value(network.nodes[i], weights), name=role) for i, role in roles.items()}
    module.variables_by_role = {roles[i].replace("/", "_"): variable for i, variable in variables.items()}

    def shape_of(port: Port) -> tuple[int | None, ...]:
        return (batch_size, *port.shape[1:])

    def step(**inputs: Any) -> dict[str, Any]:
        values = network.evaluate(
            {**table, FOREIGN: _foreign},
            inputs,
            {i: tf.convert_to_tensor(value) for i, value in sorted((constants | variables).items())},
        )
        return {name: tf.ensure_shape(values[port.node], shape_of(port)) for name, port in network.outputs.items()}

    def initial_state(batch_size: Any) -> dict[str, Any]:
        return {name: tf.tile(row, (batch_size, *[1] * (row.ndim - 1))) for name, row in network.initial_state.items()}

    specs = {name: tf.TensorSpec(shape_of(port), port.dtype, name) for name, port in network.inputs.items()}
    signatures = {"serving_default": tf.function(step, autograph=False).get_concrete_function(**specs)}
    if network.initial_state and batch_size is None:
        size = tf.TensorSpec((), tf.int32, "batch_size")
        signatures["initial_state"] = tf.function(initial_state, autograph=False).get_concrete_function(size)
    tf.saved_model.save(
        module, str(folder), signatures, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    )
    _drop_new_operators(folder)


def _drop_new_operators(folder: Path) -> None:
    """Takes DisableCopyOnRead out of the save function: a mere optimisation, which TensorFlow 2.8 cannot load."""
    path, model = folder / "saved_model.pb", saved_model_pb2.SavedModel()
    model.ParseFromString(path.read_bytes())
    for graph in model.meta_graphs:
        for function in graph.graph_def.library.function:
            for node in function.node_def:
                if node.op == "DisableCopyOnRead":
                    node.op = "NoOp"
                    node.ClearField("input")
                    node.ClearField("attr")
        listed = graph.meta_info_def.stripped_op_list.op
        for index in reversed([index for index, op in enumerate(listed) if op.name == "DisableCopyOnRead"]):
            del listed[index]
    path.write_bytes(model.SerializeToString())
    (folder / "fingerprint.pb").unlink(missing_ok=True)  # it describes the file as it was


@contextmanager
def loadable_path(folder: Path) -> Iterator[str]:
    """A path by which TensorFlow finds the variables of this SavedModel, for the length of the block."""
    if is_read_as_pattern(folder):
        with chdir(folder):
            yield "."
    else:
        yield str(folder)


def load(folder: Path) -> Step:
    # A GPU would multiply in TensorFloat-32, whose rounding is far above the tolerance.
    with tf.device("CPU"), loadable_path(folder) as path:
        model = tf.saved_model.load(path)

    def step(inputs: Mapping[str, Array]) -> dict[str, Array]:
        with tf.device("CPU"):
            outputs = model.signatures["serving_default"](
                **{name: tf.constant(value) for name, value in inputs.items()}
            )
        return {name: np.asarray(value) for name, value in outputs.items()}

    return step
