"""An environment that the user names, for a checkpoint that stores no spaces."""

from dataclasses import replace

from rlmodel_studio.environments.rollout import Environment, make_env
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.spaces.from_gym import as_space
from rlmodel_studio.spaces.known import known_spaces
from rlmodel_studio.spaces.model import Space


def with_env_spaces(checkpoint: Checkpoint, env: str) -> Checkpoint:
    """The checkpoint with this environment's spaces for each policy that has none saved."""
    lacking = [stored for stored in checkpoint.policies.values() if not stored.has_saved_spaces]
    if not lacking:
        return checkpoint
    options = checkpoint.env_options if env == checkpoint.env else {}
    observations, actions = known_spaces(env) or _spaces_of(Environment(env, options))
    given = {
        stored.id: replace(stored, observation_space=observations, action_space=actions, spaces_from=env)
        for stored in lacking
    }
    return replace(checkpoint, policies={**checkpoint.policies, **given})


def _spaces_of(environment: Environment) -> tuple[Space, Space]:
    env = make_env(environment)
    try:
        return as_space(env.observation_space), as_space(env.action_space)
    finally:
        env.close()
