"""The manual, which ships with the app, in a window of its own."""

import re
from pathlib import Path

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QColor, QDesktopServices, QImage, QTextBlock, QTextCursor, QTextDocument, QTextTable
from PySide6.QtWidgets import QDialog, QListWidget, QTextBrowser, QWidget

from rlmodel_studio.bundled import manual_folder
from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.widgets.basics import column, fit_on_screen, panel, search_box, splitter

FIRST_PAGES = ("tour.md", "tutorial.md")
_PICTURE_WIDTH = 680


class ManualDialog(QDialog):
    """The list of pages, which a search narrows, beside the open one."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Manual")
        self._texts = {path.name: path.read_text(encoding="utf-8") for path in manual_folder().glob("*.md")}
        others = sorted(self._texts.keys() - FIRST_PAGES, key=self._title)
        self._names = [*FIRST_PAGES, *others]
        self.search, self.pages = search_box("Search the manual", "Search", self._narrow), QListWidget()
        self.pages.setAccessibleName("Pages")
        self.pages.setWordWrap(True)
        self.pages.setSpacing(1)
        self.pages.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.pages.addItems([self._title(name) for name in self._names])
        self.page = QTextBrowser(openLinks=False)
        self.page.setAccessibleName("Page")
        self.page.setSearchPaths([str(manual_folder())])
        self.page.document().setDocumentMargin(18)
        column(splitter("manual", (panel(self.search, self.pages), 1), (self.page, 3)), on=self, margin=10)
        self.pages.currentRowChanged.connect(self._show_page)
        self.page.anchorClicked.connect(self.follow)
        self.pages.setCurrentRow(0)
        self.resize(1040, 720)
        fit_on_screen(self)

    def follow(self, link: QUrl) -> None:
        name = Path(link.path()).name
        if link.scheme():
            QDesktopServices.openUrl(link)
        elif name in self._texts or not name:
            if name:
                self.pages.setCurrentRow(self._names.index(name))
            self._scroll_to(link.fragment())

    def _title(self, name: str) -> str:
        return self._texts[name].partition("\n")[0].removeprefix("# ")

    def _narrow(self, text: str) -> None:
        places = [place for place, name in enumerate(self._names) if text.lower() in self._texts[name].lower()]
        for place in range(len(self._names)):
            self.pages.setRowHidden(place, place not in places)
        if places and self.pages.currentRow() not in places:
            self.pages.setCurrentRow(places[0])
        self._find_searched()

    def _find_searched(self) -> None:
        self.page.moveCursor(QTextCursor.MoveOperation.Start)
        self.page.find(self.search.text())

    def _show_page(self, place: int) -> None:
        # Files outside the manual are only in a checkout, so their links become plain text.
        self.page.setMarkdown(re.sub(r"\[([^]]+)\]\(\.\./[^)]*\)", r"\1", self._texts[self._names[place]]))
        _typeset(self.page.document(), self.devicePixelRatio())
        self._find_searched()

    def _scroll_to(self, anchor: str) -> None:
        for block in _blocks(self.page.document()):
            if block.blockFormat().headingLevel() and _anchor(block.text()) == anchor:
                top = self.page.document().documentLayout().blockBoundingRect(block).top()
                self.page.verticalScrollBar().setValue(round(top))


def _blocks(document: QTextDocument) -> list[QTextBlock]:
    return [document.findBlockByNumber(number) for number in range(document.blockCount())]


def _anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def _typeset(document: QTextDocument, pixel_ratio: float) -> None:
    """Gives headings room and tables thin lines, and scales the pictures, which Markdown leaves at their full size."""
    for block in _blocks(document):
        if block.blockFormat().headingLevel() > 1:
            spaced = block.blockFormat()
            spaced.setTopMargin(18)
            QTextCursor(block).setBlockFormat(spaced)
    for table in document.rootFrame().childFrames():
        if isinstance(table, QTextTable):
            lines = table.format()
            lines.setBorderCollapse(True)
            lines.setBorderBrush(QColor(colors().border))
            lines.setCellPadding(5)
            table.setFormat(lines)
    cursor = QTextCursor(document)
    while not (cursor := document.find("\ufffc", cursor)).isNull():  # The character that stands for a picture.
        place = cursor.charFormat().toImageFormat()
        picture = QImage(str(manual_folder() / place.name()))
        picture = picture.scaledToWidth(round(_PICTURE_WIDTH * pixel_ratio), Qt.TransformationMode.SmoothTransformation)
        document.addResource(QTextDocument.ResourceType.ImageResource, QUrl(place.name()), picture)
        place.setWidth(_PICTURE_WIDTH)
        cursor.setCharFormat(place)
