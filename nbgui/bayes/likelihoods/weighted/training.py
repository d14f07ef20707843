"""Fit the Weighted model: count the terms, and learn their weights from held-out values of those terms."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from nbgui.bayes.arrays import (
    FloatArray,
    IntArray,
    compute_log,
    divide_safely,
    gather_rows,
    limit_blas_threads,
    make_slices,
    select_columns,
)
from nbgui.bayes.data import TrainingSet
from nbgui.bayes.likelihoods.base import check_parameter_count
from nbgui.bayes.likelihoods.weighted.binning import Bins, count_bins
from nbgui.bayes.likelihoods.weighted.columns import ColumnTerms, HeldOutTable, select_top_columns
from nbgui.bayes.likelihoods.weighted.correlations import MAX_INPUTS, CorrelationTerms, InputEncoder
from nbgui.bayes.likelihoods.weighted.holdout import RowHoldout, make_holdout
from nbgui.bayes.likelihoods.weighted.pairs import MAX_PAIRS, PairTerms, map_bins_to_levels, screen_pairs, select_pairs
from nbgui.bayes.likelihoods.weighted.scorer import Scorer, TermWeights
from nbgui.bayes.likelihoods.weighted.solver import Penalty, Problem, minimize_loss
from nbgui.progress import ProgressCallback

# Terms are counted on the counted rows, and weights are learned on the tuning rows, which are a subset of them.
MAX_COUNTED_ROWS = 50_000
MAX_COUNTED_CELLS = 8_000_000
MIN_TUNING_ROWS = 300
MAX_TUNING_ROWS = 5_000
MAX_TUNING_TERMS = 2_000_000  # rows × classes × terms
MAX_SHUFFLED_ROWS = 1_000_000  # a larger table is sampled class by class, which avoids shuffling all of it
MIN_CLASS_QUOTA_FRACTION = 0.5  # of the rows that a class would have in a balanced sample
MAX_OFFSET_CLASSES = 50  # with more classes, each has too few tuning rows to fit an offset
MAX_INDIVIDUAL_WEIGHTS = 100

PRIOR_COLUMN_WEIGHT = 0.3  # the center of the ridge penalty
PRIOR_WEIGHT_COLUMN_COUNT = 10  # with more columns, that center falls with the root of their number
COLUMN_RIDGE = 8.0
PRIOR_DISCRIMINANT_WEIGHT = 0.1
DISCRIMINANT_RIDGE = 2.0
OFFSET_RIDGE = 1.0
PAIR_RIDGE = 3.0
PAIR_LASSO = 1.0


@dataclass(frozen=True, eq=False)
class ScorerFit:
    """A fitted scorer, with held-out scores that estimate its performance on new rows."""

    scorer: Scorer
    counted_rows: IntArray  # indices into the training set
    holdout: RowHoldout  # of the counted rows
    tuning_indices: IntArray  # into `counted_rows`
    held_out_scores: FloatArray  # (tuning rows, classes): each row's log-likelihood as if it had not been trained on

    @property
    def tuning_rows(self) -> IntArray:
        """The rows of the training set on which the weights were learned."""
        return self.counted_rows[self.tuning_indices]


@dataclass(frozen=True, eq=False)
class WeightTying:
    """Columns with a common weight: duplicates divide one evenly, and in a wide table the weaker columns have one."""

    representatives: IntArray  # (columns,): the first column that bins every row as this one does
    distinct_columns: IntArray  # the columns that vary and are their own representatives
    individual_columns: IntArray  # the distinct columns that have an individual weight

    @classmethod
    def fit(cls, columns: ColumnTerms, nearest_bins: IntArray, gains: FloatArray) -> Self:
        """Find the duplicate columns of (columns, rows) `nearest_bins`, and rank the others by `gains`."""
        bins = columns.bins
        patterns = (nearest_bins - bins.first_bins[:, None]).astype(np.min_scalar_type(bins.bin_count))
        keys = zip(bins.is_numeric.tolist(), map(np.ndarray.tobytes, patterns), strict=True)
        first_columns: dict[tuple[bool, bytes], int] = {}
        representatives = np.array([first_columns.setdefault(key, column) for column, key in enumerate(keys)])
        is_distinct = (representatives == np.arange(len(representatives))) & (columns.nonempty_bin_counts > 1)
        distinct_columns = np.flatnonzero(is_distinct)
        individual_columns = select_top_columns(distinct_columns, gains, MAX_INDIVIDUAL_WEIGHTS)
        return cls(representatives, distinct_columns, individual_columns)

    def gather_terms(self, table: HeldOutTable, nearest_bins: IntArray, y: IntArray) -> FloatArray:
        """Return (classes, rows, terms) terms: one per individual column, and last the sum of the other columns'."""
        terms = np.zeros((len(table.true_class_terms), len(y), len(self.individual_columns) + 1), np.float32)
        terms[..., :-1] = table.gather_terms(nearest_bins[self.individual_columns], y)
        other_columns = np.setdiff1d(self.distinct_columns, self.individual_columns, assume_unique=True)
        for block in make_slices(len(other_columns), MAX_INDIVIDUAL_WEIGHTS):
            terms[..., -1] += table.gather_terms(nearest_bins[other_columns[block]], y).sum(axis=2)
        return terms

    def expand_weights(self, term_weights: FloatArray) -> FloatArray:
        """Convert a weight for each term of `gather_terms` to a weight for each column."""
        weights = np.zeros(len(self.representatives))
        weights[self.distinct_columns] = term_weights[-1]
        weights[self.individual_columns] = term_weights[:-1]
        return weights[self.representatives] / np.bincount(self.representatives)[self.representatives]


