"""Builds a policy whose weights have no names and whose algorithm is not named either: their sizes must tell it."""

from collections.abc import Callable
from dataclasses import replace

from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.refusals import Misfit, Unsupported
from rlmodel_studio.rllib.checkpoints.model import RllibPolicy
from rlmodel_studio.rllib.checkpoints.policy_state import FLAT_VECTOR, has_names

# One algorithm for each layout. A2C has that of A3C, APEX that of DQN, and TD3 that of DDPG.
_IN_A_VECTOR = ("PPO", "A3C", "PG", "DQN")
_IN_A_LIST = ("PPO", "DQN", "SAC", "DDPG")
# RLlib refused a key that the algorithm lacks, so one of these in the user's config rules out the others.
_KEYS_OF_DQN = {"hiddens", "dueling", "double_q", "num_atoms", "noisy"}


def of_any_algorithm(stored: RllibPolicy, build: Callable[[RllibPolicy], Policy]) -> Policy:
    algorithms = _possible_algorithms(stored)
    if not algorithms:
        return build(stored)
    errors = []
    for algorithm in algorithms:
        try:
            return build(replace(stored, algorithm=algorithm)).with_provenance(algorithm=None)
        except Unsupported as error:
            errors.append(error)
    if isinstance(errors[0], Misfit):
        raise Misfit(f"{errors[0]} for {algorithms[0]}. Nothing names its algorithm (tried: {', '.join(algorithms)})")
    raise errors[0]


def _possible_algorithms(stored: RllibPolicy) -> tuple[str, ...]:
    """Empty where the algorithm is known, or the tensors' names tell it, or there is no config to try it with."""
    is_flat = FLAT_VECTOR in stored.tensors
    if stored.algorithm or not stored.has_config or (has_names(stored.tensors) and not is_flat):
        return ()
    if stored.config.keys() & _KEYS_OF_DQN:
        return ("DQN",)
    return _IN_A_VECTOR if is_flat else _IN_A_LIST
