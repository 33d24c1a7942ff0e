"""Checks whatever the user has as a config, taking the release from a checkpoint where one is at hand."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from rlmodel_studio.errors import StudioError
from rlmodel_studio.rllib.configs.check import Report, check_configs, pinned_release
from rlmodel_studio.rllib.configs.document import live_config, read_configs
from rlmodel_studio.rllib.configs.kinds import is_config_file
from rlmodel_studio.rllib.configs.source import ConfigText, read_source
from rlmodel_studio.rllib.releases.tables import algorithm_named

if TYPE_CHECKING:
    from rlmodel_studio.policy.stored import Checkpoint


def _read_checkpoint(path: "str | os.PathLike[str]") -> "Checkpoint":
    from rlmodel_studio.rllib.checkpoints.read import read_checkpoint  # loads NumPy, which a plain file does not need

    return read_checkpoint(path)


def config_report(config: object, release: str | None = None) -> Report:
    if not isinstance(config, str | os.PathLike):
        return check_configs([live_config(config)], release)
    path = Path(config).expanduser()
    if is_config_file(path):
        return source_report(read_source(path), release)
    if (path / "params.json").is_file() and not _trial_checkpoint(path / "params.json"):
        return source_report(read_source(path / "params.json"), release)
    checkpoint = _read_checkpoint(config)
    if not checkpoint.config:
        raise StudioError(
            checkpoint.path, "this checkpoint holds no config", "Give the config that it was trained with."
        )
    return check_configs(
        [live_config(checkpoint.config, checkpoint.algorithm)], release or checkpoint_release(checkpoint)
    )


def source_report(source: ConfigText, release: str | None = None) -> Report:
    configs = read_configs(source)
    if source.path and (checkpoint := _trial_checkpoint(source.path)):
        release = release or checkpoint_release(checkpoint)
        configs[0].algorithm = configs[0].algorithm or algorithm_named(checkpoint.algorithm or "")
    return check_configs(configs, release or pinned_release(source), source)


def checkpoint_release(checkpoint: "Checkpoint") -> str | None:
    """A nightly build's number says nothing about its keys."""
    return checkpoint.release if checkpoint.release and "dev" not in checkpoint.release else None


def _trial_checkpoint(params: Path) -> "Checkpoint | None":
    if params.name != "params.json" or not any(params.parent.glob("checkpoint*")):
        return None
    try:
        return _read_checkpoint(params.parent)
    except StudioError:  # the config can be checked all the same
        return None