@limit_blas_threads()
def fit_scorer(training: TrainingSet, features: IntArray, progress: ProgressCallback) -> ScorerFit:
    """Fit the terms of `features`, and then their weights in three stages: columns, discriminants, and pairs."""
    class_count = training.class_count
    category_sizes = np.take(training.category_sizes, features)
    check_parameter_count(int(count_bins(category_sizes).sum()), class_count)
    rows = sample_training_rows(training, min(MAX_COUNTED_ROWS, MAX_COUNTED_CELLS // len(features)))
    values = select_columns(gather_rows(training.samples.values, rows).T, features).T
    y = training.y[rows].astype(np.intp)
    bins = Bins.fit(values, category_sizes)
    binned = bins.transform(values)
    progress(0.2)

    holdout = make_holdout(y, class_count, None if training.groups is None else training.groups[rows])
    columns, held_out_table, gains = holdout.fit_columns(bins, binned)
    tying = WeightTying.fit(columns, binned.nearest_bins, gains)
    offset_count = class_count if class_count <= MAX_OFFSET_CLASSES else 0
    tuning, log_prior = _sample_tuning_rows(holdout, len(tying.individual_columns) + MAX_PAIRS + offset_count)
    progress(0.3)

    # Stage 1: the columns alone.
    terms = tying.gather_terms(held_out_table, holdout.locate_cells(columns, binned, tuning), y[tuning])
    column_count = max(len(tying.distinct_columns), PRIOR_WEIGHT_COLUMN_COUNT)
    prior_weight = PRIOR_COLUMN_WEIGHT * np.sqrt(PRIOR_WEIGHT_COLUMN_COUNT / column_count)
    penalty = Penalty.from_scalars(terms.shape[2], COLUMN_RIDGE, prior_weight)
    design_effect = holdout.compute_design_effect(tuning)
    problem = Problem(
        terms, log_prior, y[tuning], penalty.apply_design_effect(design_effect), holdout.get_groups(tuning)
    )
    marginal_weights = minimize_loss(problem, problem.penalty.center / 2).weights
    progress(0.4)

    # Stage 2: add the discriminants and the class offsets.
    encoder = InputEncoder.fit(columns, select_top_columns(tying.distinct_columns, gains, MAX_INPUTS))
    correlations, terms = holdout.fit_correlations(encoder, binned, tuning)
    penalty = Penalty.from_scalars(len(correlations), DISCRIMINANT_RIDGE, PRIOR_DISCRIMINANT_WEIGHT)
    problem = problem.append_terms(terms, penalty.apply_design_effect(design_effect))
    class_indicators = np.eye(class_count, offset_count, dtype=np.float32)
    terms = np.broadcast_to(class_indicators[:, None], (class_count, len(tuning), offset_count))
    problem = problem.append_terms(terms, Penalty.from_scalars(offset_count, OFFSET_RIDGE, lower_bound=-np.inf))
    progress(0.6)
    solution = minimize_loss(problem, np.append(marginal_weights / 2, problem.penalty.center[len(marginal_weights) :]))
    progress(0.7)

    # Stage 3: add the pairs that explain the remaining errors.
    levels = map_bins_to_levels(columns).take(binned.nearest_bins)
    ranked_columns = tying.distinct_columns[np.argsort(-gains[tying.distinct_columns], kind="stable")]
    candidates, screened_count = screen_pairs(columns, ranked_columns, levels.take(tuning, axis=1), y[tuning])
    pairs = PairTerms.fit(columns, candidates, levels, y)
    terms, dependence = holdout.compute_pair_terms(pairs, levels, tuning)
    selected = select_pairs(terms, dependence, solution, screened_count)
    progress(0.9)
    if len(selected):
        penalty = Penalty.from_scalars(len(selected), PAIR_RIDGE, slope=PAIR_LASSO)
        problem = problem.append_terms(terms.take(selected, axis=2), penalty.apply_design_effect(design_effect))
        solution = minimize_loss(problem, np.append(solution.weights, np.zeros(len(selected))))

    scorer = _build_scorer(tying, marginal_weights, solution.weights, pairs.take_pairs(selected), correlations)
    return ScorerFit(scorer, rows, holdout, tuning, (solution.compute_held_out_scores() - log_prior).T)


def _build_scorer(
    tying: WeightTying,
    marginal_weights: FloatArray,
    joint_weights: FloatArray,
    pairs: PairTerms,
    correlations: CorrelationTerms,
) -> Scorer:
    """Assemble a scorer from the weights of the first and last stages, omitting terms whose weight is 0."""
    boundaries = len(marginal_weights), len(marginal_weights) + len(correlations), len(joint_weights) - len(pairs)
    column_weights, discriminant_weights, offsets, pair_weights = np.split(joint_weights, boundaries)
    used_pairs = np.argsort(-pair_weights, kind="stable")[: np.count_nonzero(pair_weights)]
    used_discriminants = np.flatnonzero(discriminant_weights)
    weights = TermWeights(
        columns=tying.expand_weights(marginal_weights),
        overlap=tying.expand_weights(marginal_weights - column_weights),
        pairs=pair_weights[used_pairs],
        discriminants=discriminant_weights[used_discriminants],
        offsets=np.pad(offsets, (0, len(pairs.columns.counts) - len(offsets))),
    )
    return Scorer(
        pairs.columns, pairs.take_pairs(used_pairs), correlations.take_discriminants(used_discriminants), weights
    )


def sample_training_rows(training: TrainingSet, sample_size: int) -> IntArray:
    """Return a stratified sample of about `sample_size` of `training.expanded_rows`, so a weighted row can recur."""
    rows = training.expanded_rows
    if len(rows) > MAX_SHUFFLED_ROWS and training.expanded_weights is None:
        rows_by_class = training.expanded_rows_by_class
        quotas = compute_class_quotas(np.array([len(class_rows) for class_rows in rows_by_class], float), sample_size)
        rng = np.random.default_rng(0)
        samples = map(partial(rng.choice, replace=False), rows_by_class, np.rint(quotas).astype(int), strict=True)
        return np.sort(np.concatenate(list(samples)))
    y = training.y[rows]
    quotas = compute_class_quotas(np.bincount(y, minlength=training.class_count).astype(float), sample_size)
    return rows[draw_stratified_sample(y, quotas, training.expanded_weights)]


def _sample_tuning_rows(holdout: RowHoldout, term_count: int) -> tuple[IntArray, FloatArray]:
    """Return indices into the counted rows, and the (classes, 1) unnormalized log prior of that sample."""
    y = holdout.y
    class_count = holdout.class_count
    class_sizes = np.bincount(y, minlength=class_count).astype(float)
    part_counts = holdout.count_class_parts()
    if part_counts.max() > 1:
        class_sizes[part_counts == 1] = 0  # holding out a row of such a class leaves no data about it
    sample_size = int(np.clip(MAX_TUNING_TERMS // (class_count * term_count), MIN_TUNING_ROWS, MAX_TUNING_ROWS))
    quotas = compute_class_quotas(class_sizes, sample_size)
    return draw_stratified_sample(y, quotas), compute_log(np.maximum(quotas, np.finfo(float).eps))[:, None]


def compute_class_quotas(class_sizes: FloatArray, sample_size: int) -> FloatArray:
    """Allocate about `sample_size` rows to the classes in proportion to their sizes, oversampling the rare ones."""
    min_quota = MIN_CLASS_QUOTA_FRACTION * sample_size / max(int(np.count_nonzero(class_sizes)), 1)
    proportional_quotas = divide_safely(class_sizes * sample_size, class_sizes.sum())
    return np.asarray(np.minimum(class_sizes, np.maximum(proportional_quotas, min_quota)))


def draw_stratified_sample(y: IntArray, quotas: FloatArray, weights: FloatArray | None = None) -> IntArray:
    """Return the ascending indices of a seeded sample of `y`, without replacement, that meets each class's quota.

    With `weights`, inclusion probabilities within a class are proportional to them. They are capped at 1, so the
    sample can be smaller than the quota.
    """
    probabilities = divide_safely(quotas, np.bincount(y, weights, len(quotas)))[y]
    if weights is not None:
        probabilities *= weights
    if (probabilities >= 1).all():
        return np.arange(len(y))
    shuffled = np.random.default_rng(0).permutation(len(y))
    order = shuffled[np.argsort(y[shuffled].astype(np.min_scalar_type(len(quotas))), kind="stable")]
    cumulative_counts = np.rint(np.cumsum(np.minimum(probabilities[order], 1)))
    return np.sort(order[np.diff(cumulative_counts, prepend=0) > 0])
