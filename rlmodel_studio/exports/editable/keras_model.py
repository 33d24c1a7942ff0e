"""A `.keras` file of Keras's own layers and operations, so that it loads in safe mode with no custom object."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from rlmodel_studio.exports.editable.steps import StandardLayer, steps_of
from rlmodel_studio.exports.formats import PLAIN, Step, WriteOptions
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Network, Node
from rlmodel_studio.network.member_names import member_name
from rlmodel_studio.network.numpy_run import make_table
from rlmodel_studio.network.passes import keep_subtractions_apart
from rlmodel_studio.network.tracing import unused_name

EXAMPLE = """\
import keras

model = keras.saving.load_model(HERE / "model.keras")


def step(inputs):
    return {name: keras.ops.convert_to_numpy(value) for name, value in model(dict(inputs)).items()}
"""
_BITS = 24  # A float32 has as many.


def _uniform(node: Node, x: Any) -> Any:
    """Keras's random layers rest outside training, so each number is made of bits that a dropout draws."""
    ones = ops.repeat(ops.expand_dims(ops.ones_like(x), -1), _BITS, -1)
    doubled_bits = layers.Lambda(keras.random.dropout, ones.shape[1:], arguments={"rate": 0.5})(ones)
    return ops.sum(doubled_bits * np.float32(0.5) ** np.arange(2, _BITS + 2, dtype=np.float32), -1)


def _normal(node: Node, x: Any) -> Any:
    """Box and Muller's transform."""
    return ops.sqrt(ops.log(1.0 - _uniform(node, x)) * -2.0) * ops.cos(_uniform(node, x) * (2 * math.pi))


def _padded(x: Any, pads: tuple[int, ...]) -> Any:
    return ops.pad(x, ((0, 0), pads[:2], pads[2:], (0, 0))) if any(pads) else x


def _conv2d(node: Node, x: Any, kernel: Any) -> Any:
    return ops.conv(_padded(x, node.settings["pads"]), kernel, node.settings["strides"], data_format="channels_last")


def _slice(node: Node, x: Any) -> Any:
    return x[(slice(None),) * node.settings["axis"] + (slice(node.settings["start"], node.settings["stop"]),)]


def _tile(node: Node, vector: Any, rows: Any) -> Any:
    column = ops.reshape(rows, (-1, math.prod(rows.shape[1:])))[:, :1]
    return ops.add(ops.zeros_like(column, node.dtype.name), vector)


def _same_name(op: str) -> Callable[..., Any]:
    return lambda n, *inputs: getattr(ops, op)(*inputs)


def _reduction(op: str) -> Callable[..., Any]:
    return lambda n, x: getattr(ops, op)(x, n.settings["axis"], keepdims=True)


TABLE: dict[str, Callable[..., Any]] = {
    **{op: _same_name(op) for op in ("add", "maximum", "minimum", "matmul", "softmax")},
    **{op: _same_name(op) for op in ("tanh", "sigmoid", "relu", "exp", "log", "sqrt", "floor", "sin")},
    **{op: _reduction(op) for op in ("mean", "sum", "max")},
    "sub": _same_name("subtract"),
    "mul": _same_name("multiply"),
    "div": _same_name("divide"),
    "equal": lambda n, a, b: ops.cast(ops.equal(a, b), n.dtype.name),
    "where": lambda n, condition, a, b: ops.where(ops.not_equal(condition, 0.0), a, b),
    "cast": lambda n, x: ops.cast(x, n.dtype.name),
    "conv2d": _conv2d,
    "argmax": lambda n, x: ops.cast(ops.argmax(x, -1, keepdims=n.settings["keeps_axis"]), n.dtype.name),
    "concat": lambda n, *parts: ops.concatenate(list(parts), n.settings["axis"]),
    "slice": _slice,
    "take": lambda n, x, indices: ops.take(x, indices, n.settings["axis"]),
    "reshape": lambda n, x: ops.reshape(x, n.shape),
    "transpose": lambda n, x: ops.transpose(x, n.settings["order"]),
    "tile": _tile,
    "uniform": _uniform,
    "normal": _normal,
}


