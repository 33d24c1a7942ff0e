"""Reads the two pipelines of connectors that an EnvRunner put around its modules."""

from dataclasses import dataclass, replace
from typing import Any

from rlmodel_studio.files.data import read_data, reading
from rlmodel_studio.files.records import fields
from rlmodel_studio.files.source import Source
from rlmodel_studio.policy.filters import FilterState
from rlmodel_studio.rllib.checkpoints.connector_function import connectors_in_function
from rlmodel_studio.rllib.checkpoints.connectors import FILTER, PLUMBING, UNSQUASH, connector_name, saved_connector
from rlmodel_studio.rllib.checkpoints.filters import filter_state
from rlmodel_studio.rllib.checkpoints.locate import CONSTRUCTOR, state_file
from rlmodel_studio.rllib.checkpoints.model import Connector
from rlmodel_studio.rllib.checkpoints.modules import constructor
from rlmodel_studio.rllib.checkpoints.stored_spaces import stored_space
from rlmodel_studio.spaces.model import Space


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
            connectors = [saved_connector(*entry) for entry in keywords["connectors"]]
        else:
            connectors = _from_folders(folder, connectors_in_function(function))
        # States are saved by class name, so of several filters only the last has its own.
        filters = [position for position, connector in enumerate(connectors) if connector.name == FILTER]
        if filters:
            connectors[filters[-1]] = replace(connectors[filters[-1]], filters=_filters(folder))
        spaces = [*args, keywords.get("input_observation_space"), keywords.get("input_action_space")]
        return Pipeline(tuple(connectors), stored_space(spaces[0]), stored_space(spaces[1]))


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
