"""Evaluation of models on drawings: leave-one-out, leave-one-author-out, and a separate test set.

No model is retrained. Holding drawings out subtracts their features from the counts of their classes.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nbgui.bayes.arrays import Array, BoolArray, FloatArray, IntArray, compute_log, group_row_indices, make_slices
from nbgui.bayes.bernoulli import Bernoulli
from nbgui.bayes.evaluation import Evaluation
from nbgui.bayes.posterior import compute_log_posterior
from nbgui.bayes.splits import Splits
from nbgui.digits.collections.collection import Drawing, decode_pixels
from nbgui.digits.collections.training import CollectionCounts
from nbgui.digits.model import DigitModel
from nbgui.errors import UserError
from nbgui.formatting import get_natural_sort_key
from nbgui.progress import ProgressCallback, ignore_progress

MAX_SUSPECT_PROBABILITY = 0.1  # of its own class, for a misclassified drawing to look mislabeled
BLOCK_DRAWING_COUNT = 256
MAX_LISTED_CLASS_COUNT = 5  # in an error message


class AuthorScore(NamedTuple):
    """The accuracy on one author's drawings."""

    author: str
    correct_count: int
    drawing_count: int

    @property
    def accuracy(self) -> float:
        """The fraction of the author's tested drawings that were classified correctly."""
        return self.correct_count / self.drawing_count


@dataclass(frozen=True, eq=False)
class CollectionEvaluation:
    """The predictions for drawings that the model was not trained on."""

    classes: tuple[str, ...]
    drawings: Sequence[Drawing]  # one for each row of `evaluation`
    evaluation: Evaluation
    untested_count: int = 0  # drawings whose class would be empty without them

    def get_cell_drawings(self, true_class: int, predicted_class: int) -> list[Drawing]:
        """Return the drawings in one cell of the confusion matrix."""
        is_in_cell = (self.evaluation.y == true_class) & (self.evaluation.predicted == predicted_class)
        return [self.drawings[index] for index in np.flatnonzero(is_in_cell).tolist()]

    @cached_property
    def suspects(self) -> list[tuple[Drawing, str]]:
        """The drawings that look mislabeled, each with its predicted class, least probable label first."""
        y = self.evaluation.y
        predicted = self.evaluation.predicted
        log_probabilities = self.evaluation.log_posterior[np.arange(len(y)), y]
        is_suspect = (predicted != y) & (predicted >= 0) & (log_probabilities < np.log(MAX_SUSPECT_PROBABILITY))
        indices = sorted(np.flatnonzero(is_suspect).tolist(), key=lambda index: log_probabilities[index])
        return [(self.drawings[index], self.classes[predicted[index]]) for index in indices]

    @cached_property
    def author_scores(self) -> list[AuthorScore]:
        """The accuracy for each author who has a tested drawing, in natural order."""
        drawing_counts = Counter(drawing.author for drawing in self.drawings)
        correct_indices = np.flatnonzero(self.evaluation.predicted == self.evaluation.y).tolist()
        correct_counts = Counter(self.drawings[index].author for index in correct_indices)
        authors = sorted(drawing_counts, key=get_natural_sort_key)
        return [AuthorScore(author, correct_counts[author], drawing_counts[author]) for author in authors]


def evaluate_leave_one_out(
    counts: CollectionCounts, progress: ProgressCallback = ignore_progress
) -> CollectionEvaluation | None:
    """Classify each drawing with the model of all the others.

    Returns None unless there are two classes, and one of them has two drawings.
    """
    collection = counts.collection
    model = counts.model
    drawings = [drawing for drawing in collection.drawings if collection.class_counts[drawing.label] > 1]
    if model is None or len(model.classes) < 2 or not drawings:
        return None
    y = _encode_labels(model, drawings)
    log_joint = np.empty((len(drawings), len(model.classes)))
    for block in make_slices(len(drawings), BLOCK_DRAWING_COUNT):
        features, copy_counts = counts.collect_features(drawings[block])
        features = features[:, model.config.scored_slice]
        remainder = _subtract_drawings(model, y[block], copy_counts, drawing_counts=1)
        log_joint[block] = _compute_log_joint(model.mixture.components, features)
        held_out_log_joint = remainder.compute_log_terms(features).sum(axis=1) + compute_log(remainder.sample_counts)
        log_joint[np.arange(block.start, block.stop), y[block]] = held_out_log_joint
        progress(block.stop / len(drawings))
    evaluation = Evaluation(y, compute_log_posterior(log_joint / model.temperature), method="leave-one-out")
    return CollectionEvaluation(model.classes, drawings, evaluation, len(collection.labels) - len(drawings))


