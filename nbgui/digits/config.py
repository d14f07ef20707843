"""The hyperparameters of a digit model, and the preprocessing and features that follow from them."""

from dataclasses import dataclass

import numpy as np

from nbgui.bayes.arrays import Array, BoolArray, FloatArray
from nbgui.digits.alignment import align_symbols, deskew_images
from nbgui.digits.features import (
    DEFAULT_EDGE_RADIUS,
    DEFAULT_EDGE_THRESHOLD,
    EDGE_FEATURE_COUNT,
    PIXEL_COUNT,
    extract_edge_features,
    extract_pixel_features,
)

FEATURE_SETS = ("pixels", "edges", "both")
PARENT_STRUCTURES = ("none", "left", "above", "tree")


@dataclass(frozen=True)
class TrainingConfig:
    """The hyperparameters of a digit model. The defaults give Textbook.

    Attributes
    ----------
    alpha : float
        The additive smoothing of every count.
    align : bool
        Whether images are normalized by their moments.
    max_components : int
        The maximum number of mixture components (styles) per class.
    features : {"pixels", "edges", "both"}
        The features that are scored.
    warp_count : int
        The number of warped copies of each aligned image.
    pen_copy_count : int
        The number of copies of each pen sample. All but the first are distorted.
    max_images : int or None
        The number of training images to use, or None for all.
    threshold : int
        The gray level from which a data set's pixel is on.
    seed : int
        Seeds every random step of training.
    custom_symbols : bool
        Whether the classes are a user's symbols, which keep their slant and their dots.
    epoch_count : int
        The number of passes of discriminative tuning.
    edge_radius, edge_threshold : float
        The parameters of `extract_edge_features`.
    parents : {"none", "left", "above", "tree"}
        The other pixel that each pixel depends on: a neighbor, or its parent in the class's Chow-Liu tree. It applies
        only if `is_textbook`.
    """

    alpha: float = 1.0
    align: bool = False
    max_components: int = 1
    features: str = "pixels"
    warp_count: int = 0
    pen_copy_count: int = 0
    max_images: int | None = None
    threshold: int = 128
    seed: int = 0
    custom_symbols: bool = False
    epoch_count: int = 0
    edge_radius: float = DEFAULT_EDGE_RADIUS
    edge_threshold: float = DEFAULT_EDGE_THRESHOLD
    parents: str = "none"

    @property
    def uses_edges(self) -> bool:
        """Whether edge features are scored."""
        return self.features != "pixels"

    @property
    def feature_count(self) -> int:
        """The number of extracted features."""
        return PIXEL_COUNT + EDGE_FEATURE_COUNT if self.uses_edges else PIXEL_COUNT

    @property
    def scored_slice(self) -> slice:
        """The scored features among the extracted ones."""
        return slice(PIXEL_COUNT if self.features == "edges" else 0, None)

    @property
    def scored_feature_count(self) -> int:
        """The number of scored features."""
        return len(range(self.feature_count)[self.scored_slice])

    @property
    def is_tuned(self) -> bool:
        """Whether training includes discriminative tuning. A model of one component per class is only counted."""
        return self.epoch_count > 0 and self.max_components > 1

    @property
    def is_textbook(self) -> bool:
        """Whether the model counts raw pixels, with one component per class."""
        return not self.align and self.max_components == 1 and self.features == "pixels"

    @property
    def has_parents(self) -> bool:
        """Whether each pixel depends on another."""
        return self.parents != "none" and self.is_textbook

    def preprocess_images(self, images: Array, rng: np.random.Generator | None = None) -> FloatArray:
        """Align `images` of shape (image_count, 28, 28), if `align` is set. With `rng`, digits are also warped."""
        if not self.align:
            return images
        return align_symbols(images) if self.custom_symbols else deskew_images(images, rng)

    def extract_features(self, preprocessed_images: Array) -> BoolArray:
        """Return the pixels, followed by any edges. Pixels are extracted even if not scored, for the heatmaps."""
        pixels = extract_pixel_features(preprocessed_images)
        if not self.uses_edges:
            return pixels
        return np.hstack([pixels, extract_edge_features(preprocessed_images, self.edge_radius, self.edge_threshold)])


PRESET_CONFIGS = {
    "textbook": TrainingConfig(),
    "styles": TrainingConfig(alpha=0.5, align=True, max_components=110, warp_count=10, pen_copy_count=4, epoch_count=1),
    "edges": TrainingConfig(
        alpha=0.5,
        align=True,
        max_components=110,
        features="edges",
        warp_count=14,
        pen_copy_count=8,
        epoch_count=1,
        edge_radius=1.7,
        edge_threshold=0.01,
    ),
}
DEFAULT_MODEL_NAME = "edges"
