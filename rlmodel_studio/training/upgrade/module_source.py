"""Writes the module file: for each policy that needs it, its networks and an RLModule that today's Learner trains."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rlmodel_studio.config.literals import Verbatim, literal
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.policy.actions import distribution_parts
from rlmodel_studio.policy.spec import ModelSpec, Module, QNetwork
from rlmodel_studio.spaces.model import Box, Dict, Discrete, Space, Tuple
from rlmodel_studio.spaces.structure import named_leaves, nest
from rlmodel_studio.training.upgrade import module_parts as parts
from rlmodel_studio.training.upgrade.default_module import Place
from rlmodel_studio.training.upgrade.graphs import ACTION, ATOM_LOGITS, OUTPUT, POLICY, VALUE, Graphs
from rlmodel_studio.training.upgrade.network_source import network_source

MODULE_FILE = "upgraded_module"
_SOFT_MEMBERS = {POLICY: "pi_encoder", "q": "qf_encoder", "twin_q": "qf_twin_encoder"}


@dataclass(frozen=True)
class ModuleSource:
    classes: list[str]
    places: list[Place]
    buffers: dict[str, Array]


def module_source(name: str, spec: ModelSpec, graphs: Graphs, algorithm: str) -> ModuleSource:
    is_soft = algorithm in ("SAC", "CQL")
    keys = {OUTPUT: "Columns.ACTION_DIST_INPUTS", VALUE: "Columns.VF_PREDS"}
    keys = {OUTPUT: "ENCODER_OUT"} if is_soft else keys
    keys = {OUTPUT: '"qf_preds"', ATOM_LOGITS: '"qf_logits"'} if algorithm == "DQN" else keys
    classes, places, buffers = list[str](), list[Place](), dict[str, Array]()
    for part, network in graphs.networks.items():
        outputs = {port: key for port, key in keys.items() if port in network.outputs}
        title = f"{name}Network" if part == POLICY else f"{name}Critic"
        # The twins are one class, so the second's weights take the names of the first's.
        source = network_source(
            title, graphs.networks["q"] if part == "twin_q" else network, _inputs(spec, graphs), outputs
        )
        classes += [source.text] * (part != "twin_q")
        member = _SOFT_MEMBERS[part] if is_soft else "network"
        places += [
            replace(place, name=f"{member}.{place.name}", role=place.role and re.sub(r"^q/", f"{part}/", place.role))
            for place in source.places
        ]
        buffers |= {f"{member}.{key}": value for key, value in source.buffers.items()}
    classes += _soft_module(name, spec, graphs, algorithm) if is_soft else [_module(name, spec, graphs, algorithm)]
    return ModuleSource(classes, places, buffers)


def module_file(sources: Sequence[ModuleSource]) -> str:
    classes = [text for source in sources for text in source.classes]
    helpers = [text for call, text in parts.HELPERS.items() if any(call in used for used in classes)]
    body = "\n\n".join(helpers + classes)
    imports = (line for use, line in parts.IMPORTS.items() if re.search(rf"(?<![\w.]){re.escape(use)}", body))
    return f"{parts.HEAD}\n" + "\n".join(imports) + f"\n\n\n{body}"


def _inputs(spec: ModelSpec, graphs: Graphs) -> dict[str, str]:
    def picked(start: str, path: tuple[Any, ...]) -> str:
        return start + "".join(f"[{literal(key, 'python')}]" for key in path)

    whole = "batch[Columns.OBS]"
    inputs = {ACTION: "batch[Columns.ACTIONS]", "prev_reward": picked(whole, ("prev_reward",))}
    for leaf in named_leaves("obs", graphs.space):
        inputs[leaf.name] = picked(whole, ("obs", *leaf.path) if graphs.reads_past else leaf.path)
    for leaf in named_leaves("prev_action", spec.action_space):
        inputs[leaf.name] = picked(whole, ("prev_action", *leaf.path))
    return inputs


def _module(name: str, spec: ModelSpec, graphs: Graphs, algorithm: str) -> str:
    network = graphs.networks[POLICY]
    run = "unroll(self.network, batch)" if network.initial_state else "self.network(batch)"
    if algorithm == "DQN":
        assert isinstance(spec.architecture, QNetwork | Module)
        atoms = spec.architecture.atoms
        run = f"self.with_atoms({run})" if atoms.count > 1 else run
        text = parts.Q_MODULE.format(name=name, run=run)
        if atoms.count > 1:
            text += parts.ATOMS.format(low=literal(atoms.low, "python"), high=literal(atoms.high, "python"))
        text += parts.TARGET.format(run_target=run.replace("self.network", "self.target_network"))
        return text + (parts.STATE if network.initial_state else parts.NO_STATE)
    has_value = VALUE in network.outputs
    bases = ", apis.ValueFunctionAPI" * has_value
    bases += ", apis.TargetNetworkAPI, apis.InferenceOnlyAPI" * (algorithm == "APPO")
    text = parts.POLICY_MODULE.format(name=name, bases=bases, distribution=_distribution(spec.action_space), run=run)
    text += parts.VALUE.format() * has_value
    if algorithm == "APPO":
        logits = f"{run.replace('self.network', 'self.target_network')}[Columns.ACTION_DIST_INPUTS]"
        text += parts.TARGET.format(run_target=f"{{apis.TARGET_NETWORK_ACTION_DIST_INPUTS: {logits}}}")
    return text + parts.STATE * bool(network.initial_state)


def _soft_module(name: str, spec: ModelSpec, graphs: Graphs, algorithm: str) -> list[str]:
    actions, classes, distribution = spec.actions, [], f"{name}Actions"
    if not isinstance(spec.action_space, Box):
        distribution = _distribution(spec.action_space)
    elif actions.squash_mean:
        classes.append(parts.SQUASHED.format(name=name, log_std_range=actions.log_std_range))
    elif actions.squash_sample:
        distribution = "distributions.TorchSquashedGaussian"
    else:
        classes.append(parts.UNSQUASHED.format(name=name))
    twin = "twin_q" in graphs.networks
    text = parts.SOFT_MODULE.format(name=name, algorithm=algorithm, twin=twin, distribution=distribution)
    lone = parts.LONE_DISCRETE_CRITIC * isinstance(spec.action_space, Discrete)
    return [*classes, text + (parts.TWIN.format(name=name) if twin else lone)]


def _distribution(space: Space) -> str:
    found = distribution_parts(space)
    classes = {
        part.leaf.path: Verbatim(
            "distributions.TorchCategorical"
            if isinstance(part.leaf.space, Discrete)
            else f"distributions.TorchMultiCategorical.get_partial_dist_cls(input_lens={list(part.categories)})"
            if part.categories
            else "distributions.TorchDiagGaussian"
        )
        for part in found
    }
    if not isinstance(space, Tuple | Dict):
        return classes[()]
    return (
        "distributions.TorchMultiDistribution.get_partial_dist_cls(\n"
        f"            child_distribution_cls_struct={_structure(nest(space, classes))},\n"
        f"            input_lens={[part.stop - part.start for part in found]},\n        )"
    )


def _structure(value: Any) -> str:
    """As `literal`, but a tuple stays one: the environment gets its action in this structure."""
    if isinstance(value, tuple):
        return f"({', '.join(map(_structure, value))}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        return literal({key: Verbatim(_structure(item)) for key, item in value.items()}, "python")
    return str(value)
