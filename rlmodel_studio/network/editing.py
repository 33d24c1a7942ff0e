"""Builds a network around copies of others, for changes to what goes in and out. A pass keeps the ports as they are."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.network.graph import BATCH, Layer, Network, Node, Port, Shape
from rlmodel_studio.network.passes import drop_unused
from rlmodel_studio.network.primitives import check
from rlmodel_studio.network.tracing import Tensor, Tracer

# Takes a node's index, the node and the copies of its inputs. Gives what stands for it, or None for a plain copy.
Substitute = Callable[[int, Node, Sequence[Tensor]], Tensor | None]


class Editor:
    """A new network. The nodes that it copies stay in their layers."""

    def __init__(self) -> None:
        self._tracer = Tracer()
        self._inputs: dict[str, Port] = {}
        self._layers: tuple[Layer, ...] = ()

    def input(self, name: str, shape: Shape, dtype: Any, meaning: str) -> Tensor:
        """A value that the caller gives. `shape` leaves out the batch axis."""
        tensor = self.add(Node("input", (), (BATCH, *shape), np.dtype(dtype), {"name": name}, name), ())
        self._inputs[name] = Port(tensor.index, tensor.shape, tensor.dtype, meaning)
        return tensor

    def inputs_of(self, network: Network) -> dict[str, Tensor]:
        """The same inputs as that network has."""
        return {name: self.input(name, x.shape[1:], x.dtype, x.meaning) for name, x in network.inputs.items()}

    def constant(self, value: Any, dtype: Any = np.float32) -> Tensor:
        return self._tracer.constant(np.asarray(value, dtype))

    def add(self, node: Node, sources: Sequence[Tensor]) -> Tensor:
        """A copy of the node that reads these tensors."""
        self._tracer.nodes.append(replace(node, inputs=tuple(source.index for source in sources)))
        return Tensor(self._tracer, len(self._tracer.nodes) - 1)

    def copy(
        self, network: Network, inputs: Mapping[str, Tensor], substitute: Substitute | None = None
    ) -> dict[str, Tensor]:
        """Copies the network in, fed by these tensors, and gives its outputs."""
        copies: list[Tensor] = []
        for index, node in enumerate(network.nodes):
            sources = [copies[source] for source in node.inputs]
            if node.op == "input":
                copies.append(inputs[node.settings["name"]])
            else:
                copies.append((substitute and substitute(index, node, sources)) or self.add(node, sources))
        self._layers = tuple(x if x.node is None else replace(x, node=copies[x.node].index) for x in network.layers)
        return {name: copies[port.node] for name, port in network.outputs.items()}

    def finish(
        self,
        outputs: Mapping[str, tuple[Tensor, str]],
        initial_state: Mapping[str, Array],
        renamed_state: Mapping[str, str] | None = None,
    ) -> Network:
        """The checked network with these outputs, each with its meaning."""
        ports = {name: Port(x.index, x.shape, x.dtype, meaning) for name, (x, meaning) in outputs.items()}
        nodes = tuple(self._tracer.nodes)
        network = Network(nodes, self._inputs, ports, dict(initial_state), self._layers, dict(renamed_state or {}))
        network = drop_unused(network)
        check(network)
        return network


def with_meanings(outputs: Mapping[str, Tensor], network: Network) -> dict[str, tuple[Tensor, str]]:
    """Each tensor with the meaning that the output of its name has in that network."""
    return {name: (tensor, network.outputs[name].meaning) for name, tensor in outputs.items()}
