"""Lines of handwriting with punctuation, as pen strokes and as connected components."""

import numpy as np
from scipy import ndimage

from nbgui.digits.rasterization import Stroke, convert_mask_to_stroke
from tests.support.samples import DIGIT_STROKES

# Each mark's strokes and its advance, in units of the digit height, with y from the top of the digits.
PUNCTUATION = {
    ".": ([[(0.15, 0.97)]], 0.3),
    ",": ([[(0.2, 0.85), (0.18, 1.05), (0.08, 1.25)]], 0.35),
    "-": ([[(0.05, 0.52), (0.6, 0.5)]], 0.7),
    "/": ([[(0.7, -0.3), (0.05, 1.3)]], 0.75),
    ":": ([[(0.18, 0.3)], [(0.15, 0.82)]], 0.35),
    " ": ([], 1.3),
}


def make_stroke(*points):
    return Stroke(np.array(points, float))


def make_line_strokes(text, height=20):
    """Return the pen strokes of `text`, from left to right."""
    strokes = []
    left = 0
    for character in text:
        paths, advance = PUNCTUATION.get(character) or (DIGIT_STROKES[character], 0.95)
        strokes += [Stroke((np.array(path) + np.array([left, 0])) * height) for path in paths]
        left += advance
    return strokes


def convert_to_components(strokes, pen_width=1.6, pixel_size=0.25):
    """Return the connected components of an image of `strokes`."""
    points = np.concatenate([stroke.resample_points(pixel_size) for stroke in strokes])
    x, y = ((points - points.min(axis=0) + pen_width) / pixel_size).astype(int).T
    margin = int(pen_width / pixel_size)
    is_background = np.ones((y.max() + margin, x.max() + margin), bool)
    is_background[y, x] = False
    mask = ndimage.distance_transform_edt(is_background) <= pen_width / pixel_size / 2
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    return [convert_mask_to_stroke(labels == label, pixel_size) for label in range(1, count + 1)]
