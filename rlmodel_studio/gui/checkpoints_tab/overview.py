"""The facts about the open checkpoint."""

import re
from html import escape

from PySide6.QtCore import QEvent, Signal
from PySide6.QtGui import QTextOption
from PySide6.QtWidgets import QTextBrowser

from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.widgets.basics import short_path
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.refusals import ChoiceNeeded, NotRecognised, SpacesNeeded

_LONGEST_TEXT = 400
_MOST_POLICIES = 20


class Overview(QTextBrowser):
    answer_wanted = Signal()
    code_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._model: Model | None = None
        self.setAccessibleName("Overview of the open checkpoint")
        self.setPlaceholderText("Select a checkpoint to see what it holds.")
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.setOpenLinks(False)
        self.document().setDocumentMargin(14)
        self.anchorClicked.connect(
            lambda link: (self.code_wanted if link.path() == "code" else self.answer_wanted).emit()
        )

    def show_model(self, model: Model | None) -> None:
        self._model = model
        self.setHtml(_page(model) if model else "")

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.StyleChange and getattr(self, "_model", None):
            self.show_model(self._model)


def _text(value: object) -> str:
    text = f"{value:,}" if isinstance(value, int) else str(value)
    return escape(text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…")


def _space(space: object) -> str:
    """With its bounds rounded, and the largest float32, which gym has for no bound, as infinity."""
    text = str(space or "not saved").replace("3.4028235e+38", "inf")
    return re.sub(r"\d+\.\d{4,}(?![\de])", lambda number: f"{float(number[0]):.4g}", text)


def _section(title: str, facts: dict[str, object]) -> str:
    rows = "".join(
        f"<tr><td width='104' style='color: {colors().muted}'>{name}</td><td>{_text(value)}</td></tr>"
        for name, value in facts.items()
        if value is not None
    )
    return f"<h4>{title}</h4><table width='100%' cellspacing='0' cellpadding='2'>{rows}</table>"


def _page(model: Model) -> str:
    checkpoint, stored, policy, theme = model.checkpoint, model.stored, model.policy, colors()
    title = (checkpoint.algorithm or "Policy") + (f" on {checkpoint.env}" if checkpoint.env else "")
    obstacle = model.obstacle
    if obstacle is None:
        state = f"<p style='color: {theme.good}'>Ready to export, play and compare.</p>"
    else:
        is_question = isinstance(obstacle, SpacesNeeded | ChoiceNeeded)
        step = "<a href='answer'>Answer this…</a>" if is_question else escape(obstacle.next_step_in("window"))
        if isinstance(obstacle, NotRecognised) and stored.tensors:
            step = "<a href='code'>Build it from your file, or in your own Python…</a>"
        state = (
            f"<p style='color: {theme.warning}'>{escape(obstacle.cause[:1].upper() + obstacle.cause[1:])}. {step}</p>"
        )
    about: dict[str, object] = {
        "Ray release": checkpoint.release or "not saved",
        "API stack": f"{stored.api_stack}, {stored.framework}" if stored.api_stack else None,
        "Iteration": checkpoint.iteration,
        "Steps": checkpoint.timesteps,
        "Policies": ", ".join(list(checkpoint.policies)[:_MOST_POLICIES])
        + " …" * (len(checkpoint.policies) > _MOST_POLICIES),
    }
    if len(checkpoint.policies) == 1:
        del about["Policies"]
    network: dict[str, object] = {
        "Observations": _space(policy.observation_space if policy else stored.observation_space),
        "Actions": _space(policy.action_space if policy else stored.action_space),
        "Parameters": sum(layer.parameters for layer in model.layers),
    }
    if policy:
        network["Memory"] = (
            "; ".join(
                port.meaning for name, port in policy.network.inputs.items() if name in policy.network.initial_state
            )
            or None
        )
    counts = [stats.count for each in stored.filters.values() for stats in each.stats]
    network["Filter"] = f"mean and deviation of {counts[0]:,} observations" if counts else None
    notes = "".join(f"<li>{escape(note)}</li>" for note in (*checkpoint.notes, *(policy.assumptions if policy else ())))
    path = short_path(checkpoint.path)
    return (
        f"<h2>{_text(title)}</h2>{state}{_section('Checkpoint', about)}"
        f"{_section(f'Policy {_text(stored.id)}', network)}"
        + (f"<h4>Notes and assumptions</h4><ul style='margin-left: -24px'>{notes}</ul>" if notes else "")
        + f"<p style='color: {theme.muted}'><small>{escape(path)}</small></p>"
    )
