"""Find rows that are copies of each other, as opposed to rows that are equal by chance."""

import numpy as np

from nbgui.bayes.arrays import Array, FloatArray, IntArray, gather_rows, group_row_indices
from nbgui.bayes.data import TrainingSet

MIN_COPY_COUNT = 5  # in one class
MIN_COPY_FRACTION = 0.02  # of that class
MIN_EXCESS_OVER_CHANCE = 3  # times as many identical pairs as chance explains
PREFILTER_FEATURE_COUNT = 2  # rows that differ in these need no hash of the other features
MAX_SAMPLE_CELLS = 400_000  # for each class
MIN_SAMPLE_ROWS = 1000
MAX_DISCRETE_VALUES = 12  # a numeric feature with more values is continuous
MIN_LOOKUP_MULTIPLICITY = 10  # rows for each distinct row


def find_copies(training: TrainingSet) -> IntArray | None:
    """Return an id for each row that identical rows share, or None if rows repeat rarely or only by chance.

    A row with a weight of 3 counts as three identical rows. The decision is made for each class, because
    oversampling copies the rare class alone; the ids cover the whole table and ignore the class.
    """
    feature_count = len(training.category_sizes)
    for hashed_count in sorted({min(PREFILTER_FEATURE_COUNT, feature_count), feature_count}):
        hashes = _hash_rows(training, hashed_count)
        class_rows = _find_classes_with_repeats(training, hashes)
        if not class_rows:
            return None
    if not training.samples.texts:
        if _is_lookup_table(training, hashes):
            return None
        if not any(_exceeds_chance(training, rows) for rows in class_rows):
            return None
    return np.unique(hashes, return_inverse=True)[1]


def _hash_rows(training: TrainingSet, feature_count: int) -> Array:
    """Compute a 64-bit hash of each row's first `feature_count` features."""
    rng = np.random.default_rng(0)
    hashes = np.zeros(len(training.samples), np.uint64)
    for feature, values in enumerate(training.samples.values.T[:feature_count]):
        documents = training.samples.texts.get(feature)
        hashes += _get_bits(values) if documents is None else documents.hash_rows()
        hashes ^= hashes >> np.uint64(32)  # round numbers differ in their high bits only
        hashes *= rng.integers(2**64, dtype=np.uint64) | np.uint64(1)
    return hashes


def _get_bits(values: FloatArray) -> Array:
    """Reinterpret `values` as integers, with one representation of zero and one of NaN."""
    return np.where(np.isnan(values), np.nan, values + 0.0).astype(float, copy=False).view(np.uint64)


def _find_classes_with_repeats(training: TrainingSet, hashes: Array) -> list[IntArray]:
    """Return the row indices of each class in which enough rows repeat another's hash."""
    class_rows = []
    for rows in group_row_indices(training.y, training.class_count):
        observation_counts = _get_observation_counts(training, rows)
        total = len(rows) if observation_counts is None else observation_counts.sum()
        distinct_count = 1 + np.count_nonzero(np.diff(np.sort(hashes[rows])))
        if total - distinct_count >= max(MIN_COPY_COUNT, MIN_COPY_FRACTION * total):
            class_rows.append(rows)
    return class_rows


def _get_observation_counts(training: TrainingSet, rows: IntArray) -> FloatArray | None:
    return None if training.weights is None else np.maximum(training.weights[rows], 1)


def _is_lookup_table(training: TrainingSet, hashes: Array) -> bool:
    """Return whether a few discrete features, such as a city beside its country, account for all distinct rows."""
    distinct_rows = training.rows[np.unique(hashes[training.rows], return_index=True)[1]]
    if training.class_totals.sum() < MIN_LOOKUP_MULTIPLICITY * len(distinct_rows):
        return False
    value_counts = np.array([len(np.unique(values)) for values in gather_rows(training.samples.values, distinct_rows)])
    is_discrete = (np.array(training.category_sizes) > 0) | (value_counts <= MAX_DISCRETE_VALUES)
    return bool(is_discrete.all() and len(distinct_rows) <= np.sort(value_counts)[-3:].prod())


def _exceeds_chance(training: TrainingSet, rows: IntArray) -> bool:
    """Return whether `rows` has far more identical pairs than either of two estimates of chance.

    One estimate takes the features as independent. The other allows for dependence: where rows collide by chance,
    there are also pairs that differ in exactly one feature, in proportion to that feature's odds of differing.
    """
    rng = np.random.default_rng(0)
    max_row_count = max(MAX_SAMPLE_CELLS // len(training.category_sizes), MIN_SAMPLE_ROWS)
    if len(rows) > max_row_count:
        rows = rng.choice(rows, max_row_count, replace=False)
    observation_counts = _get_observation_counts(training, rows)

    def count_equal_pairs(keys: Array) -> float:
        counts = np.bincount(np.unique(keys, return_inverse=True)[1], observation_counts).astype(float)
        return float((counts * (counts - 1)).sum() / 2)

    feature_hashes = []  # additive, so that one feature can be subtracted from a row's hash
    for values in gather_rows(training.samples.values, rows):
        levels, codes = np.unique(values, return_inverse=True)
        feature_hashes.append(rng.integers(2**64, size=len(levels), dtype=np.uint64)[codes])
    row_hashes = np.sum(feature_hashes, axis=0, dtype=np.uint64)
    pair_count = count_equal_pairs(np.zeros(len(rows)))
    identical_count = count_equal_pairs(row_hashes)
    independent_estimate = pair_count
    neighbor_estimate = 0.0
    for hashes in feature_hashes:
        match_probability = count_equal_pairs(hashes) / pair_count
        independent_estimate *= match_probability
        if match_probability < 1:
            neighbor_count = count_equal_pairs(row_hashes - hashes) - identical_count
            neighbor_estimate = max(neighbor_estimate, neighbor_count * match_probability / (1 - match_probability))
    return identical_count > MIN_EXCESS_OVER_CHANCE * max(independent_estimate, neighbor_estimate)
