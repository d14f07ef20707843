"""Recognize the text lines of an image, and locate each character."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from nbgui.bayes.arrays import FloatArray
from nbgui.digits.images.binarization import binarize_image
from nbgui.digits.images.extraction import center_on_canvas, convert_mask_to_strokes, find_symbol
from nbgui.digits.images.layout import Component, Layout, analyze_layout, estimate_slope, merge_components
from nbgui.digits.images.loading import LoadedImage
from nbgui.digits.inference import ImagePrediction
from nbgui.digits.model import DigitModel
from nbgui.digits.numbers import LinePrediction, SymbolPrediction, recognize_line
from nbgui.digits.rasterization import DIGIT_BOX_SIZE, IMAGE_SIZE, Stroke, Strokes
from nbgui.digits.rasterization import BoundingBox as BoundingBox
from nbgui.errors import UserError

FULL_IMAGE_BOX = BoundingBox(0.0, 0.0, 1.0, 1.0)
MAX_MARK_COUNT = 1000


@dataclass(frozen=True, eq=False)
class LocatedCharacter:
    """One recognized character of an image."""

    box: BoundingBox  # in fractions of the whole image's width and height
    strokes: tuple[Stroke, ...]  # this character alone, at the center of the canvas
    symbol: SymbolPrediction

    @property
    def prediction(self) -> ImagePrediction:
        """The digit model's classification of the strokes, which does not apply to punctuation."""
        return self.symbol.prediction


@dataclass(frozen=True, eq=False)
class PagePrediction:
    """The recognized text of an image."""

    lines: tuple[tuple[LocatedCharacter, ...], ...]  # from top to bottom, each from left to right
    strokes: tuple[Stroke, ...]  # all the writing, fitted to the canvas
    text: str  # with a space between numbers and between lines
    confidence: float  # the probability that all of `text` is correct
    is_unusual: bool  # whether some character is unlike any class
    ignored_boxes: tuple[BoundingBox, ...]  # of the marks that are not part of `text`
    alternative: PagePrediction | None = None  # the second most probable text, if it is plausible

    @property
    def characters(self) -> tuple[LocatedCharacter, ...]:
        """All characters in reading order."""
        return tuple(character for line in self.lines for character in line)


@dataclass(frozen=True, eq=False)
class _Line:
    """A recognized line, and the similarity transform from its leveled strokes to mask pixels."""

    prediction: LinePrediction
    rotation: FloatArray
    scale: float
    origin: tuple[int, int]

    @property
    def alternative_odds(self) -> float:
        alternative = self.prediction.alternative
        return alternative.confidence / self.prediction.confidence if alternative else 0.0

    def map_to_mask(self, strokes: Strokes) -> list[Stroke]:
        return [
            Stroke(stroke.points @ self.rotation.T * self.scale + self.origin, stroke.width * self.scale)
            for stroke in strokes
        ]


@dataclass(frozen=True, eq=False)
class _MaskFrame:
    """The position of a mask in the whole image, in fractions of the image's width and height."""

    origin: FloatArray
    pixel_size: FloatArray

    def map_to_image(self, box: BoundingBox) -> BoundingBox:
        corners = np.reshape(box, (2, 2)) * self.pixel_size + self.origin
        return BoundingBox(*corners.clip(0, 1).ravel().tolist())


