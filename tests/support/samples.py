"""Inputs that several tests share."""

import os
import struct
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from nbgui.digits.datasets import MNIST
from nbgui.digits.persistence import resolve_model
from nbgui.digits.rasterization import Stroke
from nbgui.paths import get_resource_path

PROJECT_ROOT = Path(__file__).parents[2]
IRIS_PATH, PENGUINS_PATH = get_resource_path("iris.csv"), get_resource_path("penguins.csv")
load_shipped_model, load_mnist_test = cache(resolve_model), cache(MNIST.load_test)


def make_arc(x, y, x_radius, y_radius, start, stop):
    angles = np.radians(np.linspace(start, stop, 14))
    return list(zip(x + x_radius * np.cos(angles), y + y_radius * np.sin(angles), strict=True))


# Synthetic digits, as strokes in a unit square with y downwards.
DIGIT_STROKES = {
    "0": [make_arc(0.5, 0.5, 0.32, 0.5, -90, -450)],
    "1": [[(0.5, 0), (0.48, 1)]],
    "2": [[*make_arc(0.5, 0.28, 0.3, 0.28, -170, 30), (0.15, 1), (0.9, 1)]],
    "3": [[*make_arc(0.45, 0.24, 0.3, 0.24, -150, 90), *make_arc(0.45, 0.74, 0.34, 0.26, -90, 150)]],
    "4": [[(0.28, 0), (0.15, 0.58), (0.9, 0.58)], [(0.7, 0.05), (0.68, 1)]],
    "5": [[(0.85, 0), (0.28, 0), (0.22, 0.45), *make_arc(0.45, 0.7, 0.36, 0.3, -110, 150)]],
    "6": [[(0.7, 0), (0.4, 0.22), *make_arc(0.5, 0.73, 0.29, 0.27, 190, -170)]],
    "7": [[(0.12, 0), (0.88, 0), (0.4, 1)]],
    "8": [make_arc(0.5, 0.23, 0.24, 0.23, 90, 450), make_arc(0.5, 0.73, 0.29, 0.27, -90, 270)],
    "9": [[*make_arc(0.48, 0.25, 0.27, 0.25, 0, -360), (0.68, 1)]],
}


def make_digit_strokes(digit, size=18, left=5, top=5):
    return [Stroke(np.array(stroke) * size + (left, top)) for stroke in DIGIT_STROKES[digit]]


def make_number_strokes(text, step=0.95):
    """Return the strokes of digits side by side x_radius the canvas, `step` of their height apart."""
    size = min(18, 26 / (len(text) * step))
    return [
        stroke
        for index, digit in enumerate(text)
        for stroke in make_digit_strokes(digit, size, 1 + index * step * size, 14 - size / 2)
    ]


def make_unipen_text(writers=5):
    lines = []
    for writer in range(writers):
        for digit, strokes in DIGIT_STROKES.items():
            lines += [f'.SEGMENT DIGIT 0 ? "{digit}"', f".COMMENT {digit} {writer} 1"]
            for stroke in strokes:
                points = [f" {round(x * (200 + 9 * writer))} {round(300 - y * 200)}" for x, y in stroke]
                lines += [".PEN_DOWN", *points, ".PEN_UP", ".DT 100"]
    return "\n".join(lines) + "\n"


def encode_idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.astype("u1").tobytes()


def make_idx_files(count=300):
    """Return the contents of a small data set, by file name."""
    images, labels = load_mnist_test().pixels * 200, load_mnist_test().labels
    parts = {"train": slice(count), "t10k": slice(count, count + 100)}
    return {
        f"{part}-{kind}-ubyte": encode_idx(array[row_slice])
        for part, row_slice in parts.items()
        for kind, array in (("images-idx3", images), ("labels-idx1", labels))
    }


def write_idx_directory(directory, count=300):
    directory.mkdir(parents=True, exist_ok=True)
    for name, content in make_idx_files(count).items():
        (directory / name).write_bytes(content)
    return directory


def require_dependency(is_present, name):
    """Skip a test if a program or library is missing, except in CI, which installs them all."""
    if not is_present:
        (pytest.fail if os.environ.get("NBGUI_ALL_TESTS") else pytest.skip)(f"needs {name}")
