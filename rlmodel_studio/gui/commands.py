"""What the menus and the main buttons do: each opens something, or shows a dialog on what is open.

The dialogs of the Train menu are imported when they are first asked for, which keeps the start short.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QFileDialog, QInputDialog, QMenu, QWidget

from rlmodel_studio import remedies
from rlmodel_studio.bundled import resource
from rlmodel_studio.errors import StudioError, without_credentials
from rlmodel_studio.gui import theme
from rlmodel_studio.gui.answers.dialog import AnswersDialog
from rlmodel_studio.gui.config_tab.tab import ConfigTab
from rlmodel_studio.gui.custom_models.dialog import REMEDIES, CodeDialog
from rlmodel_studio.gui.export_dialog.dialog import ExportDialog
from rlmodel_studio.gui.library_tab.tab import LibraryTab
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.tabs import Tabs
from rlmodel_studio.gui.widgets.basics import add_action
from rlmodel_studio.gui.widgets.wording import short_path
from rlmodel_studio.policy.model import Model
from rlmodel_studio.policy.refusals import CodeNeeded
from rlmodel_studio.workflows.check import is_config
from rlmodel_studio.workflows.remembering import store_code_file

if TYPE_CHECKING:
    from rlmodel_studio.workflows.sweep import Weights


class Commands(QObject):
    """The commands of one window. One that needs a checkpoint waits for the one that is being opened."""

    opening = Signal()
    policy_wanted = Signal()

    def __init__(self, window: QWidget, session: Session, tabs: Tabs) -> None:
        super().__init__(window)
        self._window, self._session, self._tabs = window, session, tabs
        self._config = tabs.of_kind(ConfigTab)
        session.remedy_wanted.connect(self._lead_to_remedy)
        tabs.of_kind(LibraryTab).open_wanted.connect(self._open_from_library)

    def open(self, addresses: Sequence[str]) -> None:
        """Opens the last config among these in the editor, and all else in the session."""
        self.opening.emit()
        configs = [address for address in addresses if is_config(address)]
        if configs:
            self._tabs.setCurrentWidget(self._config)
            self._config.editor.open_file(Path(configs[-1]))
            self._session.settings.add_recent(configs[-1])
        if others := [address for address in addresses if address not in configs]:
            self._session.open(others)

    def show_trials(self, address: str) -> None:
        self.open([address])
        self._tabs.turn_to("Checkpoints")

    def _open_from_library(self, address: str) -> None:
        self.open([address])
        self._session.when_opened(lambda: self._tabs.turn_to("Checkpoints"))  # It lapses for an export.

    def label(self) -> None:
        """Shows the open model in the library, where its labels are."""
        self._session.when_opened(self._show_in_library)

    def _show_in_library(self) -> None:
        if self._session.model:
            self._tabs.of_kind(LibraryTab).show_model(self._session.model)

    def report(self) -> None:
        self._session.when_opened(self._show_report_dialog)

    def _show_report_dialog(self) -> None:
        if model := self._session.model:
            self._tabs.of_kind(LibraryTab).report_on(model.checkpoint.source, model.title)

    def open_sample(self) -> None:
        self.open([str(resource("samples", "cartpole"))])

    def new_config(self) -> None:
        self._tabs.setCurrentWidget(self._config)
        self._config.editor.new_config()

    def ask_folder(self) -> None:
        title = "Open a checkpoint, trial or experiment"
        if path := QFileDialog.getExistingDirectory(self._window, title, self._last_place()):
            self.open([path])

    def ask_file(self) -> None:
        title = "Open a checkpoint's file, an archive or a config"
        if path := QFileDialog.getOpenFileName(self._window, title, self._last_place())[0]:
            self.open([path])

    def ask_address(self) -> None:
        prompt = "An s3:// or gs:// address, a path, or an @alias:".ljust(100)  # The spaces make the field wide.
        address, is_accepted = QInputDialog.getText(self._window, "Open address", prompt)
        if is_accepted and address.strip():
            self.open([address.strip()])

    def list_open_folders(self, menu: QMenu) -> None:
        """Fills a menu with an entry that closes each open folder."""
        menu.clear()
        for address in self._session.folders.addresses:
            text = short_path(without_credentials(address)).replace("&", "&&")
            add_action(menu, text, partial(self._session.close_folders, address))
        menu.addSeparator()
        add_action(menu, "All", self._session.close_folders).setEnabled(bool(self._session.folders.addresses))

    def choose_theme(self, choice: str) -> None:
        self._session.settings.set("theme", choice)
        theme.apply_theme(choice)

    @property
    def can_export(self) -> bool:
        return self._session.model is not None and self._session.model.checkpoint.kind != "weights"

    def export(self) -> None:
        self._session.when_opened(self._show_export_dialog)

    def build_from_code(self) -> None:
        self._session.when_opened(self._show_code_dialog)

    def show_built_pythons(self) -> None:
        from rlmodel_studio.gui.custom_models.built_pythons import BuiltPythonsDialog

        BuiltPythonsDialog(self._window, self._session).show()

    def upgrade(self) -> None:
        self._session.when_opened(self._show_upgrade_dialog)

    def train_on(self) -> None:
        self._session.when_opened(self._show_train_dialog)

    def import_weights(self) -> None:
        self._session.when_opened(self._show_mapping_dialog)

    def sweep(self, config: str = "", weights: Weights | None = None) -> None:
        from rlmodel_studio.gui.transfer.sweep_dialog import SweepDialog

        dialog = SweepDialog(self._window, self._session, config or self._config.saved_file(), weights)
        dialog.results_ready.connect(self.show_trials)
        dialog.show()

    def _show_export_dialog(self) -> None:
        if self._session.worker.is_resting:
            self._session.worker.warm_up()
        model, selected = self._session.model, self._tabs.selected_checkpoints()
        batch = selected if len(selected) > 1 else []
        if model and isinstance(model.obstacle, CodeNeeded) and not batch:
            self._show_code_dialog()
        elif model and self.can_export:
            ExportDialog(self._window, self._session, model, batch).show()

    def _show_code_dialog(self) -> None:
        if self._session.model:
            self._code_dialog(self._session.model)

    def _code_dialog(self, model: Model) -> CodeDialog:
        """Shows the prompt, with the file that built the model before. That file runs only if the user says so."""

        def store() -> None:
            if file := dialog.file.text().strip():
                self._session.settings.in_turn(store_code_file, model, file)

        dialog = CodeDialog(self._window, self._session, model)
        dialog.accepted.connect(store)
        if last := self._session.loader.last_code_file(model):
            dialog.file.setText(last.path)
            if last.has_changed:
                dialog.status.show_text(f"This file has changed since it last ran. {dialog.status.text()}", "warning")
        dialog.show()
        return dialog

    def _show_upgrade_dialog(self) -> None:
        from rlmodel_studio.gui.upgrade.dialog import UpgradeDialog

        if self._session.model:
            UpgradeDialog(self._window, self._session, self._session.model).show()
        else:
            self._session.failed.emit(StudioError("Upgrade", "no checkpoint is open", "Drop one on the window first."))

    def _show_train_dialog(self) -> None:
        from rlmodel_studio.gui.train.dialog import TrainDialog

        if self._session.model:
            dialog = TrainDialog(self._window, self._session, self._session.model)
            dialog.results_ready.connect(self.show_trials)
            dialog.show()
        else:
            self._session.failed.emit(StudioError("Train on", "no checkpoint is open", "Drop one on the window first."))

    def _show_mapping_dialog(self) -> None:
        """Shows the import, with an open weight file as its source, and the checkpoint or config in view as target."""
        from rlmodel_studio.gui.transfer.mapping_dialog import MappingDialog

        # Of two things that were dropped together, the first is the baseline. By itself it is not what the user means.
        session = self._session
        models = [model for model in (session.model, session.baseline) if model] if session.model else []
        file = next((model.checkpoint.path for model in models if model.checkpoint.kind == "weights"), "")
        target = next((model for model in models if model.checkpoint.kind != "weights"), None)
        config = self._config.saved_file() if self._config.isVisible() or not target else ""
        into = config or (target.checkpoint.path if target else "")
        dialog = MappingDialog(self._window, session, file, into, target.stored.id if target else None)
        dialog.copy_wanted.connect(lambda path: self.open([path]))
        dialog.trials_wanted.connect(self.show_trials)
        dialog.search_wanted.connect(self.sweep)
        dialog.show()

    def _lead_to_remedy(self, remedy: remedies.Remedy, model: Model) -> None:
        """Shows the control with which the user gives what a model lacks."""
        if remedy.name == remedies.POLICY.name:
            self.policy_wanted.emit()
        elif remedy.name in [each.name for each in REMEDIES]:
            self._code_dialog(model).go_to(remedy)
        else:
            answers_dialog = AnswersDialog(self._window, self._session, model)
            answers_dialog.show()
            answers_dialog.questions.go_to(remedy)

    def _last_place(self) -> str:
        """The folder of the last local thing that was opened."""
        local = (address for address in self._session.settings.recent() if "://" not in address)
        return next((str(Path(address).parent) for address in local), "")
