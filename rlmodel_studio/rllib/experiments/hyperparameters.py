"""A trial's hyperparameters, and those that differ between trials."""

import json
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rlmodel_studio.errors import StudioError
from rlmodel_studio.files.source import Source
from rlmodel_studio.rllib.experiments.log_files import flatten

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_NUMBERS = (int, float)
_ALREADY_COMPARABLE = (type(None), bool, int)

Hyperparameter = str | int | float | bool | None


def read_hyperparameters(trial: Source) -> dict[str, Hyperparameter]:
    """A trial's params.json with flat keys. It is empty where that file is missing, or is still being written."""
    with suppress(StudioError, ValueError, RecursionError):
        if isinstance(params := json.loads((trial / "params.json").read()), dict):
            # A thousand trials have the same few hundred keys, and keep one copy of each.
            return {
                sys.intern(key): value if type(value) in _ALREADY_COMPARABLE else comparable(value)
                for key, value in flatten(params).items()
            }
    return {}


def comparable(value: Any) -> Hyperparameter:
    """A value in a form that can be compared between trials.

    Lists and NaN become text, and objects lose their memory addresses, which differ from trial to trial.
    """
    if value is None or (isinstance(value, _NUMBERS) and value == value):  # NaN alone differs from itself.
        return value
    text = str(value)
    return _ADDRESS.sub("", text) if " at 0x" in text else text


class DifferingKeys:
    """The hyperparameters that are not the same in all the trials seen so far."""

    def __init__(self) -> None:
        self.keys: list[str] = []
        self._first: Mapping[str, Hyperparameter] = {}

    def add(self, hyperparameters: Mapping[str, Hyperparameter], is_complete: bool = True) -> None:
        """Adds a trial's. Of one that has not started, only those that Tune varies are known."""
        different = set(hyperparameters)
        if is_complete and hyperparameters:
            self._first = self._first or hyperparameters
            different = {key for key, _ in self._first.items() ^ hyperparameters.items()}
        self.keys += sorted(different.difference(self.keys))
