"""How a policy was trained, in brief: the return that was logged, and the settings that people tune."""

from dataclasses import dataclass

from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.reader import SettingValue
from rlmodel_studio.workflows.readers import reader_named

_BATCH_PER_LEARNER, _BATCH = "_train_batch_size_per_learner", "train_batch_size"
_OFTEN_TUNED = (
    *("lr", "lr_schedule", "actor_lr", "critic_lr", "gamma", _BATCH_PER_LEARNER, _BATCH, "minibatch_size"),
    *("num_epochs", "lambda_", "clip_param", "entropy_coeff", "tau", "n_step", "seed"),
)


@dataclass(frozen=True)
class Training:
    """What is known of the training that led to a checkpoint."""

    episode_return: float | None
    settings: dict[str, SettingValue]  # Under the keys of the checkpoint's own release.


def training_of(model: Model) -> Training:
    """Reads the trial's log, so it may take a moment."""
    from rlmodel_studio.rllib.experiments.logged_return import logged_return

    return Training(logged_return(model.checkpoint), main_settings(model))


def main_settings(model: Model) -> dict[str, SettingValue]:
    settings = reader_named(model.stored.reader_name).settings(model.stored)
    given = {name: settings[name] for name in _OFTEN_TUNED if name in settings and settings[name].value is not None}
    if _BATCH_PER_LEARNER in given and model.stored.api_stack == "new":
        given.pop(_BATCH, None)  # The other one overrules it.
    return {key.lstrip("_"): value for key, value in given.values()}
