"""The main window. It puts the parts together, and takes whatever is dropped on it."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import QEvent, QObject, QSize, Qt, QTimer
from PySide6.QtGui import QAction, QCloseEvent, QDropEvent, QGuiApplication, QKeySequence
from PySide6.QtWidgets import QFileDialog, QInputDialog, QMainWindow, QMessageBox, QTabWidget, QWidget

from rlmodel_studio.bundled import resource
from rlmodel_studio.files.source import Source
from rlmodel_studio.gui import theme
from rlmodel_studio.gui.checkpoints_tab.tab import CheckpointsTab
from rlmodel_studio.gui.checkpoints_tab.welcome import Welcome
from rlmodel_studio.gui.compare_tab import CompareTab
from rlmodel_studio.gui.config_tab.config_editor import ConfigEditor
from rlmodel_studio.gui.custom_models.dialog import CodeDialog
from rlmodel_studio.gui.export_dialog.dialog import ExportDialog
from rlmodel_studio.gui.jobs_panel import JobsPanel
from rlmodel_studio.gui.layers_tab.tab import LayersTab
from rlmodel_studio.gui.menus import add_menus
from rlmodel_studio.gui.play_tab.evaluate_dialog import EvaluateDialog
from rlmodel_studio.gui.play_tab.tab import PlayTab
from rlmodel_studio.gui.session import Session, Tab
from rlmodel_studio.gui.settings import WindowSettings
from rlmodel_studio.gui.status_bar import StatusBar
from rlmodel_studio.gui.weights_tab.tab import WeightsTab
from rlmodel_studio.gui.widgets.basics import button, column, combo, label, panel, row, tool_button
from rlmodel_studio.gui.widgets.notices import Banner
from rlmodel_studio.gui.worker import Worker
from rlmodel_studio.policy.refusals import CodeNeeded
from rlmodel_studio.rllib.configs.kinds import is_config_file
from rlmodel_studio.workflows.export import EXPORT_ACTORS

_TITLE = "RLModel Studio"


class ConfigTab(Tab):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.editor = ConfigEditor()
        self._shown: object = None
        column(self.editor, on=self)

    def refresh(self) -> None:
        if (model := self.session.model) and model.stored is not self._shown and model.checkpoint.kind != "weights":
            self._shown = model.stored
            self.editor.show_checkpoint(model.checkpoint, model.stored.id, model.title)
        elif model is None and self._shown:
            self._shown = None
            self.editor.forget_checkpoint()


class MainWindow(QMainWindow):
    def __init__(self, settings: WindowSettings) -> None:
        super().__init__()
        self.setWindowTitle(_TITLE)
        self.setWindowIcon(theme.icon("app"))
        self.session = session = Session(self, settings, Worker(self, warm=[EXPORT_ACTORS]))
        self.banner, self.tabs = Banner(), QTabWidget()
        self.tabs.setAccessibleName("Views")
        self.setCentralWidget(panel(self.banner, self.tabs))
        self.welcome = Welcome(
            {
                "Open folder…": self.ask_folder,
                "Try the CartPole sample": self.open_sample,
                "New config…": self.new_config,
            }
        )
        self.checkpoints, self.layers, self.weights = (
            CheckpointsTab(session, self.welcome),
            LayersTab(session),
            WeightsTab(session),
        )
        self.config, self.play, self.compare = ConfigTab(session), PlayTab(session), CompareTab(session)
        pages = (self.checkpoints, self.layers, self.weights, self.config, self.play, self.compare)
        for page, name in zip(pages, ("Checkpoints", "Layers", "Weights", "Config", "Play", "Compare"), strict=True):
            self.tabs.addTab(page, name)
        self.export_action = QAction("&Export…", self, enabled=False, shortcut=QKeySequence("Ctrl+E"))
        self.export_action.triggered.connect(self.export)
        self.tabs.setCornerWidget(self._corner())
        self.jobs = JobsPanel(session.worker, self)
        self.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, self.jobs)
        self.resizeDocks([self.jobs], [160], Qt.Orientation.Vertical)
        self.status = StatusBar(session)
        self.setStatusBar(self.status)
        add_menus(self)
        theme.apply_theme(settings.theme)  # Last: under a style sheet, each move into a layout styles a widget again.
        self.resize(QSize(1280, 800).boundedTo(self.screen().availableSize()))
        settings.restore_layout(self)
        self.jobs.hide()
        self.setAcceptDrops(True)
        # Text fields would keep a drop for themselves. The native window sees it before any widget does.
        self.winId()
        self.windowHandle().installEventFilter(self)

        session.changed.connect(self._show_session)
        session.opened.connect(self._show_opened)
        session.failed.connect(self.banner.show_error)
        self.checkpoints.overview.answer_wanted.connect(self.export)
        self.checkpoints.overview.code_wanted.connect(self.build_from_code)
        self.checkpoints.tree.chosen.connect(self._show_session)
        self.checkpoints.evaluation_wanted.connect(
            lambda: EvaluateDialog(self, session, self.checkpoints.selected_checkpoints()).show()
        )
        self.checkpoints.comparison_wanted.connect(lambda: self.tabs.setCurrentWidget(self.compare))
        self.checkpoints.layers_wanted.connect(lambda: self.tabs.setCurrentWidget(self.layers))
        self.layers.weights_wanted.connect(lambda: self.tabs.setCurrentWidget(self.weights))
        self.tabs.currentChanged.connect(self._show_session)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._follow_system_theme)
        self._show_session()

    def open(self, addresses: Sequence[str]) -> None:
        self.banner.hide()
        configs = [address for address in addresses if "://" not in address and is_config_file(Path(address))]
        for address in configs[-1:]:
            self.tabs.setCurrentWidget(self.config)
            self.config.editor.open_file(Path(address))
            self.session.settings.add_recent(address)
        if others := [address for address in addresses if address not in configs]:
            self.session.open(others)

    def open_sample(self) -> None:
        self.open([str(resource("samples", "cartpole"))])

    def new_config(self) -> None:
        self.tabs.setCurrentWidget(self.config)
        self.config.editor.new_config()

    def ask_folder(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, "Open a checkpoint, trial or experiment", self._last_place()):
            self.open([path])

    def ask_file(self) -> None:
        if path := QFileDialog.getOpenFileName(
            self, "Open a checkpoint's file, an archive or a config", self._last_place()
        )[0]:
            self.open([path])

    def ask_address(self) -> None:
        address, is_accepted = QInputDialog.getText(
            self, "Open address", "An s3:// or gs:// address, or a path:" + " " * 60
        )
        if is_accepted and address.strip():
            self.open([address.strip()])

    def build_from_code(self) -> None:
        self.session.when_opened(self._show_code_dialog)

    def export(self) -> None:
        self.session.when_opened(self._show_export_dialog)

    def _show_code_dialog(self) -> None:
        if self.session.model and self.session.source:
            CodeDialog(self, self.session, self.session.source, self.session.model).show()

    def _show_export_dialog(self) -> None:
        model, source = self.session.model, self.session.source
        if model and isinstance(model.obstacle, CodeNeeded) and len(self._batch()) < 2:
            self._show_code_dialog()
        elif model and source and model.checkpoint.kind != "weights":
            ExportDialog(self, self.session, source, model, self._batch()).show()

    def choose_theme(self, choice: str) -> None:
        self.session.settings.set("theme", choice)
        theme.apply_theme(choice)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        return isinstance(event, QDropEvent) and self._take(event)

    def dragEnterEvent(self, event: QDropEvent) -> None:
        self._take(event)

    def dropEvent(self, event: QDropEvent) -> None:
        self._take(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        searches = [key for key in self.session.background.tasks if key.startswith("search ")]
        running = self.session.worker.unfinished + len(searches)
        question = (
            f"{running} job{'s are' if running > 1 else ' is'} not finished. Quit anyway? Nothing is left half-written."
        )
        if (
            running and QMessageBox.question(self, "Quit", question) != QMessageBox.StandardButton.Yes
        ) or not self.config.editor.confirm_close():
            event.ignore()
            return
        self.session.settings.save_layout(self)
        self.session.close()

    def _take(self, event: QDropEvent) -> bool:
        addresses = [url.toLocalFile() or url.toString() for url in event.mimeData().urls()]
        if addresses:
            event.setDropAction(Qt.DropAction.CopyAction)  # After a move, the file manager would delete the original.
            event.accept()
            if event.type() == QEvent.Type.Drop:
                QTimer.singleShot(0, self, lambda: self.open(addresses))  # A question must not hold up the drag.
        return bool(addresses)

    def _corner(self) -> QWidget:
        self.policy = combo("Policy", chosen=lambda: self.session.choose_policy(self.policy.currentText()))
        self.policy.setSizeAdjustPolicy(self.policy.SizeAdjustPolicy.AdjustToContents)
        self.policy.setMaximumWidth(200)
        self.name = label(tone="muted")
        self.export_button = button("Export…", self.export, primary=True)
        self.export_button.setIcon(theme.icon("export"))
        corner = QWidget()
        opening = tool_button("Open…", "open", self.ask_folder, show_name=True)
        row(self.name, self.policy, opening, self.export_button, on=corner).setContentsMargins(0, 4, 8, 5)
        return corner

    def _last_place(self) -> str:
        return next(
            (str(Path(address).parent) for address in self.session.settings.recent() if "://" not in address), ""
        )

    def _batch(self) -> list[Source]:
        return self.checkpoints.selected_checkpoints() if self.tabs.currentWidget() is self.checkpoints else []

    def _follow_system_theme(self) -> None:
        theme.apply_theme(self.session.settings.theme)

    def _show_opened(self) -> None:
        if self.session.model is None:
            self.tabs.setCurrentWidget(self.checkpoints)
        elif self.session.model.checkpoint.kind == "weights" and self.tabs.currentWidget() is not self.weights:
            self.tabs.setCurrentWidget(self.layers)

    def _show_session(self) -> None:
        model, count = self.session.model, len(self._batch())
        for control in (self.export_action, self.export_button):
            control.setEnabled(model is not None and model.checkpoint.kind != "weights")
        self.export_button.setText(f"Export {count:,}…" if count > 1 else "Export…")
        self.policy.clear()
        self.policy.setVisible(model is not None and len(model.checkpoint.policies) > 1)
        name = model.title if model else ""
        self.name.setText(self.name.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, 260))
        self.setWindowTitle(f"{name} – {_TITLE}" if model else _TITLE)
        if model:
            self.policy.addItems(list(model.checkpoint.policies))
            self.policy.setCurrentText(model.stored.id)
