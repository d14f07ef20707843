"""The window's colormaps: one sequential map for probabilities, one diverging map for evidence, and one for ink."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

import numpy as np
from PySide6.QtGui import QColor, QImage

from nbgui.bayes.arrays import Array, FloatArray
from nbgui.formatting import format_number
from nbgui.ui.theme import DARK_COLORS, ThemeColors, get_colors

LEVEL_COUNT = 255  # odd, so that one level is the exact center of a diverging map
IMPOSSIBLE_LEVEL = LEVEL_COUNT
IMPOSSIBLE_COLOR = "#5f9ea8"  # in none of the maps
LOG_DECADE_COUNT = 4
PROBABILITY_ANCHORS = ("#0b0a2a", "#3b1c73", "#8c2981", "#de4968", "#fe9f6d", "#fcfdbf")
# Purple and green stay distinct under every common color vision deficiency. Each pair runs from weak to strong.
LIGHT_NEGATIVE_ANCHORS = ("#b085c7", "#5c1a75")
LIGHT_POSITIVE_ANCHORS = ("#62b872", "#0b5e2a")
DARK_NEGATIVE_ANCHORS = ("#9a55c9", "#e6b3ff")
DARK_POSITIVE_ANCHORS = ("#2f9e57", "#a6f0a0")


class ColormapKind(Enum):
    """What a colormap shows."""

    PROBABILITY = auto()
    EVIDENCE = auto()
    INK = auto()


@dataclass(frozen=True)
class Colormap:
    """A mapping from values to colors.

    Attributes
    ----------
    kind
        EVIDENCE spans `-limit` to `limit`; the other kinds span 0 to `limit`.
    title
        The caption of a vertical colorbar.
    is_logarithmic
        Whether the colors span the `LOG_DECADE_COUNT` powers of ten below `limit`.
    end_labels
        What the low and the high end of a horizontal colorbar stand for.
    """

    kind: ColormapKind
    limit: float = 1.0
    title: str = ""
    is_logarithmic: bool = False
    end_labels: tuple[str, str] | None = None

    def normalize_values(self, values: Array) -> FloatArray:
        """Map `values` to positions along the colorbar, from 0 to 1."""
        scaled = np.asarray(values) / self.limit
        if self.kind is ColormapKind.EVIDENCE:
            scaled = (scaled + 1) / 2
        elif self.is_logarithmic:
            scaled = 1 + np.log10(np.maximum(scaled, 10.0**-LOG_DECADE_COUNT)) / LOG_DECADE_COUNT
        return np.asarray(np.clip(scaled, 0, 1))

    def compute_levels(self, values: Array) -> Array:
        """Map `values` to uint8 indices into the lookup table."""
        return np.asarray(self.normalize_values(values) * (LEVEL_COUNT - 1) + 0.5).astype(np.uint8)

    def get_lookup_table(self) -> Array:
        """Return the RGB color of each level in the current theme, as uint8 of shape (LEVEL_COUNT, 3)."""
        return _build_lookup_table(self.kind, get_colors())

    def create_image(self, values: Array) -> QImage:
        """Render a two-dimensional array with one pixel per value."""
        pixels = np.ascontiguousarray(self.get_lookup_table()[self.compute_levels(values)])
        height, width, _ = pixels.shape
        return QImage(pixels.data, width, height, 3 * width, QImage.Format.Format_RGB888).copy()

    def get_ticks(self) -> list[tuple[float, str]]:
        """Return the colorbar's labels with their positions, from 0 to 1."""
        high = format_number(self.limit)
        if self.kind is ColormapKind.EVIDENCE:
            return [(0, format_number(-self.limit)), (0.5, "0"), (1, f"+{high}")]
        if self.is_logarithmic:
            low = self.limit * 10.0**-LOG_DECADE_COUNT
            return [(0, format_number(low)), (0.5, format_number((low * self.limit) ** 0.5)), (1, high)]
        return [(0, "0"), (0.5, format_number(self.limit / 2)), (1, high)]


PROBABILITY_COLORMAP = Colormap(ColormapKind.PROBABILITY, title="P(on)")
INK_COLORMAP = Colormap(ColormapKind.INK)


def get_evidence_color(is_positive: bool) -> QColor:
    """Return the color of a bar on the positive or the negative side of the evidence colormap."""
    table = _build_lookup_table(ColormapKind.EVIDENCE, get_colors())
    return QColor(*table[round((LEVEL_COUNT - 1) * (0.8 if is_positive else 0.2))].tolist())


@cache
def _build_lookup_table(kind: ColormapKind, colors: ThemeColors) -> Array:
    is_dark = colors == DARK_COLORS
    negative = DARK_NEGATIVE_ANCHORS if is_dark else LIGHT_NEGATIVE_ANCHORS
    positive = DARK_POSITIVE_ANCHORS if is_dark else LIGHT_POSITIVE_ANCHORS
    anchors = {
        ColormapKind.PROBABILITY: PROBABILITY_ANCHORS,
        ColormapKind.EVIDENCE: (*reversed(negative), colors.inset, *positive),
        ColormapKind.INK: (colors.inset, colors.text),
    }[kind]
    channels = np.array([[color.red(), color.green(), color.blue()] for color in map(QColor, anchors)]).T
    positions = np.linspace(0, len(anchors) - 1, LEVEL_COUNT)
    table = np.column_stack([np.interp(positions, range(len(anchors)), channel) for channel in channels])
    return table.round().astype(np.uint8)
