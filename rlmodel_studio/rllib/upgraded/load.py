"""Rebuilds the policy of a checkpoint whose module is from an upgrade's module file, out of that file's text."""

import ast
import copy
import math
import re
from dataclasses import replace
from typing import Literal

from rlmodel_studio.network.graph import BATCH, Fragment, Network
from rlmodel_studio.network.tracing import ShapeError
from rlmodel_studio.policy.bindings import Binding, Use
from rlmodel_studio.policy.blueprint import TraceOptions
from rlmodel_studio.policy.build import build, prepared_observation
from rlmodel_studio.policy.refusals import CodeMissing
from rlmodel_studio.rllib.architectures.model_spec import ModelSpec
from rlmodel_studio.rllib.architectures.spec import Custom, Feed
from rlmodel_studio.rllib.checkpoints.connectors import HISTORY
from rlmodel_studio.rllib.checkpoints.model import RllibPolicy
from rlmodel_studio.rllib.resolve.facts import Facts
from rlmodel_studio.rllib.resolve.specs import specs_around
from rlmodel_studio.rllib.upgraded import module_parts as parts
from rlmodel_studio.rllib.upgraded.connector_parts import PREVIOUS_STEP
from rlmodel_studio.rllib.upgraded.file_format import Definitions
from rlmodel_studio.rllib.upgraded.module_class import SOFT, Outline, recognise_module
from rlmodel_studio.rllib.upgraded.network_class import Input, NetworkClass, read_network
from rlmodel_studio.rllib.upgraded.saved import saved_definitions
from rlmodel_studio.rllib.upgraded.syntax import NotOurs, is_written_as, match, statements, unexpected
from rlmodel_studio.spaces.model import Box, Leaf
from rlmodel_studio.spaces.structure import Path, leaves

Family = Literal["actor_critic", "q", "soft"]
_FAMILIES: dict[str, Family] = {"PPO": "actor_critic", "APPO": "actor_critic", "DQN": "q", "SAC": "soft", "CQL": "soft"}
# The key under which each family's network returns what the action is chosen from.
_OUTPUTS: dict[Family, str] = {"actor_critic": "Columns.ACTION_DIST_INPUTS", "q": "'qf_preds'", "soft": "ENCODER_OUT"}
_VALUE, _ATOM_LOGITS = "Columns.VF_PREDS", "'qf_logits'"
_CRITIC = re.compile(r"qf(_twin)?_encoder\.")
_CRITIC_BUFFER = re.compile(r"constant(_\d+)?$")


def read_module_file(facts: Facts) -> tuple[ModelSpec, Network, list[Binding]]:
    """The spec, network and bindings of an upgrade's module.

    Raises CodeMissing unless every line that bears on the action is understood.
    """
    name = facts.stored.class_name
    try:
        return _read(facts, name.partition(".")[2])
    except NotOurs as error:
        raise CodeMissing(f"it uses the module {name!r}, whose file {error}") from None
    except RecursionError:
        raise CodeMissing(f"it uses the module {name!r}, whose file is nested too deeply to be read") from None
    except ShapeError as error:
        raise CodeMissing(f"it uses the module {name!r}, which cannot be rebuilt from its text: {error}") from None


def _read(facts: Facts, name: str) -> tuple[ModelSpec, Network, list[Binding]]:
    stored = facts.stored
    definitions = saved_definitions(stored.saved_class, parts.IMPORTS.values())
    _check_other_definitions(definitions)
    if name not in definitions or f"{name}Network" not in definitions:
        raise NotOurs(f"does not define {name} and {name}Network, as an upgrade does")
    family = _family(definitions[name])

    # The network's feeds do the work of AddPreviousStep. They cannot share the past with Ray's own connector for it.
    names = [connector.name for connector in stored.observation_connectors or ()]
    reads_past = names[-1:] == [PREVIOUS_STEP] and HISTORY not in names
    if reads_past:
        facts = copy.copy(facts)
        facts.stored = replace(stored, observation_connectors=(stored.observation_connectors or ())[:-1])
    spec = next(specs_around(facts, [Custom(family)]))

    prefix = "pi_encoder." if family == "soft" else "network."
    own = {key.removeprefix(prefix): tensor for key, tensor in stored.tensors.items() if key.startswith(prefix)}
    found = read_network(definitions[f"{name}Network"], _inputs(spec, reads_past), own)
    outline = recognise_module(definitions, name, spec.action_space, found.has_state, _VALUE in found.fragment.outputs)
    if _FAMILIES[outline.algorithm] != family or (family == "soft" and found.has_state):
        raise unexpected(definitions[name])

    spec = replace(spec, architecture=Custom(family, _fragment(found, family), found.feeds))
    if family == "soft" and isinstance(spec.action_space, Box):
        spec = _with_squashing(spec, outline)
    network, _ = build(spec, TraceOptions(), facts.provenance("").input_meaning)
    return spec, network, _bindings(stored, found, prefix, network)


