"""Train a digit model: augment the samples, cluster them into components, count, tune and calibrate."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nbgui.bayes.arrays import Array, BoolArray, IntArray, group_row_indices, make_slices, stack_blocks
from nbgui.bayes.bernoulli import Bernoulli, count_features
from nbgui.bayes.metrics import fit_temperature
from nbgui.bayes.mixture import BernoulliMixture, TunedBernoulli, fit_components, tune_mixture
from nbgui.digits.augmentation import build_shapes, compose_digit_pair, generate_distorted_image, generate_scribble
from nbgui.digits.config import PARENT_STRUCTURES, TrainingConfig
from nbgui.digits.datasets import DIGIT_CLASSES, ImageDataset
from nbgui.digits.model import BATCH_SIZE, DigitModel, NonDigitClass, NonDigitComponents, TunedParameters
from nbgui.digits.pixel_parents import PixelParents, fit_parents
from nbgui.digits.rasterization import IMAGE_SIZE, Strokes, normalize_strokes
from nbgui.digits.stroke_files import PenSample
from nbgui.errors import UserError
from nbgui.progress import ProgressCallback, ignore_progress, scale_progress

# One image and one pen writer in this many are held out until the model is calibrated.
IMAGE_HOLDOUT_INTERVAL = 12
WRITER_HOLDOUT_INTERVAL = 6
IMAGE_WARPS_PER_PEN_WARP = 6  # pen images are already distorted copies, so they get fewer warps
# The numbers of synthetic non-digits, per image of a pen digit.
SHAPE_RATIO = 0.09
SCRIBBLE_RATIO = 0.02
PAIR_RATIO = 0.25
SIGN_LABEL = len(DIGIT_CLASSES) + NonDigitClass.SIGN
MULTIPLE_DIGITS_LABEL = len(DIGIT_CLASSES) + NonDigitClass.MULTIPLE_DIGITS

MIN_SAMPLES_PER_COMPONENT = 20  # with fewer, a template is mostly noise
CLUSTERED_SAMPLES_PER_COMPONENT = 150  # components are found in a subsample, and then all samples are counted
NON_DIGIT_COMPONENT_FACTOR = 2  # non-digits are more varied than a digit
FEATURES_PER_TEMPERATURE_UNIT = 32  # sets the component temperature
TUNING_ALPHA = 0.5  # replaces an alpha of 0, whose log-odds are infinite
LEARNING_RATE = 0.17  # in log-odds
FINAL_LEARNING_RATE = 0.05  # for the held-out samples, after calibration
OUTLIER_QUANTILE = 0.019  # the fraction of held-out samples below the minimum fit score
OUTLIER_QUANTILE_WITH_NON_DIGITS = 0.004  # lower, because the non-digit classes flag most outliers

FEATURE_BATCH_SIZE = 64  # images whose edge planes fit in the processor's cache
COUNTING_BATCH_SIZE = 4096
TUNING_BATCH_SIZE = 256


def train_model(
    config: TrainingConfig,
    dataset: ImageDataset,
    pen_samples: Sequence[PenSample] = (),
    progress: ProgressCallback = ignore_progress,
    *,
    evaluate: bool = True,
) -> DigitModel:
    """Train a digit model.

    Parameters
    ----------
    config : TrainingConfig
        The hyperparameters. Equal inputs give equal models.
    dataset : ImageDataset
        The images. Its test split is used only for `evaluate`.
    pen_samples : sequence of PenSample
        Digits, numbers and signs. They are used if the classes are the ten digits and `config.pen_copy_count` is set.
    progress : callable
        Receives the completed fraction, and may raise to cancel training.
    evaluate : bool
        Whether to measure the model's `accuracy` on the test split.
    """
    _validate_parents(config)
    rng = np.random.default_rng(config.seed)
    source = dataset.load_train()
    indices = _select_training_indices(source.labels, config.max_images)
    uses_pen = config.pen_copy_count and dataset.classes == DIGIT_CLASSES
    pen_digit_count = sum(sample.label in DIGIT_CLASSES for sample in pen_samples) if uses_pen else 0
    samples = build_training_samples(
        config,
        source.binarize_pixels(config.threshold)[indices],
        source.labels[indices],
        pen_samples if pen_digit_count else (),
        rng,
        scale_progress(progress, 0, 0.4),
    )
    training_rows = np.flatnonzero(~samples.is_held_out)
    held_out_rows = np.flatnonzero(samples.is_held_out)

    trainer = MixtureTrainer(config, dataset, samples, training_rows, rng, scale_progress(progress, 0.4, 0.5))
    trainer.count_samples(training_rows, scale_progress(progress, 0.5, 0.55))
    if config.is_tuned:
        order = np.concatenate([rng.permutation(training_rows) for _ in range(config.epoch_count)])
        trainer.tune_components(order, LEARNING_RATE, scale_progress(progress, 0.55, 0.9))
    temperature, min_fit_score = _fit_calibration(trainer.build_model(len(indices), pen_digit_count), samples)

    trainer.count_samples(held_out_rows, scale_progress(progress, 0.9, 0.92))
    if config.is_tuned:
        # An equal number of training rows is mixed in, so that the model does not drift towards the held-out ones.
        order = rng.permutation(np.append(held_out_rows, rng.choice(training_rows, len(held_out_rows))))
        trainer.tune_components(order, FINAL_LEARNING_RATE, scale_progress(progress, 0.92, 0.98))
    model = trainer.build_model(len(indices), pen_digit_count)
    model = replace(model, temperature=temperature, min_fit_score=min_fit_score)
    if config.has_parents:
        model = _add_parents(model, samples, scale_progress(progress, 0.92, 0.98))
    if not evaluate:
        return model
    test = dataset.load_test()
    predicted = model.predict(test.binarize_pixels(config.threshold), scale_progress(progress, 0.98, 1))
    return replace(model, accuracy=float(np.mean(predicted == test.labels)))


def _validate_parents(config: TrainingConfig) -> None:
    if config.parents not in PARENT_STRUCTURES:
        raise UserError(f"parents must be one of {', '.join(PARENT_STRUCTURES)}, got {config.parents!r}.")
    if config.parents != "none" and not config.has_parents:
        raise UserError(
            f"parents={config.parents!r} applies only to Textbook: unaligned pixels and one style per class."
        )


def _add_parents(model: DigitModel, samples: TrainingSamples, progress: ProgressCallback) -> DigitModel:
    """Return `model` with each class's pixel parents, and with a minimum fit score for the new likelihood."""
    class_count = len(model.classes)
    networks = []
    for class_index in range(class_count):
        class_pixels = samples.unpack_features(np.flatnonzero(samples.labels == class_index))
        networks.append(fit_parents(model.config.parents, class_pixels))
        progress((class_index + 1) / class_count)
    model = replace(model, parents=PixelParents(*map(np.array, zip(*networks, strict=True))))
    _, min_fit_score = _fit_calibration(model, samples)
    return replace(model, min_fit_score=min_fit_score)


