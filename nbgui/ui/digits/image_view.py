"""An opened image with its characters boxed, and a crop that can be dragged."""

from typing import override

from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPainterPath, QPixmap
from PySide6.QtWidgets import QApplication

from nbgui.digits.images.loading import LoadedImage
from nbgui.digits.rasterization import BoundingBox
from nbgui.ui.controller import Panel
from nbgui.ui.digits.canvas import paint_speck_ring, paint_symbol_box
from nbgui.ui.digits.draw_controller import DrawController
from nbgui.ui.digits.draw_state import DrawState
from nbgui.ui.plots.painting import PaintedPlot, PlotPainter
from nbgui.ui.theme import get_colors
from nbgui.ui.widgets import ElidedLabel, create_button, create_column, create_row

HINT = "Drag to crop. Click a digit for its explanation."
HANDLE_SIZE = 8  # in screen pixels: the reach of a crop's sides, and the minimum size of a crop
BOX_MARGIN = 3
OUTSIDE_CROP_COLOR = QColor(0, 0, 0, 130)


class ImageView(PaintedPlot):
    """The image, on which a drag crops and a click selects a character."""

    def __init__(self, controller: DrawController) -> None:
        super().__init__("Image")
        self.setAccessibleDescription(HINT)
        self.setMouseTracking(True)
        self._controller = controller
        self._image: LoadedImage | None = None
        self._pixmap = QPixmap()
        self._press_position: QPointF | None = None
        self._dragged_crop: QRectF | None = None

    def set_image(self, image: LoadedImage | None) -> None:
        """Show `image`, or release the last one."""
        if image is not self._image:
            self._image = image
            self._pixmap = QPixmap()
            if image:
                height, width, _ = image.preview.shape
                pixels = image.preview.tobytes()
                self._pixmap = QPixmap.fromImage(QImage(pixels, width, height, 3 * width, QImage.Format.Format_RGB888))
        self.update()

    @property
    def image_rect(self) -> QRectF:
        """The rectangle that the image fills."""
        available_size = QSizeF(self.width() - HANDLE_SIZE, self.height() - HANDLE_SIZE)
        rect = QRectF(QPointF(), QSizeF(self._pixmap.size()).scaled(available_size, Qt.AspectRatioMode.KeepAspectRatio))
        rect.moveCenter(QRectF(self.rect()).center())
        return rect

    def map_box(self, box: tuple[float, float, float, float], margin: float = 0) -> QRectF:
        """Map a `box` in fractions of the image to widget coordinates, and grow it by `margin`."""
        rect = self.image_rect
        left, top, right, bottom = box
        top_left = rect.topLeft() + QPointF(left * rect.width() - margin, top * rect.height() - margin)
        return QRectF(
            top_left, rect.topLeft() + QPointF(right * rect.width() + margin, bottom * rect.height() + margin)
        )

    def _map_to_fractions(self, position: QPointF) -> tuple[float, float]:
        rect = self.image_rect
        x = (position.x() - rect.left()) / max(rect.width(), 1)
        y = (position.y() - rect.top()) / max(rect.height(), 1)
        return min(max(x, 0), 1), min(max(y, 0), 1)

    def _get_crop_rect(self) -> QRectF | None:
        crop = self._controller.content.crop
        return self.map_box(crop) if crop else None

    def _find_grabbed_sides(self, position: QPointF) -> list[bool]:
        """Return which of the crop's left, top, right and bottom a drag from `position` moves: all, from inside."""
        crop = self._get_crop_rect()
        if not crop or not crop.adjusted(-HANDLE_SIZE, -HANDLE_SIZE, HANDLE_SIZE, HANDLE_SIZE).contains(position):
            return [False] * 4
        sides = zip((crop.left(), crop.top(), crop.right(), crop.bottom()), position.toTuple() * 2, strict=True)
        is_near = [abs(side - coordinate) <= HANDLE_SIZE for side, coordinate in sides]
        return is_near if any(is_near) else [True] * 4

    @override
    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._press_position = event.position()

    @override
    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self._press_position is None:
            self.setCursor(_choose_cursor(*self._find_grabbed_sides(event.position())))
            return
        offset = event.position() - self._press_position
        if self._dragged_crop is None and offset.manhattanLength() < QApplication.startDragDistance():
            return
        grabbed_sides = self._find_grabbed_sides(self._press_position)
        if (crop := self._get_crop_rect()) and any(grabbed_sides):
            steps = zip(grabbed_sides, offset.toTuple() * 2, strict=True)
            crop = crop.adjusted(*(step if is_grabbed else 0 for is_grabbed, step in steps))
        else:
            crop = QRectF(self._press_position, event.position())
        self._dragged_crop = crop.normalized() & self.image_rect
        self.update()

    @override
    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() != Qt.MouseButton.LeftButton or self._press_position is None:
            return
        self.mouseMoveEvent(event)
        crop = self._dragged_crop
        self._dragged_crop = None
        self._press_position = None
        if crop is None:
            point = self._map_to_fractions(event.position())
            self._controller.select_symbol(self._controller.state.find_nearest_symbol(point))
        elif min(crop.width(), crop.height()) >= HANDLE_SIZE:
            box = BoundingBox(*self._map_to_fractions(crop.topLeft()), *self._map_to_fractions(crop.bottomRight()))
            self._controller.crop_image(box)
        self.update()

    @override
    def paint_plot(self, painter: PlotPainter, dirty: QRectF) -> None:
        colors = get_colors()
        state = self._controller.state
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.drawPixmap(self.image_rect, self._pixmap, QRectF(self._pixmap.rect()))
        painter.draw_frame(self.image_rect, colors.border)
        if crop := self._dragged_crop or self._get_crop_rect():
            outside = QPainterPath()
            outside.addRect(self.image_rect)
            outside.addRect(crop)
            painter.fillPath(outside, OUTSIDE_CROP_COLOR)
            painter.draw_frame(crop, colors.accent, 1.5)
            handle = QRectF(0, 0, HANDLE_SIZE, HANDLE_SIZE)
            for corner in (crop.topLeft(), crop.topRight(), crop.bottomLeft(), crop.bottomRight()):
                handle.moveCenter(corner)
                painter.draw_block(handle, colors.accent, 2)
        for box in state.recognition.ignored_boxes:
            paint_speck_ring(painter, self.map_box(box, 2 * BOX_MARGIN))
        for index in sorted(range(len(state.symbols)), key=lambda index: index == state.selected_index):
            symbol = state.symbols[index]
            is_selected = index == state.selected_index and not self.is_exporting
            paint_symbol_box(painter, self.map_box(symbol.box, BOX_MARGIN), symbol, is_selected)


