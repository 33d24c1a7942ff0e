"""The Library tab. Its pages are built when they are first shown, which keeps the window's start short."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedWidget

from rlmodel_studio.files.source import Source
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.tab import Tab, register
from rlmodel_studio.gui.widgets.basics import column
from rlmodel_studio.policy.model import Model

if TYPE_CHECKING:
    from rlmodel_studio.gui.library_tab.export_page import ExportPage
    from rlmodel_studio.gui.library_tab.page import LibraryPage

_TITLE = "Library"


@register(_TITLE, position=90)
class LibraryTab(Tab):
    """All of the user's models; or in their place, one export."""

    open_wanted = Signal(str)  # An address.

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._pages = QStackedWidget()
        column(self._pages, on=self, margin=8)
        session.export_opened.connect(self._open_export)

    @cached_property
    def page(self) -> LibraryPage:
        from rlmodel_studio.gui.library_tab.chores import Chores
        from rlmodel_studio.gui.library_tab.page import LibraryPage

        page = LibraryPage(self.session)
        self.chores = Chores(page, self.session)
        page.open_wanted.connect(self.open_wanted)
        page.report_wanted.connect(self.report_on)
        self._pages.addWidget(page)
        return page

    @cached_property
    def export_page(self) -> ExportPage:
        from rlmodel_studio.gui.library_tab.export_page import ExportPage

        page = ExportPage(self.session, self.show_models)
        page.checkpoint_wanted.connect(self._open_policy)
        self._pages.addWidget(page)
        return page

    def refresh(self) -> None:
        """The library does not depend on the open model."""

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if not self._pages.count():
            self.show_models()

    def may_close(self) -> bool:
        if "page" in vars(self):
            self.page.details.labels.commit()
        return True

    def show_models(self) -> None:
        self._pages.setCurrentWidget(self.page)

    def show_model(self, model: Model) -> None:
        """Selects a model, which enters the library by this."""
        self.page.bring_in(model.saved_checkpoint)
        self.show_models()
        self.tab_wanted.emit(_TITLE)

    def report_on(self, address: str | Source, title: str) -> None:
        from rlmodel_studio.gui.library_tab.report_dialog import ReportDialog

        ReportDialog(self.window(), self.session, address, title).show()

    def _open_export(self, folder: str) -> None:
        def turn_to_it() -> None:
            self._pages.setCurrentWidget(self.export_page)
            self.tab_wanted.emit(_TITLE)

        self.export_page.open(folder, turn_to_it)

    def _open_policy(self, address: str, policy_id: str) -> None:
        self.session.open_policy(address, policy_id)
        self.tab_wanted.emit("Checkpoints")
