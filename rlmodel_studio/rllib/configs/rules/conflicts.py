"""Settings that contradict each other."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from rlmodel_studio.rllib.configs.nodes import ConfigTable, Items, Scalar, options, plain
from rlmodel_studio.rllib.configs.rules.review import Review, closest, module_specs
from rlmodel_studio.rllib.configs.script.values import Function
from rlmodel_studio.rllib.configs.settings import Given

_RAISES = "RLlib raises at the start"


def check_conflicts(review: Review) -> None:
    settings = review.settings
    _memory(review)
    if not settings.parent:
        _policies(review)
        if not settings.custom:
            _minibatch(review)
            _fragments(review)
            _impala_minibatch(review)
            _pairs(review)


def _trials(review: Review, *names: str) -> Iterator[tuple[Any, ...]]:
    """The combinations of the keys' values, where all are numbers."""
    values = ([v for v in review.settings.values(name) if isinstance(v, int | float) and v >= 0] for name in names)
    return itertools.islice(itertools.product(*values), 1000)


def _first(review: Review, *names: str) -> Given | None:
    return next(filter(None, map(review.settings.find, names)), None)


def _batch_key(review: Review) -> str:
    per_learner = "train_batch_size_per_learner"
    uses_it = review.settings.stack != "old" and review.settings.values(per_learner) != [None]
    return per_learner if review.algorithm.key(per_learner) and uses_it else "train_batch_size"


def _minibatch(review: Review) -> None:
    settings, batch_key = review.settings, _batch_key(review)
    given = _first(review, "minibatch_size", batch_key)
    if (
        review.algorithm.name != "PPO"
        or not given
        or settings.find("mini_batch_size_per_learner") is not settings.find("minibatch_size")
    ):
        return
    small = given.name if given.key == settings.key("minibatch_size") else settings.key("minibatch_size")
    for size, batch in _trials(review, "minibatch_size", batch_key):
        if size > batch > 0:
            searched = len(settings.values("minibatch_size")) + len(settings.values(batch_key)) > 2
            effect = "that trial fails at its start" if searched else _RAISES
            node = next((n for n in options(given.entry.node) if plain(n) == size), None)
            edits = review.edit.set_value(given.entry, batch, node) if node and given.name == small else None
            message = f"{small} ({size}) is larger than {batch_key} ({batch}); {effect}."
            review.add("conflict", given, message, f"Keep {small} at or below {batch}, or enlarge the batch.", edits)
            return


def _impala_minibatch(review: Review) -> None:
    given = review.settings.changed("minibatch_size")
    if given and review.algorithm.name in ("IMPALA", "APPO") and review.settings.flags[1] is True:
        for size, length in _trials(review, "minibatch_size", "rollout_fragment_length"):
            if length and size % length:
                message = f"{given.name} ({size}) is not a multiple of rollout_fragment_length ({length}); {_RAISES}."
                review.add("conflict", given, message, f"Give a multiple of {length}.")
                return
        for size, batch, learners in _trials(review, "minibatch_size", _batch_key(review), "num_learners"):
            if size > batch * max(learners, 1) > 0:
                message = f"{given.name} ({size}) is larger than the batch ({batch * max(learners, 1)}); {_RAISES}."
                review.add("conflict", given, message, "Make it smaller, or enlarge the batch.")
                return


def _fragments(review: Review) -> None:
    settings, name, number = review.settings, review.algorithm.name, review.release.number
    given, batch_key = settings.find("rollout_fragment_length"), _batch_key(review)
    if not given:
        return
    auto = review.edit.set_value(given.entry, "auto")
    if (name == "PPO" and number >= (2, 9)) or (name in ("A2C", "PG") and number >= (2, 2)):
        learners = settings.value("num_learners") if batch_key != "train_batch_size" else 1
        names = ("rollout_fragment_length", "num_env_runners", "num_envs_per_env_runner", batch_key)
        for length, runners, envs, batch in _trials(review, *names) if isinstance(learners, int) else ():
            step, batch = length * max(runners, 1) * envs, batch * max(learners, 1)
            if step and batch and (collected := math.ceil(batch / step) * step) > 1.1 * batch:
                message = f"Fragments come {step} steps at a time, which gives {collected}, not {batch}; {_RAISES}."
                review.add("conflict", given, message, f"Set it to {review.code('auto')}.", auto)
                return
    if name in ("DQN", "SAC") and number >= (2, 2):
        for length, steps in _trials(review, "rollout_fragment_length", "n_step"):
            if length < steps:
                message = f"Fragments of {length} steps are shorter than n_step ({steps}); {_RAISES}."
                review.add("conflict", given, message, f"Set it to {review.code('auto')}.", auto)
                return


