"""Reads what a network class declares: its layers, parameters, buffers and initial state."""

import ast
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network import layers
from rlmodel_studio.network.activations import ACTIVATIONS
from rlmodel_studio.network.graph import BATCH, Label
from rlmodel_studio.network.tracing import FLOAT, ShapeError, Tensor
from rlmodel_studio.policy.bindings import Layout
from rlmodel_studio.rllib.upgraded.syntax import (
    Parts,
    integer,
    integers,
    literal_value,
    match,
    number,
    own_attribute,
    require,
    unexpected,
)

PARAMETER, BUFFER = "Parameter", "Buffer"
LSTM_KINDS = ("LSTM", "HardSigmoidLSTM")
_CONSTRUCTORS = {
    "nn.Linear(ANY_inputs, ANY_units)": "Dense",
    "nn.Linear(ANY_inputs, ANY_units, bias=False)": "UnbiasedDense",
    "Conv(ANY_inputs, ANY_units, ANY_kernel, stride=ANY_strides, pads=ANY_pads)": "Conv",
    "nn.LayerNorm(ANY_units, eps=ANY_epsilon)": "LayerNorm",
    "nn.LSTMCell(ANY_inputs, ANY_units)": "LSTM",
    "HardSigmoidLSTMCell(ANY_inputs, ANY_units)": "HardSigmoidLSTM",
    "GRUGate(ANY_units)": "GRUGate",
    "RelativeAttention(ANY_heads, ANY_units)": "RelativeAttention",
    "nn.Parameter(torch.zeros(ANY_shape))": PARAMETER,
}
_BUFFERS = (
    "self.register_buffer(ANY_name, torch.arange(ANY_count), persistent=False)",
    "self.register_buffer(ANY_name, torch.tensor(ANY_values), persistent=False)",
    "self.register_buffer(ANY_name, torch.ones(ANY_shape))",
    "self.register_buffer(ANY_name, torch.ones(ANY_shape, dtype=torch.int64))",
)
# What torch calls each kind of weight, where that is not our own name.
_TORCH_NAMES = {"kernel": ".weight", "gamma": ".weight", "beta": ".bias", "values": ""}
LSTM_NAMES = {"kernel": "weight_ih", "recurrent_kernel": "weight_hh", "bias": "bias_ih", "recurrent_bias": "bias_hh"}
_MOST_VALUES = 2**22  # of a state or a constant that the text alone gives


@dataclass(frozen=True)
class Member:
    """One attribute that `__init__` sets."""

    name: str
    kind: str
    arguments: Parts

    @property
    def label(self) -> Label:
        return Label(self.name, self.name)

    def stored_as(self, weight: str) -> tuple[str, Layout]:
        """The name and layout, in the network's state dict, of this kind of weight."""
        ending = f".{LSTM_NAMES[weight]}" if self.kind in LSTM_KINDS else _TORCH_NAMES.get(weight, f".{weight}")
        if not weight.endswith("kernel"):
            return self.name + ending, "same"
        return self.name + ending, "channels_first" if self.kind == "Conv" else "transposed"


def read_members(body: list[ast.stmt]) -> dict[str, Member]:
    """A network's layers and buffers, from the statements of `__init__` that follow its call of `super`."""
    members: dict[str, Member] = {}
    for statement in body:
        member = _member(statement)
        if member.name in members:
            raise unexpected(statement)
        members[member.name] = member
    return members


def _member(statement: ast.stmt) -> Member:
    for pattern in _BUFFERS:
        if (parts := match(pattern, statement)) and isinstance(name := literal_value(parts["name"]), str):
            return Member(name, BUFFER, parts)
    assignment = require("ANY_target = ANY_value", statement)
    if attribute := own_attribute(assignment["target"]):
        for pattern, kind in _CONSTRUCTORS.items():
            if parts := match(pattern, assignment["value"]):
                return Member(attribute, kind, parts)
    raise unexpected(statement)


def buffer_value(member: Member, tensors: Mapping[str, Array]) -> Array:
    """The value of a buffer.

    `tensors` is the network's state dict, which holds each buffer that the text does not list.
    """
    arguments = member.arguments
    if "count" in arguments:
        return np.arange(_bounded((integer(arguments["count"]),))[0])
    if "values" in arguments:
        return _array(arguments["values"])
    value = tensors.get(member.name)
    if value is None or value.shape != integers(arguments["shape"]) or value.dtype not in (FLOAT, np.int32, np.int64):
        raise ShapeError(f"its buffer {member.name} is missing, or is not as the module file declares it")
    return value


