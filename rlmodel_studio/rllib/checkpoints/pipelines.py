"""Reads the two pipelines of connectors that an EnvRunner put around its modules."""

import re
from dataclasses import dataclass, replace
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.data import read_data, reading
from rlmodel_studio.files.records import fields
from rlmodel_studio.files.source import Source
from rlmodel_studio.policy.filters import FilterState
from rlmodel_studio.policy.stored_spaces import stored_space
from rlmodel_studio.rllib.checkpoints.connector_function import connectors_in_function
from rlmodel_studio.rllib.checkpoints.connectors import (
    BEFORE_OWN_ON_ACTIONS,
    FILTER,
    PLUMBING,
    TO_BATCH,
    UNSQUASH,
    connector_name,
    saved_connector,
)
from rlmodel_studio.rllib.checkpoints.filters import filter_state
from rlmodel_studio.rllib.checkpoints.locate import CONSTRUCTOR, state_file
from rlmodel_studio.rllib.checkpoints.model import Connector
from rlmodel_studio.rllib.checkpoints.modules import constructor
from rlmodel_studio.rllib.checkpoints.recipes import NotData, Recipe, as_data
from rlmodel_studio.spaces.model import Space

_CLASS_OF_A_MODULE = re.compile(r"[\w.<>]+\.\w+")  # Ray's own go by their bare names


@dataclass(frozen=True)
class Pipeline:
    """The connectors of one of an EnvRunner's pipelines, with what it saved beside them."""

    connectors: tuple[Connector, ...]  # in order, with the plumbing
    # The environment's own. With several agents, each is a Dict by agent id.
    observation_space: Space | None = None
    action_space: Space | None = None


def read_pipeline(folder: Source, function: Any) -> Pipeline:
    """One saved pipeline of an EnvRunner.

    `function` is the user's, from the config. It counts only where the folder does not list the connectors.
    """
    if not (folder / CONSTRUCTOR).is_file():
        return Pipeline(connectors_in_function(function))
    _, args, keywords = constructor(folder)
    with reading(folder / CONSTRUCTOR):
        if "connectors" in keywords:
            entries = list(keywords["connectors"])
            connectors = [saved_connector(*entry) for entry in entries]
            unlisted = []
        else:
            connectors = _from_folders(folder, connectors_in_function(function))
            entries = [(None, (), {})] * len(connectors)
            unlisted = [name for name in BEFORE_OWN_ON_ACTIONS if (folder / name).is_dir()]
        # States are saved by class name, so of several filters only the last has its own.
        filters = [position for position, connector in enumerate(connectors) if connector.name == FILTER]
        if filters:
            connectors[filters[-1]] = replace(connectors[filters[-1]], filters=_filters(folder))
        spaces = [*args, keywords.get("input_observation_space"), keywords.get("input_action_space")]
        observations, actions = stored_space(spaces[0]), stored_space(spaces[1])
        names = tuple(connector.name for connector in connectors)
        for position, name in enumerate(names):
            if _CLASS_OF_A_MODULE.fullmatch(name):
                recipe = _recipe(folder, name, names, *entries[position][1:])
                after = (*(each for each in unlisted if each not in names), *names[:position])
                recipe = replace(recipe, after=after, is_after_batching=TO_BATCH in after)
                recipe = replace(recipe, observation_space=observations, action_space=actions)
                connectors[position] = replace(connectors[position], recipe=recipe)
        return Pipeline(tuple(connectors), observations, actions)


def _recipe(pipeline: Source, name: str, names: tuple[str, ...], arguments: Any, keywords: Any) -> Recipe:
    """What was saved of the user's connector. What cannot be read stops only its tracing."""
    short = name.rpartition(".")[2]
    try:
        own, shared = state_file(pipeline / short, "state"), state_file(pipeline, "state")
        state = read_data(own) if own else fields(read_data(shared)).get(short) if shared else None
        if state and sum(other.rpartition(".")[2] == short for other in names) > 1:
            return Recipe([], {}, fault="the pipeline has two of its class, and RLlib saved the state of only one")
        return Recipe(as_data(list(arguments)), as_data(dict(keywords)), as_data(state) if state else None)
    except NotData as error:
        return Recipe([], {}, fault=f"its arguments or its state hold {error}, which is not data")
    except (StudioError, LookupError, TypeError, ValueError):
        return Recipe([], {}, fault="its arguments or its state cannot be read")


def _from_folders(folder: Source, mentioned: tuple[Connector, ...]) -> list[Connector]:
    """The connectors of a pipeline that has a folder for each.

    Up to Ray 2.38 the folders say which connectors ran, and only the user's function says in what order.
    """
    names = {connector_name(constructor(part)[0]) for part in folder.children() if part.is_dir()}
    ordered = [connector for connector in mentioned if connector.name in names]
    changing = names - PLUMBING - {UNSQUASH}
    unplaced = sorted(changing - {connector.name for connector in ordered})
    if unplaced and len(changing) > 1:
        return [Connector(f"{' and '.join(sorted(changing))} in an order that was not saved")]
    return ordered + [Connector(name) for name in unplaced]


def _filters(pipeline: Source) -> dict[str | None, FilterState]:
    """The statistics by agent: in the filter's own folder, or inside the pipeline's state."""
    own, shared = state_file(pipeline / FILTER, "state"), state_file(pipeline, "state")
    if not (file := own or shared):
        return {}
    state = read_data(file)
    with reading(file):
        states = {agent: filter_state(data) for agent, data in fields(state if own else state.get(FILTER)).items()}
        return {None if agent is None else str(agent): found for agent, found in states.items() if found}
