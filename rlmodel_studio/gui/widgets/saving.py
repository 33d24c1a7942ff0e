"""Saves pictures and tables to a file that the user chooses."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QBuffer, QIODevice, QRectF, QSaveFile
from PySide6.QtGui import QColor, QImage, QPainter
from PySide6.QtWidgets import QFileDialog, QGraphicsScene, QMessageBox, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.widgets.basics import tooltip

_LONGEST_PNG_SIDE = 8000


def ask_path(parent: QWidget, name: str, kinds: dict[str, str]) -> Path | None:
    """Asks where to save, and before a file is replaced. `kinds` maps each suffix to its description."""
    filters = {f"{description} (*.{suffix})": suffix for suffix, description in kinds.items()}
    dialog = QFileDialog(parent, "Save", "", ";;".join(filters))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(next(iter(kinds)))
    dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(filters[chosen]))
    dialog.selectFile("".join(letter if letter.isalnum() else "-" for letter in name.lower()))
    return Path(dialog.selectedFiles()[0]) if dialog.exec() else None


def write_file(path: Path, data: bytes) -> None:
    """Writes a file, which has its old content or the new whatever happens."""
    file = QSaveFile(str(path))
    if not (file.open(QIODevice.OpenModeFlag.WriteOnly) and file.write(data) == len(data) and file.commit()):
        raise StudioError(path, f"it cannot be written ({file.errorString()})", "Choose another place.")


def save_as(parent: QWidget, name: str, kinds: dict[str, str], content: Callable[[str], bytes]) -> None:
    """Asks where to save, and writes there what `content` gives for the chosen suffix."""
    if path := ask_path(parent, name, kinds):
        try:
            write_file(path, content(path.suffix.lower()[1:]))
        except StudioError as error:
            QMessageBox.warning(parent, "Not saved", tooltip(error.message_in("window")))


def save_picture(parent: QWidget, name: str, scene: QGraphicsScene, area: QRectF) -> None:
    save_as(parent, name, {"png": "PNG image", "svg": "SVG drawing"}, lambda suffix: _picture(scene, area, suffix))


def _picture(scene: QGraphicsScene, area: QRectF, suffix: str) -> bytes:
    from PySide6.QtSvg import QSvgGenerator  # pyqtgraph's own SVG exporter fails on Qt 6.12.

    buffer = QBuffer()
    device: QSvgGenerator | QImage
    if suffix == "svg":
        target = QRectF(0, 0, area.width(), area.height())
        device = QSvgGenerator()
        device.setOutputDevice(buffer)
        device.setSize(target.size().toSize())
        device.setViewBox(target)
        device.setResolution(QImage(1, 1, QImage.Format.Format_RGB32).logicalDpiX())
    else:
        scale = min(2, _LONGEST_PNG_SIDE / max(area.width(), area.height()))
        device = QImage((area.size() * scale).toSize(), QImage.Format.Format_RGB32)
        target = QRectF(device.rect())
    with QPainter(device) as painter:
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.TextAntialiasing)
        painter.fillRect(target, QColor(colors().base))
        scene.render(painter, target, area)
    if isinstance(device, QImage):
        device.save(buffer, "PNG")  # type: ignore[call-overload]  # The stub asks for bytes, which Qt refuses.
    return bytes(buffer.data().data())
