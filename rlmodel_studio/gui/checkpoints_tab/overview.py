"""The facts about the open checkpoint."""

from html import escape

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QTextOption
from PySide6.QtWidgets import QFrame, QScrollArea, QTextBrowser, QWidget

from rlmodel_studio import remedies
from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.environment_dialog import ask_environment
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.widgets.basics import Tone, column, label, panel
from rlmodel_studio.gui.widgets.notices import Notice, explanation
from rlmodel_studio.gui.widgets.space_words import space_lines
from rlmodel_studio.gui.widgets.wording import release_fact, short_path, with_quotes
from rlmodel_studio.policy.model import Model
from rlmodel_studio.spaces.model import Space
from rlmodel_studio.workflows.environment import config_text, needs_choosing
from rlmodel_studio.workflows.overview import Training, training_of

_LONGEST_TEXT, _LONGEST_TITLE = 400, 80
_MOST_POLICIES = 20
_MARGIN = 14
_READING = "overview"  # The task's key.


class Overview(QFrame):
    """The open model's name, whether it is ready and what would make it so, and its facts."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._model: Model | None = None
        self._training: Training | None = None
        self.setObjectName("card")
        self.title, self.state, self.facts = label(wrap=True, scale=1.5), Notice(), QTextBrowser()
        self.state.remedies.stack()
        self.facts.setAccessibleName("Overview of the open checkpoint")
        self.facts.setPlaceholderText("Select a checkpoint to see what it holds.")
        self.facts.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.facts.document().setDocumentMargin(_MARGIN)
        self._heading = panel(self.title, self.state)
        self._heading.setContentsMargins(_MARGIN, _MARGIN, _MARGIN, 0)
        page, scrolling = QWidget(), QScrollArea(widgetResizable=True)  # A low pane would squash the buttons.
        column(self._heading, self.facts, on=page, grow=self.facts).setSpacing(0)
        scrolling.setWidget(page)
        scrolling.setFrameShape(QFrame.Shape.NoFrame)
        scrolling.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        for see_through in (page, scrolling.viewport()):
            see_through.setAutoFillBackground(False)
        column(scrolling, on=self)
        session.environments.changed.connect(self._follow_environment)

    def show_model(self, model: Model | None) -> None:
        if model is not self._model:
            self._model, self._training = model, None
            self._read_training()
        self._heading.setVisible(model is not None)
        self._show_facts()
        if model is None:
            return
        algorithm, env = model.checkpoint.algorithm or "Policy", model.checkpoint.env
        self.title.setText(_shortened(f"{algorithm} on {env}" if env else algorithm, _LONGEST_TITLE))
        if obstacle := model.obstacle:
            self.state.show_text(explanation(obstacle), "warning", obstacle, self._session.remedy_actions(model))
        else:
            self._show_readiness(model)

    def _read_training(self) -> None:
        def show(training: Training) -> None:
            self._training = training
            self._show_facts()

        self._session.background.cancel(_READING)
        if model := self._model:
            self._session.background.run(_READING, "", lambda _: training_of(model), show)

    def _show_facts(self) -> None:
        self.facts.setHtml(_page(self._model, self._training) if self._model else "")

    def _show_readiness(self, model: Model) -> None:
        chosen = self._session.environments.form_for(model.checkpoint)
        is_unproven = model.built().unproven
        tone: Tone = "warning" if is_unproven else "good"
        exporting = "Unproven: rebuilt without its code. It can be exported" if is_unproven else "Ready to export"
        if chosen.env:
            self.state.show_text(f"{exporting}. Its environment is set to {chosen.title}.", tone)
        elif chosen.python or not needs_choosing(model.checkpoint):
            self.state.show_text(exporting + (" and played." if is_unproven else ", play and compare."), tone)
        else:
            lack = StudioError(model.title, "the studio does not have its environment", (remedies.ENV,))
            actions = {remedies.ENV.name: lambda _: ask_environment(self.window(), self._session, model)}
            self.state.show_text(f"{exporting}. To play, it needs its environment.", tone, lack, actions)

    def _follow_environment(self) -> None:
        self.show_model(self._model)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.StyleChange and self._model:
            self._show_facts()


def _page(model: Model, training: Training | None) -> str:
    parts = [
        _section("Checkpoint", _checkpoint_facts(model, training)),
        _section(f"Policy {model.stored.id}", _policy_facts(model)),
    ]
    if training and training.settings:
        settings = "\n".join(f"{key} = {value}" for key, value in training.settings.items())
        parts.append(f"<h4>Hyperparameters</h4><p>{_html(settings)}</p>")
    if notes := [*model.checkpoint.notes, *(model.policy.assumptions if model.policy else ())]:
        items = "".join(f"<li>{escape(with_quotes(note))}</li>" for note in notes)
        parts.append(f"<h4>Notes and assumptions</h4><ul style='margin-left: -24px'>{items}</ul>")
    parts.append(f"<p style='color: {colors().muted}'><small>{escape(short_path(model.checkpoint.path))}</small></p>")
    return "".join(parts)


def _checkpoint_facts(model: Model, training: Training | None) -> dict[str, object]:
    episode_return = training.episode_return if training else None
    checkpoint, stored = model.checkpoint, model.stored
    ids = list(checkpoint.policies)
    if len(ids) > _MOST_POLICIES:
        ids[_MOST_POLICIES:] = ["…"]
    return {
        "Return": None if episode_return is None else f"{episode_return:,.5g} in training",
        **dict([release_fact(checkpoint.library, checkpoint.release)]),
        "API stack": f"{stored.api_stack}, {stored.framework}" if stored.api_stack else None,
        "Iteration": checkpoint.iteration,
        "Steps": checkpoint.timesteps,
        "Policies": ", ".join(ids) if len(ids) > 1 else None,
        "env_config": config_text(checkpoint.env_options) or None,
    }


def _policy_facts(model: Model) -> dict[str, object]:
    policy, stored = model.policy, model.stored
    memory = [policy.network.inputs[name].meaning for name in policy.network.initial_state] if policy else []
    counts = [stats.count for each in stored.filters.values() for stats in each.stats]
    return {
        "Observations": _space_text((policy or stored).observation_space),
        "Actions": _space_text((policy or stored).action_space),
        "Parameters": sum(layer.parameters for layer in model.layers),
        "Memory": "; ".join(memory) or None,
        "Filter": f"mean and deviation of {counts[0]:,} observations" if counts else None,
    }


def _section(title: str, facts: dict[str, object]) -> str:
    """A heading and a table of those facts that are not None."""
    rows = "".join(
        f"<tr><td width='104' style='color: {colors().muted}'>{name}</td><td>{_html(value)}</td></tr>"
        for name, value in facts.items()
        if value is not None
    )
    return f"<h4>{_html(title)}</h4><table width='100%' cellspacing='0' cellpadding='2'>{rows}</table>"


def _html(value: object) -> str:
    return escape(_shortened(f"{value:,}" if isinstance(value, int) else str(value), _LONGEST_TEXT)).replace(
        "\n", "<br>"
    )


def _shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def _space_text(space: Space | None) -> str:
    return "\n".join(space_lines(space)) if space else "not saved"
