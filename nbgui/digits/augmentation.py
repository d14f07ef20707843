"""Data augmentation for pen strokes: distorted copies of digits, and synthetic drawings that are not one digit.

Lengths are in cells, and a name ending in DEVIATION is a standard deviation.
"""

import numpy as np

from nbgui.bayes.arrays import FloatArray
from nbgui.digits.rasterization import DIGIT_BOX_SIZE, BoundingBox, Stroke, Strokes, normalize_strokes

RESAMPLING_STEP = 0.5
STROKE_SHIFT_DEVIATION = 0.8  # of each stroke relative to the others
OVERSHOOT_DEVIATION = 2.0  # of the distance by which a stroke ends late or early
MIN_TRIMMED_POINT_COUNT = 10  # a stroke with fewer points keeps its ends
HOOK_DEVIATION = 2.0  # of the short segment where a pen lands or lifts
HOOK_PROBABILITY = 0.04  # per stroke end
JOINED_STROKES_PROBABILITY = 0.05  # of a digit drawn without lifting the pen
BEND_DEVIATION = 1.3
WAVE_COUNT = 4  # sine waves that bend a digit
WAVE_NUMBER = 0.18  # standard deviation of their frequencies, in radians per cell

LOG_WIDTH_DISTRIBUTION = (-0.05, 0.22)  # mean and standard deviation
SKEW_DEVIATIONS = np.array([[0.0, 0.08], [0.2, 0.05]])  # of the rest of the linear distortion
MOUSE_STEP_RANGE = (0.8, 3.0)
MAX_JITTER = 0.4
MOUSE_SHIFT_DEVIATION = 0.4
PEN_WIDTH_RANGE = (1.7, 2.8)

# The first three are fractions of the left digit's size.
PAIR_GAP_RANGE = (-0.15, 0.4)
PAIR_SCALE_RANGE = (0.7, 1.3)
PAIR_VERTICAL_DEVIATION = 0.08
JOINED_PAIR_PROBABILITY = 0.12  # of a pair drawn without lifting the pen
PARTIAL_PAIR_PROBABILITY = 0.5  # of a second digit with several strokes keeping only its longest

OUTLINE_GRID_STEP = DIGIT_BOX_SIZE / 9
ROUNDING_PASSES = 2
# Each word is a stroke, and each pair of digits is a point's x and y on a grid from 0 to 9. A ~ rounds the corners.
# Shapes that people also write for a digit, such as B, G, I, O, S, Z and a square, are omitted.
SHAPE_OUTLINES = {
    "A": ["094089 2666", "0940 4089 1575"],
    "E": ["80101989 1464"],
    "F": ["801019 1464"],
    "H": ["1019 8089 1484", "0009 9099 0595", "2029 7079 1585"],
    "K": ["1019 801589", "1019 7016 3479"],
    "L": ["101979"],
    "M": ["0910468099", "0920497099"],
    "N": ["19108980"],
    "P": ["1910 ~1070827515"],
    "R": ["1910 ~1070827414 2489"],
    "T": ["0090 4049", "0090 5059", "1080 4049"],
    "V": ["004980"],
    "W": ["0029437990", "0029407990"],
    "X": ["1089 8019", "0099 9009"],
    "Y": ["004480 4449"],
    "a": ["~7230030758 ~72727899"],
    "e": ["~1575825010061988"],
    "h": ["1019 ~1644747679"],
    "m": ["0207 ~04224347 ~44628387"],
    "n": ["1118 ~1441717478"],
    "t": ["~30373968 0363"],
    "w": ["~0207384744 ~4447688782"],
    "heart": [
        "~4220000449 ~4260808449",
        "~433010021549 ~435070827549",
        "~5330010459 ~5370919459",
        "~4210030649 ~4270838649",
    ],
    "star": ["1940790383 8319", "4033032519477965835340"],
    "triangle": ["40098940", "00804900", "10841910"],
    "crossed box": ["0090990900 0099 9009"],
    "house": ["034083890903 0383"],
    "smiley": ["~4010030619497986837040 3233 5253 ~25374765", "2023 6063 ~05286885"],
    "arrow": ["0494 619467", "9404 310437", "4049 164976", "0990 409095"],
    "tick": ["053990"],
    "plus": ["4049 0494", "5059 0595", "4148 0494"],
    "minus": ["0494", "0593", "0395"],
    "divide": ["0494 4141 4747"],
    "angle": ["900498"],
    "wave": ["~05224568 ~6895", "0722476287"],
    "infinity": ["~4421022746618287674444"],
    "pi": ["0191 3128 616888"],
}


def generate_distorted_image(strokes: Strokes, rng: np.random.Generator) -> FloatArray:
    """Return a normalized image of `strokes` as another writer might draw them, with a mouse and another pen width."""
    distorted = simulate_mouse_input(simulate_writer_variation(strokes, rng), rng)
    return normalize_strokes(distorted, rng.uniform(*PEN_WIDTH_RANGE))


