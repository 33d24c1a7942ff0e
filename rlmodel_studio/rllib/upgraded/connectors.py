"""Recognises, in a saved pipeline, the two connectors that an upgrade writes itself."""

import ast
from dataclasses import replace
from itertools import combinations

from rlmodel_studio.network.tracing import ShapeError
from rlmodel_studio.rllib.checkpoints.connectors import CLIP_THEN_UNSQUASH, FILTER, FLATTEN, HISTORY
from rlmodel_studio.rllib.checkpoints.model import Connector, RllibPolicy
from rlmodel_studio.rllib.configs.literals import literal
from rlmodel_studio.rllib.upgraded import connector_parts as parts
from rlmodel_studio.rllib.upgraded.connector_parts import PREVIOUS_STEP
from rlmodel_studio.rllib.upgraded.saved import saved_definitions
from rlmodel_studio.rllib.upgraded.syntax import NotOurs, is_written_as, literal_value, require, statements, unexpected
from rlmodel_studio.spaces.model import Dict

_STOCK = (FLATTEN, FILTER, HISTORY)  # those that the file imports together


def with_known_connectors(stored: RllibPolicy) -> RllibPolicy:
    """Gives each unchanged connector of an upgrade its short name, and leaves out one that passes this policy over."""
    # ClipThenUnsquash goes by the module's bounds, and the spec by the agent's.
    has_same_bounds = all(space == stored.action_space for space in stored.agent_actions.values())
    outward = tuple(
        Connector(CLIP_THEN_UNSQUASH) if has_same_bounds and _clips_then_unsquashes(connector) else connector
        for connector in stored.action_connectors
    )
    stored = replace(stored, action_connectors=outward)
    inward = stored.observation_connectors
    readers = _readers(inward[-1]) if inward else None
    if not inward or readers is None:
        return stored
    reads_past = stored.id in readers
    if len(inward) == 1 and stored.model_space is not None:  # the module's own space then says what its agents saw
        space = stored.model_space
        space = space.parts.get("obs", space) if reads_past and isinstance(space, Dict) else space
        stored = replace(stored, observation_space=space, agents=dict.fromkeys(stored.agents, space))
    last = (Connector(PREVIOUS_STEP),) if reads_past else ()
    return replace(stored, observation_connectors=inward[:-1] + last)


def _clips_then_unsquashes(connector: Connector) -> bool:
    try:
        return is_written_as(_definition(connector, CLIP_THEN_UNSQUASH), parts.CLIP_THEN_UNSQUASH_CLASS)
    except (NotOurs, ShapeError, RecursionError):
        return False


def _readers(connector: Connector) -> list[str] | None:
    """The modules that an unchanged AddPreviousStep serves; None for any other connector."""
    try:
        definition = _definition(connector, PREVIOUS_STEP)
        modules = literal_value(require("modules = ANY_ids", next(iter(statements(definition)), definition))["ids"])
        if not isinstance(modules, list):
            return None
        expected = parts.PREVIOUS_STEP_CLASS.format(modules=literal(modules, "python"))
        return modules if is_written_as(definition, expected) else None
    except (NotOurs, ShapeError, RecursionError):
        return None


def _definition(connector: Connector, name: str) -> ast.ClassDef:
    if connector.name != f"{parts.CONNECTOR_FILE}.{name}":
        raise NotOurs("is not the connector file")
    subsets = (subset for count in range(1, len(_STOCK) + 1) for subset in combinations(sorted(_STOCK), count))
    imports = [*parts.IMPORTS.values(), *(parts.STOCK_IMPORT.format(", ".join(subset)) for subset in subsets)]
    definitions = saved_definitions(connector.saved_class, imports)
    for other in definitions.values():
        if other.name not in (PREVIOUS_STEP, CLIP_THEN_UNSQUASH, *parts.FUNCTIONS):
            raise unexpected(other)
    definition = definitions.get(name)
    if not isinstance(definition, ast.ClassDef):
        raise NotOurs(f"has no class {name}")
    return definition
