"""Restores a checkpoint with RLlib, which runs its pickles, and records one episode of RLlib's own sampler."""

from __future__ import annotations

import importlib
import os
import pickle
import sys
from typing import Any, Callable

import numpy as np

from ....user_code.worker.messages import Refusal
from ...custom_models.worker import guards
from .apis import api_of, takes_seed
from .atari import end_game, lives_wrapper
from .spaces import described
from .wrapper_kinds import kind_of, split, use_statistics
from .wrapper_run import Tap, columns

_ENV_NAME = "rlmodel-studio-recorded"
# One environment, in this process, with exploration off. Each release has some of these keys.
_SETTINGS = {
    **dict.fromkeys(("num_workers", "num_rollout_workers", "num_env_runners", "num_learners"), 0),
    **dict.fromkeys(("num_learner_workers", "num_gpus", "num_gpus_per_learner", "num_gpus_per_learner_worker"), 0),
    **dict.fromkeys(("evaluation_num_workers", "evaluation_num_env_runners", "num_aggregator_actors_per_learner"), 0),
    **dict.fromkeys(("num_gpus_per_worker", "num_gpus_per_env_runner"), 0),
    **dict.fromkeys(("num_envs_per_worker", "num_envs_per_env_runner"), 1),
    **dict.fromkeys(("create_env_on_driver", "create_env_on_local_worker", "disable_env_checking"), True),
    **dict.fromkeys(("explore", "remote_worker_envs", "evaluation_parallel_to_training", "sample_async"), False),
    **dict.fromkeys(("evaluation_interval", "output"), None),
    "env": _ENV_NAME,
    "gym_env_vectorize_mode": "sync",
}
_MAKERS: list[Callable[[], Any]] = []  # RLlib's registry pickles a creator, so ours has to find this by name


def record(make: Callable[[], Any], request: dict[str, Any]) -> dict[str, Any]:
    """The leaves of the observations and actions, the rewards, and the logits if RLlib kept them."""
    _MAKERS.append(make)
    algorithm = _restored(request["path"], request["algorithm"], request["scratch"])
    runner = _runner(algorithm)
    env = environments_of(runner)[0]
    if api_of(env).has_agents:
        raise Refusal("the environment has several agents", "Record them as docs/export.md describes.")
    use_statistics(env, request["statistics"])
    if lives_wrapper(env) is not None:
        end_game(lives_wrapper(env))
    episode = _Episode(env, request["seed"], request["steps"], request["is_unwrapped"])
    logits: list[Any] = []
    with episode.source.attached(), episode.base.attached():
        episode.attach()
        while not episode.is_over:
            logits += _sampled_logits(runner)
    has_logits = len(logits) >= len(episode.rewards)
    return {
        "observations": columns(episode.observations),
        "actions": columns(episode.actions),
        "rewards": episode.rewards,
        "logits": np.array(logits[: len(episode.rewards)]) if has_logits else None,
        "observation_space": described(episode.source.layer.observation_space),
        "action_space": described(episode.base.layer.action_space),
        "ray": importlib.import_module("ray").__version__,
    }


def environments_of(runner: Any) -> list[Any]:
    """An env runner's environments, if they are in its process."""
    if hasattr(runner, "async_env"):  # the old API stack
        inner = runner.async_env
        found = getattr(inner, "get_sub_environments", None) or getattr(inner, "get_unwrapped", list)
        return list(found())
    return list(getattr(getattr(runner.env, "unwrapped", None), "envs", ()))


class _Episode:
    """Seeds the environment's first episode, watches it, and cuts it short after `most_steps`."""

    def __init__(self, env: Any, seed: int, most_steps: int, is_unwrapped: bool) -> None:
        self._env, self._seed, self._most_steps = env, seed, most_steps
        base, wrappers = split(env)
        source, self._takes_two_frames = _source(base, wrappers) if is_unwrapped else (env, False)
        acted_on = base if is_unwrapped else env
        self.source, self.base = Tap(source), Tap(acted_on)
        self.observations: list[list[Any]] = []
        self.actions: list[list[Any]] = []
        self.rewards: list[float] = []
        self.is_over = False

    def attach(self) -> None:
        self._takes_seed, self._reset, self._step = takes_seed(self._env), self._env.reset, self._env.step
        vars(self._env).update(reset=self._seeded_reset, step=self._watched_step)

    def _seeded_reset(self, **options: Any) -> Any:
        if self._takes_seed:
            return self._reset(**dict(options, seed=self._seed))
        if callable(getattr(self._env, "seed", None)):
            self._env.seed(self._seed)
        return self._reset(**options)

    def _watched_step(self, action: Any) -> Any:
        if self.is_over:
            return self._step(action)
        before, seen = self.source.latest["before"], self.source.latest["seen"]
        self.observations.append([np.stack([before[0], seen[0]])] if self._takes_two_frames else seen)
        observation, reward, *ends, info = self._step(action)
        self.actions.append(self.base.latest["action"])
        self.rewards.append(float(reward))
        if len(self.rewards) >= self._most_steps:
            ends[-1] = True
        self.is_over = any(ends)
        return (observation, reward, *ends, info)


