"""The ways in which the window says that something is missing or wrong, each with buttons for the error's remedies."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import pairwise

from PySide6.QtCore import Qt
from PySide6.QtGui import QTextCursor
from PySide6.QtWidgets import QBoxLayout, QFrame, QPlainTextEdit, QPushButton, QStackedWidget, QWidget

from rlmodel_studio.errors import StudioError
from rlmodel_studio.gui.widgets.basics import (
    Tone,
    button,
    code_view,
    column,
    label,
    panel,
    row,
    set_message,
    tool_button,
    tooltip,
)
from rlmodel_studio.gui.widgets.wording import sentence, with_quotes
from rlmodel_studio.policy.refusals import ChoiceNeeded, ConfigNeeded, SpacesNeeded
from rlmodel_studio.remedies import Remedy

RemedyActions = Mapping[str, Callable[[Remedy], object]]  # What a remedy's button does, by the remedy's name.
Question = SpacesNeeded | ChoiceNeeded | ConfigNeeded  # The errors that the user's answers settle.
_TRACEBACK_LINES = 10


def explanation(error: StudioError) -> str:
    """An error's cause and next step, for a place that shows its subject already.

    A question has only its cause: the fields in which it is answered say the rest.
    """
    if isinstance(error, Question):
        return sentence(error.cause)
    return f"{sentence(error.cause)} {error.next_step_in('window')}"


class _Traceback(QWidget):
    """The traceback at the end of an error's message, in fixed type. It is hidden while there is none."""

    def __init__(self) -> None:
        super().__init__()
        self.view: QPlainTextEdit | None = None  # Most notices never need one.
        self.hide()

    def take_from(self, message: str) -> str:
        """Shows the message's traceback, and gives the rest."""
        summary, _, lines = message.partition("\n\n")
        has_frames = '  File "' in lines
        self.setVisible(has_frames)
        if not has_frames:
            return message
        if self.view is None:
            self.view = code_view("Traceback")
            column(self.view, on=self)
        self.view.setPlainText(lines)
        self.view.setFixedHeight((min(lines.count("\n"), _TRACEBACK_LINES) + 3) * self.view.fontMetrics().lineSpacing())
        self.view.moveCursor(QTextCursor.MoveOperation.End)
        self.view.moveCursor(QTextCursor.MoveOperation.StartOfBlock)
        return summary


class RemedyButtons(QWidget):
    """A row with a button for each of an error's remedies. It is hidden while it has none."""

    def __init__(self) -> None:
        super().__init__()
        self.buttons: list[QPushButton] = []
        self._row = row(on=self)
        self.hide()

    def stack(self) -> None:
        """Puts the buttons one below the other, for a narrow pane."""
        self._row.setDirection(QBoxLayout.Direction.TopToBottom)

    def offer(self, error: StudioError | None, actions: RemedyActions | None = None) -> None:
        self.offer_remedies(error.remedies if error else (), actions)

    def offer_remedies(self, remedies: Iterable[Remedy], actions: RemedyActions | None) -> None:
        """Shows the buttons of those remedies that have an action here."""
        for old in self.buttons:
            old.hide()
            old.deleteLater()
        self.buttons = []
        for remedy in {(each.name, each.button): each for each in remedies}.values():  # Two flags may share a button.
            if actions and remedy.name in actions:
                self.buttons.append(button(remedy.button, partial(actions[remedy.name], remedy)))
                self._row.addWidget(self.buttons[-1])
        self.setVisible(bool(self.buttons))
        # A new button would come last for the Tab key. Qt orders only widgets that take the focus.
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        for before, after in pairwise([self, *self.buttons]):
            QWidget.setTabOrder(before, after)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)


class Notice(QFrame):
    """A message above the buttons for its remedies. It is hidden while it has no text."""

    def __init__(self, margin: int = 0) -> None:
        super().__init__()
        self.message, self.remedies = label(wrap=True), RemedyButtons()
        self.traceback = _Traceback()
        column(self.message, self.traceback, row(self.remedies, None), on=self, margin=margin)
        self.hide()

    def text(self) -> str:
        return self.message.text()

    def show_text(
        self, text: str, tone: Tone = "muted", error: StudioError | None = None, actions: RemedyActions | None = None
    ) -> None:
        set_message(self.message, with_quotes(self.traceback.take_from(text)), tone)
        self.message.setToolTip(tooltip(error.subject if error else ""))
        self.remedies.offer(error, actions)
        self.setVisible(bool(text))

    def show_error(self, error: StudioError, actions: RemedyActions | None = None) -> None:
        self.show_text(error.message_in("window"), "bad", error, actions)


class Banner(QFrame):
    """One error across the top of the window. Unlike a message box, it does not stop the next drop."""

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("banner")
        self.message, self.remedies = label(wrap=True), RemedyButtons()
        self.message.setAccessibleName("Error")
        dismiss = tool_button("Dismiss", "close", self.hide)
        row(self.message, self.remedies, dismiss, on=self, grow=self.message).setContentsMargins(20, 12, 14, 12)
        self.hide()

    def show_error(self, error: StudioError, actions: RemedyActions | None = None) -> None:
        self.message.setText(with_quotes(error.message_in("window")))
        self.message.setToolTip(tooltip(error.subject))
        self.remedies.offer(error, actions)
        self.show()


class ContentOrNotice(QStackedWidget):
    """A widget, or in its place a notice that says why there is nothing to show and what to do about it."""

    def __init__(self, content: QWidget, title: str, advice: str) -> None:
        super().__init__()
        self.title, self.advice = label(wrap=True, scale=1.25), label(tone="muted", wrap=True)
        self.traceback, self.remedies = _Traceback(), RemedyButtons()
        for text in (self.title, self.advice):
            text.setAlignment(Qt.AlignmentFlag.AlignCenter)
        buttons = row(None, self.remedies, None, margin=6)
        self.addWidget(panel(None, self.title, self.advice, self.traceback, buttons, None, margin=24))
        self.addWidget(content)
        self.show_notice(title, advice)

    def show_notice(
        self, title: str, advice: str = "", error: StudioError | None = None, actions: RemedyActions | None = None
    ) -> None:
        self.title.setText(title)
        self.advice.setText(with_quotes(self.traceback.take_from(advice)))
        self.advice.setToolTip(tooltip(error.subject if error else ""))
        self.remedies.offer(error, actions)
        self.setCurrentIndex(0)

    def show_error(self, title: str, error: StudioError, actions: RemedyActions | None = None) -> None:
        self.show_notice(title, error.message_in("window"), error, actions)

    def show_obstacle(self, title: str, error: StudioError, actions: RemedyActions) -> None:
        """Says why the open model cannot be shown here."""
        self.show_notice(title, explanation(error), error, actions)

    def show_content(self) -> None:
        self.setCurrentIndex(1)
