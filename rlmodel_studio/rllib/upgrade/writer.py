"""Has today's RLlib build the algorithm, fills it with the plan's numbers, and gives its checkpoint as bytes."""

import json
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np
import ray
import torch
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.algorithms.marwil import MARWIL
from ray.rllib.utils.filter import RunningStat
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError, VerificationError
from rlmodel_studio.policy.filters import FilterState
from rlmodel_studio.rllib.upgrade.carried import Numbers
from rlmodel_studio.rllib.upgrade.config_source import CONFIG_FILE
from rlmodel_studio.rllib.upgrade.options import USER_FILE
from rlmodel_studio.rllib.upgrade.pickling import Embedder
from rlmodel_studio.rllib.upgrade.plan import Plan
from rlmodel_studio.rllib.upgrade.replay import in_one_process

_TARGET = re.compile(r"^_?(target|old)_")
_RAYS_CONSTANT = "log_std_clip_param_const"


def load_config(plan: Plan) -> tuple[Any, dict[str, ModuleType]]:
    """Runs config.py, and the files that it imports. The user's own file is the only one that we did not write."""
    modules = {}
    for name, text in plan.sources.items():
        modules[name] = ModuleType(name)
        try:
            exec(compile(text, f"{name}.py", "exec"), vars(modules[name]))
        except (Exception, SystemExit) as error:
            if name != USER_FILE or plan.code is None:
                raise
            raise StudioError(plan.code.path, f"running it raised {error!r}", "Correct the file.") from error
    namespace: dict[str, Any] = {"__name__": "config"}
    with _importable(modules):
        try:
            exec(compile(plan.config, CONFIG_FILE, "exec"), namespace)
            namespace["config"].copy().validate()
        except (ValueError, TypeError, AssertionError, KeyError) as error:
            cause = f"Ray {ray.__version__} refuses the config: {str(error).splitlines()[0] if str(error) else error!r}"
            raise StudioError(plan.subject, cause, ("Change that setting with ", remedies.SETTING, ".")) from error
    return namespace["config"], modules


@contextmanager
def _importable(modules: Mapping[str, ModuleType]) -> Iterator[None]:
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules:
            del sys.modules[name]


def checkpoint_files(plan: Plan, config: Any, modules: Mapping[str, ModuleType]) -> dict[str, bytes]:
    state = plain_state(config)
    algorithm = config.algo_class(config=in_one_process(state))
    try:
        learner = algorithm.learner_group._learner
        for name, policy in plan.policies.items():
            _fill_module(learner.module[name], policy.numbers, plan.subject)
            _fill_optimizers(learner, name, policy.numbers)
        _fill_filter(algorithm.env_runner._env_to_module, plan.filters)
        _fill_counters(algorithm, plan.report.iteration or 0, plan.report.timesteps or 0)

        embedder = Embedder(modules, plan.sources)
        files = {}
        for path, value in _components(algorithm, ""):
            if path == algorithm.CLASS_AND_CTOR_ARGS_FILE_NAME:
                # The user's file runs first, and even if it only registers an environment.
                code = {"code": embedder.namespaces[USER_FILE]} if plan.code else {}
                value = code | value | {"ctor_args_and_kwargs": ((state,), {})}
            is_json = path.endswith(".json")
            replacement = AlgorithmConfig.from_state, (state,)
            files[path] = json.dumps(value).encode() if is_json else embedder.dumps(value, AlgorithmConfig, replacement)
        return files if config.create_local_env_runner else files | _pipelines_at_top(files)
    finally:
        algorithm.stop()


