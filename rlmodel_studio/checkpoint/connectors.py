"""Finds the connectors that an EnvRunner put around a module."""

from collections.abc import Sequence
from typing import Any

from rlmodel_studio.checkpoint.model import Connector
from rlmodel_studio.checkpoint.plain import class_names
from rlmodel_studio.files.pickles import FUNCTION
from rlmodel_studio.files.records import Record, fields
from rlmodel_studio.spaces.model import Discrete, Space, encoded_size
from rlmodel_studio.spaces.structure import leaves

FILTER = "MeanStdFilter"
FLATTEN = "FlattenObservations"
FRAMES = "FrameStacking"
HISTORY = "PrevActionsPrevRewards"
UNSQUASH = "NormalizeAndClipActions"
# They batch, convert and route, and change no number.
PLUMBING = {
    *("AddObservationsFromEpisodesToBatch", "AddStatesFromEpisodesToBatch", "AddTimeDimToBatchAndZeroPad"),
    *("AgentToModuleMapping", "BatchIndividualItems", "NumpyToTensor", "WriteObservationsToEpisodes", "GetActions"),
    *("TensorToNumpy", "UnBatchToIndividualItems", "ModuleToAgentUnmapping", "RemoveSingleTsTimeRankFromBatch"),
    "ListifyDataForVectorEnv",
}
_RAYS_OWN = "ray.rllib.connectors."
_OTHER_NAMES = {
    "_FrameStacking": FRAMES,
    "FrameStackingEnvToModule": FRAMES,
    "PrevActionsPrevRewardsConnector": HISTORY,
}


def connector_name(stored_class: Any) -> str:
    """Ray's own connectors go by their class name. A user's keeps its module, so that it cannot pass for one."""
    name = next(iter(class_names(stored_class)), "unknown")
    short = name.rpartition(".")[2]
    return _OTHER_NAMES.get(short, short) if name.startswith(_RAYS_OWN) else name


def connectors_in_function(function: Any) -> tuple[Connector, ...]:
    """What a pickled function refers to, in the order of its code. Up to Ray 2.38 it is the only record.

    Arguments are not saved, so each connector gets the whole numbers in the code as `candidates`.
    """
    names: list[str] = []
    numbers: set[int] = set()
    pending, seen = [function], set()
    while pending:
        item = pending.pop()
        if not isinstance(item, Record) or id(item) in seen:
            continue
        seen.add(id(item))
        has_state = isinstance(item.state, tuple) and len(item.state) > 1
        if item.name == "functools.partial" and has_state:
            numbers |= {value for value in fields(item.state[2]).values() if type(value) is int}
            pending.append(item.state[0])
        elif item.name == FUNCTION and has_state and (used := fields(item.state[1]).get("__globals__")):
            code = item.args[0].args if item.args else ()
            tables = [value for part in code if isinstance(part, tuple) for value in part]  # constants, then names
            numbers |= {value for value in tables if type(value) is int}
            # A connector is a global of its own, or an attribute of one of Ray's modules.
            attributes = {
                name: Record(f"{_RAYS_OWN}{name}") for name in (FILTER, FLATTEN, FRAMES, HISTORY, *_OTHER_NAMES)
            }
            pending += [(attributes | used).get(name) for name in reversed(tables) if isinstance(name, str)]
        elif not (item.short_name == "subimport" and item.args and class_names(item.args[0])[0].startswith("ray")):
            names.append(connector_name(item))
    return tuple(Connector(name, {"candidates": sorted(numbers)}) for name in names if name not in PLUMBING)


def reshapes_observations(connectors: Sequence[Connector]) -> bool:
    return any(connector.name in (FLATTEN, FRAMES, HISTORY) for connector in connectors)


def width_after(connectors: Sequence[Connector], observations: Space | None, actions: Space | None) -> int:
    """How many numbers an observation has after these connectors, with discrete parts one-hot encoded."""
    width = sum(encoded_size(leaf) for _, leaf in leaves(observations)) if observations else 0
    for connector in connectors:
        if connector.name == FRAMES:
            width *= connector.options.get("num_frames", 1)
        elif connector.name == HISTORY and isinstance(actions, Discrete):
            width += connector.options.get("n_prev_actions", 0) * actions.n + connector.options.get("n_prev_rewards", 0)
    return width
