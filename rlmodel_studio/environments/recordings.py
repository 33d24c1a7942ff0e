"""Runs a policy over recorded observations, through the NumPy network."""

import io
import zipfile
import zlib
from collections.abc import Iterator

import numpy as np

from rlmodel_studio.environments.team import Playable
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.source import Source
from rlmodel_studio.network.graph import next_state
from rlmodel_studio.network.numpy_run import NumpyRun
from rlmodel_studio.policy.agent import Run, checked_leaf
from rlmodel_studio.policy.blueprint import TraceOptions
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.spaces.model import ACTION_MASK, Box
from rlmodel_studio.spaces.structure import named_leaves

_REPLAY_BATCH = 128

Arrays = dict[str, Array]
Recording = Arrays  # One episode: `obs` or `obs_<path>`, and `prev_reward`, with time as the first axis.


def read_recording(file: Source) -> Recording:
    try:
        with np.load(io.BytesIO(file.read()), allow_pickle=False) as archive:
            return {name: archive[name] for name in archive if name.startswith(("obs", ACTION_MASK, "prev_reward"))}
    except (ValueError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        advice = "Record an episode with numpy.savez, as docs/analysis.md shows."
        raise StudioError(str(file), "this is not an .npz file of plain arrays", advice) from error


def replay(policy: Policy, recording: Recording) -> Iterator[tuple[Arrays, Arrays]]:
    """The outputs, and each layer's, for a stretch of steps at a time. A policy with memory carries its own state."""
    run = NumpyRun(policy.trace(TraceOptions()), policy.weights)
    inputs, state = _inputs(policy, run, recording), run.network.initial_state
    stretch = 1 if state else _REPLAY_BATCH
    for start in range(0, len(next(iter(inputs.values()))), stretch):
        with np.errstate(all="ignore"):
            outputs, layers = run.with_layers(
                state | {name: rows[start : start + stretch] for name, rows in inputs.items()}
            )
        state = next_state(outputs)
        yield outputs, layers


def replayed_outputs(policy: Playable, recording: Recording) -> Iterator[Arrays]:
    """The outputs for a stretch of steps at a time, of a policy or of an export."""
    if isinstance(policy, Policy):
        yield from (outputs for outputs, _ in replay(policy, recording))
        return
    run = policy.run(False, None)
    inputs, state = _inputs(policy, run, recording), run.network.initial_state
    for step in range(len(next(iter(inputs.values())))):
        outputs = run(state | {name: rows[step : step + 1] for name, rows in inputs.items()})
        state = next_state(outputs)
        yield outputs


def _inputs(policy: Playable, run: Run, recording: Recording) -> Arrays:
    """What the network reads of the recording, checked."""
    observed = named_leaves("obs", policy.observation_space)
    needed = [leaf.name for leaf in observed] + (["prev_reward"] if "prev_reward" in run.network.inputs else [])
    lengths = {len(recording[name]) if name in recording and recording[name].ndim else 0 for name in needed}
    if len(lengths) > 1 or 0 in lengths:
        found = ", ".join(f"{name} {array.shape}" for name, array in recording.items()) or "none of them"
        cause = f"the policy needs {', '.join(needed)}, with a row for each step, but the recording has {found}"
        raise StudioError(policy.subject, cause, "Record an episode as docs/analysis.md shows.")
    inputs = {leaf.name: checked_leaf(leaf.name, recording[leaf.name], leaf.space, batched=True) for leaf in observed}
    if "prev_reward" in needed:
        rewards = checked_leaf("prev_reward", recording["prev_reward"], Box.unbounded(()), batched=True)
        inputs["prev_reward"] = rewards
    return inputs
