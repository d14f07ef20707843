"""A trained digit model: the counts of each mixture component, and the scores that follow from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nbgui.bayes.arrays import Array, BoolArray, FloatArray, IntArray, make_slices
from nbgui.bayes.bernoulli import Bernoulli
from nbgui.bayes.mixture import BernoulliMixture, TunedBernoulli, compute_count_log_odds, quantize_shifts
from nbgui.bayes.posterior import compute_log_evidence, compute_log_posterior, find_top_classes
from nbgui.digits.config import TrainingConfig
from nbgui.digits.datasets import DIGIT_CLASSES
from nbgui.digits.features import FEATURE_NAMES, PIXEL_COUNT
from nbgui.digits.pixel_parents import NO_PARENT, ConditionalBernoulli, PixelParents
from nbgui.progress import ProgressCallback, ignore_progress

BATCH_SIZE = 256
INK_PENALTY = 1.0  # subtracted from the fit score for each pixel that is on
TAUGHT_PRIOR_FRACTION = 0.01  # of a class's prior, for each taught component
MAX_TAUGHT_PRIOR_FRACTION = 0.5  # for all of a class's taught components together
TAUGHT_LOG_ODDS_GAIN = 4.0  # the multiple of a taught component's log-odds that is added to them in a tuned model


class NonDigitClass(IntEnum):
    """What a drawing may be other than one digit."""

    SIGN = 0  # a sign, letter, shape or scribble
    MULTIPLE_DIGITS = 1  # two digits side by side, or one with part of its neighbor


@dataclass(frozen=True, eq=False)
class TunedParameters:
    """The result of discriminative tuning."""

    shifts: Array  # (component_count, scored_feature_count): see `TunedBernoulli`
    weights: FloatArray  # (component_count,): P(component); those of the model's classes sum to 1


@dataclass(frozen=True, eq=False)
class NonDigitComponents:
    """The components of the non-digit classes, which take no part in the posterior of the digits."""

    feature_counts: Array  # (component_count, scored_feature_count)
    sample_counts: Array
    component_classes: IntArray  # values of `NonDigitClass`
    tuning: TunedParameters


class ImageScores(NamedTuple):
    """A model's scores, with one row per image."""

    log_joint: FloatArray  # tempered log p(x, y) of each class
    best_components: IntArray  # each class's most probable component
    fit_scores: FloatArray  # how well the image fits any class
    category_log_posterior: FloatArray  # of being one of the classes, and then each `NonDigitClass`


