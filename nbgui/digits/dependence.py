"""Measure how the features of a class's training images depend on each other, which naive Bayes assumes they do not."""

from dataclasses import dataclass

import numpy as np

from nbgui.bayes.arrays import Array, BoolArray, FloatArray, IntArray, divide_safely, make_slices
from nbgui.digits.config import TrainingConfig
from nbgui.digits.datasets import LabeledImages
from nbgui.digits.model import BATCH_SIZE, DigitModel
from nbgui.progress import ProgressCallback, ignore_progress

MAX_PREPROCESSED_COUNT = 2000  # images of a class, if each needs alignment or edge extraction


@dataclass(frozen=True, eq=False)
class ClassFeatures:
    """The features of one class's training images."""

    features: BoolArray  # (at most image_count, feature_count)
    image_count: int  # in the class; `features` may hold only the first of them


@dataclass(frozen=True, eq=False)
class FeatureDependence:
    """The frequency of every feature in a class's images, conditional on one feature."""

    feature_index: int
    matching_indices: IntArray  # the images in which that feature is on
    frequencies_if_on: FloatArray
    frequencies_if_off: FloatArray
    is_measurable: bool  # whether the feature is on in some images and off in others

    @property
    def difference(self) -> FloatArray:
        """How much each feature's frequency rises when the conditioning feature is on; 0 under independence."""
        if not self.is_measurable:
            return np.zeros(len(self.frequencies_if_on))
        return self.frequencies_if_on - self.frequencies_if_off

    def find_strongest_dependent(self, scored_slice: slice) -> int:
        """Return the index of the other feature in `scored_slice` with the largest `difference`."""
        difference = self.difference.copy()
        difference[self.feature_index] = -np.inf
        return int(scored_slice.start + difference[scored_slice].argmax())


def select_class_images(config: TrainingConfig, source: LabeledImages, class_index: int) -> BoolArray:
    """Return the binarized images of a class in `source` that training with `config` counts."""
    indices = np.flatnonzero(source.labels == class_index)
    if config.max_images is not None:
        indices = indices[: max(int(np.count_nonzero(indices < config.max_images)), 1)]
    return LabeledImages(source.pixels[indices], source.labels[indices]).binarize_pixels(config.threshold)


def extract_class_features(
    config: TrainingConfig, images: Array, progress: ProgressCallback = ignore_progress
) -> ClassFeatures:
    """Extract the features of one class's `images`, of shape (image_count, 28, 28)."""
    selected = images[:MAX_PREPROCESSED_COUNT] if config.align or config.uses_edges else images
    batches = []
    for batch in make_slices(len(selected), BATCH_SIZE):
        batches.append(config.extract_features(config.preprocess_images(selected[batch])))
        progress(batch.stop / len(selected))
    return ClassFeatures(np.concatenate(batches), len(images))


def compute_feature_dependence(class_features: ClassFeatures, feature_index: int) -> FeatureDependence:
    """Compute every feature's frequency where the feature at `feature_index` is on, and where it is off."""
    is_on = class_features.features[:, feature_index]
    frequencies_if_on, frequencies_if_off = (
        divide_safely(class_features.features[mask].sum(axis=0), np.array(np.count_nonzero(mask)))
        for mask in (is_on, ~is_on)
    )
    is_measurable = bool(is_on.any() and not is_on.all())
    return FeatureDependence(feature_index, np.flatnonzero(is_on), frequencies_if_on, frequencies_if_off, is_measurable)


def sort_by_template_distance(
    model: DigitModel, component: int, class_features: ClassFeatures, image_indices: IntArray
) -> IntArray:
    """Sort `image_indices` by the Euclidean distance of their scored features from the template of `component`."""
    scored_slice = model.config.scored_slice
    template = model.counted_likelihood.compute_probabilities(component)[scored_slice].astype(np.float32)
    # For binary x, |x - t|² = x · (1 - 2t) + a constant.
    distances = class_features.features[image_indices][:, scored_slice].astype(np.float32) @ (1 - 2 * template)
    return np.asarray(image_indices[np.argsort(distances, kind="stable")])
