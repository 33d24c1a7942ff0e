"""Keys whose meaning did not survive as it was: some become other keys, and today's stack reads none of the rest."""

from typing import Any

from rlmodel_studio.rllib.releases.renames import REMOVED
from rlmodel_studio.rllib.resolve.facts import setting

# A conversion gives today's keys for an old one, which it may have read along with others.
Converted = dict[str, dict[str, Any]]

# Today's config still has these, for the old API stack.
OLD_STACK_ONLY = frozenset(
    """
    _deterministic_loss _disable_action_flattening _disable_initialize_loss_from_dummy_batch _disable_preprocessor_api
    _fake_gpus _is_atari _lr_vf _separate_vf_optimizer _tf_policy_handles_more_than_one_loss _use_beta_distribution
    adam_epsilon clip_rewards compress_observations decay eager_max_retraces eager_tracing enable_tf1_exec_eagerly
    entropy_coeff_schedule exploration_config export_native_model_files fake_sampler hiddens local_tf_session_args
    lr_schedule minibatch_buffer_size momentum noisy num_gpus num_multi_gpu_tower_stacks observation_fn
    off_policy_estimation_methods opt_type optimization optimizer policy_map_capacity policy_states_are_swappable
    preprocessor_pref remote_env_batch_wait_ms remote_worker_envs render_env replay_buffer_num_slots replay_proportion
    replay_sequence_length sample_collector sigma0 simple_optimizer store_buffer_in_checkpoints tf_session_args vtrace
    before_learn_on_batch
    """.split()  # noqa: SIM905 - a list of sixty strings would take sixty lines
)
_BUFFER_KEYS = {
    "capacity": ("buffer_size", "capacity"),
    "alpha": ("prioritized_replay_alpha", "alpha"),
    "beta": ("prioritized_replay_beta", "beta"),
}
_LEARNING_RATES = {"actor": "actor_lr", "critic": "critic_lr", "entropy": "alpha_lr"}


def why_dropped(key: str, is_known: bool) -> str:
    if key in REMOVED:
        return f"it was removed. {REMOVED[key]}"
    return "today's API stack does not read it" if is_known else "today's config has no such key"


def conversions(saved: dict[str, Any], algorithm: str, is_old_stack: bool, multi_agent: bool) -> Converted:
    found: Converted = {}
    for key in ("lr", "entropy_coeff"):
        if isinstance(schedule := saved.get(f"{key}_schedule"), list) and algorithm not in ("SAC", "CQL"):
            found[f"{key}_schedule"] = {key: _schedule(schedule)}
    if algorithm in ("DQN", "SAC", "CQL"):
        found |= _replay(saved, multi_agent)
    if isinstance(rates := saved.get("optimization"), dict) and (is_old_stack or saved.get("actor_lr") is None):
        # The first SAC of the new stack used `lr` for all three.
        given = {key: rates.get(f"{name}_learning_rate") for name, key in _LEARNING_RATES.items()}
        found["optimization"] = {key: r if is_old_stack else saved.get("lr") or r for key, r in given.items() if r}
    if not is_old_stack:
        return found
    if algorithm == "DQN" and isinstance(exploration := saved.get("exploration_config"), dict):
        first, last, steps = map(exploration.get, ("initial_epsilon", "final_epsilon", "epsilon_timesteps"))
        if str(exploration.get("type")).endswith("EpsilonGreedy") and None not in (first, last, steps):
            found["exploration_config"] = {"epsilon": _schedule([[0, first], [steps, last]]) if steps else last}
    if isinstance(gpus := saved.get("num_gpus"), int | float) and gpus > 0 and not saved.get("_fake_gpus"):
        learners = {"num_learners": int(gpus)} if gpus > 1 else {}
        found["num_gpus"] = learners | {"num_gpus_per_learner": min(gpus, 1)}
    return found


def _schedule(points: list[Any]) -> Any:
    """An old schedule as today's Ray takes it.

    Today's must start at step 0 and have two points; the old one held its last value before its first step.
    """
    steps = [point[0] for point in points if isinstance(point, list) and len(point) == 2]
    if not points or sum(isinstance(step, int | float) and 0 <= step < 2**63 for step in steps) < len(points):
        return points  # RLlib's own check says what is wrong
    start = [[0, points[-1][1]], [points[0][0] - 1, points[-1][1]]][: int(min(points[0][0], 2))]
    return points[0][1] if len(points) == 1 else [[int(step), value] for step, value in start + points]


def _replay(saved: dict[str, Any], multi_agent: bool) -> Converted:
    """The buffer's settings lay at the top of the config until Ray 1.13, and there they still overruled."""
    inner = saved.get("replay_buffer_config")
    inner = inner if isinstance(inner, dict) else {}
    flag = setting(saved, "prioritized_replay", None)
    is_prioritized = "Prioritized" in str(inner.get("type")) if flag is None else flag
    kind = "PrioritizedEpisodeReplayBuffer" if is_prioritized else "EpisodeReplayBuffer"
    buffer: dict[str, Any] = {"type": f"MultiAgent{kind}" if multi_agent else kind}
    found: Converted = {"prioritized_replay": {}} if flag is not None else {}
    for key, names in _BUFFER_KEYS.items():
        values = [setting(saved, names[0], None), *(setting(inner, name, None) for name in names)]
        if (value := next((v for v in values if isinstance(v, int | float)), None)) is not None:
            buffer |= {key: value} if key == "capacity" or is_prioritized else {}
        found |= {names[0]: {}} if values[0] is not None else {}
    found = {key: {"replay_buffer_config": buffer} for key in [*found, "replay_buffer_config"]}
    if (start := setting(inner, "learning_starts", None)) and setting(saved, "learning_starts", None) is None:
        found["replay_buffer_config"] = found["replay_buffer_config"] | {
            "num_steps_sampled_before_learning_starts": start
        }
    return found
