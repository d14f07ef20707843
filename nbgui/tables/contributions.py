"""Explanations by column: one row's contributions, each row's top reasons, importances and effects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nbgui.bayes import contributions as engine
from nbgui.bayes.arrays import Array, FloatArray, IntArray, divide_safely
from nbgui.bayes.data import Samples
from nbgui.bayes.explanation import Explanation
from nbgui.formatting import format_number
from nbgui.progress import ProgressCallback, ignore_progress
from nbgui.tables.dataset import Dataset
from nbgui.tables.model import Row, TableModel
from nbgui.tables.preparation import extract_samples
from nbgui.tables.read_options import ColumnType
from nbgui.tables.tokenization import tokenize_documents

# Importances and effects are means over a sample of rows: as many as fit in the cell budget, within these limits.
MIN_SAMPLE_SIZE = 100
MAX_SAMPLE_SIZE = 4000
MAX_SAMPLE_CELLS = 2_000_000  # rows × classes × features

MAX_BIN_COUNT = 20
MIN_BIN_SIZE = 12  # rows
MAX_LEVEL_COUNT = 12
OTHER_LEVEL = "other"
MAX_VALUE_LENGTH = 30  # characters of a value in a contribution's name


@dataclass(frozen=True, eq=False)
class ColumnExplanation(Explanation):
    """One row's score by column. `log_prior` holds the intercept, and `names` read "column = value"."""

    column_names: Sequence[str]


@dataclass(frozen=True, eq=False)
class ColumnEffect:
    """How a column's value changes the log-odds of one class. Each array but `edges` has one entry per bin."""

    levels: tuple[str, ...] | None  # the categories, most frequent first; None for a numeric column
    positions: FloatArray  # a numeric column's mean in each bin, or else 0, 1, 2...
    edges: FloatArray | None  # a numeric column's bin edges
    log_odds: FloatArray  # the mean contribution to the class against the others
    row_fractions: FloatArray
    class_rates: FloatArray | None  # the class's observed frequency, where the rows have labels


def get_column_names(model: TableModel) -> list[str]:
    """Return the names of the model's input columns, in the order of every array's column axis."""
    return list(model.schema.feature_groups)


def explain_columns(model: TableModel, row: Row) -> ColumnExplanation:
    """Decompose the score of `row` into an intercept and one contribution per column."""
    groups = model.schema.feature_groups
    contributions, intercept = engine.compute_contributions(model.classifier, model.encode_row(row), _get_groups(model))
    names = [f"{name} = {_format_value(model, name, indices, row)}" for name, indices in groups.items()]
    return ColumnExplanation(model.classes, names, intercept, contributions[0], column_names=list(groups))


def compute_contributions(model: TableModel, dataset: Dataset) -> tuple[FloatArray, FloatArray]:
    """Return the (rows, classes, columns) contributions of an aligned `dataset`, and the (classes,) intercept."""
    samples = extract_samples(dataset, model.feature_names)
    contributions = engine.map_contributions(model.classifier, samples, _get_groups(model), lambda block, _: block)
    return contributions, engine.compute_contributions(model.classifier, samples.take_rows(slice(0, 1)))[1]


def find_reasons(
    model: TableModel,
    dataset: Dataset,
    predicted: IntArray,
    reason_count: int,
    progress: ProgressCallback = ignore_progress,
) -> tuple[IntArray, FloatArray]:
    """Return the columns that most favor each row's `predicted` class over the best other class, and their log-odds.

    Both have shape (rows, reason_count), strongest first. The index is -1 where fewer columns favor the class.
    """
    samples = extract_samples(dataset, model.feature_names)
    _, intercept = engine.compute_contributions(model.classifier, samples.take_rows(slice(0, 1)))

    def select_reasons(contributions: FloatArray, rows: slice) -> FloatArray:
        row_indices = np.arange(len(contributions))
        scores = intercept + contributions.sum(axis=2)
        scores[row_indices, predicted[rows]] = np.nan
        contrast_classes = np.nanargmax(np.nan_to_num(scores, nan=np.nan), axis=1)
        with np.errstate(invalid="ignore"):
            log_odds = contributions[row_indices, predicted[rows]] - contributions[row_indices, contrast_classes]
        log_odds = np.where((log_odds > 1e-9) & (predicted[rows, None] >= 0), log_odds, 0)
        log_odds = np.pad(log_odds, ((0, 0), (0, max(reason_count - log_odds.shape[1], 0))))
        columns = np.argsort(-log_odds, axis=1, kind="stable")[:, :reason_count]
        strengths = np.take_along_axis(log_odds, columns, axis=1)
        return np.stack([np.where(strengths > 0, columns, -1), strengths], axis=1)

    reasons = engine.map_contributions(model.classifier, samples, _get_groups(model), select_reasons, progress)
    return reasons[:, 0].astype(np.intp), reasons[:, 1]


