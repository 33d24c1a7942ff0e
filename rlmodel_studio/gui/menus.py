"""The main window's menus and shortcuts."""

from functools import partial

from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QDockWidget, QMainWindow, QMenu, QMessageBox, QWidget

from rlmodel_studio.gui import theme
from rlmodel_studio.gui.commands import Commands
from rlmodel_studio.gui.session import Session
from rlmodel_studio.gui.tabs import Tabs
from rlmodel_studio.gui.widgets.basics import add_action


def add_menus(window: QMainWindow, session: Session, commands: Commands, tabs: Tabs, jobs: QDockWidget) -> None:
    file = window.menuBar().addMenu("&File")
    add_action(file, "&Open folder…", commands.ask_folder, "Ctrl+O")
    add_action(file, "Open &file or archive…", commands.ask_file, "Ctrl+Shift+O")
    add_action(file, "Open &address…", commands.ask_address, "Ctrl+L")
    recent = file.addMenu("Open &recent")
    recent.aboutToShow.connect(partial(_list_recent, recent, session, commands))
    closing = file.addMenu("&Close folder")
    closing.aboutToShow.connect(partial(commands.list_open_folders, closing))
    add_action(file, "Open the &sample", commands.open_sample)
    add_action(file, "&New config…", commands.new_config)
    file.addSeparator()
    export = add_action(file, "&Export…", commands.export, "Ctrl+E")
    labelling = add_action(file, "&Label in the library", commands.label, "Ctrl+D")
    reporting = add_action(file, "Repor&t…", commands.report)
    build = add_action(file, "&Build from your code…", commands.build_from_code)
    add_action(file, "Built &Pythons…", commands.show_built_pythons)
    file.addSeparator()
    add_action(file, "&Quit", window.close, "Ctrl+Q")

    def enable_commands() -> None:
        export.setEnabled(commands.can_export)
        for action in (labelling, reporting, build):
            action.setEnabled(session.model is not None)

    session.changed.connect(enable_commands)
    enable_commands()

    train = window.menuBar().addMenu("&Train")
    add_action(train, "Train &on…", commands.train_on, "Ctrl+R")
    add_action(train, "&Import weights…", commands.import_weights, "Ctrl+I")
    add_action(train, "Tune &search…", commands.sweep, "Ctrl+T")
    add_action(train, "&Upgrade to today's Ray…", commands.upgrade, "Ctrl+U")

    view = window.menuBar().addMenu("&View")
    for number, title in enumerate(tabs.by_title, 1):
        add_action(view, title, partial(tabs.turn_to, title), f"Ctrl+{number}")
    view.addSeparator()
    jobs.toggleViewAction().setShortcut("Ctrl+J")
    view.addAction(jobs.toggleViewAction())
    themes, group = view.addMenu("&Theme"), QActionGroup(view)
    for choice in theme.CHOICES:
        action = group.addAction(add_action(themes, choice, partial(commands.choose_theme, choice)))
        action.setCheckable(True)
        action.setChecked(choice == session.settings.theme)

    help_menu = window.menuBar().addMenu("&Help")
    add_action(help_menu, "&Manual", partial(show_manual, window), "F1")
    add_action(help_menu, "&About", partial(_about, window))


def _list_recent(menu: QMenu, session: Session, commands: Commands) -> None:
    menu.clear()
    for address in session.settings.recent():
        add_action(menu, address.replace("&", "&&"), partial(commands.open, [address]))
    if menu.isEmpty():
        menu.addAction("Nothing yet").setEnabled(False)


def show_manual(window: QWidget) -> None:
    from rlmodel_studio.gui.manual import ManualDialog

    manual = window.findChild(ManualDialog) or ManualDialog(window)
    manual.show()
    manual.raise_()


def _about(window: QWidget) -> None:
    from importlib import metadata

    about = "Opens, inspects and exports Ray RLlib checkpoints of any release."
    QMessageBox.about(window, "About", f"RLModel Studio {metadata.version('rlmodel-studio')}\n\n{about}")
