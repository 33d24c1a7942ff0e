"""Tells which part of the policy each layer serves."""

from typing import Literal

from rlmodel_studio.policy.policy import Policy

Branch = Literal["input", "shared", "policy", "value", "unused"]


def branches(policy: Policy) -> dict[str, Branch]:
    """The part of the policy that each layer serves.

    `input` is what comes before any weight that both the action and the value read.
    """
    network, layers = policy.network, {layer.name: layer for layer in policy.layers}

    def behind(outputs: list[str]) -> set[str]:
        found, pending = set(), [network.outputs[name].node for name in outputs]
        while pending:
            if (index := pending.pop()) not in found:
                found.add(index)
                pending += network.nodes[index].inputs
        return {network.nodes[index].layer for index in found}

    acting = behind([name for name in network.outputs if name.startswith("action")])
    valuing = behind([name for name in network.outputs if name == "value"])
    learned: set[str] = set()
    result: dict[str, Branch] = {}
    for name, layer in layers.items():
        if layer.weights or learned.intersection(layer.inputs):
            learned.add(name)
        if layer.unused:
            result[name] = "unused"
        elif name not in learned:
            result[name] = "input"
        else:
            result[name] = "policy" if name not in valuing else "shared" if name in acting else "value"
    return result


def output_sources(policy: Policy) -> dict[str, str]:
    """The layer behind each part of the action, and behind the value, by the output's name."""
    network, sources = policy.network, {}
    for name, port in network.outputs.items():
        node = network.nodes[port.node]
        while not node.layer and node.inputs:
            node = network.nodes[node.inputs[0]]
        if node.layer and name != "action_dist_inputs" and name.startswith(("action", "value")):
            sources[name] = node.layer
    return sources
