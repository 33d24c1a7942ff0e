"""The light and dark themes. Widgets take their colours from the palette, and redraw when it changes."""

from dataclasses import dataclass
from typing import cast

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QIcon, QPalette
from PySide6.QtWidgets import QApplication

from rlmodel_studio.bundled import resource

CHOICES = ("System", "Light", "Dark")
ACCENT = "#2f6fde"
# Mid tones, which can be told apart on both backgrounds.
SERIES = ("#3b82f6", "#f0883e", "#2eaa6e", "#d6549b", "#8e6be8", "#1fb1c1", "#c9a516", "#e5534b", "#8a97a8", "#a9744f")


@dataclass(frozen=True)
class ThemeColors:
    """The colours of one theme, by what they are for."""

    window: str
    base: str
    stripe: str
    border: str
    control: str  # The outline of a button, a field or a box, which has to show against both backgrounds.
    button: str
    text: str
    muted: str
    selection: str
    link: str
    good: str
    warning: str
    bad: str


LIGHT = ThemeColors(
    window="#f3f4f7",
    base="#ffffff",
    stripe="#f8f9fb",
    border="#d8dce3",
    control="#b4bcc8",
    button="#ffffff",
    text="#1c2430",
    muted="#5d6877",
    selection="#d6e5fd",
    link="#1f5fcf",
    good="#177a48",
    warning="#9a6200",
    bad="#c22f2f",
)
DARK = ThemeColors(
    window="#22262d",
    base="#181b20",
    stripe="#1d2026",
    border="#3a404b",
    control="#5b6574",
    button="#2e333c",
    text="#e4e8ee",
    muted="#9aa5b4",
    selection="#27436f",
    link="#7db0ff",
    good="#4cc38a",
    warning="#e8b045",
    bad="#ff7b72",
)

