"""One name for each main metric, whichever release, API stack and algorithm logged it.

The metric of a policy other than the default one carries that policy's id, as in `entropy@red`.
"""

import re
from functools import lru_cache
from typing import NamedTuple

ITERATION, TIMESTAMP, DONE, PID = "training_iteration", "timestamp", "done", "pid"
STEPS, TIME, RETURN, LENGTH = "steps", "time_total_s", "return", "length"
HIGHEST_RETURN, LOWEST_RETURN, EVALUATION_RETURN = "return_max", "return_min", "evaluation_return"
ENTROPY, KL, EXPLAINED_VARIANCE = "entropy", "kl", "explained_variance"
POLICY_LOSS, VALUE_LOSS, TOTAL_LOSS = "policy_loss", "value_loss", "total_loss"
Q_LOSS, Q_MEAN, TD_ERROR, ALPHA = "q_loss", "q_mean", "td_error", "alpha"

_DEFAULT_POLICIES = (None, "default_policy", "default")
_SAMPLERS = ("env_runners/", "", "sampler_results/", "env_runner_results/")


def _sampled(*names: str, below: str = "") -> tuple[str, ...]:
    return tuple(f"{below}{sampler}{name}" for name in names for sampler in _SAMPLERS)


class _Metric(NamedTuple):
    title: str
    logged_as: tuple[str, ...]  # Where a log has several of these, the first counts.


_OF_TRIAL = {
    RETURN: _Metric("Return", _sampled("episode_return_mean", "episode_reward_mean")),
    HIGHEST_RETURN: _Metric("Highest episode return", _sampled("episode_return_max", "episode_reward_max")),
    LOWEST_RETURN: _Metric("Lowest episode return", _sampled("episode_return_min", "episode_reward_min")),
    EVALUATION_RETURN: _Metric(
        "Evaluation return", _sampled("episode_return_mean", "episode_reward_mean", below="evaluation/")
    ),
    LENGTH: _Metric("Episode length", _sampled("episode_len_mean")),
    STEPS: _Metric(
        "Steps", ("num_env_steps_sampled_lifetime", "timesteps_total", "env_runners/num_env_steps_sampled_lifetime")
    ),
    **{name: _Metric(name, (name,)) for name in (ITERATION, TIMESTAMP, TIME, DONE, PID)},
}
_OF_LEARNER = {
    ENTROPY: _Metric("Entropy", ("entropy", "policy_entropy")),
    KL: _Metric("KL divergence", ("mean_kl_loss", "kl", "kl_divergence", "KL")),
    POLICY_LOSS: _Metric("Policy loss", ("policy_loss", "pi_loss", "actor_loss")),
    VALUE_LOSS: _Metric("Value loss", ("vf_loss",)),
    TOTAL_LOSS: _Metric("Total loss", ("total_loss",)),
    EXPLAINED_VARIANCE: _Metric("Explained variance", ("vf_explained_var",)),
    Q_LOSS: _Metric("Q loss", ("qf_loss", "critic_loss")),
    Q_MEAN: _Metric("Mean Q", ("qf_mean", "mean_q")),
    TD_ERROR: _Metric("TD error", ("td_error_mean", "mean_td_error")),
    ALPHA: _Metric("Alpha", ("alpha_value",)),
    "learning_rate": _Metric("Learning rate", ("default_optimizer_learning_rate", "cur_lr")),
    "gradient_norm": _Metric("Gradient norm", ("gradients_default_optimizer_global_norm", "grad_gnorm")),
}
_LEARNER_KEY = re.compile(
    r"(?:learners|learner_results|info/learner|info)(?:/(?!learner_stats/)([^/]+))??(?:/learner_stats)?/([^/]+)"
)
_POLICY_RETURN = re.compile(
    r"(?:env_runners/|sampler_results/|env_runner_results/)?(?:policy_reward_mean|module_episode_returns?_mean)/(.+)"
)


def _ranked(metrics: dict[str, _Metric]) -> dict[str, tuple[str, int]]:
    return {logged: (name, rank) for name, each in metrics.items() for rank, logged in enumerate(each.logged_as)}


_TRIAL_NAMES, _LEARNER_NAMES = _ranked(_OF_TRIAL), _ranked(_OF_LEARNER)


@lru_cache(maxsize=2**14)
def ranked_common_name(logged: str) -> tuple[str, int] | None:
    """The common name of a logged metric, and its rank among the logged names that share it. None if it has none."""
    if logged in _TRIAL_NAMES:
        return _TRIAL_NAMES[logged]
    if (found := _POLICY_RETURN.fullmatch(logged)) and found[1] not in _DEFAULT_POLICIES:
        return of_policy(RETURN, found[1]), 0
    found = _LEARNER_KEY.fullmatch(logged)
    if found and found[2] in _LEARNER_NAMES and found[1] not in ("__all__", "__all_modules__"):
        name, rank = _LEARNER_NAMES[found[2]]
        return of_policy(name, "" if found[1] in _DEFAULT_POLICIES else found[1]), rank
    return None


def common_name(metric: str) -> str:
    """The name that a metric has in every release, or else its own."""
    ranked = ranked_common_name(metric)
    return ranked[0] if ranked else metric


def of_policy(metric: str, policy: str) -> str:
    return f"{metric}@{policy}" if policy else metric


def split_policy(metric: str) -> tuple[str, str]:
    """A common name without its policy, and that policy's id. The id is empty for the default policy."""
    name, _, policy = metric.partition("@")
    return (name, policy) if name == RETURN or name in _OF_LEARNER else (metric, "")


def is_main(metric: str) -> bool:
    """Whether this is a common name. Those metrics are read of every trial."""
    return metric in _OF_TRIAL or split_policy(metric)[0] in _OF_LEARNER or split_policy(metric)[0] == RETURN


def is_learners(metric: str) -> bool:
    return split_policy(metric)[0] in _OF_LEARNER


def metric_title(metric: str) -> str:
    name, policy = split_policy(metric)
    known = _OF_TRIAL.get(name) or _OF_LEARNER.get(name)
    if known is None:
        return metric
    return f"{known.title} · {policy}" if policy else known.title
