"""The network that a config would build."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QHeaderView, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.widgets.basics import column, combo, form, label, line_edit, row
from rlmodel_studio.gui.widgets.notices import ContentOrNotice, RemedyActions, explanation
from rlmodel_studio.gui.widgets.rows import Cell, FormattedNumber, Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.gui.widgets.wording import sentence, with_quotes
from rlmodel_studio.network.graph import Layer
from rlmodel_studio.policy.refusals import CodeNeeded, SpacesNeeded
from rlmodel_studio.policy.summary import shape_text
from rlmodel_studio.workflows.config_files import TypedEnvironment, known_algorithms

if TYPE_CHECKING:
    from rlmodel_studio.workflows.summary import LayerTable

_NO_NETWORK = ("No network yet", "It appears once the text holds a config.")
_MOST_LAYERS, _COST_COLUMN = 300, 4
_QT_LONGEST_LINE = 32767


class NetworkPane(QWidget):
    """The layer table of one of a config's policies, above the fields that say what the config does not."""

    def __init__(self, changed: Callable[[], None], actions: RemedyActions) -> None:
        super().__init__()
        self._actions = actions
        self._networks: dict[str, LayerTable | StudioError] = {}
        self.policy = combo("Policy", chosen=self._show_policy)
        self.total, self.notes = label(scale=1.1), label(tone="muted", wrap=True)
        self.table = RowTable("Layers", ["Layer", "Type", "Output shape", "Parameters", "Multiply-adds"], wide_column=0)
        self.table.setSortingEnabled(False)
        self.table.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.content = ContentOrNotice(self.table, *_NO_NETWORK)
        self.fields = (
            line_edit("Environment", "the config's own"),
            line_edit("Observation space", "such as Box(-1.0, 1.0, (8,))"),
            line_edit("Action space", "such as Discrete(4)"),
        )
        for field in self.fields:
            field.textEdited.connect(lambda: changed())
        fields = QWidget()
        self.algorithm_choice = combo("Algorithm", ["The config's own", *known_algorithms()], changed)
        form(fields, {field.accessibleName(): field for field in (self.algorithm_choice, *self.fields)})
        column(
            row(self.total, None, self.policy), self.content, self.notes, fields, on=self, margin=6, grow=self.content
        )

    @property
    def environment(self) -> TypedEnvironment:
        return TypedEnvironment(*(field.text().strip() for field in self.fields))

    @property
    def algorithm(self) -> str | None:
        return self.algorithm_choice.currentText() if self.algorithm_choice.currentIndex() else None

    def set_environment(self, environment: TypedEnvironment) -> None:
        for field, text in zip(self.fields, environment, strict=True):
            field.setMaxLength(max(len(text), _QT_LONGEST_LINE))
            field.setText(text)
            field.setCursorPosition(0)

    def show_networks(self, networks: dict[str, LayerTable | StudioError], notes: list[str]) -> None:
        self._networks, chosen = networks, self.policy.currentText()
        self.policy.clear()
        self.policy.addItems(list(networks))
        self.policy.setCurrentText(chosen)
        self.policy.setVisible(len(networks) > 1)
        self.notes.setText(with_quotes(" ".join(notes)))
        self.notes.setVisible(bool(notes))
        self._show_policy()

    def _show_policy(self) -> None:
        network = self._networks.get(self.policy.currentText())
        self.total.clear()
        if network is None:
            self.content.show_notice(*_NO_NETWORK)
        elif isinstance(network, StudioError):
            self._show_refusal(network)
        else:
            self.total.setText(f"{network.parameters:,} parameters")
            self.table.setColumnHidden(_COST_COLUMN, not network.has_cost)
            self.table.set_rows(_layer_row(layer) for layer in network.layers[:_MOST_LAYERS])
            self.content.show_content()

    def _show_refusal(self, error: StudioError) -> None:
        if isinstance(error, SpacesNeeded):
            advice = f"{sentence(error.cause)} {error.next_step_in('window')}"
            self.content.show_notice("Spaces needed", advice, error, self._actions)
        elif isinstance(error, CodeNeeded):
            advice = f"{sentence(error.cause)} Running the script builds it."
            self.content.show_notice("No network to show", advice, error, self._actions)
        else:
            self.content.show_notice("No network to show", explanation(error), error, self._actions)


def _layer_row(layer: Layer) -> Row:
    kind = [layer.type]
    if layer.activation:
        kind.append(layer.activation)
    if layer.unused:
        kind.append("unused")
    counts = (FormattedNumber(f"{count:,}", count) for count in (layer.parameters, layer.multiply_adds))
    cells: list[Cell] = [layer.name, ", ".join(kind), shape_text(layer), *counts]
    return Row(cells, tip=f"Reads {', '.join(layer.inputs)}" if layer.inputs else "", is_dim=layer.unused)
