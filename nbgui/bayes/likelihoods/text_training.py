"""Learning a score for each text feature and class: a blend of naive Bayes counts and logistic regression.

Each kind of feature (words, sub-words, word pairs) gives one naive Bayes model, and one logistic regression uses them
all. The weights of the blend are fitted on documents that were held out of those models, so a kind counts only as far
as it helps on new text, and the probabilities are calibrated. The blend is still one score per feature and class.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy.sparse import csr_array

from nbgui.bayes.arrays import BoolArray, FloatArray, IntArray, compute_log, limit_blas_threads
from nbgui.bayes.data import TrainingSet
from nbgui.bayes.likelihoods.base import check_parameter_count
from nbgui.progress import ProgressCallback


class FeatureKind(IntEnum):
    """What a text feature is."""

    WORD = 0
    SUBWORD = 1
    PAIR = 2


MIN_DOCUMENT_COUNT = 2  # a feature of one document says little, and a saved model would disclose that document
SMOOTHING = 0.5  # pseudo-counts for each feature, times the square root of the class count

# The regression's features are scaled by kind, by rarity, and by how unevenly the classes use them.
KIND_SCALES = np.array([1.0, 0.6, 0.5], np.float32)
TYPICAL_IDF = 5.0
UNEVENNESS_OFFSET = 2.0
TYPICAL_UNEVENNESS = 0.7
REGRESSION_RIDGE = 0.05
HOLDOUT_STEP_COUNT = 20
FINAL_STEP_COUNT = 12  # these start from the holdout's solution
MAX_SAMPLE_CELLS = 400_000  # nonzero entries of the documents that the regression and the blend use

HOLDOUT_FRACTION = 0.25
DEFAULT_BLEND = (0.2, 0.1, 0.1, 0.6)  # for each kind's counts, then for the regression
BLEND_RIDGE = 5.0
OFFSET_RIDGE = 20.0
BLEND_STEP_COUNT = 30
MAX_DENSE_CLASSES = 3  # up to this, one pass over the documents for each class is the fastest way to count
SCORE_DECIMALS = 4  # keeps model files small

Objective = Callable[[FloatArray], tuple[float, FloatArray]]


@dataclass(frozen=True, eq=False)
class Corpus:
    """Documents as the learner takes them. A document's features are the sum of its terms' features."""

    presence: csr_array  # (rows, terms), of ones
    get_values: Callable[[IntArray], csr_array]  # the normalized term values of some rows: (rows, terms)
    row_hashes: FloatArray  # (rows,), equal for equal documents
    term_features: csr_array  # (terms, features), of ones
    feature_kinds: IntArray  # (features,)


@dataclass(frozen=True, eq=False)
class FeatureScores:
    """A document's log-likelihood is `offset` plus its features' values times their `scores`."""

    feature_indices: IntArray  # the features that were kept, ascending
    scores: FloatArray  # (kept features, classes)
    offset: FloatArray  # (classes,)


@dataclass(frozen=True, eq=False)
class _Sample:
    """Distinct labeled documents."""

    rows: IntArray
    labels: IntArray
    weights: FloatArray

    def __getitem__(self, index: slice | BoolArray) -> _Sample:
        return _Sample(self.rows[index], self.labels[index], self.weights[index])

    def count_features(self, presence: csr_array, term_features: csr_array, class_count: int) -> FloatArray:
        """Return the weight of each class's documents that contain each feature: (features, classes)."""
        indicators = csr_array((self.weights, (self.labels, self.rows)), (class_count, presence.shape[0]))
        if class_count <= MAX_DENSE_CLASSES:
            return np.array([weights @ presence @ term_features for weights in indicators.toarray()]).T
        return np.asarray((indicators @ presence @ term_features).toarray().T)

    def compute_log_loss(self, log_joint: FloatArray) -> tuple[float, FloatArray]:
        """Return the total log loss of (documents, classes) scores, and its gradient."""
        shifted = np.asfortranarray(log_joint)  # sums over classes are fast in this order
        shifted -= shifted.max(axis=1, keepdims=True)
        true_cells = np.arange(len(self.labels)), self.labels
        gradient = np.exp(shifted)
        totals = gradient.sum(axis=1)
        loss = float(np.sum(self.weights * (np.log(totals) - shifted[true_cells]), dtype=float))
        gradient *= (self.weights / totals)[:, None]
        gradient[true_cells] -= self.weights
        return loss, gradient


