"""Turns the checkpoint that a run goes on from into the arguments of `tune.run`."""

import pickle
from pathlib import Path
from typing import Any

from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.utils import force_list

from rlmodel_studio.errors import StudioError
from rlmodel_studio.rllib.sweep.experiment import Arguments, blaming, read_experiment, run_code
from rlmodel_studio.rllib.sweep.messages import AsSaved, Request, Upgrade
from rlmodel_studio.rllib.upgrade.config_source import CONFIG_FILE
from rlmodel_studio.rllib.upgrade.restore_guard import CALLBACKS_SOURCE

# A restore brings back the first of these whatever the config says, and the others would not fit the weights.
_FIXED = ("policies_to_train", "model", "model_config", "rl_module_spec", "policies", "framework")


def arguments_of(request: Request, temp_folder: Path, notes: list[str]) -> Arguments:
    match request.start:
        case Upgrade(files):
            folder = temp_folder / "start"
            for name, data in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(data)
            return read_experiment(folder / CONFIG_FILE, None, notes)
        case AsSaved(settings):
            if request.code:
                run_code(request.code)
            return _as_saved(request.config, settings)
    return read_experiment(request.config, request.code, notes)


def _as_saved(checkpoint: Path, settings: dict[str, Any]) -> Arguments:
    """Runs the checkpoint's pickles, which the user has asked for."""
    with blaming(checkpoint, "If it needs a module of yours, give a file that imports it as your code."):
        saved = pickle.loads((checkpoint / "class_and_ctor_args.pkl").read_bytes())
        config = AlgorithmConfig.from_state(saved["ctor_args_and_kwargs"][0][0]).copy(copy_frozen=False)
    vars(config).pop("class", None)  # With it, the dict that Tune makes of a config would be taken for a saved state.
    for key in settings:
        if key in _FIXED or not {key, f"_{key}"} & vars(config).keys():
            cause = f"this is not a setting of {type(config).__name__} that can change between iterations"
            raise StudioError(key, cause, "Check the name; the Config tab lists them.")
    with blaming(checkpoint, "Change that setting."):
        config.update_from_dict(settings)
        config.copy().validate()
    _guard_the_restore(config)
    return {"run_or_experiment": saved["class"], "config": config, "restore": str(checkpoint)}


def _guard_the_restore(config: Any) -> None:
    """Adds two callbacks. They travel by value, so that the new checkpoints restore without the studio."""

    def use_the_configs_learning_rates(*, algorithm: Any, **_: Any) -> None:
        # An optimizer's saved state has the old rate, which would hold for the first update.
        def reset(learner: Any) -> None:
            for optimizer, schedule in learner._optimizer_lr_schedules.items():
                if not schedule.use_schedule:
                    learner._set_optimizer_lr(optimizer, schedule.get_current_value())

        algorithm.learner_group.foreach_learner(reset)

    guard: dict[str, Any] = {"__name__": "__main__"}
    exec(CALLBACKS_SOURCE, guard)  # Our own text, which an upgrade has as a file.
    config.callbacks_class = _with(guard["ShareRestoredState"], config.callbacks_class)
    config.callbacks_on_checkpoint_loaded = _with(use_the_configs_learning_rates, config.callbacks_on_checkpoint_loaded)


def _with(ours: Any, present: Any) -> list[Any]:
    """The user's callbacks and ours, in place of the copy that an earlier run added."""
    return [ours, *(each for each in force_list(present) if getattr(each, "__name__", None) != ours.__name__)]