def _source(base: Any, wrappers: list[Any]) -> tuple[Any, bool]:
    """The layer whose observations an export with folded wrappers takes, and whether it takes the last two."""
    source, is_changed = base, False
    for layer in wrappers:
        kind = kind_of(layer)
        if kind == "skip" and is_changed:
            return source, True
        source = layer if kind == "skip" else source
        is_changed = is_changed or kind not in ("harmless", "reward", "reset", "skip", "action")
    return source, False


def _create(config: Any) -> Any:
    return _MAKERS[-1]()


def _restored(path: str, algorithm_name: str, scratch: str) -> Any:
    importlib.import_module("ray.rllib")
    registry = importlib.import_module("ray.tune.registry")
    kind, config = _class_and_config(path)
    kind = kind or registry.get_trainable_cls(algorithm_name)
    guards.allow_algorithms()
    _do_without_cluster()
    _freeze_filters()
    registry._global_registry.register(registry.ENV_CREATOR, _ENV_NAME, _create)
    if isinstance(config, dict):
        # A trial's params.pkl has only the keys that were set.
        keys = {*config, *(() if os.path.isdir(path) else _default_keys(kind))}
        config = {**config, **{key: value for key, value in _SETTINGS.items() if key in keys}}
    else:
        config = config.copy(copy_frozen=False)
        vars(config).update({key: value for key, value in _SETTINGS.items() if key in vars(config)})
    _log_into(scratch)
    algorithm = kind(config=config)
    restore = algorithm.load_checkpoint if os.path.isdir(path) else algorithm.restore
    restore(path)
    return algorithm


def _class_and_config(path: str) -> tuple[Any, Any]:
    """Before Ray 2.1 the class is not saved, and the config is the trial's."""
    if not os.path.isdir(path):
        return None, _unpickled(os.path.dirname(os.path.dirname(path)), "params.pkl")
    if os.path.isfile(os.path.join(path, "class_and_ctor_args.pkl")):
        saved = _unpickled(path, "class_and_ctor_args.pkl")
        arguments, options = saved["ctor_args_and_kwargs"]
        return saved["class"], arguments[0] if arguments else options["config"]
    saved = _unpickled(path, "algorithm_state.pkl")
    return saved["algorithm_class"], saved["config"]


def _default_keys(kind: Any) -> Any:
    defaults = kind.get_default_config() if hasattr(kind, "get_default_config") else kind._default_config
    return defaults if isinstance(defaults, dict) else defaults.to_dict()


def _unpickled(folder: str, name: str) -> Any:
    if not os.path.isfile(os.path.join(folder, name)):
        raise Refusal(f"RLlib needs {name} in {folder} to restore it", "Leave it in its trial's folder.")
    with open(os.path.join(folder, name), "rb") as file:
        return pickle.load(file)


def _log_into(folder: str) -> None:
    """An algorithm would make a folder in ~/ray_results. Each module that does so has its own copy of that name."""
    for name, module in list(sys.modules.items()):
        for setting in ("DEFAULT_STORAGE_PATH", "DEFAULT_RESULTS_DIR"):
            if name.startswith("ray.") and setting in getattr(module, "__dict__", ()):
                setattr(module, setting, folder)


def _do_without_cluster() -> None:
    """With no remote worker, RLlib uses Ray only to store values for itself."""
    ray: Any = importlib.import_module("ray")
    ray.put = ray.get = lambda value, *args, **options: value
    ray.wait = lambda values, *args, **options: (list(values), [])
    ray.get_gpu_ids = list


def _freeze_filters() -> None:
    """A filter would go on learning from the episode, and an export's does not."""
    kind = importlib.import_module("ray.rllib.utils.filter").MeanStdFilter
    call = kind.__call__
    kind.__call__ = lambda self, x, update=True: call(self, x, update=False)


def _runner(algorithm: Any) -> Any:
    runner = getattr(algorithm, "env_runner", None)
    return runner if runner is not None else algorithm.workers.local_worker()


def _sampled_logits(runner: Any) -> list[Any]:
    """Samples some steps, and gives their `action_dist_inputs`, if RLlib keeps those."""
    if hasattr(runner, "async_env"):
        for policy in runner.policy_map.values():  # a restored policy has its own saved config again
            policy.config["explore"] = False
        batch = runner.sample()
        [batch] = getattr(batch, "policy_batches", {"": batch}).values()
        return list(batch["action_dist_inputs"]) if "action_dist_inputs" in batch.keys() else []  # noqa: SIM118
    [episode] = runner.sample(num_episodes=1, explore=False)
    is_kept = "action_dist_inputs" in episode.extra_model_outputs
    return list(episode.get_extra_model_outputs("action_dist_inputs")) if is_kept else []
