"""The environment that the user chose for each experiment, and the files that they have allowed to run."""

import hashlib
import json
import os
import re
from dataclasses import asdict, dataclass, field

from PySide6.QtCore import QObject, Signal

from rlmodel_studio.gui.settings import WindowSettings
from rlmodel_studio.policy.stored import Checkpoint
from rlmodel_studio.workflows.environment import EnvChoice, config_value, file_and_name
from rlmodel_studio.workflows.remembering import RememberingLoader, store_environment

FORMAT_VERSION = 1
_IN_TRIAL = re.compile(r"[/\\][^/\\]+[/\\]checkpoint[_-]\d+(?:[/\\].*)?$")


@dataclass(frozen=True)
class EnvForm:
    """A choice as the user typed it. Empty, it means the checkpoint's own environment."""

    env: str = ""
    python: str = ""
    config: dict[str, str] = field(default_factory=dict)  # Only the changes.
    agents: dict[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        """The environment without its file's folder."""
        return os.path.basename(self.env) if file_and_name(self.env)[0] else self.env

    @property
    def changes(self) -> dict[str, object]:
        return {key: config_value(text) for key, text in self.config.items()}

    def choice(self) -> EnvChoice:
        """Reads the file, if it names one."""
        return EnvChoice.of(self.env or None, self.python or None, self.changes, self.agents)


class RememberedEnvironments(QObject):
    """A choice outlasts the window. Consent to run a file does not, and is only for the content that was shown."""

    changed = Signal()

    def __init__(self, parent: QObject, settings: WindowSettings, loader: RememberingLoader | None = None) -> None:
        super().__init__(parent)
        self._settings, self._loader = settings, loader or RememberingLoader()
        self._allowed: set[tuple[str, bytes, str | None]] = set()

    def form_for(self, checkpoint: Checkpoint) -> EnvForm:
        try:
            # The settings know the experiment's path, and the library knows the weights, which may have moved.
            saved = self._settings.text(settings_key(checkpoint))
            data = json.loads(saved) if saved else self._loader.last_environment(checkpoint) or {}
            if data["format_version"] != FORMAT_VERSION:
                return EnvForm()
            return EnvForm(str(data["env"]), str(data["python"]), _texts(data["config"]), _texts(data["agents"]))
        except (ValueError, LookupError, TypeError, AttributeError):
            return EnvForm()

    def keep(self, checkpoint: Checkpoint, form: EnvForm) -> None:
        if form != self.form_for(checkpoint):
            data = {"format_version": FORMAT_VERSION, **asdict(form)}
            self._settings.set(settings_key(checkpoint), json.dumps(data))
            self._settings.in_turn(store_environment, checkpoint, data)
            self.changed.emit()

    def allow(self, choice: EnvChoice) -> None:
        if choice.code.path:
            self._allowed.add((choice.code.path, choice.code.source, choice.code.python))

    def is_allowed(self, choice: EnvChoice) -> bool:
        code = choice.code
        return code.path is None or (code.path, code.source, code.python) in self._allowed


def _texts(table: dict[str, object]) -> dict[str, str]:
    return {key: str(value) for key, value in table.items()}


def settings_key(checkpoint: Checkpoint) -> str:
    """One for all checkpoints of an experiment that trained in the same environment. The path alone tells."""
    experiment = _IN_TRIAL.sub("", checkpoint.path) if checkpoint.env else checkpoint.path
    digest = hashlib.sha256(json.dumps([experiment, checkpoint.env]).encode()).hexdigest()
    return f"environments/{digest[:16]}"
