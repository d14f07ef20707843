"""The Draw tab's immutable state: what is on the canvas, and what a model recognizes in it. Nothing here uses Qt."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nbgui.bayes.arrays import Array, BoolArray, FloatArray, IntArray
from nbgui.bayes.explanation import Explanation
from nbgui.digits.alignment import compute_deskew_matrix, map_points_to_aligned_symbol
from nbgui.digits.datasets import DIGIT_CLASSES
from nbgui.digits.experiment import Experiment
from nbgui.digits.inference import (
    ImagePrediction,
    find_features_at_pixel,
    find_strongest_feature,
    get_feature_region,
    predict_image,
)
from nbgui.digits.model import DigitModel
from nbgui.digits.numbers import LinePrediction, LineRecognizer, SymbolPrediction
from nbgui.digits.rasterization import (
    IMAGE_SIZE,
    BoundingBox,
    Stroke,
    Strokes,
    compute_normalization_matrix,
    erase_strokes,
    limit_strokes,
    rasterize_strokes,
)
lazy from nbgui.digits.images import loading
lazy from nbgui.digits.images.recognition import PagePrediction, recognize_image

ERASER_RADIUS = 1.8  # in cells
MAX_STROKE_POINT_COUNT = 400  # a longer stroke continues as a new one
SAMPLE_GRID_SIZE = 3 * IMAGE_SIZE  # the resolution at which the model's image is mapped back onto the drawing
MAX_SPOT_DISTANCE = 2.5  # from a highlighted pixel to the sample that stands for it, in pixels
MAX_POINT_DISTANCE = 0.6  # from the end of a number to a click that makes a point, in digit heights
MAX_POINT_DESCENT = 0.3  # the same, below the digits
PUNCTUATION_NAMES = {".": "point", ",": "comma", "-": "minus", "/": "slash", ":": "colon"}

type Point = tuple[float, float]  # x and y, in cells
type Pixel = tuple[int, int]  # row and column of the image that the model scores

_SAMPLE_COORDINATES = (np.arange(SAMPLE_GRID_SIZE) + 0.5) * IMAGE_SIZE / SAMPLE_GRID_SIZE
_SAMPLE_POINTS = np.stack(np.meshgrid(_SAMPLE_COORDINATES, _SAMPLE_COORDINATES), axis=-1).reshape(-1, 2)

# A dataclass evaluates its fields' annotations, which would resolve the lazy imports at launch. An alias defers that.
type _LoadedImage = loading.LoadedImage


@dataclass(frozen=True, eq=False)
class CanvasContent:
    """Strokes, or an opened image instead of them."""

    strokes: tuple[Stroke, ...] = ()
    image: Array | None = None  # a data set's image, which the model gets unchanged until it is drawn on
    true_label: str = ""  # that image's class
    is_placeholder: bool = False  # the image that the window starts with, which the first stroke replaces
    source_image: _LoadedImage | None = None
    crop: BoundingBox | None = None

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to recognize."""
        return not self.strokes and self.source_image is None

    @cached_property
    def pixels(self) -> FloatArray:
        """The fraction of each cell that the strokes cover, of shape (28, 28)."""
        return rasterize_strokes(self.strokes) if self.image is None else self.image.astype(np.float32)


class Pen:
    """One drag of the pen, which keeps every point that it is given."""

    def __init__(self, content: CanvasContent) -> None:
        self._finished_strokes = limit_strokes(content.strokes)
        self._points: list[Point] = []

    def move_to(self, point: Point) -> CanvasContent:
        """Extend the stroke to `point`, and return the new content."""
        self._points.append(point)
        content = CanvasContent((*self._finished_strokes, Stroke(np.array(self._points))))
        if len(self._points) >= MAX_STROKE_POINT_COUNT:
            self._finished_strokes = limit_strokes(content.strokes)
            self._points = [point]
        return content