def recognize_image(model: DigitModel, image: LoadedImage, crop: BoundingBox | None = None) -> PagePrediction:
    """Recognize the writing in `image`. A model that does not read numbers takes all the ink as one symbol.

    `crop` restricts the search, in fractions of the image's width and height. Raises `UserError` if there is no ink,
    or more than `MAX_MARK_COUNT` separate marks.
    """
    size = image.image.size
    pixel_box = _convert_to_pixel_box(crop or FULL_IMAGE_BOX, size)
    layout, mask_shape = _find_layout(image.image.crop(pixel_box) if crop else image.image, model.reads_numbers)
    if not layout.lines:
        raise UserError(f"No ink was found in {'that part of ' if crop else ''}{image.name}.")
    if sum(map(len, layout.lines)) > MAX_MARK_COUNT:
        raise UserError(f"{image.name} has more than {MAX_MARK_COUNT:,} separate marks. Crop it to the digits.")
    frame = _MaskFrame(
        origin=np.divide(pixel_box[:2], size),
        pixel_size=np.subtract(pixel_box[2:], pixel_box[:2]) / size / mask_shape[::-1],
    )
    lines = [_recognize_components(model, components) for components in layout.lines]
    # Lines are independent, so the second most probable text differs from the first in one line.
    page = _build_page(lines, layout, frame)
    index = max(range(len(lines)), key=lambda index: lines[index].alternative_odds)
    if (alternative := lines[index].prediction.alternative) is None:
        return page
    lines[index] = replace(lines[index], prediction=alternative)
    return replace(page, alternative=_build_page(lines, layout, frame))


def _convert_to_pixel_box(crop: BoundingBox, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """Convert `crop` to a box of at least one pixel inside an image of `size`."""
    width, height = size
    left, right = np.clip(np.round(np.sort([crop.left, crop.right]) * width), (0, 1), (width - 1, width))
    top, bottom = np.clip(np.round(np.sort([crop.top, crop.bottom]) * height), (0, 1), (height - 1, height))
    return int(left), int(top), int(max(right, left + 1)), int(max(bottom, top + 1))


def _find_layout(image: Image.Image, reads_numbers: bool) -> tuple[Layout, tuple[int, ...]]:
    """Return the layout, and the shape of the mask that it refers to."""
    if not reads_numbers:
        symbol, mask_shape = find_symbol(image)
        return Layout([[symbol]] if symbol else [], []), mask_shape
    mask = binarize_image(image)
    return analyze_layout(mask), mask.shape


def _recognize_components(model: DigitModel, components: Sequence[Component]) -> _Line:
    """Level one line, scale it to the size of digits on the canvas, and recognize it."""
    region = merge_components(components)
    slope = estimate_slope(components)
    size: float = region.extent
    if model.reads_numbers:
        heights = [component.height for component in components]
        size = max(region.height - abs(slope) * region.width, *heights, region.width / 100)
    angle = math.atan(slope)
    rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    strokes = [Stroke(stroke.points @ rotation, stroke.width) for stroke in convert_mask_to_strokes(region.mask, size)]
    return _Line(recognize_line(model, strokes), rotation, size / DIGIT_BOX_SIZE, (region.left, region.top))


def _build_page(lines: Sequence[_Line], layout: Layout, frame: _MaskFrame) -> PagePrediction:
    located_lines = []
    page_strokes: list[Stroke] = []
    ignored_boxes = [BoundingBox(mark.left, mark.top, mark.right, mark.bottom) for mark in layout.ignored_marks]
    for line in lines:
        characters = []
        for symbol in line.prediction.symbols:
            mask_strokes = line.map_to_mask(symbol.strokes)
            box = frame.map_to_image(BoundingBox.from_strokes(mask_strokes))
            characters.append(LocatedCharacter(box, center_on_canvas(symbol.strokes), symbol))
            page_strokes += mask_strokes
        located_lines.append(tuple(characters))
        ignored_strokes = line.map_to_mask(line.prediction.ignored_strokes)
        ignored_boxes += [BoundingBox.from_strokes([stroke]) for stroke in ignored_strokes]
    is_single_character = len(lines) == len(located_lines[0]) == 1
    return PagePrediction(
        tuple(located_lines),
        located_lines[0][0].strokes if is_single_character else center_on_canvas(page_strokes, IMAGE_SIZE - 2),
        text=" ".join(line.prediction.text for line in lines),
        confidence=math.prod(line.prediction.confidence for line in lines),
        is_unusual=any(line.prediction.is_unusual for line in lines),
        ignored_boxes=tuple(map(frame.map_to_image, ignored_boxes)),
    )
