"""The trajectory model: a Bernoulli mixture over the direction and order of a digit's pen strokes.

An image discards how a digit was drawn, yet that is often what separates a 2 from a 7, or a 6 from an 8. The trajectory
is treated as one more feature that is independent of the image given the class, so it adds one term to each class.
"""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from nbgui.bayes.arrays import Array, BoolArray, FloatArray
from nbgui.bayes.explanation import Explanation
from nbgui.bayes.mixture import BernoulliMixture, TunedBernoulli
from nbgui.bayes.posterior import compute_log_posterior
from nbgui.digits.inference import ImagePrediction
from nbgui.digits.rasterization import Strokes, remove_specks
from nbgui.paths import get_resource_path, write_atomically

TRAJECTORY_FILE_NAME = "trajectory.npz"
TRAJECTORY_VERSION = 1
POINT_COUNT = 49  # evenly spaced along the trajectory, including its movements with the pen lifted
TIME_STEP_COUNT = 12
MIN_ASPECT = 0.5  # a narrower digit is not stretched to full width
POSITION_THRESHOLDS = np.linspace(-0.36, 0.36, 5)
DIRECTIONS = np.exp(2j * np.pi * np.arange(8) / 8)
MIN_DIRECTION_COSINE = 0.6
MIN_TURN = 0.3  # radians between time steps
GRID_POSITIONS = np.linspace(-0.44, 0.44, 5)
POOLING_DEVIATION = 0.15
MIN_POOLED_LENGTH = 0.04

ALPHA = 0.5
COMPONENT_TEMPERATURE = 16.0
# The image and the trajectory are not really independent, so each gets only a part of its weight.
IMAGE_WEIGHT = 0.55
TRAJECTORY_WEIGHT = 0.4
MIN_TERM = -4.0  # so that an unusual stroke order cannot overrule a clear image
TRAJECTORY_TERM = "pen direction"


def compute_trajectory_terms(strokes: Strokes) -> FloatArray:
    """Return each digit's term for the trajectory of pen `strokes`."""
    mixture = load_trajectory_model()
    component_joint = mixture.compute_component_joint(extract_trajectory_features(strokes)[None])
    (log_posterior,) = compute_log_posterior(mixture.compute_class_joint(component_joint))
    return np.asarray(np.maximum(TRAJECTORY_WEIGHT * log_posterior, MIN_TERM))


def add_trajectory_terms(prediction: ImagePrediction, terms: FloatArray) -> ImagePrediction:
    """Return the `prediction` of a drawing's image, combined with the `terms` of its trajectory."""
    image_explanation = prediction.explanation
    explanation = Explanation(
        image_explanation.classes,
        (*image_explanation.names, TRAJECTORY_TERM),
        IMAGE_WEIGHT * image_explanation.log_prior,
        np.column_stack([IMAGE_WEIGHT * image_explanation.terms, terms]),
    )
    return replace(prediction, explanation=explanation, temperature=prediction.temperature / IMAGE_WEIGHT)


def extract_trajectory_features(strokes: Strokes) -> BoolArray:
    """Return the binary features of one symbol's pen `strokes`, which must be in the order in which they were drawn."""
    points, is_pen_down = _resample_trajectory(strokes)
    steps = np.diff(points)

    # At each time step: the position, the direction, whether the pen turns, and whether it is lifted.
    stride = len(steps) // TIME_STEP_COUNT
    positions = points[::stride]
    headings = np.exp(1j * np.angle(np.diff(positions)))
    turns = np.angle(headings[1:] / headings[:-1])
    temporal_features = [
        positions.real[:, None] > POSITION_THRESHOLDS,
        positions.imag[:, None] > POSITION_THRESHOLDS,
        (headings[:, None] / DIRECTIONS).real > MIN_DIRECTION_COSINE,
        turns > MIN_TURN,
        turns < -MIN_TURN,
        ~is_pen_down.reshape(TIME_STEP_COUNT, stride).all(axis=1),
    ]

    # In each cell of a grid, at any time: whether the pen passes in each direction, and the same while lifted.
    centers = points[:-1] + steps / 2
    weights_x, weights_y = (
        np.exp(-0.5 * ((axis[:, None] - GRID_POSITIONS) / POOLING_DEVIATION) ** 2)
        for axis in (centers.real, centers.imag)
    )
    cell_weights = (weights_y[:, :, None] * weights_x[:, None, :]).reshape(len(steps), -1)
    rotated = steps[:, None] / DIRECTIONS
    lengths = np.maximum(rotated.real - np.abs(rotated.imag), 0)
    spatial_features = [
        lengths[is_pen_down].T @ cell_weights[is_pen_down] > MIN_POOLED_LENGTH,
        lengths[~is_pen_down].T @ cell_weights[~is_pen_down, ::2] > MIN_POOLED_LENGTH,
    ]
    return np.concatenate([features.ravel() for features in (*temporal_features, *spatial_features)])


def _resample_trajectory(strokes: Strokes) -> tuple[Array, BoolArray]:
    """Return `POINT_COUNT` complex points in a unit square about 0, and whether the pen is down between each two."""
    body = remove_specks(strokes)
    paths = [stroke.points for stroke in strokes if stroke in body]
    coordinates = np.concatenate(paths)
    minimum = coordinates.min(axis=0)
    size = coordinates.max(axis=0) - minimum
    x, y = ((coordinates - minimum - size / 2) / np.maximum(size, max(MIN_ASPECT * size.max(), 1e-9))).T
    points = x + 1j * y
    arc_lengths = np.concatenate([[0], np.abs(np.diff(points)).cumsum()])
    positions = np.linspace(0, arc_lengths[-1], POINT_COUNT)
    stroke_indices = np.repeat(np.arange(len(paths)), [len(path) for path in paths])
    is_pen_down = np.interp((positions[1:] + positions[:-1]) / 2, arc_lengths, stroke_indices) % 1 == 0
    return np.interp(positions, arc_lengths, points), is_pen_down


def save_trajectory_model(mixture: BernoulliMixture, path: Path) -> None:
    """Write a tuned `mixture` to a NumPy archive."""
    components = mixture.components
    assert isinstance(components, TunedBernoulli)
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(
            file,
            version=TRAJECTORY_VERSION,
            feature_counts=components.feature_counts.astype(np.min_scalar_type(components.sample_counts.max())),
            sample_counts=components.sample_counts,
            shifts=components.shifts,
            component_classes=mixture.component_classes,
            weights=mixture.weights,
        )


@cache
def load_trajectory_model() -> BernoulliMixture:
    """Return the shipped trajectory model."""
    with np.load(get_resource_path(TRAJECTORY_FILE_NAME)) as archive:
        counts = archive["feature_counts"], archive["sample_counts"]
        components = TunedBernoulli(*counts, ALPHA, np.float32, shifts=archive["shifts"])
        return BernoulliMixture(components, archive["component_classes"], archive["weights"], COMPONENT_TEMPERATURE)
