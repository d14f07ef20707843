"""Models trained on collections, and digit models extended with taught drawings.

A collection's model has one template per class. Its counts are sums over the drawings, so they are updated
incrementally when a drawing is added or removed.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from nbgui.bayes.arrays import Array, BoolArray, make_slices
from nbgui.bayes.mixture import fit_components
from nbgui.digits.alignment import SYMBOL_WARP_COUNT, warp_images, warp_symbols
from nbgui.digits.collections.collection import EDGES_SETTINGS, Collection, Drawing, decode_pixels
from nbgui.digits.config import TrainingConfig
from nbgui.digits.datasets import DIGIT_CLASSES
from nbgui.digits.features import PIXEL_COUNT
from nbgui.digits.model import INK_PENALTY, DigitModel
from nbgui.progress import ProgressCallback, ignore_progress

# Pairs of a maximum mean class size and the number of warped copies per drawing. Large classes need fewer copies.
COPY_COUNTS = ((16, SYMBOL_WARP_COUNT), (256, 8))
MIN_COPY_COUNT = 2
BLOCK_IMAGE_COUNT = 128  # images whose features are extracted together
MAX_CACHED_DRAWING_COUNT = 10_000  # at under 5 kB each

# A few drawings cannot calibrate a model, so these values minimize the log loss on Omniglot's background set.
# Each pair holds the value for one drawing per class, and for SATURATION_DRAWING_COUNT or more.
SATURATION_DRAWING_COUNT = 8
TEMPERATURES = {  # by feature set and alignment
    ("pixels", False): (1, 1),  # Textbook stays uncalibrated
    ("pixels", True): (40, 16),
    ("edges", False): (30, 30),
    ("edges", True): (60, 25),
    ("both", False): (50, 40),
    ("both", True): (100, 40),
}
MIN_FIT_RANGE = (-1100, -950)  # with EDGES_SETTINGS, about 98% of other writers' drawings reach this fit score
FIT_MARGIN = 300  # below the fit score of a class's modal image, so that a dense symbol is not always unusual
MAX_CALIBRATION_CLASS_COUNT = 32

MIN_DRAWINGS_PER_STYLE = 20  # with fewer, one template is as accurate
PIXEL_MIXTURE_TEMPERATURE = 16  # for unaligned pixels with several styles per class

EXACT_COPY_COUNT = 250  # the sample counts of a taught digit's two styles
WARPED_COPY_COUNT = 24
MAX_TAUGHT_DRAWING_COUNT = 2000  # each one makes every prediction slightly slower


class DrawingFeatures(NamedTuple):
    """The features of one drawing, or of several with a row each."""

    features: BoolArray  # of the unwarped drawing
    copy_counts: Array  # the number of its copies in which each feature is on


@dataclass(frozen=True, eq=False)
class CollectionCounts:
    """The feature counts of each class of a collection."""

    collection: Collection
    feature_counts: Mapping[str, Array] = field(default_factory=dict)
    feature_cache: Mapping[bytes, DrawingFeatures] = field(default_factory=dict)  # by pixels; reused by evaluation

    @cached_property
    def config(self) -> TrainingConfig:
        """The configuration that the drawings were counted with."""
        return choose_config(self.collection)

    @cached_property
    def model(self) -> DigitModel | None:
        """The calibrated model of the non-empty classes, or None if there are no drawings."""
        collection = self.collection
        classes = tuple(name for name in collection.classes if collection.class_counts[name])
        if not classes:
            return None
        sample_counts = np.array([collection.class_counts[name] for name in classes]) * (self.config.warp_count + 1)
        count_type = np.min_scalar_type(sample_counts.max())
        model = DigitModel(
            self.config,
            classes,
            feature_counts=np.array([self.feature_counts[name] for name in classes], count_type),
            sample_counts=sample_counts,
            component_classes=np.arange(len(classes)),
            dataset_name=collection.name,
            image_count=len(collection.labels),
        )
        return _calibrate_model(model, collection)

    def collect_features(self, drawings: Sequence[Drawing]) -> DrawingFeatures:
        """Stack the features of `drawings`, and extract only those that are not cached."""
        rows = list(_iterate_features(self.config, drawings, self.feature_cache))
        return DrawingFeatures(np.array([row.features for row in rows]), np.array([row.copy_counts for row in rows]))


@dataclass(frozen=True, eq=False)
class CountUpdate:
    """The removals and additions that bring previous counts up to date with a collection."""

    collection: Collection
    previous_counts: CollectionCounts
    removed: list[Drawing]
    added: list[Drawing]

    @classmethod
    def from_collection(cls, collection: Collection, previous_counts: CollectionCounts | None = None) -> CountUpdate:
        """Compare `collection` with `previous_counts`, which are discarded if they counted other features."""
        if previous_counts is None or not _has_same_features(previous_counts.config, choose_config(collection)):
            return cls(collection, CollectionCounts(collection), [], list(collection.drawings))
        old_labels = previous_counts.collection.labels
        new_labels = collection.labels
        differences = old_labels.items() ^ new_labels.items()
        removed = [Drawing(pixels, label) for pixels, label in differences if old_labels.get(pixels) == label]
        added = [Drawing(pixels, label) for pixels, label in differences if new_labels.get(pixels) == label]
        return cls(collection, previous_counts, removed, added)

    @property
    def image_count(self) -> int:
        """The number of images to process, including warped copies."""
        return (len(self.removed) + len(self.added)) * (choose_config(self.collection).warp_count + 1)

    def compute_counts(self, progress: ProgressCallback = ignore_progress) -> CollectionCounts:
        """Subtract the features of the removed drawings, and add those of the added ones."""
        feature_counts = dict(self.previous_counts.feature_counts)
        cache = dict(self.previous_counts.feature_cache)
        drawings = self.removed + self.added
        rows = _iterate_features(choose_config(self.collection), drawings, self.previous_counts.feature_cache)
        for index, (drawing, row) in enumerate(zip(drawings, rows, strict=True)):
            difference = row.copy_counts.astype(np.int32)
            if index < len(self.removed):
                difference = -difference
                cache.pop(drawing.pixels, None)
            elif len(cache) < MAX_CACHED_DRAWING_COUNT:
                cache[drawing.pixels] = row
            feature_counts[drawing.label] = feature_counts.get(drawing.label, 0) + difference
            progress((index + 1) / len(drawings))
        nonempty_counts = {name: feature_counts[name] for name in self.collection.class_counts}
        return CollectionCounts(self.collection, nonempty_counts, cache)


def count_features(collection: Collection, progress: ProgressCallback = ignore_progress) -> CollectionCounts:
    """Count the features of every drawing in `collection`."""
    return CountUpdate.from_collection(collection).compute_counts(progress)


def choose_config(collection: Collection) -> TrainingConfig:
    """Build the configuration for `collection`, with a number of warped copies that suits its class sizes."""
    if not collection.settings.align:
        return collection.settings.build_config(copy_count=1)
    copy_counts = (copy_count for max_size, copy_count in COPY_COUNTS if collection.mean_class_size <= max_size)
    return collection.settings.build_config(next(copy_counts, MIN_COPY_COUNT))


def _has_same_features(first: TrainingConfig, second: TrainingConfig) -> bool:
    """Return whether two configurations give the same counts. Smoothing is applied after counting."""
    return (first.align, first.features, first.warp_count) == (second.align, second.features, second.warp_count)


def _iterate_features(
    config: TrainingConfig, drawings: Sequence[Drawing], cache: Mapping[bytes, DrawingFeatures]
) -> Iterator[DrawingFeatures]:
    """Yield the features of each drawing, and extract those that are not in `cache` in blocks."""
    missing = [drawing.pixels for drawing in drawings if drawing.pixels not in cache]
    blocks = make_slices(len(missing), max(BLOCK_IMAGE_COUNT // (config.warp_count + 1), 1))
    extracted = (row for block in blocks for row in _extract_features(config, missing[block]))
    for drawing in drawings:
        yield cache.get(drawing.pixels) or next(extracted)


def _extract_features(config: TrainingConfig, pixel_buffers: list[bytes]) -> Iterator[DrawingFeatures]:
    images = config.preprocess_images(decode_pixels(pixel_buffers))
    features = config.extract_features(images)
    copy_count = config.warp_count + 1
    copy_features = features
    if copy_count > 1:
        # The warps depend only on the pixels, so that removing a drawing subtracts exactly what it added.
        first_warps = np.array([2 * zlib.crc32(pixels) for pixels in pixel_buffers])
        warp_indices = (first_warps[:, None] + np.arange(copy_count)).ravel() % SYMBOL_WARP_COUNT
        copy_features = config.extract_features(warp_symbols(images.repeat(copy_count, axis=0), warp_indices))
    copy_counts = copy_features.reshape(len(images), copy_count, -1).sum(axis=1, dtype=np.uint8)
    return map(DrawingFeatures, features, copy_counts, strict=True)


def _calibrate_model(model: DigitModel, collection: Collection) -> DigitModel:
    """Set the temperature and the outlier threshold, interpolated in the logarithm of the mean class size."""

    def interpolate_value(limits: tuple[int, int]) -> float:
        return float(np.interp(np.log(collection.mean_class_size), [0, np.log(SATURATION_DRAWING_COUNT)], limits))

    settings = collection.settings
    model = replace(model, temperature=interpolate_value(TEMPERATURES[settings.features, settings.align]))
    if settings != EDGES_SETTINGS:
        return model
    modal_features = model.feature_counts > model.sample_counts[:, None] / 2
    # Scoring every class's image under every class is quadratic, so only the worst under their own class are scored.
    scored = model.config.scored_slice
    agreeing_counts = np.maximum(model.feature_counts, model.sample_counts[:, None] - model.feature_counts)[:, scored]
    log_likelihoods = np.log(agreeing_counts / model.sample_counts[:, None], dtype=np.float32).sum(axis=1)
    approximate_fits = log_likelihoods - INK_PENALTY * modal_features[:, :PIXEL_COUNT].sum(axis=1)
    worst_classes = np.argsort(approximate_fits)[:MAX_CALIBRATION_CLASS_COUNT]
    min_modal_fit = float(model.score_features(modal_features[worst_classes]).fit_scores.min())
    return replace(model, min_fit_score=min(interpolate_value(MIN_FIT_RANGE), min_modal_fit - FIT_MARGIN))


def fit_styles(
    counts: CollectionCounts, max_style_count: int, seed: int, progress: ProgressCallback = ignore_progress
) -> DigitModel:
    """Cluster each class of a non-empty collection into at most `max_style_count` styles, and count each style."""
    model = counts.model
    assert model
    config = replace(model.config, max_components=max_style_count, seed=seed)
    rng = np.random.default_rng(seed)
    drawings_by_class = defaultdict(list)
    for drawing in counts.collection.drawings:
        drawings_by_class[drawing.label].append(drawing)

    feature_counts = []
    sample_counts = []
    component_classes = []
    for class_index, name in enumerate(model.classes):
        features, copy_counts = counts.collect_features(drawings_by_class[name])
        features = features[:, config.scored_slice]
        style_count = min(max_style_count, max(len(features) // MIN_DRAWINGS_PER_STYLE, 1))
        styles = fit_components(features, style_count, rng).compute_log_likelihood(features).argmax(axis=1)
        for style in np.unique(styles):
            feature_counts.append(copy_counts[styles == style].sum(axis=0))
            sample_counts.append(np.count_nonzero(styles == style) * (config.warp_count + 1))
            component_classes.append(class_index)
        progress((class_index + 1) / len(model.classes))
    return replace(
        model,
        config=config,
        feature_counts=np.array(feature_counts, model.feature_counts.dtype),
        sample_counts=np.array(sample_counts),
        component_classes=np.array(component_classes),
        temperature=PIXEL_MIXTURE_TEMPERATURE if model.is_uncalibrated else model.temperature,
    )


def is_teachable(model: DigitModel) -> bool:
    """Return whether taught digits apply to `model`. Textbook and models of other classes ignore them."""
    return model.reads_numbers and not model.config.is_textbook


def add_taught_digits(model: DigitModel, taught: Collection | None) -> DigitModel:
    """Return `model` with two styles for each of the newest `taught` drawings, which replace any that it had."""
    drawings = taught.drawings[-MAX_TAUGHT_DRAWING_COUNT:] if taught else ()
    if not is_teachable(model) or not (drawings or model.taught_component_count):
        return model
    trained = slice(model.trained_component_count)
    feature_counts = [_count_taught_styles(model.config, drawing.pixels) for drawing in drawings]
    sample_counts = np.tile([EXACT_COPY_COUNT, WARPED_COPY_COUNT], len(drawings))
    class_indices = np.array([DIGIT_CLASSES.index(drawing.label) for drawing in drawings], int)
    return replace(
        model,
        feature_counts=np.vstack([model.feature_counts[trained], *feature_counts]),
        sample_counts=np.append(model.sample_counts[trained], sample_counts),
        component_classes=np.append(model.component_classes[trained], class_indices.repeat(2)),
        taught_component_count=2 * len(drawings),
    )


@lru_cache(maxsize=2 * MAX_TAUGHT_DRAWING_COUNT)
def _count_taught_styles(config: TrainingConfig, pixels: bytes) -> Array:
    """Count an exact template, which wins on this drawing, and a warped one, which fits the writer's next attempt."""
    image = config.preprocess_images(decode_pixels([pixels]))
    warped_copies = warp_images(image.repeat(WARPED_COPY_COUNT, axis=0), np.random.default_rng(0))
    exact_counts = EXACT_COPY_COUNT * config.extract_features(image)[0]
    return np.array([exact_counts, config.extract_features(warped_copies).sum(axis=0)], np.uint8)
