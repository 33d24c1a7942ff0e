"""What resolving works from: a stored policy, its release and the user's choices; and what it had to assume."""

import re
from collections.abc import Mapping
from typing import Any

from rlmodel_studio.checkpoint.model import StoredPolicy
from rlmodel_studio.checkpoint.policy_state import FLAT_VECTOR
from rlmodel_studio.errors import StudioError
from rlmodel_studio.policy.refusals import Choice
from rlmodel_studio.spaces.model import Space

NEWEST_KNOWN = (2, 61)
CHOICE_KEYS = ("actions", "activation", "agent", "branch", "connectors", "dict-order", "filter", "history", "lstm-gate")


class Facts:
    def __init__(self, stored: StoredPolicy, observations: Space, actions: Space, chosen: Mapping[str, str]) -> None:
        self.stored, self.observations, self.actions, self._chosen = stored, observations, actions, chosen
        self.config, self.assumptions = stored.config, list(stored.assumptions)
        self.choices: dict[str, Choice] = {}
        self.left_to_caller: list[str] = []
        for key in chosen.keys() - set(CHOICE_KEYS):
            raise StudioError(f"--assume {key}", "there is no such choice", f"Use one of: {', '.join(CHOICE_KEYS)}.")
        numbers = re.match(r"(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?", stored.release or "")
        self.release_known = numbers is not None and "dev" not in (stored.release or "")
        if numbers and self.release_known:
            self.version = tuple(int(number or 0) for number in numbers.groups())
        else:
            self.version = self._version_by_features()
            saved = f"is the nightly build {stored.release}" if numbers else "was not saved"
            self.note(f"The Ray release {saved}; it is taken to act like {'.'.join(map(str, self.version))}.")
        if self.version[:2] > NEWEST_KNOWN:
            newest = ".".join(map(str, NEWEST_KNOWN))
            self.note(
                f"Ray {stored.release} is newer than {newest}, the newest that is known, and is taken to act like it."
            )

    @property
    def is_flat(self) -> bool:
        return FLAT_VECTOR in self.stored.tensors

    def before(self, *version: int) -> bool:
        return self.version < version

    def has_tensor(self, pattern: str) -> bool:
        return any(re.search(pattern, name) for name in self.stored.tensors)

    def setting(self, key: str, default: Any) -> Any:
        return setting(self.config, key, default)

    def note(self, assumption: str) -> None:
        if assumption not in self.assumptions:
            self.assumptions.append(assumption)

    def choose(self, key: str, cause: str, options: dict[str, str], required: bool = True) -> str:
        """The user's choice, or else the first option; that stays open, and stops a run, if it is `required`."""
        value = self._chosen.get(key)
        if value is not None and value not in options:
            raise StudioError(
                f"--assume {key}={value}", "this is not one of the options", f"Use one of: {', '.join(options)}."
            )
        is_open, value = value is None and required, value or next(iter(options))
        self.choices.setdefault(key, Choice(key, cause, options, None if is_open else value))
        if is_open:
            return value
        self.note(f"{cause[0].upper()}{cause[1:]}. Assumed {key}={value}: {options[value]}.")
        return value

    def _version_by_features(self) -> tuple[int, ...]:
        stored, model = self.stored, self.stored.model_config
        if stored.stack == "new":
            return (
                NEWEST_KNOWN
                if ".default_" in stored.class_name
                else (2, 35)
                if "post_fcnet_hiddens" in model
                else (2, 40)
            )
        if self.is_flat:
            return (0, 7, 3)
        if stored.sampler_connectors or "enable_connectors" in self.config:
            return (2, 9)
        if stored.model_space is not None or "_disable_action_flattening" in model:
            return (1, 13)
        return (1, 4) if "use_attention" in model else (0, 8, 6)


def setting(config: Mapping[str, Any], key: str, default: Any) -> Any:
    """RLlib marks a retired key with -1, which counts as not set."""
    value = config.get(key, -1)
    return default if type(value) is int and value == -1 else value
