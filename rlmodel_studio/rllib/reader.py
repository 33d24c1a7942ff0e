"""RLlib's checkpoints behind the `Reader` protocol."""

from collections.abc import Callable
from typing import Any

from rlmodel_studio.files.source import Source, is_within
from rlmodel_studio.policy.answers import Answers, SuppliedConfig
from rlmodel_studio.policy.policy import Policy
from rlmodel_studio.policy.provenance import MODEL, REBUILD_KEYS
from rlmodel_studio.policy.reader import Place, Setting
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.progress import Progress
from rlmodel_studio.rllib.checkpoints.model import RllibCheckpoint, RllibPolicy
from rlmodel_studio.rllib.checkpoints.read import read_checkpoint
from rlmodel_studio.rllib.loading.load import load_policy

_MODEL_KEYS = ("model", "_model_config", "_model_config_dict")


class RllibReader:
    """The reader of every Ray release. What an export does not need is imported only when it is asked for."""

    name = RllibPolicy.reader_name

    def read(self, place: Place) -> RllibCheckpoint:
        return read_checkpoint(place.contents)

    def load(
        self, stored: RllibPolicy, path: str, answers: Answers, code: UserCode | None, progress: Progress
    ) -> Policy:
        spaces = answers.observation_space, answers.action_space
        if code is None:
            return load_policy(stored, path, *spaces, answers.assume)
        from rlmodel_studio.rllib.custom_models.load import custom_policy

        # The code outranks any rebuild that was assumed for lack of it.
        outranked = REBUILD_KEYS if MODEL in answers.assume else ()
        assume = {key: value for key, value in answers.assume.items() if key not in outranked}
        return custom_policy(stored, path, code, *spaces, assume, progress)

    def with_config(self, checkpoint: RllibCheckpoint, config: SuppliedConfig) -> RllibCheckpoint:
        from rlmodel_studio.rllib.loading.supplied_config import with_supplied_config

        return with_supplied_config(checkpoint, config)

    def settings(self, stored: RllibPolicy) -> dict[str, Setting]:
        from rlmodel_studio.rllib.releases.renames import family, model_family

        general = {key: value for key, value in stored.config.items() if key not in _MODEL_KEYS}
        return _by_newest_name("", general, family) | _by_newest_name("model/", stored.model_config, model_family)

    def trial_checkpoints(self, checkpoint: RllibCheckpoint) -> list[tuple[int, Source]]:
        from rlmodel_studio.rllib.experiments.scan import TrialScanner
        from rlmodel_studio.rllib.experiments.trial_folders import trial_around

        folder = trial_around(checkpoint.source)
        trial = next(TrialScanner(folder, depth=0).scan(skim=True), None) if folder else None
        if trial is None:
            return []
        saved = [(each.iteration, each.source) for each in trial.complete_checkpoints if each.iteration is not None]
        return saved if any(is_within(checkpoint.path, str(source)) for _, source in saved) else []


def _by_newest_name(
    prefix: str, section: dict[str, Any], names_of: Callable[[str], tuple[str, ...]]
) -> dict[str, Setting]:
    from rlmodel_studio.rllib.experiments.hyperparameters import comparable
    from rlmodel_studio.rllib.experiments.log_files import flatten

    settings, values = {}, flatten(section)
    for key, value in values.items():
        names = [name.replace(".", "/") for name in names_of(key.replace("/", "."))] or [key]
        # A release keeps a retired name beside the new one for a while, with a placeholder as its value.
        if key == next((name for name in names if name in values), key):
            settings[prefix + names[0]] = Setting(prefix + key, comparable(value))
    return settings