def _select_training_indices(labels: IntArray, max_images: int | None) -> IntArray:
    """Return the indices of the first `max_images` images, and of the first image of any class that they lack."""
    if max_images is not None and max_images < 1:
        raise UserError(f"The number of training images must be at least 1, got {max_images}.")
    is_selected = np.arange(len(labels)) < (max_images or len(labels))
    _, first_of_class = np.unique(labels, return_index=True)
    is_selected[first_of_class] = True
    return np.flatnonzero(is_selected)


def _fit_calibration(model: DigitModel, samples: TrainingSamples) -> tuple[float, float]:
    """Return the temperature and the minimum fit score, from the held-out samples that are not distorted copies."""
    rows = np.flatnonzero(samples.is_held_out & samples.is_original & (samples.labels < len(model.classes)))
    if not len(rows):
        return model.temperature, model.min_fit_score
    batches = [
        model.score_features(samples.unpack_features(rows[batch])) for batch in make_slices(len(rows), BATCH_SIZE)
    ]
    log_joint = np.vstack([scores.log_joint for scores in batches]) * model.temperature
    fit_scores = np.hstack([scores.fit_scores for scores in batches])
    temperature = 1.0 if model.is_uncalibrated else fit_temperature(log_joint, samples.labels[rows])
    quantile = OUTLIER_QUANTILE_WITH_NON_DIGITS if model.non_digits else OUTLIER_QUANTILE
    return temperature, float(np.quantile(np.maximum(fit_scores, model.min_fit_score), quantile))