def simulate_writer_variation(strokes: Strokes, rng: np.random.Generator) -> Strokes:
    """Return `strokes` with their ends trimmed or extended, shifted against each other, and smoothly bent."""
    paths = []
    for stroke in strokes:
        points = _perturb_stroke_end(stroke.resample_points(RESAMPLING_STEP), rng)
        points = _perturb_stroke_end(points[::-1], rng)[::-1]
        paths.append(points + rng.normal(0, STROKE_SHIFT_DEVIATION, 2))
    if rng.random() < JOINED_STROKES_PROBABILITY:
        paths = [np.vstack(paths)]
    wave_vectors = rng.normal(0, WAVE_NUMBER, (2, WAVE_COUNT))
    phases = rng.uniform(0, 2 * np.pi, WAVE_COUNT)
    amplitudes = rng.normal(0, BEND_DEVIATION * np.sqrt(2 / WAVE_COUNT), (WAVE_COUNT, 2))
    return [Stroke(points + np.sin(points @ wave_vectors + phases) @ amplitudes) for points in paths]


def _perturb_stroke_end(points: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Trim the end of `points` by up to a third or extend it in a straight line, and sometimes add a hook."""
    overshoot = rng.normal(0, OVERSHOOT_DEVIATION)
    if len(points) >= MIN_TRIMMED_POINT_COUNT:
        if overshoot < 0:
            points = points[: max(len(points) + int(overshoot / RESAMPLING_STEP), len(points) * 2 // 3)]
        else:
            heading = points[-1] - points[-4]
            points = np.vstack([points, points[-1] + heading * overshoot / max(np.hypot(*heading), RESAMPLING_STEP)])
    if rng.random() < HOOK_PROBABILITY:
        points = np.vstack([points, points[-1] + rng.normal(0, HOOK_DEVIATION, 2)])
    return points


def simulate_mouse_input(strokes: Strokes, rng: np.random.Generator) -> Strokes:
    """Return `strokes` with other proportions, fewer points and jitter."""
    transform = np.diag([rng.lognormal(*LOG_WIDTH_DISTRIBUTION), 1]) + rng.normal(size=(2, 2)) * SKEW_DEVIATIONS
    step = rng.uniform(*MOUSE_STEP_RANGE)
    jitter = rng.uniform(0, MAX_JITTER)
    paths = [stroke.resample_points(step) for stroke in strokes]
    paths = [points + rng.normal(0, jitter, points.shape) + rng.normal(0, MOUSE_SHIFT_DEVIATION, 2) for points in paths]
    return [Stroke(points @ transform) for points in paths]


def build_shapes() -> list[Strokes]:
    """Return the letters and shapes of `SHAPE_OUTLINES`, which people often draw to test a digit classifier."""
    outlines = [outline for variants in SHAPE_OUTLINES.values() for outline in variants]
    return [[_parse_outline(word) for word in outline.split()] for outline in outlines]


def _parse_outline(word: str) -> Stroke:
    points = np.array([int(character) for character in word.lstrip("~")]).reshape(-1, 2) * OUTLINE_GRID_STEP
    return Stroke(_round_corners(points) if word.startswith("~") else points)


def _round_corners(points: FloatArray) -> FloatArray:
    """Smooth a polyline with Chaikin's algorithm."""
    for _ in range(ROUNDING_PASSES):
        steps = np.diff(points, axis=0)
        inner_points = np.stack([points[:-1] + steps / 4, points[1:] - steps / 4], axis=1).reshape(-1, 2)
        points = np.vstack([points[0], inner_points, points[-1]])
    return points


def generate_scribble(rng: np.random.Generator) -> Strokes:
    """Return a zigzag or a curl with more turns than any digit has."""
    points = rng.uniform(0, DIGIT_BOX_SIZE, (rng.integers(8, 20), 2))
    return [Stroke(_round_corners(points) if rng.random() < 0.5 else points)]


def position_after(first: Strokes, second: Strokes, rng: np.random.Generator) -> Strokes:
    """Return the digit `second`, scaled and moved to a plausible position after the digit `first`."""
    left = BoundingBox.from_strokes(first)
    right = BoundingBox.from_strokes(second)
    scale = rng.uniform(*PAIR_SCALE_RANGE) * max(left.height, left.width) / max(right.height, right.width, 1.0)
    # A narrow digit such as 1 must not disappear inside its neighbor.
    min_gap = 0.15 * left.height - min(left.width, right.width * scale) / 2
    gap = max(rng.uniform(*PAIR_GAP_RANGE) * left.height, min_gap)
    center_y = (left.top + left.bottom) / 2 + rng.normal(0, PAIR_VERTICAL_DEVIATION * left.height)
    shift = np.array([left.right + gap - right.left * scale, center_y - (right.top + right.bottom) / 2 * scale])
    return [Stroke(stroke.points * scale + shift) for stroke in second]


def compose_digit_pair(first: Strokes, second: Strokes, rng: np.random.Generator) -> Strokes:
    """Return two digits as an incorrect segmentation would group them."""
    second = position_after(first, second, rng)
    if rng.random() < JOINED_PAIR_PROBABILITY:
        return [*first[:-1], Stroke(np.vstack([first[-1].points, second[0].points])), *second[1:]]
    if len(second) > 1 and rng.random() < PARTIAL_PAIR_PROBABILITY:
        return [*first, max(second, key=lambda stroke: stroke.length)]
    return [*first, *second]
