"""Writes a traced network as the source of a torch module: a paragraph of plain torch for each layer."""

import keyword
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Layer, Network, Node
from rlmodel_studio.policy.bindings import Layout
from rlmodel_studio.rllib.configs.literals import literal
from rlmodel_studio.rllib.upgrade.default_module import WeightPlace
from rlmodel_studio.rllib.upgraded.members import LSTM_NAMES
from rlmodel_studio.rllib.upgraded.operations import ACTIVATION_CALLS

_SUM, _PRODUCT, _ATOM = range(3)  # how tightly an expression binds
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "matmul": "@"}
_LONGEST_EXPRESSION = 56
_LONGEST_LISTED = 4  # a constant with more values is a buffer, which the checkpoint fills
_TAKEN = {"self", "batch", "torch", "nn", "training", "forward", "initial_state", "type", "float", "half", "to"}


@dataclass(frozen=True)
class NetworkSource:
    """The code of one torch module, and where each weight goes in it."""

    text: str
    places: list[WeightPlace]  # named from the class's own root
    buffers: dict[str, Array]


def network_source(name: str, network: Network, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> NetworkSource:
    """A network as the text of a torch module.

    `inputs` gives the expression for each input that is not state, and `outputs` the key of each output.
    """
    writer = _Writer(network, inputs)
    states = {port: f"state_{port.rpartition('_')[2]}" for port in network.initial_state}
    results = [f"{key}: {writer.value(network.outputs[port].node)}," for port, key in outputs.items()]
    if states:
        nodes = {key: network.outputs[port.replace("_in_", "_out_")].node for port, key in states.items()}
        following = ", ".join(f'"{key}": {writer.value(node)}' for key, node in nodes.items())
        results.append(f"Columns.STATE_OUT: {{{following}}},")
    start = [
        f'        "{key}": np.{_filled(network.initial_state[port][0])},  # {network.inputs[port].meaning}'
        for port, key in states.items()
    ]
    lines = [f"class {name}(nn.Module):", *(["    initial_state = {", *start, "    }", ""] if states else [])]
    lines += ["    def __init__(self):", *(f"        {line}" for line in ["super().__init__()", *writer.members]), ""]
    body = [*writer.lines, "return {", *(f"    {result}" for result in results), "}"]
    lines += ["    def forward(self, batch):", *(f"        {line}" for line in body)]
    return NetworkSource("\n".join(lines) + "\n", writer.places, writer.buffers)


def _filled(start: Array) -> str:
    values = f"array({literal(start.tolist(), 'python')}" if start.any() else f"zeros({start.shape}"
    return f"{values}, np.{start.dtype})"


class _Writer:
    """Writes a network's nodes as lines of torch."""

    def __init__(self, network: Network, inputs: Mapping[str, str]) -> None:
        self.members: list[str] = []
        self.lines: list[str] = []
        self.places: list[WeightPlace] = []
        self.buffers: dict[str, Array] = {}
        self._nodes, self._inputs = network.nodes, inputs
        self._values: dict[int, tuple[str, int]] = {}
        self._names, self._attributes = set(_TAKEN), set(_TAKEN)
        self._layers = {layer.name: layer for layer in network.layers}
        self._uses = Counter(source for node in network.nodes for source in node.inputs)
        self._uses.update(port.node for port in network.outputs.values())
        self._inside: dict[str, list[int]] = {}
        for index, node in enumerate(network.nodes):
            self._inside.setdefault(node.layer, []).append(index)
        for index, node in enumerate(network.nodes):
            layer = self._layers.get(node.layer)
            if index in self._values or node.op in ("weight", "constant") or (layer and self._as_whole(layer)):
                continue
            text, binding = self._primitive(node)
            is_end = node.op == "input" or (layer is not None and layer.node == index)
            self._values[index] = (text, binding)
            if is_end or self._uses[index] > 1 or len(text) > _LONGEST_EXPRESSION:
                self._assign(index, layer)

    def value(self, index: int, least: int = _SUM) -> str:
        """The node's expression, in brackets if it binds less tightly than its place needs."""
        if index not in self._values:
            self._values[index] = (self._stored(self._nodes[index]), _ATOM)
        text, binding = self._values[index]
        return text if binding >= least else f"({text})"

    def _assign(self, index: int, layer: Layer | None) -> None:
        node = self._nodes[index]
        wanted = node.settings["name"].replace("_in_", "_") if node.op == "input" else _title(layer)
        name = _fresh(wanted, self._names)
        self.lines.append(f"{name} = {self.value(index)}")
        self._values[index] = (name, _ATOM)

    def _as_whole(self, layer: Layer) -> bool:
        """Writes a layer as a call of one class, where there is such a class."""
        inside = self._inside[layer.name]
        weights = {
            node.settings["role"].rpartition("/")[2].removesuffix("_mean"): index
            for index in inside
            if (node := self._nodes[index]).op == "weight"
        }
        if layer.type in ("LSTM", "GRUGate", "RelativeAttention"):
            self._memory_layer(layer, inside, {kind: self._nodes[index] for kind, index in weights.items()})
            return True
        is_plain = layer.type in ("Dense", "NoisyDense", "Conv2D", "LayerNorm")
        return is_plain and self._plain_layer(layer, inside, weights)

    def _memory_layer(self, layer: Layer, inside: list[int], weights: Mapping[str, Node]) -> None:
        sources = dict.fromkeys(i for index in inside for i in self._nodes[index].inputs if i not in inside)
        given, member, end = list(map(self.value, sources)), _fresh(_title(layer), self._attributes), inside[-1]
        result = _fresh(_title(layer), self._names)
        self._values |= dict.fromkeys(inside, (result, _ATOM))
        if layer.type == "LSTM":
            is_hard = not any(self._nodes[index].op == "sigmoid" for index in inside)
            sizes = weights["kernel"].shape[0], weights["recurrent_kernel"].shape[0]
            self.members.append(f"self.{member} = {'HardSigmoidLSTMCell' if is_hard else 'nn.LSTMCell'}{sizes}")
            for kind, name in LSTM_NAMES.items():
                role = weights[kind].settings["role"] if kind in weights else None  # Keras has one bias
                shape = weights.get(kind, weights["bias"]).shape
                self.places.append(WeightPlace(f"{member}.{name}", role, shape, "transposed" if shape[1:] else "same"))
            cell = _fresh(f"{result}_cell", self._names)
            self._values[self._nodes[self._nodes[end].inputs[1]].inputs[0]] = (cell, _ATOM)
            self.lines.append(f"{result}, {cell} = self.{member}({given[0]}, ({given[1]}, {given[2]}))")
            return
        shape = weights["bias_z" if layer.type == "GRUGate" else "content_bias"].shape
        self.members.append(f"self.{member} = {layer.type}({', '.join(map(str, shape))})")
        for kind, weight in weights.items():
            self._place(f"{member}.{kind}", weight)
        self.lines.append(f"{result} = self.{member}({', '.join(given)})")

    def _plain_layer(self, layer: Layer, inside: list[int], weights: Mapping[str, int]) -> bool:
        """An activation that torch lacks is left, to be written in primitives."""
        kernel, bias = weights.get("kernel", weights.get("gamma")), weights.get("bias", weights.get("beta"))
        product, end = (
            next(i for i in inside if weight in self._nodes[i].inputs) for weight in (kernel, bias or kernel)
        )
        first = self._nodes[inside[0] if layer.type == "LayerNorm" else product]
        if end in self._values or (first.inputs[0] in inside and first.inputs[0] not in self._values):
            return False  # it is written already, or the image has yet to be cropped
        assert kernel is not None
        member, shape = _fresh(_title(layer), self._attributes), self._nodes[kernel].shape
        layout: Layout = "transposed"
        if layer.type == "Conv2D":
            layout, options = "channels_first", f"stride={first.settings['strides']}, pads={first.settings['pads']}"
            built = f"Conv({shape[2]}, {shape[3]}, {shape[:2]}, {options})"
        elif layer.type == "LayerNorm":
            epsilon = next(self._nodes[i].settings["value"] for i in inside if self._nodes[i].op == "constant")
            layout, built = "same", f"nn.LayerNorm({shape[0]}, eps={_number(epsilon)})"
        else:
            built = f"nn.Linear({shape[0]}, {shape[1]}{', bias=False' if bias is None else ''})"
        self.members.append(f"self.{member} = {built}")
        self._place(f"{member}.weight", self._nodes[kernel], layout)
        if bias is not None:
            self._place(f"{member}.bias", self._nodes[bias])
        call = f"self.{member}({self.value(first.inputs[0])})"
        if layer.activation in ACTIVATION_CALLS:
            call, end = ACTIVATION_CALLS[layer.activation].format(call), inside[-1]
        self._values |= {index: (call, _ATOM) for index in inside if index <= end and index not in self._values}
        self._assign(end, layer)
        return True

    def _place(self, name: str, weight: Node, layout: Layout = "same") -> None:
        self.places.append(WeightPlace(name, weight.settings["role"], weight.shape, layout))

    def _stored(self, node: Node) -> str:
        if node.op == "weight":
            name = _fresh(node.settings["role"], self._attributes)
            self.members.append(f"self.{name} = nn.Parameter(torch.zeros({node.shape}))")
            self._place(name, node)
            return f"self.{name}"
        value = node.settings["value"]
        if value.ndim == 0:
            return _number(value)
        name = _fresh(f"{_title(self._layers.get(node.layer))}_constant".removeprefix("x_"), self._attributes)
        if value.dtype.kind == "i" and np.array_equal(value, np.arange(value.size)):
            self.members.append(f'self.register_buffer("{name}", torch.arange({value.size}), persistent=False)')
        elif value.size <= _LONGEST_LISTED:
            listed = literal(value.tolist(), "python")
            self.members.append(f'self.register_buffer("{name}", torch.tensor({listed}), persistent=False)')
        else:
            kind = ", dtype=torch.int64" if value.dtype.kind == "i" else ""
            self.members.append(
                f'self.register_buffer("{name}", torch.ones({value.shape}{kind}))  # the checkpoint fills it'
            )
            self.buffers[name] = value
        return f"self.{name}"

    def _primitive(self, node: Node) -> tuple[str, int]:
        op, settings = node.op, node.settings
        if op == "input":
            name = settings["name"]
            state = f'batch[Columns.STATE_IN]["{name.replace("_in_", "_")}"]'
            return self._inputs.get(name, state), _ATOM
        if op in _OPERATORS:
            binding = _SUM if op in ("add", "sub") else _PRODUCT
            left, right = self.value(node.inputs[0], binding), self.value(node.inputs[1], binding + 1)
            return f"{left} {_OPERATORS[op]} {right}", binding
        if op in ("tanh", "sigmoid", "relu", "exp", "log", "sqrt", "floor"):
            return f"torch.{op}({self.value(node.inputs[0])})", _ATOM
        if op == "concat":
            return f"torch.cat([{', '.join(map(self.value, node.inputs))}], {settings['axis']})", _ATOM
        if op == "where":
            condition, chosen, otherwise = map(self.value, node.inputs)
            return f"torch.where({condition} != 0, {chosen}, {otherwise})", _ATOM
        first, other = self.value(node.inputs[0], _ATOM), self.value(node.inputs[-1])
        return _METHODS[op](node, first, other), _ATOM


def _slice(node: Node, x: str, _: str) -> str:
    return f"{x}[{':, ' * node.settings['axis']}{node.settings['start'] or ''}:{node.settings['stop']}]"


_METHODS: dict[str, Any] = {
    "maximum": lambda n, x, y: f"{x}.clamp(min={y})",
    "minimum": lambda n, x, y: f"{x}.clamp(max={y})",
    "equal": lambda n, x, y: f"({x} == {y}).float()",
    "cast": lambda n, x, y: f"{x}.float()" if n.dtype == np.float32 else f"{x}.to(torch.{n.dtype.name})",
    "softmax": lambda n, x, y: f"{x}.softmax(-1)",
    "mean": lambda n, x, y: f"{x}.mean({n.settings['axis']}, keepdim=True)",
    "sum": lambda n, x, y: f"{x}.sum({n.settings['axis']}, keepdim=True)",
    "slice": _slice,
    "reshape": lambda n, x, y: f"{x}.reshape({', '.join(map(str, n.shape))})",
    "transpose": lambda n, x, y: f"{x}.permute{n.settings['order']}",
    "tile": lambda n, x, y: f"{x}.expand(len({y}), -1)",
}


def _number(value: Array) -> str:
    """The shortest text that gives the same number in its own type."""
    return str(value[()]) if np.isfinite(value) else literal(float(value), "python")


def _title(layer: Layer | None) -> str:
    return (
        re.sub(r"^memory/(attention/(?=\d))?", lambda m: "unit" if m[1] else "", layer.role or layer.name)
        if layer
        else "x"
    )


def _fresh(wanted: str, taken: set[str]) -> str:
    base = re.sub(r"\W+", "_", wanted.lower(), flags=re.ASCII).strip("_")
    name, number = base, 1
    while name in taken or keyword.iskeyword(name):
        number += 1
        name = f"{base}_{number}"
    taken.add(name)
    return name
