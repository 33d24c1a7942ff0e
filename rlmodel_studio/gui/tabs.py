"""The window's tabs. Importing a tab's file registers it."""

from typing import TypeVar

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabWidget

import rlmodel_studio.gui.checkpoints_tab.tab
import rlmodel_studio.gui.compare_tab
import rlmodel_studio.gui.config_tab.tab
import rlmodel_studio.gui.layers_tab.tab
import rlmodel_studio.gui.library_tab.tab
import rlmodel_studio.gui.play_tab.tab
import rlmodel_studio.gui.weights_tab.tab  # noqa: F401
from rlmodel_studio.files.source import Source
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.tab import REGISTERED, Tab

OwnTab = TypeVar("OwnTab", bound=Tab)


class Tabs(QTabWidget):
    """One of each registered tab."""

    selection_changed = Signal()  # `selected_checkpoints` has changed.

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.setAccessibleName("Views")
        self.by_title: dict[str, Tab] = {}
        self._session = session
        self.currentChanged.connect(self.selection_changed)

    def add_registered(self) -> None:
        """Builds the tabs. Call it once this widget is in its window, so that they are not moved there afterwards."""
        for _, title, kind in sorted(REGISTERED, key=lambda registration: registration.position):
            tab = self.by_title[title] = kind(self._session)
            self.addTab(tab, title)
            tab.tab_wanted.connect(self.turn_to)
            tab.selection_changed.connect(self.selection_changed)

    def of_kind(self, kind: type[OwnTab]) -> OwnTab:
        return next(tab for tab in self.by_title.values() if isinstance(tab, kind))

    def turn_to(self, title: str) -> None:
        self.setCurrentWidget(self.by_title[title])

    @property
    def current_title(self) -> str:
        return self.tabText(self.currentIndex())

    def selected_checkpoints(self) -> list[Source]:
        tab = self.currentWidget()
        return tab.selected_checkpoints() if isinstance(tab, Tab) else []