_STYLE = """
QTabWidget::pane {{ border: 0; border-top: 1px solid {c.border}; }}
QTabBar {{ qproperty-drawBase: 0; }}
QTabBar::tab {{ padding: 11px 16px 9px; border: 0; border-bottom: 2px solid transparent; color: {c.muted}; }}
QTabBar::tab:selected {{ color: {c.text}; border-bottom-color: {accent}; }}
QTabBar::tab:hover {{ color: {c.link}; }}
QTabBar::tab:selected:focus {{ background: {c.selection}; }}
QTreeView, QListWidget, QGraphicsView, QTextBrowser, QPlainTextEdit {{ border: 1px solid {c.border}; }}
QTreeView:focus, QListWidget:focus, QGraphicsView:focus, QTextBrowser:focus, QPlainTextEdit:focus {{
    border-color: {accent};
}}
QTreeView::item {{ padding: 3px 5px; }}
QListView#ticks::item {{ padding: 2px; }}
QTreeView::item:selected {{ background: {c.selection}; color: {c.text}; }}
QToolButton::menu-indicator {{ image: none; }}
QHeaderView::section {{
    background: {c.base}; color: {c.muted}; border: 0; border-bottom: 1px solid {c.border}; padding: 4px 8px;
}}
QLineEdit[framed=true] {{ background: {c.base}; border: 1px solid {c.control}; border-radius: 4px; padding: 3px; }}
QLineEdit[framed=true]:focus {{ border-color: {accent}; }}
QDialogButtonBox {{ dialogbuttonbox-buttons-have-icons: 0; }}
QSplitter::handle {{ background: transparent; }}
QToolButton {{ border: 1px solid transparent; border-radius: 4px; padding: 3px; }}
QPushButton, QToolButton[named=true] {{ background: {c.button}; border: 1px solid {c.control}; border-radius: 4px; }}
QPushButton {{ padding: 4px 12px; outline: 0; }}
QToolButton[named=true] {{ padding: 2px 6px; }}
QPushButton:hover, QToolButton:hover, QPushButton:checked, QToolButton:checked {{ background: {c.selection}; }}
QPushButton:focus, QToolButton:focus {{ background: {c.selection}; border-color: {accent}; }}
QPushButton:disabled, QToolButton[named=true]:disabled {{ background: transparent; border-color: {c.border}; }}
QPushButton[primary=true] {{ background: {accent}; color: white; border-color: {accent}; font-weight: 600; }}
QPushButton[primary=true]:hover {{ background: #245cc0; }}
QPushButton[primary=true]:focus {{ background: #1c4ca3; border-color: #9dc0ff; }}
QPushButton[primary=true]:disabled {{ background: {c.border}; border-color: {c.border}; color: {c.muted}; }}
QComboBox, QAbstractSpinBox {{ background: {c.base}; border: 1px solid {c.control}; border-radius: 4px; }}
QComboBox {{ padding: 3px 6px; }}
QAbstractSpinBox {{ padding: 3px 2px; }}
QComboBox:focus, QAbstractSpinBox:focus {{ border-color: {accent}; }}
QComboBox:disabled, QAbstractSpinBox:disabled, QLineEdit[framed=true]:disabled {{
    background: transparent; border-color: {c.border};
}}
QComboBox::drop-down, QAbstractSpinBox::up-button, QAbstractSpinBox::down-button {{ border: 0; width: 18px; }}
QComboBox::down-arrow, QAbstractSpinBox::down-arrow {{ image: url("{icons}/down.svg"); width: 10px; height: 10px; }}
QAbstractSpinBox::up-arrow {{ image: url("{icons}/up.svg"); width: 10px; height: 10px; }}
QCheckBox, QRadioButton {{ outline: 0; }}
QCheckBox::indicator, QRadioButton::indicator, QAbstractItemView::indicator {{
    width: 13px; height: 13px; background: {c.base}; border: 1px solid {c.muted}; border-radius: 3px;
}}
QRadioButton::indicator {{ border-radius: 7px; }}
QCheckBox::indicator:checked, QRadioButton::indicator:checked, QAbstractItemView::indicator:checked {{
    background: {accent}; border-color: {accent}; image: url("{icons}/checked.svg");
}}
QCheckBox::indicator:disabled, QRadioButton::indicator:disabled {{ background: {c.border}; border-color: {c.control}; }}
QCheckBox:focus, QRadioButton:focus {{ background: {c.selection}; }}
QSlider:horizontal {{ min-height: 18px; }}
QSlider::groove:horizontal {{ height: 4px; background: {c.control}; border-radius: 2px; }}
QSlider::sub-page:horizontal {{ background: {accent}; border-radius: 2px; }}
QSlider::handle:horizontal {{
    width: 12px; margin: -5px 0; background: {c.base}; border: 1px solid {c.muted}; border-radius: 7px;
}}
QSlider::handle:horizontal:focus {{ background: {accent}; border-color: {c.link}; }}
QLabel[tone=muted] {{ color: {c.muted}; }}
QLabel[tone=good] {{ color: {c.good}; }}
QLabel[tone=warning] {{ color: {c.warning}; }}
QLabel[tone=bad] {{ color: {c.bad}; }}
#banner {{ background: {c.base}; border: 1px solid {c.bad}; border-left-width: 5px; border-radius: 4px;
    margin: 4px 8px; }}
#card {{ background: {c.base}; border: 1px solid {c.border}; }}
#card QTextBrowser {{ border-color: {c.base}; }}
#card QTextBrowser:focus {{ border-color: {accent}; }}
#dropZone {{ background: {c.base}; border: 2px dashed {c.border}; border-radius: 14px; }}
"""


def colors() -> ThemeColors:
    return DARK if QApplication.palette().window().color().lightness() < 128 else LIGHT


def icon(name: str) -> QIcon:
    return QIcon(str(resource("icons", f"{name}.svg")))


def series_color(index: int) -> str:
    return SERIES[index % len(SERIES)]


def apply_theme(choice: str) -> None:
    """Gives the whole application a theme, which is one of CHOICES."""
    app = cast(QApplication, QApplication.instance())
    system_is_dark = app.styleHints().colorScheme() == Qt.ColorScheme.Dark
    theme = DARK if choice == "Dark" or (choice == "System" and system_is_dark) else LIGHT
    style = _STYLE.format(c=theme, accent=ACCENT, icons=resource("icons").as_posix())
    if app.styleSheet() == style:
        return
    palette = QPalette(QColor(theme.window), QColor(theme.window))
    role = QPalette.ColorRole
    texts = (role.WindowText, role.Text, role.ButtonText, role.HighlightedText, role.ToolTipText)
    for roles, color in (
        (texts, theme.text),
        ((role.Base, role.ToolTipBase), theme.base),
        ((role.AlternateBase,), theme.stripe),
        ((role.Mid,), theme.border),
        ((role.PlaceholderText,), theme.muted),
        ((role.Highlight,), theme.selection),
        ((role.Link,), theme.link),
        ((role.Accent,), ACCENT),
    ):
        for each in roles:
            palette.setColor(each, QColor(color))
    for each in texts:
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor("#8a93a1"))
    if not app.styleSheet():
        app.setStyle("Fusion")  # The one style that obeys a palette on every system.
    app.setPalette(palette)
    app.setStyleSheet(style)
