"""Reads what only further training needs, and so a `Checkpoint` leaves out: optimizer state and the agents' spaces."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.data import is_pickle, read_data, reading
from rlmodel_studio.files.pickles import DataPickle
from rlmodel_studio.files.records import Record, fields
from rlmodel_studio.files.source import Source
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.stored_spaces import stored_space
from rlmodel_studio.rllib.checkpoints.locate import CONSTRUCTOR, state_file
from rlmodel_studio.rllib.checkpoints.model import RllibCheckpoint, RllibPolicy
from rlmodel_studio.rllib.checkpoints.modules import constructor
from rlmodel_studio.spaces.model import Dict, Space

_SOFT_OPTIMIZERS = ("policy", "qf", "qf_twin")  # in the order of the old stack's list
_BETA_2 = 0.999  # RLlib never changed TensorFlow's default
_MANY_STEPS = 100_000  # by then beta_2's power is 0 in float32, and Adam's correction is 1


@dataclass(frozen=True)
class Moments:
    """Adam's state for one weight."""

    steps: float
    first: Array
    second: Array


@dataclass
class SavedTraining:
    """What a checkpoint holds for training on, beside its weights."""

    optimizers: dict[str, Any] = field(default_factory=dict)  # by policy id, in whichever form they were saved
    kl_coeffs: dict[str, float] = field(default_factory=dict)
    agents: dict[Any, tuple[Space, Space]] = field(default_factory=dict)  # only the new stack saves them
    problem: str = ""


class _WithVariables(DataPickle):
    """A pickle reader that also takes the values of TensorFlow variables."""

    def call(self, function: Record, args: tuple[Any, ...]) -> Any:
        """An eager TensorFlow variable is pickled as the call of a `partial` that holds its value."""
        if function.name == "functools.partial" and isinstance(function.state, tuple) and len(function.state) > 2:
            return fields(function.state[2]).get("initial_value")
        return super().call(function, args)


def read_training(checkpoint: RllibCheckpoint) -> SavedTraining:
    """A damaged optimizer file costs only the optimizer state."""
    saved, source = SavedTraining(), checkpoint.source
    try:
        with reading(source):
            _read_agents(source, saved)
            _read_policies(source, list(checkpoint.policies), saved)
            _read_learner(source, list(checkpoint.policies), saved)
    except StudioError as error:
        saved.problem = error.cause
    return saved


def _read_policies(source: Source, ids: list[str], saved: SavedTraining) -> None:
    states: dict[str, Any] = {}
    if source.is_file():
        outer = fields(read_data(source))
        worker = outer.get("worker", outer.get("evaluator"))
        states = fields(
            fields(_WithVariables(worker).load() if isinstance(worker, memoryview) else worker).get("state")
        )
        last_results = fields(fields(fields(outer.get("train_exec_impl")).get("info")).get("learner"))
        for name, result in last_results.items():
            stats = fields(fields(result).get("learner_stats", result))
            saved.kl_coeffs |= {str(name): float(stats["cur_kl_coeff"])} if "cur_kl_coeff" in stats else {}
    for name in ids if source.is_dir() else ():
        if file := state_file(source / "policies" / name, "policy_state") or state_file(source, "policy_state"):
            states[name] = _WithVariables(file.read()).load() if is_pickle(file.read(0, 2)) else read_data(file)
    for name, state in states.items():
        saved.optimizers[str(name)] = fields(state).get("_optimizer_variables")
        if (coefficient := fields(state).get("current_kl_coeff")) is not None:
            saved.kl_coeffs[str(name)] = float(coefficient)


def _read_learner(source: Source, ids: list[str], saved: SavedTraining) -> None:
    if not source.is_dir():
        return
    files = (source / "learner" / "optimizer_state").children()
    named = {file.name.removesuffix(".pt"): read_data(file) for file in files if file.name.endswith(".pt")}
    if file := state_file(source / "learner_group" / "learner", "state"):
        named = fields(fields(read_data(file)).get("optimizer"))
    for name in ids:
        kinds = [kind for kind in ("default_optimizer", *_SOFT_OPTIMIZERS) if f"{name}_{kind}" in named]
        states = [fields(named[f"{name}_{kind}"]) for kind in kinds]
        if states:
            saved.optimizers[name] = [state["state"] if "module_id" in state else state for state in states]