def compute_importances(
    model: TableModel,
    dataset: Dataset | None = None,
    max_row_count: int = MAX_SAMPLE_SIZE,
    weights: FloatArray | None = None,
) -> FloatArray:
    """Return each column's mean absolute contribution over a sample of `dataset`, normalized to sum to 1.

    `weights` says how many times each row counts. Without `dataset`, as for a saved model, the importances are
    estimated on rows generated from the model's statistics.
    """
    if len(model.feature_names) == 1:
        return np.ones(1)
    row_count = min(max_row_count, _get_sample_size(model))
    if dataset is None:
        samples = engine.generate_samples(model.classifier, row_count)
        return engine.compute_importances(model.classifier, samples, _get_groups(model))
    rows = _sample_rows(np.arange(dataset.row_count) if weights is None else np.flatnonzero(weights), row_count)
    samples = _extract_rows(model, dataset, rows)
    row_weights = None if weights is None else weights[rows]
    return engine.compute_importances(model.classifier, samples, _get_groups(model), row_weights)


def compute_effect(
    model: TableModel,
    column_name: str,
    class_index: int,
    dataset: Dataset | None = None,
    labels: IntArray | None = None,
    weights: FloatArray | None = None,
) -> ColumnEffect | None:
    """Return the effect of a column on the log-odds of `class_index`, or None for a text column or an empty one.

    `labels` holds the class index of each row of `dataset`, or the class count for a row without one, and `weights`
    how many times each counts. Without `dataset`, rows are generated from the model's statistics. A multiple-response
    column has a level per option.
    """
    feature_indices = model.schema.feature_groups[column_name]
    feature = model.schema.features[feature_indices[0]]
    if feature.type == ColumnType.TEXT:
        return None
    if dataset is None:
        generated = engine.generate_samples(model.classifier, _get_sample_size(model))
        values = generated.values[:, feature_indices]
    else:
        values = dataset.to_matrix([model.feature_names[index] for index in feature_indices])
    row_weights = np.ones(len(values)) if weights is None else weights
    is_used = row_weights > 0
    if labels is not None:
        is_used &= labels < len(model.classes)

    levels: tuple[str, ...] | None = None
    edges = None
    bins: list[IntArray]
    if feature.source is not None:
        levels = tuple(model.schema.features[index].part for index in feature_indices)
        bins = [np.flatnonzero(is_used & (is_selected == 1)) for is_selected in values.T]
    elif feature.type == ColumnType.CATEGORY:
        levels, bins = _bin_categories(np.where(is_used, values[:, 0], np.nan), row_weights, feature.categories)
    else:
        edges, bins = _bin_numbers(np.where(is_used, values[:, 0], np.nan), row_weights)
    if not bins:
        return None

    # Each bin is sampled separately, so that a rare one gets a mean too.
    bin_samples = [_sample_rows(rows, max(_get_sample_size(model) // len(bins), 5)) for rows in bins]
    rows = np.concatenate(bin_samples)
    samples = generated.take_rows(rows) if dataset is None else _extract_rows(model, dataset, rows)
    log_odds = _compute_log_odds(model, samples, get_column_names(model).index(column_name), class_index)
    sample_bins = np.repeat(np.arange(len(bins)), [len(rows) for rows in bin_samples])
    log_odds_sums = np.bincount(sample_bins, log_odds * row_weights[rows], len(bins))

    def sum_by_bin(row_values: Array) -> FloatArray:
        return np.array([row_values[rows].sum() for rows in bins], float)

    bin_weights = sum_by_bin(row_weights)
    class_weights = None if labels is None else sum_by_bin(row_weights * (labels == class_index))
    return ColumnEffect(
        levels=levels,
        positions=np.arange(len(bins), dtype=float) if levels else sum_by_bin(values[:, 0] * row_weights) / bin_weights,
        edges=edges,
        log_odds=divide_safely(log_odds_sums, np.bincount(sample_bins, row_weights[rows], len(bins))),
        row_fractions=bin_weights / row_weights[is_used].sum(),
        class_rates=None if class_weights is None else divide_safely(class_weights, bin_weights),
    )


def _compute_log_odds(model: TableModel, samples: Samples, column_index: int, class_index: int) -> FloatArray:
    """Return one column's contribution to a class's log-odds against all other classes, in the prior's proportions."""
    other_weights = np.delete(model.classifier.prior, class_index)
    other_weights = divide_safely(other_weights, other_weights.sum(), 1 / len(other_weights))

    def compute_block(contributions: FloatArray, _: slice) -> FloatArray:
        terms = engine.center_contributions(contributions[:, :, [column_index]])[:, :, 0]
        other_terms = np.delete(terms, class_index, axis=1)
        highest = other_terms.max(axis=1)
        other_likelihoods = np.exp(other_terms - highest[:, None]) @ other_weights
        return np.asarray(terms[:, class_index] - highest - np.log(np.maximum(other_likelihoods, 1e-300)))

    return engine.map_contributions(model.classifier, samples, _get_groups(model), compute_block)


def _bin_categories(
    codes: FloatArray, weights: FloatArray, categories: Sequence[str]
) -> tuple[tuple[str, ...], list[IntArray]]:
    """Return the most frequent categories, followed by `OTHER_LEVEL` if there are too many, and the rows of each."""
    counts = np.bincount(codes[codes >= 0].astype(np.intp), weights[codes >= 0])
    ranking = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    shown = ranking if len(ranking) <= MAX_LEVEL_COUNT else ranking[: MAX_LEVEL_COUNT - 1]
    levels = [categories[code] for code in shown]
    bins: list[IntArray] = [np.flatnonzero(codes == code) for code in shown]
    if len(shown) < len(ranking):
        levels.append(OTHER_LEVEL)
        bins.append(np.flatnonzero((codes >= 0) & ~np.isin(codes, shown)))
    return tuple(levels), bins


def _bin_numbers(values: FloatArray, weights: FloatArray) -> tuple[FloatArray, list[IntArray]]:
    """Return the edges of bins of about equal size, or of one bin per value if those are few, and the rows of each."""
    rows = np.flatnonzero(np.isfinite(values))
    rows = rows[np.argsort(values[rows])]
    ordered = values[rows]
    if not len(rows):
        return ordered, []
    starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf) > 0)
    cumulative_weights = np.append(0, weights[rows].cumsum())
    bin_count = int(np.clip(cumulative_weights[-1] // MIN_BIN_SIZE, 4, MAX_BIN_COUNT))
    if len(starts) > bin_count:
        positions = np.searchsorted(
            cumulative_weights[starts], np.arange(bin_count) * cumulative_weights[-1] / bin_count
        )
        starts = np.unique(starts[np.minimum(positions, len(starts) - 1)])
    midpoints = ordered[starts[1:] - 1] / 2 + ordered[starts[1:]] / 2
    return np.concatenate([ordered[:1], midpoints, ordered[-1:]]), np.split(rows, starts[1:])


def _get_groups(model: TableModel) -> engine.FeatureGroups:
    return list(model.schema.feature_groups.values())


def _get_sample_size(model: TableModel) -> int:
    cells_per_row = len(model.classes) * len(model.feature_names)
    return int(np.clip(MAX_SAMPLE_CELLS // cells_per_row, MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE))


def _sample_rows(rows: IntArray, max_count: int) -> IntArray:
    return rows if len(rows) <= max_count else np.sort(np.random.default_rng(0).choice(rows, max_count, replace=False))


def _extract_rows(model: TableModel, dataset: Dataset, rows: IntArray) -> Samples:
    """Return some `rows` of `dataset` as samples, without copying or tokenizing the others."""
    values = np.full((len(rows), len(model.feature_names)), np.nan)
    texts = {}
    for index, name in enumerate(model.feature_names):
        strings = dataset[name].strings
        if strings is None:
            values[:, index] = dataset[name].values[rows]
        else:
            texts[index] = tokenize_documents(strings.gather(rows))
    return Samples(values, texts)


def _format_value(model: TableModel, column_name: str, feature_indices: Sequence[int], row: Row) -> str:
    """Format a column's value in `row` briefly: a plain number to four significant digits, and long text truncated."""
    feature = model.schema.features[feature_indices[0]]
    value = row.get(feature.name)
    if isinstance(value, str) and feature.source is None:
        text = " ".join(value.split())
    elif isinstance(value, float | int) and not feature.notation.style:
        text = format_number(value) if value % 1 else f"{value:.15g}"
    else:
        text = model.schema.format_cell(column_name, row)
    if len(text) > MAX_VALUE_LENGTH:
        return f"{text[: MAX_VALUE_LENGTH - 1]}…"
    return text or "missing"
