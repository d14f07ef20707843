"""Classify one image, and attribute the result to its features and pixels."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nbgui.bayes.arrays import Array, BoolArray, FloatArray, IntArray, compute_log
from nbgui.bayes.explanation import Explanation
from nbgui.bayes.posterior import subtract_logs
from nbgui.digits.config import TrainingConfig
from nbgui.digits.features import (
    DIRECTION_COUNT,
    EDGE_FEATURE_COUNT,
    EDGE_GRID_SIZE,
    FEATURE_NAMES,
    PIXEL_COUNT,
    distribute_edge_terms,
    reshape_edge_features,
)
from nbgui.digits.model import DigitModel
from nbgui.digits.rasterization import IMAGE_SIZE

OTHER_COMPONENTS_TERM = "mixture of styles"
# For each feature set, the names of the totals of the features that are on, and of those that are off.
FEATURE_TOTAL_NAMES = {
    "pixels": ("pixels on", "pixels off"),
    "edges": ("edges present", "edges absent"),
    "both": ("features on", "features off"),
}
MIN_DIGIT_PROBABILITY = 0.9  # against the non-digit classes; an image with less is unusual
EDGE_CELL_SIZE = IMAGE_SIZE // EDGE_GRID_SIZE


@dataclass(frozen=True, eq=False)
class PixelEvidence:
    """The log-odds of the top class against a contrast class, attributed to pixels."""

    contrast_class: int
    pixel_map: FloatArray  # (28, 28); its sum is that of the totals of the features that are on and off
    totals: dict[str, float]  # sums to the log-odds
    edge_map: FloatArray | None = None  # (8, 14, 14): each scored edge's term, by direction and cell


@dataclass(frozen=True, eq=False)
class ImagePrediction:
    """A model's prediction for one image, with every intermediate result."""

    model: DigitModel
    image: Array  # (28, 28)
    preprocessed_image: Array  # after any alignment
    features: BoolArray  # the pixels, followed by any edges
    best_components: IntArray  # each class's most probable component
    explanation: Explanation  # one tempered term per scored feature of those components, then any other terms
    is_unusual: bool
    temperature: float  # by which the terms of the features are divided

    @cached_property
    def confidence(self) -> float:
        """The posterior of the top class."""
        return float(np.exp(self.explanation.log_posterior.max()))

    @property
    def label(self) -> str:
        """The name of the top class; empty if every class is impossible."""
        return self.model.classes[self.explanation.top_class] if self.explanation.is_possible else ""

    @property
    def pixels(self) -> BoolArray:
        """The pixel features, with shape (28, 28)."""
        return self.features[:PIXEL_COUNT].reshape(IMAGE_SIZE, IMAGE_SIZE)

    @property
    def edges(self) -> BoolArray | None:
        """The edge features, with shape (8, 14, 14); None if the model does not use them."""
        return reshape_edge_features(self.features[PIXEL_COUNT:]) if self.model.config.uses_edges else None

    def compute_evidence(self, contrast_class: int | None = None) -> PixelEvidence:
        """Attribute the log-odds of the top class against `contrast_class`, by default the second most probable.

        At least one class must be possible. A model's only class is its own contrast class.
        """
        config = self.model.config
        contrast_class = self.explanation.get_contrast_class(contrast_class) if len(self.model.classes) > 1 else 0
        prior, terms = self.explanation.compute_log_odds(contrast_class)
        is_on = self.features[config.scored_slice]
        feature_terms, other_terms = np.split(terms, [len(is_on)])
        on_name, off_name = FEATURE_TOTAL_NAMES[config.features]
        totals = {
            "prior": prior,
            on_name: float(feature_terms[is_on].sum()),
            off_name: float(feature_terms[~is_on].sum()),
            **dict(zip(self.explanation.names[len(is_on) :], other_terms.tolist(), strict=True)),
        }
        edge_map = reshape_edge_features(feature_terms[-EDGE_FEATURE_COUNT:]) if config.uses_edges else None
        return PixelEvidence(contrast_class, self.map_terms_to_pixels(feature_terms), totals, edge_map)

    def count_excluded_classes(self) -> FloatArray:
        """Return how many classes each pixel makes impossible, with shape (28, 28). That needs `alpha` to be 0."""
        feature_terms = self.explanation.terms[:, : self.model.config.scored_feature_count]
        return self.map_terms_to_pixels(np.isinf(feature_terms).sum(axis=0))

    def map_terms_to_pixels(self, scored_terms: Array) -> FloatArray:
        """Sum one term per scored feature into a map of shape (28, 28) with the same total."""
        terms = np.zeros(len(self.features))
        terms[self.model.config.scored_slice] = scored_terms
        pixel_map = terms[:PIXEL_COUNT].reshape(IMAGE_SIZE, IMAGE_SIZE)
        return pixel_map + distribute_edge_terms(terms[PIXEL_COUNT:]) if self.model.config.uses_edges else pixel_map


