"""Asks for what a checkpoint does not say: the environment's spaces, and choices that change the action."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFormLayout, QWidget

from rlmodel_studio.analysis.model import Answers, Model
from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.widgets.basics import button, column, combo, label, line_edit, row, say
from rlmodel_studio.policy.refusals import ChoiceNeeded, SpacesNeeded
from rlmodel_studio.spaces.text import parse_space


class Questions(QWidget):
    """Shows the first obstacle to running a model, with the fields that would remove it. Nothing is preselected."""

    answered = Signal(object, object)  # The Model that was asked about, and all of its Answers.

    def __init__(self) -> None:
        super().__init__()
        self._model: Model | None = None
        self._key = ""
        self.cause = label(tone="warning", wrap=True)
        self.observations = line_edit("Observation space", "Box(-1.0, 1.0, (4,), float32)")
        self.actions_space = line_edit("Action space", "Discrete(2)")
        self.confirm = button("Use these spaces", self._give_spaces)
        self.choice = combo("Choice", chosen=self._give_choice)
        self.choice.setPlaceholderText("Choose…")
        self.choice.setMinimumContentsLength(20)
        self.choice.setSizeAdjustPolicy(self.choice.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self._spaces = QWidget()
        form = QFormLayout(self._spaces)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow("O&bservation space", self.observations)
        form.addRow("Ac&tion space", self.actions_space)
        hint = (
            "Filled in from the weights, which tell neither bounds nor structure. "
            "Paste what print(env.observation_space) and print(env.action_space) give."
        )
        hint_row = row(label(hint, "muted", wrap=True), self.confirm)
        hint_row.setStretch(0, 1)
        form.addRow(hint_row)
        column(self.cause, self._spaces, self.choice, on=self)

    def ask_about(self, model: Model) -> None:
        obstacle, self._model = model.obstacle, model
        self.setVisible(obstacle is not None)
        self._spaces.setVisible(isinstance(obstacle, SpacesNeeded))
        self.choice.setVisible(isinstance(obstacle, ChoiceNeeded))
        if obstacle is None:
            return
        subject = f"{model.stored.id}: " * (len(model.checkpoint.policies) > 1)
        step = "" if isinstance(obstacle, SpacesNeeded | ChoiceNeeded) else obstacle.next_step
        say(self.cause, f"{subject}{obstacle.cause[:1].upper()}{obstacle.cause[1:]}. {step}", "warning")
        if isinstance(obstacle, SpacesNeeded):
            self.observations.setText(str(model.answers.observation_space or obstacle.observation_space))
            self.actions_space.setText(str(model.answers.action_space or obstacle.action_space))
        elif isinstance(obstacle, ChoiceNeeded):
            self._key = obstacle.choice.key
            self.choice.clear()
            for value, meaning in obstacle.choice.options.items():
                self.choice.addItem(f"{value}: {meaning}", value)
            self.choice.setCurrentIndex(-1)

    def _give_spaces(self) -> None:
        try:
            observations, actions = parse_space(self.observations.text()), parse_space(self.actions_space.text())
        except StudioError as error:
            say(self.cause, str(error), "bad")
        else:
            self._give(Answers(observations, actions))

    def _give_choice(self) -> None:
        self._give(Answers(assume={self._key: self.choice.currentData()}))

    def _give(self, new: Answers) -> None:
        old = self._model.answers if self._model else new
        spaces = new.observation_space or old.observation_space, new.action_space or old.action_space
        self.answered.emit(self._model, Answers(*spaces, {**old.assume, **new.assume}))
