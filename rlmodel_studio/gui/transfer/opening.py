"""Opens the two dialogs on what the window shows."""

from typing import TYPE_CHECKING

from PySide6.QtWidgets import QMessageBox

if TYPE_CHECKING:
    from rlmodel_studio.gui.window import MainWindow
    from rlmodel_studio.rllib.sweep.messages import Weights


def import_weights(window: "MainWindow") -> None:
    """An open weight file is the source; an open checkpoint, or the config in view, is the target."""
    from rlmodel_studio.gui.transfer.mapping_dialog import MappingDialog

    # Of two things that were dropped together, the first is the baseline. By itself it is not what the user means.
    models = [model for model in (window.session.model, window.session.baseline) if model and window.session.model]
    file = next((model.checkpoint.path for model in models if model.checkpoint.kind == "weights"), "")
    target = next((model for model in models if model.checkpoint.kind != "weights"), None)
    config = _config(window) if window.tabs.currentWidget() is window.config or not target else ""
    into = config or (target.checkpoint.path if target else "")
    dialog = MappingDialog(window, window.session, file, into, target.stored.id if target else None)
    dialog.copy_wanted.connect(lambda path: window.open([path]))
    dialog.search_wanted.connect(lambda path, weights: sweep(window, path, weights))
    dialog.show()


def sweep(window: "MainWindow", config: str = "", weights: "Weights | None" = None) -> None:
    from rlmodel_studio.gui.transfer.sweep_dialog import SweepDialog

    def show_results(folder: str) -> None:
        window.open([folder])
        window.tabs.setCurrentWidget(window.checkpoints)

    dialog = SweepDialog(window, window.session, config or _config(window), weights)
    dialog.results_ready.connect(show_results)
    dialog.show()


def _config(window: "MainWindow") -> str:
    """The file in the editor. It is the file that is used, so unsaved changes are asked about."""
    editor = window.config.editor
    question = "The config has changes that are not saved, and the saved file is what is used. Save them now?"
    if editor.is_modified and QMessageBox.question(window, "Save", question) == QMessageBox.StandardButton.Yes:
        editor.save()
    return str(editor.source.path) if editor.source and editor.source.path else ""