def _pairs(review: Review) -> None:
    settings, edit, value = review.settings, review.edit, review.settings.value
    gae = settings.find("use_gae") if review.algorithm.name == "PPO" else None
    if gae and value("use_gae") is False and value("batch_mode") == "truncate_episodes":
        edits = edit.move(settings, {"batch_mode": edit.new("complete_episodes")})
        message = f"Without GAE, PPO needs whole episodes, but batch_mode is truncate_episodes; {_RAISES}."
        review.add("conflict", gae, message, "Set batch_mode to complete_episodes.", edits)
    parallel, runners = settings.find("evaluation_parallel_to_training"), settings.key("evaluation_num_env_runners")
    has_none = value(runners) == 0 and not settings.changed("num_offline_eval_runners")
    if parallel and value("evaluation_parallel_to_training") is True and has_none:
        effect = "RLlib turns it off" if review.release.strict else _RAISES
        message = f"Evaluating in parallel needs an evaluation worker, and there is none; {effect}."
        edits = edit.move(settings, {runners: edit.new(1)})
        review.add("conflict", parallel, message, f"Set {runners} to 1 or more.", edits)
    duration = settings.find("evaluation_duration")
    if duration and value("evaluation_duration") == "auto" and value("evaluation_parallel_to_training") is False:
        message = f"An automatic duration lasts as long as a training step, so it must run in parallel; {_RAISES}."
        review.add("conflict", duration, message, "Give a number, or set evaluation_parallel_to_training.")
    low, high, bound = value("v_min"), value("v_max"), _first(review, "v_min", "v_max")
    if bound and isinstance(low, int | float) and isinstance(high, int | float) and low >= high:
        message = f"v_min ({low}) is not below v_max ({high}), so the atoms span no range of returns."
        review.add("conflict", bound, message, "Give the lowest and the highest return to expect.")


def _memory(review: Review) -> None:
    for scope in review.model_scopes() if review.settings.stack == "old" else ():
        given = scope.find("use_attention")
        if given and scope.value("use_lstm") is True and scope.value("use_attention") is True:
            message = f"use_lstm and use_attention are both on, and a model can have only one; {_RAISES}."
            review.add("conflict", given, message, "Turn one of them off.", review.edit.set_value(given.entry, False))


def _policies(review: Review) -> None:
    settings = review.settings
    known = settings.policies
    if known is None:
        return
    listed = f"one of the policies ({', '.join(list(known)[:8])})"
    trained = settings.find("policies_to_train")
    if trained and isinstance(trained.entry.node, Items) and trained.entry.certain:
        effect = _RAISES if review.release.number >= (1, 13) else "nothing trains under that id"
        for item in trained.entry.node.items:
            if isinstance(item, Scalar) and str(item.value) not in known:
                _unknown_policy(review, trained, item, f"is not {listed}; {effect}")
    elif trained and isinstance(plain(trained.entry.node), str) and isinstance(trained.entry.node, Scalar):
        edits = review.edit.set_value(trained.entry, [trained.entry.node.value])
        review.add("type", trained, "policies_to_train must be a list of ids, not one id.", "Put it in a list.", edits)
    mapping = settings.find("policy_mapping_fn")
    # Callbacks may add policies while training runs, as self-play does.
    may_grow = settings.changed("callbacks") or "add_policy" in settings.config.names_read
    if mapping and mapping.entry.certain and isinstance(mapping.entry.node, Function) and not may_grow:
        for item in mapping.entry.node.results:
            if isinstance(item.value, str) and item.value not in known:
                _unknown_policy(review, mapping, item, f"is not {listed}; RLlib raises when an agent is mapped to it")
    policies = settings.find("policies")
    # A YAML or JSON file cannot hold a function, so the script that loads it adds one.
    is_whole = not (settings.open or settings.strays or settings.is_saved) and review.edit.language == "python"
    if policies and is_whole and not mapping and len(known) > 1 and "default_policy" not in known:
        message = "There is no policy_mapping_fn, so every agent maps to default_policy, which does not exist."
        review.add("conflict", policies, message, "Add a policy_mapping_fn that gives each agent's policy id.")
    overrides, specs = settings.find("algorithm_config_overrides_per_module"), settings.find("rl_module_spec")
    if overrides and isinstance(overrides.entry.node, ConfigTable):
        modules = module_specs(specs.entry.node) if specs and plain(specs.entry.node) is not None else {}
        for entry in overrides.entry.node.live() if modules is not None and not may_grow else ():
            if entry.key not in known and f"{entry.key}." not in (modules or {}):
                given = Given(entry, entry.key, f"{overrides.path}.{entry.key}", entry.key)
                meant = closest(entry.key, known, 0.6)
                message = f"{entry.key!r} is not {listed}, so its overrides apply to nothing."
                edits = review.edit.rename(entry, meant) if meant else None
                review.add("conflict", given, message, f"Write {meant}." if meant else "Use a policy's id.", edits)


def _unknown_policy(review: Review, given: Given, item: Scalar, problem: str) -> None:
    meant = closest(str(item.value), review.settings.policies or (), 0.6)
    edits = review.edit.set_value(given.entry, meant, item) if meant else None
    fix = f"Write {review.code(meant)}." if meant else "Add that policy, or use one of those ids."
    review.add("conflict", given, f"{review.code(item.value)} {problem}.", fix, edits)
