"""An export in the window: what it is, how it was verified, its layers, its manifest, and its checkpoint."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QApplication, QFrame, QTabWidget, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.library_tab.facts_view import Fact, FactsView
from rlmodel_studio.gui.library_tab.model_table import show_in_folder
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import button, code_view, column, combo, label, row, splitter
from rlmodel_studio.gui.widgets.notices import Notice
from rlmodel_studio.gui.widgets.rows import Row
from rlmodel_studio.gui.widgets.space_words import written_space_words
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.gui.widgets.wording import release_fact, short_path
from rlmodel_studio.policy.provenance import RAY
from rlmodel_studio.workflows.export import FORMAT_TITLES
from rlmodel_studio.workflows.library.export_view import ExportView, export_views, find_source

_READING = "export view"  # The task's key.


class ExportPage(QWidget):
    """It reads the manifest and hashes the files. It runs nothing of the export."""

    checkpoint_wanted = Signal(str, str)  # An address, and the id of a policy.

    def __init__(self, session: Session, back: Callable[[], object]) -> None:
        super().__init__()
        self._session, self._views = session, list[ExportView]()
        self.title, self.state = label(wrap=True, scale=1.4), Notice()
        self.policy = combo("Policy of the export", chosen=self._show)
        self.facts, self.manifest = FactsView("About the export"), code_view("manifest.json")
        self.layers = RowTable("Layers of the export", ["Layer", "Type", "Output shape", "Parameters", "Connected to"])
        self.ports = RowTable("Inputs and outputs", ["Name", "Side", "Shape", "Type", "Meaning"], wide_column=4)
        self.source = button("Open its checkpoint", self._go_to_source, primary=True)
        self.views = QTabWidget()
        self.views.setAccessibleName("Parts of the export")
        for title, view in (("Layers", self.layers), ("Inputs and outputs", self.ports), ("Manifest", self.manifest)):
            self.views.addTab(view, title)
        card = QFrame()
        card.setObjectName("card")
        column(self.title, self.state, self.facts, on=card, margin=12, grow=self.facts)
        copying = button("Copy path", lambda: QApplication.clipboard().setText(str(self._view.folder)))
        showing = button("Show in folder", lambda: show_in_folder(str(self._view.folder)))
        top = row(button("Back to the library", back), self.policy, None, copying, showing, self.source)
        column(top, splitter("export", (card, 2), (self.views, 3)), on=self)

    @property
    def _view(self) -> ExportView:
        return self._views[self.policy.currentIndex()]

    def open(self, folder: str, shown: Callable[[], object]) -> None:
        def show(views: list[ExportView]) -> None:
            self._views = views
            self.policy.clear()
            self.policy.addItems([view.policy_id for view in views])
            self.policy.setVisible(len(views) > 1)
            self._show()
            shown()

        self._session.background.run(_READING, "Reading the export", lambda _: export_views(folder), show)

    def _show(self) -> None:
        view = self._view
        manifest = view.manifest
        self.title.setText(f"{FORMAT_TITLES.get(manifest['format'], manifest['format'])} export: {view.folder.name}")
        self.state.show_text(view.verdict, "good" if view.is_sound else "warning")
        self.facts.show_sections(_sections(view))
        self.manifest.setPlainText(view.manifest_text)
        self.layers.set_rows(map(_layer_row, view.layers))
        self.ports.set_rows(
            Row([name, side[:-1], _shape(port["shape"]), str(port["dtype"]), str(port.get("meaning", ""))])
            for side in ("inputs", "outputs")
            for name, port in manifest[side].items()
        )
        self.source.setText("Open its checkpoint" if view.checkpoint else "Find its checkpoint")

    def _go_to_source(self) -> None:
        view, place = self._view, self.policy.currentIndex()

        def found(traced: ExportView) -> None:
            self._views[place] = traced
            self._show()

        def fail(error: StudioError) -> None:
            self.state.show_error(error)

        if view.checkpoint:
            self.checkpoint_wanted.emit(view.checkpoint, view.policy_id)
        else:
            message = "Looking for its checkpoint"
            self._session.background.run(_READING, message, lambda task: find_source(view, task.progress), found, fail)


def _sections(view: ExportView) -> dict[str, list[Fact]]:
    source, checked = view.source, view.verification
    return {
        "Verification": [
            Fact("Against", checked.get("compared_with")),
            Fact("Outputs", _listed(checked.get("outputs"))),
            Fact("Steps", checked.get("steps")),
            Fact("Batch sizes", _listed(checked.get("batch_sizes"))),
        ],
        "Source": [
            Fact("Checkpoint", short_path(view.checkpoint) if view.checkpoint else "not known to the library"),
            Fact("Algorithm", source.get("algorithm")),
            Fact("Environment", source.get("environment")),
            Fact("Iteration", source.get("iteration")),
            Fact(*release_fact(source.get("library", RAY), source.get("release", source.get("ray")), None)),
            Fact("Policy", source.get("policy")),
        ],
        "Export": [
            Fact("Observations", written_space_words(view.manifest.get("observation_space"))),
            Fact("Actions", written_space_words(view.manifest.get("action_space"))),
            Fact("Assumed", _listed(view.manifest.get("assumptions"), " ")),
            Fact("Folder", short_path(str(view.folder))),
        ],
    }


def _layer_row(layer: dict[str, Any]) -> Row:
    parameters = layer.get("parameters")
    count = parameters if isinstance(parameters, int) else None
    shape = _shape(layer.get("output_shape"))
    return Row([str(layer.get("name")), str(layer.get("type")), shape, count, _listed(layer.get("inputs"))])


def _shape(shape: object) -> str:
    return str(tuple(shape)) if isinstance(shape, list) else "?"


def _listed(values: object, between: str = ", ") -> str:
    return between.join(map(str, values)) if isinstance(values, list) else ""
