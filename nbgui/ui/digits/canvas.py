"""The drawing area: the smooth strokes over the cells that they switch on, with a box around each character."""

import math
from functools import lru_cache
from typing import override

import numpy as np
from PySide6.QtCore import QCoreApplication, QEvent, QLineF, QPointF, QRect, QRectF, QSize, Qt
from PySide6.QtGui import (
    QColor,
    QHideEvent,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPen,
    QPointingDevice,
    QPolygonF,
    QResizeEvent,
    QShowEvent,
    QTabletEvent,
    QTransform,
)
from PySide6.QtWidgets import QSizePolicy, QWidget

from nbgui.bayes.arrays import BoolArray, FloatArray
from nbgui.digits.rasterization import (
    IMAGE_SIZE,
    MAX_STROKE_COUNT,
    PEN_WIDTH,
    SUPERSAMPLING,
    BoundingBox,
    Stroke,
    Strokes,
    rasterize_strokes,
)
from nbgui.ui.digits.draw_controller import DrawController
from nbgui.ui.digits.draw_state import ERASER_RADIUS, Focus, Point, Symbol
from nbgui.ui.plots.painting import (
    CENTER,
    PaintedPlot,
    PlotPainter,
    create_highlight_pens,
    create_pen,
    create_stencil,
    create_veil,
    trace_mask,
)
from nbgui.ui.theme import get_colors, with_opacity

CANVAS_RECT = QRectF(0, 0, IMAGE_SIZE, IMAGE_SIZE)
STROKE_WIDTH = 0.55  # in cells; narrower than the pen, so that the cells show on both sides
NUMBER_STROKE_WIDTH = 0.3
CELL_OPACITY = 0.45
SPECK_RADIUS = 0.9  # of the dotted ring around an ignored speck, in cells
BOX_MARGIN = 0.6  # in cells
CLICK_TOLERANCE = 0.2  # how far the pointer may move during a click, in cells
COMPRESS_MOVES = Qt.ApplicationAttribute.AA_CompressHighFrequencyEvents


def convert_matrix(matrix: FloatArray) -> QTransform:
    """Convert an affine 3×3 matrix for column vectors to a `QTransform`."""
    return QTransform(*matrix[:2].T.ravel().tolist())


def convert_box(box: BoundingBox) -> QRectF:
    """Convert a bounding box to a `QRectF`."""
    return QRectF(box.left, box.top, box.width, box.height)


def paint_strokes(painter: QPainter, strokes: Strokes, width: float, color: QColor, is_hollow: bool = False) -> None:
    """Paint `strokes` in units of cells. A patch of an image keeps its width, or only its outline if `is_hollow`."""
    if patches := [stroke.points for stroke in strokes if stroke.width]:
        mask = np.zeros((IMAGE_SIZE * SUPERSAMPLING,) * 2, bool)
        x, y = np.clip(np.concatenate(patches) * SUPERSAMPLING, 0, len(mask) - 1).astype(int).T
        mask[y, x] = True
        if is_hollow:
            mask[1:-1, 1:-1] &= ~(mask[:-2, 1:-1] & mask[2:, 1:-1] & mask[1:-1, :-2] & mask[1:-1, 2:])
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawImage(CANVAS_RECT, create_stencil(mask, with_opacity(color, 0.85)))
    for stroke in strokes:
        if not stroke.width:
            is_dot = stroke.extent < width
            painter.setPen(create_pen(color, 2 * width if is_dot else width, is_cosmetic=False))
            painter.drawPolyline(_create_polygon(stroke))


@lru_cache(2 * MAX_STROKE_COUNT)
def _create_polygon(stroke: Stroke) -> QPolygonF:
    points = [QPointF(x, y) for x, y in stroke.points.tolist()]
    return QPolygonF([*points, points[-1] + QPointF(0.01, 0)])  # so that a single point shows


def paint_symbol_box(painter: PlotPainter, box: QRectF, symbol: Symbol, is_selected: bool) -> None:
    """Outline `box`, with the symbol's label on a tag above it."""
    colors = get_colors()
    metrics = painter.fontMetrics()
    color = colors.warning if symbol.is_unusual else colors.accent
    painter.draw_frame(box, with_opacity(color, 1 if is_selected else 0.55), 2 if is_selected else 1)
    text = "?" if symbol.is_unusual or not symbol.label else symbol.label
    tag = QRectF(box.left(), 0, metrics.horizontalAdvance(text) + 10, metrics.height())
    if is_selected or tag.width() <= box.width() + 4:
        tag.moveTop(max(box.top() - tag.height(), 0))
        painter.draw_block(tag, color if is_selected else colors.tint, 2)
        painter.draw_text(tag, text, CENTER, colors.card if is_selected else colors.text, bold=is_selected)


