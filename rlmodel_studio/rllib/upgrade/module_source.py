"""Writes the module file: for each policy that needs it, its networks and an RLModule that today's Learner trains."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rlmodel_studio.files.arrays import Array
from rlmodel_studio.rllib.architectures.model_spec import ModelSpec
from rlmodel_studio.rllib.architectures.spec import Atoms, Module, QNetwork
from rlmodel_studio.rllib.configs.literals import literal
from rlmodel_studio.rllib.upgrade.default_module import WeightPlace
from rlmodel_studio.rllib.upgrade.graphs import ACTION, ATOM_LOGITS, OUTPUT, POLICY, VALUE, Graphs
from rlmodel_studio.rllib.upgrade.network_source import network_source
from rlmodel_studio.rllib.upgraded import module_parts as parts
from rlmodel_studio.rllib.upgraded.file_format import FOOTER_IMPORT, footer
from rlmodel_studio.rllib.upgraded.module_class import SOFT, Outline, module_classes
from rlmodel_studio.spaces.structure import named_leaves

_SOFT_MEMBERS = {POLICY: "pi_encoder", "q": "qf_encoder", "twin_q": "qf_twin_encoder"}


@dataclass(frozen=True)
class ModuleSource:
    """The code of one RLModule, and where each weight goes in it."""

    name: str  # of the RLModule class
    classes: list[str]
    places: list[WeightPlace]
    buffers: dict[str, Array]


def module_source(name: str, spec: ModelSpec, graphs: Graphs, algorithm: str) -> ModuleSource:
    is_soft = algorithm in SOFT
    keys = {OUTPUT: "Columns.ACTION_DIST_INPUTS", VALUE: "Columns.VF_PREDS"}
    keys = {OUTPUT: "ENCODER_OUT"} if is_soft else keys
    keys = {OUTPUT: '"qf_preds"', ATOM_LOGITS: '"qf_logits"'} if algorithm == "DQN" else keys
    classes, places, buffers = list[str](), list[WeightPlace](), dict[str, Array]()
    for part, network in graphs.networks.items():
        outputs = {port: key for port, key in keys.items() if port in network.outputs}
        title = f"{name}Network" if part == POLICY else f"{name}Critic"
        # The twins are one class, so the second's weights take the names of the first's.
        source = network_source(
            title, graphs.networks["q"] if part == "twin_q" else network, _inputs(spec, graphs), outputs
        )
        if part != "twin_q":  # the twin is a second object of the same class
            classes.append(source.text)
        member = _SOFT_MEMBERS[part] if is_soft else "network"
        places += [
            replace(place, name=f"{member}.{place.name}", role=place.role and re.sub(r"^q/", f"{part}/", place.role))
            for place in source.places
        ]
        buffers |= {f"{member}.{key}": value for key, value in source.buffers.items()}
    classes += module_classes(_outline(name, spec, graphs, algorithm))
    return ModuleSource(name, classes, places, buffers)


def module_file(sources: Sequence[ModuleSource]) -> str:
    classes = [text for source in sources for text in source.classes]
    helpers = [text for call, text in parts.HELPERS.items() if any(call in used for used in classes)]
    body = "\n\n".join(helpers + classes)
    imports = (line for use, line in parts.IMPORTS.items() if re.search(rf"(?<![\w.]){re.escape(use)}", body))
    head = "\n".join([parts.HEAD, FOOTER_IMPORT, "", *imports])
    return f"{head}\n\n\n{body}\n\n{footer([source.name for source in sources])}"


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


def _outline(name: str, spec: ModelSpec, graphs: Graphs, algorithm: str) -> Outline:
    network, actions = graphs.networks[POLICY], spec.head
    return Outline(
        name=name,
        algorithm=algorithm,
        action_space=spec.action_space,
        has_state=bool(network.initial_state),
        has_value=VALUE in network.outputs,
        atoms=spec.architecture.atoms if isinstance(spec.architecture, QNetwork | Module) else Atoms(),
        twin_critics="twin_q" in graphs.networks,
        squash_mean=actions.squash_mean,
        squash_sample=actions.squash_sample,
        log_std_range=actions.log_std_range,
    )
