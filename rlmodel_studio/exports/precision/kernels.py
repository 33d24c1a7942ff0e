"""Finds the learned kernels of a network, and puts small ones in their place."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from rlmodel_studio.exports.precision.rounding import SmallKernel
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import FLOAT, Network, Node, Shape
from rlmodel_studio.network.passes import NodeList, rewrite

_FEWEST_INPUTS = 2  # with one, the scale takes all the room that the weight did


@dataclass(frozen=True)
class KernelPath:
    """The way from a stored tensor to the kernel of a product. A custom model's may be stored transposed."""

    role: str
    stored_shape: Shape
    steps: tuple[Node, ...]  # transposes and reshapes

    def as_kernel(self, tensor: Array) -> Array:
        for step in self.steps:
            tensor = tensor.transpose(step.settings["order"]) if step.op == "transpose" else tensor.reshape(step.shape)
        return tensor

    def as_stored(self, kernel: Array) -> Array:
        shapes = [self.stored_shape, *(step.shape for step in self.steps)]
        for step, before in reversed(list(zip(self.steps, shapes, strict=False))):
            is_transpose = step.op == "transpose"
            kernel = kernel.transpose(np.argsort(step.settings["order"])) if is_transpose else kernel.reshape(before)
        return kernel


def kernel_path(product: Node, nodes: tuple[Node, ...] | NodeList) -> KernelPath | None:
    """None unless the node multiplies by a learned tensor that is worth rounding."""
    if product.op not in ("matmul", "conv2d") or product.dtype != FLOAT:
        return None
    node, steps = nodes[product.inputs[1]], list[Node]()
    if math.prod(node.shape[:-1]) < _FEWEST_INPUTS or not node.shape[-1]:
        return None
    while node.op in ("transpose", "reshape"):
        steps.insert(0, node)
        node = nodes[node.inputs[0]]
    return KernelPath(node.settings["role"], node.shape, tuple(steps)) if node.op == "weight" else None


def kernel_paths(network: Network) -> dict[int, KernelPath]:
    """By the index of the product. Of several products with one tensor, only the first is listed."""
    by_role: dict[str, tuple[int, KernelPath]] = {}
    for index, node in enumerate(network.nodes):
        if path := kernel_path(node, network.nodes):
            by_role.setdefault(path.role, (index, path))
    return dict(by_role.values())


def rounded_weights(
    network: Network, weights: Mapping[str, Array], kernels: Mapping[str, SmallKernel]
) -> dict[str, Array]:
    """All weights in float32, with the values that the small kernels stand for."""
    paths = [path for path in kernel_paths(network).values() if path.role in kernels]
    return {**weights, **{path.role: path.as_stored(kernels[path.role].values()) for path in paths}}


def with_small_kernels(
    network: Network, rounded: Mapping[str, Array], kernels: Mapping[str, SmallKernel]
) -> tuple[Network, dict[str, Array]]:
    """The network that stores these kernels and widens them as it runs, and its weights. It gives the same numbers."""
    weights, widened = dict(rounded), dict[str, int]()

    def stored(role: str, array: Array, layer: str, made: NodeList) -> int:
        weights[role] = array
        return made.add(Node("weight", (), array.shape, array.dtype, {"role": role}, layer))

    def rule(node: Node, made: NodeList) -> int:
        path = kernel_path(node, made)
        small = kernels.get(path.role) if path else None
        if not (path and small and np.array_equal(path.as_kernel(rounded[path.role]), small.values())):
            return made.add(node)
        if path.role not in widened:
            shape, layer = small.numbers.shape, node.layer
            numbers = stored(f"{path.role}/{small.numbers.dtype}", small.numbers, layer, made)
            kernel = made.add(Node("cast", (numbers,), shape, FLOAT, {}, layer))
            if small.scale is not None:
                scale = stored(f"{path.role}/scale", small.scale, layer, made)
                kernel = made.add(Node("mul", (kernel, scale), shape, FLOAT, {}, layer))
            widened[path.role] = kernel
        return made.add(replace(node, inputs=(node.inputs[0], widened[path.role])))

    return rewrite(network, rule), weights
