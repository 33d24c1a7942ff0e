"""The export form's question of where the policy will run, with the format that follows from it."""

from PySide6.QtCore import QObject, Signal

from rlmodel_studio.gui.export_dialog.places import Place, place_groups
from rlmodel_studio.gui.widgets.basics import combo
from rlmodel_studio.workflows.export import FORMAT_TITLES


class Destination(QObject):
    """Two lists that follow each other: a place picks its format, and a format picks its plain place."""

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.place, self.format = combo("Where it will run"), combo("Format")
        self._places: dict[int, Place] = {}  # by row, since the list has separators too
        for group in place_groups():
            if self._places:
                self.place.insertSeparator(self.place.count())
            for place in group:
                self._places[self.place.count()] = place
                self.place.addItem(place.title)
        self.place.setMaxVisibleItems(self.place.count())
        for name, title in FORMAT_TITLES.items():
            self.format.addItem(title, name)
        self.place.currentIndexChanged.connect(self._follow_place)
        self.format.currentIndexChanged.connect(self._follow_format)

    @property
    def chosen(self) -> Place:
        return self._places[self.place.currentIndex()]

    def choose(self, format_name: str | None, target: str | None = None) -> None:
        """Picks the place with this format and target. One that there is not changes nothing."""
        for row, place in self._places.items():
            if (place.format, place.target) == (format_name, target):
                self.place.setCurrentIndex(row)

    def _follow_place(self) -> None:
        self.format.setCurrentIndex(self.format.findData(self.chosen.format))
        self.changed.emit()

    def _follow_format(self) -> None:
        if self.format.currentData() != self.chosen.format:
            self.choose(self.format.currentData())
