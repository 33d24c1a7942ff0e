"""The Config tab."""

from pathlib import Path

from PySide6.QtWidgets import QMessageBox

from rlmodel_studio.gui.config_tab.config_editor import ConfigEditor
from rlmodel_studio.gui.config_tab.folder_dialog import FolderDialog
from rlmodel_studio.gui.config_tab.run_dialog import RunDialog
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.tab import Tab, register
from rlmodel_studio.gui.widgets.basics import column
from rlmodel_studio.policy.provenance import RAY
from rlmodel_studio.policy.stored import StoredPolicy

_ONLY_RLLIB = "Only RLlib's configs are checked. Drop one here or choose New, to start a run from this agent."
_SAVE_FIRST = "The config has changes that are not saved, and the saved file is what is used. Save them now?"


@register("Config", position=40)
class ConfigTab(Tab):
    """The config editor, which shows the open checkpoint's config unless it has unsaved work."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.editor = ConfigEditor()
        self._shown: StoredPolicy | None = None
        column(self.editor, on=self)
        self.editor.run_wanted.connect(self._ask_to_run)
        self.editor.folder_chosen.connect(self._check_folder)

    def refresh(self) -> None:
        model = self.session.model
        if model and model.checkpoint.library != RAY:
            self._shown = model.stored
            self.editor.forget_checkpoint()
            if self.editor.source is None:
                self.editor.content.show_notice(f"This is an agent of {model.checkpoint.library}", _ONLY_RLLIB)
        elif model and model.stored is not self._shown and model.checkpoint.kind != "weights":
            self._shown = model.stored
            self.editor.show_checkpoint(model.checkpoint, model.stored.id, model.title)
        elif model is None and self._shown:
            self._shown = None
            self.editor.forget_checkpoint()

    def _ask_to_run(self) -> None:
        editor = self.editor
        if editor.source and not editor.source.path:
            editor.save_as()
        if self.saved_file() and editor.source and not editor.is_modified:
            RunDialog(self, self.session, editor.source, editor.network.algorithm, editor.show_run).open()

    def _check_folder(self, folder: Path) -> None:
        editor = self.editor
        FolderDialog(self, self.session, folder, editor.chosen_release, editor.strict.isChecked(), editor.visit).show()

    def may_close(self) -> bool:
        return self.editor.confirm_close()

    def saved_file(self) -> str:
        """The path of the file in the editor, or else empty. The user is asked about changes that are not in it."""
        editor = self.editor
        if editor.is_modified and QMessageBox.question(self, "Save", _SAVE_FIRST) == QMessageBox.StandardButton.Yes:
            editor.save()
        return str(editor.source.path) if editor.source and editor.source.path else ""
