"""Ray 2.3x and later on the new API stack: a tree of component folders."""

from dataclasses import replace
from typing import Any

from rlmodel_studio.checkpoint import tune_files
from rlmodel_studio.checkpoint.connectors import FILTER, PLUMBING, UNSQUASH, connector_name, connectors_in_function
from rlmodel_studio.checkpoint.filters import filter_state
from rlmodel_studio.checkpoint.identify import algorithm_from_config, algorithm_from_names
from rlmodel_studio.checkpoint.locate import CONSTRUCTOR, EARLY_METADATA, module_folders, state_file
from rlmodel_studio.checkpoint.model import DEFAULT_POLICY, Checkpoint, Connector, FilterState
from rlmodel_studio.checkpoint.modules import constructor, read_early_module, read_module, with_env_spaces
from rlmodel_studio.checkpoint.plain import class_names, plain, plain_config
from rlmodel_studio.checkpoint.policy_state import read_policy
from rlmodel_studio.checkpoint.stored_spaces import stored_space
from rlmodel_studio.files.data import read_data, reading
from rlmodel_studio.files.records import fields
from rlmodel_studio.files.source import Source
from rlmodel_studio.spaces.model import Space

_SIMPLE = (bool, int, float, str, list, tuple)


def read_component_tree(folder: Source) -> Checkpoint:
    notes: list[str] = []
    header = tune_files.optional(folder / "rllib_checkpoint.json", notes)
    file = state_file(folder, "algorithm_state")
    state = tune_files.optional(file, notes) if file else {}
    kind, args, keywords = constructor(folder)
    with reading(folder / CONSTRUCTOR):
        stored = args[0] if args else keywords.get("config")
        config = plain_config(stored)
        names = class_names(kind) + class_names(stored) + class_names(fields(stored).get("class"))
        algorithm = algorithm_from_names(names) or algorithm_from_config(config)
        release = header.get("ray_version") if isinstance(header.get("ray_version"), str) else None

        # Without a local EnvRunner the pipelines lie at the top; offline algorithms only have one that evaluates.
        homes = (folder / "env_runner", folder, folder / "eval_env_runner")
        home = next((place for place in homes if (place / "env_to_module_connector").is_dir()), folder)
        functions = fields(stored)
        spaces, inward = _pipeline(home / "env_to_module_connector", functions.get("_env_to_module_connector"))
        _, outward = _pipeline(home / "module_to_env_connector", functions.get("_module_to_env_connector"))

        policies = {}
        for part in module_folders(folder / "learner_group" / "learner" / "rl_module"):
            module = read_module(part, part.name)
            module = replace(
                module,
                release=release or module.release,
                algorithm=algorithm or module.algorithm,
                config=config,
                observation_connectors=inward,
                action_connectors=outward,
            )
            policies[part.name] = with_env_spaces(module, *spaces)
        for name in fields(config.get("policies")) if not policies else ():
            absent = read_policy(name, {}, spec=None, config=config, release=release, algorithm=algorithm)
            policies[name] = replace(absent, missing="its weights are missing: learner_group/ holds no module")
    runner = state_file(home, "state")
    steps = tune_files.optional(runner, notes).get("num_env_steps_sampled_lifetime") if runner else None
    return Checkpoint(
        path=str(folder),
        kind="algorithm",
        release=release,
        algorithm=algorithm,
        iteration=tune_files.whole_number(state.get("training_iteration")),
        timesteps=tune_files.whole_number(steps),
        config=config,
        policies=policies,
        notes=tuple(notes),
    )


def read_module_folder(folder: Source) -> Checkpoint:
    """A module, or a folder of modules, saved on its own: there is no config and there are no connectors."""
    parts = {part.name: part for part in module_folders(folder)} or {DEFAULT_POLICY: folder}
    policies = {
        name: (read_early_module if (part / EARLY_METADATA).is_file() else read_module)(part, name)
        for name, part in parts.items()
    }
    first = next(iter(policies.values()))
    return Checkpoint(
        path=str(folder), kind="module", release=first.release, algorithm=first.algorithm, policies=policies
    )


def _pipeline(folder: Source, function: Any) -> tuple[tuple[Space | None, Space | None], tuple[Connector, ...]]:
    """The environment's two spaces, and the connectors that change numbers, in order."""
    if not (folder / CONSTRUCTOR).is_file():
        return (None, None), connectors_in_function(function)
    _, args, keywords = constructor(folder)
    with reading(folder / CONSTRUCTOR):
        spaces = [*args, keywords.get("input_observation_space"), keywords.get("input_action_space")]
        if "connectors" in keywords:
            found = [
                Connector(connector_name(kind), plain({k: v for k, v in options.items() if isinstance(v, _SIMPLE)}))
                for kind, _, options in keywords["connectors"]
            ]
        else:
            found = _from_folders(folder, connectors_in_function(function))
        connectors = [connector for connector in found if connector.name not in PLUMBING]
        filters = _filters(folder) if [connector.name for connector in connectors].count(FILTER) == 1 else {}
        with_state = (replace(c, filters=filters) if c.name == FILTER else c for c in connectors)
        return (stored_space(spaces[0]), stored_space(spaces[1])), tuple(with_state)


def _from_folders(folder: Source, mentioned: tuple[Connector, ...]) -> list[Connector]:
    """Up to Ray 2.35 the folders say which connectors ran, and only the user's function says in what order."""
    names = {connector_name(constructor(part)[0]) for part in folder.children() if part.is_dir()} - PLUMBING
    ordered = [connector for connector in mentioned if connector.name in names]
    rest = sorted(names - {connector.name for connector in ordered})
    if len(names - {UNSQUASH}) > 1 and set(rest) - {UNSQUASH}:
        return [Connector(f"{' and '.join(sorted(names))} in an order that was not saved")]
    return ordered + [Connector(name) for name in rest]


def _filters(pipeline: Source) -> dict[str | None, FilterState]:
    """The statistics by agent: in the filter's own folder, or inside the pipeline's state."""
    own, shared = state_file(pipeline / FILTER, "state"), state_file(pipeline, "state")
    if not (file := own or shared):
        return {}
    state = read_data(file)
    with reading(file):
        states = {agent: filter_state(data) for agent, data in fields(state if own else state.get(FILTER)).items()}
        return {None if agent is None else str(agent): found for agent, found in states.items() if found}
