"""Asks for what a checkpoint does not say: the environment's spaces, its config, and choices that change the action."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QFileDialog, QLayout, QLineEdit, QWidget

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import (
    Tone,
    button,
    column,
    combo,
    form,
    label,
    line_edit,
    panel,
    row,
    tooltip,
)
from rlmodel_studio.gui.widgets.notices import Notice, Question, explanation
from rlmodel_studio.gui.widgets.wording import sentence
from rlmodel_studio.policy.answers import NORMALIZER, Answers
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.provenance import MODEL, REBUILD_KEYS, Choice
from rlmodel_studio.policy.refusals import REBUILD, ConfigNeeded, Rebuildable, SpacesNeeded, WrongAnswer
from rlmodel_studio.spaces.text import parse_space
from rlmodel_studio.workflows.environment import file_and_name
from rlmodel_studio.workflows.opening import read_config

_CONFIG_HINT = "The run's params.json, YAML file or script, or a file with just the missing keys. It is not run."
_WITHOUT_SPACES = "The checkpoint does not store the spaces. Both your code and a rebuild without it need them."
_REBUILD = (
    "If the code is lost, the tensors fit a rebuild. Weights cannot prove that it is the network that trained, "
    "so all that comes of it is marked unproven."
)
_CONFIG_FILES = "Configs (*.json *.yaml *.yml *.py *.pkl);;All files (*)"


class QuestionsPane(QWidget):
    """The fields for all that some models lack. The session gets the answers, and says when it has taken them.

    Spaces are asked for one policy at a time. What must be answered has nothing preselected.
    """

    answering = Signal()  # The models are out of date until the session's `answered`.

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._model: Model | None = None  # The one that cannot be built yet.
        self._lacking_config: list[Model] = []
        self.is_for_rebuild = False  # Whether the user came here for that.
        self.cause = Notice()
        self.observations = line_edit("Observation space", "What print(env.observation_space) shows")
        self.actions_space = line_edit("Action space", "What print(env.action_space) shows")
        self.env = line_edit("Environment", "Or a gymnasium id, in place of the two spaces")
        self.observation_readings = label(tone="muted", wrap=True)
        self.action_readings = label(tone="muted", wrap=True)
        self.confirm = button("Use these spaces", self._give_spaces)
        self.config = button(remedies.CONFIG.button, self._choose_config)
        self.choices: list[QComboBox] = []
        self.free_answers: dict[str, QLineEdit] = {}
        self._spaces, self._choices, self._config = QWidget(), QWidget(), QWidget()
        self._why_spaces = label(_WITHOUT_SPACES, "muted", wrap=True)
        self._form = form(self._spaces, {"O&bservation space": self.observations})
        self._form.insertRow(0, self._why_spaces)
        self._form.addRow(self.observation_readings)
        self._form.addRow("Ac&tion space", self.actions_space)
        self._form.addRow(self.action_readings)
        self._form.addRow("Environment", row(self.env, self.confirm))
        hint = label(_CONFIG_HINT, "muted", wrap=True)
        row(self.config, hint, on=self._config, grow=hint)
        self._layout = column(self.cause, self._spaces, self._choices, self._config, on=self)
        for field in (self.observations, self.actions_space, self.env):
            field.returnPressed.connect(self._give_spaces)

    def ask_about(self, models: Sequence[Model]) -> None:
        self._model = model = next((model for model in models if model.policy is None), None)
        obstacle = model.obstacle if model else None
        if model is None:  # One that can be shown may need the spaces too, for its code.
            self._model = next(filter(_would_use_spaces, models), None)
        if isinstance(obstacle, WrongAnswer) and self.choices:  # The questions stay, to be answered again.
            self.cause.show_error(obstacle)
            return
        if model and obstacle:
            self._show_cause(model, obstacle)
        else:
            self.cause.show_text("")
        spaces = obstacle.spaces if isinstance(obstacle, Rebuildable) else obstacle
        is_for_code = self._model is not model
        self._spaces.setVisible(isinstance(spaces, SpacesNeeded) or bool(model and model.answers.env) or is_for_code)
        self._form.setRowVisible(self._why_spaces, spaces is not obstacle)
        if model and isinstance(spaces, SpacesNeeded):
            self._show_spaces(model, spaces)
        asked = [(model, choice) for model in models for choice in _choices_of(model)]
        self._show_choices(asked)
        self._lacking_config = [model for model in models if _would_use_a_config(model)]
        self._config.setVisible(bool(self._lacking_config))
        self.setVisible(bool(obstacle or asked or self._lacking_config))

    def go_to(self, remedy: remedies.Remedy) -> None:
        """Puts the user at the control for a remedy."""
        self.is_for_rebuild = remedy.button == REBUILD.button
        if remedy == remedies.CONFIG:
            self._choose_config()
        elif remedy == remedies.ENV:
            self.env.setFocus()
        elif remedy != remedies.SPACES and (unanswered := [box for box in self.choices if box.currentIndex() < 0]):
            unanswered[0].setFocus()
        elif remedy.button in (remedies.SPACES.button, REBUILD.button):
            self.observations.setFocus()

    def give(self, answers: Sequence[tuple[Model, Answers]]) -> None:
        self.answering.emit()
        self._session.give_answers(answers)

    def give_config(self, path: str) -> None:
        try:
            config = read_config(path)
        except StudioError as error:
            self.cause.show_error(error)
            return
        if self._lacking_config:
            self.give([(model, replace(model.answers, config=config)) for model in self._lacking_config])

    def _show_cause(self, model: Model, obstacle: StudioError) -> None:
        """Shows the obstacle. A question and a rebuild are answered in the fields below, and need no button."""
        if isinstance(obstacle, Rebuildable) and obstacle.offer:
            own_advice = obstacle.advice[: -len(obstacle.offer)]
            obstacle = type(obstacle)(obstacle.subject, obstacle.cause, (*own_advice, obstacle.misfit))
        actions = self._session.remedy_actions(model)
        if isinstance(obstacle, Question):
            actions = {remedies.CODE.name: actions[remedies.CODE.name]}
        self.cause.show_text(_about(model, explanation(obstacle)), "warning", obstacle, actions)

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
            tone: Tone = "muted" if choice.taken else "warning"
            text = sentence(choice.question)
            if choice.key == MODEL:
                text, tone = (text, "warning") if choice.taken else (_REBUILD, "plain")
            parts.append(label(_about(model, text), tone, wrap=True))
            self.choices.append(self._choice_box(model, choice))
            answers = row()
            answers.addWidget(self.choices[-1], 2)
            if choice.free_form:
                answers.addWidget(self._free_answer(model, choice), 1)
            if choice.key == NORMALIZER:
                answers.addWidget(button("Browse…", partial(self._choose_normalizer, model, choice)))
            parts.append(answers)
            if choice.way_on and choice.key != NORMALIZER:
                parts.append(self._way_on(model, choice))
        earlier, self._choices = self._choices, panel(*parts)
        self._layout.replaceWidget(earlier, self._choices)
        earlier.hide()
        earlier.deleteLater()
        self._choices.setVisible(bool(asked))

    def _way_on(self, model: Model, choice: Choice) -> Notice:
        """What the user can do in place of answering, with its buttons."""
        notice, advice = Notice(), StudioError(model.title, choice.cause, choice.way_on)
        actions = {name: x for name, x in self._session.remedy_actions(model).items() if name != remedies.SPACES.name}
        notice.show_text(advice.next_step_in("window"), "muted", advice, actions)
        return notice

    def _choice_box(self, model: Model, choice: Choice) -> QComboBox:
        box, values = combo(choice.key), list(choice.options)
        box.setPlaceholderText("Choose…")
        box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        box.addItems([f"{choice.key}={value}: {meaning}" for value, meaning in choice.options.items()])
        box.setCurrentIndex(values.index(choice.taken) if choice.taken else -1)
        box.setToolTip(tooltip(box.currentText()))  # A chain's layers may not fit the box.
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
        outdated = REBUILD_KEYS if choice.key == MODEL else ()
        kept = {key: answer for key, answer in model.answers.assume.items() if key not in outdated}
        self.give([(model, replace(model.answers, assume=kept | {choice.key: value}))])

    def _give_spaces(self) -> None:
        if self._model is None:
            return
        env = self.env.text().strip() or None
        try:
            if env and file_and_name(env)[0]:  # This form is no prompt: it does not show what would run.
                raise StudioError(env, "this field takes an id, and runs no file", "Give the two spaces.")
            observations = None if env else parse_space(self.observations.text())
            actions = None if env else parse_space(self.actions_space.text())
        except StudioError as error:
            self.cause.show_error(error)
            return
        answers = replace(self._model.answers, observation_space=observations, action_space=actions, env=env)
        self.give([(self._model, answers)])

    def _choose_normalizer(self, model: Model, choice: Choice) -> None:
        if path := QFileDialog.getOpenFileName(self, "The file that VecNormalize saved", model.checkpoint.path)[0]:
            self._give_choice(model, choice, path)

    def _choose_config(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "The config that it was trained with", "", _CONFIG_FILES)[0]:
            self.give_config(path)


def _choices_of(model: Model) -> tuple[Choice, ...]:
    obstacle = model.obstacle
    return (obstacle.rebuilds,) if isinstance(obstacle, Rebuildable) and obstacle.rebuilds else model.choices


def _would_use_spaces(model: Model) -> bool:
    return any(remedies.SPACES in choice.way_on for choice in model.choices)


def _would_use_a_config(model: Model) -> bool:
    is_asked = any(choice.config_keys for choice in model.choices) or isinstance(model.obstacle, ConfigNeeded)
    return is_asked or model.stored.lacks_config


def _about(model: Model, text: str) -> str:
    """A text about one policy, which is named if its checkpoint has several."""
    return f"{model.stored.id}: {text}" if len(model.checkpoint.policies) > 1 else text
