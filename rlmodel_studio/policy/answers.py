"""What the user tells us because the files do not say it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from rlmodel_studio.spaces.model import Space

NORMALIZER = "normalizer"  # the choice whose answer may be a file of statistics


@dataclass(frozen=True)
class SuppliedConfig:
    """Settings from a file of the user's, for a checkpoint that lacks its own."""

    name: str  # of the file, without its folder
    values: dict[str, Any]
    algorithm: str | None
    is_whole: bool  # so a key that it lacks had its default value


@dataclass(frozen=True)
class Answers:
    """Spaces, choices, a config and an environment for one policy. Consent to run code is never among them."""

    observation_space: Space | None = None
    action_space: Space | None = None
    assume: Mapping[str, str] = field(default_factory=dict)
    config: SuppliedConfig | None = None
    env: str | None = None  # whose spaces stand in for those that were not saved

    def with_normalizer(self, file: str | os.PathLike[str] | None) -> "Answers":
        """The answers with this file, or "none", as the normaliser. A path is made absolute, to be remembered."""
        if file is None:
            return self
        path = os.fspath(file)
        path = path if "://" in path or file == "none" else os.path.abspath(os.path.expanduser(path))
        return replace(self, assume={**self.assume, NORMALIZER: path})
