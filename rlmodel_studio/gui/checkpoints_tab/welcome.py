"""What the empty window shows."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QLabel, QWidget

from rlmodel_studio.gui.theme import icon
from rlmodel_studio.gui.widgets.basics import button, column, label, row


class Welcome(QWidget):
    def __init__(self, offers: Mapping[str, Callable[[], object]]) -> None:
        """The first of the `offers` is the main button."""
        super().__init__()
        texts = [
            QLabel(pixmap=icon("app").pixmap(72, 72)),
            label("Drop an RLlib checkpoint here", scale=1.7),
            label(
                "A checkpoint folder or any file in it, a trial, an experiment, all of ray_results, or a config.",
                "muted",
                True,
            ),
            label("Any Ray release from 0.5 on. Files are read as data, and nothing in them runs.", "muted", True),
        ]
        for text in texts:
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.buttons = [button(text, act, primary=not index) for index, (text, act) in enumerate(offers.items())]
        zone = QFrame()
        zone.setObjectName("dropZone")
        content = column(None, *texts, row(None, *self.buttons, None, margin=16), None, on=zone, margin=24)
        content.setSpacing(10)
        column(zone, on=self, margin=28)
