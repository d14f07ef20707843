"""The assignment of rows to folds: stratified, by group, or by time."""

from collections.abc import Iterator

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from nbgui.bayes.arrays import FloatArray, IntArray, group_row_indices
from nbgui.errors import UserError
from nbgui.serialization import Record

MAX_REPEATS = 1000
GROUP_SIZE_JITTER = 0.5  # the log of the factor by which sizes are perturbed, so that repeats differ


class Splits(Record, frozen=True, omit_defaults=True):
    """How a table is divided into training and test rows.

    Parameters
    ----------
    folds : int
        The number of stratified folds.
    holdout : float, optional
        If given, a single split tests this fraction of the rows, and `folds` is ignored.
    repeats : int
        The number of times that the rows are shuffled and split.
    seed : int
        The seed of the shuffles.
    """

    folds: int = 10
    holdout: float | None = None
    repeats: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if self.folds < 2:
            raise UserError(f"folds must be at least 2, got {self.folds}.")
        if self.holdout is not None and not 0 < self.holdout < 1:
            raise UserError(f"holdout must be between 0 and 1, got {self.holdout}.")
        if not 1 <= self.repeats <= MAX_REPEATS:
            raise UserError(f"repeats must be between 1 and {MAX_REPEATS:,}, got {self.repeats}.")
        if self.seed < 0:
            raise UserError(f"seed must be a non-negative integer, got {self.seed}.")

    def __str__(self) -> str:
        return self.describe_method(self.folds)

    def describe_method(self, fold_count: int, is_grouped: bool = False) -> str:
        """Describe the splits as they were made: a small table has a `fold_count` below `folds`."""
        if self.holdout:
            description = f"{self.holdout:.0%} held out" + (" by group" if is_grouped else "")
        else:
            description = f"{fold_count} grouped folds" if is_grouped else f"{fold_count} folds"
        return f"{description}, {self.repeats} times" if self.repeats > 1 else description

    def count_test_folds(self, row_count: int) -> int:
        """Return the number of tested folds in each repeat, for `row_count` rows or groups.

        They are numbered from 0. A holdout tests fold 0 and trains on fold 1.
        """
        return min(self.folds, row_count) if self.holdout is None else 1

    def assign_folds(
        self, y: IntArray, class_count: int, groups: IntArray | None = None, weights: FloatArray | None = None
    ) -> Iterator[IntArray]:
        """Yield each row's fold index, once for each repeat.

        Parameters
        ----------
        y : ndarray of shape (rows,)
            Class indices. The caller must exclude rows where it equals `class_count`, whatever their fold.
        class_count : int
            The number of classes.
        groups : ndarray of shape (rows,), optional
            Non-negative identifiers. Rows with the same identifier get the same fold. With at least as many folds as
            groups, this is leave-one-group-out.
        weights : ndarray of shape (rows,), optional
            Used to measure the size of each group.
        """
        if groups is None:
            return self._assign_rows(y, class_count)
        return self._assign_groups(y, class_count, groups, weights)

    def assign_time_blocks(self, times: FloatArray, weights: FloatArray | None = None) -> IntArray:
        """Return each row's index among consecutive periods of about equal weight, never separating equal `times`.

        There are up to `folds + 1` periods, or two for a holdout. Each period but the first is tested after training
        on the earlier ones.
        """
        distinct_times, time_indices = np.unique(times, return_inverse=True)
        if len(distinct_times) < 2:
            raise UserError(f"A split by time needs at least 2 distinct times, got {len(distinct_times)}.")
        totals = np.bincount(time_indices, weights)
        positions = (np.cumsum(totals) - totals / 2) / totals.sum()
        if self.holdout is None:
            blocks = (positions * (self.folds + 1)).astype(np.intp)
        else:
            blocks = (positions > 1 - self.holdout).astype(np.intp)
            blocks[[0, -1]] = 0, 1
        return np.asarray(np.unique(blocks, return_inverse=True)[1][time_indices])

    def _assign_rows(self, y: IntArray, class_count: int) -> Iterator[IntArray]:
        rng = np.random.default_rng(self.seed)
        rows_by_class = group_row_indices(y, class_count)
        class_sizes = [len(rows) for rows in rows_by_class]
        folds_by_class = np.split(self._interleave_folds(sum(class_sizes)), np.cumsum(class_sizes)[:-1])
        for _ in range(self.repeats):
            fold_indices = np.zeros(len(y), np.int32)
            for rows, class_folds in zip(rows_by_class, folds_by_class, strict=True):
                fold_indices[rows] = rng.permutation(class_folds.astype(np.intp))  # NumPy shuffles intp fastest
            yield fold_indices

    def _assign_groups(
        self, y: IntArray, class_count: int, groups: IntArray, weights: FloatArray | None
    ) -> Iterator[IntArray]:
        """Sort the groups by their rarest class and then by size, and assign them to the folds in rotation."""
        rows = np.flatnonzero(y < class_count)
        row_weights = None if weights is None else weights[rows]
        sizes = np.bincount(groups[rows], row_weights, int(groups.max()) + 1)
        nonempty_groups = np.flatnonzero(sizes)
        frequency_ranks = np.bincount(y[rows], row_weights, class_count).argsort(kind="stable").argsort()
        strata = np.full(len(sizes), class_count, np.min_scalar_type(class_count))
        np.minimum.at(strata, groups[rows], frequency_ranks.astype(strata.dtype)[y[rows]])

        rng = np.random.default_rng(self.seed)
        for _ in range(self.repeats):
            jittered_sizes = np.log(sizes[nonempty_groups]) + GROUP_SIZE_JITTER * rng.random(len(nonempty_groups))
            order = nonempty_groups[np.argsort(-jittered_sizes)]
            order = order[np.argsort(strata[order], kind="stable")]
            group_folds = np.zeros(len(sizes), np.int32)
            group_folds[order] = self._shuffle_locally(self._interleave_folds(len(order)), rng)
            yield group_folds[groups]

    def _interleave_folds(self, length: int) -> IntArray:
        """Return a sequence of fold indices in which any consecutive run has each fold in proportion."""
        if self.holdout is None:
            return np.arange(length, dtype=np.int32) % self.count_test_folds(length)
        test_count = min(max(round(self.holdout * length), 1), length - 1)
        cumulative_test_counts = (np.arange(length + 1) * test_count + length // 2) // length
        return np.asarray(1 - np.diff(cumulative_test_counts))

    def _shuffle_locally(self, fold_indices: IntArray, rng: np.random.Generator) -> IntArray:
        """Shuffle each rotation of `fold_indices`, so that no fold always gets the largest group of a rotation."""
        period = self.folds if self.holdout is None else round(1 / min(self.holdout, 1 - self.holdout))
        rotations = np.split(fold_indices, [len(fold_indices) // period * period])
        complete = rng.permuted(rotations[0].reshape(-1, period), axis=1)
        return np.append(complete, rng.permutation(rotations[1]))


def merge_groups(first: IntArray, second: IntArray) -> IntArray:
    """Return group identifiers under which rows that have the same identifier in `first` or in `second` are grouped."""
    first_count = int(first.max()) + 1
    node_count = first_count + int(second.max()) + 1
    edges = coo_array((np.ones(len(first), bool), (first, second.astype(np.intp) + first_count)), (node_count,) * 2)
    return np.asarray(connected_components(edges, directed=False)[1][first])
