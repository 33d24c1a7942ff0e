"""Puts the resolved parts together."""

import re
from collections.abc import Iterator, Sequence

from rlmodel_studio.checkpoint.identify import algorithm_from_names
from rlmodel_studio.policy.refusals import Unsupported
from rlmodel_studio.policy.resolve.facts import Facts
from rlmodel_studio.policy.resolve.new_models import new_architectures
from rlmodel_studio.policy.resolve.old_models import old_architectures
from rlmodel_studio.policy.resolve.sampling import finishing, observation_steps, reward_limit
from rlmodel_studio.policy.spec import (
    Actions,
    Architecture,
    Custom,
    DenseActorCritic,
    ModelSpec,
    Module,
    QNetwork,
    SoftActorCritic,
)
from rlmodel_studio.spaces.model import Box, Discrete, MultiDiscrete, OtherSpace
from rlmodel_studio.spaces.structure import leaves, walk_space

# Exploration classes that choose the action in a way of their own even when exploration is off.
_OWN_ACTION_CHOICE = ("SlateEpsilonGreedy", "SlateSoftQ", "ThompsonSampling", "UpperConfidenceBound")


def candidate_specs(facts: Facts) -> Iterator[ModelSpec]:
    """The spec that the config describes, then any other that only the weights can rule in or out."""
    return specs_around(facts, list((new_architectures if facts.stored.stack == "new" else old_architectures)(facts)))


def specs_around(facts: Facts, architectures: Sequence[Architecture]) -> Iterator[ModelSpec]:
    """Each architecture, with what lay between it and the environment."""
    stored = facts.stored
    space, steps = observation_steps(facts)
    for part in (space, facts.actions):
        for _, leaf in walk_space(part):
            if isinstance(leaf, OtherSpace):
                raise Unsupported(f"{leaf.name} spaces are not implemented")
    actions = _actions(facts, architectures[0])
    _note_surroundings(facts)
    for architecture in architectures:
        yield ModelSpec(
            framework=stored.framework,
            observation_space=space,
            action_space=facts.actions,
            steps=steps,
            architecture=architecture,
            actions=actions,
            reward_limit=reward_limit(facts),
            assumptions=tuple(facts.assumptions),
            left_to_caller=tuple(facts.left_to_caller),
            choices=tuple(facts.choices.values()),
        )


def _actions(facts: Facts, architecture: Architecture) -> Actions:
    family = architecture.family if isinstance(architecture, Module | Custom) else None
    if isinstance(architecture, QNetwork) or family == "q":
        if not isinstance(facts.actions, Discrete):
            raise Unsupported(f"DQN needs a Discrete action space, not {facts.actions}")
        return Actions("greedy")
    is_dense = isinstance(architecture, DenseActorCritic) or family == "direct"
    is_soft = isinstance(architecture, SoftActorCritic) or (
        isinstance(architecture, DenseActorCritic) and architecture.soft
    )
    is_soft |= family == "soft" and facts.stored.stack == "old"
    finish = finishing(facts, normalizes_by_default=is_soft)
    if family == "soft" and not is_soft:  # its deterministic action is the bare mean, though its samples are squashed
        return Actions(squash_sample=True, log_std_range=(-5, 2), finish=finish)
    if is_soft and isinstance(facts.actions, Box) and facts.setting("normalize_actions", True):
        if facts.setting("_use_beta_distribution", False):
            raise Unsupported("the option _use_beta_distribution is not implemented")
        lowest = -20 if facts.before(1, 4) else -5
        return Actions(squash_mean=True, squash_sample=True, log_std_range=(lowest, 2), finish=finish)
    if is_dense and not is_soft:
        return Actions("direct", finish=finish)
    return Actions(finish=finish, shifts_integers=not facts.before(1, 13))


def _note_surroundings(facts: Facts) -> None:
    """What may have changed the action from outside the network."""
    stored, exploration = facts.stored, facts.config.get("exploration_config")
    if isinstance(exploration, dict) and str(exploration.get("type")).endswith(_OWN_ACTION_CHOICE):
        raise Unsupported(f"the exploration type {exploration['type']} is not implemented")
    if not stored.tensors:
        return
    is_built_in = "." not in stored.class_name or stored.class_name.startswith(("ray.", "types.", "abc."))
    if stored.stack == "old" and stored.class_name and not (is_built_in and algorithm_from_names([stored.class_name])):
        facts.note(
            f"The policy class {stored.class_name} is not RLlib's own; it is taken to choose actions as its base does."
        )
    if re.search(r"^ALE/|NoFrameskip|Deterministic-v\d", str(facts.config.get("env"))):
        facts.note("Observations are those after RLlib's Atari wrappers, which belong to the environment.")
    for _, leaf in leaves(facts.actions):
        if (isinstance(leaf, Discrete) and leaf.start) or (isinstance(leaf, MultiDiscrete) and any(leaf.starts)):
            facts.note("RLlib ignores the `start` of a discrete action space, so actions count from 0, as in training.")