def initial_state(node: ast.expr) -> dict[str, Array]:
    if not isinstance(node, ast.Dict):
        raise unexpected(node)
    state: dict[str, Array] = {}
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None or not isinstance(name := literal_value(key), str):
            raise unexpected(node)
        if parts := match("np.zeros(ANY_shape, np.float32)", value):
            state[name] = np.zeros(_bounded(integers(parts["shape"]), layers.MAX_STATE_VALUES), FLOAT)
        else:
            state[name] = _array(require("np.array(ANY_values, np.float32)", value)["values"]).astype(FLOAT)
        _bounded((sum(values.size for values in state.values()),), layers.MAX_STATE_VALUES)
    return state


def _bounded(shape: tuple[int, ...], limit: int = _MOST_VALUES) -> tuple[int, ...]:
    if math.prod(shape) > limit or len(shape) > 8:
        raise ShapeError(f"its module file declares more than the limit of {limit:,} values")
    return shape


def _array(node: ast.expr) -> Array:
    try:
        values: Array = np.array(literal_value(node))
    except ValueError:  # its rows differ in length
        raise unexpected(node) from None
    if values.dtype.kind not in "if" or not values.size:
        raise unexpected(node)
    return values


def apply_layer(member: Member, inputs: list[Tensor], activation: str) -> Tensor:
    """Calls any layer but an LSTM. Its sizes are not trusted: the weights that it asks for are held to the stored."""
    arguments, label = member.arguments, member.label
    match member.kind, inputs:
        case "Dense" | "UnbiasedDense", [x] if x.shape:
            return layers.dense(x, label, integer(arguments["units"]), activation, bias=member.kind == "Dense")
        case "LayerNorm", [x] if x.shape[-1:] == (integer(arguments["units"]),):
            return layers.layer_norm(x, label, number(arguments["epsilon"]), activation)
        case "Conv", [x] if len(x.shape) == 4 and x.shape[0] == BATCH:
            return _convolution(member, x, activation)
        case "GRUGate", [x, skipped] if x.shape and x.shape == skipped.shape:
            return ACTIVATIONS[activation](layers.gru_gate(skipped, x, label))
        case "RelativeAttention", [projected, positions] if len(projected.shape) == 3 and projected.shape[0] == BATCH:
            heads = integer(arguments["heads"])
            width = heads * integer(arguments["units"])
            if projected.width == 3 * width and positions.shape == (projected.shape[1], width):
                return ACTIVATIONS[activation](layers.relative_attention(projected, positions, label, heads))
    raise ShapeError(f"its layer {member.name} cannot take shapes {[x.shape for x in inputs]}")


def _convolution(member: Member, image: Tensor, activation: str) -> Tensor:
    arguments = member.arguments
    pads = integers(arguments["pads"], least=0, count=4)
    kernel: Any = integers(arguments["kernel"], count=2)
    strides: Any = integers(arguments["strides"], count=2)
    spec = layers.Filter(integer(arguments["units"]), kernel, strides, "same" if any(pads) else "valid")
    result = layers.conv2d(image, member.label, spec, activation)
    convolution = next(node for node in reversed(image.tracer.nodes) if node.op == "conv2d")
    if convolution.settings["pads"] != pads:
        raise unexpected(arguments["pads"])
    return result


def apply_lstm(member: Member, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """torch's LSTMCell, which is handed its state and gives the next."""
    tracer, cells = x.tracer, integer(member.arguments["units"])
    if x.shape[:-1] != (BATCH,) or not hidden.shape == cell.shape == (BATCH, cells):
        raise ShapeError(f"its layer {member.name} cannot take shapes {[x.shape, hidden.shape, cell.shape]}")
    squash = ACTIVATIONS["sigmoid" if member.kind == "LSTM" else "keras1_hard_sigmoid"]
    with tracer.layer(member.label, "LSTM"):
        total = x @ tracer.weight("kernel", x.width, 4 * cells) + tracer.weight("bias", 4 * cells)
        total = total + hidden @ tracer.weight("recurrent_kernel", cells, 4 * cells)
        write, keep, candidate, show = (total + tracer.weight("recurrent_bias", 4 * cells)).split(4)
        next_cell = squash(keep) * cell + squash(write) * candidate.apply("tanh")
        return squash(show) * next_cell.apply("tanh"), next_cell
