"""The picture of a network: a card per layer, coloured by branch, with shapes on the edges."""

from collections.abc import Sequence
from itertools import pairwise

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFont,
    QFontMetricsF,
    QLinearGradient,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPen,
    QPolygonF,
    QResizeEvent,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import (
    QGraphicsItem,
    QGraphicsPathItem,
    QGraphicsScene,
    QGraphicsSimpleTextItem,
    QGraphicsView,
)

from rlmodel_studio.gui.layers_tab.cards import Card
from rlmodel_studio.gui.layers_tab.layout import lay_out
from rlmodel_studio.gui.theme import colors
from rlmodel_studio.gui.widgets.basics import tooltip
from rlmodel_studio.gui.widgets.saving import save_picture

_CARD_HEIGHT, _HEADER_HEIGHT, _PILL_HEIGHT, _ROW_GAP = 44.0, 21.0, 26.0, 34.0
_WIDEST_TEXT, _PADDING = 230.0, 9.0
_LEAST_FITTED_ZOOM, _LEAST_ZOOM, _MOST_ZOOM = 0.7, 0.05, 4.0
_NAME = 0  # The key of a card's layer name among its item's data.


class GraphView(QGraphicsView):
    """A view of the cards that can be zoomed, dragged, clicked and saved."""

    clicked = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.setScene(QGraphicsScene(self))
        self.setAccessibleName("Network graph")
        self.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.TextAntialiasing)
        self.setDragMode(QGraphicsView.DragMode.ScrollHandDrag)
        self.setTransformationAnchor(QGraphicsView.ViewportAnchor.AnchorUnderMouse)
        self._cards: Sequence[Card] = ()
        self._items: dict[str, QGraphicsPathItem] = {}
        self._is_zoomed = False
        self.selected = ""
        self._body, self._bold, self._small = (QFont(self.font()) for _ in range(3))
        for font, pixels in ((self._body, 12), (self._bold, 12), (self._small, 10)):
            font.setPixelSize(pixels)
            font.setHintingPreference(QFont.HintingPreference.PreferNoHinting)  # So that text zooms evenly.
        self._bold.setBold(True)

    def show_cards(self, cards: Sequence[Card]) -> None:
        if cards != self._cards:
            self._cards, self._is_zoomed = cards, False
            self._draw()
            self._fit(_LEAST_FITTED_ZOOM)

    def select(self, name: str) -> None:
        previous, self.selected = self.selected, name
        for card in self._cards:
            if card.name in (previous, name):
                self._outline(card)
        if name in self._items:
            self.ensureVisible(self._items[name], 10, 10)

    def center_of(self, name: str) -> QPointF:
        return self._items[name].sceneBoundingRect().center()

    def zoom(self, factor: float) -> None:
        scale = min(max(self.transform().m11() * factor, _LEAST_ZOOM), _MOST_ZOOM)
        self._is_zoomed = True
        self.setTransform(QTransform.fromScale(scale, scale))

    def fit(self) -> None:
        self._is_zoomed = True
        self._fit(_LEAST_ZOOM)

    def save(self) -> None:
        save_picture(self, "network", self.scene(), self.sceneRect())

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.zoom(1.0015 ** event.angleDelta().y())
        else:
            super().wheelEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        names = (item.data(_NAME) for item in self.items(event.position().toPoint()))
        if name := next(filter(None, names), None):
            self.clicked.emit(name)
        super().mousePressEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if not self._is_zoomed:
            self._fit(_LEAST_FITTED_ZOOM)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.StyleChange and self._cards:
            self._draw()

    def _fit(self, least: float) -> None:
        """Zooms to the whole graph. One that would be too small to read is shown from its top instead."""
        area, room = self.sceneRect(), self.maximumViewportSize()
        if area.isValid():
            across = (room.width() - self.verticalScrollBar().sizeHint().width() - 4) / area.width()
            scale = min(max(across, least * 0.7), max((room.height() - 4) / area.height(), least), 1.15)
            self.setTransform(QTransform.fromScale(scale, scale))
            self.centerOn(area.center().x(), area.top())

    def _draw(self) -> None:
        self._items = {}
        self.scene().clear()
        self.setBackgroundBrush(QColor(colors().base))
        body, bold = QFontMetricsF(self._body), QFontMetricsF(self._bold)
        widths = {
            card.name: 2 * _PADDING
            + min(max(body.horizontalAdvance(card.text), bold.horizontalAdvance(card.title), 30), _WIDEST_TEXT)
            for card in self._cards
        }
        # Cards of one width line up, and their edges run straight.
        layers = [card.name for card in self._cards if card.title]
        widths |= dict.fromkeys(layers, max((widths[name] for name in layers), default=0))
        layout = lay_out({card.name: card.inputs for card in self._cards}, widths)
        boxes = {}
        for card in self._cards:
            (x, row), height = layout.places[card.name], _CARD_HEIGHT if card.title else _PILL_HEIGHT
            boxes[card.name] = QRectF(x - widths[card.name] / 2, _middle(row) - height / 2, widths[card.name], height)
        cards = {card.name: card for card in self._cards}
        for (source, target), route in layout.routes.items():
            # Edges arrive side by side, in the order in which they come.
            arrivals = sorted(layout.routes[other, target][-2][0] for other in set(cards[target].inputs))
            shift = (arrivals.index(route[-2][0]) - (len(arrivals) - 1) / 2) * min(18, widths[target] / len(arrivals))
            points = [QPointF(route[0][0], boxes[source].bottom())]
            points += [QPointF(x, _middle(row) + side * _CARD_HEIGHT / 2) for x, row in route[1:-1] for side in (-1, 1)]
            self._add_edge([*points, QPointF(route[-1][0] + shift, boxes[target].top() - 6)], cards[target].color)
        for card in self._cards:
            self._add_card(card, boxes[card.name])
        self.setSceneRect(self.scene().itemsBoundingRect().adjusted(-16, -16, 16, 16))

    def _add_edge(self, points: list[QPointF], color: str) -> None:
        path = QPainterPath(points[0])
        for start, end in pairwise(points):
            middle = (start.y() + end.y()) / 2
            path.cubicTo(start.x(), middle, end.x(), middle, end.x(), end.y())
        self.scene().addPath(path, QPen(QColor(color), 1.4))
        head = QPolygonF([points[-1] + QPointF(x, y) for x, y in ((-3.5, 0), (3.5, 0), (0, 6))])
        self.scene().addPolygon(head, QPen(Qt.PenStyle.NoPen), QColor(color))

    def _add_card(self, card: Card, box: QRectF) -> None:
        theme, path = colors(), QPainterPath()
        radius = 5 if card.title else _PILL_HEIGHT / 2
        path.addRoundedRect(box, radius, radius)
        fill = QLinearGradient(box.topLeft(), box.bottomLeft())
        header = _HEADER_HEIGHT / _CARD_HEIGHT
        stops = [(0, card.color), (header, card.color), (header + 0.001, theme.stripe)] if card.title else []
        for position, color in [*stops, (1, theme.stripe)]:
            fill.setColorAt(position, QColor(color))
        item = self._items[card.name] = self.scene().addPath(path, brush=fill)
        item.setData(_NAME, card.name)
        item.setToolTip(tooltip(card.tip))
        self._outline(card)
        if card.title:
            self._add_text(item, card.title, self._bold, "white", QRectF(box.x(), box.y(), box.width(), _HEADER_HEIGHT))
        body = box.adjusted(0, _HEADER_HEIGHT, 0, 0) if card.title else box
        self._add_text(item, card.text, self._body, theme.text, body)
        if card.shape:
            width = QFontMetricsF(self._small).horizontalAdvance(card.shape)
            place = QRectF(box.center().x() + 8, box.bottom() + 1, width, 12)
            self._add_text(item, card.shape, self._small, theme.muted, place)

    def _add_text(self, item: QGraphicsItem, text: str, font: QFont, color: str, box: QRectF) -> None:
        shown = QFontMetricsF(font).elidedText(text, Qt.TextElideMode.ElideMiddle, _WIDEST_TEXT + 1)
        words = QGraphicsSimpleTextItem(shown, item)
        words.setFont(font)
        words.setBrush(QColor(color))
        words.setPos(box.center() - words.boundingRect().center())

    def _outline(self, card: Card) -> None:
        is_selected = card.name == self.selected
        self._items[card.name].setPen(
            QPen(QColor(colors().text if is_selected else card.color), 3 if is_selected else 1.2)
        )


def _middle(row: int) -> float:
    """The height of a row's middle."""
    return row * (_CARD_HEIGHT + _ROW_GAP)
