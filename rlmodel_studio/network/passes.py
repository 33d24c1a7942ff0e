"""Passes: functions from a network to another with the same inputs, outputs and numbers.

A pass is a rule that `rewrite` applies to each node. Nodes that no output needs any longer are dropped after it.
`optimise` runs those that serve every format, and a format that needs another runs it as it writes.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rlmodel_studio.network.graph import FLOAT, FOREIGN, RANDOM, Network, Node
from rlmodel_studio.network.primitives import check


def reachable(nodes: Sequence[Node], ends: Iterable[int], next_values: Mapping[int, int] | None = None) -> list[int]:
    """The indices of `ends` and of every node that they are computed from, in order.

    `next_values` gives the node that each state is set to for the next step. What needs a state then needs that too.
    """
    found: set[int] = set()
    pending = list(ends)
    while pending:
        index = pending.pop()
        if index in found:
            continue
        found.add(index)
        pending.extend(nodes[index].inputs)
        if next_values and index in next_values:
            pending.append(next_values[index])
    return sorted(found)


def computation_key(node: Node) -> Hashable | None:
    """A key that is equal for two nodes that always give the same values. None for a node that is like no other."""
    if node.op in ("input", FOREIGN, *RANDOM):  # a foreign operator may draw random numbers too
        return None
    if node.op == "constant":
        return node.op, node.shape, node.dtype, node.settings["value"].tobytes()
    return node.op, node.shape, node.dtype, node.inputs, tuple(sorted(node.settings.items()))


class NodeList:
    """The nodes of the network that a pass is making."""

    def __init__(self) -> None:
        self._nodes: list[Node] = []

    def __getitem__(self, index: int) -> Node:
        return self._nodes[index]

    def add(self, node: Node) -> int:
        self._nodes.append(node)
        return len(self._nodes) - 1

    def frozen(self) -> tuple[Node, ...]:
        return tuple(self._nodes)


# Takes a node whose inputs are already in the list, adds what it needs, and gives the index that stands for the node.
Rule = Callable[[Node, NodeList], int]


def rewrite(network: Network, rule: Rule) -> Network:
    """The checked network with `rule` applied to each node in order, less the nodes that this leaves unused."""
    made = NodeList()
    new_index: dict[int, int] = {}
    for index, node in enumerate(network.nodes):
        new_index[index] = rule(renumbered(node, new_index), made)
    result = drop_unused(_with_nodes(network, made.frozen(), new_index))
    check(result)
    return result


def drop_unused(network: Network) -> Network:
    """The network without the nodes that no output needs. Its inputs all stay, since callers pass them."""
    ports = [*network.inputs.values(), *network.outputs.values()]
    kept = reachable(network.nodes, [port.node for port in ports])
    if len(kept) == len(network.nodes):
        return network
    new_index = {old: new for new, old in enumerate(kept)}
    nodes = tuple(renumbered(network.nodes[old], new_index) for old in kept)
    return _with_nodes(network, nodes, new_index)


def renumbered(node: Node, new_index: Mapping[int, int]) -> Node:
    """The node as it stands in a list where its inputs have other indices."""
    inputs = tuple(new_index[source] for source in node.inputs)
    return node if inputs == node.inputs else replace(node, inputs=inputs)


def _with_nodes(network: Network, nodes: tuple[Node, ...], new_index: Mapping[int, int]) -> Network:
    """The network with other nodes, and with its ports and layers pointing to those."""
    inputs = {name: replace(port, node=new_index[port.node]) for name, port in network.inputs.items()}
    outputs = {name: replace(port, node=new_index[port.node]) for name, port in network.outputs.items()}
    layers = tuple(
        layer if layer.node is None else replace(layer, node=new_index.get(layer.node)) for layer in network.layers
    )
    return replace(network, nodes=nodes, inputs=inputs, outputs=outputs, layers=layers)


def share_common_subexpressions(network: Network) -> Network:
    """Computes once what several nodes compute alike."""
    first_with_key: dict[Hashable, int] = {}

    def rule(node: Node, made: NodeList) -> int:
        key = computation_key(node)
        if key is None:
            return made.add(node)
        if key not in first_with_key:
            first_with_key[key] = made.add(node)
        return first_with_key[key]

    return rewrite(network, rule)


def merge_reshapes(network: Network) -> Network:
    """Makes one reshape of several in a row, and none of one that changes nothing."""

    def rule(node: Node, made: NodeList) -> int:
        if node.op != "reshape":
            return made.add(node)
        source = node.inputs[0]
        if made[source].op == "reshape":
            source = made[source].inputs[0]
        if made[source].shape == node.shape:
            return source
        return made.add(replace(node, inputs=(source,)))

    return rewrite(network, rule)


def fuse_argmax_with_reshape(network: Network) -> Network:
    """Lets an argmax drop its axis itself. In a small policy, each operator costs as much as a layer's arithmetic."""

    def rule(node: Node, made: NodeList) -> int:
        if node.op == "reshape":
            source = made[node.inputs[0]]
            if source.op == "argmax" and source.settings["keeps_axis"] and node.shape == source.shape[:-1]:
                return made.add(replace(source, shape=node.shape, settings={"keeps_axis": False}, layer=node.layer))
        return made.add(node)

    return rewrite(network, rule)


def keep_subtractions_apart(network: Network) -> Network:
    """Puts a maximum with the lowest float between two subtractions of constants, for a runtime that would merge them.

    A filter takes its mean off in two parts, to keep the digits that float32 lacks. TensorFlow would turn
    `(x - c) - d` into `x - (c + d)` and lose them again, but it does not look through a maximum. The one number that
    this changes is minus infinity, which becomes the lowest float.
    """

    def subtracts_constant(node: Node, made: NodeList) -> bool:
        return node.op == "sub" and node.dtype == FLOAT and made[node.inputs[1]].op == "constant"

    def rule(node: Node, made: NodeList) -> int:
        if not (subtracts_constant(node, made) and subtracts_constant(made[node.inputs[0]], made)):
            return made.add(node)
        difference, constant = node.inputs
        lowest = made.add(Node("constant", (), (), FLOAT, {"value": np.array(np.finfo(FLOAT).min)}, node.layer))
        barrier = made.add(Node("maximum", (difference, lowest), made[difference].shape, FLOAT, {}, node.layer))
        return made.add(replace(node, inputs=(barrier, constant)))

    return rewrite(network, rule)


_FOR_EVERY_FORMAT = (fuse_argmax_with_reshape, merge_reshapes, share_common_subexpressions)


def optimise(network: Network) -> Network:
    """The network that an export holds. Take reference outputs from the one before, so that a faulty pass shows."""
    for one_pass in _FOR_EVERY_FORMAT:
        network = one_pass(network)
    return network