def paint_speck_ring(painter: QPainter, box: QRectF) -> None:
    """Mark `box` as the position of a speck that was ignored."""
    painter.setPen(QPen(QColor(get_colors().muted), 1, Qt.PenStyle.DashLine))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.drawEllipse(box)


class Canvas(PaintedPlot):
    """A drag draws, and a click inspects a character or a pixel.

    A click makes a dot instead between or right after digits, and in a collection. Shift swaps the two meanings.
    """

    def __init__(self, controller: DrawController) -> None:
        super().__init__("Canvas")
        self.setObjectName("canvas")
        self.setAccessibleDescription("Draw with the left button and erase with the right. Click for a pixel's counts.")
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setMouseTracking(True)
        self.resize(14 * IMAGE_SIZE, 14 * IMAGE_SIZE)
        self._controller = controller
        self._pressed_button: Qt.MouseButton | None = None
        self._pointer: Point | None = None
        self._click_points: list[Point] = []  # of a press that may still turn out to be a click
        self._is_stylus_inverted = False
        self._were_moves_compressed = QCoreApplication.testAttribute(COMPRESS_MOVES)
        for signal in (controller.state_changed, controller.highlight_changed, controller.collections.state_changed):
            signal.connect(self.update)

    def get_symbol_rects(self) -> list[QRectF]:
        """Return the boxes around the characters of a number, in widget coordinates. A single symbol has none."""
        symbols = self._controller.state.symbols
        return [self._map_box(symbol.box) for symbol in symbols] if len(symbols) > 1 else []

    def get_highlight_path(self) -> QPainterPath:
        """Return the outline of the part of the canvas that becomes the highlighted pixels, in widget coordinates."""
        mask, transform = self._get_highlight()
        return QPainterPath() if mask is None else transform.map(trace_mask(mask, IMAGE_SIZE))

    def _get_highlight(self) -> tuple[BoolArray | None, QTransform]:
        """Return the highlighted part of the normalized image, and the transform from that image to the widget."""
        mask = self._controller.get_highlight()
        symbol = self._controller.state.symbol
        if mask is None or not symbol:
            return mask, self._cell_transform
        return None if symbol.is_punctuation else symbol.unalign_mask(mask), self._get_symbol_transform(symbol)

    def _get_symbol_transform(self, symbol: Symbol) -> QTransform:
        return convert_matrix(np.linalg.inv(symbol.normalization_matrix)) * self._cell_transform

    @property
    def _cell_transform(self) -> QTransform:
        return QTransform.fromScale(self.width() / IMAGE_SIZE, self.width() / IMAGE_SIZE)

    @property
    def _is_erasing(self) -> bool:
        is_eraser_selected = self._controller.eraser_action.isChecked()
        return is_eraser_selected or self._is_stylus_inverted or self._pressed_button == Qt.MouseButton.RightButton

    def _map_box(self, box: BoundingBox, margin: float = BOX_MARGIN) -> QRectF:
        return self._cell_transform.mapRect(convert_box(box).adjusted(-margin, -margin, margin, margin) & CANVAS_RECT)

    def _get_point(self, event: QMouseEvent) -> Point:
        return event.position().x() * IMAGE_SIZE / self.width(), event.position().y() * IMAGE_SIZE / self.height()

    def _get_dirty_rect(self, start: Point, end: Point) -> QRect:
        """Return all that the pen may have changed between two points."""
        rect = (
            QRectF(QPointF(*start), QPointF(*end)).normalized().adjusted(-PEN_WIDTH, -PEN_WIDTH, PEN_WIDTH, PEN_WIDTH)
        )
        return self._cell_transform.mapRect(rect).toAlignedRect()

    def _add_point(self, point: Point) -> None:
        if not self._click_points:
            self._controller.extend_stroke(point)
            return
        self._click_points.append(point)
        if math.dist(self._click_points[0], point) > CLICK_TOLERANCE:
            self._begin_stroke()

    def _begin_stroke(self) -> None:
        first_point, *other_points = self._click_points
        self._click_points = []
        self._controller.begin_stroke(first_point, self._is_erasing)
        for point in other_points:
            self._controller.extend_stroke(point)
        self.update()

    @override
    def showEvent(self, event: QShowEvent) -> None:
        # Of the moves that queue up on a busy machine Qt would keep only the last, and an oval would get corners.
        QCoreApplication.setAttribute(COMPRESS_MOVES, False)

    @override
    def hideEvent(self, event: QHideEvent) -> None:
        QCoreApplication.setAttribute(COMPRESS_MOVES, self._were_moves_compressed)

    @override
    def tabletEvent(self, event: QTabletEvent) -> None:
        is_eraser_end = event.pointerType() == QPointingDevice.PointerType.Eraser
        self._is_stylus_inverted = is_eraser_end and event.type() != QEvent.Type.TabletRelease
        event.ignore()  # Qt then sends the equivalent mouse event

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        is_drawing_button = event.button() in (Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton)
        if not is_drawing_button or event.buttons() != event.button():
            return
        self._pressed_button = event.button()
        self._pointer = self._get_point(event)
        self._click_points = [_clamp_point(self._pointer)]
        self.setFocus()  # or a class's key would be typed into whichever box had the focus
        has_shift = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        is_collection = self._controller.collections.state.custom is not None
        makes_dot = is_collection or self._controller.state.is_punctuation_position(self._pointer)
        if self._is_erasing or makes_dot != has_shift:
            self._begin_stroke()

    @override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        previous_point = self._pointer
        self._pointer = self._get_point(event)
        if self._pressed_button and previous_point:
            # A stroke ends where it leaves the canvas. If it returns, the two parts are joined along the border.
            for point in _clip_segment(previous_point, self._pointer):
                self._add_point(point)
            self.update(self._get_dirty_rect(_clamp_point(previous_point), _clamp_point(self._pointer)))
        else:
            pixel = self._controller.state.find_pixel(self._pointer)
            self._controller.set_hover(Focus(pixel) if pixel else None)
        if self._is_erasing:
            self.update()

    @override
    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() != self._pressed_button:
            return
        if self._get_point(event) != self._pointer:
            self.mouseMoveEvent(event)
        click_points = self._click_points
        self._click_points = []
        self._pressed_button = None
        if click_points:
            self._controller.inspect_point(click_points[0])
        else:
            self._controller.end_stroke()

    @override
    def leaveEvent(self, event: QEvent) -> None:
        if not self._pressed_button:
            self._pointer = None
            self._controller.set_hover(None)
            self.update()

    @override
    def paint_plot(self, painter: PlotPainter, dirty: QRectF) -> None:
        colors = get_colors()
        state = self._controller.state
        symbol_rects = self.get_symbol_rects()
        self._paint_cells(painter, dirty, symbol_rects)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.draw_frame(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), colors.border)
        self._paint_hint(painter)
        self._paint_ink(painter, dirty, NUMBER_STROKE_WIDTH if symbol_rects else STROKE_WIDTH)
        line_height = self.line_height
        for index, rect in enumerate(symbol_rects):
            if dirty.intersects(rect.adjusted(-2, -line_height, line_height, line_height)):
                is_selected = index == state.selected_index and not self.is_exporting
                paint_symbol_box(painter, rect, state.symbols[index], is_selected)
        if not self.is_exporting:
            self._paint_highlight(painter)

    def _paint_highlight(self, painter: PlotPainter) -> None:
        mask, transform = self._get_highlight()
        if mask is None:
            return
        if veil := create_veil(mask):
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, False)
            painter.drawImage(transform.mapRect(CANVAS_RECT), veil)
        path = self.get_highlight_path()
        for pen in create_highlight_pens():
            painter.strokePath(path, pen)

    def _paint_cells(self, painter: PlotPainter, dirty: QRectF, symbol_rects: list[QRectF]) -> None:
        """Paint the grid and the binarized cells. Each digit of a number is binarized on a smaller grid of its own."""
        colors = get_colors()
        content = self._controller.content
        color = with_opacity(colors.accent, CELL_OPACITY if content.image is None else 1)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        painter.fillRect(self.rect(), QColor(colors.inset))
        if content.strokes and not symbol_rects:
            pixels = content.pixels
            if specks := self._get_specks():
                pixels = pixels - rasterize_strokes(specks)
            painter.drawImage(QRectF(self.rect()), create_stencil(pixels >= 0.5, color))
        painter.setPen(QPen(with_opacity(colors.border, 0.35 if symbol_rects else 0.6), 0))
        painter.drawLines(_create_grid_lines(self.width()))
        for symbol, rect in zip(self._controller.state.symbols, symbol_rects, strict=False):
            margin = rect.height() / 8  # the cells of a tall digit reach beyond its box
            if not symbol.is_punctuation and dirty.intersects(rect.adjusted(-margin, -margin, margin, margin)):
                image_rect = self._get_symbol_transform(symbol).mapRect(CANVAS_RECT)
                painter.drawImage(image_rect, create_stencil(symbol.prediction.image >= 0.5, color))

    def _get_specks(self) -> list[Stroke]:
        """Return the strokes on the canvas that the reading ignores."""
        strokes = self._controller.content.strokes
        return [stroke for stroke in self._controller.state.recognition.ignored_strokes if stroke in strokes]

    def _paint_hint(self, painter: PlotPainter) -> None:
        content = self._controller.content
        rect = QRectF(self.rect())
        if content.is_placeholder and not self.is_exporting:
            rect.setHeight(1.8 * self.line_height)
            painter.draw_text(rect, "Draw to replace this test image", CENTER, get_colors().muted)
        elif not content.strokes:
            subject = "a symbol" if self._controller.collections.state.custom else "a digit or a number"
            painter.draw_text(rect, f"Draw {subject} here", CENTER, get_colors().muted)

    def _paint_ink(self, painter: PlotPainter, dirty: QRectF, width: float) -> None:
        colors = get_colors()
        content = self._controller.content
        specks = self._get_specks()
        for speck in specks:
            paint_speck_ring(painter, self._map_box(BoundingBox.from_strokes([speck]), SPECK_RADIUS))
        painter.save()
        painter.setTransform(self._cell_transform, combine=True)
        if content.image is None:
            strokes = [
                stroke
                for stroke in content.strokes
                if stroke not in specks
                and dirty.intersects(self._map_box(BoundingBox(*stroke.min_corner, *stroke.max_corner)))
            ]
            paint_strokes(painter, strokes, width, QColor(colors.text))
            paint_strokes(painter, specks, width, with_opacity(colors.muted, 0.6))
        if self._is_erasing and self._pointer:
            painter.setPen(create_pen(colors.muted, 1.5))
            painter.drawEllipse(QPointF(*self._pointer), ERASER_RADIUS, ERASER_RADIUS)
        painter.restore()