def _choose_cursor(left: bool, top: bool, right: bool, bottom: bool) -> Qt.CursorShape:
    if left and right:
        return Qt.CursorShape.SizeAllCursor
    if (left or right) and (top or bottom):
        return Qt.CursorShape.SizeFDiagCursor if left == top else Qt.CursorShape.SizeBDiagCursor
    if left or right:
        return Qt.CursorShape.SizeHorCursor
    return Qt.CursorShape.SizeVerCursor if top or bottom else Qt.CursorShape.CrossCursor


class ImagePanel(Panel[DrawState]):
    """Replaces the canvas while an image is open."""

    def __init__(self, controller: DrawController) -> None:
        super().__init__(controller)
        self.view = ImageView(controller)
        self._uncrop_button = create_button("Whole image", lambda: controller.crop_image(None), "Remove the crop.")
        self._trace_button = create_button(
            "Edit on canvas", controller.trace_image, "Put the ink that was found on the canvas."
        )
        buttons = create_row(self._uncrop_button, self._trace_button)
        self.setLayout(create_column((self.view, 1), ElidedLabel(HINT, "muted"), buttons, spacing=4))

    @override
    def update_view(self, state: DrawState, previous_state: DrawState | None) -> None:
        self.view.set_image(state.content.source_image)
        self._uncrop_button.setEnabled(state.content.crop is not None)
        self._trace_button.setEnabled(bool(state.recognition.strokes))

    @override
    def release_data(self) -> None:
        self.view.set_image(None)
