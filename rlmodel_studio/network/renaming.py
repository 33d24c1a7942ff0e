"""Gives a network's inputs and outputs other names."""

from collections.abc import Mapping
from dataclasses import replace

from rlmodel_studio.network.graph import Network, Node
from rlmodel_studio.network.primitives import check


def renamed(network: Network, names: Mapping[str, str]) -> Network:
    """The network with these new names, given by the old ones."""
    if not names:
        return network

    def new(name: str) -> str:
        return names.get(name, name)

    def of_input(name: str) -> str:
        """An input's layer has the input's name."""
        return new(name) if name in network.inputs else name

    def with_name(node: Node) -> Node:
        if node.op != "input":
            return node
        return replace(node, settings={"name": new(node.settings["name"])}, layer=of_input(node.layer))

    result = Network(
        tuple(map(with_name, network.nodes)),
        {new(name): port for name, port in network.inputs.items()},
        {new(name): port for name, port in network.outputs.items()},
        {new(name): value for name, value in network.initial_state.items()},
        tuple(replace(x, name=of_input(x.name), inputs=tuple(map(of_input, x.inputs))) for x in network.layers),
        {new(name): new(network.state_output(name)) for name in network.initial_state},
    )
    for name, output in result.renamed_state.items():
        result.outputs[output] = replace(result.outputs[output], meaning=f"feed it back as {name}")
    check(result)
    return result
