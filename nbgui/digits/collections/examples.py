"""Synthetic drawings of a circle, a triangle and a heart, for the example collection."""

import numpy as np

from nbgui.digits.rasterization import IMAGE_SIZE, Stroke

RADIUS = 9  # cells
SKEW_DEVIATION = 0.09
WAVE_AMPLITUDE = 0.06

_ANGLES = np.linspace(0, 2 * np.pi, 49)
_HEART_Y = 13 * np.cos(_ANGLES) - 5 * np.cos(2 * _ANGLES) - 2 * np.cos(3 * _ANGLES) - np.cos(4 * _ANGLES)
OUTLINES = {  # coordinates from -1 to 1, with y downwards
    "circle": np.column_stack([np.sin(_ANGLES), -np.cos(_ANGLES)]),
    "triangle": Stroke(np.array([[0, -0.9], [1, 0.9], [-1, 0.9], [0, -0.9]])).resample_points(0.05),
    "heart": np.column_stack([np.sin(_ANGLES) ** 3, -(_HEART_Y + 2.5) / 15]),
}


def make_example_strokes(shape: str, seed: int) -> tuple[Stroke, ...]:
    """Draw one of `OUTLINES` at the center of the canvas, with a random distortion that depends on `seed`."""
    rng = np.random.default_rng([seed, list(OUTLINES).index(shape)])
    outline = OUTLINES[shape]
    waves = np.sin(outline @ rng.normal(0, 2, (2, 2)) + rng.uniform(0, 2 * np.pi, 2))
    points = (outline + WAVE_AMPLITUDE * waves) @ (np.eye(2) + rng.normal(0, SKEW_DEVIATION, (2, 2)))
    return (Stroke(IMAGE_SIZE / 2 + RADIUS * points),)
