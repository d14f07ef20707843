"""Synthesize labeled lines for training the layout model, from real digits and generated punctuation.

Lengths are fractions of the digit height, with y from 0 at the top of the digits to 1 at the baseline.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from nbgui.bayes.arrays import BoolArray, FloatArray
from nbgui.digits.alignment import warp_images
from nbgui.digits.augmentation import simulate_mouse_input, simulate_writer_variation
from nbgui.digits.datasets import DIGIT_CLASSES, MNIST
from nbgui.digits.rasterization import (
    DIGIT_BOX_SIZE,
    SUPERSAMPLING,
    Stroke,
    Strokes,
    convert_mask_to_stroke,
    erase_strokes,
)
from nbgui.digits.segmentation import estimate_line_height
from nbgui.digits.stroke_files import PenSample

type Paths = list[FloatArray]

# In a pattern, "d" is one digit and "n" is one to three.
PATTERN_WEIGHTS = {
    "d": 26,
    "dn": 12,
    "ddnn": 5,
    "n.n": 12,
    "n,n": 12,
    "-n": 7,
    "-n.n": 2,
    "-n,n": 2,
    "n/n": 4,
    "n/dd/dd": 1,
    "n:dd": 3,
    "n-n": 2,
    "n n": 6,
    "n n n": 0.5,
    "n -n": 1,
    "n.n n,n": 1,
    "d,ddd.dd": 1,
    ".n": 1.5,
    "-.n": 0.2,
    "n.": 3,
    "n,": 0.4,
    "n-": 0.2,
    "n/": 0.1,
    "n:": 0.3,
}
DIGIT_WEIGHTS = np.array([2, 2, 1, 1, 1.2, 1.3, 1, 1.1, 1, 1])
DISTORTION_PROBABILITY = 0.4
SPREAD_PROBABILITY = 0.4  # of a long whole number with evenly wide gaps, as on a sheet of samples
SPECK_PROBABILITY = 0.1
DUST_PROBABILITY = 0.1  # of dots thinner than the pen in a rendered line
SHUFFLE_PROBABILITY = 0.04  # of strokes in a random order
LIGATURE_PROBABILITY = 0.025  # of two neighboring digits written without lifting the pen
BREAK_PROBABILITY = 0.12  # of gaps in the strokes of a rendered line
RENDERED_DIGIT_HEIGHT = 88  # pixels
RENDERED_MARGIN = 6.0  # cells


@dataclass(frozen=True)
class _Style:
    """What stays constant along one synthetic line."""

    gap: float
    min_width: float  # a narrower digit is padded on both sides
    size_deviation: float
    is_distorted: bool


def synthesize_lines(digits: Sequence[PenSample], count: int, rng: np.random.Generator) -> Iterator[PenSample]:
    """Yield `count` lines, each composed of one writer's `digits` where that writer has them."""
    samples_by_key: dict[tuple[str | None, str], list[PenSample]] = defaultdict(list)
    for sample in digits:
        samples_by_key[sample.writer, sample.label].append(sample)
        samples_by_key[None, sample.label].append(sample)
    writers = sorted({sample.writer for sample in digits})
    for _ in range(count):
        writer = writers[rng.integers(len(writers))]
        text = _generate_text(rng)
        choices = [samples_by_key.get((writer, label)) or samples_by_key.get((None, label)) for label in text]
        samples = [options[rng.integers(len(options))] if options else None for options in choices]
        yield PenSample(text, writer, _compose_line(text, samples, rng))


def _generate_text(rng: np.random.Generator) -> str:
    weights = np.array(list(PATTERN_WEIGHTS.values()))
    pattern = str(rng.choice(list(PATTERN_WEIGHTS), p=weights / weights.sum()))
    pattern = "".join("d" * rng.choice([1, 1, 1, 2, 2, 3]) if code == "n" else code for code in pattern)
    probabilities = DIGIT_WEIGHTS / DIGIT_WEIGHTS.sum()
    return "".join(rng.choice(DIGIT_CLASSES, p=probabilities) if code == "d" else code for code in pattern)


