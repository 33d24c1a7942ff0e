"""The window's place on the desktop: checks that it can open, and installs its menu entry."""

import ctypes
import os
import re
import sys
from importlib.util import find_spec
from pathlib import Path

from rlmodel_studio.bundled import resource
from rlmodel_studio.errors import StudioError, not_installed
from rlmodel_studio.user_folders import desktop_data_folder

QT_PACKAGES = (
    *("libegl1", "libgl1", "libglib2.0-0", "libdbus-1-3", "libfontconfig1", "libxkbcommon-x11-0", "libxcb-cursor0"),
    *("libxcb-icccm4", "libxcb-keysyms1", "libxcb-shape0", "fonts-dejavu-core"),
)
_WITHOUT_WINDOW = "The commands that `rlmodel-studio --help` lists need no window."
_ENTRY = """\
[Desktop Entry]
Type=Application
Name=RLModel Studio
Comment=Open, inspect and export Ray RLlib checkpoints
Exec="{python}" -P -m rlmodel_studio %F
Icon=rlmodel-studio
Terminal=false
Categories=Development;
Keywords=RLlib;Ray;checkpoint;SavedModel;ONNX;
"""


def require_desktop() -> None:
    """Qt itself would abort, or fail with a linker's error."""
    if find_spec("PySide6") is None:
        raise not_installed("PySide6")
    if sys.platform != "linux":
        return
    platform = os.environ.get("QT_QPA_PLATFORM") or ("wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb")
    if platform == "xcb" and not os.environ.get("DISPLAY"):
        raise StudioError("the window", "there is no display", f"Use a desktop session or `ssh -X`. {_WITHOUT_WINDOW}")
    require_qt_libraries(platform)


def require_qt_libraries(platform: str) -> None:
    if library := missing_qt_library(platform):
        next_step = f"On Debian or Ubuntu, run: sudo apt-get install -y {' '.join(QT_PACKAGES)}"
        raise StudioError("the window", f"Qt needs the system library {library}", next_step)


def missing_qt_library(platform: str) -> str | None:
    qt = find_spec("PySide6")
    folder = Path(qt.origin if qt and qt.origin else "").parent / "Qt"
    needed = ["lib/libQt6Widgets.so.6", *(["plugins/platforms/libqxcb.so"] if platform == "xcb" else [])]
    try:
        for library in filter(Path.exists, (folder / name for name in needed)):
            ctypes.CDLL(str(library))
    except OSError as error:
        return str(error).partition(":")[0]
    return None


def install_desktop_entry() -> Path:
    """Adds the app to this user's menu, as freedesktop.org specifies."""
    if sys.platform != "linux":
        raise StudioError("--install-desktop-entry", "it is for Linux desktops", "Make a shortcut to rlmodel-studio.")
    home = desktop_data_folder()
    # The specification escapes twice: once inside the quotes, and once more as a value.
    python = re.sub(r'["`$\\]', r"\\\g<0>", sys.executable).replace("\\", "\\\\").replace("%", "%%")
    entry = home / "applications" / "rlmodel-studio.desktop"
    files = {
        home / "icons/hicolor/scalable/apps/rlmodel-studio.svg": resource("icons", "app.svg").read_bytes(),
        entry: _ENTRY.format(python=python).encode(),
    }
    try:
        for path, data in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
    except OSError as error:
        raise StudioError(home, f"it cannot be written ({error.strerror})", "Set XDG_DATA_HOME.") from error
    return entry
