"""Asks for what a checkpoint does not say: the environment's spaces, and choices that change the action."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox, QFormLayout, QWidget

from rlmodel_studio.analysis.model import Answers, Model
from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.widgets.basics import button, column, combo, label, line_edit, panel, row, say
from rlmodel_studio.policy.refusals import Choice, SpacesNeeded
from rlmodel_studio.spaces.text import parse_space

_SPACES_HINT = (
    "Filled in from the weights, which tell neither bounds nor structure. "
    "Paste what print(env.observation_space) and print(env.action_space) give."
)


class Questions(QWidget):
    """Spaces are asked for one policy at a time. A choice that must be made has nothing preselected."""

    answered = Signal(object, object)  # The Model that was asked about, and all of its Answers.

    def __init__(self) -> None:
        super().__init__()
        self._model: Model | None = None
        self.cause = label(tone="warning", wrap=True)
        self.observations = line_edit("Observation space", "Box(-1.0, 1.0, (4,), float32)")
        self.actions_space = line_edit("Action space", "Discrete(2)")
        self.confirm = button("Use these spaces", self._give_spaces)
        self.choices: list[QComboBox] = []
        self._spaces, self._choices = QWidget(), QWidget()
        form = QFormLayout()
        form.addRow("O&bservation space", self.observations)
        form.addRow("Ac&tion space", self.actions_space)
        hint = row(label(_SPACES_HINT, "muted", wrap=True), self.confirm)
        hint.setStretch(0, 1)
        column(form, hint, on=self._spaces)
        self._layout = column(self.cause, self._spaces, self._choices, on=self)

    def ask_about(self, models: Sequence[Model]) -> None:
        self._model = model = next((model for model in models if model.policy is None), None)
        problem = model.obstacle if model else None
        self.cause.setVisible(problem is not None)
        self._spaces.setVisible(isinstance(problem, SpacesNeeded))
        if model and problem:
            step = "" if isinstance(problem, SpacesNeeded) else problem.next_step
            say(self.cause, f"{_sentence(model, problem.cause)} {step}", "warning")
            if isinstance(problem, SpacesNeeded):
                self.observations.setText(str(model.answers.observation_space or problem.observation_space))
                self.actions_space.setText(str(model.answers.action_space or problem.action_space))
        asked = [(model, choice) for model in models if model.policy for choice in model.policy.spec.choices]
        self.choices = [self._choice_box(*each) for each in asked]
        causes = [
            label(_sentence(model, choice.cause), "muted" if choice.taken else "warning", True)
            for model, choice in asked
        ]
        self._choices.hide()
        self._choices.deleteLater()
        self._choices = panel(*(part for pair in zip(causes, self.choices, strict=True) for part in pair))
        self._layout.addWidget(self._choices)
        self._choices.show()
        self.setVisible(bool(problem or asked))

    def _choice_box(self, model: Model, choice: Choice) -> QComboBox:
        box = combo(choice.key)
        box.setPlaceholderText("Choose…")
        box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        box.addItems([f"{choice.key}={value}: {meaning}" for value, meaning in choice.options.items()])
        box.setCurrentIndex(list(choice.options).index(choice.taken) if choice.taken else -1)
        box.activated.connect(partial(self._give_choice, model, choice))
        return box

    def _give_choice(self, model: Model, choice: Choice, index: int) -> None:
        assume = {**model.answers.assume, choice.key: list(choice.options)[index]}
        self.answered.emit(model, replace(model.answers, assume=assume))

    def _give_spaces(self) -> None:
        try:
            answers = Answers(parse_space(self.observations.text()), parse_space(self.actions_space.text()))
        except StudioError as error:
            say(self.cause, str(error), "bad")
        else:
            self.answered.emit(self._model, answers)


def _sentence(model: Model, cause: str) -> str:
    subject = f"{model.stored.id}: " * (len(model.checkpoint.policies) > 1)
    return f"{subject}{cause[:1].upper()}{cause[1:]}."
