"""The Explanation page: each pixel's evidence under the drawing, the region that decides, and the totals."""

from dataclasses import dataclass
from typing import override

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPen

from nbgui.bayes.arrays import BoolArray, FloatArray
from nbgui.digits.inference import ImagePrediction, get_feature_region
from nbgui.digits.rasterization import IMAGE_SIZE
from nbgui.formatting import format_fixed, round_up_limit
from nbgui.ui.controller import Panel
from nbgui.ui.digits.canvas import convert_matrix, paint_strokes
from nbgui.ui.digits.draw_controller import DrawController, RedrawThrottle
from nbgui.ui.digits.draw_state import SAMPLE_GRID_SIZE, DrawState, Focus, Pixel, Symbol
from nbgui.ui.panels.explanation import ExplanationPanel
from nbgui.ui.plots.colormaps import Colormap, ColormapKind
from nbgui.ui.plots.heatmaps import ColorbarPosition, HeatmapGrid
from nbgui.ui.theme import get_colors
from nbgui.ui.widgets import create_column

MAP_DESCRIPTION = "Green favors the predicted class and purple the contrast class. Click for a pixel's counts."
BARS_TOOLTIP = (
    "These add up to the difference of the two log-posteriors. The bar for the styles is the closest style's weight, "
    "with what the class's other styles add."
)
EMPTY_TEXT = "The evidence for and against the prediction appears here, under your own stroke."
IMPOSSIBLE_TEXT = "Without smoothing, a pixel that a class never showed in training has probability 0 in it."
PUNCTUATION_TEXT = "Punctuation is read from the size of a mark and its position on the line, not from its pixels."
REDRAW_DELAY_MS = 50
SATURATED_PIXEL_COUNT = 16  # the few largest terms would otherwise wash out the rest
STROKE_WIDTH = 0.4  # in pixels of the normalized image
REGION_RADIUS = 4.5  # in pixels of the scored image
NEAR_INK_RADIUS = 2.0
MIN_INK_EXTENT = 14  # a thin 1 has a top and a bottom, but is all middle from left to right
REGION_NAMES = (
    ("top left", "top", "top right"),
    ("left", "middle", "right"),
    ("bottom left", "bottom", "bottom right"),
)


