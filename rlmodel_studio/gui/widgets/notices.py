"""The ways in which the window says that something is missing or wrong."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QStackedWidget, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.widgets.basics import label, panel, row, tool_button


class Banner(QFrame):
    """One message across the top of the window. Unlike a message box, it does not stop the next drop."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("banner")
        self.message = label(wrap=True)
        self.message.setAccessibleName("Error")
        row(self.message, tool_button("Dismiss", "close", self.hide), on=self, margin=8).setStretch(0, 1)
        self.hide()

    def show_error(self, error: Exception) -> None:
        self.message.setText(error.message_in("window") if isinstance(error, StudioError) else str(error))
        self.show()


class ContentOrNotice(QStackedWidget):
    """Shows its content, or says why there is none and what to do about it."""

    def __init__(self, content: QWidget, title: str, advice: str) -> None:
        super().__init__()
        self.title, self.advice = label(wrap=True, scale=1.25), label(tone="muted", wrap=True)
        for text in (self.title, self.advice):
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.addWidget(panel(None, self.title, self.advice, None, margin=24))
        self.addWidget(content)
        self.show_empty(title, advice)

    def show_empty(self, title: str, advice: str) -> None:
        self.title.setText(title)
        self.advice.setText(advice)
        self.setCurrentIndex(0)

    def show_content(self) -> None:
        self.setCurrentIndex(1)
