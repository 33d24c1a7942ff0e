"""Tells which dicts are RLlib configs, where nothing says so."""

from dataclasses import replace

from rlmodel_studio.rllib.configs.nodes import Config, ConfigTable, Scalar
from rlmodel_studio.rllib.releases.tables import algorithm_named, key_history

ALGORITHM_KEYS = ("run", "algorithm", "algo", "alg", "trainer", "trainable", "run_or_experiment")
# Keys that the configs of other libraries do not have.
_TELLTALES = {
    *("multiagent", "env_config", "framework", "num_sgd_iter", "sgd_minibatch_size", "rollout_fragment_length"),
    *("num_env_runners", "num_envs_per_worker", "batch_mode", "observation_filter", "exploration_config"),
    *("train_batch_size", "train_batch_size_per_learner", "replay_buffer_config", "vf_loss_coeff", "entropy_coeff"),
}


def looks_like_config(table: ConfigTable) -> bool:
    keys = {entry.key for entry in table.entries}
    known = keys & key_history().keys()
    return 2 * len(known) >= len(keys) and len(known) >= 2 and bool(keys & _TELLTALES or "env" in keys)


def experiments(table: ConfigTable) -> list[Config]:
    """The configs of one Tune experiment, or of several by name, as in RLlib's tuned-example files."""
    single = _experiment("", table)
    named = (_experiment(entry.key, entry.node) for entry in table.live() if isinstance(entry.node, ConfigTable))
    return [single] if single else [config for config in named if config]


def _scalar(table: ConfigTable, key: str) -> object:
    return getattr(table.get(key), "value", None)


def _experiment(name: str, experiment: ConfigTable) -> Config | None:
    named = (experiment.get(key) for key in ALGORITHM_KEYS if algorithm_named(str(_scalar(experiment, key))))
    run, table = experiment.get("run") or next(named, None), experiment.get("config") or experiment.get("param_space")
    algorithm = algorithm_named(str(run.value)) if isinstance(run, Scalar) else None
    if not isinstance(table, ConfigTable):
        if not (algorithm and experiment.find("run")) or (not name and looks_like_config(experiment)):
            return None
        table = ConfigTable()
    elif not (algorithm or looks_like_config(table)):
        return None
    env = [entry for entry in experiment.entries if entry.key == "env"]
    custom = table.custom or (isinstance(run, Scalar) and not algorithm)
    table = replace(table, entries=[*table.entries, *(replace(entry, place=None) for entry in env)], custom=custom)
    # Tune reads only `run`. Under another key, a script of the user's takes the file apart, and may read any key.
    around = experiment if experiment.find("run") or not run else None
    return Config(table, algorithm or table.algorithm, name, run.span if run else None, around)