def _compose_line(text: str, samples: Sequence[PenSample | None], rng: np.random.Generator) -> Strokes:
    is_spread = text.isdecimal() and len(text) > 2 and rng.random() < SPREAD_PROBABILITY
    style = _Style(
        gap=rng.uniform(0.7, 2.2) if is_spread else min(rng.gamma(3, 0.09), 0.8),
        min_width=rng.uniform(0, 0.7),
        size_deviation=rng.uniform(0.05, 0.2),
        is_distorted=rng.random() < DISTORTION_PROBABILITY,
    )
    paths: Paths = []
    right = 0.0
    for index, (label, sample) in enumerate(zip(text, samples, strict=True)):
        if label == " ":
            right += 0.6 + style.gap / 2 + rng.exponential(0.7)
            continue
        symbol = _scale_digit(sample, style, rng) if sample else _generate_punctuation(label, rng)
        x = np.concatenate(symbol)[:, 0]
        neighbors = text[max(index - 1, 0) : index + 1]
        gap = max(rng.normal(style.gap, 0.06 + style.gap / 5), -0.1)
        if "/" in neighbors:
            gap += rng.uniform(-0.35, 0.15)
        elif not neighbors.isdecimal():
            gap += rng.normal(0, 0.1)
        padding = max(style.min_width - np.ptp(x), 0) / 2 if sample else 0
        symbol = [path + np.array([right + gap + padding - x.min(), 0]) for path in symbol]
        right += gap + np.ptp(x) + 2 * padding
        if index and neighbors.isdecimal() and rng.random() < LIGATURE_PROBABILITY:
            symbol[0] = np.vstack([paths.pop(), symbol[0]])
        paths += symbol
    if rng.random() < SHUFFLE_PROBABILITY:
        paths = [paths[index] for index in rng.permutation(len(paths)).tolist()]
    return [Stroke(path * DIGIT_BOX_SIZE) for path in paths]


def _scale_digit(sample: PenSample, style: _Style, rng: np.random.Generator) -> Paths:
    strokes = sample.strokes
    if style.is_distorted:
        strokes = (simulate_writer_variation if rng.random() < 0.5 else simulate_mouse_input)(strokes, rng)
    points = np.concatenate([stroke.points for stroke in strokes])
    width, height = np.ptp(points, axis=0)
    size = rng.lognormal(0, style.size_deviation)
    if sample.label == "0" and rng.random() < 0.4:
        size *= rng.uniform(0.55, 1)
    scale = size / max(height, width / 1.3, 1e-6)
    # A digit of another size shares its neighbors' baseline, their top, or something between.
    top = (1 - height * scale) * rng.uniform(0.2, 1) + rng.normal(0, style.size_deviation / 2)
    return [(stroke.points - points.min(axis=0)) * scale + (0, top) for stroke in strokes]


def _generate_punctuation(label: str, rng: np.random.Generator) -> Paths:
    match label:
        case ".":
            y = rng.uniform(0.45, 0.85) if rng.random() < 0.07 else rng.normal(0.93, 0.1)
            return [_generate_dot(rng) + np.array([0.0, y])]
        case ",":
            length = np.clip(rng.lognormal(-0.85, 0.35), 0.18, 1.0)
            path = _generate_curve(length, rng.normal(110, 16), rng.normal(0.1, 0.12), rng)
            return [path + np.array([0, rng.normal(0.9, 0.12) - length * rng.uniform(0, 0.45)])]
        case "-":
            length = np.clip(rng.lognormal(-0.55, 0.4), 0.2, 1.6)
            path = _generate_curve(length, rng.normal(-3, 7), rng.normal(0, 0.04), rng)
            return [path + np.array([0, rng.normal(0.55, 0.14)])]
        case "/":
            path = _generate_curve(rng.uniform(1.25, 2.2), rng.normal(113, 10), rng.normal(0, 0.025), rng)
            return [path + np.array([0, rng.normal(0.55, 0.12) - path[:, 1].mean()])]
        case _:
            scale = rng.uniform(0.8, 1.6)
            upper = _generate_dot(rng) * scale + np.array([rng.normal(0.03, 0.06), rng.normal(0.3, 0.1)])
            return [upper, _generate_dot(rng) * scale + np.array([0, rng.normal(0.8, 0.1)])]


def _generate_dot(rng: np.random.Generator) -> FloatArray:
    """Return a click, a short dash or a small loop."""
    kind = rng.random()
    if kind < 0.35:
        return np.zeros((1, 2))
    if kind < 0.8:
        return _generate_curve(rng.uniform(0.01, 0.17), rng.uniform(0, 360), rng.normal(0, 0.2), rng)
    angles = np.linspace(0, rng.uniform(5, 14), 16) + rng.uniform(0, 2 * np.pi)
    return np.asarray(np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(0.02, 0.1, 2))


