"""Writes a network as the text of a torch module, with its state dict."""

import keyword
from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np

from rlmodel_studio.exports.editable.steps import StandardLayer, steps_of
from rlmodel_studio.exports.numpy_source import bare
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Network, Node
from rlmodel_studio.network.member_names import FIXED, member_name
from rlmodel_studio.network.tracing import unused_name

_HEAD = '''\
"""A trained policy as a torch module. One call is one step for a batch; manifest.json lists the inputs and outputs."""

from pathlib import Path

import torch
from torch import nn
from torch.nn import functional as F
'''
_LOAD = '''\
def load(path=Path(__file__).with_name("state_dict.pt")):
    """The policy with its trained weights."""
    policy = Policy()
    policy.load_state_dict(torch.load(path, weights_only=True))
    return policy
'''
_ACTIVATIONS = {"swish": "F.silu", "tanh": "torch.tanh", "relu": "torch.relu", "sigmoid": "torch.sigmoid"}
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "matmul": "@"}
_TORCH_PARTS = {"kernel": "weight", "gamma": "weight", "beta": "bias", "bias": "bias"}
_LSTM_PARTS = {"kernel": "weight_ih", "recurrent_kernel": "weight_hh", "bias": "bias_ih", "recurrent_bias": "bias_hh"}
_LONGEST_INLINE = 56


def _operator(sign: str) -> Callable[..., str]:
    return lambda n, a, b: f"({a} {sign} {b})"


def _call(function: str) -> Callable[..., str]:
    return lambda n, *inputs: f"{function}({', '.join(map(bare, inputs))})"


def _bounded(side: str) -> Callable[..., str]:
    def write(node: Node, a: str, b: str) -> str:
        tensor, bound = (b, a) if _is_number(a) else (a, b)
        return f"{tensor}.clamp({side}={bound})" if _is_number(bound) else f"torch.{node.op}({bare(a)}, {bare(b)})"

    return write


def _is_number(text: str) -> bool:
    return text.lstrip("-")[:1].isdigit()


def _padded_image(x: str, pads: tuple[int, ...]) -> str:
    top, bottom, left, right = pads
    image = f"{x}.permute(0, 3, 1, 2)"
    return f"F.pad({image}, {left, right, top, bottom})" if any(pads) else image


def _conv2d(node: Node, x: str, kernel: str) -> str:
    image, strides = _padded_image(x, node.settings["pads"]), node.settings["strides"]
    return f"F.conv2d({image}, {kernel}.permute(3, 2, 0, 1), stride={strides}).permute(0, 2, 3, 1)"


TABLE: dict[str, Callable[..., str]] = {
    **{op: _operator(sign) for op, sign in _OPERATORS.items()},
    **{op: _call(f"torch.{op}") for op in ("tanh", "sigmoid", "relu", "exp", "log", "sqrt", "floor", "sin")},
    "maximum": _bounded("min"),
    "minimum": _bounded("max"),
    "equal": lambda n, a, b: f"({a} == {b}).to(torch.{n.dtype})",
    "where": lambda n, condition, a, b: f"torch.where({condition} != 0, {bare(a)}, {bare(b)})",
    "cast": lambda n, x: f"{x}.to(torch.{n.dtype})",
    "conv2d": _conv2d,
    "softmax": lambda n, x: f"{x}.softmax(-1)",
    "argmax": lambda n, x: f"{x}.argmax(-1{', keepdim=True' if n.settings['keeps_axis'] else ''})",
    "mean": lambda n, x: f"{x}.mean({n.settings['axis']}, keepdim=True)",
    "sum": lambda n, x: f"{x}.sum({n.settings['axis']}, keepdim=True)",
    "max": lambda n, x: f"{x}.amax({n.settings['axis']}, keepdim=True)",
    "concat": lambda n, *parts: f"torch.cat([{', '.join(map(bare, parts))}], {n.settings['axis']})",
    "slice": lambda n, x: f"{x}[{':, ' * n.settings['axis']}{n.settings['start']}:{n.settings['stop']}]",
    "take": lambda n, x, indices: f"{x}[{':, ' * n.settings['axis']}{bare(indices)}]",
    "reshape": lambda n, x: f"{x}.reshape({', '.join(map(str, n.shape)) or '()'})",
    "transpose": lambda n, x: f"{x}.permute({', '.join(map(str, n.settings['order']))})",
    "tile": lambda n, vector, rows: f"{vector}.expand(len({bare(rows)}), -1)",
    "uniform": _call("torch.rand_like"),
    "normal": _call("torch.randn_like"),
}