def _create_blur_matrix(size: int, deviation: float) -> FloatArray:
    weights = np.exp(-0.5 * ((np.arange(size)[:, None] - np.arange(size)) / deviation) ** 2)
    weights[weights < 1e-9] = 0  # denormal products are slow
    return np.asarray(weights / weights[size // 2].sum())


_REGION_BLUR = _create_blur_matrix(IMAGE_SIZE, REGION_RADIUS / 1.8)
_EDGE_BLUR = _create_blur_matrix(SAMPLE_GRID_SIZE // 2, 0.8)


@dataclass(frozen=True)
class DecisiveRegion:
    """The disc of `REGION_RADIUS` on the scored image that most favors the predicted class."""

    row: int
    column: int
    log_odds: float  # the sum of its terms
    description: str


def _measure_distances(row: int, column: int) -> FloatArray:
    rows, columns = np.indices((IMAGE_SIZE, IMAGE_SIZE))
    return np.asarray(np.hypot(rows - row, columns - column))


def find_decisive_region(prediction: ImagePrediction, contrast_class: int | None) -> DecisiveRegion | None:
    """Return the region that most favors the top class over `contrast_class`, or None if no region does."""
    explanation = prediction.explanation
    scored_slice = prediction.model.config.scored_slice
    contrast_class = explanation.get_contrast_class(contrast_class)
    contrast_name = explanation.classes[contrast_class]
    is_on = prediction.features[scored_slice]
    terms = explanation.compute_log_odds(contrast_class)[1][: len(is_on)]
    if np.isposinf(terms).any():
        feature_index = scored_slice.start + int(terms.argmax())
        row, column, _ = get_feature_region(feature_index)
        value = "inked" if prediction.features[feature_index] else "blank"
        name = _name_region(prediction, row, column)
        return DecisiveRegion(row, column, np.inf, f"No {contrast_name} in training was {value} here, at the {name}.")
    on_terms = prediction.map_terms_to_pixels(np.where(is_on, terms, 0))
    off_terms = prediction.map_terms_to_pixels(np.where(is_on, 0, terms))
    row, column = divmod(int((_REGION_BLUR @ (on_terms + off_terms) @ _REGION_BLUR).argmax()), IMAGE_SIZE)
    distances = _measure_distances(row, column)
    on_total = float(on_terms[distances <= REGION_RADIUS].sum())
    off_total = float(off_terms[distances <= REGION_RADIUS].sum())
    log_odds = on_total + off_total
    if log_odds <= 0:
        return None
    if on_total >= off_total:
        subject = "stroke"
        reason = f"it is usual for {prediction.label}, and less so for {contrast_name}"
    elif prediction.model.config.uses_edges and prediction.pixels[distances <= NEAR_INK_RADIUS].any():
        subject = "shape"
        reason = f"{contrast_name} usually has edges there that this lacks"
    else:
        subject = "gap"
        reason = f"{contrast_name} usually has ink there"
    name = _name_region(prediction, row, column)
    amount = format_fixed(log_odds, 1, "+")
    description = f"The {subject} at the {name} counts most ({amount} inside the ring): {reason}."
    return DecisiveRegion(row, column, log_odds, description)


def _name_region(prediction: ImagePrediction, row: int, column: int) -> str:
    """Name a position by thirds of the box around the ink."""
    thirds = []
    for index, has_ink in ((row, prediction.pixels.any(axis=1)), (column, prediction.pixels.any(axis=0))):
        first, last = np.flatnonzero(has_ink)[[0, -1]] if has_ink.any() else (0, IMAGE_SIZE - 1)
        fraction = 0.5 + (index - (first + last) / 2) / max(last - first + 1, MIN_INK_EXTENT)
        thirds.append(int(np.clip(3 * fraction, 0, 2)))
    return REGION_NAMES[thirds[0]][thirds[1]]


class EvidenceMap(HeatmapGrid):
    """One value per scored pixel, mapped back through the alignment so that it lies under the stroke as drawn."""

    scored_pixel_hovered = Signal(object)  # a Pixel, or None
    scored_pixel_activated = Signal(object)

    def __init__(self) -> None:
        self.values: FloatArray = np.zeros((IMAGE_SIZE, IMAGE_SIZE))
        self.symbol: Symbol | None = None
        self._region_rect: QRectF | None = None
        super().__init__("Evidence map", MAP_DESCRIPTION, is_selectable=True, colorbar=ColorbarPosition.BOTTOM)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

    def set_evidence(
        self, symbol: Symbol, values: FloatArray, colormap: Colormap, region: DecisiveRegion | None = None
    ) -> None:
        """Show `values`, which lie on the scored image, with a ring around `region`."""
        self.symbol = symbol
        self.values = values
        image = symbol.unalign_values(np.clip(values, -colormap.limit, colormap.limit))
        is_smooth = symbol.prediction.edges is not None  # an edge feature counts for all that runs near its cell
        # At half the resolution the products stay below the size at which BLAS would wait for its threads.
        self.set_data([_EDGE_BLUR @ image[::2, ::2] @ _EDGE_BLUR if is_smooth else image], colormap)
        self.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, is_smooth)
        self._region_rect = None
        if region:
            samples = np.argwhere(symbol.unalign_values(_measure_distances(region.row, region.column) <= REGION_RADIUS))
            if len(samples):
                corners = np.array([samples.min(axis=0), samples.max(axis=0) + 1]) * IMAGE_SIZE / SAMPLE_GRID_SIZE
                self._region_rect = QRectF(*(QPointF(x, y) for y, x in corners.tolist()))
        self.viewport().update()

    def set_scored_highlight(self, mask: BoolArray | None) -> None:
        """Outline pixels of the scored image."""
        self.set_highlight(self.symbol.unalign_mask(mask) if self.symbol and mask is not None else None)

    def find_scored_pixel(self, position: QPointF) -> Pixel | None:
        """Return the pixel of the scored image at a widget `position`, if any."""
        rect = self.get_tile_rect(0)
        if self.placeholder or not self.symbol or not rect.contains(position):
            return None
        point = (position - rect.topLeft()) * (IMAGE_SIZE / rect.width())
        ((x, y),) = self.symbol.align_points(np.array([[point.x(), point.y()]]))
        return (int(y), int(x)) if 0 <= x < IMAGE_SIZE and 0 <= y < IMAGE_SIZE else None

    @override
    def handle_hover(self, position: QPointF | None) -> None:
        pixel = None if position is None else self.find_scored_pixel(position)
        readout = f"log-odds {format_fixed(float(self.values[pixel]), 3, '+')}" if pixel else ""
        self.show_readout(readout, position or QPointF())
        self.scored_pixel_hovered.emit(pixel)

    @override
    def handle_click(self, position: QPointF) -> None:
        if pixel := self.find_scored_pixel(position):
            self.scored_pixel_activated.emit(pixel)

    @override
    def paint_overlay(self, painter: QPainter) -> None:
        if not self.symbol:
            return
        rect = self.get_tile_rect(0)
        matrix = self.symbol.normalization_matrix
        painter.save()
        painter.setClipRect(rect, Qt.ClipOperation.IntersectClip)
        painter.translate(rect.topLeft())
        painter.scale(rect.width() / IMAGE_SIZE, rect.width() / IMAGE_SIZE)
        if self._region_rect:
            pen = QPen(QColor(get_colors().accent), 2, Qt.PenStyle.DashLine)
            pen.setCosmetic(True)
            painter.setPen(pen)
            painter.drawEllipse(self._region_rect)
        painter.setTransform(convert_matrix(matrix), combine=True)
        color = QColor(get_colors().text)
        paint_strokes(painter, self.symbol.strokes, STROKE_WIDTH / matrix[0, 0], color, is_hollow=True)
        painter.restore()


class DigitExplanationPanel(Panel[DrawState]):
    """Why the selected symbol is one class rather than another."""

    def __init__(self, controller: DrawController) -> None:
        super().__init__(RedrawThrottle(controller, REDRAW_DELAY_MS))
        self.setObjectName("explanation")
        self._controller = controller
        self.map = EvidenceMap()
        self.panel = ExplanationPanel(1, BARS_TOOLTIP, self.map)
        self.setLayout(create_column(self.panel))
        self.panel.contrast_class_selected.connect(controller.set_contrast_class)
        self.map.scored_pixel_hovered.connect(lambda pixel: controller.set_hover(Focus(pixel) if pixel else None))
        self.map.scored_pixel_activated.connect(lambda pixel: controller.set_focus(Focus(pixel)))
        controller.highlight_changed.connect(self._update_highlight)

    @override
    def update_view(self, state: DrawState, previous_state: DrawState | None) -> None:
        symbol = state.symbol
        self.panel.set_figure_visible(state.prediction is not None and len(state.classes) > 1)
        if not symbol:
            self.panel.show_placeholder(EMPTY_TEXT, state.classes)
        elif symbol.is_punctuation:
            self.panel.set_data(symbol.explanation, state.contrast_class, summary=PUNCTUATION_TEXT)
        elif len(state.classes) == 1:
            self.panel.set_data(symbol.explanation, None)
        elif not symbol.explanation.is_possible:
            colormap = Colormap(ColormapKind.PROBABILITY, len(state.classes), end_labels=("", "classes ruled out"))
            self.map.set_evidence(symbol, symbol.prediction.count_excluded_classes(), colormap)
            self.panel.set_data(symbol.explanation, None, summary=IMPOSSIBLE_TEXT)
        else:
            self._show_evidence(symbol, state.contrast_class)
        self._update_highlight()

    @override
    def release_data(self) -> None:
        self.map.symbol = None

    def _show_evidence(self, symbol: Symbol, contrast_class: int | None) -> None:
        prediction = symbol.prediction
        evidence = prediction.compute_evidence(contrast_class)
        region = find_decisive_region(prediction, contrast_class)
        magnitudes = np.sort(np.abs(evidence.pixel_map[np.isfinite(evidence.pixel_map)]))[-SATURATED_PIXEL_COUNT:]
        limit = round_up_limit(max(float(magnitudes[0]) if len(magnitudes) else 0, 0.001))
        end_labels = f"for {prediction.model.classes[evidence.contrast_class]}", f"for {prediction.label}"
        colormap = Colormap(ColormapKind.EVIDENCE, limit, end_labels=end_labels)
        self.map.set_evidence(symbol, evidence.pixel_map, colormap, region)
        self.panel.set_data(
            prediction.explanation,
            contrast_class,
            names=list(evidence.totals),
            values=np.array(list(evidence.totals.values())),
            summary=region.description if region else f"No part of the drawing favors {prediction.label}.",
        )

    def _update_highlight(self) -> None:
        self.map.set_scored_highlight(self._controller.get_highlight())
