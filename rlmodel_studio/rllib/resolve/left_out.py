"""Parts of the way from the environment to the network that the files do not hold, and that the caller may take on."""

import numpy as np

from rlmodel_studio.policy.blueprint import ObservationStep
from rlmodel_studio.policy.filters import FilterState, Normalize
from rlmodel_studio.rllib.resolve.facts import Facts
from rlmodel_studio.spaces.model import Box

_WHOLE_TO_WITHIN = 0.01  # a running mean of millions of values has lost some digits


def leave_to_caller(facts: Facts, what: str, work: str = "") -> None:
    """Asks whether to export without this piece of the user's code."""
    work = work or f"apply {what} yourself, before giving the observation"
    cause = f"it ran behind {what}, which is not known and whose code is not run"
    facts.choose("connectors", cause, {"skip": f"export the rest, and {work}"})
    facts.left_to_caller.append(f"{work[0].upper()}{work[1:]}.")


def filter_steps(facts: Facts, state: FilterState | None) -> list[ObservationStep]:
    """The step of a MeanStdFilter. If its statistics are lost, it asks whether to go without."""
    if not facts.stored.tensors:
        return []
    if state is None or not any(stats.count for stats in state.stats):
        cause = "it was trained behind a MeanStdFilter whose statistics are not in the checkpoint"
        options = {"none": "leave the filter out, and give observations that are already normalised"}
        facts.choose("filter", cause, options)
        return []
    keeps_dtype = not facts.before(1, 10) or _has_typed_placeholder(facts)
    if keeps_dtype:
        _ask_whether_integers(facts, state)
    return [Normalize(state, 1e-8 if facts.before(1, 10) else 1e-6, keeps_dtype)]


def _ask_whether_integers(facts: Facts, state: FilterState) -> None:
    """Asks for the type of a Box whose values added up to whole numbers. An old gym prints `Box(5,)`, with no dtype."""
    space, stats = facts.observations, state.stats[0]
    if not (isinstance(space, Box) and space.dtype.kind == "f" and not space.bounds_known):
        return
    sums = stats.mean * stats.count
    if np.allclose(sums, np.rint(sums), rtol=0, atol=_WHOLE_TO_WITHIN):
        cause = (
            "its filter saw only whole numbers, and it truncated its result if their type was an integer one; "
            f"for that, give the space with its dtype, as in Box(0, 9, {space.shape}, int64)"
        )
        facts.choose("dtype", cause, {"floats": "their type was a float one"})


def _has_typed_placeholder(facts: Facts) -> bool:
    """Whether the filter's floats were fed into a placeholder of the observation's own dtype, which casts them back."""
    is_graph = facts.stored.framework == "tf"
    return is_graph and not facts.before(1, 1) and bool(facts.setting("_use_trajectory_view_api", True))
