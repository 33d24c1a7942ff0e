"""What a checkpoint saved of a user's own connector, as data from which their code can make it again."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rlmodel_studio.errors import Advice
from rlmodel_studio.files.pickles import FUNCTION, record_dtype
from rlmodel_studio.files.records import PastLimit, Record
from rlmodel_studio.policy.provenance import Choice
from rlmodel_studio.policy.stored_spaces import is_space, stored_space
from rlmodel_studio.policy.traced_steps import Traced
from rlmodel_studio.rllib.checkpoints.plain import MAX_DEPTH, MAX_VALUES
from rlmodel_studio.rllib.checkpoints.saved_code import closure_values, function_slots
from rlmodel_studio.spaces.model import Space


@dataclass(frozen=True, eq=False)
class Recipe:
    """A connector's constructor arguments and state, as `as_data` gives them, and its place in its pipeline."""

    arguments: Any
    keywords: Any
    state: Any = None
    fault: str = ""  # why the arguments or the state cannot be given as data
    after: tuple[str, ...] = ()  # the names of the connectors before it, with the plumbing
    is_after_batching: bool = False  # whether RLlib has copied the observation into the batch before it
    # The pipeline's own. With several agents, each is a Dict by agent id.
    observation_space: Space | None = None
    action_space: Space | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Tracing:
    """What came of running the user's code for a connector or a preprocessor: a step, or the reason for none."""

    step: Traced | None = None
    fault: str = ""
    way_on: Advice = ()  # what the user can do about the fault
    takes: Space | None = None  # the space that goes into its pipeline
    note: str = ""
    questions: tuple[Choice, ...] = ()
    differs_by_agent: bool = False


class NotData(Exception):
    """A value is code or an object of a class. The text names it."""


def as_data(value: Any) -> Any:
    """A stored value with a mark on each part that JSON would not give back as it was. Spaces stay our own."""
    budget = iter(range(MAX_VALUES))

    def convert(part: Any, depth: int) -> Any:
        if depth > MAX_DEPTH or next(budget, None) is None:
            raise PastLimit("it is too large")
        if isinstance(part, np.generic):
            return {"$scalar": np.asarray(part)}
        if isinstance(part, bool | int | float | str | np.ndarray | None):
            return part
        if isinstance(part, list):
            return [convert(item, depth + 1) for item in part]
        if isinstance(part, dict):
            return {"$dict": [convert(list(pair), depth + 1) for pair in part.items()]}
        if isinstance(part, tuple | set | frozenset):
            return {"$tuple" if isinstance(part, tuple) else "$set": convert(list(part), depth)}
        if isinstance(part, Record) and part.name == "builtins.slice" and part.args:
            return {"$slice": convert(list(part.args), depth)}
        return _of_record(part)

    return convert(value, 0)


def _of_record(value: Any) -> Any:
    if not isinstance(value, Record):
        raise NotData(f"a value of the type {type(value).__name__}")
    if is_space(value):
        return stored_space(value)
    if value.args is not None and (dtype := record_dtype(value)) is not None:
        return {"$dtype": dtype.name}
    if value.name == "torch.device":
        return "cpu"
    if value.name == FUNCTION:
        name = str(function_slots(value).get("__qualname__", "<function>"))
        if not name.isidentifier() or closure_values(value):
            raise NotData(f"the function {name}")
        return {"$named": name}
    if value.args is not None:
        raise NotData(f"an object of the class {value.name}")
    return {"$named": value.name}
