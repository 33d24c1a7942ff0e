"""Checks that a window can open. Qt itself would abort, or fail with a linker's error."""

import ctypes
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from rlmodel_studio.errors import StudioError

QT_LIBRARIES = (
    "sudo apt-get install -y libegl1 libgl1 libglib2.0-0 libdbus-1-3 libfontconfig1 libxkbcommon-x11-0 libxcb-cursor0 "
    "libxcb-icccm4 libxcb-keysyms1 libxcb-shape0 fonts-dejavu-core"
)
_WITHOUT_WINDOW = "The commands that `rlmodel-studio --help` lists need no window."


def require_desktop() -> None:
    qt = find_spec("PySide6")
    if qt is None or qt.origin is None or find_spec("pyqtgraph") is None:
        raise StudioError(
            "the window", "Qt is not installed", f"Run `pip install PySide6 pyqtgraph`. {_WITHOUT_WINDOW}"
        )
    if not sys.platform.startswith("linux"):
        return
    platform = os.environ.get("QT_QPA_PLATFORM") or ("wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb")
    if platform == "xcb" and not os.environ.get("DISPLAY"):
        raise StudioError("the window", "there is no display", f"Use a desktop session or `ssh -X`. {_WITHOUT_WINDOW}")
    folder = Path(qt.origin).parent / "Qt"
    needed = [
        folder / "lib" / "libQt6Widgets.so.6",
        *[folder / "plugins" / "platforms" / "libqxcb.so"] * (platform == "xcb"),
    ]
    for library in filter(Path.exists, needed):
        try:
            ctypes.CDLL(str(library))
        except OSError as error:
            cause = f"Qt needs the system library {str(error).partition(':')[0]}"
            raise StudioError("the window", cause, f"On Debian or Ubuntu, run: {QT_LIBRARIES}") from error
