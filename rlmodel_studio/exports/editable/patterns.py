"""Finds a layer among a network's primitives, by comparing them with a trace of that layer alone."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from rlmodel_studio.network import layers
from rlmodel_studio.network.activations import ACTIVATIONS
from rlmodel_studio.network.graph import FLOAT, Label, Network, Shape
from rlmodel_studio.network.tracing import Tensor, Tracer

_LABEL = Label("layer", "layer")
_ANY_NUMBER = float("nan")


@dataclass(frozen=True)
class Match:
    """Where a pattern lies in a network. Each value is the index of one of the network's nodes."""

    ports: dict[str, int]  # by the pattern's names: `x`, `y`, and its state
    weights: dict[str, int]  # by kind, such as `kernel`
    inner: frozenset[int]  # all that the layer computes or holds, but its constants
    number: float  # where the pattern allows any number


@cache
def activation(name: str) -> Network:
    return _pattern((1,), ACTIVATIONS[name])


@cache
def layer_norm(shape: Shape) -> Network:
    return _pattern(shape[1:], lambda x: layers.layer_norm(x, _LABEL, _ANY_NUMBER))


@cache
def lstm(cells: int, two_biases: bool) -> Network:
    return _pattern((1,), lambda x: layers.lstm(x, _LABEL, cells, two_biases=two_biases))


def _pattern(shape: Shape, layer: Callable[[Tensor], Tensor]) -> Network:
    tracer = Tracer()
    return tracer.finish({"y": (layer(tracer.input("x", shape, FLOAT, "")), "")})


def match(pattern: Network, network: Network, end: int) -> Match | None:
    """The pattern's place, if the node `end` is its output. The sizes of its input and weights do not count."""
    places: dict[int, int] = {}
    number, pending = _ANY_NUMBER, [(pattern.outputs["y"].node, end)]
    while pending:
        own, index = pending.pop()
        wanted, node = pattern.nodes[own], network.nodes[index]
        if places.setdefault(own, index) != index or node.dtype != FLOAT:
            return None
        if wanted.op == "input":
            continue
        if wanted.op != node.op:
            return None
        if node.op == "constant":
            value, given = wanted.settings["value"], node.settings["value"]
            if given.shape or not (np.isnan(value) or value == given):
                return None
            number = float(str(given)) if np.isnan(value) else number
        elif node.op != "weight" and wanted.settings != node.settings:
            return None
        pending += zip(wanted.inputs, node.inputs, strict=True)
    ports = {name: places[port.node] for name, port in (pattern.inputs | pattern.outputs).items()}
    kinds = {
        own: node.settings["role"].partition("/")[2] for own, node in enumerate(pattern.nodes) if node.op == "weight"
    }
    inner = frozenset(index for own, index in places.items() if pattern.nodes[own].op not in ("input", "constant"))
    return Match(ports, {kind: places[own] for own, kind in kinds.items()}, inner, number)
