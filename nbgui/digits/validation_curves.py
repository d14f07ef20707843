"""Accuracy and log loss as functions of the smoothing and the training size, on held-out training images."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from nbgui.bayes.arrays import BoolArray, FloatArray, IntArray, compute_log, make_slices
from nbgui.bayes.bernoulli import Bernoulli, count_features
from nbgui.bayes.evaluation import Evaluation
from nbgui.bayes.posterior import compute_log_posterior
from nbgui.digits.config import TrainingConfig
from nbgui.digits.datasets import ImageDataset
from nbgui.errors import UserError
from nbgui.progress import ProgressCallback, ignore_progress, scale_progress

ALPHAS = (0, 0.001, 0.01, 0.03, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 100, 300, 1000)
TRAINING_SIZES = (10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 40_000)
SMALL_TRAINING_SIZES = (100, 1000)  # shown beside the largest
VALIDATION_INTERVAL = 5  # one image in this many is held out
MAX_VALIDATION_COUNT = 3000
MAX_PREPROCESSED_COUNT = 20_000  # training images, if each needs alignment or edge extraction
MIN_IMAGES_PER_CLASS = 5  # with fewer, the curves show mostly sampling noise
BATCH_SIZE = 500


@dataclass(frozen=True, eq=False)
class ValidationCurves:
    """Scores of models with one component per class. Each array has shape (len(training_sizes), len(ALPHAS))."""

    validation_count: int
    training_sizes: tuple[int, ...]
    accuracy: FloatArray
    log_loss: FloatArray
    zero_probability_counts: IntArray  # validation images whose true class has probability 0

    def select_smoothing_curves(self, scores: FloatArray) -> dict[str, FloatArray]:
        """Return named curves of `scores` over `ALPHAS`, for the largest training size and the small ones."""
        return {
            f"{size:,} images": scores[index]
            for index, size in reversed(list(enumerate(self.training_sizes)))
            if size in (*SMALL_TRAINING_SIZES, self.training_sizes[-1])
        }

    def select_learning_curves(self, scores: FloatArray, alpha: float) -> dict[str, FloatArray]:
        """Return named curves of `scores` over `training_sizes`: nearest to `alpha` (1 if it is 0), and unsmoothed."""
        index = 1 + int(np.abs(np.subtract(ALPHAS[1:], alpha or 1)).argmin())
        return {f"α = {ALPHAS[index]:g}": scores[:, index], "α = 0": scores[:, 0]}

    @property
    def smoothing_summary(self) -> str:
        """A description of what training without smoothing costs on this data set."""
        index = int(np.abs(np.subtract(self.training_sizes, SMALL_TRAINING_SIZES[0])).argmin())
        text = (
            f"From {self.training_sizes[index]:,} images, the accuracy is {self.accuracy[index, 0]:.0%} with α = 0 "
            f"and {self.accuracy[index, ALPHAS.index(1)]:.0%} with α = 1."
        )
        if zero_count := self.zero_probability_counts[-1, 0]:
            text += (
                f" Even from {self.training_sizes[-1]:,}, α = 0 gives the true class probability 0 for {zero_count:,} "
                f"of {self.validation_count:,} images, so its log loss would be infinite without clipping."
            )
        return text

    def describe_method(self, config: TrainingConfig) -> str:
        """Return a sentence on how the curves were measured, and how that differs from a model with `config`."""
        difference = "" if config.is_textbook else ", with one template per class and no calibration"
        if config.has_parents:
            difference = ", without pixel parents"
        return f"On {self.validation_count:,} held-out training images{difference}."


def get_feature_config(config: TrainingConfig) -> TrainingConfig:
    """Return `config` with defaults for the settings that the curves do not depend on."""
    return replace(
        config,
        alpha=1.0,
        max_components=1,
        warp_count=0,
        pen_copy_count=0,
        max_images=None,
        epoch_count=0,
        seed=0,
        parents="none",
    )


def compute_validation_curves(
    config: TrainingConfig, dataset: ImageDataset, progress: ProgressCallback = ignore_progress
) -> ValidationCurves:
    """Evaluate every combination of `ALPHAS` and training size. The test images of `dataset` are not used."""
    config = get_feature_config(config)
    source = dataset.load_train()
    images = source.binarize_pixels(config.threshold)
    labels = source.labels
    class_count = len(dataset.classes)
    validation_count = min((len(labels) - class_count) // VALIDATION_INTERVAL, MAX_VALIDATION_COUNT)
    if not validation_count:
        minimum = class_count + VALIDATION_INTERVAL
        raise UserError(f"Validation curves need at least {minimum} training images, got {len(labels)}.")
    max_size = len(labels) - validation_count
    if not config.is_textbook:
        max_size = min(max_size, MAX_PREPROCESSED_COUNT)
    sizes = (*(size for size in TRAINING_SIZES if MIN_IMAGES_PER_CLASS * class_count <= size < max_size), max_size)
    order = order_validation_last(labels, validation_count)

    def extract_features(indices: IntArray) -> BoolArray:
        return config.extract_features(config.preprocess_images(images[indices]))[:, config.scored_slice]

    validation_indices = order[-validation_count:]
    X = np.concatenate(
        [extract_features(validation_indices[rows]) for rows in make_slices(validation_count, BATCH_SIZE)]
    )
    y = labels[validation_indices]
    feature_counts = np.zeros((class_count, X.shape[1]), np.int64)
    sample_counts = np.zeros(class_count, np.int64)
    scores = []
    for size_index, (start, stop) in enumerate(pairwise((0, *sizes))):
        step_progress = scale_progress(progress, size_index / len(sizes), (size_index + 1) / len(sizes))
        for batch in make_slices(stop - start, BATCH_SIZE):
            indices = order[start:stop][batch]
            feature_counts += count_features(extract_features(indices), labels[indices], class_count)
            sample_counts += np.bincount(labels[indices], minlength=class_count)
            step_progress(batch.stop / (stop - start))
        likelihoods = (Bernoulli(feature_counts, sample_counts, alpha, np.float32) for alpha in ALPHAS)
        scores.append([_evaluate_likelihood(likelihood, X, y) for likelihood in likelihoods])
    accuracy, log_loss, zero_probability_counts = np.moveaxis(np.array(scores), 2, 0)
    return ValidationCurves(validation_count, sizes, accuracy, log_loss, zero_probability_counts.astype(int))


def order_validation_last(labels: IntArray, validation_count: int) -> IntArray:
    """Return the image indices in training order, with `validation_count` of them moved to the end.

    Those are spread evenly, because a data set may be sorted by class, but avoid the smallest training sizes' images.
    """
    _, first_of_class = np.unique(labels, return_index=True)
    others = np.delete(np.arange(len(labels)), first_of_class)
    start = min(SMALL_TRAINING_SIZES[-1], max(len(others) - VALIDATION_INTERVAL * validation_count, 0))
    validation = np.linspace(start, len(others) - 1, validation_count).astype(np.intp)
    return np.concatenate([first_of_class, np.delete(others, validation), others[validation]])


def _evaluate_likelihood(likelihood: Bernoulli, X: BoolArray, y: IntArray) -> tuple[float, float, int]:
    log_prior = compute_log(likelihood.sample_counts / likelihood.sample_counts.sum())
    evaluation = Evaluation(y, compute_log_posterior(likelihood.compute_log_likelihood(X) + log_prior))
    return evaluation.accuracy, evaluation.log_loss, evaluation.ruled_out_count