@dataclass(frozen=True, eq=False)
class TrainingSamples:
    """The features of the images and their augmented copies. Each array has one row per sample."""

    packed_features: Array  # eight features per byte
    labels: IntArray  # the data set's classes, followed by any `NonDigitClass`
    is_held_out: BoolArray
    is_original: BoolArray  # False for a distorted copy, which may no longer match its label

    def unpack_features(self, rows: IntArray) -> BoolArray:
        """Return the features of `rows`, with shape (len(rows), feature_count)."""
        return np.unpackbits(self.packed_features[rows], axis=1).view(bool)


@dataclass(frozen=True, eq=False)
class _ImageSource:
    """Images before feature extraction. Each gets `warp_count` warped copies."""

    pixels: Array
    labels: IntArray
    is_held_out: BoolArray
    is_original: BoolArray
    warp_count: int


class _PenDrawing(NamedTuple):
    """Strokes to render: unchanged if `is_original`, and otherwise distorted."""

    strokes: Strokes
    label: int
    is_held_out: bool = False
    is_original: bool = False


def build_training_samples(
    config: TrainingConfig,
    images: Array,
    labels: IntArray,
    pen_samples: Sequence[PenSample],
    rng: np.random.Generator,
    progress: ProgressCallback,
) -> TrainingSamples:
    """Extract the features of `images`, of `pen_samples`, of their augmented copies and of synthetic non-digits."""
    is_held_out = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        is_held_out[np.flatnonzero(labels == label)[IMAGE_HOLDOUT_INTERVAL - 1 :: IMAGE_HOLDOUT_INTERVAL]] = True
    warp_count = config.warp_count if config.align else 0
    sources = [_ImageSource(images, labels, is_held_out, np.ones(len(labels), bool), warp_count)]
    if pen_samples:
        drawings = _plan_pen_drawings(pen_samples, config.pen_copy_count, rng)
        pen_warp_count = warp_count // IMAGE_WARPS_PER_PEN_WARP
        sources.append(_render_pen_drawings(drawings, pen_warp_count, rng, scale_progress(progress, 0, 0.6)))
        progress = scale_progress(progress, 0.6, 1)

    copies = [(source, copy_index > 0) for source in sources for copy_index in range(source.warp_count + 1)]
    packed_features = []
    for index, (source, is_warped) in enumerate(copies):
        warp_seed = int(rng.integers(2**63)) if is_warped else None
        step_progress = scale_progress(progress, index / len(copies), (index + 1) / len(copies))
        packed_features.append(_extract_packed_features(config, source.pixels, warp_seed, step_progress))
    return TrainingSamples(
        packed_features=np.concatenate(packed_features),
        labels=np.concatenate([source.labels for source, _ in copies]).astype(np.intp),
        is_held_out=np.concatenate([source.is_held_out for source, _ in copies]),
        is_original=np.concatenate([source.is_original & (not is_warped) for source, is_warped in copies]),
    )


def _extract_packed_features(
    config: TrainingConfig, images: Array, warp_seed: int | None, progress: ProgressCallback
) -> Array:
    def extract_batch(batch: slice) -> Array:
        # Each batch has its own generator, so that the result does not depend on the order of the threads.
        rng = None if warp_seed is None else np.random.default_rng([warp_seed, batch.start])
        return np.packbits(config.extract_features(config.preprocess_images(images[batch], rng)), axis=1)

    if not config.align and not config.uses_edges:
        return extract_batch(slice(0, len(images)))
    return stack_blocks(extract_batch, len(images), FEATURE_BATCH_SIZE, progress)


def find_held_out_writers(pen_samples: Sequence[PenSample]) -> BoolArray:
    """Return whether each sample's writer is held out. A sample without a writer counts as a writer of its own."""
    writers = [sample.writer or str(index) for index, sample in enumerate(pen_samples)]
    _, writer_indices = np.unique(writers, return_inverse=True)
    return np.asarray(writer_indices % WRITER_HOLDOUT_INTERVAL == WRITER_HOLDOUT_INTERVAL - 1)


