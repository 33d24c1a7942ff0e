"""What the empty window shows."""

from collections.abc import Callable, Mapping

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QLabel, QPushButton, QWidget

from rlmodel_studio.gui.theme import icon
from rlmodel_studio.gui.widgets.basics import button, column, label, row


class Welcome(QWidget):
    """An invitation to drop something, above buttons for the other ways to begin."""

    def __init__(self) -> None:
        super().__init__()
        what = "A checkpoint folder or any file in it, a trial, an experiment, all of ray_results, or a config."
        texts = [
            QLabel(pixmap=icon("app").pixmap(72, 72)),
            label("Drop an RLlib checkpoint here", scale=1.7),
            label(what, "muted", wrap=True),
            label(
                "Any Ray release from 0.5 on, or an agent of Stable-Baselines3. Nothing in the files runs.",
                "muted",
                wrap=True,
            ),
        ]
        for text in texts:
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.buttons: list[QPushButton] = []
        self._button_row = row()
        zone = QFrame()
        zone.setObjectName("dropZone")
        column(None, *texts, row(None, self._button_row, None, margin=16), None, on=zone, margin=24).setSpacing(10)
        column(zone, on=self, margin=28)

    def offer(self, commands: Mapping[str, Callable[[], object]]) -> None:
        """Adds a button for each command. The first is the main one."""
        for text, command in commands.items():
            self.buttons.append(button(text, command, primary=not self.buttons))
            self._button_row.addWidget(self.buttons[-1])