@dataclass(frozen=True, eq=False)
class DigitModel:
    """A Bernoulli mixture per class over the features of 28×28 images.

    Attributes
    ----------
    config : TrainingConfig
        The hyperparameters. Replacing `alpha` smooths the same counts differently.
    classes : tuple of str
        The class names.
    feature_counts : ndarray of shape (component_count, feature_count)
        The number of each component's samples in which each feature is on.
    sample_counts, component_classes : ndarray of shape (component_count,)
        Each component's number of samples, and its class index.
    dataset_name : str
        The data set that the model was trained on.
    image_count, pen_digit_count : int
        The numbers of training images and pen digits, before augmentation.
    temperature : float
        Divides every term, to calibrate the posterior. It is 1 for Textbook.
    min_fit_score : float
        An image with a lower fit score is unusual.
    accuracy : float or None
        The accuracy on the data set's test images.
    taught_component_count : int
        The number of trailing components that come from taught drawings.
    component_temperature : float
        The factor of `temperature` that is applied before a class's components are summed.
    tuning : TunedParameters or None
        The tuned parameters of the components that are not taught.
    non_digits : NonDigitComponents or None
        Present if the model was trained with pen strokes.
    parents : PixelParents or None
        Present if `config.has_parents`.
    """

    config: TrainingConfig
    classes: tuple[str, ...]
    feature_counts: Array
    sample_counts: Array
    component_classes: IntArray
    dataset_name: str
    image_count: int
    pen_digit_count: int = 0
    temperature: float = 1.0
    min_fit_score: float = -1e9
    accuracy: float | None = None
    taught_component_count: int = 0
    component_temperature: float = 1.0
    tuning: TunedParameters | None = None
    non_digits: NonDigitComponents | None = None
    parents: PixelParents | None = None

    @property
    def has_custom_symbols(self) -> bool:
        """Whether the classes are a user's own symbols."""
        return self.config.custom_symbols

    @property
    def reads_numbers(self) -> bool:
        """Whether a drawing may hold several symbols."""
        return self.classes == DIGIT_CLASSES and not self.has_custom_symbols

    @property
    def is_uncalibrated(self) -> bool:
        """Whether the posterior is Textbook's, which is overconfident."""
        return self.config.is_textbook

    @property
    def trained_component_count(self) -> int:
        """The number of components before the taught ones."""
        return len(self.component_classes) - self.taught_component_count

    @property
    def is_mixture(self) -> bool:
        """Whether any class has more than one component."""
        return len(self.component_classes) > len(self.classes)

    @property
    def parent_indices(self) -> IntArray | None:
        """Each pixel's parent in each class, with shape (class_count, 784) and -1 for a root."""
        return self.parents.indices if self.parents else None

    @property
    def calibration_warning(self) -> str:
        """A sentence to show beside an uncalibrated posterior; empty for a calibrated one."""
        if not self.is_uncalibrated:
            return ""
        if self.accuracy is None:
            return "This model is overconfident."
        return f"Overconfident: its accuracy is {self.accuracy:.0%}."

    @property
    def provenance(self) -> str:
        """A description of the training data."""
        if self.has_custom_symbols:
            return f"Trained on {self.image_count:,} examples from {self.dataset_name}."
        source = f"Trained on {self.image_count:,} images of {self.dataset_name}"
        if self.pen_digit_count:
            return f"{source} and {self.pen_digit_count:,} pen digits, which add shapes such as the crossed 7."
        if self.classes != DIGIT_CLASSES:
            return f"{source}. A drawing is thinner than most of them, and may be misread."
        return f"{source}, without pen strokes: shapes common in drawings, such as a flagged 1, may be misread."

    @cached_property
    def counted_likelihood(self) -> Bernoulli:
        """The untuned likelihood of all extracted features, including those that are not scored."""
        return Bernoulli(self.feature_counts, self.sample_counts, self.config.alpha)

    @cached_property
    def mixture(self) -> BernoulliMixture:
        """The mixture over the scored features."""
        return BernoulliMixture(
            self._build_components(), self.component_classes, self._compute_weights(), self.component_temperature
        )

    def _build_components(self) -> Bernoulli:
        alpha = self.config.alpha
        scored_counts = self.feature_counts[:, self.config.scored_slice]
        if self.parents:
            return ConditionalBernoulli(scored_counts, self.sample_counts, alpha, parents=self.parents)
        # Thousands of components in float64 would double the memory, and the time that each mouse move takes.
        dtype = np.float32 if self.config.max_components > 1 else np.float64
        if not self.tuning:
            return Bernoulli(scored_counts, self.sample_counts, alpha, dtype)
        # Tuning lowers a component's likelihood of every image. A taught component is sharpened to match, or it would
        # claim images that are unlike its drawing.
        taught = slice(self.trained_component_count, None)
        taught_log_odds = compute_count_log_odds(Bernoulli(scored_counts[taught], self.sample_counts[taught], alpha))
        shifts = np.vstack([self.tuning.shifts, quantize_shifts(TAUGHT_LOG_ODDS_GAIN * taught_log_odds)])
        return TunedBernoulli(scored_counts, self.sample_counts, alpha, dtype, shifts=shifts)

    def _compute_weights(self) -> FloatArray:
        """Return P(component). Taught components take a fraction of their class's prior, and do not raise it."""
        trained_classes, taught_classes = np.split(self.component_classes, [self.trained_component_count])
        trained_counts = self.sample_counts[: self.trained_component_count]
        weights = self.tuning.weights if self.tuning else trained_counts / trained_counts.sum()
        taught_counts = np.bincount(taught_classes, minlength=len(self.classes))
        taught_fractions = np.minimum(taught_counts * TAUGHT_PRIOR_FRACTION, MAX_TAUGHT_PRIOR_FRACTION)
        class_priors = np.bincount(trained_classes, weights, len(self.classes))
        taught_weights = class_priors * taught_fractions / np.maximum(taught_counts, 1)
        return np.append(weights * (1 - taught_fractions[trained_classes]), taught_weights[taught_classes])

    @cached_property
    def _non_digit_mixture(self) -> BernoulliMixture | None:
        if (non_digits := self.non_digits) is None:
            return None
        tuning = non_digits.tuning
        components = TunedBernoulli(
            non_digits.feature_counts, non_digits.sample_counts, self.config.alpha, np.float32, shifts=tuning.shifts
        )
        return BernoulliMixture(components, non_digits.component_classes, tuning.weights, self.component_temperature)

    @cached_property
    def templates(self) -> FloatArray:
        """P(feature on | class) from the pooled counts of the class's components: (class_count, feature_count)."""
        groups = self.mixture.components_by_class
        feature_counts = np.array([self.feature_counts[components].sum(axis=0) for components in groups])
        sample_counts = np.array([self.sample_counts[components].sum() for components in groups])
        return Bernoulli(feature_counts, sample_counts, self.config.alpha).compute_probabilities()

    def iterate_template_rows(self) -> Iterator[list[object]]:
        """Yield `templates` as a table: a header, then each feature's name and its probability in every class."""
        yield ["feature", *self.classes]
        for name, probabilities in zip(FEATURE_NAMES, self.templates.T.tolist(), strict=False):
            yield [name, *probabilities]

    def get_class_counts(self, class_index: int, feature_index: int) -> tuple[int, int]:
        """Return the number of a class's samples in which a feature is on, and the class's number of samples."""
        components = self.mixture.components_by_class[class_index]
        return int(self.feature_counts[components, feature_index].sum()), int(self.sample_counts[components].sum())

    def get_conditional_counts(self, class_index: int, pixel_index: int, features: BoolArray) -> tuple[int, int]:
        """Return `get_class_counts` among the images in which the pixel's parent has its value in `features`."""
        likelihood = self.mixture.components
        if not isinstance(likelihood, ConditionalBernoulli):
            return self.get_class_counts(class_index, pixel_index)
        parent_index = likelihood.parents.indices[class_index, pixel_index]
        index = int(parent_index != NO_PARENT and features[parent_index]), class_index, pixel_index
        on_counts, image_counts = likelihood.conditional_counts
        return int(on_counts[index]), int(image_counts[index])

    def score_features(self, features: BoolArray) -> ImageScores:
        """Score `features` of shape (image_count, feature_count), as `config.extract_features` returns them."""
        scored_features = features[:, self.config.scored_slice]
        component_joint = self.mixture.compute_component_joint(scored_features)
        log_joint = self.mixture.compute_class_joint(component_joint)
        category_joint = np.full((len(features), 1 + len(NonDigitClass)), -np.inf)
        category_joint[:, 0] = compute_log_evidence(log_joint)
        if non_digits := self._non_digit_mixture:
            category_joint[:, 1:] = non_digits.compute_class_joint(non_digits.compute_component_joint(scored_features))
        # A filled disc has the outline of a 0 and no other edge, so only its pixel count makes it unusual.
        ink_penalties = INK_PENALTY * features[:, :PIXEL_COUNT].sum(axis=1)
        return ImageScores(
            log_joint=self._apply_temperature(log_joint),
            best_components=self.mixture.find_closest_components(component_joint),
            fit_scores=self.component_temperature * category_joint[:, 0] - ink_penalties,
            category_log_posterior=compute_log_posterior(category_joint),
        )

    def _apply_temperature(self, log_joint: FloatArray) -> FloatArray:
        return log_joint * (self.component_temperature / self.temperature)

    def compute_log_joint(self, images: Array, progress: ProgressCallback = ignore_progress) -> FloatArray:
        """Return the tempered log p(x, y) of `images`.

        Parameters
        ----------
        images : ndarray of shape (image_count, 28, 28)
            Intensities from 0 to 1, or booleans.
        progress : callable
            Receives the completed fraction.

        Returns
        -------
        ndarray of shape (image_count, class_count)
        """
        log_joint = np.empty((len(images), len(self.classes)))
        for batch in make_slices(len(images), BATCH_SIZE):
            features = self.config.extract_features(self.config.preprocess_images(images[batch]))
            component_joint = self.mixture.compute_component_joint(features[:, self.config.scored_slice])
            log_joint[batch] = self.mixture.compute_class_joint(component_joint)
            progress(batch.stop / len(images))
        return self._apply_temperature(log_joint)

    def compute_log_posterior(self, images: Array, progress: ProgressCallback = ignore_progress) -> FloatArray:
        """Return log P(y | x) of `images`, with shape (image_count, class_count)."""
        return compute_log_posterior(self.compute_log_joint(images, progress))

    def predict(self, images: Array, progress: ProgressCallback = ignore_progress) -> IntArray:
        """Return each image's class index, or -1 where every class is impossible."""
        return find_top_classes(self.compute_log_joint(images, progress))

    def sample_image(self, class_index: int, rng: np.random.Generator) -> BoolArray:
        """Sample the 784 pixels of an image of a class: a component by its weight, then each pixel given any parent."""
        if isinstance(self.mixture.components, ConditionalBernoulli):
            return self.mixture.components.sample_pixels(class_index, rng)
        components = self.mixture.components_by_class[class_index]
        component = int(rng.choice(components, p=self.mixture.weights[components] / self.mixture.prior[class_index]))
        return rng.random(PIXEL_COUNT) < self.counted_likelihood.compute_probabilities(component)[:PIXEL_COUNT]