def _check_other_definitions(definitions: Definitions) -> None:
    """Checks the rest of the module file.

    Each helper must be unchanged. Critics and other policies may differ, if defining them runs nothing.
    """
    for name, definition in definitions.items():
        if helper := parts.HELPERS.get(f"{name}("):
            if not is_written_as(definition, helper):
                raise unexpected(definition)
            continue
        if not (isinstance(definition, ast.ClassDef) and name.startswith("Upgraded")):
            raise unexpected(definition)
        for statement in statements(definition):
            if not (isinstance(statement, ast.FunctionDef) or match("initial_state = ANY_value", statement)):
                raise unexpected(statement)


def _family(definition: ast.stmt) -> Family:
    bases = [ast.unparse(base) for base in definition.bases] if isinstance(definition, ast.ClassDef) else []
    if any(f"Default{algorithm}TorchRLModule" in bases for algorithm in SOFT):
        return "soft"
    return "q" if "DefaultDQNTorchRLModule" in bases else "actor_critic"


def _inputs(spec: ModelSpec, reads_past: bool) -> dict[Path, Input]:
    """What the module finds in `batch[Columns.OBS]`, by the keys that lead to it."""
    inputs = {}
    for index, (path, leaf) in enumerate(leaves(prepared_observation(spec).space)):
        part = Input(Feed("obs", index, (0,)), leaf.shape, leaf.shape, _is_float32(leaf))
        inputs[("obs", *path) if reads_past else path] = part
    if not reads_past:
        return inputs
    inputs["prev_reward",] = Input(Feed("reward", 0, (-1,)), (), (), is_float=True)
    # The action comes as one vector of all its parts.
    actions, start = leaves(spec.action_space), 0
    width = sum(math.prod(leaf.shape) for _, leaf in actions)
    for path, leaf in actions:
        inputs["prev_action", *path] = Input(Feed("action", 0, (-1,)), (width,), leaf.shape, _is_float32(leaf), start)
        start += math.prod(leaf.shape)
    return inputs


def _is_float32(leaf: Leaf) -> bool:
    """Whether a leaf reaches the module as float32.

    As a tensor: RLlib turns float64 into float32, and leaves every other type.
    """
    return leaf.dtype.name in ("float32", "float64")


def _fragment(found: NetworkClass, family: Family) -> Fragment:
    """The network as a fragment, with its outputs named as those of any custom model."""
    outputs, nodes = dict(found.fragment.outputs), found.fragment.nodes
    named = {key: outputs.pop(key) for key in list(outputs) if re.fullmatch(r"state_\d+", key)}
    if _OUTPUTS[family] in outputs and nodes[outputs[_OUTPUTS[family]]].shape[:-1] == (BATCH,):
        named["dist_inputs"] = outputs.pop(_OUTPUTS[family])
    if family == "actor_critic" and _VALUE in outputs and nodes[outputs[_VALUE]].shape == (BATCH,):
        named["value"] = outputs.pop(_VALUE)
    # Any other output may be one that RLlib acts on, such as the action itself.
    if "dist_inputs" not in named or outputs.keys() - {_ATOM_LOGITS}:
        raise NotOurs("has a network that returns other outputs than an upgrade's does")
    return replace(found.fragment, outputs=named)


def _with_squashing(spec: ModelSpec, outline: Outline) -> ModelSpec:
    """The spec is that of today's SAC, from which the file's own action distribution differs."""
    actions = spec.head
    if outline.squash_mean:
        actions = replace(actions, squash_mean=True, log_std_range=outline.log_std_range)
    elif not outline.squash_sample:
        actions = replace(actions, squash_sample=False, log_std_range=None)
    return replace(spec, head=actions)


def _bindings(stored: RllibPolicy, found: NetworkClass, prefix: str, network: Network) -> list[Binding]:
    """One for each stored tensor."""
    live = {node.settings["role"] for node in network.nodes if node.op == "weight"}
    own = {prefix + binding.stored: binding for binding in found.bindings}
    bindings = []
    for name in stored.tensors:
        online = name.removeprefix("target_")
        if online in own:
            binding = replace(own[online], stored=name)
            if name != online:
                binding = replace(binding, use="target")
            elif binding.role and binding.role not in live:
                binding = replace(binding, use="unused")
            bindings.append(binding)
        elif _CRITIC.match(online):
            use: Use = "constant" if _CRITIC_BUFFER.search(name) else "unused"
            bindings.append(Binding(name, None, "same", use if name == online else "target"))
        else:
            raise ShapeError(f"its tensor {name} has no place in the network")
    return bindings