class SquareContainer(QWidget):
    """Keeps its child square, as large as fits, and centered."""

    def __init__(self, child: QWidget) -> None:
        super().__init__()
        self._child = child
        child.setParent(self)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    @override
    def minimumSizeHint(self) -> QSize:
        return QSize(6 * IMAGE_SIZE, 6 * IMAGE_SIZE)

    @override
    def resizeEvent(self, event: QResizeEvent) -> None:
        size = min(self.width(), self.height())
        self._child.setGeometry((self.width() - size) // 2, (self.height() - size) // 2, size, size)


@lru_cache(1)
def _create_grid_lines(size: int) -> list[QLineF]:
    offsets = [index * size / IMAGE_SIZE for index in range(1, IMAGE_SIZE)]
    return [line for offset in offsets for line in (QLineF(offset, 0, offset, size), QLineF(0, offset, size, offset))]


def _clamp_point(point: Point) -> Point:
    x, y = (min(max(value, 0.0), IMAGE_SIZE - 0.001) for value in point)
    return x, y


def _clip_segment(start: Point, end: Point) -> list[Point]:
    """Return the ends of the part of a segment that lies on the canvas, without `start` itself."""
    dx = end[0] - start[0]
    dy = end[1] - start[1]
    entry = 0.0
    exit_ = 1.0
    for origin, change in ((start[0], dx), (start[1], dy)):
        if change:
            near, far = sorted((-origin / change, (IMAGE_SIZE - origin) / change))
            entry = max(entry, near)
            exit_ = min(exit_, far)
        elif not 0 <= origin <= IMAGE_SIZE:
            return []
    if entry > exit_:
        return []
    return [_clamp_point((start[0] + dx * t, start[1] + dy * t)) for t in ([entry, exit_] if entry else [exit_])]
