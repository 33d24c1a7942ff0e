"""Reads one RLModule's folder, and works out which of the environment's spaces it served."""

from dataclasses import replace
from typing import Any

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.data import read_data, read_json, reading
from rlmodel_studio.files.records import fields
from rlmodel_studio.files.source import Source
from rlmodel_studio.policy.stored import NO_WEIGHTS
from rlmodel_studio.policy.stored_spaces import stored_space
from rlmodel_studio.rllib.checkpoints import tune_files
from rlmodel_studio.rllib.checkpoints.connectors import reshapes_observations, width_after
from rlmodel_studio.rllib.checkpoints.identify import algorithm_from_names
from rlmodel_studio.rllib.checkpoints.locate import CONSTRUCTOR, EARLY_METADATA, state_file, state_files
from rlmodel_studio.rllib.checkpoints.model import RllibPolicy
from rlmodel_studio.rllib.checkpoints.plain import class_names, plain
from rlmodel_studio.rllib.checkpoints.policy_state import has_names, named_tensors
from rlmodel_studio.rllib.checkpoints.saved_classes import saved_class
from rlmodel_studio.rllib.checkpoints.saved_code import saved_code
from rlmodel_studio.rllib.checkpoints.tf_bundle import read_bundle
from rlmodel_studio.spaces.model import Dict, Space
from rlmodel_studio.spaces.structure import structure


def constructor(folder: Source) -> tuple[Any, list[Any], dict[str, Any]]:
    """The class, arguments and keyword arguments that a component's folder records."""
    file = folder / CONSTRUCTOR
    if not file.is_file():
        raise StudioError(str(file), "this file of the checkpoint is missing", "Copy the whole checkpoint again.")
    data = read_data(file)
    with reading(file):
        args, keywords = data["ctor_args_and_kwargs"]
        return data["class"], list(args), dict(keywords)


def read_module(folder: Source, module_id: str) -> RllibPolicy:
    """One RLModule's folder, as Ray 2.3x and later write it."""
    kind, args, keywords = constructor(folder)
    with reading(folder / CONSTRUCTOR):
        settings = keywords | fields(args[0] if args else keywords.get("config"))
        release = tune_files.optional(folder / "metadata.json", []).get("ray_version")
        found = [_module(module_id, class_names(kind), settings, release, file) for file in _weight_files(folder)]
    if not all(_have_same_weights(found[0], other) for other in found[1:]):
        cause = "it was saved into twice, in two formats, and holds two different sets of weights"
        raise StudioError(str(folder), cause, "Move the module_state file that you do not mean out of it.")
    code = tuple(filter(None, map(saved_code, (kind, settings.get("catalog_class")))))
    return replace(found[0], saved_class=saved_class(kind), module_code=code)


def _weight_files(folder: Source) -> list[Source | None]:
    return [*state_files(folder, "module_state")] or [None]


def _have_same_weights(one: RllibPolicy, other: RllibPolicy) -> bool:
    return one.tensors.keys() == other.tensors.keys() and all(
        np.array_equal(tensor, other.tensors[name], equal_nan=True) for name, tensor in one.tensors.items()
    )


def read_early_module(folder: Source, module_id: str, weights: bool = True) -> RllibPolicy:
    """One RLModule's folder of Ray 2.4 to 2.3x, where a JSON file describes the module."""
    metadata = read_json(folder / EARLY_METADATA)
    with reading(folder / EARLY_METADATA):
        spec = metadata["module_spec_dict"]
        file = state_file(folder / "module_state_dir", "module_state") if weights else None
        return _module(module_id, [spec["module_class"]], spec["module_config"], metadata.get("ray_version"), file)


def _is_number(value: Any) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < 2**63)


def _module(
    module_id: str, names: list[str], settings: dict[Any, Any], release: Any, file: Source | None
) -> RllibPolicy:
    state = (read_bundle if file.name.endswith(".index") else read_data)(file) if file else {}
    # RLlib saves a tensor with no axes as a Python number.
    numbers = {
        name: np.float32(x) if type(x) is float else np.int64(x) for name, x in fields(state).items() if _is_number(x)
    }
    tensors = named_tensors(fields(state) | numbers if numbers else state)
    catalog = class_names(settings.get("catalog_class") or settings.get("catalog_class_path"))
    space = stored_space(settings.get("observation_space"))
    is_tf = "Tf" in names[0].rpartition(".")[2] or not has_names(tensors)
    return RllibPolicy(
        id=module_id,
        release=release if isinstance(release, str) else None,
        algorithm=algorithm_from_names(names + catalog),
        stack="new",
        framework="tf2" if is_tf else "torch",
        config={},
        has_config=False,
        model_config=plain(fields(settings.get("model_config") or settings.get("model_config_dict"))),
        observation_space=space,
        action_space=stored_space(settings.get("action_space")),
        model_space=space,
        tensors=tensors,
        class_name=names[0],
        catalog_name=catalog[0] if catalog else "",
        observation_connectors=(),
        missing=None if tensors else NO_WEIGHTS if file else "its weights are missing (module_state)",
    )


def with_env_spaces(
    modules: dict[str, RllibPolicy], observations: Space | None, actions: Space | None
) -> dict[str, RllibPolicy]:
    """Gives each module the environment's observation space; its own is the one after the connectors."""
    is_by_agent = isinstance(actions, Dict) and all(module.action_space != actions for module in modules.values())
    if is_by_agent and isinstance(observations, Dict) and isinstance(actions, Dict):
        return _with_agents(modules, observations, actions)
    return {name: _with_observations(module, observations) for name, module in modules.items()}


def _with_observations(module: RllibPolicy, observations: Space | None) -> RllibPolicy:
    connectors = module.observation_connectors or ()
    if connectors and (observations is not None or reshapes_observations(connectors)):
        return replace(module, observation_space=observations)
    return module


def _with_agents(modules: dict[str, RllibPolicy], observations: Dict, actions: Dict) -> dict[str, RllibPolicy]:
    """The modules, each with the agents that it may have served.

    The mapping from agents to modules is a pickled function, so the spaces have to tell whom a module served.
    """
    fitting = {name: _fitting_agents(module, observations, actions) for name, module in modules.items()}
    # An agent whose very bounds are those of one module was not served by a module with other bounds.
    owned = {a for name, agents in fitting.items() for a in agents if actions.parts[a] == modules[name].action_space}
    result = {}
    for name, module in modules.items():
        agents = [a for a in fitting[name] if actions.parts[a] == module.action_space or a not in owned]
        if module.observation_connectors:
            module = replace(module, observation_space=observations.parts[agents[0]] if agents else None)
        seen = {str(a): observations.parts[a] if module.observation_connectors else module.model_space for a in agents}
        result[name] = replace(
            module,
            agents={agent: space for agent, space in seen.items() if space},
            agent_actions={str(agent): actions.parts[agent] for agent in agents},
        )
    return result


def _fitting_agents(module: RllibPolicy, observations: Dict, actions: Dict) -> list[Any]:
    if module.action_space is None:
        return []
    shapes, connectors = structure(module.action_space), module.observation_connectors or ()
    agents = [a for a in observations.parts if a in actions.parts and structure(actions.parts[a]) == shapes]
    if any(connector.recipe for connector in connectors):  # the user's own may change the width
        return agents
    width = width_after((), module.model_space, module.action_space)
    return [a for a in agents if width_after(connectors, observations.parts[a], module.action_space) == width] or agents
