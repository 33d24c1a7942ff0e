"""The main window's menus and shortcuts."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QMenu, QMessageBox

from rlmodel_studio.gui import theme
from rlmodel_studio.gui.transfer import opening
from rlmodel_studio.gui.widgets.basics import add_action

if TYPE_CHECKING:
    from rlmodel_studio.gui.window import MainWindow


def add_menus(window: "MainWindow") -> None:
    file = window.menuBar().addMenu("&File")
    add_action(file, "&Open folder…", window.ask_folder, "Ctrl+O")
    add_action(file, "Open &file or archive…", window.ask_file, "Ctrl+Shift+O")
    add_action(file, "Open &address…", window.ask_address, "Ctrl+L")
    recent = file.addMenu("Open &recent")
    recent.aboutToShow.connect(partial(_list_recent, window, recent))
    add_action(file, "Open the &sample", window.open_sample)
    add_action(file, "&New config…", window.new_config)
    file.addSeparator()
    file.addAction(window.export_action)
    build = add_action(file, "&Build from your code…", window.build_from_code)
    file.aboutToShow.connect(lambda: build.setEnabled(window.session.model is not None))
    file.addSeparator()
    add_action(file, "&Quit", window.close, "Ctrl+Q")

    train, when_opened = window.menuBar().addMenu("&Train"), window.session.when_opened
    add_action(train, "&Import weights…", lambda: when_opened(partial(opening.import_weights, window)), "Ctrl+I")
    add_action(train, "Tune &search…", partial(opening.sweep, window), "Ctrl+T")
    add_action(train, "&Upgrade to today's Ray…", lambda: when_opened(partial(_upgrade, window)), "Ctrl+U")

    view = window.menuBar().addMenu("&View")
    for index in range(window.tabs.count()):
        add_action(view, window.tabs.tabText(index), partial(window.tabs.setCurrentIndex, index), f"Ctrl+{index + 1}")
    view.addSeparator()
    window.jobs.toggleViewAction().setShortcut("Ctrl+J")
    view.addAction(window.jobs.toggleViewAction())
    themes, group = view.addMenu("&Theme"), QActionGroup(view)
    for choice in theme.CHOICES:
        action = group.addAction(add_action(themes, choice, partial(window.choose_theme, choice)))
        action.setCheckable(True)
        action.setChecked(choice == window.session.settings.theme)

    add_action(window.menuBar().addMenu("&Help"), "&About", partial(_about, window))


def _upgrade(window: "MainWindow") -> None:
    from rlmodel_studio.gui.upgrade.dialog import open_upgrade

    open_upgrade(window, window.session)


def _list_recent(window: "MainWindow", menu: QMenu) -> None:
    menu.clear()
    for address in window.session.settings.recent():
        add_action(menu, address.replace("&", "&&"), partial(window.open, [address]))
    if menu.isEmpty():
        menu.addAction("Nothing yet").setEnabled(False)


def _about(window: "MainWindow") -> None:
    from importlib import metadata

    about = "Opens, inspects and exports Ray RLlib checkpoints of any release."
    QMessageBox.about(window, "About", f"RLModel Studio {metadata.version('rlmodel-studio')}\n\n{about}")
