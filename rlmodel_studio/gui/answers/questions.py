"""Asks for what a checkpoint does not say: the environment's spaces, its config, and choices that change the action."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QFileDialog, QFormLayout, QLayout, QLineEdit, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.widgets.basics import button, column, combo, label, line_edit, panel, row, set_message
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.provenance import Choice
from rlmodel_studio.policy.refusals import ConfigNeeded, SpacesNeeded
from rlmodel_studio.rllib.loading.supplied_config import read_supplied_config
from rlmodel_studio.spaces.text import parse_space

_CONFIG_HINT = "The run's params.json, YAML file or script, or a file with just the missing keys. It is not run."
_CONFIG_FILES = "Configs (*.json *.yaml *.yml *.py *.pkl);;All files (*)"


class QuestionsPane(QWidget):
    """Spaces are asked for one policy at a time. What must be answered has nothing preselected."""

    answered = Signal(object, object)  # The Model that was asked about, and all of its Answers.

    def __init__(self) -> None:
        super().__init__()
        self._model: Model | None = None  # The one that cannot be built yet.
        self._lacking_config: list[Model] = []
        self.cause = label(tone="warning", wrap=True)
        self.observations = line_edit("Observation space", "What print(env.observation_space) shows")
        self.actions_space = line_edit("Action space", "What print(env.action_space) shows")
        self.env = line_edit("Environment", "A gymnasium id, in place of the two spaces")
        self.observation_readings = label(tone="muted", wrap=True)
        self.action_readings = label(tone="muted", wrap=True)
        self.confirm = button("Use these spaces", self._give_spaces)
        self.config = button("Choose a config…", self._choose_config)
        self.choices: list[QComboBox] = []
        self.free_answers: dict[str, QLineEdit] = {}
        self._spaces, self._choices, self._config = QWidget(), QWidget(), QWidget()
        self._form = QFormLayout(self._spaces)
        self._form.setContentsMargins(0, 0, 0, 0)
        self._form.addRow("O&bservation space", self.observations)
        self._form.addRow("", self.observation_readings)
        self._form.addRow("Ac&tion space", self.actions_space)
        self._form.addRow("", self.action_readings)
        self._form.addRow("Or environment", row(self.env, self.confirm))
        row(self.config, label(_CONFIG_HINT, "muted", wrap=True), on=self._config).setStretch(1, 1)
        self._layout = column(self.cause, self._spaces, self._choices, self._config, on=self)

    def ask_about(self, models: Sequence[Model]) -> None:
        self._model = model = next((model for model in models if model.policy is None), None)
        problem = model.obstacle if model else None
        self.cause.setVisible(problem is not None)
        self._spaces.setVisible(isinstance(problem, SpacesNeeded) or bool(problem and model and model.answers.env))
        if model and problem:
            step = "" if isinstance(problem, SpacesNeeded | ConfigNeeded) else problem.next_step_in("window")
            set_message(self.cause, f"{_sentence(model, problem.cause)} {step}", "warning")
            if isinstance(problem, SpacesNeeded):
                self._show_spaces(model, problem)
        asked = [(model, choice) for model in models for choice in model.choices]
        self._show_choices(asked)
        self._lacking_config = [model for model in models if _would_use_a_config(model)]
        self._config.setVisible(bool(self._lacking_config))
        self.setVisible(bool(problem or asked or self._lacking_config))

    def give_config(self, path: str) -> None:
        try:
            config = read_supplied_config(path)
        except StudioError as error:
            self._complain(error)
            return
        for model in self._lacking_config:
            self.answered.emit(model, replace(model.answers, config=config))

    def _show_spaces(self, model: Model, needed: SpacesNeeded) -> None:
        self.observations.setText(str(model.answers.observation_space or needed.observation_space))
        self.actions_space.setText(str(model.answers.action_space or needed.action_space))
        hints = {self.observation_readings: needed.observation_readings, self.action_readings: needed.action_readings}
        for hint, readings in hints.items():
            hint.setText(f"The weights fit: {'; '.join(readings)}.")
            self._form.setRowVisible(hint, bool(readings))

    def _show_choices(self, asked: list[tuple[Model, Choice]]) -> None:
        self.choices, self.free_answers = [], {}
        parts: list[QWidget | QLayout] = []
        for model, choice in asked:
            parts.append(label(_sentence(model, choice.cause), "muted" if choice.taken else "warning", wrap=True))
            self.choices.append(self._choice_box(model, choice))
            answers = row(self.choices[-1], *([self._free_answer(model, choice)] if choice.free_form else []))
            answers.setStretch(0, 2)
            answers.setStretch(1, 1)
            parts.append(answers)
        earlier, self._choices = self._choices, panel(*parts)
        self._layout.replaceWidget(earlier, self._choices)
        earlier.hide()
        earlier.deleteLater()
        self._choices.show()

    def _choice_box(self, model: Model, choice: Choice) -> QComboBox:
        box, values = combo(choice.key), list(choice.options)
        box.setPlaceholderText("Choose…")
        box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        box.addItems([f"{choice.key}={value}: {meaning}" for value, meaning in choice.options.items()])
        box.setCurrentIndex(values.index(choice.taken) if choice.taken else -1)
        box.activated.connect(lambda index: self._give_choice(model, choice, values[index]))
        return box

    def _free_answer(self, model: Model, choice: Choice) -> QLineEdit:
        field = self.free_answers[choice.key] = line_edit(f"Another {choice.key}", f"or type {choice.free_form}")
        field.editingFinished.connect(partial(self._give_typed_choice, model, choice, field))
        return field

    def _give_typed_choice(self, model: Model, choice: Choice, field: QLineEdit) -> None:
        if text := field.text().strip():
            field.clear()
            self._give_choice(model, choice, text)

    def _give_choice(self, model: Model, choice: Choice, value: str) -> None:
        self.answered.emit(model, replace(model.answers, assume={**model.answers.assume, choice.key: value}))

    def _give_spaces(self) -> None:
        if self._model is None:
            return
        env, texts = self.env.text().strip() or None, (self.observations.text(), self.actions_space.text())
        try:
            observations, actions = (None if env else parse_space(text) for text in texts)
        except StudioError as error:
            self._complain(error)
            return
        answers = replace(self._model.answers, observation_space=observations, action_space=actions, env=env)
        self.answered.emit(self._model, answers)

    def _choose_config(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "The config that it was trained with", "", _CONFIG_FILES)[0]:
            self.give_config(path)

    def _complain(self, error: StudioError) -> None:
        set_message(self.cause, error.message_in("window"), "bad")
        self.cause.show()


def _would_use_a_config(model: Model) -> bool:
    is_asked = any(choice.config_keys for choice in model.choices) or isinstance(model.obstacle, ConfigNeeded)
    return is_asked or model.stored.lacks_config


def _sentence(model: Model, cause: str) -> str:
    subject = f"{model.stored.id}: " * (len(model.checkpoint.policies) > 1)
    return f"{subject}{cause[:1].upper()}{cause[1:]}."