class Eraser:
    """One drag of the eraser."""

    def __init__(self, content: CanvasContent) -> None:
        self._content = content
        self._last_point: Point | None = None

    def move_to(self, point: Point) -> CanvasContent:
        """Erase up to `point`, and return the new content, or the same object if no stroke was touched."""
        path = Stroke(np.array([self._last_point or point, point]))
        strokes = erase_strokes(self._content.strokes, path, ERASER_RADIUS)
        self._last_point = point
        if strokes != self._content.strokes:
            self._content = CanvasContent(limit_strokes(strokes))
        return self._content


@dataclass(frozen=True, eq=False)
class Symbol:
    """One character of a number, or all the strokes where they are read as one image.

    Points have shape (point_count, 2), as x and y. They pass from the canvas, through the normalized image, to the
    aligned image that the model scores.
    """

    strokes: Strokes
    box: BoundingBox  # in cells of the canvas, or in fractions of an opened image
    label: str  # in a second reading, this need not be the top class of `prediction`
    prediction: ImagePrediction
    is_normalized: bool = True
    layout_explanation: Explanation | None = None  # set only for punctuation
    baseline_log_posterior: FloatArray | None = None  # Textbook's, beside another model's

    @classmethod
    def from_prediction(cls, symbol: SymbolPrediction, strokes: Strokes, box: BoundingBox) -> Symbol:
        """Convert a symbol of a line, whose `strokes` lie on the canvas."""
        layout_explanation = None
        if symbol.is_punctuation:
            names = [PUNCTUATION_NAMES.get(name, name) for name in symbol.explanation.classes]
            layout_explanation = replace(symbol.explanation, classes=names)
        return cls(strokes, box, symbol.label, symbol.prediction, layout_explanation=layout_explanation)

    @property
    def is_punctuation(self) -> bool:
        """Whether it is read from its size and position, so that `prediction` does not apply."""
        return self.layout_explanation is not None

    @property
    def explanation(self) -> Explanation:
        """The terms of its pixels or edges, or for punctuation those of its size and position."""
        return self.layout_explanation or self.prediction.explanation

    @property
    def is_unusual(self) -> bool:
        """Whether it resembles no class."""
        return not self.is_punctuation and self.prediction.is_unusual

    @cached_property
    def normalization_matrix(self) -> FloatArray:
        """The 3×3 matrix from the canvas to the normalized image."""
        if not self.is_normalized:
            return np.eye(3)
        return compute_normalization_matrix(self.strokes, keep_specks=self.prediction.model.has_custom_symbols)

    def normalize_points(self, points: FloatArray) -> FloatArray:
        """Map `points` from the canvas to the normalized image."""
        return _transform_points(self.normalization_matrix, points)

    def align_points(self, points: FloatArray) -> FloatArray:
        """Map `points` from the normalized image to the one that is scored."""
        model = self.prediction.model
        if not model.config.align:
            return points
        if model.has_custom_symbols:
            return map_points_to_aligned_symbol(self.prediction.image, points)
        return _transform_points(compute_deskew_matrix(self.prediction.image), points)

    @cached_property
    def _sample_pixels(self) -> IntArray:
        """The column and row that each sample falls on, in the scored image padded by one pixel."""
        return np.asarray(np.clip(np.floor(self.align_points(_SAMPLE_POINTS)), -1, IMAGE_SIZE).astype(int).T + 1)

    def unalign_values(self, values: Array) -> Array:
        """Resample `values` from the scored image onto the normalized one, at `SAMPLE_GRID_SIZE` samples a side."""
        columns, rows = self._sample_pixels
        return np.asarray(np.pad(values, 1)[rows, columns].reshape(SAMPLE_GRID_SIZE, SAMPLE_GRID_SIZE))

    def unalign_mask(self, mask: BoolArray) -> BoolArray:
        """Resample a `mask` as `unalign_values` does, without losing a spot that falls between the samples.

        Alignment can stretch a thin digit so far that several of its pixels come from one sample's width.
        """
        samples = self.unalign_values(mask)
        if mask.any() and not samples.any():
            distances = np.hypot(*(self._sample_pixels[::-1] - 1 - np.argwhere(mask).mean(axis=0)[:, None]))
            samples = (distances <= min(distances.min(), MAX_SPOT_DISTANCE)).reshape(samples.shape)
        return samples

    def measure_distance(self, point: Point) -> float:
        """Return the distance from `point` to the box, which is 0 inside it."""
        x, y = point
        box = self.box
        return math.hypot(max(box.left - x, 0, x - box.right), max(box.top - y, 0, y - box.bottom))