def _read_agents(source: Source, saved: SavedTraining) -> None:
    for home in (source / "env_runner", source) if source.is_dir() else ():
        if (home / "env_to_module_connector" / CONSTRUCTOR).is_file():
            _, args, keywords = constructor(home / "env_to_module_connector")
            given = [*args, keywords.get("input_observation_space"), keywords.get("input_action_space")]
            observations, actions = stored_space(given[0]), stored_space(given[1])
            if isinstance(observations, Dict) and isinstance(actions, Dict):
                agents = [agent for agent in observations.parts if agent in actions.parts]
                saved.agents = {agent: (observations.parts[agent], actions.parts[agent]) for agent in agents}


def moments_by_role(saved: Any, policy: Policy, stored: RllibPolicy) -> dict[str, Moments]:
    """Adam's moments for each weight.

    In our layout. Empty unless the saved state is Adam's and fits the weights in number and in every shape.
    """
    try:
        if stored.framework == "torch":
            found = _torch_moments(saved, policy, stored)
        else:
            found = _graph_moments(saved, stored) if stored.framework == "tf" else _eager_moments(saved, policy, stored)
        if any(not m.first.shape == m.second.shape == stored.tensors[name].shape for name, m in found.items()):
            return {}
    except (LookupError, TypeError, ValueError, AttributeError):
        return {}
    return {
        binding.role: Moments(moments.steps, binding.to_ours(moments.first), binding.to_ours(moments.second))
        for binding in policy.bindings
        if binding.role and binding.use != "target" and (moments := found.get(binding.stored))
    }


def _torch_moments(optimizers: Sequence[Any], policy: Policy, stored: RllibPolicy) -> dict[str, Moments]:
    """The moments in a torch optimizer's state.

    torch numbers the parameters in the order of the state dict, without its buffers and second names.
    """
    roles = {binding.stored: binding.role or "" for binding in policy.bindings if binding.use in ("live", "unused")}
    first_names = dict.fromkeys(
        re.sub(r"(^|\.)(?:(cnn)s|(one_hot|flatten))\.(\d+)\.", r"\1\2\3_\4.", name) for name in stored.tensors
    )
    own = [name for name in first_names if name in roles]
    groups = [own + [binding.stored for binding in policy.bindings if binding.use == "target"]]
    if len(optimizers) > 1:
        critics = [[name for name in own if roles[name].startswith(part)] for part in ("q/", "twin_q/")]
        actor = [name for name in own if roles[name].startswith("policy/")]
        actor = actor or [name for name in own if name not in critics[0] + critics[1]]
        groups = [actor, *critics]
    found = {}
    for optimizer, names in zip(optimizers, groups, strict=False):
        numbers = [number for group in optimizer["param_groups"] for number in group["params"]]
        if len(numbers) not in (len(names), len([name for name in names if name in roles])):
            continue
        for number, name in zip(numbers, names, strict=False):
            if state := optimizer["state"].get(number):
                found[name] = Moments(
                    float(state["step"]), np.asarray(state["exp_avg"]), np.asarray(state["exp_avg_sq"])
                )
    return found


def _graph_moments(variables: Mapping[str, Array], stored: RllibPolicy) -> dict[str, Moments]:
    """The moments in a TensorFlow graph's variables.

    A slot is named after its weight, inside one more scope. TensorFlow keeps a power in place of the count.
    """
    variables = stored.tensors | dict(variables or {})
    power = next(iter([float(value) for name, value in variables.items() if "/beta2_power" in name]), 0.0)
    steps = max(round(math.log(power, _BETA_2)) - 1, 0) if 1e-30 < power < 1 else _MANY_STEPS
    slots = {name.removesuffix("/Adam"): name for name in variables if name.endswith("/Adam")}
    slots |= {name.partition("/")[2]: slot for name, slot in slots.items()}
    return {
        name: Moments(steps, variables[slots[name]], variables[f"{slots[name]}_1"])
        for name in stored.tensors
        if name in slots
    }


def _eager_moments(variables: Sequence[Array], policy: Policy, stored: RllibPolicy) -> dict[str, Moments]:
    """The moments in an eager TensorFlow optimizer's list.

    The count, then every first moment, then every second one, for the weights that had a gradient.
    """
    names = [binding.stored for binding in policy.bindings if binding.use == "live"]
    if not isinstance(variables, list) or len(variables) != 1 + 2 * len(names):
        return {}
    first, second = variables[1 : 1 + len(names)], variables[1 + len(names) :]
    if any((np.asarray(moment) < 0).any() for moment in second):
        return {}
    return {name: Moments(float(variables[0]), m, v) for name, m, v in zip(names, first, second, strict=True)}
