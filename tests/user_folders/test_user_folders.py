"""What release 0.1.0 stored in the user's folders is still found. The sample is a home folder that it wrote."""

import shutil
import sys
from pathlib import Path

import platformdirs
import pytest
from platformdirs import macos, windows
from PySide6.QtCore import QStandardPaths

from rlmodel_studio import user_folders
from rlmodel_studio.gui.crash import default_log_file
from rlmodel_studio.gui.settings import WindowSettings
from rlmodel_studio.policy.user_code import remembered_python

SAMPLE = Path(__file__).parent / "samples" / "0.1.0-linux-home"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the other systems are imitated on Linux")


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def imitate(system, folders, monkeypatch):
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(platformdirs, "PlatformDirs", folders)


@pytest.mark.parametrize(
    ("system", "place"),
    [("linux", ".config"), ("linux", "xdg"), ("darwin", ".config"), ("darwin", "xdg"), ("win32", "Roaming")],
)
def test_the_released_settings_and_interpreters_are_found(home, monkeypatch, system, place):
    shutil.copytree(SAMPLE / ".config", home / place)
    if place == "xdg":
        monkeypatch.setenv("XDG_CONFIG_HOME", str(home / place))
    if system == "darwin":
        imitate(system, macos.MacOS, monkeypatch)
    if system == "win32":
        imitate(system, windows.Windows, monkeypatch)
        monkeypatch.setattr(windows, "get_win_folder", {"CSIDL_APPDATA": str(home / place)}.get)
    settings = WindowSettings()
    assert (settings.theme, settings.recent()) == ("Dark", ["/runs/second", "/runs/first"])
    assert remembered_python("/runs/first") == "/bin/sh"


@pytest.mark.parametrize("place", [None, "xdg"])
def test_the_error_log_stays_in_qts_data_folder(home, monkeypatch, place):
    if place:
        monkeypatch.setenv("XDG_DATA_HOME", str(home / place))
    qts = Path(QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericDataLocation))
    assert qts.is_relative_to(home)
    assert (default_log_file(), user_folders.desktop_data_folder()) == (qts / "rlmodel-studio/errors.log", qts)


def test_the_error_log_stays_where_qt_has_it_on_macos_and_windows(home, monkeypatch):
    imitate("darwin", macos.MacOS, monkeypatch)
    assert default_log_file() == home / "Library/Application Support/rlmodel-studio/errors.log"
    imitate("win32", windows.Windows, monkeypatch)
    monkeypatch.setattr(windows, "get_win_folder", {"CSIDL_LOCAL_APPDATA": str(home / "Local")}.get)
    assert default_log_file() == home / "Local/rlmodel-studio/errors.log"