def _transform_points(matrix: FloatArray, points: FloatArray) -> FloatArray:
    return np.asarray(points @ matrix[:2, :2].T + matrix[:2, 2])


@dataclass(frozen=True, eq=False)
class Recognition:
    """One reading of the canvas."""

    symbols: tuple[Symbol, ...] = ()  # in reading order
    text: str = ""
    confidence: float = 0.0  # the posterior of the whole text
    is_unusual: bool = False  # whether the ink resembles no class, even if each symbol alone does
    strokes: Strokes = ()  # all that were read, as they would lie on the canvas
    ignored_strokes: Strokes = ()  # specks
    ignored_boxes: tuple[BoundingBox, ...] = ()  # the specks of an opened image
    alternative: Recognition | None = None  # a plausible second reading


class Recognizer:
    """Recognizes canvas contents with one model. It may run on any thread."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self._line_recognizer = LineRecognizer(experiment.model)

    def recognize_content(self, content: CanvasContent, normalize: bool) -> Recognition:
        """Read `content` as a line of characters, or as one unchanged image unless `normalize` is set."""
        model = self.experiment.model
        if content.is_empty:
            return Recognition()
        if content.source_image:
            return self._convert_page(recognize_image(model, content.source_image, content.crop))
        if content.image is None and normalize:
            return self._convert_line(self._line_recognizer.recognize_strokes(content.strokes), content.strokes)
        prediction = predict_image(model, content.pixels)
        box = BoundingBox.from_strokes(content.strokes)
        symbol = Symbol(content.strokes, box, prediction.label, prediction, is_normalized=False)
        return Recognition(
            self._add_baseline([symbol]),
            prediction.label,
            prediction.confidence,
            prediction.is_unusual,
            content.strokes,
        )

    def _convert_line(self, line: LinePrediction, strokes: Strokes) -> Recognition:
        symbols = self._add_baseline([Symbol.from_prediction(item, item.strokes, item.box) for item in line.symbols])
        alternative = self._convert_line(line.alternative, strokes) if line.alternative else None
        return Recognition(
            symbols, line.text, line.confidence, line.is_unusual, strokes, line.ignored_strokes, alternative=alternative
        )

    def _convert_page(self, page: PagePrediction) -> Recognition:
        symbols = self._add_baseline(
            [Symbol.from_prediction(item.symbol, item.strokes, item.box) for item in page.characters]
        )
        alternative = self._convert_page(page.alternative) if page.alternative else None
        return Recognition(
            symbols, page.text, page.confidence, page.is_unusual, page.strokes, (), page.ignored_boxes, alternative
        )

    def _add_baseline(self, symbols: list[Symbol]) -> tuple[Symbol, ...]:
        if not (baseline_model := self.experiment.baseline_model) or not symbols:
            return tuple(symbols)
        log_posteriors = baseline_model.compute_log_posterior(np.array([symbol.prediction.image for symbol in symbols]))
        return tuple(
            symbol if symbol.is_punctuation else replace(symbol, baseline_log_posterior=log_posterior)
            for symbol, log_posterior in zip(symbols, log_posteriors, strict=True)
        )


@dataclass(frozen=True)
class Focus:
    """The feature and class under inspection. A field that is None follows the drawing."""

    pixel: Pixel | None = None
    feature: int | None = None  # an edge feature on that pixel
    class_index: int | None = None


def create_feature_mask(feature_index: int) -> BoolArray:
    """Return the pixels that a feature covers, of shape (28, 28)."""
    row, column, size = get_feature_region(feature_index)
    mask = np.zeros((IMAGE_SIZE, IMAGE_SIZE), bool)
    mask[row : row + size, column : column + size] = True
    return mask


@dataclass(frozen=True, eq=False)
class DrawState:
    """Everything that the Draw tab's panels show."""

    content: CanvasContent
    normalize: bool = True
    experiment: Experiment | None = None
    recognition: Recognition = Recognition()
    selected_index: int = 0  # of the symbol that is explained
    contrast_class: int | None = None
    focus: Focus = Focus()

    @property
    def model(self) -> DigitModel | None:
        """The model that made the recognition."""
        return self.experiment.model if self.experiment else None

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        """The recognized symbols, in reading order."""
        return self.recognition.symbols

    @property
    def symbol(self) -> Symbol | None:
        """The selected symbol."""
        return self.symbols[self.selected_index] if self.symbols else None

    @property
    def prediction(self) -> ImagePrediction | None:
        """The model's prediction for the selected symbol, unless that is punctuation."""
        return self.symbol.prediction if self.symbol and not self.symbol.is_punctuation else None

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes that the selected symbol is chosen from."""
        if self.symbol and self.symbol.is_punctuation:
            return tuple(self.symbol.explanation.classes)
        return self.model.classes if self.model else ()

    @property
    def class_noun(self) -> str:
        """The word for one of the model's classes."""
        return "digit" if self.model and self.model.classes == DIGIT_CLASSES else "class"

    @property
    def focus_class(self) -> int:
        """The class under inspection."""
        if self.focus.class_index is not None:
            return self.focus.class_index
        return self.prediction.explanation.top_class if self.prediction else 0

    @cached_property
    def scored_feature(self) -> int:
        """The scored feature under inspection: the most discriminative on the chosen pixel, or in the drawing."""
        assert self.model
        if self.focus.feature is not None:
            return self.focus.feature
        if self.prediction and not self.focus.pixel:
            return find_strongest_feature(self.prediction, None, self.contrast_class)
        features = find_features_at_pixel(self.model.config, *(self.focus.pixel or (IMAGE_SIZE // 2,) * 2))
        if self.prediction:
            return find_strongest_feature(self.prediction, features, self.contrast_class)
        return max(features, key=self.model.templates[self.focus_class].__getitem__)

    @property
    def counted_feature(self) -> int:
        """The feature whose counts are shown: a pixel, unless an edge feature was chosen."""
        if self.focus.feature is not None:
            return self.focus.feature
        row, column = self.focus.pixel or get_feature_region(self.scored_feature)[:2]
        return row * IMAGE_SIZE + column

    @property
    def components(self) -> IntArray:
        """Each class's style that is closest to the selected symbol, or its commonest if there is none."""
        assert self.model
        return self.prediction.best_components if self.prediction else self.model.mixture.dominant_components

    def find_nearest_symbol(self, point: Point) -> int:
        """Return the index of the symbol nearest to `point`, or 0 if there is none."""
        return min(range(len(self.symbols)), key=lambda index: self.symbols[index].measure_distance(point), default=0)

    def find_pixel(self, point: Point) -> Pixel | None:
        """Return the pixel of the scored image that a canvas `point` falls on, if any."""
        x, y = point
        if self.symbol and self.prediction:
            ((x, y),) = self.symbol.align_points(self.symbol.normalize_points(np.array([point])))
        elif self.symbol:
            return None
        return (int(y), int(x)) if 0 <= x < IMAGE_SIZE and 0 <= y < IMAGE_SIZE else None

    def is_punctuation_position(self, point: Point) -> bool:
        """Return whether `point` lies between the digits of a drawn number, or right after them."""
        boxes = [symbol.box for symbol in self.symbols if not symbol.is_punctuation]
        if not boxes or not self.symbols[0].is_normalized or not (self.model and self.model.reads_numbers):
            return False
        x, y = point
        top = min(box.top for box in boxes)
        bottom = max(box.bottom for box in boxes)
        right = max(box.right for box in boxes) + MAX_POINT_DISTANCE * (bottom - top)
        is_on_line = boxes[0].right < x < right and top < y < bottom + MAX_POINT_DESCENT * (bottom - top)
        margins = [1.0 if symbol.is_punctuation else 0.0 for symbol in self.symbols]  # a point is a small target
        distances = [symbol.measure_distance(point) for symbol in self.symbols]
        return is_on_line and all(distance > margin for distance, margin in zip(distances, margins, strict=True))
