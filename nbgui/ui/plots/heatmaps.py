"""A grid of square heatmaps with captions and a colorbar, drawn by pyqtgraph."""

import math
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import override

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QFocusEvent,
    QFont,
    QFontMetrics,
    QKeyEvent,
    QPainter,
    QPainterPath,
    QPen,
    QPixmap,
    QWheelEvent,
)
from PySide6.QtWidgets import (
    QGraphicsItem,
    QGraphicsPathItem,
    QGraphicsPixmapItem,
    QGraphicsRectItem,
    QGraphicsSimpleTextItem,
)

from nbgui.bayes.arrays import Array, BoolArray, IntArray
from nbgui.digits.rasterization import IMAGE_SIZE
from nbgui.ui.plots.colormaps import IMPOSSIBLE_COLOR, IMPOSSIBLE_LEVEL, INK_COLORMAP, LEVEL_COUNT, Colormap
from nbgui.ui.plots.figure import FigureView
from nbgui.ui.plots.painting import (
    ARROW_STEPS,
    HIGHLIGHT_COLORS,
    create_highlight_pens,
    create_pen,
    create_veil,
    get_arrow_key_target,
    trace_mask,
)
from nbgui.ui.theme import get_class_color, get_colors

SPACING = 6
MARGIN = 3  # room for the frame of a marked tile
COLORBAR_THICKNESS = 9
MAX_COLORBAR_LINES = 14
MAX_AUTOMATIC_COLUMN_COUNT = 40
IMAGE_RECT = QRectF(0, 0, IMAGE_SIZE, IMAGE_SIZE)
NO_PIXEL = (-1, -1, -1)
SEGMENT_COLOR = "#7fe7ff"  # stands out at both ends of the probability colormap
SEGMENT_WIDTH = 0.14  # in pixels of the image
IMPOSSIBLE_LABEL = "impossible"
ACTIVATION_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space)


class ColorbarPosition(Enum):
    """Where a grid shows its colorbar."""

    NONE = auto()
    RIGHT = auto()
    BOTTOM = auto()


class _Tile:
    """The graphics items of one heatmap. The children of `root` use the coordinates of `IMAGE_RECT`."""

    def __init__(self, view: FigureView) -> None:
        self.root = QGraphicsRectItem(IMAGE_RECT)
        self.root.setPen(Qt.PenStyle.NoPen)
        self.image = pg.ImageItem(axisOrder="row-major")
        self.image.setParentItem(self.root)
        self.segments = QGraphicsPathItem(self.root)
        self.segments.setPen(create_pen(SEGMENT_COLOR, SEGMENT_WIDTH, is_cosmetic=False))
        self.veil = QGraphicsPixmapItem(self.root)
        self.highlights = [QGraphicsPathItem(self.root) for _ in range(2)]
        self.frame = QGraphicsRectItem()
        self.caption = QGraphicsSimpleTextItem()
        self.items: tuple[QGraphicsItem, ...] = (self.root, self.frame, self.caption)
        for item in self.items:
            view.addItem(item)


