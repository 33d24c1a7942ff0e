"""The Layers tab."""

import re
from functools import partial

from PySide6.QtWidgets import QApplication, QCheckBox, QLabel

from rlmodel_studio.gui.layers_tab.cards import BRANCH_COLORS, OUTPUT, graph_cards, type_text
from rlmodel_studio.gui.layers_tab.graph import GraphView
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.tab import NOTHING_OPEN, Tab, register
from rlmodel_studio.gui.widgets.basics import (
    add_shortcut,
    column,
    label,
    menu_button,
    panel,
    row,
    search_box,
    splitter,
    tool_button,
)
from rlmodel_studio.gui.widgets.notices import ContentOrNotice
from rlmodel_studio.gui.widgets.rows import Cell, FormattedNumber, Row, text_of
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.network.graph import Layer
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.summary import shape_text, summary_text, unsettled
from rlmodel_studio.workflows.wiring import wiring_of

_HEADERS = ("Layer", "Type", "Output", "Parameters", "Share", "Multiply-adds", "Inputs", "Config key")
_ZOOM_STEP = 1.25


@register("Layers", position=20)
class LayersTab(Tab):
    """The layers as a table and as a picture, which share one selection."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.tree, self.graph = RowTable("Layers", _HEADERS, is_tree=True), GraphView()
        self.search = search_box("Search layers", "Search: any text, or parameters>1000", self.tree.filter)
        self.total = label(tone="muted", wrap=True)
        self.unused = QCheckBox("Unused layers")
        self.unused.setToolTip("Layers that are saved but feed no output, such as a critic that only training reads")
        self.unused.clicked.connect(self.refresh)
        copying = menu_button(
            "Copy",
            "copy",
            {"As text": self.copy_text, "As Markdown": self.copy_markdown, "Save as CSV…": self.tree.save_csv},
        )
        self._legend = QLabel()
        tools = row(
            self._legend,
            None,
            self.unused,
            tool_button("Zoom out (Ctrl+-)", "zoom-out", lambda: self.graph.zoom(1 / _ZOOM_STEP)),
            tool_button("Zoom in (Ctrl++ or Ctrl+wheel)", "zoom-in", lambda: self.graph.zoom(_ZOOM_STEP)),
            tool_button("Show all (Ctrl+0)", "fit", self.graph.fit),
            tool_button("Save as SVG or PNG…", "save", self.graph.save),
        )
        content = splitter(
            "layers", (panel(row(self.search, copying), self.tree, self.total), 3), (panel(tools, self.graph), 2)
        )
        self.pages = ContentOrNotice(content, *NOTHING_OPEN)
        column(self.pages, on=self, margin=8)
        for keys, factor in (("Ctrl++", _ZOOM_STEP), ("Ctrl+=", _ZOOM_STEP), ("Ctrl+-", 1 / _ZOOM_STEP)):
            add_shortcut(self, keys, partial(self.graph.zoom, factor))
        add_shortcut(self, "Ctrl+0", self.graph.fit)
        self.tree.chosen.connect(self._choose_from_tree)
        self.tree.activated.connect(lambda: self.tab_wanted.emit("Weights"))
        self.graph.clicked.connect(self._choose_from_graph)
        session.layer_selected.connect(self._show_selection)

    def refresh(self) -> None:
        model = self.session.model
        if model is None:
            self.pages.show_notice(*NOTHING_OPEN)
            return
        if not model.layers and model.obstacle:
            self.pages.show_obstacle("There are no layers to show", model.obstacle, self.session.remedy_actions(model))
            return
        self.pages.show_content()
        total = sum(layer.parameters for layer in model.layers)
        branch = wiring_of(model).branches
        self.tree.set_rows(_layer_row(model, layer, total, branch.get(layer.name)) for layer in model.layers)
        if model.policy:
            work = sum(layer.multiply_adds for layer in model.layers if not layer.unused)
            hints = unsettled(model.policy.provenance.open_choices) or ["Double-click a layer to see its weights."]
            self.total.setText(" ".join([f"{total:,} parameters, {work:,} multiply-adds a step.", *hints]))
        else:
            self.total.setText(
                f"{total:,} parameters, grouped by their names, because {model.obstacle and model.obstacle.cause}."
            )
        self.unused.setVisible(any(layer.unused for layer in model.layers))
        shown = [name for name in ("shared", "policy", "value") if name in branch.values()]
        self._legend.setText(
            " &nbsp;".join(f"<span style='color: {BRANCH_COLORS[name]}'>●</span> {name}" for name in shown)
        )
        self.graph.show_cards(graph_cards(model, self.unused.isChecked()))
        self._show_selection()

    def copy_text(self) -> None:
        if model := self.session.model:
            QApplication.clipboard().setText(summary_text(f"Policy: {model.stored.id}", model.layers, model.choices))

    def copy_markdown(self) -> None:
        cells = [[_as_markdown(cell) for cell in each.cells] for each in self.tree.rows]
        lines = [_HEADERS, ["---", "---", "---", "--:", "--:", "--:", "---", "---"], *cells]
        QApplication.clipboard().setText("\n".join(f"| {' | '.join(line)} |" for line in lines))

    def _choose_from_tree(self) -> None:
        for selected in self.tree.selected_rows():
            self.session.select_layer(selected.value)

    def _choose_from_graph(self, name: str) -> None:
        if not name.startswith(OUTPUT):
            self.session.select_layer(name)

    def _show_selection(self) -> None:
        name = self.session.layer
        self.graph.select(name)
        if [selected.value for selected in self.tree.selected_rows()] != [name]:
            self.tree.select(self.tree.find_row(lambda value: value == name))


def _as_markdown(cell: Cell) -> str:
    """A cell's text with Markdown's signs escaped."""
    return re.sub(r"([\\|*`<\[]|\b_|_\b)", r"\\\1", text_of(cell))


def _share(count: int, total: int) -> FormattedNumber | None:
    return FormattedNumber(f"{count / total:.1%}", count / total) if count else None


def _layer_row(model: Model, layer: Layer, total: int, branch: str | None) -> Row:
    tensors = [
        Row(
            [weight.kind, "", str(weight.tensor.shape), weight.tensor.size, _share(weight.tensor.size, total)],
            layer.name,
            tip=weight.name,
            is_dim=True,
        )
        for weight in model.weights
        if weight.layer is layer
    ]
    cells: list[Cell] = [
        layer.name,
        f"{type_text(model, layer)} (unused)" if layer.unused else type_text(model, layer),
        shape_text(layer),
        layer.parameters,
        _share(layer.parameters, total),
        layer.multiply_adds or None,
        ", ".join(layer.inputs),
        layer.config_key,
    ]
    return Row(cells, layer.name, tensors, is_dim=layer.unused, color=BRANCH_COLORS[branch] if branch else None)
