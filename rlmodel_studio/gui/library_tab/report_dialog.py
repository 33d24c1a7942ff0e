"""Writes a report or a model card."""

from functools import partial

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QCheckBox, QWidget

from rlmodel_studio.files.source import Source
from rlmodel_studio.gui.job_dialog import JobDialog
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.widgets.basics import button, combo, form, label
from rlmodel_studio.gui.widgets.saving import ask_path
from rlmodel_studio.gui.widgets.wording import short_path
from rlmodel_studio.workflows.library.reporting import Request, Written, write_report

# Each kind's suffix, its name in the file dialog, and the name to suggest.
_KINDS = {
    "Report: one HTML page": ("html", "HTML page", "report"),
    "Model card: Markdown for Hugging Face": ("md", "Markdown", "model-card"),
}


class ReportDialog(JobDialog):
    close_text = "Close"

    def __init__(self, parent: QWidget, session: Session, address: str | Source, title: str) -> None:
        super().__init__(parent, session, "Report", "Save…")
        self._address, self._file = address, ""
        self.setMinimumWidth(560)
        self.kind = combo("Kind of report", _KINDS)
        self.plays = QCheckBox("Play it, for a video, and for an evaluation if it has none")
        self.plays.setChecked(True)
        self.show_it = button("Open it", lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(self._file)))
        fields = QWidget()
        form(fields, {"Of": label(title, wrap=True), "Kind": self.kind, "": self.plays})
        self.lay_out(fields, None, grow=None, inputs=[fields], more_buttons=[self.show_it])
        self.show_it.hide()

    def start(self) -> None:
        suffix, description, name = _KINDS[self.kind.currentText()]
        if out := ask_path(self, name, {suffix: description}):  # which has asked before a file is replaced
            request = Request(
                self._address, episodes=10 if self.plays.isChecked() else 0, load=self.session.loader.load
            )
            self.run_jobs(partial(write_report, request, out, True), self._show_written, "Reading", writes=True)

    def _show_written(self, written: Written) -> None:
        self._file = str(written.file)
        self.status.show_text(" ".join([f"Saved as {short_path(self._file)}.", *written.notes]), "good")
        self.show_it.show()