@limit_blas_threads()
def fit_feature_scores(corpus: Corpus, training: TrainingSet, progress: ProgressCallback) -> FeatureScores:
    """Learn from the rows of `corpus` that take part in `training`, with their weights and groups."""
    class_count = training.class_count
    documents, is_held_out = _shuffle_documents(corpus, training)
    feature_indices = _select_features(corpus, documents, training)
    if not len(feature_indices):
        return FeatureScores(feature_indices, np.zeros((0, class_count)), np.zeros(class_count))
    check_parameter_count(len(feature_indices), class_count)
    term_features = corpus.term_features[:, feature_indices]
    kinds = corpus.feature_kinds[feature_indices]
    counts = documents.count_features(corpus.presence, term_features, class_count)
    progress(0.2)

    cell_counts = np.diff(corpus.presence.indptr)[documents.rows].cumsum()
    sample = documents[: np.searchsorted(cell_counts, MAX_SAMPLE_CELLS) + 1]
    is_held_out = is_held_out[: len(sample.rows)]
    holdout = sample[is_held_out]
    used_terms = np.flatnonzero(np.diff(term_features.indptr))
    values = corpus.get_values(sample.rows)[:, used_terms]
    holdout_counts = holdout.count_features(corpus.presence, term_features, class_count)
    log_prior = compute_log(training.class_totals).astype(np.float32)
    learner = _Learner(term_features[used_terms], kinds, log_prior)

    # First without the held-out documents, to see on them how much each model should count.
    other_weight = float(documents.weights.sum() - holdout.weights.sum())
    other_counts = np.maximum(counts - holdout_counts, 0)
    models = learner.fit_models(other_counts, other_weight, sample[~is_held_out], values[~is_held_out])
    progress(0.6)
    holdout_values = values[is_held_out]
    holdout_scores = np.array([holdout_values @ (learner.term_features @ scores) for scores in models], float)
    blend, offset = _fit_blend(holdout_scores, holdout, log_prior)
    progress(0.7)

    models = learner.fit_models(counts, float(documents.weights.sum()), sample, values)
    scores = sum(weight * model for weight, model in zip(blend.tolist(), models, strict=True))
    return FeatureScores(feature_indices, np.round(np.asarray(scores, float), SCORE_DECIMALS), offset)


def _shuffle_documents(corpus: Corpus, training: TrainingSet) -> tuple[_Sample, BoolArray]:
    """Return the distinct nonempty training documents in pseudo-random order, and which of them to hold out.

    Both follow from the documents' content, so a weight acts exactly as repeated rows do. A group is held out whole.
    """
    rows = training.rows[np.diff(corpus.presence.indptr)[training.rows] > 0]
    keys = corpus.row_hashes[rows] * 1024 % 1
    labels = training.y[rows].astype(np.intp)
    document_keys = (keys * 2**40).astype(np.int64) * training.class_count + labels
    _, first_indices, document_indices = np.unique(document_keys, return_index=True, return_inverse=True)
    row_weights = None if training.weights is None else training.weights[rows]
    weights = np.bincount(document_indices, row_weights, len(first_indices)).astype(np.float32)
    if training.groups is not None:
        group_keys = np.ones(int(training.groups.max()) + 1)
        np.minimum.at(group_keys, training.groups[rows], keys)
        keys = group_keys[training.groups[rows]]
    is_held_out = keys[first_indices] * 1024 % 1 < HOLDOUT_FRACTION
    return _Sample(rows[first_indices], labels[first_indices], weights), is_held_out


def _select_features(corpus: Corpus, documents: _Sample, training: TrainingSet) -> IntArray:
    """Return the features that occur in enough documents.

    A sub-word must belong to a selected word, and copies of one document do not count toward a pair, so that the
    features cannot spell out a document.
    """
    row_counts = np.zeros((2, corpus.presence.shape[0]), np.float32)
    row_counts[0, documents.rows] = 1
    row_counts[1, training.rows] = 1 if training.weights is None else np.maximum(training.weights[training.rows], 1)
    distinct_counts, total_counts = (counts @ corpus.presence for counts in row_counts)
    is_pair = corpus.feature_kinds == FeatureKind.PAIR
    is_common_pair = distinct_counts @ corpus.term_features >= MIN_DOCUMENT_COUNT
    is_in_common_word = (total_counts >= MIN_DOCUMENT_COUNT).astype(np.float32) @ corpus.term_features > 0
    return np.flatnonzero(np.where(is_pair, is_common_pair, is_in_common_word))


