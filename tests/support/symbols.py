"""Synthetic symbols, and collections, images and zips of them."""

import zipfile
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw

from nbgui.digits.collections.collection import Collection, Drawing, rasterize_symbol
from nbgui.digits.rasterization import Stroke

ANGLES = np.linspace(0, 2 * np.pi, 13)
SHAPES = {  # strokes in a unit square, with y downwards
    "ring": [np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]) / 2 + 0.5],
    "peak": [[(0, 1), (0.5, 0), (1, 1), (0, 1)]],
    "cross": [[(0, 0), (1, 1)], [(1, 0), (0, 1)]],
    "zigzag": [[(0, 0), (1, 0), (0, 1), (1, 1)]],
}


def make_shape_strokes(shape, seed=0):
    rng = np.random.default_rng([seed, len(shape), ord(shape[0])])
    return [np.array(stroke) + rng.normal(0, 0.04, (len(stroke), 2)) for stroke in SHAPES[shape]]


def make_shape_image(shape, seed=0):
    return rasterize_symbol([Stroke(4 + 20 * stroke) for stroke in make_shape_strokes(shape, seed)])


def make_shape_drawing(shape, seed=0, label=None, author=""):
    return Drawing.from_image(make_shape_image(shape, seed), label or shape)._replace(author=author)


def make_collection(drawings, name="Shapes", **fields):
    empty_collection = Collection(name, **fields)
    return empty_collection.apply_change(empty_collection.plan_addition(drawings))


def make_shape_collection(seeds=range(3), names=("ring", "peak", "cross"), **fields):
    return make_collection([make_shape_drawing(shape, seed) for shape in names for seed in seeds], **fields)


def make_shape_png(shape, seed=0):
    """Encode a shape in black on white, as a paint program does."""
    image = Image.new("RGB", (120, 120), "white")
    for stroke in make_shape_strokes(shape, seed):
        ImageDraw.Draw(image).line((20 + 80 * stroke).ravel().tolist(), "black", 4)
    buffer = BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()


def write_shape_images(directory, seeds=range(2), names=("ring", "peak", "cross")):
    for shape in names:
        (directory / shape).mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            (directory / shape / f"{seed}.png").write_bytes(make_shape_png(shape, seed))
    return directory


def write_shape_tree(directory, shapes_by_path, image_count=3):
    """Write different images of the given shape to each relative path."""
    for path_index, (path, shape) in enumerate(shapes_by_path.items()):
        (directory / path).mkdir(parents=True, exist_ok=True)
        for index in range(image_count):
            (directory / path / f"{index}.png").write_bytes(make_shape_png(shape, image_count * path_index + index))
    return directory


def make_zip(contents_by_name, compression=zipfile.ZIP_STORED):
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in contents_by_name.items():
            archive.writestr(name, content)
    return buffer.getvalue()
