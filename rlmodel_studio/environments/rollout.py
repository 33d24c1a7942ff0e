"""Runs a policy in a gymnasium environment, or over recorded observations, through the NumPy network."""

import io
import os
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.source import Source
from rlmodel_studio.network.graph import next_state
from rlmodel_studio.network.numpy_run import NumpyRun
from rlmodel_studio.policy.agent import Agent, checked_leaf
from rlmodel_studio.policy.blueprint import TraceOptions
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.spaces.from_gym import as_space
from rlmodel_studio.spaces.model import Box, Space
from rlmodel_studio.spaces.structure import named_leaves, structure

MAX_EPISODE_STEPS = 30_000  # Some environments never end an episode.
_REPLAY_BATCH = 128
_SAMPLING_SEEDS = 2**32  # With the environment's own seed, both would draw the same numbers.

Arrays = dict[str, Array]
Recording = Arrays  # One episode: `obs` or `obs_<path>`, and `prev_reward`, with time as the first axis.


@dataclass(frozen=True)
class Environment:
    """A gymnasium environment's id, with the arguments to make it."""

    id: str
    options: dict[str, Any] = field(default_factory=dict)


def environment_for(checkpoint: Checkpoint, requested: str | None = None) -> Environment:
    """The environment that the user names, or else the checkpoint's own, which gets the options that it had."""
    if requested and requested != checkpoint.env:
        return Environment(requested)
    # gymnasium imports whatever stands before a colon, and a file must not be able to choose that.
    if not checkpoint.env or ":" in checkpoint.env:
        cause = "this checkpoint does not name a gymnasium environment"
        raise StudioError(checkpoint.path, cause, ("Give an environment's id with ", remedies.ENV, "."))
    return Environment(checkpoint.env, checkpoint.env_options)


def make_env(environment: Environment, render: bool = False) -> Any:
    """The gymnasium environment, which the caller closes. A retired version gives way to the current one."""
    import gymnasium

    options = {key: value for key, value in environment.options.items() if key != "render_mode"}

    def make(env_id: str, **rendering: str) -> Any:
        try:
            return gymnasium.make(env_id, disable_env_checker=True, **options, **rendering)
        except gymnasium.error.DeprecatedEnv:
            return gymnasium.make(env_id.rpartition("-v")[0], disable_env_checker=True, **options, **rendering)

    try:
        with warnings.catch_warnings(action="ignore"):
            env = make(environment.id)
            if render and "rgb_array" in env.metadata.get("render_modes", ()):
                env.close()
                # Frames are drawn in memory, so pygame needs neither a screen nor a sound card.
                os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", PYGAME_HIDE_SUPPORT_PROMPT="1")
                env = make(environment.id, render_mode="rgb_array")
    except Exception as error:  # An environment's constructor may raise anything.
        advice = "Give the id of an installed environment, or `my_module:MyEnv-v0` for one that your module registers."
        raise StudioError(environment.id, f"gymnasium cannot make this environment ({error})", advice) from error
    return env


@contextmanager
def open_env(environment: Environment, policy: Policy, render: bool = False) -> Iterator[Any]:
    """The gymnasium environment, if its spaces fit the policy's."""
    env = make_env(environment, render)
    try:
        _check_fit(env.spec.id, "observations", as_space(env.observation_space), policy.observation_space)
        _check_fit(env.spec.id, "actions", as_space(env.action_space), policy.action_space)
        yield env
    finally:
        env.close()


def _check_fit(env_id: str, kind: str, given: Space, taken: Space) -> None:
    if structure(given) != structure(taken):
        cause = f"its {kind} have {structure(given)}, but the policy's have {structure(taken)}"
        raise StudioError(env_id, cause, "Choose the environment that the policy trained on, with the same wrappers.")


@dataclass(frozen=True)
class Step:
    """The policy's inputs and outputs, each for a batch of one, and what the environment made of its action."""

    inputs: Arrays
    outputs: Arrays
    action: Any
    reward: float
    frame: Array | None  # What the environment looked like when the policy chose.
    is_last: bool  # The environment ended the episode.


class _RememberingRun(NumpyRun):
    """A run that keeps its last inputs and outputs."""

    def __call__(self, inputs: Mapping[str, Array]) -> Arrays:
        self.inputs, self.outputs = dict(inputs), super().__call__(inputs)
        return self.outputs


def run_episode(policy: Policy, env: Any, seed: int, sample: bool = False) -> Iterator[Step]:
    """The steps of one episode.

    The seed fixes the environment and the sampling. The episode is cut at MAX_EPISODE_STEPS.
    """
    run = _RememberingRun(policy.trace(TraceOptions(sample=sample)), policy.weights, seed + _SAMPLING_SEEDS)
    agent = Agent(run, policy.observation_space, policy.action_space)
    observation, reward = env.reset(seed=seed)[0], 0.0
    for _ in range(MAX_EPISODE_STEPS):
        frame = env.render() if env.render_mode == "rgb_array" else None
        action = agent.act(observation, reward)
        if not np.isfinite(run.outputs["action_dist_inputs"]).all():
            raise StudioError(policy.subject, "the policy's output is NaN or infinite", "Look at its weights' health.")
        # Copied, because an environment may write its next observation into the same array.
        inputs = {name: value.copy() for name, value in run.inputs.items() if not name.startswith("state_in_")}
        observation, reward, terminated, truncated, _ = env.step(action)
        yield Step(inputs, run.outputs, action, reward := float(reward), frame, terminated or truncated)
        if terminated or truncated:
            return


def record(policy: Policy, env: Any, steps: int, sample: bool = False) -> Iterator[Recording]:
    """Episodes with the seeds 0, 1, 2 and so on, until they have this many steps in all."""
    for seed in range(steps):
        inputs = [step.inputs for _, step in zip(range(steps), run_episode(policy, env, seed, sample), strict=False)]
        yield {name: np.concatenate([each[name] for each in inputs]) for name in inputs[0]}
        if (steps := steps - len(inputs)) <= 0:
            return


def read_recording(file: Source) -> Recording:
    try:
        with np.load(io.BytesIO(file.read()), allow_pickle=False) as archive:
            return {name: archive[name] for name in archive if name.startswith(("obs", "prev_reward"))}
    except (ValueError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        advice = "Record an episode with numpy.savez, as docs/analysis.md shows."
        raise StudioError(str(file), "this is not an .npz file of plain arrays", advice) from error


def replay(policy: Policy, recording: Recording) -> Iterator[tuple[Arrays, Arrays]]:
    """The outputs, and each layer's, for a stretch of steps at a time. A policy with memory carries its own state."""
    run = NumpyRun(policy.trace(TraceOptions()), policy.weights)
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
    state = run.network.initial_state
    stretch = 1 if state else _REPLAY_BATCH
    for start in range(0, lengths.pop(), stretch):
        with np.errstate(all="ignore"):
            outputs, layers = run.with_layers(
                state | {name: rows[start : start + stretch] for name, rows in inputs.items()}
            )
        state = next_state(outputs)
        yield outputs, layers
