"""Finds the connectors that an EnvRunner put around a module."""

from collections.abc import Sequence
from typing import Any

from rlmodel_studio.checkpoint.model import Connector
from rlmodel_studio.checkpoint.plain import class_names
from rlmodel_studio.files.pickles import FUNCTION
from rlmodel_studio.files.records import Record, fields, walk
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
_OTHER_NAMES = {
    "_FrameStacking": FRAMES,
    "FrameStackingEnvToModule": FRAMES,
    "PrevActionsPrevRewardsConnector": HISTORY,
}


def connector_name(stored_class: Any) -> str:
    """Ray's own connectors go by their class name. A user's keeps its module, so that it cannot pass for one."""
    name = next(iter(class_names(stored_class)), "unknown")
    short = name.rpartition(".")[2]
    return _OTHER_NAMES.get(short, short) if name.startswith("ray.rllib.connectors.") else name


def connectors_in_function(function: Any) -> tuple[Connector, ...]:
    """What a pickled function refers to, in the order of its code. Before Ray 2.3x it is the only record.

    Its arguments are not saved, so each connector gets the whole numbers in the code as `candidates`.
    """
    if not isinstance(function, Record):
        return ()
    inside = list(walk(function))
    used = fields(function.state[1]).get("__globals__") if isinstance(function.state, tuple) else None
    if function.name != FUNCTION or not used:
        return (Connector(function.name),)
    mentions = [name for part in inside if isinstance(part, tuple) for name in part if isinstance(name, str)]
    code = function.args[0] if function.args else None
    constants = [part for part in (code.args or () if isinstance(code, Record) else ()) if isinstance(part, tuple)]
    candidates = sorted({value for part in constants for value in part if type(value) is int})
    found = []
    for name in sorted(used, key=lambda name: mentions.index(name) if name in mentions else len(mentions)):
        if isinstance(value := used[name], Record):
            wrapped = value.state[0] if value.short_name == "partial" and isinstance(value.state, tuple) else value
            found.append(Connector(connector_name(wrapped), {"candidates": candidates}))
    return tuple(connector for connector in found if connector.name not in PLUMBING)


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
