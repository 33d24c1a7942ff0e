"""The user's choices of charts and columns, which last from one run of the window to the next."""

import json
from contextlib import suppress

from rlmodel_studio.gui.settings import WindowSettings


class RememberedChoices:
    """Names that the user has switched on or off, in the order in which that was done."""

    def __init__(self, settings: WindowSettings, key: str) -> None:
        self._settings, self._key = settings, key
        self._choices: dict[str, bool] = {}
        with suppress(ValueError, RecursionError):
            if isinstance(stored := json.loads(settings.text(key, "{}")), dict):
                self._choices = {name: is_on for name, is_on in stored.items() if isinstance(is_on, bool)}

    def is_on(self, name: str, default: bool = False) -> bool:
        return self._choices.get(name, default)

    def switched_on(self) -> list[str]:
        return [name for name, is_on in self._choices.items() if is_on]

    def set(self, name: str, is_on: bool) -> None:
        self._choices.pop(name, None)
        self._choices[name] = is_on
        self._settings.set(self._key, json.dumps(self._choices))

    def reset(self) -> None:
        self._choices = {}
        self._settings.set(self._key, "{}")
