"""What all tabs share. A new tab is a subclass with `@register`, and a line in `tabs.py` that imports its file."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from rlmodel_studio.files.source import Source
from rlmodel_studio.gui.session import Session

NOTHING_OPEN = ("No checkpoint is open", "Drop one on the window, or choose one in the Checkpoints tab.")


class Tab(QWidget):
    """One view of the session. It catches up with the session only while it is visible."""

    tab_wanted = Signal(str)  # The title of the tab to turn to.
    selection_changed = Signal()  # `selected_checkpoints` has changed.

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self._is_stale = session, False
        session.changed.connect(self._invalidate)

    def refresh(self) -> None:
        """Shows the session's model, which may be None."""
        raise NotImplementedError

    def selected_checkpoints(self) -> list[Source]:
        """The checkpoints that a command is for while this tab is in front, if it lets the user select several."""
        return []

    def may_close(self) -> bool:
        """Whether the window may close. A tab with unsaved work asks the user."""
        return True

    def showEvent(self, event: QShowEvent) -> None:
        if self._is_stale:
            self._is_stale = False
            self.refresh()

    def _invalidate(self) -> None:
        self._is_stale = not self.isVisible()
        if not self._is_stale:
            self.refresh()


class Registration(NamedTuple):
    """A kind of tab, with its title and its place among the others."""

    position: int
    title: str
    kind: type[Tab]


TabKind = TypeVar("TabKind", bound=type[Tab])
REGISTERED: list[Registration] = []


def register(title: str, position: int) -> Callable[[TabKind], TabKind]:
    """A class decorator that puts a tab into the window, after those with a lower position."""

    def add(kind: TabKind) -> TabKind:
        REGISTERED.append(Registration(position, title, kind))
        return kind

    return add
