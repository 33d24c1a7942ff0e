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
QTabBar::tab:hover, QTabBar::tab:focus {{ color: {c.link}; }}
QTreeView, QGraphicsView, QTextBrowser {{ border: 1px solid {c.border}; }}
QTreeView:focus {{ border-color: {accent}; }}
QTreeView::item {{ padding: 3px 5px; }}
QTreeView::item:selected {{ background: {c.selection}; color: {c.text}; }}
QToolButton::menu-indicator {{ image: none; }}
QHeaderView::section {{
    background: {c.base}; color: {c.muted}; border: 0; border-bottom: 1px solid {c.border}; padding: 4px 8px;
}}
QLineEdit[framed=true] {{ background: {c.base}; border: 1px solid {c.border}; border-radius: 4px; padding: 3px; }}
QLineEdit[framed=true]:focus {{ border-color: {accent}; }}
QDialogButtonBox {{ dialogbuttonbox-buttons-have-icons: 0; }}
QSplitter::handle {{ background: transparent; }}
QPushButton[primary=true] {{ background: {accent}; color: white; border: 2px solid {accent}; border-radius: 5px;
    padding: 4px 16px; font-weight: 600; }}
QPushButton[primary=true]:hover {{ background: #245cc0; }}
QPushButton[primary=true]:focus {{ border-color: #9dc0ff; }}
QPushButton[primary=true]:disabled {{ background: {c.border}; border-color: {c.border}; color: {c.muted}; }}
QLabel[tone=muted] {{ color: {c.muted}; }}
QLabel[tone=good] {{ color: {c.good}; }}
QLabel[tone=warning] {{ color: {c.warning}; }}
QLabel[tone=bad] {{ color: {c.bad}; }}
#banner {{ background: {c.base}; border: 1px solid {c.bad}; border-left-width: 5px; border-radius: 4px;
    margin: 4px 8px; }}
#card {{ background: {c.base}; border: 1px solid {c.border}; }}
#card QTextBrowser {{ border: 0; }}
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
    style = _STYLE.format(c=theme, accent=ACCENT)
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
