"""The mean return that training logged at a checkpoint's iteration."""

import math
from contextlib import suppress

import numpy as np

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.records import fields
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.rllib.checkpoints import tune_files
from rlmodel_studio.rllib.experiments.results import RETURN, read_results
from rlmodel_studio.rllib.experiments.trial_folders import trial_around


def logged_return(checkpoint: Checkpoint) -> float | None:
    """From the checkpoint's own metadata, or else from its trial's log. None if neither has it."""
    source = checkpoint.source
    with suppress(StudioError):
        folder = source.parent if source.is_file() else None
        metadata = folder / f"{source.name}.tune_metadata" if folder else source / ".tune_metadata"
        found = fields(tune_files.optional(metadata, []).get("last_result")).get("episode_reward_mean")
        if isinstance(found, float | np.floating) and math.isfinite(found):
            return float(found)
        if trial := trial_around(source):
            found = read_results(trial, summary_only=True).value(RETURN, checkpoint.logged_at)
            return found if math.isfinite(found) else None
    return None
