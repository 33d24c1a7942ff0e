"""Checks a config. It loads no NumPy unless it has to read a checkpoint."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from rlmodel_studio.rllib.configs.kinds import is_config_file

if TYPE_CHECKING:
    from rlmodel_studio.rllib.configs.check import Report


def is_config(path: str | os.PathLike[str]) -> bool:
    """Whether a path names a config, for those who take either a config or a checkpoint."""
    return "://" not in os.fspath(path) and is_config_file(Path(path))


def check(config: object, release: str | None = None) -> "Report":
    """The findings in a config file, a checkpoint's config, a dict or an AlgorithmConfig. Nothing in a file is run."""
    from rlmodel_studio.rllib.config_reports import config_report

    return config_report(config, release)