def _pipelines_at_top(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """The connectors' files where an Algorithm with no local EnvRunner looks for them."""
    pipelines = ("env_runner/env_to_module_connector/", "env_runner/module_to_env_connector/")
    return {path.removeprefix("env_runner/"): data for path, data in files.items() if path.startswith(pipelines)}


def plain_state(config: Any) -> dict[str, Any]:
    """The config's state with only what differs from the defaults, so that a later Ray fills in its own."""
    state, defaults = config.get_state(), type(config)().get_state()
    changed = {key: value for key, value in state.items() if key not in defaults or repr(value) != repr(defaults[key])}
    return {"class": type(config)} | changed


def _components(component: Any, folder: str) -> Iterator[tuple[str, Any]]:
    """The files that `save_to_path` would write, which cannot be given a pickler."""
    parts = component.get_checkpointable_components()
    yield folder + component.METADATA_FILE_NAME, {"checkpoint_version": "2.1"} | component.get_metadata()
    constructor = {"class": type(component), "ctor_args_and_kwargs": component.get_ctor_args_and_kwargs()}
    yield folder + component.CLASS_AND_CTOR_ARGS_FILE_NAME, constructor
    state = component.get_state(not_components=[name for name, _ in parts])
    # As state this would outlive a change to the config, and the config has it already.
    state.pop("should_module_be_updated", None)
    yield f"{folder}{component.STATE_FILE_NAME}.pkl", state
    for name, part in parts:
        is_copy = folder == "env_runner/" and name == "rl_module"  # it gets the Learner's weights
        is_stateless = folder.endswith("_connector/") and not part.get_state()
        if not (is_copy or is_stateless):
            yield from _components(part, f"{folder}{name}/")


def _fill_module(module: Any, numbers: Numbers, subject: str) -> None:
    """Loads the weights into a module.

    Ray ignores a name that it does not know, and leaves a weight that it is not given. Here both are errors.
    """
    state = module.get_state()
    unplaced = numbers.tensors.keys() - state.keys()
    for name in state:
        online = _TARGET.sub("", name)
        value = (numbers.targets if online != name else {}).get(online, numbers.tensors.get(online))
        if value is None and (online in numbers.fresh or name.endswith(_RAYS_CONSTANT)):
            state[name] = state[online]
        elif value is None or value.shape != np.shape(state[name]):
            unplaced.add(name)
        else:
            state[name] = value
    if unplaced:
        cause = f"today's module and the old weights do not agree in {', '.join(sorted(unplaced)[:4])}"
        raise VerificationError(subject, cause, "Nothing was written. Please report this.")
    module.set_state(state)


def _fill_optimizers(learner: Any, module_id: str, numbers: Numbers) -> None:
    names = {id(parameter): name for name, parameter in learner.module[module_id].named_parameters()}
    for _, optimizer in learner.get_optimizers_for_module(module_id):
        for parameter in (parameter for group in optimizer.param_groups for parameter in group["params"]):
            if moments := numbers.moments.get(names.get(id(parameter), "")):
                values = {"step": np.float32(moments.steps), "exp_avg": moments.first, "exp_avg_sq": moments.second}
                optimizer.state[parameter] = {key: torch.tensor(value) for key, value in values.items()}


def _fill_filter(pipeline: Any, filters: Mapping[Any, FilterState]) -> None:
    if not filters:
        return
    state = pipeline.get_state()
    for agent, saved in filters.items():
        stats, running = saved.stats[0], RunningStat(saved.stats[0].mean.shape)
        # RLlib merges EnvRunners by the `delta` entries, which in its own checkpoints equal the totals.
        running.num_pushes = running.num_pushes_delta = stats.count
        running.mean_array = running.mean_delta_array = stats.mean
        running.sum_sq_diff_array = running.sum_sq_diff_delta_array = stats.squared_deviations
        state["MeanStdFilter"][agent]["running_stats"] = [running.to_state()]
    pipeline.set_state(state)


def _fill_counters(algorithm: Any, iteration: int, steps: int) -> None:
    algorithm.set_state({"training_iteration": iteration})
    algorithm.env_runner.set_state({NUM_ENV_STEPS_SAMPLED_LIFETIME: steps})
    sampled = MetricsLogger()
    sampled.log_value(NUM_ENV_STEPS_SAMPLED_LIFETIME, steps, reduce="lifetime_sum", with_throughput=True)
    algorithm.metrics.aggregate([sampled.reduce()], key=ENV_RUNNER_RESULTS)
    if isinstance(algorithm, MARWIL):  # it counts the steps that it reads from its data set, and so does BC
        algorithm.metrics.log_value(NUM_ENV_STEPS_SAMPLED_LIFETIME, steps, reduce="lifetime_sum")
