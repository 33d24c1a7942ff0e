"""The main window. It puts the parts together, and takes whatever is dropped on it."""

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDropEvent, QGuiApplication
from PySide6.QtWidgets import QMainWindow, QMessageBox

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui import theme
from rlmodel_studio.gui.checkpoints_tab.tab import CheckpointsTab
from rlmodel_studio.gui.commands import Commands
from rlmodel_studio.gui.header import Header
from rlmodel_studio.gui.jobs_panel import JobsPanel
from rlmodel_studio.gui.menus import add_menus
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.settings import WindowSettings
from rlmodel_studio.gui.status_bar import StatusBar
from rlmodel_studio.gui.tabs import Tabs
from rlmodel_studio.gui.widgets.basics import fit_on_screen, panel
from rlmodel_studio.gui.widgets.notices import Banner
from rlmodel_studio.gui.widgets.wording import counted

_TITLE = "RLModel Studio"


class MainWindow(QMainWindow):
    """The banner, the tabs, the jobs panel and the status bar, around one session."""

    def __init__(self, settings: WindowSettings) -> None:
        super().__init__()
        self.setWindowTitle(_TITLE)
        self.setWindowIcon(theme.icon("app"))
        self.session = session = Session(self, settings)
        self.banner, self.tabs = Banner(), Tabs(session)
        self.setCentralWidget(panel(self.banner, self.tabs))
        self.tabs.add_registered()
        self.commands = commands = Commands(self, session, self.tabs)
        self.header = Header(session, self.tabs, commands)
        self.tabs.setCornerWidget(self.header)
        self.tabs.of_kind(CheckpointsTab).welcome.offer(
            {
                "Open folder…": commands.ask_folder,
                "Try the CartPole sample": commands.open_sample,
                "New config…": commands.new_config,
                "Your library": lambda: self.tabs.turn_to("Library"),
            }
        )
        self.jobs = JobsPanel(session, self)
        self.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, self.jobs)
        self.resizeDocks([self.jobs], [160], Qt.Orientation.Vertical)
        self.status = StatusBar(session)
        self.setStatusBar(self.status)
        add_menus(self, session, commands, self.tabs, self.jobs)
        theme.apply_theme(settings.theme)  # Last: under a style sheet, each move into a layout styles a widget again.
        self.resize(1280, 800)
        fit_on_screen(self)
        settings.restore_layout(self)
        self.jobs.hide()
        self.setAcceptDrops(True)
        # Text fields would keep a drop for themselves. The native window sees it before any widget does.
        self.winId()
        self.windowHandle().installEventFilter(self)

        session.changed.connect(self._show_title)
        session.opened.connect(self._turn_to_what_was_opened)
        session.failed.connect(self._show_error)
        commands.opening.connect(self.banner.hide)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._follow_system_theme)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        return isinstance(event, QDropEvent) and self._take_drop(event)

    def dragEnterEvent(self, event: QDropEvent) -> None:
        self._take_drop(event)

    def dropEvent(self, event: QDropEvent) -> None:
        self._take_drop(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        if not (self._may_stop_jobs() and all(tab.may_close() for tab in self.tabs.by_title.values())):
            event.ignore()
            return
        self._let_searches_save()
        self.session.settings.save_layout(self)
        self.session.close()

    def _may_stop_jobs(self) -> bool:
        # A workflow may wait for many jobs, or for a search, or be between two jobs.
        running = max(len(self.session.worker.unfinished), len(self.session.background.stoppable()))
        if not running:
            return True
        question = f"{counted(running, 'job is', 'jobs are')} not finished. Quit anyway? Nothing is left half-written."
        if self.session.worker.searches:
            question += " Each running trial first saves a checkpoint."
        return QMessageBox.question(self, "Quit", question) == QMessageBox.StandardButton.Yes

    def _let_searches_save(self) -> None:
        """Stops the searches, and waits for their checkpoints unless the user will not."""
        worker = self.session.worker
        if not worker.searches:
            return
        self.session.stop_jobs()
        waiting = "Each trial is finishing its iteration, and then saves a checkpoint."
        box = QMessageBox(QMessageBox.Icon.Information, "Quit", waiting, parent=self)
        box.addButton("Quit without saving", QMessageBox.ButtonRole.DestructiveRole)

        def go_on_if_saved() -> None:
            if not worker.searches:
                box.accept()

        worker.reported.connect(go_on_if_saved)
        box.exec()
        worker.reported.disconnect(go_on_if_saved)
        for search in worker.searches.values():
            search.cancel()

    def _take_drop(self, event: QDropEvent) -> bool:
        """Accepts a drag or a drop of files, and returns whether it was one."""
        addresses = [url.toLocalFile() or url.toString() for url in event.mimeData().urls()]
        if addresses:
            event.setDropAction(Qt.DropAction.CopyAction)  # After a move, the file manager would delete the original.
            event.accept()
            if event.type() == QEvent.Type.Drop:
                # Later, since a question must not hold up the drag.
                QTimer.singleShot(0, self, lambda: self.commands.open(addresses))
        return bool(addresses)

    def _follow_system_theme(self) -> None:
        theme.apply_theme(self.session.settings.theme)

    def _show_error(self, error: StudioError) -> None:
        self.banner.show_error(error, {"best": lambda _: self.commands.show_trials(error.subject)})

    def _turn_to_what_was_opened(self) -> None:
        model = self.session.model
        if model is None:
            self.tabs.turn_to("Checkpoints")
        elif model.checkpoint.kind == "weights" and self.tabs.current_title != "Weights":
            self.tabs.turn_to("Layers")

    def _show_title(self) -> None:
        model = self.session.model
        self.setWindowTitle(f"{model.title} – {_TITLE}" if model else _TITLE)