class ScoredImage(NamedTuple):
    """One image with its features and its row of `ImageScores`: a prediction without the costlier explanation."""

    image: Array
    preprocessed_image: Array
    features: BoolArray
    log_joint: FloatArray
    best_components: IntArray
    fit_score: float
    category_log_posterior: FloatArray


def score_images(model: DigitModel, images: Array) -> list[ScoredImage]:
    """Score `images` of shape (image_count, 28, 28) in one batch."""
    preprocessed_images = model.config.preprocess_images(images)
    features = model.config.extract_features(preprocessed_images)
    rows = zip(images, preprocessed_images, features, *model.score_features(features), strict=True)
    return [ScoredImage(*row) for row in rows]


def predict_image(model: DigitModel, image: Array) -> ImagePrediction:
    """Classify one `image` of shape (28, 28), with intensities from 0 to 1."""
    return explain_image(model, *score_images(model, image[None]))


def explain_image(model: DigitModel, scored: ScoredImage) -> ImagePrediction:
    """Return the prediction for an image that `model` has `scored`, with one term per feature."""
    config = model.config
    terms = model.mixture.components.compute_log_terms(scored.features[config.scored_slice], scored.best_components)
    terms = terms / model.temperature
    log_prior = compute_log(model.mixture.prior) * (model.component_temperature / model.temperature)
    names = FEATURE_NAMES[: config.feature_count][config.scored_slice]
    if model.is_mixture:
        # The remainder is the best component's weight within its class, and what the other components add.
        terms = np.column_stack([terms, subtract_logs(scored.log_joint - log_prior, terms.sum(axis=1))])
        names += (OTHER_COMPONENTS_TERM,)
    digit_probability = np.exp(scored.category_log_posterior[0])
    return ImagePrediction(
        model=model,
        image=scored.image,
        preprocessed_image=scored.preprocessed_image,
        features=scored.features,
        best_components=scored.best_components,
        explanation=Explanation(model.classes, names, log_prior, terms),
        is_unusual=bool(scored.fit_score < model.min_fit_score or digit_probability < MIN_DIGIT_PROBABILITY),
        temperature=model.temperature,
    )


def find_features_at_pixel(config: TrainingConfig, row: int, column: int) -> list[int]:
    """Return the indices of the scored features that cover a pixel: itself, its cell's edges, or both."""
    indices = [row * IMAGE_SIZE + column]
    if config.uses_edges:
        cell_index = row // EDGE_CELL_SIZE * EDGE_GRID_SIZE + column // EDGE_CELL_SIZE
        indices += [PIXEL_COUNT + direction * EDGE_GRID_SIZE**2 + cell_index for direction in range(DIRECTION_COUNT)]
    return [index for index in indices if index >= config.scored_slice.start]


def get_feature_region(feature_index: int) -> tuple[int, int, int]:
    """Return the first row, the first column and the size of the square of pixels that a feature covers."""
    if feature_index < PIXEL_COUNT:
        return *divmod(feature_index, IMAGE_SIZE), 1
    row, column = divmod((feature_index - PIXEL_COUNT) % EDGE_GRID_SIZE**2, EDGE_GRID_SIZE)
    return row * EDGE_CELL_SIZE, column * EDGE_CELL_SIZE, EDGE_CELL_SIZE


def compute_scored_probabilities(model: DigitModel, components: int | IntArray) -> FloatArray:
    """Return P(on) of the scored features in `components`, including any shift from tuning."""
    return model.mixture.components.compute_probabilities(components)


def get_feature_terms(prediction: ImagePrediction, feature_index: int) -> FloatArray:
    """Return a scored feature's term for each class."""
    return prediction.explanation.terms[:, feature_index - prediction.model.config.scored_slice.start]


def find_strongest_feature(
    prediction: ImagePrediction, feature_indices: list[int] | None, contrast_class: int | None = None
) -> int:
    """Return the one of `feature_indices`, or of all scored features, with the largest absolute log-odds."""
    explanation = prediction.explanation
    scored_slice = prediction.model.config.scored_slice
    if not explanation.is_possible:
        effects = np.isinf(explanation.terms).sum(axis=0)  # the number of classes that the feature excludes
    elif len(explanation.classes) == 1:
        effects = explanation.terms[0]
    else:
        _, effects = explanation.compute_log_odds(explanation.get_contrast_class(contrast_class))
    indices = (
        np.arange(len(prediction.features))[scored_slice] if feature_indices is None else np.array(feature_indices)
    )
    return int(indices[np.abs(effects[indices - scored_slice.start]).argmax()])
