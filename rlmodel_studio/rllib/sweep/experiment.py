"""Turns a config file into the arguments of `tune.run`. A script is run until it starts training, and no further."""

import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn
from unittest.mock import Mock, patch

import ray
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.tune.registry import _global_registry, get_trainable_cls

from rlmodel_studio.errors import StudioError
from rlmodel_studio.rllib.configs import nodes
from rlmodel_studio.rllib.configs.document import read_configs
from rlmodel_studio.rllib.configs.source import ConfigText, read_source

Arguments = dict[str, Any]

_TUNE_CONFIG = ("metric", "mode", "search_alg", "scheduler", "num_samples", "max_concurrent_trials", "time_budget_s")
_RENAMED_METRICS = {
    "episode_reward_mean": "env_runners/episode_return_mean",
    "sampler_results/episode_reward_mean": "env_runners/episode_return_mean",
    "timesteps_total": "num_env_steps_sampled_lifetime",
}
_NOT_DATA = object()


class _Started(BaseException):
    """Ends the script, past any `except Exception` of its own."""

    def __init__(self, arguments: Arguments) -> None:
        self.arguments = arguments


def read_experiment(path: Path, code: Path | None, notes: list[str]) -> Arguments:
    """Where the trainable is an RLlib algorithm, `config` is its AlgorithmConfig."""
    if code and code.resolve() != path.resolve():
        run_code(code)
    source = read_source(path)
    arguments = _from_script(path) if source.language == "python" else _from_data(source, notes)
    with blaming(path):
        trainable, config = arguments["run_or_experiment"], arguments.get("config") or {}
        kind = get_trainable_cls(trainable) if isinstance(trainable, str) else trainable
        if Algorithm in getattr(kind, "__mro__", ()) and isinstance(config, dict):
            config = kind.get_default_config().update_from_dict(config)
    if isinstance(config, AlgorithmConfig):
        if config.env is None and config.observation_space is None and not config.is_multi_agent:
            raise StudioError(path, "it names no environment", "Set `env`, to a gymnasium id or a registered name.")
        if isinstance(stop := arguments.get("stop"), dict):
            arguments["stop"] = {_RENAMED_METRICS.get(key, key): limit for key, limit in stop.items()}
        if metric := arguments.get("metric"):
            arguments["metric"] = _RENAMED_METRICS.get(metric, metric)
    return arguments | {"config": config}


def run_code(code: Path) -> None:
    """Runs a file that registers environments and models."""
    with suppress(_Started):
        _run(code, "studio_code")


@contextmanager
def blaming(path: Path, next_step: str = "Correct it; `rlmodel-studio check` may say how.") -> Iterator[None]:
    try:
        yield
    except StudioError:
        raise
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f"line {lines[-1]}" if lines else "it"
        cause = f"{where} raised {type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
        raise StudioError(path, cause, next_step) from error


def _run(path: Path, name: str) -> dict[str, Any]:
    def capture(convert: Callable[..., Arguments]) -> Callable[..., NoReturn]:
        def stop(*args: Any, **keywords: Any) -> NoReturn:
            raise _Started(convert(*args, **keywords))

        return stop

    registered = Mock(wraps=_global_registry.register)
    replacements = (
        (_global_registry, "register", registered),
        (sys, "argv", [str(path)]),
        (ray, "init", lambda *_, **__: None),
        (tune, "run", capture(lambda run_or_experiment, **rest: {"run_or_experiment": run_or_experiment, **rest})),
        (tune.Tuner, "__init__", capture(_of_tuner)),
        (Algorithm, "__init__", capture(_of_algorithm)),
    )
    folder, known = path.resolve().parent, set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        with ExitStack() as stack, blaming(path):
            for owner, attribute, replacement in replacements:
                stack.enter_context(patch.object(owner, attribute, replacement))
            return runpy.run_path(str(path), run_name=name)
    except SystemExit as error:
        raise StudioError(path, "it exited before it began to train", "Let it run without arguments.") from error
    finally:
        # The modules beside the script are not on other nodes, so their classes travel inside the config.
        for module_name in sys.modules.keys() - known:
            file = Path(getattr(module := sys.modules[module_name], "__file__", None) or "")
            if file.parent == folder or file.is_relative_to(folder / module_name.partition(".")[0]):
                ray.cloudpickle.register_pickle_by_value(module)
        for call in registered.call_args_list:  # these were pickled at once, with those modules by name
            _global_registry.register(*call.args, **call.kwargs)


def _of_tuner(
    _: Any, trainable: Any = None, *, param_space: Any = None, tune_config: Any = None, run_config: Any = None
) -> Arguments:
    given = {key: getattr(tune_config, key, None) for key in _TUNE_CONFIG}
    given |= {key: getattr(run_config, key, None) for key in ("stop", "checkpoint_config", "callbacks")}
    given["max_failures"] = getattr(getattr(run_config, "failure_config", None), "max_failures", None)
    return {"run_or_experiment": trainable, "config": param_space} | {k: v for k, v in given.items() if v is not None}


def _of_algorithm(algorithm: Any, config: Any = None, env: Any = None, **_: Any) -> Arguments:
    if env is not None:
        config = config.environment(env) if isinstance(config, AlgorithmConfig) else {**(config or {}), "env": env}
    return {"run_or_experiment": type(algorithm), "config": config}


def _from_script(path: Path) -> Arguments:
    try:
        names = _run(path, "__main__")
    except _Started as started:
        return started.arguments
    configs = [value for value in names.values() if isinstance(value, AlgorithmConfig) and value.algo_class]
    config = names["config"] if isinstance(names.get("config"), AlgorithmConfig) else configs[-1] if configs else None
    if config is None:
        cause = "it neither starts training nor leaves an AlgorithmConfig in a variable"
        raise StudioError(path, cause, "Assign the config to `config`, or give it to tune.Tuner.")
    return {"run_or_experiment": config.algo_class, "config": config}


def _from_data(source: ConfigText, notes: list[str]) -> Arguments:
    first, *others = read_configs(source)
    if others:
        notes.append(f"The file holds {1 + len(others)} experiments; the first, {first.name}, is run.")
    around = _data(first.experiment, "", []) if first.experiment else {}
    algorithm = around.get("run") or first.algorithm
    if algorithm is None:
        notes.append("No algorithm is named, so PPO is run.")
    left_out: list[str] = []
    arguments = {"run_or_experiment": algorithm or "PPO", "config": _data(first.table, "", left_out)}
    if left_out:
        notes.append(f"These are not data, so RLlib's defaults are used: {', '.join(left_out)}.")
    return arguments | {key: around[key] for key in ("stop", "num_samples") if key in around}


def _data(node: nodes.ConfigValue, path: str, left_out: list[str]) -> Any:
    if isinstance(node, nodes.Scalar):
        return node.value
    if isinstance(node, nodes.ConfigTable):
        entries = {e.key: _data(e.node, f"{path}.{e.key}".lstrip("."), left_out) for e in node.live()}
        return {key: value for key, value in entries.items() if value is not _NOT_DATA}
    if isinstance(node, nodes.Items | nodes.Alternatives):
        items = [_data(item, path, []) for item in nodes.children(node)]
        if not any(item is _NOT_DATA for item in items):
            return items if isinstance(node, nodes.Items) else {"grid_search": items}
    left_out.append(path)
    return _NOT_DATA