class HeatmapGrid(FigureView):
    """Square heatmaps that share one colormap.

    Whatever an image's resolution, rows and columns in signals are those of a 28×28 image. The arrow keys move between
    tiles, or between pixels if there is only one tile.
    """

    pixel_hovered = Signal(int, int, int)  # tile index, row and column; all -1 outside the tiles
    tile_activated = Signal(int)
    pixel_activated = Signal(int, int, int)

    def __init__(
        self,
        name: str,
        tooltip: str = "",
        *,
        column_count: int = 0,
        min_tile_size: int = 0,
        is_selectable: bool = False,
        colorbar: ColorbarPosition = ColorbarPosition.RIGHT,
    ) -> None:
        """Create an empty grid.

        With `column_count` 0 the grid takes the layout that makes its tiles largest. Rather than shrink them below
        `min_tile_size` pixels it grows taller, which suits a scroll area.
        """
        self.images: Sequence[Array] | Array = ()
        self.captions: Sequence[str] = ()
        self.marked: Mapping[int, int] = {}
        self.colormap = INK_COLORMAP
        self.highlight: BoolArray | None = None
        self.is_left_aligned = False
        self.current_index = 0
        self.current_pixel = (IMAGE_SIZE // 2, IMAGE_SIZE // 2)
        self._tiles: list[_Tile] = []
        self.impossible: Sequence[BoolArray] | BoolArray | None = None
        self._requested_column_count = column_count
        self._min_tile_size = min_tile_size
        self._is_selectable = is_selectable
        self._colorbar_position = colorbar
        self._column_count = 1
        self._tile_size = 1
        self._origin = QPointF()
        self._hovered_pixel = NO_PIXEL
        self._has_keyboard_cursor = False
        self._layout_key: object = None
        super().__init__(name, tooltip)
        self.setAccessibleDescription(tooltip)
        self.setRenderHint(QPainter.RenderHint.Antialiasing)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus if is_selectable else Qt.FocusPolicy.NoFocus)
        if is_selectable:
            self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        self._colorbar = pg.ImageItem(axisOrder="row-major")
        self._swatch = QGraphicsRectItem()
        self._swatch.setPen(Qt.PenStyle.NoPen)
        self._swatch.setBrush(QColor(IMPOSSIBLE_COLOR))
        self._labels = [QGraphicsSimpleTextItem() for _ in range(5)]
        for item in (self._colorbar, self._swatch, *self._labels):
            item.hide()
            self.addItem(item)
        self._is_initialized = True

    def set_data(
        self,
        images: Sequence[Array] | Array,
        colormap: Colormap,
        captions: Sequence[str] = (),
        *,
        marked: Mapping[int, int] | None = None,
        impossible: Sequence[BoolArray] | BoolArray | None = None,
        segments: Sequence[IntArray] | None = None,
    ) -> None:
        """Show one heatmap per image.

        Parameters
        ----------
        marked
            Maps the index of a tile to the class in whose color it is framed.
        impossible
            For each image, the pixels to show in `IMPOSSIBLE_COLOR`.
        segments
            For each image, lines between pixel centers, of shape (line_count, 4): row, column, row, column.
        """
        self.images = images
        self.colormap = colormap
        self.captions = captions
        self.impossible = impossible if impossible is not None and np.any(impossible) else None
        self.current_index = min(self.current_index, max(len(images) - 1, 0))
        self._resize_tile_pool(len(images))
        for index, tile in enumerate(self._tiles):
            _set_path(tile.segments, QPainterPath() if segments is None else _create_segment_path(segments[index]))
        self._update_images()
        self._lay_out_tiles()
        self.set_marked(marked or {})
        self.show_placeholder("")

    def set_marked(self, marked: Mapping[int, int]) -> None:
        """Frame each tile in `marked` in the color of the class that it maps to."""
        self.marked = marked
        self._update_frames()

    def set_highlight(self, mask: BoolArray | None) -> None:
        """Outline the pixels of a square `mask` on every tile, and dim the others if it is more than a spot."""
        if mask is None and self.highlight is None:
            return
        self.highlight = mask
        self._update_highlights()

    def get_tile_rect(self, index: int) -> QRectF:
        """Return the rectangle of a tile's image, in widget coordinates."""
        row, column = divmod(index, self._column_count)
        offset = QPointF(column * (self._tile_size + SPACING), row * (self._tile_size + self._row_spacing))
        return QRectF(0, 0, self._tile_size, self._tile_size).translated(self._origin + offset)

    def find_pixel(self, position: QPointF) -> tuple[int, int, int]:
        """Return the tile index, row and column at a widget `position`, or `NO_PIXEL`."""
        offset = position - self._origin
        column = int(offset.x() // (self._tile_size + SPACING))
        index = int(offset.y() // (self._tile_size + self._row_spacing)) * self._column_count + column
        if self.placeholder or not 0 <= index < len(self.images) or not self.get_tile_rect(index).contains(position):
            return NO_PIXEL
        point = (position - self.get_tile_rect(index).topLeft()) * (IMAGE_SIZE / self._tile_size)
        return index, min(int(point.y()), IMAGE_SIZE - 1), min(int(point.x()), IMAGE_SIZE - 1)

    @property
    def _row_spacing(self) -> int:
        return SPACING + self.line_height if self.captions else SPACING

    def _resize_tile_pool(self, tile_count: int) -> None:
        if tile_count == len(self._tiles):
            return
        for tile in self._tiles[tile_count:]:
            for item in tile.items:
                self.removeItem(item)
        del self._tiles[tile_count:]
        self._tiles += [_Tile(self) for _ in range(tile_count - len(self._tiles))]
        self._update_highlights()

    def _update_images(self) -> None:
        impossible_color = np.array(list(bytes.fromhex(IMPOSSIBLE_COLOR[1:])), np.uint8)
        lookup_table = np.vstack([self.colormap.get_lookup_table(), impossible_color])
        for index, tile in enumerate(self._tiles):
            levels = self.colormap.compute_levels(self.images[index])
            if self.impossible is not None:
                levels[self.impossible[index]] = IMPOSSIBLE_LEVEL
            tile.image.setImage(levels, autoLevels=False, lut=lookup_table, rect=IMAGE_RECT)
        # Pixels stay square, but the dashes of a finer image would alias without smoothing.
        is_fine = all(len(image) > IMAGE_SIZE for image in self.images)
        self.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, is_fine)

    def _update_highlights(self) -> None:
        path = QPainterPath() if self.highlight is None else trace_mask(self.highlight, IMAGE_SIZE)
        veil = None if self.highlight is None else create_veil(self.highlight)
        pixmap = QPixmap.fromImage(veil) if veil else QPixmap()
        pens = [QPen(Qt.PenStyle.NoPen), create_pen(HIGHLIGHT_COLORS[1], 0.8)] if veil else create_highlight_pens()
        for tile in self._tiles:
            tile.veil.setPixmap(pixmap)
            tile.veil.setScale(IMAGE_SIZE / max(pixmap.width(), 1))
            for item, pen in zip(tile.highlights, pens, strict=True):
                item.setPen(pen)
                _set_path(item, path)

    def _update_frames(self) -> None:
        colors = get_colors()
        bold_font = QFont(self.font())
        bold_font.setBold(True)
        for index, tile in enumerate(self._tiles):
            rect = self.get_tile_rect(index)
            is_marked = index in self.marked
            pen = QPen(Qt.PenStyle.NoPen)
            if self._has_keyboard_cursor and index == self.current_index and not self.is_exporting:
                pen = create_pen(colors.accent, 2)
            elif is_marked:
                pen = create_pen(get_class_color(self.marked[index]), 3.5)
            tile.frame.setPen(pen)
            tile.frame.setRect(rect.adjusted(-1, -1, 1, 1))
            font = bold_font if is_marked else self.font()
            caption = self.captions[index] if self.captions else ""
            caption = QFontMetrics(font).elidedText(caption, Qt.TextElideMode.ElideMiddle, self._tile_size + SPACING)
            tile.caption.setFont(font)
            tile.caption.setText(caption)
            tile.caption.setBrush(QColor(colors.text if is_marked else colors.muted))
            tile.caption.setPos(rect.center().x() - tile.caption.boundingRect().width() / 2, rect.bottom() + MARGIN)

    def _lay_out_tiles(self) -> None:
        """Size and position the tiles and the colorbar, unless nothing that they depend on has changed."""
        parent = self.parentWidget()
        height = parent.height() if parent and self._min_tile_size else self.height()
        key = self.width(), height, len(self.images), bool(self.captions), self.colormap, self.impossible is None
        if key == self._layout_key:
            return
        self._layout_key = key
        tile_count = max(len(self.images), 1)
        width = self.width() - 2 * MARGIN + SPACING - self._measure_colorbar_width()
        height += SPACING - 2 * MARGIN
        if self._colorbar_position is ColorbarPosition.BOTTOM:
            height -= self.line_height + MARGIN

        def compute_tile_size(column_count: int) -> float:
            row_count = math.ceil(tile_count / column_count)
            return float(min(width / column_count - SPACING, height / row_count - self._row_spacing))

        candidates = range(1, min(tile_count, MAX_AUTOMATIC_COLUMN_COUNT) + 1)
        self._column_count = self._requested_column_count or max(candidates, key=compute_tile_size)
        tile_size = compute_tile_size(self._column_count)
        if tile_size < self._min_tile_size:
            self._column_count = max(int(width / (self._min_tile_size + SPACING)), 1)
            tile_size = width / self._column_count - SPACING
        self._tile_size = max(int(tile_size), 4)
        used_width = self._column_count * (self._tile_size + SPACING)
        used_height = math.ceil(tile_count / self._column_count) * (self._tile_size + self._row_spacing)
        indent = 0 if self.is_left_aligned else (width - used_width) // 2
        self._origin = QPointF(MARGIN + indent, MARGIN + max(height - used_height, 0) // 2)
        if self._min_tile_size:
            self.setMinimumHeight(used_height if used_height > height else 0)
        for index, tile in enumerate(self._tiles):
            tile.root.setPos(self.get_tile_rect(index).topLeft())
            tile.root.setScale(self._tile_size / IMAGE_SIZE)
        self._update_colorbar()

    def _measure_colorbar_width(self) -> int:
        if self._colorbar_position is not ColorbarPosition.RIGHT or self.colormap == INK_COLORMAP:
            return 0
        # The widest tick of either scale, so that a change of scale does not move the tiles.
        texts = ["0.0001", *(text for _, text in self.colormap.get_ticks())]
        tick_width: int = max(map(self.fontMetrics().horizontalAdvance, texts))
        has_title = bool(self.colormap.title) or self.impossible is not None
        return 2 * SPACING + COLORBAR_THICKNESS + tick_width + has_title * self.line_height + MARGIN

    def _update_colorbar(self) -> None:
        for item in (self._colorbar, self._swatch, *self._labels):
            item.hide()
        if not len(self.images) or self._colorbar_position is ColorbarPosition.NONE or self.colormap == INK_COLORMAP:
            return
        levels: Array = np.arange(LEVEL_COUNT, dtype=np.uint8)
        if self._colorbar_position is ColorbarPosition.RIGHT:
            levels = levels[::-1, None]
            rect = self._lay_out_vertical_colorbar()
        else:
            levels = levels[None]
            rect = self._lay_out_horizontal_colorbar()
        self._colorbar.setImage(self.colormap.get_lookup_table()[levels], autoLevels=False, rect=rect)
        self._colorbar.show()

    def _lay_out_vertical_colorbar(self) -> QRectF:
        corner = self.get_tile_rect(min(self._column_count, len(self.images)) - 1).topRight()
        height = min(
            self.get_tile_rect(len(self.images) - 1).bottom() - corner.y(), MAX_COLORBAR_LINES * self.line_height
        )
        rect = QRectF(corner.x() + 1.5 * SPACING, corner.y(), COLORBAR_THICKNESS, height)
        *tick_labels, title_label, swatch_label = self._labels
        for label, (position, text) in zip(tick_labels, self.colormap.get_ticks(), strict=True):
            size = self._set_label_text(label, text)
            label.setPos(rect.right() + 4, rect.top() + (1 - position) * (height - size.height()))
        right = corner.x() + self._measure_colorbar_width()
        size = self._set_label_text(title_label, self.colormap.title)
        title_label.setRotation(-90)
        title_label.setPos(right - size.height(), rect.center().y() + size.width() / 2)
        if self.impossible is not None:
            size = self._set_label_text(swatch_label, IMPOSSIBLE_LABEL)
            swatch_label.setPos(rect.right() + 4, rect.bottom() + MARGIN)
            top = rect.bottom() + MARGIN + (size.height() - COLORBAR_THICKNESS) / 2
            self._swatch.setRect(rect.left(), top, COLORBAR_THICKNESS, COLORBAR_THICKNESS)
            self._swatch.show()
        return rect

    def _lay_out_horizontal_colorbar(self) -> QRectF:
        (_, low_text), _, (_, high_text) = self.colormap.get_ticks()
        low_name, high_name = self.colormap.end_labels or ("", "")
        low_label, high_label, *_ = self._labels
        max_width = int(0.42 * self.width())
        low_width = self._set_label_text(low_label, f"{low_name}  {low_text}".strip(), max_width).width() + SPACING
        high_size = self._set_label_text(high_label, f"{high_text}  {high_name}".strip(), max_width)
        high_width = high_size.width() + SPACING
        length = min(self.width() - low_width - high_width, MAX_COLORBAR_LINES * self.line_height / 2)
        left = (self.width() - low_width - length - high_width) / 2
        top = self.get_tile_rect(len(self.images) - 1).bottom() + self._row_spacing
        low_label.setPos(left, top)
        high_label.setPos(left + low_width + length + SPACING, top)
        return QRectF(left + low_width, top + (high_size.height() - COLORBAR_THICKNESS) / 2, length, COLORBAR_THICKNESS)

    def _set_label_text(self, label: QGraphicsSimpleTextItem, text: str, max_width: int = 1000) -> QRectF:
        label.setFont(self.font())
        label.setBrush(QColor(get_colors().muted))
        label.setText(self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, max_width))
        label.show()
        return label.boundingRect()

    @override
    def handle_hover(self, position: QPointF | None) -> None:
        pixel = NO_PIXEL if position is None else self.find_pixel(position)
        if pixel != self._hovered_pixel:
            self._hovered_pixel = pixel
            self.pixel_hovered.emit(*pixel)

    @override
    def handle_click(self, position: QPointF) -> None:
        index, row, column = self.find_pixel(position)
        if self._is_selectable and index >= 0:
            self.current_index = index
            self.current_pixel = row, column
            self._update_frames()
            self.tile_activated.emit(index)
            self.pixel_activated.emit(index, row, column)

    @override
    def handle_drag(self, start: QPointF, position: QPointF, is_finished: bool) -> bool:
        self.handle_hover(position)
        return True

    @override
    def apply_theme(self) -> None:
        self._layout_key = None
        self._update_images()
        self._update_highlights()
        super().apply_theme()

    @override
    def update_layout(self) -> None:
        super().update_layout()
        self._lay_out_tiles()
        self._update_frames()

    @override
    def set_exporting(self, is_exporting: bool) -> None:
        super().set_exporting(is_exporting)
        self._update_frames()

    @override
    def focusInEvent(self, event: QFocusEvent) -> None:
        super().focusInEvent(event)
        self._has_keyboard_cursor = event.reason() in (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason)
        self._update_frames()

    @override
    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        self._has_keyboard_cursor = False
        self._update_frames()

    @override
    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()

    @override
    def keyPressEvent(self, event: QKeyEvent) -> None:
        target = get_arrow_key_target(event, self.current_index, self._column_count, len(self.images))
        if target is not None and len(self.images) == 1:
            row, column = np.clip(np.add(self.current_pixel, ARROW_STEPS[event.key()]), 0, IMAGE_SIZE - 1).tolist()
            self.current_pixel = row, column
            self.pixel_activated.emit(0, row, column)
        elif target is not None:
            self.current_index = target
            self._has_keyboard_cursor = True
            self._update_frames()
        elif event.key() in ACTIVATION_KEYS and len(self.images):
            self.tile_activated.emit(self.current_index)
        else:
            event.ignore()


def _set_path(item: QGraphicsPathItem, path: QPainterPath) -> None:
    item.setPath(path)
    item.setVisible(not path.isEmpty())  # an empty path is invalid in an exported SVG


def _create_segment_path(segments: IntArray) -> QPainterPath:
    rows, columns = (np.reshape(segments, (-1, 2)) + 0.5).T
    path: QPainterPath = pg.arrayToQPath(columns, rows, connect="pairs")
    return path
