"""Lists the Pythons that the studio has built, and removes them."""

from PySide6.QtWidgets import QAbstractItemView, QWidget

from rlmodel_studio import remedies
from rlmodel_studio.files.sizes import size_text
from rlmodel_studio.gui.job_dialog import JobDialog
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.notices import ContentOrNotice
from rlmodel_studio.gui.widgets.rows import FormattedNumber, Row
from rlmodel_studio.gui.widgets.table import RowTable
from rlmodel_studio.workflows import pythons

_NONE_YET = f"A custom model that needs an older Ray gets one with {remedies.AUTO_PYTHON.control}."


class BuiltPythonsDialog(JobDialog):
    """The table of built environments. One that is removed is built again when it is next needed."""

    close_text = "Close"

    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent, session, "Built Pythons", "Remove")
        self.resize(720, 360)
        self.table = RowTable("Built Pythons", ["Name", "State", "Size", "Last used"])
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.table.chosen.connect(lambda: self.set_ready(bool(self.table.selected_rows())))
        self.pages = ContentOrNotice(self.table, "Looking…", "")
        self.lay_out(self.pages, grow=self.pages, inputs=[self.table])
        self.preview("Listing the built Pythons", _listed, self._show)

    def start(self) -> None:
        names = [row.value for row in self.table.selected_rows()]

        def remove() -> tuple[list[pythons.BuiltPython], int]:
            pythons.remove(names)
            return _listed()

        self.status.show_text("Removing…")
        self.preview("Removing", remove, self._show)

    def _show(self, listed: tuple[list[pythons.BuiltPython], int]) -> None:
        built, total = listed
        self.table.set_rows(map(_row, built))
        if built:
            self.pages.show_content()
        else:
            self.pages.show_notice("No Python has been built", _NONE_YET)
        place = f"{size_text(total)} on disk with the downloads, in {pythons.cache_folder()}"
        self.status.show_text(place if total else "")


def _listed() -> tuple[list[pythons.BuiltPython], int]:
    return pythons.built_pythons(), pythons.bytes_on_disk()


def _row(built: pythons.BuiltPython) -> Row:
    size = FormattedNumber(size_text(built.bytes), built.bytes)
    return Row([built.name, built.state, size, str(built.last_used.date())], built.name, tip=str(built.python))
