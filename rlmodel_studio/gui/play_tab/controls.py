"""The choices that playing and evaluating share."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

from PySide6.QtWidgets import QCheckBox, QWidget

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.environment_dialog import REMEDIES, ask_environment, with_environment
from rlmodel_studio.gui.remembered_environments import EnvForm, settings_key
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import button, label, line_edit, row, spin_box
from rlmodel_studio.gui.widgets.notices import RemedyActions
from rlmodel_studio.gui.widgets.wording import short_path
from rlmodel_studio.policy.model import Model
from rlmodel_studio.workflows.environment import EnvChoice, config_text, needs_choosing, shown_config
from rlmodel_studio.workflows.evaluate import Episodes

_LONGEST_SUMMARY = 300


class EpisodeControls:
    """The fields that say which episodes to play.

    `layout` holds all but `episodes`, which only evaluating reads, and `summary`, which says what the dialog has set.
    """

    def __init__(self, owner: QWidget, session: Session) -> None:
        self._owner, self._session = owner, session
        self._model: Model | None = None
        self._form = EnvForm()  # The remembered one, as last shown.
        self.env = line_edit("Environment", "the checkpoint's own")
        self.env.setToolTip("A file of yours as FILE.py or FILE.py:NAME, a gymnasium id, or my_module:MyEnv-v0.")
        self.choose = button("Choose…", self.ask_env)
        self.choose.setToolTip("Choose a file, change the env_config, or say which policy plays which agent.")
        self.summary = label(tone="muted", wrap=True)
        self.seed, self.episodes = spin_box("Seed", 0, 0, 999_999), spin_box("Number of episodes", 1, 10, 99_999)
        self.sample = QCheckBox("Sample actions")
        self.sample.setToolTip(
            "Draw from the policy's distribution, as in training. Otherwise take the likeliest action."
        )
        self.layout = row(label("Environment"), self.env, self.choose, label("Seed"), self.seed, self.sample)
        self.remedy_actions: RemedyActions = {remedy.name: self.ask_env for remedy in REMEDIES}
        self.env.textEdited.connect(self._follow_typing)

    @property
    def needs_choice(self) -> bool:
        """Whether nothing could be played yet."""
        return self._model is not None and self._form == EnvForm() and needs_choosing(self._model.checkpoint)

    def show_model(self, model: Model | None) -> None:
        """Shows the environment of this model's experiment. What is being typed stays while that is the same."""
        is_other_experiment = _experiment_of(model) != _experiment_of(self._model)
        self._model = model
        form = self._session.environments.form_for(model.checkpoint) if model else EnvForm()
        if is_other_experiment or form != self._form:
            self._form = form
            self.env.setText(short_path(form.env))
        self.choose.setEnabled(model is not None)
        if model:
            self.env.setPlaceholderText(model.checkpoint.env or "a file of yours, or a gymnasium id")
        self._summarise()

    def start_like(self, other: "EpisodeControls") -> None:
        """Shows the other's model, with what has been typed there."""
        self.show_model(other._model)
        self.env.setText(other.env.text())
        self.seed.setValue(other.seed.value())
        self.episodes.setValue(other.episodes.value())
        self.sample.setEnabled(other.sample.isEnabled())
        self.sample.setChecked(other.sample.isChecked())
        self._summarise()

    def with_episodes(self, then: Callable[[Episodes], object]) -> None:
        """Calls `then` with what the fields say, once the user has allowed any file among that to run."""

        def go_on(choice: EnvChoice) -> None:
            numbers = self.episodes.value(), self.seed.value()
            then(Episodes(choice, *numbers, self.sample.isChecked(), self._session.loader.load))

        if self._model:
            with_environment(self._owner, self._session, self._model, go_on, self._typed())

    def ask_env(self, remedy: remedies.Remedy = remedies.ENV) -> None:
        if self._model:
            ask_environment(self._owner, self._session, self._model, remedy=remedy, typed=self._typed())

    def _typed(self) -> str:
        text = self.env.text().strip()
        return self._form.env if text == short_path(self._form.env) else text

    def _follow_typing(self) -> None:
        if self._model and not self._typed():  # Compare and Weights go back to the checkpoint's own too.
            self._session.environments.keep(self._model.checkpoint, replace(self._form, env=""))
        self._summarise()

    def _summarise(self) -> None:
        form, parts = self._form, []
        with contextlib.suppress(StudioError):
            if self._model and (config := shown_config(self._model.checkpoint, self._typed(), form.changes)):
                changes = f" (changed: {', '.join(form.config)})" if form.config else ""
                parts.append(f"env_config: {config_text(config)[:_LONGEST_SUMMARY]}{changes}")
        if form.agents:
            parts.append(f"Agents: {', '.join(f'{agent}={policy}' for agent, policy in form.agents.items())}")
        if form.python:
            parts.append(f"Python: {short_path(form.python)}")
        self.summary.setText("   ·   ".join(parts))
        self.summary.setVisible(bool(parts))


def _experiment_of(model: Model | None) -> str | None:
    return settings_key(model.checkpoint) if model else None
