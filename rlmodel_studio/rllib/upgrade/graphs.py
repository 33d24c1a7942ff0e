"""The networks that a Learner trains, traced from a spec, and whether two of them compute the same."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rlmodel_studio.network.graph import Network, Node
from rlmodel_studio.network.tracing import Tensor, Tracer
from rlmodel_studio.policy.blueprint import LayerNames
from rlmodel_studio.policy.build import prepared_observation, without_action_scaling
from rlmodel_studio.policy.observed import observation_inputs
from rlmodel_studio.rllib.architectures.model_spec import ModelSpec
from rlmodel_studio.spaces.model import Space

POLICY, CRITICS = "policy", ("q", "twin_q")
OUTPUT, VALUE, ATOM_LOGITS, ACTION = "output", "value", "atom_logits", "action"
Roles = dict[str, str | None]  # a weight's role in the new network -> in the old one; None stands for zeros


@dataclass(frozen=True)
class Graphs:
    """The networks of one module."""

    space: Space  # of the observation that the connectors hand over
    networks: dict[str, Network]  # the policy, and any critics that take the action
    layer_names: dict[str, str]  # by role, as torch has them

    @property
    def reads_past(self) -> bool:
        return any(name.startswith("prev_") for name in self.networks[POLICY].inputs)


def trace(spec: ModelSpec, done: int, with_value: bool) -> Graphs:
    """What is left for the module once connectors have taken the first `done` steps."""
    tracer, prepared = Tracer(), prepared_observation(spec, done)
    # A module in training samples, so it is fed the action that it took: its own, not the environment's.
    past = without_action_scaling(spec).past(tracer, fed=True)
    seen = replace(observation_inputs(tracer, prepared.space, ""), joined=prepared.joined)
    for step in spec.steps[done:]:
        seen = step.apply(seen, past)
    names = LayerNames()
    heads = spec.body(seen, past, names)

    outputs = {OUTPUT: heads.output}
    if with_value and heads.value is not None:
        outputs[VALUE] = heads.value.reshape()
    for index, node in enumerate(tracer.nodes):
        if node.op == "softmax" and node.layer and tracer.layers[node.layer].type == "QValues":
            outputs[ATOM_LOGITS] = Tensor(tracer, node.inputs[0])
        elif node.op == "slice" and node.inputs == (heads.output.index,):
            # An architecture shows its critics the actor's mean, where a Learner gives them any action.
            tracer.nodes[index] = Node("input", (), node.shape, node.dtype, {"name": ACTION})
    networks = {POLICY: tracer.finish({name: (x, "") for name, x in outputs.items()})}
    ends = {layer.role: layer.node for layer in tracer.layers.values()}
    for critic in CRITICS:
        for role in ("logits", "out", "head"):
            if (end := ends.get(f"{critic}/{role}")) is not None:
                networks[critic] = tracer.finish({OUTPUT: (Tensor(tracer, end).flatten(), "")})
    return Graphs(prepared.space, networks, names.stored)


def same_computation(old: Graphs, new: Graphs) -> Roles | None:
    """Which old weight each new one is, if the two are the same primitives on the same inputs."""
    roles: Roles = {}
    if old.networks.keys() != new.networks.keys():
        return None
    is_same = all(_match(network, new.networks[name], roles) for name, network in old.networks.items())
    taken = [role for role in roles.values() if role]
    return roles if is_same and len(taken) == len(set(taken)) else None


def _match(old: Network, new: Network, roles: Roles) -> bool:
    if old.outputs.keys() != new.outputs.keys():
        return False
    pending = [(port.node, new.outputs[name].node) for name, port in old.outputs.items()]
    seen = set()
    while pending:
        if (pair := pending.pop()) in seen:
            continue
        seen.add(pair)
        one, other = old.nodes[pair[0]], new.nodes[pair[1]]
        if one.op == "reshape" and _sizes(one) == _sizes(old.nodes[one.inputs[0]]):
            pending.append((one.inputs[0], pair[1]))
        elif other.op == "reshape" and _sizes(other) == _sizes(new.nodes[other.inputs[0]]):
            pending.append((pair[0], other.inputs[0]))
        elif (extra := _second_bias(new, other)) and not _second_bias(old, one):
            roles[extra] = None
            pending.append((pair[0], other.inputs[0]))
        elif not _same_primitive(old, one, new, other):
            return False
        elif one.op == "weight":
            if roles.setdefault(other.settings["role"], one.settings["role"]) != one.settings["role"]:
                return False
        else:
            pending += zip(one.inputs, other.inputs, strict=True)
    return True


def _sizes(node: Node) -> tuple[int, ...]:
    return tuple(size for size in node.shape if size != 1)


def _second_bias(network: Network, node: Node) -> str | None:
    """The role of the LSTM's second bias, if this node adds it.

    torch's LSTM has two biases that add up, and Keras's has one.
    """
    role: str = network.nodes[node.inputs[1]].settings.get("role", "") if node.op == "add" else ""
    return role if role.endswith("/recurrent_bias") else None


def _is_product(network: Network, node: Node) -> bool:
    """Whether a node is a matrix product. A 1×1 convolution of a 1×1 image is a dense layer."""
    if node.op != "conv2d":
        return node.op == "matmul"
    image, kernel = (network.nodes[index].shape for index in node.inputs)
    return math.prod((*image[1:3], *kernel[:2])) == 1


def _same_primitive(old: Network, one: Node, new: Network, other: Node) -> bool:
    if (_sizes(one), one.dtype, len(one.inputs)) != (_sizes(other), other.dtype, len(other.inputs)):
        return False
    if _is_product(old, one) and _is_product(new, other):
        return True
    if one.op != other.op:
        return False
    if one.op == "constant":
        return np.array_equal(one.settings["value"], other.settings["value"])
    return one.op == "weight" or (one.shape, one.settings) == (other.shape, other.settings)
