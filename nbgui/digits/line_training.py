"""Rebuild the shipped trajectory and layout models: `python -m nbgui.digits.line_training PEN_FILE... -o DIRECTORY`."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from nbgui.bayes.arrays import BoolArray, IntArray, make_slices
from nbgui.bayes.bernoulli import Bernoulli
from nbgui.bayes.mixture import BernoulliMixture, TunedBernoulli, fit_components, tune_mixture
from nbgui.digits.augmentation import simulate_mouse_input, simulate_writer_variation
from nbgui.digits.config import DEFAULT_MODEL_NAME
from nbgui.digits.datasets import DIGIT_CLASSES
from nbgui.digits.layout import LAYOUT_FILE_NAME, save_layout_models
from nbgui.digits.layout_training import train_layout_models
from nbgui.digits.persistence import resolve_model
from nbgui.digits.rasterization import Stroke, Strokes
from nbgui.digits.stroke_files import PenSample, read_pen_file
from nbgui.digits.training import LEARNING_RATE, MIN_SAMPLES_PER_COMPONENT, TUNING_BATCH_SIZE
from nbgui.digits.trajectory import (
    ALPHA,
    COMPONENT_TEMPERATURE,
    TRAJECTORY_FILE_NAME,
    extract_trajectory_features,
    save_trajectory_model,
)

COPY_COUNT = 7  # of each digit; all but the first are distorted
SHUFFLE_PROBABILITY = 0.1  # of a copy's strokes in a random order
REVERSAL_PROBABILITY = 0.03  # of a stroke drawn from its other end
MAX_COMPONENTS = 60
MAX_CLUSTERED_SAMPLES = 6000  # per class
EPOCH_COUNT = 3


def extract_augmented_trajectories(digits: Sequence[PenSample], rng: np.random.Generator) -> tuple[BoolArray, IntArray]:
    """Return the trajectory features and the classes of `digits`, followed by those of their distorted copies."""
    features = [
        extract_trajectory_features(_distort_trajectory(sample.strokes, rng) if copy_index else sample.strokes)
        for copy_index in range(COPY_COUNT)
        for sample in digits
    ]
    return np.array(features), np.tile([int(sample.label) for sample in digits], COPY_COUNT)


def _distort_trajectory(strokes: Strokes, rng: np.random.Generator) -> Strokes:
    if rng.random() < SHUFFLE_PROBABILITY:
        strokes = [strokes[index] for index in rng.permutation(len(strokes)).tolist()]
    strokes = [Stroke(stroke.points[::-1]) if rng.random() < REVERSAL_PROBABILITY else stroke for stroke in strokes]
    return simulate_mouse_input(simulate_writer_variation(strokes, rng), rng)


def fit_trajectory_model(X: BoolArray, y: IntArray, rng: np.random.Generator) -> BernoulliMixture:
    """Cluster each digit's rows of `X` into components, and tune them discriminatively."""
    clusters = []
    for class_index in range(len(DIGIT_CLASSES)):
        rows = rng.permutation(X[y == class_index])[:MAX_CLUSTERED_SAMPLES]
        component_count = int(np.clip(len(rows) // MIN_SAMPLES_PER_COMPONENT, 1, MAX_COMPONENTS))
        clusters.append(fit_components(rows, component_count, rng))
    feature_counts = np.vstack([cluster.feature_counts for cluster in clusters])
    sample_counts = np.concatenate([cluster.sample_counts for cluster in clusters])
    classes = np.repeat(np.arange(len(clusters)), [len(cluster.sample_counts) for cluster in clusters])

    def iterate_batches() -> Iterator[tuple[BoolArray, IntArray, float]]:
        order = np.concatenate([rng.permutation(len(y)) for _ in range(EPOCH_COUNT)])
        for batch in make_slices(len(order), TUNING_BATCH_SIZE):
            yield X[order[batch]], y[order[batch]], LEARNING_RATE * (1 - batch.start / len(order))

    counted = Bernoulli(feature_counts, sample_counts, ALPHA)
    mixture = BernoulliMixture(counted, classes, sample_counts / sample_counts.sum(), COMPONENT_TEMPERATURE)
    shifts, weights = tune_mixture(mixture, iterate_batches())
    tuned = TunedBernoulli(feature_counts, sample_counts, ALPHA, shifts=shifts)
    return BernoulliMixture(tuned, classes, weights, COMPONENT_TEMPERATURE)


def rebuild_line_models(pen_paths: Sequence[Path], output_directory: Path) -> None:
    """Train both models on the files at `pen_paths`, and write them to `output_directory`."""
    samples = [sample for path in pen_paths for sample in read_pen_file(path)]
    output_directory.mkdir(parents=True, exist_ok=True)
    layout_models = train_layout_models(resolve_model(DEFAULT_MODEL_NAME), samples)
    save_layout_models(*layout_models, output_directory / LAYOUT_FILE_NAME)
    digits = [sample for sample in samples if sample.label in DIGIT_CLASSES]
    X, y = extract_augmented_trajectories(digits, np.random.default_rng(0))
    save_trajectory_model(fit_trajectory_model(X, y, np.random.default_rng(0)), output_directory / TRAJECTORY_FILE_NAME)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pen_paths", nargs="+", type=Path, metavar="PEN_FILE")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIRECTORY")
    options = parser.parse_args()
    rebuild_line_models(options.pen_paths, options.output)