class _Learner:
    """Fits the models that are blended. Each regression starts from the previous one's solution."""

    def __init__(self, term_features: csr_array, kinds: IntArray, log_prior: FloatArray) -> None:
        self.term_features = term_features
        self._kinds = kinds
        self._log_prior = log_prior
        self._coefficients: FloatArray | None = None

    def fit_models(
        self, counts: FloatArray, total_weight: float, sample: _Sample, values: csr_array
    ) -> list[FloatArray]:
        """Return the (features, classes) scores of each kind's naive Bayes model, and then of the regression."""
        frequencies = counts.sum(axis=1)
        is_frequent = frequencies >= min(MIN_DOCUMENT_COUNT, frequencies.max())
        models = [_compute_log_ratios(counts, is_frequent & (self._kinds == kind)) for kind in FeatureKind]
        rarity = (np.log(total_weight / (frequencies + 1) + 1) + 1) / TYPICAL_IDF
        unevenness = (np.max(sum(models), axis=1) + UNEVENNESS_OFFSET) / (TYPICAL_UNEVENNESS + UNEVENNESS_OFFSET)
        scales = (is_frequent * KIND_SCALES[self._kinds] * rarity * unevenness).astype(np.float32)
        return [*models, self._fit_regression(sample, values, scales) * scales[:, None]]

    def _fit_regression(self, sample: _Sample, values: csr_array, scales: FloatArray) -> FloatArray:
        """Return the (features, classes) coefficients of a logistic regression on features multiplied by `scales`."""
        scaled_features = csr_array(self.term_features * scales)
        transposed_features = scaled_features.T
        transposed_values = values.T
        class_count = len(self._log_prior)
        # Two classes have opposite coefficients, so one column holds both.
        signs = np.array([-1, 1], np.float32) if class_count == 2 else None
        ridge = REGRESSION_RIDGE if signs is None else 2 * REGRESSION_RIDGE

        def compute_objective(coefficients: FloatArray) -> tuple[float, FloatArray]:
            scores = values @ (scaled_features @ coefficients)
            loss, gradient = sample.compute_log_loss((scores if signs is None else scores * signs) + self._log_prior)
            if signs is not None:
                gradient = gradient @ signs[:, None]
            gradient = transposed_features @ (transposed_values @ gradient)
            gradient += ridge * coefficients
            return loss + ridge * float(np.vdot(coefficients, coefficients)) / 2, gradient

        if self._coefficients is None:
            start = np.zeros((len(scales), class_count if signs is None else 1), np.float32)
            self._coefficients = _minimize_objective(compute_objective, start, HOLDOUT_STEP_COUNT)
        else:
            self._coefficients = _minimize_objective(compute_objective, self._coefficients, FINAL_STEP_COUNT)
        return self._coefficients if signs is None else self._coefficients * signs


def _compute_log_ratios(counts: FloatArray, is_used: BoolArray) -> FloatArray:
    """Return log P(feature | class), centered over the classes, or zero where not `is_used`."""
    used_counts = counts[is_used]
    class_totals = used_counts.sum(axis=0) + 1
    log_rates = np.log(used_counts * (class_totals.sum() / class_totals) + SMOOTHING * counts.shape[1] ** 0.5)
    log_ratios = np.zeros(counts.shape, np.float32)
    log_ratios[is_used] = log_rates - log_rates.mean(axis=1, keepdims=True)
    return log_ratios


def _fit_blend(model_scores: FloatArray, holdout: _Sample, log_prior: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the nonnegative weight of each model and the offset of each class that minimize the held-out loss.

    `model_scores` has shape (models, documents, classes). The parameters are the weights' square roots.
    """
    model_count = len(model_scores)

    def compute_objective(parameters: FloatArray) -> tuple[float, FloatArray]:
        roots, offset = np.split(parameters, [model_count])
        deviations = roots**2 - DEFAULT_BLEND
        loss, gradient = holdout.compute_log_loss(np.tensordot(roots**2, model_scores, 1) + offset + log_prior)
        loss += (BLEND_RIDGE * deviations @ deviations + OFFSET_RIDGE * offset @ offset) / 2
        root_gradient = 2 * roots * (np.tensordot(model_scores, gradient, 2) + BLEND_RIDGE * deviations)
        return loss, np.append(root_gradient, gradient.sum(axis=0) + OFFSET_RIDGE * offset)

    start = np.append(np.sqrt(DEFAULT_BLEND), np.zeros(len(log_prior)))
    roots, offset = np.split(_minimize_objective(compute_objective, start, BLEND_STEP_COUNT), [model_count])
    return roots**2, offset


def _minimize_objective(objective: Objective, start: FloatArray, step_count: int) -> FloatArray:
    """Take up to `step_count` steps of L-BFGS from `start`.

    SciPy's version works in double precision only, and is several times slower on a million parameters.
    """
    position = start
    loss, gradient = objective(position)
    history: deque[tuple[FloatArray, FloatArray, float]] = deque(maxlen=4)  # step, gradient change, their product
    for _ in range(step_count):
        step = _compute_step(gradient, history)
        for _ in range(10):
            new_position = position + step
            new_loss, new_gradient = objective(new_position)
            if new_loss < loss:
                break
            step *= 0.3
        else:
            break
        gradient_change = new_gradient - gradient
        if (curvature := float(np.vdot(step, gradient_change))) > 0:
            history.append((step, gradient_change, curvature))
        has_converged = loss - new_loss < 1e-6 * loss
        position = new_position
        loss = new_loss
        gradient = new_gradient
        if has_converged:
            break
    return position


def _compute_step(gradient: FloatArray, history: deque[tuple[FloatArray, FloatArray, float]]) -> FloatArray:
    """Return the quasi-Newton step by the two-loop recursion, or a unit step downhill if `history` is empty."""
    step = -gradient
    if not history:
        return step / max(float(np.linalg.norm(gradient)), 1e-12)
    factors = []
    for earlier_step, gradient_change, curvature in reversed(history):
        factors.append(float(np.vdot(earlier_step, step)) / curvature)
        step -= factors[-1] * gradient_change
    _, gradient_change, curvature = history[-1]
    step *= curvature / max(float(np.vdot(gradient_change, gradient_change)), 1e-30)
    for (earlier_step, gradient_change, curvature), factor in zip(history, reversed(factors), strict=True):
        step += (factor - float(np.vdot(gradient_change, step)) / curvature) * earlier_step
    return step
