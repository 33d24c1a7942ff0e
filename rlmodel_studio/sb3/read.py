"""Reads a saved agent, and the files of its run, as data."""

import base64
import re
from typing import Any

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.addresses import unpacked
from rlmodel_studio.files.agent_runs import (
    DATA,
    WEIGHTS,
    agent_data,
    agents_in,
    are_one_run,
    as_setting,
    plain_settings,
    timesteps_of,
    zoo_folder,
)
from rlmodel_studio.files.arrays import Array
from rlmodel_studio.files.data import reading
from rlmodel_studio.files.episode_logs import monitored_env
from rlmodel_studio.files.pickles import load_pickle, load_torch_stream, load_torch_zip
from rlmodel_studio.files.records import DamagedData, Record
from rlmodel_studio.files.source import Source
from rlmodel_studio.policy.stored_spaces import stored_space
from rlmodel_studio.sb3.families import algorithm_of
from rlmodel_studio.sb3.model import Sb3Checkpoint, Sb3Policy
from rlmodel_studio.sb3.normalizer import Evidence, Finding, by_leaf, find_normalizer, goal_space
from rlmodel_studio.sb3.zoo import Zoo
from rlmodel_studio.spaces.model import Box

_FROM_THE_ZOO = ("env_wrapper", "vec_env_wrapper", "frame_stack", "normalize", "n_timesteps")


def read_agent(agent: Source, notes: tuple[str, ...] = ()) -> Sb3Checkpoint:
    inside, run = unpacked(agent), agent.parent
    data = agent_data(inside)
    with reading(inside / DATA):
        observations, actions = (stored_space(_value(data, f"{kind}_space")) for kind in ("observation", "action"))
        policy_class, options = _value(data, "policy_class"), _value(data, "policy_kwargs") or {}
        if not (isinstance(policy_class, Record) and isinstance(options, dict)):
            raise DamagedData("it names no policy")
        seen, raw = by_leaf(_value(data, "_last_obs")), by_leaf(_value(data, "_last_original_obs"))
    zoo = Zoo.read(zoo_folder(run, agent.name) if run else None)
    goals = goal_space(seen) if isinstance(observations, Box) else None
    normalizers, timesteps, is_alone = Finding(), timesteps_of(data), run is None or are_one_run(agents_in(run))
    if space := goals or observations:
        lacks_raw = bool(timesteps) and data.get("_last_original_obs", "unsaved") is None
        evidence = Evidence(space, seen, raw, lacks_raw, "buffer_size" in data)
        normalizers = find_normalizer(agent, zoo, evidence, is_alone)
    config = plain_settings(data) | {"policy_class": policy_class.name, "policy_kwargs": as_setting(options)}
    config |= {key: zoo.config[key] for key in (*_FROM_THE_ZOO, "learning_rate", "clip_range") if key in zoo.config}
    release, algorithm = _release(inside), algorithm_of(policy_class.name, data)
    stored = Sb3Policy(
        framework="torch",
        config=config,
        model_config=as_setting(options),
        observation_space=observations,
        action_space=actions,
        tensors=_tensors(inside / WEIGHTS),
        release=release,
        algorithm=algorithm,
        class_name=policy_class.name,
        options=options,
        goal_space=goals,
        zoo=zoo,
        normalizers=normalizers,
    )
    return Sb3Checkpoint(
        source=agent,
        kind="algorithm",
        release=release,
        algorithm=algorithm,
        timesteps=timesteps,
        config=config,
        policies={stored.id: stored},
        notes=notes,
        has_strangers=not is_alone,
        env_id=zoo.env or (monitored_env(run) if run and is_alone else None),
        env_kwargs=zoo.env_kwargs,
    )


def _value(data: dict[str, Any], key: str) -> Any:
    """An entry of `data`. One that JSON cannot hold is a pickle, of which nothing runs."""
    value = data.get(key)
    if isinstance(value, dict) and ":serialized:" in value:
        return load_pickle(base64.b64decode(value[":serialized:"]))
    return value


def _release(inside: Source) -> str | None:
    file = inside / "_stable_baselines3_version"
    text = file.read(0, 40).decode(errors="replace").strip() if file.is_file() else ""
    return text if re.fullmatch(r"\d+\.\d+[\w.+]*", text) else None


def _tensors(file: Source) -> dict[str, Array]:
    content = file.read()
    if content.startswith(b"version https://git-lfs"):
        raise StudioError(str(file), "this is a Git LFS pointer, not the file", "Run `git lfs pull` to fetch it.")
    with reading(file):
        state = load_torch_zip(content) if content.startswith(b"PK") else load_torch_stream(content)
        if not all(isinstance(name, str) and isinstance(tensor, np.ndarray) for name, tensor in state.items()):
            raise DamagedData("it holds something other than tensors")
        return dict(state)