def _plan_pen_drawings(
    pen_samples: Sequence[PenSample], copy_count: int, rng: np.random.Generator
) -> list[_PenDrawing]:
    """Return `copy_count` drawings of each sample, followed by the synthetic non-digits."""
    samples = list(zip(pen_samples, find_held_out_writers(pen_samples).tolist(), strict=True))
    drawings = [
        _PenDrawing(sample.strokes, _encode_label(sample.label), is_held_out, is_original=copy_index == 0)
        for sample, is_held_out in samples
        for copy_index in range(copy_count)
    ]
    digits = [sample.strokes for sample, is_held_out in samples if sample.label in DIGIT_CLASSES and not is_held_out]
    digits = digits or [sample.strokes for sample in pen_samples if sample.label in DIGIT_CLASSES]
    return [*drawings, *_synthesize_non_digits(digits, len(digits) * copy_count, rng)]


def _encode_label(label: str) -> int:
    if label in DIGIT_CLASSES:
        return DIGIT_CLASSES.index(label)
    return MULTIPLE_DIGITS_LABEL if label.isdecimal() else SIGN_LABEL


def _synthesize_non_digits(
    digits: Sequence[Strokes], digit_image_count: int, rng: np.random.Generator
) -> Iterator[_PenDrawing]:
    shapes = build_shapes()
    for index in range(math.ceil(SHAPE_RATIO * digit_image_count)):
        yield _PenDrawing(shapes[index % len(shapes)], SIGN_LABEL)
    for _ in range(math.ceil(SCRIBBLE_RATIO * digit_image_count)):
        yield _PenDrawing(generate_scribble(rng), SIGN_LABEL)
    for _ in range(math.ceil(PAIR_RATIO * digit_image_count)):
        first, second = rng.integers(len(digits), size=2).tolist()
        yield _PenDrawing(compose_digit_pair(digits[first], digits[second], rng), MULTIPLE_DIGITS_LABEL)


def _render_pen_drawings(
    drawings: Sequence[_PenDrawing], warp_count: int, rng: np.random.Generator, progress: ProgressCallback
) -> _ImageSource:
    pixels = np.empty((len(drawings), IMAGE_SIZE, IMAGE_SIZE), np.float16)
    for index, drawing in enumerate(drawings):
        strokes = drawing.strokes
        pixels[index] = normalize_strokes(strokes) if drawing.is_original else generate_distorted_image(strokes, rng)
        progress(index / len(drawings))
    _, labels, is_held_out, is_original = zip(*drawings, strict=True)
    return _ImageSource(pixels, np.array(labels), np.array(is_held_out), np.array(is_original), warp_count)