def _generate_curve(length: float, degrees: float, bulge: float, rng: np.random.Generator) -> FloatArray:
    """Return a parabolic arc from the origin, at `degrees` clockwise from the right, sometimes with a hook."""
    along = np.linspace(0, 1, 9)
    points = along - 4j * bulge * along * (1 - along) + rng.normal(0, 0.008, 9) * 1j
    points *= length * np.exp(1j * np.radians(degrees))
    if rng.random() < 0.2:
        hook = complex(*rng.normal(0, 0.06 * min(2 * length, 1), 2))
        points = np.r_[hook, points] if rng.random() < 0.5 else np.r_[points, points[-1] + hook]
    return np.column_stack([points.real, points.imag])


def perturb_line(strokes: Strokes, rng: np.random.Generator) -> Strokes:
    """Return `strokes` at the standard digit height with another width, slant and slope, sometimes with specks."""
    transform = np.array([[rng.lognormal(0, 0.12), rng.normal(0, 0.035)], [rng.normal(-0.02, 0.12), 1]])
    transform *= DIGIT_BOX_SIZE / estimate_line_height(strokes)
    perturbed = [Stroke(stroke.points @ transform) for stroke in strokes]
    if rng.random() < SPECK_PROBABILITY:
        points = np.concatenate([stroke.points for stroke in perturbed])
        for _ in range(rng.geometric(0.75)):
            margin = DIGIT_BOX_SIZE * rng.uniform(0.3, 1.2)
            position = rng.uniform(points.min(axis=0) - margin, points.max(axis=0) + margin)
            speck = Stroke(_generate_dot(rng) * DIGIT_BOX_SIZE * rng.uniform(0.3, 1) + position)
            perturbed.insert(rng.integers(len(perturbed) + 1), speck)
    return perturbed


def render_components(strokes: Strokes, rng: np.random.Generator) -> Strokes:
    """Draw `strokes` with a pen of random width, and return the image's connected components."""
    pen_width = np.clip(rng.lognormal(0.45, 0.4), 0.6, 3.5)  # cells
    if rng.random() < BREAK_PROBABILITY:
        for _ in range(rng.integers(1, 4)):
            points = max(strokes, key=lambda stroke: stroke.length * rng.random()).resample_points(1)
            eraser = Stroke(points[[rng.integers(len(points))]])
            strokes = erase_strokes(strokes, eraser, pen_width / 2 + rng.uniform(0.2, 1)) or strokes
    scale = RENDERED_DIGIT_HEIGHT / DIGIT_BOX_SIZE
    points = np.concatenate([stroke.points for stroke in strokes])
    origin = points.min(axis=0) - RENDERED_MARGIN
    width, height = np.asarray((points.max(axis=0) + RENDERED_MARGIN - origin) * scale)
    image = Image.new("1", (int(width) + 1, int(height) + 1))
    draw = ImageDraw.Draw(image)
    for stroke in strokes:
        path = ((stroke.points - origin) * scale).tolist()
        draw.line([*path, path[-1]], fill=1, width=round(pen_width * scale), joint="curve")
        for end in (path[0], path[-1]):
            draw.circle(end, pen_width * scale / 2 - 0.5, fill=1)
    if rng.random() < DUST_PROBABILITY:
        for x, y in rng.uniform(0, image.size, (rng.integers(1, 4), 2)):
            draw.circle((x, y), pen_width * scale * rng.uniform(0.1, 0.35), fill=1)
    return _find_components(np.asarray(image), scale)


def sample_mnist_components(count: int, rng: np.random.Generator) -> Iterator[PenSample]:
    """Yield `count` warped and enlarged MNIST training images, which are thicker and loopier than pen digits."""
    train = MNIST.load_train()
    indices = rng.choice(len(train.labels), count, replace=False)
    for image, label in zip(warp_images(train.pixels[indices], rng), train.labels[indices], strict=True):
        mask = ndimage.zoom(image, SUPERSAMPLING, order=1) > rng.uniform(0.15, 0.7)
        if components := _find_components(mask, SUPERSAMPLING):
            yield PenSample(str(label), "", components)


def _find_components(mask: BoolArray, scale: float) -> Strokes:
    """Return the connected components of `mask`, which has `scale` pixels per cell."""
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    components = []
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        component = convert_mask_to_stroke(labels[rows, columns] == label, 1 / scale)
        components.append(Stroke(component.points + np.array([columns.start, rows.start]) / scale, component.width))
    return components
