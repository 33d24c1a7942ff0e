"""The one way in: a path of any kind to a `Checkpoint`."""

import os
from collections.abc import Callable
from dataclasses import replace

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.addresses import open_source
from rlmodel_studio.files.source import Source
from rlmodel_studio.rllib.checkpoints.components import read_component_tree, read_module_folder
from rlmodel_studio.rllib.checkpoints.locate import Layout, Location, locate, state_file
from rlmodel_studio.rllib.checkpoints.model import RllibCheckpoint, RllibPolicy
from rlmodel_studio.rllib.checkpoints.policy_folders import read_algorithm_folder, read_policy_file
from rlmodel_studio.rllib.checkpoints.single_file import read_single_file
from rlmodel_studio.spaces.known import known_spaces

_READERS: dict[Layout, Callable[[Source], RllibCheckpoint]] = {
    "single file": read_single_file,
    "policy folders": read_algorithm_folder,
    "component tree": read_component_tree,
    "policy": read_policy_file,
    "module": read_module_folder,
}


def read_checkpoint(path: str | os.PathLike[str] | Source) -> RllibCheckpoint:
    location = locate(path if isinstance(path, Source) else open_source(path))
    checkpoint = _READERS[location.layout](location.source)
    if file := _left_by_another_save(location, checkpoint):
        checkpoint = read_policy_file(file)  # the config and filters around it are not its own
    policies, notes = checkpoint.policies, [*checkpoint.notes, *([location.note] if location.note else [])]
    if not policies:
        raise StudioError(checkpoint.path, "this checkpoint holds no policy", "Copy the whole checkpoint again.")
    if location.policy in policies and len(policies) > 1:
        notes.append(f"Only {location.policy} is shown; the checkpoint around it holds {len(policies)} policies.")
        policies = {location.policy: policies[location.policy]}
    policies = {name: with_known_spaces(policy, checkpoint.env) for name, policy in policies.items()}
    return replace(checkpoint, policies=policies, notes=tuple(notes))


def _left_by_another_save(location: Location, checkpoint: RllibCheckpoint) -> Source | None:
    """The file of the policy that the path pointed to, if the checkpoint around it does not list that policy."""
    if location.layout != "policy folders" or location.policy is None or location.policy in checkpoint.policies:
        return None
    return state_file(location.source / "policies" / location.policy, "policy_state")


def with_known_spaces(policy: RllibPolicy, env: object) -> RllibPolicy:
    """Fills in the spaces of a well-known environment, where none are stored."""
    spaces = None if policy.observation_space and policy.action_space else known_spaces(env)
    if spaces is None:
        return policy
    observations, actions = policy.observation_space or spaces[0], policy.action_space or spaces[1]
    return replace(policy, observation_space=observations, action_space=actions, spaces_from=str(env))
