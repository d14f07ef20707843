"""A classifier's scores as an intercept plus one contribution per feature, and what follows from those.

Contributions follow Shapley values. In plain naive Bayes they are the features' own terms, and the intercept is the log
prior. A term that involves several features is shared among them.
"""

from collections.abc import Callable, Sequence

import numpy as np

from nbgui.bayes.arrays import Array, FloatArray, IntArray, compute_log, divide_safely, limit_blas_threads, stack_blocks
from nbgui.bayes.classifier import Classifier
from nbgui.bayes.data import Samples
from nbgui.bayes.documents import DocumentTermMatrix, Vocabulary
from nbgui.bayes.statistics import SufficientStatistics
from nbgui.progress import ProgressCallback, ignore_progress
lazy from nbgui.bayes.likelihoods.text import TextLikelihood

BLOCK_CELL_COUNT = 120_000  # rows × classes × features computed at once
# Without smoothing, a value can rule a class out. Summaries count that as a difference of this size.
IMPOSSIBLE_LOG_ODDS = 20.0
GENERATED_WORD_COUNT = 12

# The features of each input column, where a column can give several. None stands for one feature each.
type FeatureGroups = Sequence[Sequence[int]] | None


@limit_blas_threads()
def compute_contributions(
    classifier: Classifier, samples: Samples, groups: FeatureGroups = None
) -> tuple[FloatArray, FloatArray]:
    """Return the (rows, classes, columns) contributions and (classes,) intercept that sum to each row's log joint."""
    statistics = classifier.statistics
    contributions = np.empty((len(samples), statistics.class_count, statistics.feature_count))
    intercept = compute_log(classifier.prior)
    for likelihood in classifier.likelihoods:
        contributions[:, :, likelihood.features], likelihood_intercept = likelihood.compute_contributions(samples)
        intercept = intercept + likelihood_intercept
    if groups is not None and len(groups) < statistics.feature_count:
        starts = np.cumsum([0, *map(len, groups[:-1])])
        contributions = np.add.reduceat(contributions[:, :, np.concatenate(groups)], starts, axis=2)
    return contributions, intercept


def map_contributions(
    classifier: Classifier,
    samples: Samples,
    groups: FeatureGroups,
    reduce_block: Callable[[FloatArray, slice], Array],
    progress: ProgressCallback = ignore_progress,
) -> Array:
    """Apply `reduce_block` to the contributions and the slice of each block of rows, and stack its results."""

    def compute_block(rows: slice) -> Array:
        return reduce_block(compute_contributions(classifier, samples.take_rows(rows), groups)[0], rows)

    cells_per_row = classifier.statistics.class_count * classifier.statistics.feature_count
    return stack_blocks(compute_block, len(samples), max(BLOCK_CELL_COUNT // cells_per_row, 16), progress)


def center_contributions(contributions: FloatArray) -> FloatArray:
    """Subtract the mean over the classes from (rows, classes, columns) `contributions`, after making them finite."""
    is_finite = np.isfinite(contributions)
    if not is_finite.all():
        lowest = np.min(contributions, axis=1, keepdims=True, where=is_finite, initial=0)
        contributions = np.where(is_finite, contributions, lowest - IMPOSSIBLE_LOG_ODDS)
    return np.asarray(contributions - contributions.mean(axis=1, keepdims=True))


def compute_importances(
    classifier: Classifier, samples: Samples, groups: FeatureGroups = None, weights: FloatArray | None = None
) -> FloatArray:
    """Return each column's mean absolute contribution, centered over the classes and normalized to sum to 1."""
    row_magnitudes = map_contributions(
        classifier, samples, groups, lambda block, _: np.abs(center_contributions(block)).sum(axis=1)
    )
    magnitudes = np.average(row_magnitudes, axis=0, weights=weights)
    return divide_safely(magnitudes, magnitudes.sum(), 1 / len(magnitudes))


def generate_samples(classifier: Classifier, row_count: int) -> Samples:
    """Draw seeded rows from the stored statistics, in place of the training rows that a saved model lacks."""
    statistics = classifier.statistics
    rng = np.random.default_rng(0)
    y = rng.choice(statistics.class_count, row_count, p=statistics.class_totals / statistics.class_totals.sum())
    values = _generate_values(statistics, y, rng)
    texts = {}
    for feature in statistics.text_features:
        likelihood = classifier.get_likelihood(feature)
        assert isinstance(likelihood, TextLikelihood)
        texts[feature] = _generate_documents(likelihood.kept_words, row_count, rng)
    return Samples(values, texts)


def _generate_values(statistics: SufficientStatistics, y: IntArray, rng: np.random.Generator) -> FloatArray:
    """Draw independent features given the classes `y`: numbers from a clipped normal, and categories by frequency."""
    moments = statistics.moments
    values = rng.normal(moments.mean[y], np.sqrt(moments.variance[y]))
    values = np.where(moments.count[y] > 0, np.clip(values, moments.minimum[y], moments.maximum[y]), np.nan)
    for feature, counts in statistics.category_counts.items():
        cumulative = (counts.cumsum(axis=1) / statistics.class_totals.clip(min=1e-300)[:, None])[y]
        codes = np.count_nonzero(cumulative < rng.random((len(y), 1)), axis=1)
        values[:, feature] = np.where(codes < counts.shape[1], codes, np.nan)
    return values


def _generate_documents(words: Sequence[str], row_count: int, rng: np.random.Generator) -> DocumentTermMatrix:
    """Draw documents of random `words`. A model does not store their frequencies."""
    length = min(GENERATED_WORD_COUNT, len(words))
    indices = np.concatenate([rng.choice(len(words), length, replace=False) for _ in range(row_count)], dtype=np.int32)
    vocabulary = Vocabulary(words, np.zeros((0, 2), np.intp))
    return DocumentTermMatrix(vocabulary, np.arange(row_count + 1) * length, indices, np.full(row_count, length))
