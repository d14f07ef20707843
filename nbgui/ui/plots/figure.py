"""The pyqtgraph view that every chart is built on: theme, navigation, hover readout and export."""

from typing import override

import pyqtgraph as pg
from PySide6.QtCore import QEvent, QMarginsF, QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QContextMenuEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QWheelEvent
from PySide6.QtWidgets import QGraphicsItem, QGraphicsScene, QGraphicsView, QScrollArea, QSizePolicy, QWidget

from nbgui.ui.theme import get_colors, with_opacity
from nbgui.ui.widgets import set_accessible_text

NAVIGATION_HINT = "Wheel or + and − zoom, Ctrl+drag or Shift+arrows pan, and a double click or 0 resets."
ZOOM_STEP = 0.8
PAN_STEP = 0.1  # fraction of the visible range
DRAG_THRESHOLD_PIXELS = 4
MIN_SIZE = QSize(60, 60)
READOUT_PADDING = QMarginsF(5, 2, 5, 2)
ARROW_DIRECTIONS = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, 1),
    Qt.Key.Key_Down: (0, -1),
}
ZOOM_FACTORS = {Qt.Key.Key_Plus: ZOOM_STEP, Qt.Key.Key_Equal: ZOOM_STEP, Qt.Key.Key_Minus: 1 / ZOOM_STEP}


