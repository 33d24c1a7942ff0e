"""A config's custom model, before any training."""

from dataclasses import replace
from pathlib import Path

from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.user_code import UserCode
from rlmodel_studio.rllib.config_reports import config_report
from rlmodel_studio.rllib.custom_models.load import initial_tensors
from rlmodel_studio.rllib.loading.from_config import GivenEnvironment, config_stored, policy_ids
from rlmodel_studio.rllib.pretrained.nets import stored_net
from rlmodel_studio.transfer.blocks import Net
from rlmodel_studio.transfer.nets import chosen_id


def custom_config_net(path: Path, policy_id: str | None, environment: GivenEnvironment, code: UserCode) -> Net:
    """A config's custom model as a target for weights. It goes by the model's tensors, as `warm_start` will."""
    report = config_report(path, None)
    if not report.settings:
        raise StudioError(path, "no RLlib config was found in it", "Give the file that makes the config.")
    name = chosen_id(policy_ids(report.settings[0]), policy_id, str(path))
    stored = config_stored(report.settings[0], name, report.release, str(path), environment)
    return stored_net(replace(stored, tensors=initial_tensors(stored, str(path), code)), str(path))