class _Builder:
    """Builds a functional model. What depends on constants alone stays a NumPy array."""

    def __init__(self, network: Network, weights: Mapping[str, Array]) -> None:
        self._network, self._stored = network, network.stored_values(weights)
        self._names, self._in_numpy = set(network.inputs), make_table(None)
        self._inputs = {
            name: keras.Input(port.shape[1:], dtype=port.dtype.name, name=name) for name, port in network.inputs.items()
        }
        self._values: dict[int, Any] = {}
        for step in steps_of(network, weights):
            if isinstance(step, StandardLayer):
                self._values |= zip(step.outputs, self._layer(step), strict=True)
            else:
                self._values[step] = self._node(step)

    def model(self) -> Any:
        outputs = {
            name: layers.Identity(name=self._free(f"{name}_output"), autocast=False)(
                self._traced(self._values[port.node])
            )
            for name, port in self._network.outputs.items()
        }
        return keras.Model(self._inputs, outputs, name="policy")

    def _node(self, index: int) -> Any:
        node = self._network.nodes[index]
        if node.op == "input":
            return self._inputs[node.settings["name"]]
        if node.op == "constant":
            return self._stored[index]
        if node.op == "weight":
            return self._loose_weight(node.settings["role"], self._stored[index])
        inputs = [self._values[source] for source in node.inputs]
        is_known = all(isinstance(value, np.ndarray) for value in inputs)
        if is_known and node.op not in ("uniform", "normal"):
            with np.errstate(all="ignore"):
                return np.asarray(self._in_numpy[node.op](node, *inputs))
        if is_known or node.op in ("where", "take", "conv2d"):  # These need a first input that is traced.
            inputs[0] = self._traced(inputs[0])
        return TABLE[node.op](node, *inputs)

    def _zero(self, dtype: str) -> Any:
        """A 0 that is connected to the inputs, as all in a functional model must be."""
        first = next(iter(self._inputs.values()))
        return ops.cast(ops.sum(ops.zeros_like(first, "float32")), dtype)

    def _traced(self, value: Any) -> Any:
        return self._zero(value.dtype.name) + value if isinstance(value, np.ndarray) else value

    def _loose_weight(self, role: str, value: Array) -> Any:
        """A weight that is no layer's, as the one row of an embedding."""
        holder = layers.Embedding(1, value.size, name=self._free(member_name(role)))
        row = holder(self._zero("int32"))
        holder.set_weights([value.reshape(1, -1)])
        return ops.reshape(row, value.shape)

    def _layer(self, step: StandardLayer) -> list[Any]:
        x, *state = (self._traced(self._values[source]) for source in step.inputs)
        if step.kind == "activation":
            return [keras.activations.get(step.activation)(x)]
        name, weights = self._free(step.name), dict(step.weights)
        if step.kind == "lstm":
            layer = layers.LSTM(weights["recurrent_kernel"].shape[0], return_state=True, unroll=True, name=name)
            weights["bias"] = weights["bias"] + weights.pop("recurrent_bias", np.float32(0))
            results = layer(ops.expand_dims(x, 1), initial_state=state)[1:]
        elif step.kind == "norm":
            layer = layers.LayerNormalization(epsilon=step.settings["epsilon"], name=name)
            results = [layer(x)]
        else:
            layer, x = _product(step, name), _padded(x, step.settings.get("pads", ()))
            results = [layer(x)]
        layer.set_weights([weights[variable.name] for variable in layer.weights])
        return list(results)

    def _free(self, wanted: str) -> str:
        name = unused_name(wanted, self._names)
        self._names.add(name)
        return name


def _product(step: StandardLayer, name: str) -> Any:
    *window, _, units = step.weights["kernel"].shape
    common = {"activation": step.activation, "use_bias": "bias" in step.weights, "name": name}
    if step.kind == "dense":
        return layers.Dense(units, kernel_initializer="zeros", **common)
    return layers.Conv2D(units, window, step.settings["strides"], data_format="channels_last", **common)


def write(network: Network, weights: Mapping[str, Array], folder: Path, options: WriteOptions = PLAIN) -> None:
    with keras.device("cpu"):
        _Builder(keep_subtractions_apart(network), weights).model().save(folder / "model.keras")


def load(folder: Path) -> Step:
    with keras.device("cpu"):  # A GPU would multiply in TensorFloat-32, whose rounding is far above the tolerance.
        model = keras.saving.load_model(folder / "model.keras", compile=False)

    def step(inputs: Mapping[str, Array]) -> dict[str, Array]:
        with keras.device("cpu"):
            return {name: ops.convert_to_numpy(value) for name, value in model(dict(inputs)).items()}

    return step
