"""A readable Python file that needs NumPy alone, with the weights beside it."""

import keyword
import re
import runpy
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rlmodel_studio.exports.formats import PLAIN, Step, WriteOptions
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Network, Node

EXAMPLE = """\
import runpy

policy = runpy.run_path(str(HERE / "policy.py"))  # `import policy` would find one export's file for all of them


def step(inputs):
    return policy["step"](**inputs)
"""

_HEAD = '''\
"""One step of a trained policy. The first axis of every input and output is the batch; see manifest.json."""

from pathlib import Path

import numpy as np

with np.load(Path(__file__).with_name("weights.npz")) as file:
    W = dict(file)
'''
_HELPERS = {
    "sigmoid": "def sigmoid(x):\n    return 0.5 * np.tanh(0.5 * x) + 0.5\n",
    "softmax": """\
def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)
""",
    "conv2d": """\
def conv2d(x, kernel, strides, pads):
    padded = np.pad(x, ((0, 0), pads[:2], pads[2:], (0, 0)))
    patches = np.lib.stride_tricks.sliding_window_view(padded, kernel.shape[:2], axis=(1, 2))
    return np.tensordot(patches[:, :: strides[0], :: strides[1]], kernel, axes=((4, 5, 3), (0, 1, 2)))
""",
}
_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "matmul": "@"}
_LONGEST_INLINE = 60
_QUIET = '@np.errstate(all="ignore")  # an action mask takes the log of 0, and adds up the lowest floats'


def _operator(sign: str) -> Callable[..., str]:
    return lambda n, a, b: f"({a} {sign} {b})"


def _call(function: str) -> Callable[..., str]:
    return lambda n, *inputs: f"{function}({', '.join(map(bare, inputs))})"


def _plain(name: str) -> str:
    """A name with only letters, digits and underscores.

    A custom model's layer may be named after a key of the checkpoint's spaces, which must not become code.
    """
    return re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_")


def bare(expression: str) -> str:
    """The expression without the brackets that an operator puts around itself."""
    depth = 0
    for position, character in enumerate(expression):
        if character == "(":
            depth += 1
        elif character == ")":
            depth -= 1
        if depth == 0:
            return expression[1:-1] if 0 < position == len(expression) - 1 else expression
    return expression


def _argmax(node: Node, x: str) -> str:
    new_axis = "[..., None]" if node.settings["keeps_axis"] else ""
    return f'{x}.argmax(-1){new_axis}.astype("{node.dtype}")'


TABLE: dict[str, Callable[..., str]] = {
    **{op: _operator(sign) for op, sign in _OPERATORS.items()},
    **{op: _call(f"np.{op}") for op in ("maximum", "minimum", "tanh", "exp", "log", "sqrt", "floor", "sin")},
    **{op: _call(op) for op in ("sigmoid", "softmax")},
    "relu": lambda n, x: f"np.maximum({bare(x)}, 0)",
    "equal": lambda n, a, b: f'({a} == {b}).astype("{n.dtype}")',
    "where": lambda n, *inputs: f'np.where({", ".join(map(bare, inputs))}).astype("{n.dtype}")',
    "max": lambda n, x: f"{x}.max({n.settings['axis']}, keepdims=True)",
    "take": lambda n, x, indices: f"{x}.take({bare(indices)}, {n.settings['axis']})",
    "cast": lambda n, x: f'{x}.astype("{n.dtype}")',
    "conv2d": lambda n, x, kernel: f"conv2d({bare(x)}, {kernel}, {n.settings['strides']}, {n.settings['pads']})",
    "argmax": _argmax,
    "mean": lambda n, x: f"{x}.mean({n.settings['axis']}, keepdims=True)",
    "sum": lambda n, x: f"{x}.sum({n.settings['axis']}, keepdims=True)",
    "concat": lambda n, *parts: f"np.concatenate([{', '.join(map(bare, parts))}], {n.settings['axis']})",
    "slice": lambda n, x: f"{x}[{':, ' * n.settings['axis']}{n.settings['start']}:{n.settings['stop']}]",
    "reshape": lambda n, x: f"{x}.reshape({', '.join(map(str, n.shape))})",
    "transpose": lambda n, x: f"{x}.transpose{n.settings['order']}",
    "tile": lambda n, vector, rows: f"np.tile({vector}, (len({bare(rows)}), 1))",
    "uniform": lambda n, x: f"random.random({x}.shape, np.float32)",
    "normal": lambda n, x: f"random.standard_normal({x}.shape, np.float32)",
}


class _Body:
    """The lines of `step`. Each layer's output and each value used twice gets a variable, and the rest is inline."""

    def __init__(self, network: Network) -> None:
        self.lines = [f'{name} = np.asarray({name}, "{port.dtype}")' for name, port in network.inputs.items()]
        self._places = {id(node): index for index, node in enumerate(network.nodes)}
        self._uses = Counter(source for node in network.nodes for source in node.inputs)
        self._uses.update(port.node for port in network.outputs.values())
        self._layers = {layer.node: layer for layer in network.layers}
        self._taken = {*network.inputs, *_HELPERS, "random", "np", "file", "step", "len", "W", *keyword.kwlist}

    def emit(self, primitive: Callable[..., str], node: Node, *inputs: str) -> str:
        """The text that stands for a node's value: its expression, or the variable of a new line."""
        expression = primitive(node, *inputs)
        index = self._places[id(node)]
        layer = self._layers.get(index)
        if layer is None and self._uses[index] == 1 and len(expression) < _LONGEST_INLINE:
            return expression
        name = _plain(layer.name) if layer else f"t{index}"
        name = name if name.isidentifier() else f"t{index}"
        if name in self._taken:
            name += f"_{index}"
        self._taken.add(name)
        self.lines.append(f"{name} = {bare(expression)}" + (f"  # {layer.type}" if layer else ""))
        return name


def write(network: Network, weights: Mapping[str, Array], folder: Path, options: WriteOptions = PLAIN) -> None:
    arrays: dict[str, Any] = {}
    stored = {}
    for index, value in network.stored_values(weights).items():
        node = network.nodes[index]
        if node.op == "constant" and value.ndim == 0 and np.isfinite(value):
            stored[index] = str(value)
        else:
            name = node.settings.get("role") or f"{_plain(node.layer) or 'constant'}/{index}"
            arrays[name] = value
            stored[index] = f'W["{name}"]'
    body = _Body(network)
    table = {op: partial(body.emit, primitive) for op, primitive in TABLE.items()}
    values = network.evaluate(table, {name: name for name in network.inputs}, stored)
    outputs = [f'    "{name}": {bare(values[port.node])},' for name, port in network.outputs.items()]
    step = "\n    ".join([f"def step({', '.join(network.inputs)}):", *body.lines, "return {", *outputs, "}"])
    head = _HEAD + ("random = np.random.default_rng()\n" if network.is_random else "")
    helpers = [text for op, text in _HELPERS.items() if any(node.op == op for node in network.nodes)]
    (folder / "policy.py").write_text("\n\n".join([head, *helpers, f"{_QUIET}\n{step}"]) + "\n", encoding="utf-8")
    np.savez(folder / "weights.npz", **arrays)


def load(folder: Path) -> Step:
    step = runpy.run_path(str(folder / "policy.py"))["step"]
    return lambda inputs: step(**inputs)