class ModuleSource:
    """The text of `Policy`, and the tensors that it loads. A value that is used twice gets a variable."""

    def __init__(self, network: Network, weights: Mapping[str, Array]) -> None:
        self._network, self._stored = network, network.stored_values(weights)
        self.state_dict: dict[str, Array] = {}
        self._members: list[str] = []
        self._lines: list[str] = []
        self._values: dict[int, str] = {}
        steps = steps_of(network, weights)
        self._uses = Counter(port.node for port in network.outputs.values())
        for step in steps:
            self._uses.update(network.nodes[step].inputs if isinstance(step, int) else step.inputs)
        self._member_names = {step.name for step in steps if isinstance(step, StandardLayer)}
        self._variables = {*network.inputs, "self", "torch", "nn", "F", "len", *keyword.kwlist}
        self._layer_ends = {layer.node for layer in network.layers}
        for step in steps:
            if isinstance(step, StandardLayer):
                self._add_layer(step)
            elif step not in self._stored:
                self._add_node(step)
        self._results = [f'    "{name}": {bare(self._value(port.node))},' for name, port in network.outputs.items()]

    def text(self) -> str:
        start = ["def __init__(self):", *_indented(["super().__init__()", *self._members])]
        signature = f"def forward({', '.join(['self', *self._network.inputs])}):"
        forward = [signature, *_indented([*self._lines, "return {", *self._results, "}"])]
        module = "\n".join(["class Policy(nn.Module):", *_indented(start), "", *_indented(forward), ""])
        return "\n\n".join([_HEAD, module, _LOAD])

    def _add_node(self, index: int) -> None:
        node = self._network.nodes[index]
        if node.op == "input":
            self._values[index] = node.settings["name"]
            return
        # A plain number can stand in for a tensor only beside one, and in these primitives.
        takes_number = node.op in ("add", "sub", "mul", "div", "maximum", "minimum", "equal")
        takes_number = takes_number and not all(source in self._stored for source in node.inputs)
        text = TABLE[node.op](node, *(self._value(source, takes_number) for source in node.inputs))
        if self._uses[index] == 1 and len(text) < _LONGEST_INLINE and index not in self._layer_ends:
            self._values[index] = text
        else:
            self._assign((index,), [member_name(node.layer) if node.layer else "x"], text)

    def _add_layer(self, layer: StandardLayer) -> None:
        x, *state = (self._value(source) for source in layer.inputs)
        names, shape = [layer.name], layer.weights["kernel"].shape if "kernel" in layer.weights else ()
        no_bias = "" if "bias" in layer.weights else ", bias=False"
        text = f"self.{layer.name}({bare(x)})"
        if layer.kind == "dense":
            self._add_member(layer, f"nn.Linear({shape[0]}, {shape[1]}{no_bias})")
        elif layer.kind == "conv":
            strides = layer.settings["strides"]
            self._add_member(layer, f"nn.Conv2d({shape[2]}, {shape[3]}, {shape[:2]}, stride={strides}{no_bias})")
            text = f"self.{layer.name}({_padded_image(x, layer.settings['pads'])}).permute(0, 2, 3, 1)"
        elif layer.kind == "norm":
            self._add_member(layer, f"nn.LayerNorm({layer.weights['gamma'].size}, eps={layer.settings['epsilon']})")
        elif layer.kind == "lstm":
            self._add_member(layer, f"nn.LSTMCell({shape[0]}, {shape[1] // 4})")
            names, text = [layer.name, f"{layer.name}_cell"], f"self.{layer.name}({bare(x)}, ({', '.join(state)}))"
        else:
            names, text = [member_name(self._network.nodes[layer.outputs[0]].layer or "x")], x
        if layer.activation:
            text = f"{_ACTIVATIONS.get(layer.activation, f'F.{layer.activation}')}({bare(text)})"
        self._assign(layer.outputs, names, text)

    def _add_member(self, layer: StandardLayer, built: str) -> None:
        self._members.append(f"self.{layer.name} = {built}")
        parts, weights = _TORCH_PARTS, dict(layer.weights)
        if layer.kind == "lstm":
            parts = _LSTM_PARTS
            weights.setdefault("recurrent_bias", np.zeros_like(weights["bias"]))  # Keras has one bias.
        for kind, weight in weights.items():
            stored = weight.transpose(3, 2, 0, 1) if weight.ndim == 4 else weight.T
            self.state_dict[f"{layer.name}.{parts[kind]}"] = stored

    def _assign(self, indices: tuple[int, ...], wanted: list[str], text: str) -> None:
        for index, name in zip(indices, wanted, strict=True):
            self._values[index] = unused_name(name, self._variables)
            self._variables.add(self._values[index])
        self._lines.append(f"{', '.join(self._values[index] for index in indices)} = {bare(text)}")

    def _value(self, index: int, may_be_number: bool = False) -> str:
        """The text for a node's value. A weight or a constant becomes a member when it is first needed."""
        node, value = self._network.nodes[index], self._stored.get(index)
        if value is not None and node.op == "constant" and may_be_number and value.ndim == 0 and np.isfinite(value):
            # The shortest digits of the largest float32 lie beyond it, which torch refuses.
            return str(value) if abs(value) < 1e38 else repr(value.item())
        if value is not None and index not in self._values:
            wanted = (
                member_name(node.settings["role"]) if node.op == "weight" else FIXED + member_name(node.layer or "x")
            )
            name = unused_name(wanted, self._member_names)
            self._member_names.add(name)
            zeros = f"torch.zeros({value.shape}{'' if value.dtype == np.float32 else f', dtype=torch.{value.dtype}'})"
            is_learnt = node.op == "weight"
            self._members.append(
                f"self.{name} = nn.Parameter({zeros})" if is_learnt else f'self.register_buffer("{name}", {zeros})'
            )
            self.state_dict[name], self._values[index] = value, f"self.{name}"
        return self._values[index]


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