def evaluate_by_author(
    counts: CollectionCounts, progress: ProgressCallback = ignore_progress
) -> CollectionEvaluation | None:
    """Classify each author's drawings with the model of all the other authors.

    The drawings without an author form one group. Returns None unless there are two classes, and two authors have
    drawn one of them.
    """
    model = counts.model
    if model is None or len(model.classes) < 2 or len(counts.collection.author_counts) < 2:
        return None
    drawings = counts.collection.drawings
    y = _encode_labels(model, drawings)
    authors, author_indices = np.unique([drawing.author for drawing in drawings], return_inverse=True)
    (fold_indices,) = Splits(folds=len(authors)).assign_folds(y, len(model.classes), groups=author_indices)
    log_joint = np.empty((len(drawings), len(model.classes)))
    is_tested = np.zeros(len(drawings), bool)
    for fold_index, rows in enumerate(group_row_indices(fold_indices, len(authors))):
        features, copy_counts = counts.collect_features([drawings[row] for row in rows.tolist()])
        features = features[:, model.config.scored_slice]
        class_indices, positions, drawing_counts = np.unique(y[rows], return_inverse=True, return_counts=True)
        rows_by_class = group_row_indices(positions, len(class_indices))
        class_copy_counts = np.array([copy_counts[class_rows].sum(axis=0) for class_rows in rows_by_class])
        remainder = _subtract_drawings(model, class_indices, class_copy_counts, drawing_counts)
        log_joint[rows] = _compute_log_joint(model.mixture.components, features)
        log_joint[np.ix_(rows, class_indices)] = _compute_log_joint(remainder, features)
        is_tested[rows] = remainder.sample_counts[positions] > 0
        progress((fold_index + 1) / len(authors))
    if not is_tested.any():
        return None
    evaluation = Evaluation(
        y[is_tested],
        compute_log_posterior(log_joint[is_tested] / model.temperature),
        split_indices=np.unique(fold_indices[is_tested], return_inverse=True)[1],
        method="leave-one-author-out",
        groups=author_indices[is_tested],
    )
    tested_drawings = [drawings[row] for row in np.flatnonzero(is_tested).tolist()]
    return CollectionEvaluation(model.classes, tested_drawings, evaluation, len(drawings) - len(tested_drawings))


def evaluate_drawings(
    model: DigitModel, drawings: Sequence[Drawing], progress: ProgressCallback = ignore_progress
) -> CollectionEvaluation:
    """Classify `drawings` with `model`, and raise `UserError` if a label is not one of its classes."""
    y = _encode_labels(model, drawings)
    images = decode_pixels([drawing.pixels for drawing in drawings])
    return CollectionEvaluation(model.classes, drawings, Evaluation(y, model.compute_log_posterior(images, progress)))


def _encode_labels(model: DigitModel, drawings: Sequence[Drawing]) -> IntArray:
    class_indices = {name: index for index, name in enumerate(model.classes)}
    if unknown_labels := sorted({drawing.label for drawing in drawings} - class_indices.keys()):
        names = ", ".join(f"“{name}”" for name in unknown_labels[:MAX_LISTED_CLASS_COUNT])
        raise UserError(f"The model has no class named {names}.")
    return np.array([class_indices[drawing.label] for drawing in drawings])


def _subtract_drawings(
    model: DigitModel, class_indices: IntArray, copy_counts: Array, drawing_counts: IntArray | int
) -> Bernoulli:
    """Build the likelihood of each of `class_indices` without the drawings that the same row of `copy_counts` sums."""
    config = model.config
    feature_counts = (model.feature_counts[class_indices] - copy_counts)[:, config.scored_slice]
    sample_counts = model.sample_counts[class_indices] - drawing_counts * (config.warp_count + 1)
    return Bernoulli(feature_counts, sample_counts, config.alpha)


def _compute_log_joint(likelihood: Bernoulli, features: BoolArray) -> FloatArray:
    """Compute log p(x, y) up to a constant, with shape (drawing_count, class_count)."""
    return likelihood.compute_log_likelihood(features) + compute_log(likelihood.sample_counts)
