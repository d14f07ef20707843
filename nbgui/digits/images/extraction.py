"""Convert the ink of an image to strokes on the canvas."""

import numpy as np
from PIL import Image

from nbgui.bayes.arrays import BoolArray
from nbgui.digits.images.binarization import MIN_WORKING_SIZE, binarize_image
from nbgui.digits.images.filters import find_bounding_box, get_border_pixels, resize_array
from nbgui.digits.images.layout import Component, find_components, merge_components, remove_border_components
from nbgui.digits.images.loading import LoadedImage
from nbgui.digits.rasterization import (
    DIGIT_BOX_SIZE,
    IMAGE_SIZE,
    BoundingBox,
    Stroke,
    Strokes,
    convert_mask_to_stroke,
)
from nbgui.errors import UserError

POINTS_PER_DIGIT_HEIGHT = 110
MIN_COMPONENT_FRACTION = 0.004  # of a symbol's ink; a smaller component is dust
# A small image with a uniform background, as in a data set, is thresholded directly.
MAX_CLEAN_SIZE = 400  # pixels along the longer side
MIN_CLEAN_BORDER_FRACTION = 0.9  # of the border pixels that have exactly the background's gray level
MIN_CLEAN_CONTRAST = 96
CLEAN_THRESHOLD = 0.4  # of the ink's contrast


def convert_mask_to_strokes(mask: BoolArray, digit_size: float) -> list[Stroke]:
    """Convert each component of `mask` to a stroke, scaled so that `digit_size` pixels span `DIGIT_BOX_SIZE` cells."""
    scale = POINTS_PER_DIGIT_HEIGHT / digit_size
    pixel_size = DIGIT_BOX_SIZE / POINTS_PER_DIGIT_HEIGHT
    threshold = 0.5 * min(scale, 1)  # a line of one pixel survives downscaling
    strokes = []
    for component in find_components(resize_array(mask, scale) > threshold):
        stroke = convert_mask_to_stroke(component.mask, pixel_size)
        strokes.append(Stroke(stroke.points + np.array([component.left, component.top]) * pixel_size, stroke.width))
    return strokes


def center_on_canvas(strokes: Strokes, max_size: float = DIGIT_BOX_SIZE) -> tuple[Stroke, ...]:
    """Move `strokes` to the center of the canvas, and shrink them if they exceed `max_size` cells."""
    box = BoundingBox.from_strokes(strokes)
    center = np.array([box.left + box.right, box.top + box.bottom]) / 2
    scale = max_size / max(box.width, box.height, max_size)
    return tuple(Stroke((stroke.points - center) * scale + IMAGE_SIZE / 2, stroke.width * scale) for stroke in strokes)


def extract_symbol_strokes(image: LoadedImage) -> Strokes:
    """Extract all the ink of `image` as one symbol at the center of the canvas, or raise `UserError` if it is blank."""
    symbol, _ = find_symbol(image.image)
    if symbol is None:
        raise UserError(f"No ink was found in {image.name}.")
    return center_on_canvas(convert_mask_to_strokes(symbol.mask, symbol.extent))


def find_symbol(image: Image.Image) -> tuple[Component | None, tuple[int, ...]]:
    """Return all the ink as one component, including dots and detached parts, and the shape of the binarized image."""
    mask = _binarize_clean_image(image)
    if mask is not None:
        rows, columns = find_bounding_box(mask)
        return Component(mask[rows, columns], columns.start, rows.start), mask.shape
    mask = binarize_image(image)
    if not mask.any():
        return None, mask.shape
    components = remove_border_components(find_components(mask), mask.shape)
    min_area = MIN_COMPONENT_FRACTION * sum(component.area for component in components)
    large_components = [component for component in components if component.area >= min_area]
    return merge_components(large_components or components), mask.shape


def _binarize_clean_image(image: Image.Image) -> BoolArray | None:
    """Threshold a small drawing on a uniform background, or return None for any other image."""
    if max(image.size) > MAX_CLEAN_SIZE:
        return None
    gray_levels = np.asarray(image.convert("L"), np.float32)
    border = get_border_pixels(gray_levels)
    background = np.sort(border)[len(border) // 2]
    contrast = np.abs(gray_levels - background)
    ink_contrast = float(contrast.max())
    is_uniform = np.mean(border == background) >= MIN_CLEAN_BORDER_FRACTION
    if not is_uniform or ink_contrast < MIN_CLEAN_CONTRAST or np.mean(contrast < 0.1 * ink_contrast) < 0.5:
        return None
    if max(image.size) < MIN_WORKING_SIZE // 2:
        contrast = resize_array(contrast, MIN_WORKING_SIZE / max(image.size), Image.Resampling.BICUBIC)
    return np.asarray(contrast > CLEAN_THRESHOLD * ink_contrast)
