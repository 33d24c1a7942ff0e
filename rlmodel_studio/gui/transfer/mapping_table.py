"""The table of a mapping."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor, QWheelEvent
from PySide6.QtWidgets import QComboBox, QHeaderView, QTableWidget, QTableWidgetItem

from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.widgets.basics import tooltip
from rlmodel_studio.workflows.import_weights import Import, Mapping

SOURCE, TARGET, SHAPE, MATCH, FREEZE = range(5)
_GAP = 16  # Between columns, which have no grid line.


class _SourceBox(QComboBox):
    """The list of the source layers that fit one target layer."""

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # Scrolling the table must not change a row.


class MappingTable(QTableWidget):
    """A row for each target layer, with its source beside it."""

    chosen = Signal(str, object)  # A target layer, and its source or None.

    def __init__(self) -> None:
        super().__init__(0, 5)
        self._shown: Mapping | None = None
        self.setAccessibleName("Mapping of source layers to target layers")
        self.setHorizontalHeaderLabels(["Source layer", "Target layer", "Target shape", "Match", "Freeze"])
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setTabKeyNavigation(False)
        self.setWordWrap(False)
        self.setShowGrid(False)
        self.setAlternatingRowColors(True)
        self.verticalHeader().hide()
        header = self.horizontalHeader()
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        for column in (SOURCE, TARGET):
            header.setSectionResizeMode(column, QHeaderView.ResizeMode.Stretch)

    def sizeHintForColumn(self, column: int) -> int:
        return super().sizeHintForColumn(column) + _GAP

    @property
    def frozen(self) -> list[str]:
        """The target layers whose Freeze box is ticked."""
        names = self._shown.rows if self._shown else ()
        return [name for at, name in enumerate(names) if self._cell(at, FREEZE).checkState() == Qt.CheckState.Checked]

    def show_import(self, planned: Import) -> None:
        mapping = planned.mapping
        if not self._shown or (self._shown.source, self._shown.target) != (mapping.source, mapping.target):
            self._build(mapping)
        self._shown = mapping
        self.setColumnHidden(FREEZE, planned.destination is not None)  # Only a config's trials can freeze a layer.
        theme = colors()
        for at, (name, row) in enumerate(mapping.rows.items()):
            box = self.source_box(at)
            box.setCurrentIndex(-1 if row.options else box.findData(row.source or ""))
            self._cell(at, MATCH).setText(planned.remark(name))
            color = QColor(theme.text if row.source else theme.muted)
            if row.options:
                color = QColor(theme.warning)
            for column in (TARGET, SHAPE, MATCH):
                self._cell(at, column).setForeground(color)
            freeze = self._cell(at, FREEZE)
            enabled = Qt.ItemFlag.ItemIsEnabled if row.source else Qt.ItemFlag.NoItemFlags
            freeze.setFlags(Qt.ItemFlag.ItemIsUserCheckable | enabled)
            if not row.source:
                freeze.setCheckState(Qt.CheckState.Unchecked)

    def go_to_question(self) -> None:
        """Puts the user at the first layer whose source has to be chosen."""
        boxes = (self.source_box(at) for at in range(self.rowCount()))
        if unanswered := next((box for box in boxes if box.currentIndex() < 0), None):
            unanswered.setFocus()

    def source_box(self, at: int) -> QComboBox:
        box = self.cellWidget(at, SOURCE)
        assert isinstance(box, QComboBox)
        return box

    def _cell(self, at: int, column: int) -> QTableWidgetItem:
        item = self.item(at, column)
        assert item is not None
        return item

    def _build(self, mapping: Mapping) -> None:
        self.setRowCount(0)
        self.setRowCount(len(mapping.rows))
        for at, (name, block) in enumerate(mapping.target.blocks.items()):
            box, choices = _SourceBox(), mapping.choices(name)
            box.setAccessibleName(f"Source of {name}")
            box.setPlaceholderText("Choose one…")
            box.addItem("Skip" if choices else "Nothing fits", "")
            for choice in choices:
                box.addItem(f"{choice}  ({mapping.source.blocks[choice].about})", choice)
            box.setEnabled(bool(choices))
            box.activated.connect(partial(self._choose, name, box))
            self.setCellWidget(at, SOURCE, box)
            for column, text in ((TARGET, name), (SHAPE, block.about), (MATCH, ""), (FREEZE, "")):
                self.setItem(at, column, QTableWidgetItem(text))
            self._cell(at, TARGET).setToolTip(tooltip(name))
            self._cell(at, FREEZE).setCheckState(Qt.CheckState.Unchecked)

    def _choose(self, name: str, box: QComboBox, index: int) -> None:
        self.chosen.emit(name, box.itemData(index) or None)
