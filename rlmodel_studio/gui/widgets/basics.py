"""Small constructors that keep the tabs short, and that keep names from files plain text."""

import html
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, TypeVar

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QFont, QFontDatabase, QKeySequence, QShortcut
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QMenu,
    QPlainTextEdit,
    QPushButton,
    QSpinBox,
    QSplitter,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from rlmodel_studio.gui.theme import icon

Tone = Literal["plain", "muted", "good", "warning", "bad"]
Part = QWidget | QLayout | None  # None is a stretch.
Box = TypeVar("Box", bound=QBoxLayout)
_WINDOW_FRAME = QSize(0, 40)


def label(text: str = "", tone: Tone = "plain", wrap: bool = False, scale: float | None = None) -> QLabel:
    """A label that never takes its text for HTML. With `scale`, it is a bold heading of that relative size."""
    widget = QLabel()
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    widget.setWordWrap(wrap)
    if scale:
        font = widget.font()
        font.setPointSizeF(font.pointSizeF() * scale)
        font.setWeight(QFont.Weight.DemiBold)
        widget.setFont(font)
    set_message(widget, text, tone)
    return widget


def set_message(widget: QLabel, text: str, tone: Tone = "plain") -> None:
    """Sets a label's text, and the tone that gives it its colour."""
    widget.setText(text)
    if widget.property("tone") != tone:
        widget.setProperty("tone", tone)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


def tooltip(text: str) -> str:
    """HTML that shows exactly this text. Qt guesses whether a tooltip is HTML, and the text may come from a file."""
    return f"<p style='white-space: pre-wrap'>{html.escape(text)}</p>" if text else ""


def button(text: str, clicked: Callable[[], object], primary: bool = False) -> QPushButton:
    widget = QPushButton(text)
    widget.setProperty("primary", primary)
    widget.setAutoDefault(False)
    widget.clicked.connect(lambda: clicked())
    return widget


def tool_button(
    name: str, icon_name: str, clicked: Callable[[], object] | None, show_name: bool = False
) -> QToolButton:
    widget = QToolButton()
    widget.setIcon(icon(icon_name))
    widget.setText(name)
    widget.setToolTip(name)
    widget.setAccessibleName(name)
    widget.setAutoRaise(True)
    widget.setProperty("named", show_name)  # With a name it looks like any other button.
    if show_name:
        widget.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    if clicked:
        widget.clicked.connect(lambda: clicked())
    return widget


def menu_button(name: str, icon_name: str, entries: Mapping[str, Callable[[], object]]) -> QToolButton:
    widget = tool_button(name, icon_name, None, show_name=True)
    widget.setText(f"{name} ▾")
    menu = QMenu(widget)
    for text, triggered in entries.items():
        add_action(menu, text, triggered)
    widget.setMenu(menu)
    widget.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
    return widget


def add_action(owner: QWidget, text: str, triggered: Callable[[], object], keys: str = "") -> QAction:
    action = QAction(text, owner)
    action.setShortcut(QKeySequence(keys))
    action.triggered.connect(lambda: triggered())
    owner.addAction(action)
    return action


def add_shortcut(owner: QWidget, keys: str, pressed: Callable[[], object]) -> None:
    """Adds a shortcut that works while `owner` is visible, wherever the focus is."""
    QShortcut(QKeySequence(keys), owner).activated.connect(pressed)


def combo(name: str, entries: Iterable[str] = (), chosen: Callable[[], object] | None = None) -> QComboBox:
    """A drop-down list. `chosen` follows the user's choices, and not changes that the program makes."""
    widget = QComboBox()
    widget.setAccessibleName(name)
    widget.addItems(list(entries))
    if chosen:
        widget.activated.connect(lambda: chosen())
    return widget


def spin_box(name: str, low: int, value: int, high: int) -> QSpinBox:
    widget = QSpinBox()
    widget.setAccessibleName(name)
    widget.setRange(low, high)
    widget.setValue(value)
    widget.setKeyboardTracking(False)
    return widget


def line_edit(name: str, hint: str = "") -> QLineEdit:
    widget = QLineEdit()
    widget.setAccessibleName(name)
    widget.setPlaceholderText(hint)
    widget.setProperty("framed", True)
    return widget


def search_box(name: str, hint: str, changed: Callable[[str], object], keys: str = "Ctrl+F") -> QLineEdit:
    widget = line_edit(name, hint)
    widget.setClearButtonEnabled(True)
    widget.addAction(icon("search"), QLineEdit.ActionPosition.LeadingPosition)
    widget.textChanged.connect(changed)
    add_shortcut(widget, keys, widget.setFocus)
    return widget


def code_view(name: str) -> QPlainTextEdit:
    widget = QPlainTextEdit(readOnly=True)
    widget.setAccessibleName(name)
    widget.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
    widget.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
    return widget


def notes_view(name: str) -> QPlainTextEdit:
    """A few lines of text that scroll."""
    widget = QPlainTextEdit(readOnly=True)
    widget.setAccessibleName(name)
    widget.setMaximumHeight(92)
    return widget


def fit_on_screen(window: QWidget) -> None:
    """Shrinks a window that is larger than its screen, with room for its title bar."""
    window.resize(window.size().boundedTo(window.screen().availableSize() - _WINDOW_FRAME))


def form(on: QWidget, rows: Mapping[str, QWidget | QLayout]) -> QFormLayout:
    """Lays `on` out as a form, with a label before each of the fields."""
    layout = QFormLayout(on)
    layout.setContentsMargins(0, 0, 0, 0)
    for title, field in rows.items():
        layout.addRow(title, field)
    return layout


def _fill(box: Box, parts: Iterable[Part], on: QWidget | None, margin: int, grow: Part) -> Box:
    if on:
        on.setLayout(box)  # Before the parts are added, so that their order is the order of the Tab key.
    box.setContentsMargins(margin, margin, margin, margin)
    for part in parts:
        if part is None:
            box.addStretch(1)
        elif isinstance(part, QLayout):
            box.addLayout(part, 1 if part is grow else 0)
        else:
            box.addWidget(part, 1 if part is grow or isinstance(part, QSplitter) else 0)
    return box


def row(*parts: Part, on: QWidget | None = None, margin: int = 0, grow: Part = None) -> QHBoxLayout:
    """The parts from left to right, as the layout of `on` if that is given. The part `grow` takes the spare room."""
    return _fill(QHBoxLayout(), parts, on, margin, grow)


def column(*parts: Part, on: QWidget | None = None, margin: int = 0, grow: Part = None) -> QVBoxLayout:
    """The parts from top to bottom, as the layout of `on` if that is given. The part `grow` takes the spare room."""
    return _fill(QVBoxLayout(), parts, on, margin, grow)


def panel(*parts: Part, margin: int = 0, grow: Part = None) -> QWidget:
    """A widget that holds a column of these parts."""
    widget = QWidget()
    column(*parts, on=widget, margin=margin, grow=grow)
    return widget


def splitter(name: str, *panes: tuple[QWidget, int], vertical: bool = False) -> QSplitter:
    """A splitter whose position is remembered under `name`. Each pane comes with its share of the space."""
    widget = QSplitter(Qt.Orientation.Vertical if vertical else Qt.Orientation.Horizontal)
    widget.setObjectName(name)
    widget.setChildrenCollapsible(False)
    widget.setHandleWidth(8)
    for pane, _ in panes:
        widget.addWidget(pane)
    widget.setSizes([share * 1000 for _, share in panes])
    return widget
