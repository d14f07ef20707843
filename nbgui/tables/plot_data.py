"""The data of a table model's plots and sliders."""

import numpy as np

from nbgui.bayes.arrays import FloatArray, IntArray, select_columns
from nbgui.bayes.likelihoods import correlated
from nbgui.progress import ProgressCallback, ignore_progress
from nbgui.tables.model import TableModel
from nbgui.tables.preparation import PreparedTable

AXIS_MARGIN = 0.08  # of a feature's range, on each side
MAX_PLOTTED_ROWS = 20_000
MAX_CORRELATED_FEATURES = 16


def sample_plotted_rows(table: PreparedTable) -> IntArray:
    """Return the indices of the rows that have a class, or of a seeded sample of them, in random order."""
    rows = table.training.rows
    return np.random.default_rng(0).choice(rows, min(len(rows), MAX_PLOTTED_ROWS), replace=False)


def list_plottable_features(model: TableModel) -> list[int]:
    """Return the indices of all features but text, by descending class separation."""
    return model.feature_ranking[len(model.classifier.statistics.text_features) :]


def compute_axis_range(model: TableModel, feature: int) -> tuple[float, float]:
    """Return the ends of a feature's axis. Categories are at the integers."""
    if categories := model.schema.features[feature].categories:
        return -0.5, len(categories) - 0.5
    minimum, maximum = model.classifier.statistics.ranges[feature].tolist()
    margin = AXIS_MARGIN * (maximum - minimum) or max(abs(minimum), 1) * AXIS_MARGIN
    return minimum - margin, maximum + margin


def choose_decimal_count(model: TableModel, feature: int) -> int:
    """Return 0 for a feature of integers, and otherwise enough decimals for about a thousandth of its range.

    A model keeps no rows, so the values count as integers if each class's extremes, sum and sum of squares are.
    """
    statistics = model.classifier.statistics
    moments = statistics.moments[:, np.array([feature])]
    sums = moments.count * moments.mean
    square_sums = moments.sum_of_squares + sums * moments.mean
    values = np.array([moments.minimum, moments.maximum, sums, square_sums])[:, moments.count > 0]
    span = float(np.ptp(statistics.ranges[feature]))
    if span >= 1 and np.allclose(values, values.round(), rtol=1e-12, atol=1e-6):
        return 0
    return int(np.clip(2 - np.floor(np.log10(span)), 0, 100)) if span > 0 else 2


def snap_to_value(model: TableModel, feature: int, position: float) -> float | str:
    """Return the category or the rounded number nearest to `position` on a feature's axis."""
    if categories := model.schema.features[feature].categories:
        return categories[min(max(round(position), 0), len(categories) - 1)]
    return round(float(np.clip(position, *compute_axis_range(model, feature))), choose_decimal_count(model, feature))


def compute_class_correlations(
    model: TableModel, table: PreparedTable | None, progress: ProgressCallback = ignore_progress
) -> tuple[list[int], FloatArray] | None:
    """Return the best separating numeric features and their correlations in each class, or None if unknown.

    Without `table`, only a Correlated model knows them.
    """
    statistics = model.classifier.statistics
    likelihood = next(
        (item for item in model.classifier.likelihoods if isinstance(item, correlated.CorrelatedLikelihood)), None
    )
    candidates = likelihood.features if likelihood and not table else statistics.numeric_features
    indices = np.sort(np.argsort(-statistics.separation[candidates], kind="stable")[:MAX_CORRELATED_FEATURES])
    features = candidates[indices]
    if len(features) < 2:
        return None
    if table:
        values = select_columns(table.training.samples.values, features)
        moments = statistics.moments[:, features]
        return features.tolist(), correlated.compute_class_correlations(values, table.training.y, moments, progress)
    return (features.tolist(), likelihood.correlation[:, indices][:, :, indices]) if likelihood else None
