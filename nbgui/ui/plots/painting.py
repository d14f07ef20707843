"""The base of the widgets that paint themselves, and the pens and outlines that they share with the heatmaps."""

from typing import override

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QKeyEvent, QPainter, QPainterPath, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QWidget

from nbgui.bayes.arrays import BoolArray
from nbgui.ui.theme import get_colors, with_opacity
from nbgui.ui.widgets import set_accessible_text

LEFT = Qt.AlignmentFlag.AlignLeft
CENTER = Qt.AlignmentFlag.AlignHCenter
RIGHT = Qt.AlignmentFlag.AlignRight
VERTICAL_CENTER = Qt.AlignmentFlag.AlignVCenter.value  # combining enum members is slow
ARROW_STEPS: dict[int, tuple[int, int]] = {  # in rows and columns
    Qt.Key.Key_Left: (0, -1),
    Qt.Key.Key_Right: (0, 1),
    Qt.Key.Key_Up: (-1, 0),
    Qt.Key.Key_Down: (1, 0),
}
MAX_SPOT_FRACTION = 0.02
VEIL_OPACITY = 0.7
HIGHLIGHT_COLORS = ("#101820", "#35e0ff")  # a dark halo and a bright line, visible on every colormap


class PlotPainter(QPainter):
    """A painter with the theme's text and shapes."""

    def draw_text(
        self, box: QRectF, text: str, align: Qt.AlignmentFlag = LEFT, color: str = "", bold: bool = False
    ) -> None:
        """Draw one line of plain text, elided to fit `box`."""
        font = self.font()
        if font.bold() != bold:
            font.setBold(bold)
            self.setFont(font)
        self.setPen(color or get_colors().text)
        metrics = self.fontMetrics()
        if metrics.horizontalAdvance(text) > box.width() + 1:
            text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, int(box.width()) + 1)
        self.drawText(box, align.value | VERTICAL_CENTER, text)

    def draw_block(self, box: QRectF, color: QColor | str, radius: float = 3) -> None:
        """Fill a rounded rectangle."""
        self.setPen(Qt.PenStyle.NoPen)
        self.setBrush(QColor(color))
        self.drawRoundedRect(box, radius, radius)

    def draw_dot(self, center: QPointF, radius: float, color: QColor | str) -> None:
        """Fill a circle."""
        self.setPen(Qt.PenStyle.NoPen)
        self.setBrush(QColor(color))
        self.drawEllipse(center, radius, radius)

    def draw_frame(self, box: QRectF, color: QColor | str, width: float = 1) -> None:
        """Outline a rounded rectangle."""
        self.setPen(QPen(QColor(color), width))
        self.setBrush(Qt.BrushStyle.NoBrush)
        self.drawRoundedRect(box, 2, 2)


class PaintedPlot(QWidget):
    """An exportable widget that paints itself in `paint_plot`, or shows a placeholder sentence."""

    def __init__(self, name: str, tooltip: str = "") -> None:
        super().__init__()
        set_accessible_text(self, name, tooltip)
        self.setProperty("plot", True)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.placeholder = ""
        self.is_exporting = False

    @property
    def line_height(self) -> int:
        """The height of a line of text, which is the unit of the layout."""
        return self.fontMetrics().height() + 2

    def set_exporting(self, is_exporting: bool) -> None:
        """Leave out selection marks while `is_exporting`."""
        self.is_exporting = is_exporting

    def measure_text(self, text: str) -> float:
        """Return the width that `text` needs, in bold too."""
        return self.fontMetrics().horizontalAdvance(text) * 1.15 + 2

    def paint_plot(self, painter: PlotPainter, dirty: QRectF) -> None:
        """Paint at least the rectangle `dirty`."""
        raise NotImplementedError

    def show_placeholder(self, placeholder: str) -> None:
        """Show a sentence instead of the plot, or the plot again if `placeholder` is empty."""
        self.placeholder = placeholder
        self.update()

    @override
    def paintEvent(self, event: QPaintEvent) -> None:
        painter = PlotPainter(self)
        with painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.placeholder:
                painter.setPen(get_colors().muted)
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, self.placeholder)
            else:
                self.paint_plot(painter, QRectF(event.rect()))


def create_pen(color: QColor | str, width: float, *, is_cosmetic: bool = True) -> QPen:
    """Create a round pen whose `width` is in screen pixels, or else in the painter's units."""
    pen = QPen(QColor(color), width, Qt.PenStyle.SolidLine, Qt.PenCapStyle.RoundCap, Qt.PenJoinStyle.RoundJoin)
    pen.setCosmetic(is_cosmetic)
    return pen


def create_highlight_pens() -> list[QPen]:
    """Create the two pens that outline highlighted pixels, the lower one first."""
    return [create_pen(color, width) for color, width in zip(HIGHLIGHT_COLORS, (3.2, 1.6), strict=True)]


def create_stencil(mask: BoolArray, color: QColor) -> QImage:
    """Return an image that has `color` where a square `mask` is true, and is transparent elsewhere."""
    pixels = np.where(mask, np.uint32(color.rgba()), np.uint32(0))
    return QImage(pixels.data, len(mask), len(mask), QImage.Format.Format_ARGB32).copy()


def create_veil(mask: BoolArray) -> QImage | None:
    """Return an image that dims everything outside a square `mask`, or None if the mask is only a spot.

    An outline alone would look the same for a region and for its complement.
    """
    if mask.mean() <= MAX_SPOT_FRACTION:
        return None
    return create_stencil(~mask, with_opacity(get_colors().card, VEIL_OPACITY))


def trace_mask(mask: BoolArray, size: float) -> QPainterPath:
    """Return the borders between the true and false pixels of a square `mask`, scaled to a side of `size`."""
    padded = np.pad(mask, 1)
    step = size / len(mask)
    path = QPainterPath()
    for borders, dx, dy in ((np.diff(padded, axis=0)[:, 1:-1], step, 0), (np.diff(padded)[1:-1], 0, step)):
        for y, x in (np.argwhere(borders) * step).tolist():
            path.moveTo(x, y)
            path.lineTo(x + dx, y + dy)
    return path


def get_arrow_key_target(event: QKeyEvent, index: int, column_count: int, item_count: int) -> int | None:
    """Return the index that an arrow key leads to in a grid, or None for any other key."""
    if event.key() not in ARROW_STEPS:
        return None
    row_step, column_step = ARROW_STEPS[event.key()]
    target = index + row_step * column_count + column_step
    return target if 0 <= target < item_count else index
