"""Reads one RLModule's folder, and works out which of the environment's spaces it served."""

from dataclasses import replace
from typing import Any

import numpy as np

from rlmodel_studio.checkpoint import tune_files
from rlmodel_studio.checkpoint.connectors import reshapes_observations, width_after
from rlmodel_studio.checkpoint.identify import algorithm_from_names
from rlmodel_studio.checkpoint.locate import CONSTRUCTOR, EARLY_METADATA, state_file
from rlmodel_studio.checkpoint.model import NO_WEIGHTS, StoredPolicy
from rlmodel_studio.checkpoint.plain import class_names, plain
from rlmodel_studio.checkpoint.policy_state import has_names, named_tensors
from rlmodel_studio.checkpoint.stored_spaces import stored_space
from rlmodel_studio.checkpoint.tf_bundle import read_bundle
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.data import read_data, read_json, reading
from rlmodel_studio.files.records import fields
from rlmodel_studio.files.source import Source
from rlmodel_studio.spaces.model import Dict, Space


def constructor(folder: Source) -> tuple[Any, list[Any], dict[str, Any]]:
    """The class, arguments and keyword arguments that a component's folder records."""
    file = folder / CONSTRUCTOR
    if not file.is_file():
        raise StudioError(str(file), "this file of the checkpoint is missing", "Copy the whole checkpoint again.")
    data = read_data(file)
    with reading(file):
        args, keywords = data["ctor_args_and_kwargs"]
        return data["class"], list(args), dict(keywords)


def read_module(folder: Source, module_id: str) -> StoredPolicy:
    """Ray 2.3x and later."""
    kind, args, keywords = constructor(folder)
    with reading(folder / CONSTRUCTOR):
        settings = keywords | fields(args[0] if args else keywords.get("config"))
        release = tune_files.optional(folder / "metadata.json", []).get("ray_version")
        return _module(module_id, class_names(kind), settings, release, state_file(folder, "module_state"))


def read_early_module(folder: Source, module_id: str, weights: bool = True) -> StoredPolicy:
    """Ray 2.4 to 2.3x, where a JSON file describes the module."""
    metadata = read_json(folder / EARLY_METADATA)
    with reading(folder / EARLY_METADATA):
        spec = metadata["module_spec_dict"]
        file = state_file(folder / "module_state_dir", "module_state") if weights else None
        return _module(module_id, [spec["module_class"]], spec["module_config"], metadata.get("ray_version"), file)


def _is_number(value: Any) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < 2**63)


def _module(
    module_id: str, names: list[str], settings: dict[Any, Any], release: Any, file: Source | None
) -> StoredPolicy:
    state = (read_bundle if file.name.endswith(".index") else read_data)(file) if file else {}
    # RLlib saves a tensor with no axes as a Python number.
    numbers = {
        name: np.float32(x) if type(x) is float else np.int64(x) for name, x in fields(state).items() if _is_number(x)
    }
    tensors = named_tensors(fields(state) | numbers if numbers else state)
    catalog = class_names(settings.get("catalog_class") or settings.get("catalog_class_path"))
    space = stored_space(settings.get("observation_space"))
    is_tf = "Tf" in names[0].rpartition(".")[2] or not has_names(tensors)
    return StoredPolicy(
        id=module_id,
        release=release if isinstance(release, str) else None,
        algorithm=algorithm_from_names(names + catalog),
        stack="new",
        framework="tf2" if is_tf else "torch",
        config={},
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


def with_env_spaces(module: StoredPolicy, observations: Space | None, actions: Space | None) -> StoredPolicy:
    """Puts the environment's observation space in place of the module's, which is the one after the connectors."""
    connectors = module.observation_connectors or ()
    if not connectors:
        return module
    if observations is None:
        return replace(module, observation_space=None) if reshapes_observations(connectors) else module
    by_agent = isinstance(actions, Dict) and isinstance(observations, Dict) and actions != module.action_space
    if not (by_agent and isinstance(actions, Dict) and isinstance(observations, Dict)):
        return replace(module, observation_space=observations)

    # The mapping from agents to modules is a pickled function, so the spaces have to tell.
    agents = {
        agent: space for agent, space in observations.parts.items() if actions.parts.get(agent) == module.action_space
    }
    width = width_after((), module.model_space, module.action_space)
    fitting = {a: space for a, space in agents.items() if width_after(connectors, space, module.action_space) == width}
    agents = fitting or agents
    first = next(iter(agents.values()), None)
    return replace(module, observation_space=first, agents={str(agent): space for agent, space in agents.items()})