class FigureView(pg.GraphicsView):  # type: ignore[misc]
    """A pyqtgraph view with one `ViewBox`, which follows the palette and can be zoomed, panned and exported.

    Mouse events are handled here and not by the scene, so that subclasses get plain clicks and drags in widget
    coordinates. Scene and widget coordinates are identical.
    """

    def __init__(self, name: str, description: str = "") -> None:
        self._is_initialized = False  # pyqtgraph's constructor already triggers resize and change events
        super().__init__(background=None)
        self.scene().setItemIndexMethod(QGraphicsScene.ItemIndexMethod.NoIndex)  # the index keeps removed items
        self.view_box = pg.ViewBox(enableMenu=False, enableMouse=False, defaultPadding=0)
        self.view_box.disableAutoRange()
        self.addItem(self.view_box)
        self._appearance = get_colors(), self.font().key()
        self.placeholder = ""
        self.readout = ""
        self.is_exporting = False
        self.is_zoomed = False
        self._default_range = QRectF(0, 0, 1, 1)
        self._readout_anchor = QPointF()
        self._press_position: QPointF | None = None
        self._last_position = QPointF()
        self._is_dragging = False
        self._is_panning = False
        set_accessible_text(self, name, f"{description} {NAVIGATION_HINT}".strip())
        self.setToolTip("")  # it would cover the data
        self.setProperty("plot", True)
        self.setInteractive(False)
        self.setAcceptDrops(False)
        self.setCacheMode(QGraphicsView.CacheModeFlag.CacheNone)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(MIN_SIZE)
        self.setBackground(get_colors().card)

    @property
    def line_height(self) -> int:
        """The height of a line of text, which is the unit of the layout."""
        return int(self.fontMetrics().height()) + 2

    @property
    def plot_rect(self) -> QRectF:
        """The area inside the axes, in widget coordinates."""
        return QRectF(self.view_box.geometry())

    def show_placeholder(self, text: str) -> None:
        """Show `text` instead of the figure, or the figure again if `text` is empty."""
        if text != self.placeholder:
            self.placeholder = text
            self.readout = ""
            self.viewport().update()

    def set_default_range(self, view_range: QRectF) -> None:
        """Set the range that `reset_view` shows. A zoomed view is kept while this range stays the same."""
        if view_range != self._default_range or not self.is_zoomed:
            self._default_range = view_range
            self.reset_view()
        else:
            self.update_layout()

    def reset_view(self) -> None:
        """Undo all zooming and panning."""
        self.is_zoomed = False
        self.view_box.setRange(self._default_range, padding=0)
        self.update_layout()

    def zoom_view(self, factor: float, position: QPointF) -> None:
        """Scale the visible range by `factor` around `position`, within 1e-6 to 10 times the default range."""
        relative_width = factor * self.view_box.viewRect().width() / self._default_range.width()
        if 1e-6 < relative_width < 10:
            self.is_zoomed = True
            self.view_box.scaleBy((factor, factor), self.view_box.mapSceneToView(position))
            self.update_layout()

    def pan_view(self, offset: QPointF) -> None:
        """Move the content by `offset` pixels."""
        self.is_zoomed = True
        self.view_box.translateBy(self.view_box.mapSceneToView(QPointF()) - self.view_box.mapSceneToView(offset))
        self.update_layout()

    def show_readout(self, text: str, anchor: QPointF) -> None:
        """Show plain `text` in the corner of the plot that is farthest from `anchor`."""
        if text or self.readout:
            self.readout = text
            self._readout_anchor = anchor
            self.viewport().update()

    def set_exporting(self, is_exporting: bool) -> None:
        """Hide or restore the marks that follow the pointer and the focus."""
        self.is_exporting = is_exporting

    def render_figure(self, painter: QPainter, rect: QRectF) -> None:
        """Paint the figure into `rect` as vectors. pyqtgraph's own SVG exporter raises with PySide6."""
        if self.placeholder:
            self._paint_placeholder(painter, QRectF(rect))
            return
        cache_modes = {item: item.cacheMode() for item in self.scene().items()}
        for item in cache_modes:
            item.setCacheMode(QGraphicsItem.CacheMode.NoCache)
        self.render(painter, QRectF(rect), self.rect())
        for item, cache_mode in cache_modes.items():
            item.setCacheMode(cache_mode)

    def apply_theme(self) -> None:
        """Restyle after a change of palette or font."""
        self.setBackground(get_colors().card)
        self.update_layout()

    def update_layout(self) -> None:
        """Position the items after a change of size, font or visible range."""
        self.view_box.setGeometry(QRectF(self.rect()))

    def paint_overlay(self, painter: QPainter) -> None:
        """Paint over the scene, in widget coordinates. This is for marks that move many times a second."""

    def handle_hover(self, position: QPointF | None) -> None:
        """Respond to the pointer at `position`, which is None outside the plot."""

    def handle_click(self, position: QPointF) -> None:
        """Respond to a left click inside the plot."""

    def handle_drag(self, start: QPointF, position: QPointF, is_finished: bool) -> bool:
        """Respond to a left drag, and return whether it was handled. Otherwise the drag pans the view."""
        return False

    @override
    def event(self, event: QEvent) -> bool:
        is_zero_key = isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_0
        if is_zero_key and event.type() == QEvent.Type.ShortcutOverride and self.is_zoomed:
            event.accept()  # the key resets the view, and must not also reach a shortcut
            return True
        return bool(super().event(event))

    @override
    def sizeHint(self) -> QSize:
        return MIN_SIZE  # and not the size of the scene, which follows that of the view

    @override
    def drawForeground(self, painter: QPainter, rect: QRectF) -> None:
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setFont(self.font())
        self.paint_overlay(painter)
        if not self.is_exporting:
            self._paint_readout(painter)
        painter.restore()

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        if self.placeholder:
            with QPainter(self.viewport()) as painter:
                self._paint_placeholder(painter, QRectF(self.rect()))
        else:
            super().paintEvent(event)

    @override
    def resizeEvent(self, event: QEvent | None) -> None:
        super().resizeEvent(event)
        if self._is_initialized:
            self.update_layout()

    @override
    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if self._is_initialized and event.type() in (QEvent.Type.PaletteChange, QEvent.Type.FontChange):
            appearance = get_colors(), self.font().key()
            if appearance != self._appearance:  # every new parent and style sheet sends these events
                self._appearance = appearance
                self.apply_theme()

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        if self.placeholder or event.button() not in (Qt.MouseButton.LeftButton, Qt.MouseButton.MiddleButton):
            event.ignore()
            return
        has_control = bool(event.modifiers() & Qt.KeyboardModifier.ControlModifier)
        self._is_panning = has_control or event.button() == Qt.MouseButton.MiddleButton
        self._is_dragging = False
        self._press_position = self._last_position = event.position()

    @override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        position = event.position()
        if self._press_position is None or not event.buttons():
            self.handle_hover(position if self.plot_rect.contains(position) and not self.placeholder else None)
            return
        self._is_dragging |= (position - self._press_position).manhattanLength() >= DRAG_THRESHOLD_PIXELS
        if not self._is_dragging:
            return
        self.handle_hover(None)
        if self._is_panning or not self.handle_drag(self._press_position, position, False):
            self._is_panning = True
            self.pan_view(position - self._last_position)
        self._last_position = position

    @override
    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        start = self._press_position
        self._press_position = None
        if start is None or self._is_panning:
            return
        if self._is_dragging:
            self.handle_drag(start, event.position(), True)
        elif self.plot_rect.contains(start):
            self.handle_click(start)

    @override
    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if self.is_zoomed:
            self.reset_view()
        else:
            self.mousePressEvent(event)

    @override
    def wheelEvent(self, event: QWheelEvent) -> None:
        has_control = event.modifiers() & Qt.KeyboardModifier.ControlModifier
        if self.placeholder or (is_in_scrolling_page(self) and not has_control):
            event.ignore()
        else:
            self.zoom_view(ZOOM_STEP ** (event.angleDelta().y() / 120), event.position())

    @override
    def leaveEvent(self, event: QEvent) -> None:
        self.handle_hover(None)

    @override
    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        event.ignore()  # the window offers copy and export

    @override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if key in ZOOM_FACTORS:
            self.zoom_view(ZOOM_FACTORS[key], self.plot_rect.center())
        elif key in ARROW_DIRECTIONS:
            x_direction, y_direction = ARROW_DIRECTIONS[key]
            size = self.plot_rect.size() * PAN_STEP
            self.pan_view(QPointF(-x_direction * size.width(), y_direction * size.height()))
        elif key in (Qt.Key.Key_0, Qt.Key.Key_Home):
            self.reset_view()
        else:
            event.ignore()

    def _paint_placeholder(self, painter: QPainter, rect: QRectF) -> None:
        painter.fillRect(rect, QColor(get_colors().card))
        painter.setPen(QColor(get_colors().muted))
        painter.drawText(rect, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self.placeholder)

    def _paint_readout(self, painter: QPainter) -> None:
        if not self.readout:
            return
        bounds = QRectF(self.rect()).adjusted(8, self.plot_rect.top() + 4, -8, 0)
        bounds.setBottom(self.plot_rect.bottom() - 4)
        center = self.plot_rect.center()
        flags = Qt.AlignmentFlag.AlignRight if self._readout_anchor.x() < center.x() else Qt.AlignmentFlag.AlignLeft
        flags |= Qt.AlignmentFlag.AlignBottom if self._readout_anchor.y() < center.y() else Qt.AlignmentFlag.AlignTop
        text_rect = painter.boundingRect(bounds, flags | Qt.TextFlag.TextWordWrap, self.readout)
        colors = get_colors()
        painter.setClipping(False)
        painter.setPen(QPen(QColor(colors.border)))
        painter.setBrush(with_opacity(colors.card, 0.94))
        painter.drawRoundedRect(text_rect.marginsAdded(READOUT_PADDING), 4, 4)
        painter.setPen(QColor(colors.text))
        painter.drawText(text_rect.adjusted(0, 0, 1, 0), Qt.TextFlag.TextWordWrap, self.readout)


def is_in_scrolling_page(widget: QWidget) -> bool:
    """Return whether the wheel over `widget` is needed to scroll an ancestor."""
    ancestor = widget.parentWidget()
    while ancestor is not None:
        if isinstance(ancestor, QScrollArea) and ancestor.verticalScrollBar().maximum() > 0:
            return True
        ancestor = ancestor.parentWidget()
    return False