class MixtureTrainer:
    """Holds the components of the data set's classes, followed by those of any non-digits, during training.

    Construction clusters the samples at `rows`, and counts nothing.
    """

    def __init__(
        self,
        config: TrainingConfig,
        dataset: ImageDataset,
        samples: TrainingSamples,
        rows: IntArray,
        rng: np.random.Generator,
        progress: ProgressCallback,
    ) -> None:
        self._config = config
        self._dataset = dataset
        self._samples = samples
        self._class_count = int(samples.labels.max()) + 1
        self._clusters = [
            self._cluster_class(label, class_rows, rng, progress)
            for label, class_rows in enumerate(self._group_by_class(rows))
        ]
        component_counts = [len(clusters.sample_counts) if clusters else 1 for clusters in self._clusters]
        self._component_classes = np.repeat(np.arange(self._class_count), component_counts)
        self._feature_counts = np.zeros((len(self._component_classes), config.feature_count), np.int64)
        self._sample_counts = np.zeros(len(self._component_classes), np.int64)
        self._tuning: TunedParameters | None = None
        is_mixture = config.max_components > 1
        self._temperature = config.scored_feature_count / FEATURES_PER_TEMPERATURE_UNIT if is_mixture else 1.0

    def _group_by_class(self, rows: IntArray) -> list[IntArray]:
        return [rows[indices] for indices in group_row_indices(self._samples.labels[rows], self._class_count)]

    def _cluster_class(
        self, label: int, rows: IntArray, rng: np.random.Generator, progress: ProgressCallback
    ) -> Bernoulli | None:
        """Return the templates of a class's clusters, or None if it has one component."""
        factor = NON_DIGIT_COMPONENT_FACTOR if label >= len(self._dataset.classes) else 1
        component_count = min(self._config.max_components * factor, len(rows) // MIN_SAMPLES_PER_COMPONENT)
        if component_count <= 1:
            return None
        subsample = rng.permutation(rows)[: component_count * CLUSTERED_SAMPLES_PER_COMPONENT]
        X = self._samples.unpack_features(subsample)[:, self._config.scored_slice]
        step_progress = scale_progress(progress, label / self._class_count, (label + 1) / self._class_count)
        return fit_components(X, component_count, rng, step_progress)

    def count_samples(self, rows: IntArray, progress: ProgressCallback) -> None:
        """Add each of `rows` to the counts of the most likely component of its class."""
        for label, (class_rows, clusters) in enumerate(zip(self._group_by_class(rows), self._clusters, strict=True)):
            components = np.flatnonzero(self._component_classes == label)
            for batch in make_slices(len(class_rows), COUNTING_BATCH_SIZE):
                X = self._samples.unpack_features(class_rows[batch])
                assignments = np.zeros(len(X), np.intp)
                if clusters:
                    assignments = clusters.compute_log_likelihood(X[:, self._config.scored_slice]).argmax(axis=1)
                self._feature_counts[components] += count_features(X, assignments, len(components))
                self._sample_counts[components] += np.bincount(assignments, minlength=len(components))
                progress((label + batch.stop / len(class_rows)) / self._class_count)

    def tune_components(self, rows: IntArray, learning_rate: float, progress: ProgressCallback) -> None:
        """Tune on `rows` in their order, at a rate that decays linearly from `learning_rate` to 0."""
        scored_slice = self._config.scored_slice

        def iterate_batches() -> Iterator[tuple[BoolArray, IntArray, float]]:
            for batch in make_slices(len(rows), TUNING_BATCH_SIZE):
                X = self._samples.unpack_features(rows[batch])[:, scored_slice]
                yield X, self._samples.labels[rows[batch]], learning_rate * (1 - batch.start / len(rows))
                progress(batch.stop / len(rows))

        tuning = self._get_tuned_parameters()
        alpha = self._config.alpha or TUNING_ALPHA
        components = TunedBernoulli(
            self._feature_counts[:, scored_slice], self._sample_counts, alpha, shifts=tuning.shifts
        )
        mixture = BernoulliMixture(components, self._component_classes, tuning.weights, self._temperature)
        self._tuning = TunedParameters(*tune_mixture(mixture, iterate_batches()))

    def _get_tuned_parameters(self) -> TunedParameters:
        """Return the tuned parameters, or those of the plain counts before any tuning."""
        if self._tuning:
            return self._tuning
        shifts = np.zeros((len(self._sample_counts), self._config.scored_feature_count), np.int8)
        return TunedParameters(shifts, np.maximum(self._sample_counts, 1) / self._sample_counts.sum())

    def build_model(self, image_count: int, pen_digit_count: int) -> DigitModel:
        """Return the current, uncalibrated model, without its empty components."""
        class_count = len(self._dataset.classes)
        feature_counts = self._feature_counts.astype(np.min_scalar_type(self._sample_counts.max()))
        is_nonempty = self._sample_counts > 0
        is_digit = is_nonempty & (self._component_classes < class_count)
        is_non_digit = is_nonempty & ~is_digit
        tuning = self._get_tuned_parameters()
        weights = tuning.weights / tuning.weights[is_digit].sum()
        non_digits = None
        if is_non_digit.any():
            non_digits = NonDigitComponents(
                feature_counts=feature_counts[is_non_digit, self._config.scored_slice],
                sample_counts=self._sample_counts[is_non_digit],
                component_classes=self._component_classes[is_non_digit] - class_count,
                tuning=TunedParameters(tuning.shifts[is_non_digit], weights[is_non_digit]),
            )
        return DigitModel(
            config=self._config,
            classes=self._dataset.classes,
            feature_counts=feature_counts[is_digit],
            sample_counts=self._sample_counts[is_digit],
            component_classes=self._component_classes[is_digit],
            dataset_name=self._dataset.name,
            image_count=image_count,
            pen_digit_count=pen_digit_count,
            temperature=self._temperature,
            component_temperature=self._temperature,
            tuning=TunedParameters(tuning.shifts[is_digit], weights[is_digit]) if self._tuning else None,
            non_digits=non_digits,
        )
