"""The part of an upgrade that needs RLlib: write the checkpoint, restore it, compare. It has its own process."""

import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError, VerificationError
from rlmodel_studio.exports.episodes import unmasked_size
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.scratch import scratch_folder
from rlmodel_studio.rllib.upgrade.config_source import CONFIG_FILE, space_source
from rlmodel_studio.rllib.upgrade.plan import Plan, PlannedPolicy
from rlmodel_studio.rllib.upgrade.replay import Script, register_stand_in, replay, without_cluster
from rlmodel_studio.rllib.upgrade.report import REPORT_DATA, REPORT_TEXT, Upgraded
from rlmodel_studio.rllib.upgrade.writer import checkpoint_files, load_config
from rlmodel_studio.spaces.model import Discrete, Space
from rlmodel_studio.spaces.structure import leaves, named_leaves, nest, pick
from rlmodel_studio.spaces.text import parse_space

TOLERANCE = 1e-4  # of an output's largest value, or of 1 where that is smaller


@without_cluster()
def build(plan: Plan, progress: Callable[[float, str], None] = lambda *_: None) -> Upgraded:
    """The files of the upgrade.

    Raises VerificationError unless the files, restored by RLlib, act as the source does.
    """
    progress(0.5, "Building the algorithm")
    if plan.code:
        sys.path.insert(0, str(plan.code.path.parent))  # for what it imports from beside itself
    config, modules = load_config(plan)
    _check_environment(plan, config)
    first = next(iter(plan.policies.values()))
    agents = {agent: tuple(map(gym_space, pair)) for agent, pair in (plan.agents or {None: first.spaces}).items()}
    register_stand_in(agents)
    files = checkpoint_files(plan, config, modules)
    files |= {f"{name}.py": text.encode() for name, text in plan.sources.items()} | {CONFIG_FILE: plan.config.encode()}

    progress(0.75, "Restoring it, and comparing its actions")
    scripts = {
        name: script(policy.agent, policy.spaces[0], policy.numbers.episode) for name, policy in plan.policies.items()
    }
    with scratch_folder("checkpoint") as folder:
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        results = replay(folder, agents, scripts)
    largest = max(_compare(plan, name, policy, results[name]) for name, policy in plan.policies.items())

    report = replace(plan.report, largest_error=largest, files=sorted([*files, REPORT_DATA, REPORT_TEXT]))
    texts = {REPORT_DATA: json.dumps(report.data(), indent=2), REPORT_TEXT: str(report)}
    return Upgraded(files | {name: f"{text}\n".encode(errors="replace") for name, text in texts.items()}, report)


def gym_space(space: Space) -> Any:
    return eval(space_source(space), {"spaces": gymnasium.spaces, "np": np})  # our own text, as config.py has it


def script(agent: Any, space: Space, episode: Mapping[str, Array]) -> Script:
    """An observation that the network never reads is not among the test vectors, and may be anything."""
    found, steps = named_leaves("obs", space), len(episode["action_dist_inputs"])
    columns = {
        leaf.path: episode.get(leaf.name, np.zeros((steps, *leaf.space.shape), leaf.space.dtype)) for leaf in found
    }
    observations = [nest(space, {path: column[time] for path, column in columns.items()}) for time in range(steps)]
    return Script(agent, observations, episode.get("prev_reward", np.zeros(steps)).tolist())


def differences(result: Mapping[str, Any], episode: Mapping[str, Array], actions: Space) -> dict[str, float]:
    """The largest difference in each output that both have, as a share of its size."""
    found = {name: values for name, values in result.items() if name in episode and name != "action"}
    found |= {
        leaf.name: [pick(action, leaf.path) for action in result["action"]] for leaf in named_leaves("action", actions)
    }
    errors = {}
    for name, values in found.items():
        given, expected = np.ravel(values).astype(float), episode[name].ravel().astype(float)
        is_comparable = given.shape == expected.shape and np.isfinite(given).all()
        # A masked logit is so large that, as the size of all, it would hide any difference in the others.
        sizes = np.maximum(np.abs(expected), max(unmasked_size(expected), 1))
        errors[name] = float((np.abs(given - expected) / sizes).max()) if is_comparable else np.inf
    return errors


def _compare(plan: Plan, name: str, policy: PlannedPolicy, result: Mapping[str, Any]) -> float:
    errors = differences(result, policy.numbers.episode, policy.spaces[1])
    worst = max(errors, key=lambda output: errors[output])
    if errors[worst] > TOLERANCE:
        cause = f"once restored, the {worst} of {name} differs from the source's by {errors[worst]:.2g}"
        raise VerificationError(plan.subject, cause, "Nothing was written. Please report this; `export` still works.")
    return errors[worst]


def _check_environment(plan: Plan, config: Any) -> None:
    """Where the environment can be made here, and the user chose it or gymnasium has it, its spaces must fit."""
    from ray.rllib.env.env_context import EnvContext
    from ray.tune.registry import ENV_CREATOR, _global_registry

    env, context = config.env, EnvContext(config.env_config, worker_index=0)
    if plan.agents or not (callable(env) or _global_registry.contains(ENV_CREATOR, env) or env in gymnasium.registry):
        return
    try:
        if callable(env) or _global_registry.contains(ENV_CREATOR, env):
            made = (env if callable(env) else _global_registry.get(ENV_CREATOR, env))(context)
        else:
            made = gymnasium.make(env)  # without env_config, which is the file's and may name paths
        spaces = [parse_space(str(space)) for space in (made.observation_space, made.action_space)]
        made.close()
    except Exception as error:
        plan.report.note(f"The environment could not be made here, so its spaces are unchecked: {error!r:.200}")
        return
    for own, given in zip(next(iter(plan.policies.values())).spaces, spaces, strict=True):
        if _outline(own) != _outline(given):
            text = f"the environment has the space {given}, but the policy was trained on {own}"
            if callable(env) or not config.env_config:
                raise StudioError(
                    plan.subject,
                    text,
                    (
                        "Define the environment with its wrappers as `env` in a file, and give that with ",
                        remedies.UPGRADE_CODE,
                        ".",
                    ),
                )
            plan.report.note(f"Without its env_config, {text}.")


def _outline(space: Space) -> list[Any]:
    return [(path, leaf.n if isinstance(leaf, Discrete) else leaf.shape) for path, leaf in leaves(space)]
