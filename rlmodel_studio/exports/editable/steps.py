"""A network as a list of steps: the layers that Keras and torch both have, and primitives for all else."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from rlmodel_studio.exports.editable import patterns
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import Network
from rlmodel_studio.network.member_names import CHANNELS_FIRST, flattened_images, member_name
from rlmodel_studio.network.tracing import unused_name

# Those that both frameworks have by name, the longest formula first.
ACTIVATIONS = ("gelu", "mish", "selu", "softplus", "elu", "swish", "tanh", "relu", "sigmoid")


@dataclass(frozen=True)
class StandardLayer:
    """A part of the network that one layer of either framework computes."""

    kind: Literal["dense", "conv", "norm", "lstm", "activation"]
    inputs: tuple[int, ...]  # An LSTM takes x, h and c, and gives h and c.
    outputs: tuple[int, ...]
    inner: frozenset[int]  # The nodes that it stands for.
    name: str = ""
    weights: Mapping[str, Array] = field(default_factory=dict)  # In Keras's layout.
    settings: Mapping[str, Any] = field(default_factory=dict)
    activation: str | None = None


def steps_of(network: Network, weights: Mapping[str, Array]) -> list[StandardLayer | int]:
    """In the order in which they run: standard layers, and the indices of the nodes that none stands for."""
    found = _Finder(network, weights).layers()
    by_end = {max(layer.outputs): layer for layer in found}
    covered = {index for layer in found for index in layer.inner}
    return [by_end.get(index, index) for index in range(len(network.nodes)) if index in by_end or index not in covered]


def _owner(role: str) -> str:
    """The layer in a weight's role."""
    return re.sub(r"[./][^./]*$", "", role)


class _Finder:
    """Goes through a network from its end, so that a long formula is found before a part of it."""

    def __init__(self, network: Network, weights: Mapping[str, Array]) -> None:
        self._network, self._nodes, self._weights = network, network.nodes, weights
        self._readers: dict[int, set[int]] = defaultdict(set)
        for index, node in enumerate(network.nodes):
            for source in node.inputs:
                self._readers[source].add(index)
        for port in network.outputs.values():
            self._readers[port.node].add(-1)
        matrices = (node for node in network.nodes if node.op == "weight" and len(node.shape) > 1)
        self._kernels_of = Counter(_owner(node.settings["role"]) for node in matrices)
        self._types = {layer.name: layer.type for layer in network.layers}

    def layers(self) -> list[StandardLayer]:
        found: list[StandardLayer] = []
        covered: set[int] = set()
        names: set[str] = set()
        for end in reversed(range(len(self._nodes))):
            layer = None if end in covered else self._layer_ending_at(end)
            if layer and covered.isdisjoint(layer.inner):
                found.append(replace(layer, name=unused_name(layer.name, names)) if layer.name else layer)
                covered |= layer.inner
                names.add(found[-1].name)
        return found

    def _layer_ending_at(self, end: int) -> StandardLayer | None:
        if layer := self._whole(self._lstm(end) or self._norm(end) or self._product(end)):
            return layer
        activation = self._activation(end)
        if activation and (product := self._product(activation.inputs[0])):
            inner = product.inner | activation.inner
            fused = replace(product, outputs=(end,), inner=inner, activation=activation.activation)
            return self._whole(fused) or activation
        return activation

    def _whole(self, layer: StandardLayer | None) -> StandardLayer | None:
        """The layer, unless something outside it reads one of its inner values or weights."""
        if layer is None or any(not self._readers[index] <= layer.inner for index in layer.inner - {*layer.outputs}):
            return None
        last = max(layer.outputs)  # An LSTM gives its cell state only at its end.
        outside = {reader for index in layer.outputs for reader in self._readers[index]} - layer.inner - {-1}
        return layer if all(reader > last for reader in outside) else None

    def _activation(self, end: int) -> StandardLayer | None:
        for name in ACTIVATIONS:
            if found := patterns.match(patterns.activation(name), self._network, end):
                layer = StandardLayer("activation", (found.ports["x"],), (end,), found.inner, activation=name)
                if self._whole(layer):
                    return layer
        return None

    def _lstm(self, end: int) -> StandardLayer | None:
        node = self._nodes[end]
        if self._types.get(node.layer) != "LSTM" or node.op != "mul":
            return None
        for two_biases in (False, True):
            if found := patterns.match(patterns.lstm(node.shape[-1], two_biases), self._network, end):
                ports = found.ports
                inputs = ports["x"], ports["state_in_0"], ports["state_in_1"]
                return self._with_weights(
                    StandardLayer("lstm", inputs, (end, ports["state_out_1"]), found.inner), found
                )
        return None

    def _norm(self, end: int) -> StandardLayer | None:
        node = self._nodes[end]
        if self._types.get(node.layer) != "LayerNorm" or node.op != "add":
            return None
        found = patterns.match(patterns.layer_norm(node.shape), self._network, end)
        if found is None or any(self._nodes[index].shape != node.shape[-1:] for index in found.weights.values()):
            return None
        layer = StandardLayer("norm", (found.ports["x"],), (end,), found.inner, settings={"epsilon": found.number})
        return self._with_weights(layer, found)

    def _with_weights(self, layer: StandardLayer, found: patterns.Match) -> StandardLayer:
        roles = {kind: self._nodes[index].settings["role"] for kind, index in found.weights.items()}
        name = member_name(_owner(next(iter(roles.values())))) + self._image_suffix(layer.inputs[0])
        return replace(layer, name=name, weights={kind: self._weights[role] for kind, role in roles.items()})

    def _product(self, end: int) -> StandardLayer | None:
        """A dense or convolutional layer, with its bias if that is added at `end`."""
        node = self._nodes[end]
        if node.op == "add" and self._nodes[node.inputs[0]].op != "add":
            product, bias = self._product(node.inputs[0]), self._nodes[node.inputs[1]]
            if product is None or bias.op != "weight" or bias.shape != node.shape[-1:]:
                return None
            if product.name.removesuffix(CHANNELS_FIRST) != member_name(_owner(bias.settings["role"])):
                return None
            weights = {**product.weights, "bias": self._weights[bias.settings["role"]]}
            return replace(product, outputs=(end,), inner=product.inner | {end, node.inputs[1]}, weights=weights)
        if node.op not in ("matmul", "conv2d") or len(node.shape) < 2:
            return None
        x, place = node.inputs
        kernel, inner, order = self._nodes[place], {end, place}, None
        if kernel.op == "transpose":  # A custom torch model's weight keeps torch's layout.
            inner, order, kernel = inner | {*kernel.inputs}, kernel.settings["order"], self._nodes[kernel.inputs[0]]
        if kernel.op != "weight" or x in inner:
            return None
        role = kernel.settings["role"]
        name = member_name(_owner(role) if self._kernels_of[_owner(role)] == 1 else role) + self._image_suffix(x)
        weights = {"kernel": np.transpose(self._weights[role], order) if order else self._weights[role]}
        kind: Literal["dense", "conv"] = "dense" if node.op == "matmul" else "conv"
        return StandardLayer(kind, (x,), (end,), frozenset(inner), name, weights, node.settings)

    def _image_suffix(self, x: int) -> str:
        is_first = any(is_first for _, is_first in flattened_images(self._network, self._nodes[x]))
        return CHANNELS_FIRST if is_first else ""
