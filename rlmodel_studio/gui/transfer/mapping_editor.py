"""The table of a mapping, with the tools that change it and what there is to say about it."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.transfer.mapping_table import MappingTable
from rlmodel_studio.gui.widgets.basics import button, column, label, notes_view, row
from rlmodel_studio.gui.widgets.saving import save_as
from rlmodel_studio.workflows.import_weights import Choices, Import, Mapping


class MappingEditor(QWidget):
    """One import, as the user changes its mapping."""

    changed = Signal()
    refused = Signal(object)  # The StudioError of a change that cannot be made.

    def __init__(self) -> None:
        super().__init__()
        self.planned: Import | None = None
        self._proposed: Import | None = None
        self.table, self.tally, self.warnings = MappingTable(), label(wrap=True), notes_view("Warnings")
        self.backbone_button = button("Backbone only", lambda: self._edit(Mapping.backbone_only))
        self.critic_button = button("Copy to critic", lambda: self._edit(Mapping.copied_to_critic))
        self.reset_button = button("Propose again", lambda: self._match(Choices()))
        self.load_button, self.save_button = button("Load mapping…", self._load), button("Save mapping…", self._save)
        changing = self.backbone_button, self.critic_button, self.reset_button
        column(row(*changing, None, self.load_button, self.save_button), self.table, self.tally, self.warnings, on=self)
        self.table.chosen.connect(lambda target, source: self._edit(lambda mapping: mapping.choose(target, source)))

    def begin(self, proposed: Import | None) -> None:
        self._proposed = proposed
        self._show(proposed)

    def choices(self) -> Choices:
        """What the user has changed, for a search, which proposes the mapping again for each of its networks."""
        if not (self.planned and self._proposed) or self.planned.mapping.rows == self._proposed.mapping.rows:
            return Choices()
        return Choices(layers=tuple((name, row.source) for name, row in self.planned.mapping.rows.items()))

    def _edit(self, change: Callable[[Mapping], Mapping]) -> None:
        self._try(lambda planned: planned.with_mapping(change(planned.mapping)))

    def _match(self, choices: Choices) -> None:
        self._try(lambda planned: planned.with_choices(choices))

    def _try(self, change: Callable[[Import], Import]) -> None:
        try:
            if self.planned:
                self._show(change(self.planned))
        except StudioError as error:
            self.refused.emit(error)

    def _show(self, planned: Import | None) -> None:
        self.planned = planned
        if planned:
            mapping, warnings = planned.mapping, planned.warnings()
            self.table.show_import(planned)
            self.tally.setText(planned.tally())
            self.warnings.setPlainText("\n".join(f"⚠ {text}" for text in warnings))
            self.warnings.setVisible(bool(warnings and mapping.pairs))
            self.critic_button.setEnabled(mapping.copied_to_critic().rows != mapping.rows)
            self.backbone_button.setEnabled(any(target.is_head for _, target in mapping.pairs))
        self.changed.emit()

    def _load(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Load a mapping", "", "Mappings (*.json)")[0]:
            self._match(Choices(saved=Path(path)))

    def _save(self) -> None:
        if planned := self.planned:
            save_as(self, "weights mapping", {"json": "Mapping"}, lambda _: planned.mapping.to_json())
